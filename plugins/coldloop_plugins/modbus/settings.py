"""The `[plant]` table of a Modbus plant."""

from contextlib import AbstractAsyncContextManager
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

import coldloop
from coldloop.plant import (
    Bms,
    Link,
    LiveTable,
    Plant,
    ReadPoint,
    Settings,
    WritePoint,
    missing_extra,
)

Type = Literal["int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
WordOrder = Literal["big", "little"]


class Source(ReadPoint):
    #: By default int16; and for a read-back, its setpoint's.
    type: Type | None = None
    #: By default its device's.
    word_order: WordOrder | None = None


class Target(WritePoint[Source]):
    type: Type = "int16"
    word_order: WordOrder | None = None
    #: The raw value that gives the point back to the device's own control.
    release: coldloop.Number | None = None

    @model_validator(mode="before")
    @classmethod
    def _whole_counts(cls, value: Any) -> Any:
        """A scale is also the step that writes are rounded to, so an integer always has one."""
        value = {"at": value} if isinstance(value, str | list | tuple) else value
        if isinstance(value, dict) and "int" in str(value.get("type", "int16")):
            return {"scale": 1.0} | value
        return value


class DeviceTable(coldloop.Options):
    host: Annotated[str, Field(pattern=r"^[A-Za-z0-9_:-]{1,63}(\.[A-Za-z0-9_-]{1,63})*$")]
    port: Annotated[int, Field(strict=True, ge=1, le=65_535)] = 502
    id: Annotated[int, Field(strict=True, ge=0, le=255)] = 1
    #: "big" has the high word first.
    word_order: WordOrder = "big"
    timeout_s: Annotated[coldloop.Positive, Field(le=30)] = 1.0
    #: Gets a rising count, or a coil a toggle, in every tick while Coldloop has the device.
    watchdog: str | None = None
    #: Gets 1 while Coldloop has the device, and 0 when it gives it back.
    remote: str | None = None


class ModbusTable(LiveTable[Source, Target]):
    devices: Annotated[dict[str, DeviceTable], Field(min_length=1, max_length=2000)]
    #: By default, half of a tick.
    poll_s: coldloop.Positive | None = None

    @model_validator(mode="after")
    def _is_polled(self) -> Self:
        if "heartbeat" in self.read.mapped():
            raise ValueError("has a heartbeat, but a device that is polled needs none. Remove it.")
        return self

    def open(self, settings: Settings, link: Link) -> Plant:
        _need_pymodbus()
        from coldloop_plugins.modbus.plant import ModbusPlant

        return ModbusPlant(self, settings, link)

    def simulator(self, bms: Bms) -> AbstractAsyncContextManager[list[str]]:
        _need_pymodbus()
        from coldloop_plugins.modbus.simulator import serve

        return serve(self, bms)


def _need_pymodbus() -> None:
    try:
        import pymodbus  # noqa: F401
    except ImportError as error:
        raise missing_extra('plant.kind = "modbus"', error, "modbus") from None

"""The device and the register of every mapped place."""

import struct

from coldloop import InputError
from coldloop.plant import Input, Output, PointMap, bounds_of
from coldloop_plugins.modbus.registers import Register, parse
from coldloop_plugins.modbus.settings import ModbusTable, Type


class RegisterMap:
    """A device goes by its name."""

    def __init__(self, table: ModbusTable, points: PointMap) -> None:
        self._table = table
        self.sources: list[tuple[Input, int, str, Register]] = []
        self.targets: dict[tuple[Output, int], tuple[str, Register]] = {}
        #: Each device's "remote" and "watchdog", where it has them.
        self.signs: dict[tuple[str, str], Register] = {}
        for source in points.inputs.values():
            is_readback = source.key.endswith(".readback")
            usual: Type = points.outputs[source.name].point.type if is_readback else "int16"
            key, type = f"plant.{source.key}.at", source.point.type or usual
            for place in range(len(source.places)):
                self.sources.append((source, place, *self._find(source, place, key, type)))
        for output in points.outputs.values():
            self._aim(output, points)
        for name, device in table.devices.items():
            for sign in ("remote", "watchdog"):
                if text := getattr(device, sign):
                    key = f"plant.devices.{name}.{sign}"
                    self.signs[name, sign] = _writable(parse(text, key), key)

    def _find(self, of: Input | Output, place: int, key: str, type: Type) -> tuple[str, Register]:
        text = of.places.at[place]
        name, _, rest = text.partition("/")
        if (device := self._table.devices.get(name)) is None:
            raise InputError(
                f"{key} has {text[:80]!r}, but there is no [plant.devices.{name[:80]}]. "
                "Write DEVICE/holding/N, and add that device."
            )
        return name, parse(rest, key, type, of.point.word_order or device.word_order)

    def _aim(self, output: Output, points: PointMap) -> None:
        key, point = f"plant.write.{output.name}", output.point
        low, high = bounds_of(output.name, points.settings.limits, points.site)
        ends = output.to_plant(low.min()), output.to_plant(high.max())
        for place in range(len(output.places)):
            name, register = self._find(output, place, f"{key}.at", point.type)
            self.targets[output, place] = name, _writable(register, f"{key}.at")
            for raw in (*ends, point.release or 0):
                try:
                    register.encode(raw)
                except (struct.error, OverflowError):
                    mend = "Check its type, scale and unit."
                    raise InputError(f"{key}: {raw:g} does not fit {point.type}. {mend}") from None


def _writable(register: Register, key: str) -> Register:
    if register.table in ("input", "discrete") or register.bit >= 0:
        raise InputError(f"{key} cannot be written. Name a whole holding register, or a coil.")
    return register

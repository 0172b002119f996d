"""The `[plant]` table of a real plant, reached through its BMS over MQTT."""

from typing import Literal

from pydantic import Field

from coldloop.config.points import Point, ReadMap, ReadPoint, WriteMap
from coldloop.config.table import Table


class MqttSettings(Table):
    kind: Literal["mqtt"]
    url: str = "mqtt://127.0.0.1:1883"
    mode: Literal["shadow", "control"] = "shadow"
    prefix: str = "coldloop"
    accept_commands: bool = False
    read: ReadMap[ReadPoint] = Field(default_factory=ReadMap[ReadPoint])
    write: WriteMap[Point] = Field(default_factory=WriteMap[Point])

    def sensors(self) -> frozenset[str]:
        return frozenset(self.read.mapped())

    def actuators(self) -> frozenset[str]:
        return frozenset(self.write.mapped())

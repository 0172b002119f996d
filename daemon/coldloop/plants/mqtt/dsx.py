"""NVIDIA DSX Exchange: what its metadata allows, and its heartbeats."""

import json
import math
import re
from typing import Any

from coldloop.clock import Clock
from coldloop.config.units import OWN_UNIT
from coldloop.errors import InputError
from coldloop.plants.mqtt.connection import Message
from coldloop.plants.mqtt.payloads import conversions, parse_object
from coldloop.plants.mqtt.pointmap import PointMap
from coldloop.plants.mqtt.table import PointTable
from coldloop.signals import Alarm

METADATA = "BMS/v1/PUB/Metadata/"
VALUE = "BMS/v1/PUB/Value/"
REQUEST = "LiquidTemperatureSpRequest"
BEAT_S = 10.0
_SILENCE_S = 3.5 * BEAT_S
_MAX_SYSTEM_POINTS = 1000


def point_of(topic: str) -> str:
    """`{objectType}/{pointType}/{tagPath}`, which a point's value and metadata topics share."""
    return topic.split("/", 4)[-1]


def value_topic(point: str, publisher: str = "PUB") -> str:
    return f"BMS/v1/{publisher}/Value/{point}"


def envelope(value: float | None, wall: float, quality: int = 1) -> str:
    return json.dumps({"value": value, "timestamp": round(wall * 1000), "quality": quality})


class Dsx:
    """Stands between the broker and the table, because a value means nothing without metadata."""

    def __init__(self, points: PointMap, table: PointTable, clock: Clock) -> None:
        check(points)
        self._table, self._clock, self._integration = table, clock, points.plant.integration
        self._outputs = {point_of(t): o for o in points.outputs.values() for t in o.topics}
        self._units: dict[str, str | None] = {}
        self._early: dict[str, tuple[bytes, bool, float]] = {}
        #: Why each setpoint may not be written.
        self._forbidden = dict.fromkeys(self._outputs, "has not arrived")
        self._system: dict[str, dict[str, Any]] = {}
        #: When each of the BMS's heartbeats and echoes last changed, and to what.
        self._pulses: dict[str, tuple[float, int | None]] = {}
        self._beat_s, self._said_in_control = -math.inf, False
        self._read = {point_of(topic) for topic in table.topics}
        metadata = [METADATA + point for point in (*self._read, *self._outputs)]
        self.topics = [*metadata, f"{METADATA}System/#", f"{VALUE}System/#", *table.topics]

    def receive(self, topic: str, payload: bytes, retained: bool) -> None:
        point = point_of(topic)
        if topic.startswith(METADATA):
            self._describe(point, parse_object(payload))
        elif point in self._units:
            self._table.receive(topic, payload, retained, self._units[point])
        elif point in self._read:
            self._early[point] = (payload, retained, self._clock.now())
        elif point in self._pulses and not retained:
            message = parse_object(payload)
            stamp = message.get("value")
            good = message.get("quality") == 1 and isinstance(stamp, float) and math.isfinite(stamp)
            if good and int(message["value"]) != self._pulses[point][1]:
                self._pulses[point] = (self._clock.now(), int(message["value"]))

    def reconnected(self) -> None:
        """Silence while we were away is not the BMS's."""
        self._pulses = dict.fromkeys(self._pulses, (self._clock.now(), None))
        self._beat_s = -math.inf

    def objection(self) -> str:
        """Why the contract does not let us write now, or ""."""
        for point, why in self._forbidden.items():
            return f"the metadata on {METADATA}{point} {why}"
        return "the BMS's heartbeat has stopped" if self._silent("HeartbeatTimestampBms") else ""

    def allows(self, message: Message) -> bool:
        return point_of(message.topic) not in self._forbidden

    def alarms(self) -> list[Alarm]:
        silent = self._silent("HeartbeatTimestampBms") or self._silent("HeartbeatEchoBms")
        text = f"Nothing new on {VALUE}{silent} for {_SILENCE_S:g} s."
        return [Alarm("bms_heartbeat", text)] if silent else []

    def beats(self, in_control: bool) -> list[Message]:
        """Our heartbeat, our echo of the BMS's, and our status, wherever the BMS offers them."""
        now_s, wall = self._clock.now(), self._clock.wall(self._clock.now())
        if now_s - self._beat_s < BEAT_S - 0.05 and in_control == self._said_in_control:
            return []
        self._beat_s, self._said_in_control = now_s, in_control
        stamps = {
            self._system[point].get("objectId"): stamp
            for point, (_, stamp) in self._pulses.items()
            if _type(point) == "HeartbeatTimestampBms"
        }
        messages = []
        for point, metadata in self._system.items():
            value = {
                "HeartbeatTimestampIntegration": round(wall * 1000),
                "HeartbeatEchoIntegration": stamps.get(metadata.get("objectId")),
                "Status": int(in_control),
            }.get(_type(point))
            if value is not None and self._integration and self._is_ours(metadata):
                messages.append(
                    Message(value_topic(point, self._integration), envelope(value, wall))
                )
        return messages

    def _describe(self, point: str, metadata: dict[str, Any]) -> None:
        unit = metadata.get("engUnit")
        if output := self._outputs.get(point):
            said = conversions(OWN_UNIT[output.name]).get(str(unit).lower())
            if not self._is_ours(metadata):
                self._forbidden[point] = f"does not name {self._integration} as its integration"
            elif said != output.conversion:
                self._forbidden[point] = f"has another engUnit than {output.unit}"
            else:
                self._forbidden.pop(point, None)
        elif point in self._read:
            if metadata:
                self._units[point] = None if unit is None else str(unit)
                if early := self._early.pop(point, None):
                    # One that has waited is aged by its timestamp, as a retained one is.
                    payload, retained, heard_s = early
                    retained = retained or self._clock.now() - heard_s > 1
                    self._table.receive(VALUE + point, payload, retained, self._units[point])
        elif point.startswith("System/"):
            self._describe_system(point, metadata)

    def _describe_system(self, point: str, metadata: dict[str, Any]) -> None:
        if not isinstance(metadata.get("objectId"), str):
            self._system.pop(point, None)
            self._pulses.pop(point, None)
        elif point in self._system or len(self._system) < _MAX_SYSTEM_POINTS:
            if point not in self._system:
                self._beat_s = -math.inf
            self._system[point] = metadata
            echo = _type(point) == "HeartbeatEchoBms" and metadata["objectId"] == self._integration
            if echo or _type(point) == "HeartbeatTimestampBms":
                self._pulses.setdefault(point, (self._clock.now(), None))

    def _is_ours(self, metadata: dict[str, Any]) -> bool:
        return bool(metadata.get("integration") == self._integration)

    def _silent(self, point_type: str) -> str:
        now_s = self._clock.now()
        late = (p for p, (heard_s, _) in self._pulses.items() if now_s - heard_s > _SILENCE_S)
        return next((point for point in late if _type(point) == point_type), "")


def _type(point: str) -> str:
    return point.split("/")[1]


def check(points: PointMap) -> None:
    """Refuses a map whose topics are not DSX's."""
    for source in points.inputs.values():
        for topic in source.topics:
            if not re.fullmatch(rf"{VALUE}\w+/\w+/.+", topic):
                raise InputError(
                    f"plant.{source.key}.at = {topic!r} is not a DSX value. "
                    f"Write {VALUE}OBJECT_TYPE/POINT_TYPE/TAG_PATH."
                )
    integration = points.plant.integration
    for name, output in points.outputs.items():
        if integration in (None, "PUB"):
            raise InputError("plant.integration is missing. Write the one in the BMS's metadata.")
        point_type = REQUEST if name == "supply" else "GenericPoint"
        for topic in output.topics:
            pattern = rf"BMS/v1/{re.escape(str(integration))}/Value/\w+/{point_type}/.+"
            if not re.fullmatch(pattern, topic):
                raise InputError(
                    f"plant.write.{name}.at = {topic!r} is not a topic that DSX lets us write. "
                    f"Write BMS/v1/{integration}/Value/OBJECT_TYPE/{point_type}/TAG_PATH."
                )

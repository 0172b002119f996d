"""NVIDIA DSX Exchange: what its metadata allows, and its heartbeats."""

import json
import math
import re
from typing import Any

from paho.mqtt.client import topic_matches_sub

from coldloop import Alarm, AlarmCode, InputError
from coldloop.plant import Clock, Samples, Write
from coldloop_plugins.mqtt.connection import Message
from coldloop_plugins.mqtt.gateway import Gateway
from coldloop_plugins.mqtt.paths import Document
from coldloop_plugins.mqtt.payloads import Decoder, conversions, parse_object, unit_word
from coldloop_plugins.mqtt.pointmap import DSX_BEAT_S, TopicMap

METADATA = "BMS/v1/PUB/Metadata/"
VALUE = "BMS/v1/PUB/Value/"
REQUEST = "LiquidTemperatureSpRequest"
_SILENCE_S = 3.5 * DSX_BEAT_S
_MAX_SYSTEM_POINTS = 1000
#: How the name of a state begins or ends, once it is one word in lower case.
_FAULT = re.compile(r"^(?!no)\w*(fault|fail|alarm|error|trouble|abnormal|unhealthy|bad)")
_IDLE = re.compile(
    r"^(not|un|off|dis|inactive|stop|standby|idle|local|manual|down|out|false|no$|starting)"
)


def point_of(topic: str) -> str:
    """`{objectType}/{pointType}/{tagPath}`, which a point's value and metadata topics share."""
    return topic.split("/", 4)[-1]


def value_topic(point: str, publisher: str = "PUB") -> str:
    return f"BMS/v1/{publisher}/Value/{point}"


def envelope(value: float | None, wall: float, quality: int = 1) -> str:
    return json.dumps({"value": value, "timestamp": round(wall * 1000), "quality": quality})


class Dsx(Gateway):
    """A value means nothing without its metadata."""

    def __init__(self, points: TopicMap, samples: Samples, clock: Clock) -> None:
        check(points)
        super().__init__(points, samples, clock)
        self._integration = points.plant.integration
        self._outputs = {point_of(t): o for o in points.outputs.values() for t in o.places.at}
        #: The unit and the states of each value's topic.
        self._described: dict[str, tuple[str | None, dict[float, str]]] = {}
        self._early: dict[str, tuple[bytes, bool, float]] = {}
        #: Why each setpoint may not be written.
        self._forbidden = dict.fromkeys(self._outputs, "has not arrived")
        self._system: dict[str, dict[str, Any]] = {}
        #: When each of the BMS's heartbeats and echoes last changed, and to what.
        self._pulses: dict[str, tuple[float, int | None]] = {}
        #: Those whose scope leaves our points out.
        self._elsewhere: set[str] = set()
        self._beat_s, self._said, self._has_had_it = -math.inf, (False, False), False
        metadata = [METADATA + point for point in (*map(point_of, self.routes), *self._outputs)]
        self.topics = [*metadata, f"{METADATA}System/#", f"{VALUE}System/#", *self.routes]

    def receive(self, topic: str, payload: bytes, retained: bool) -> None:
        if topic in self._described:
            super().receive(topic, payload, retained)
        elif topic in self.routes:
            self._early[topic] = (payload, retained, self.clock.now())
        elif topic.startswith(METADATA):
            self._describe(point_of(topic), parse_object(payload))
        elif (point := point_of(topic)) in self._pulses and not retained:
            message = parse_object(payload)
            stamp = message.get("value")
            good = message.get("quality") == 1 and isinstance(stamp, float) and math.isfinite(stamp)
            if good and int(message["value"]) != self._pulses[point][1]:
                self._pulses[point] = (self.clock.now(), int(message["value"]))

    def decode(self, topic: str, decoder: Decoder, document: Document, index: int) -> float:
        return decoder.value(document, index, *self._described[topic])

    def message(self, write: Write, wall: float) -> Message | None:
        allowed = point_of(write.output.places.at[write.place]) not in self._forbidden
        return super().message(write, wall) if allowed else None

    def connected(self) -> None:
        """Silence while we were away is not the BMS's."""
        self._pulses = dict.fromkeys(self._pulses, (self.clock.now(), None))
        self._beat_s = -math.inf

    def objection(self) -> str:
        for point, why in self._forbidden.items():
            return f"the metadata on {METADATA}{point} {why}"
        return "the BMS's heartbeat has stopped" if self._silent("HeartbeatTimestampBms") else ""

    def alarms(self) -> list[Alarm]:
        silent = self._silent("HeartbeatTimestampBms") or self._silent("HeartbeatEchoBms")
        text = f"Nothing new on {VALUE}{silent} for {_SILENCE_S:g} s."
        return [Alarm(AlarmCode.BMS_HEARTBEAT, text)] if silent else []

    def beats(self, *, in_control: bool, stopping: bool = False) -> list[Message]:
        """Our heartbeat, our echo of the BMS's, and our states, wherever the BMS offers them."""
        now_s, wall = self.clock.now(), self.clock.wall(self.clock.now())
        if now_s - self._beat_s < DSX_BEAT_S - 0.05 and (in_control, stopping) == self._said:
            return []
        self._beat_s, self._said = now_s, (in_control, stopping)
        self._has_had_it |= in_control
        stamps = {
            self._system[point].get("objectId"): stamp
            for point, (_, stamp) in self._pulses.items()
            if _type(point) == "HeartbeatTimestampBms" and stamp is not None
        }
        shadow, messages = self.points.plant.is_shadow, []
        for point, metadata in self._system.items():
            if self._integration and self._is_ours(metadata):
                value = {
                    "HeartbeatTimestampIntegration": round(wall * 1000),
                    "HeartbeatEchoIntegration": stamps.get(metadata.get("objectId")),
                    "Status": _state(metadata, in_control, well=not (self._has_had_it or stopping)),
                    "Available": _state(metadata, not (shadow or stopping)),
                }.get(_type(point))
                if value is not None:
                    topic = value_topic(point, self._integration)
                    messages.append(Message(topic, envelope(value, wall)))
        return messages

    def _describe(self, point: str, metadata: dict[str, Any]) -> None:
        unit, topic = metadata.get("engUnit"), VALUE + point
        if output := self._outputs.get(point):
            if not self._is_ours(metadata):
                self._forbidden[point] = f"does not name {self._integration} as its integration"
            elif conversions(output.own).get(unit_word(unit)) != output.conversion:
                self._forbidden[point] = f"has another engUnit than {output.unit}"
            else:
                self._forbidden.pop(point, None)
        elif topic in self.routes:
            if metadata:
                self._described[topic] = None if unit is None else str(unit), _states(metadata)
                if early := self._early.pop(topic, None):
                    # One that has waited is aged by its timestamp, as a retained one is.
                    payload, retained, heard_s = early
                    super().receive(topic, payload, retained or self.clock.now() - heard_s > 1)
        elif point.startswith("System/"):
            self._describe_system(point, metadata)

    def _describe_system(self, point: str, metadata: dict[str, Any]) -> None:
        self._elsewhere.discard(point)
        if not isinstance(metadata.get("objectId", metadata.get("associateId")), str):
            self._system.pop(point, None)
            self._pulses.pop(point, None)
        elif point in self._system or len(self._system) < _MAX_SYSTEM_POINTS:
            if metadata != self._system.get(point):
                self._beat_s = -math.inf
            self._system[point] = metadata
            ours = metadata.get("objectId") == self._integration
            if _type(point) in ("HeartbeatTimestampBms", "HeartbeatEchoBms" * ours):
                self._pulses.setdefault(point, (self.clock.now(), None))
                if not self._covers(metadata.get("scope")):
                    self._elsewhere.add(point)

    def _covers(self, scope: object) -> bool:
        """The specification leaves its form open: filters, and parts of a path, both count."""
        parts = re.split(r"[\s,;]+", scope[:2000].strip()) if isinstance(scope, str) else [""]
        for part in parts[:20]:
            levels = part.strip("/").removesuffix("*").removesuffix("#").strip("/")
            if levels.lower() in ("", "all", "global"):
                return True
            filters = (f"{start}{levels}/#" for start in ("", VALUE, f"{VALUE}+/+/"))
            for wanted in filters if "+" in levels else ():
                if any(topic_matches_sub(wanted, topic) for topic in self.routes):
                    return True
            named = f"/{levels.replace('/Metadata', '/Value')}/".lower()
            if any(named in f"/{topic}/".lower() for topic in self.routes):
                return True
        return False

    def _is_ours(self, metadata: dict[str, Any]) -> bool:
        return bool(metadata.get("integration") == self._integration)

    def _silent(self, point_type: str) -> str:
        now_s = self.clock.now()
        late = (p for p, (heard_s, _) in self._pulses.items() if now_s - heard_s > _SILENCE_S)
        return next((p for p in late if _type(p) == point_type and p not in self._elsewhere), "")


def _type(point: str) -> str:
    return point.split("/")[1]


def _states(metadata: dict[str, Any]) -> dict[float, str]:
    listed = metadata.get("stateText")
    return {
        state["value"]: str(state.get("text"))
        for state in (listed[:100] if isinstance(listed, list) else ())
        if isinstance(state, dict)
        and type(state.get("value")) is float
        and abs(state["value"]) < 1e9
    }


def _state(metadata: dict[str, Any], on: bool, *, well: bool = False) -> int:
    """The number that the BMS's own stateText has for on or off; with none, 1 or 0.

    Where it knows only good and faulty, off is faulty, unless all is `well`.
    """
    named = {int(value): unit_word(text) for value, text in _states(metadata).items()}
    faults = [value for value, text in named.items() if _FAULT.search(text)]
    idle = [v for v, text in named.items() if _IDLE.search(text) and "fault" not in text]
    good = [value for value in named if value not in faults + idle]
    if not good or len(good) == len(named):
        return int(on)
    best = 1 if 1 in good else good[0]
    return best if on or (well and not idle) else (idle or faults)[0]


def check(points: TopicMap) -> None:
    """Refuses a map whose topics are not DSX's."""
    for source in points.inputs.values():
        for topic in source.places.at:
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
        for topic in output.places.at:
            pattern = rf"BMS/v1/{re.escape(str(integration))}/Value/\w+/{point_type}/.+"
            if not re.fullmatch(pattern, topic):
                raise InputError(
                    f"plant.write.{name}.at = {topic!r} is not a topic that DSX lets us write. "
                    f"Write BMS/v1/{integration}/Value/OBJECT_TYPE/{point_type}/TAG_PATH."
                )

"""What Coldloop says about itself: status, numeric alarms and explanations."""

import json
import math
from collections.abc import Callable
from typing import Any

from coldloop import AlarmCode
from coldloop.plant import ALARMS, LivePlant, TickRecord, plain
from coldloop_plugins.mqtt.connection import Message
from coldloop_plugins.mqtt.pointmap import TopicMap

_STATUS_EVERY_S = 1.0
_REPEAT_EVERY_S = 10.0


def offline(points: TopicMap) -> Message:
    payload = '{"format": 1, "state": "offline"}'
    return Message(points.own_topic("status"), payload, points.plant.retain)


class Reporter:
    """Speaks when something changes, and repeats itself now and then. Make one for each session."""

    def __init__(self, points: TopicMap, plant: LivePlant) -> None:
        self._points, self._plant, self._link = points, plant, plant.link
        self._codes: set[AlarmCode] | None = None
        self._situation: tuple[Any, ...] = ()
        self._status_s = self._repeat_s = -math.inf

    def due(self, record: TickRecord, in_control: bool, counts: dict[str, Any]) -> list[Message]:
        now_s, topic, plant = self._link.clock.now(), self._points.own_topic, self._points.plant
        codes = {alarm.code if alarm.code in ALARMS else AlarmCode.OTHER for alarm in record.alarms}
        situation = (codes, in_control, record.controller, record.fallback, record.hand_back)
        changed, self._situation = situation != self._situation, situation
        repeat, messages = now_s - self._repeat_s >= _REPEAT_EVERY_S, []
        if changed or repeat:
            # What is not retained must be repeated, and so must all after another daemon's turn.
            anew = repeat and (not plant.retain or now_s - self._repeat_s > 2 * _REPEAT_EVERY_S)
            flipped = set(ALARMS) if self._codes is None or anew else codes ^ self._codes
            self._repeat_s, self._codes = now_s, codes
            for code in sorted(flipped):
                messages.append(
                    Message(topic(f"alarm/{code}"), str(int(code in codes)), plant.retain)
                )
            bits = sum(1 << ALARMS[code].bit for code in codes)
            messages.append(Message(topic("alarm"), str(bits), plant.retain))
            messages += self._made("explanation", lambda: plain(self._link.explain(record)), False)
        if changed or now_s - self._status_s >= _STATUS_EVERY_S:
            self._status_s = now_s
            head = {"format": 1, "state": "online", "mode": plant.mode}
            tail = {"in_control": in_control, "mqtt": counts}
            messages += self._made(
                "status", lambda: json.dumps(head | self._link.status() | tail), plant.retain
            )
        return messages

    def _made(self, name: str, make: Callable[[], str], retain: bool) -> list[Message]:
        try:
            return [Message(self._points.own_topic(name), make(), retain)]
        except Exception as error:
            self._plant.failed(f"The {name} could not be published", error)
            return []

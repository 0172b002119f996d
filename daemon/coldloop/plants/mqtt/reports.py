"""What Coldloop says about itself: status, numeric alarms and explanations."""

import json
import math
from typing import Any

from coldloop.control.record import TickRecord
from coldloop.plants.base import Link
from coldloop.plants.mqtt.connection import Message
from coldloop.plants.mqtt.pointmap import PointMap
from coldloop.text import plain

#: A code's place here is its bit in `<prefix>/alarm`. A BMS is programmed to it: only append.
ALARMS = {
    "trip": "A branch is at its trip temperature",
    "sensor": "A mapped sensor has no usable reading",
    "fallback": "The baseline stands in for the controller",
    "locked_out": "A controller failed too often",
    "hand_back": "A leak, or a withdrawn enable, has handed the plant back",
    "journal": "The journal is not being written",
    "late": "Ticks were missed",
    "dew_point": "The supply's upper limit does not clear the dew point",
    "broker": "The broker is away, or refuses a subscription",
    "bad_value": "A point is unreadable, implausible or of bad quality",
    "stale": "A point is older than its maximum age",
    "waiting": "A point has not been heard since the start",
    "clock_skew": "A timestamp disagrees with Coldloop's clock",
    "dropped": "Oversized or flooding messages were dropped",
    "not_honoured": "A read-back does not follow its setpoint",
    "not_ready": "Control mode is waiting to take the plant",
    "rival": "Another daemon has this prefix",
    "bms_heartbeat": "The DSX BMS's heartbeat or echo has stopped",
    "advisor": "The controller's advisor is failing",
    "other": "Any other alarm",
}
_STATUS_EVERY_S = 1.0
_REPEAT_EVERY_S = 10.0


def offline(points: PointMap) -> Message:
    return Message(points.own_topic("status"), '{"format": 1, "state": "offline"}', retain=True)


class Reporter:
    """Speaks when something changes, and repeats itself now and then. Make one for each session."""

    def __init__(self, points: PointMap, link: Link) -> None:
        self._points, self._link = points, link
        self._codes: set[str] | None = None
        self._situation: tuple[Any, ...] = ()
        self._status_s = self._repeat_s = -math.inf

    def due(self, record: TickRecord, in_control: bool, counts: dict[str, Any]) -> list[Message]:
        now_s, topic = self._link.clock.now(), self._points.own_topic
        codes = {alarm.code if alarm.code in ALARMS else "other" for alarm in record.alarms}
        situation = (codes, in_control, record.controller, record.fallback, record.hand_back)
        changed, self._situation = situation != self._situation, situation
        messages = []
        if changed or now_s - self._repeat_s >= _REPEAT_EVERY_S:
            self._repeat_s = now_s
            bits = sum(1 << bit for bit, code in enumerate(ALARMS) if code in codes)
            flipped = ALARMS if self._codes is None else codes ^ self._codes
            self._codes = codes
            messages += [Message(topic(f"alarm/{c}"), str(int(c in codes)), True) for c in flipped]
            messages.append(Message(topic("alarm"), str(bits), retain=True))
            messages.append(Message(topic("explanation"), plain(self._link.explain(record))))
        if changed or now_s - self._status_s >= _STATUS_EVERY_S:
            self._status_s = now_s
            status = {"format": 1, "state": "online", "mode": self._points.plant.mode}
            status |= self._link.status() | {"in_control": in_control, "mqtt": counts}
            messages.append(Message(topic("status"), json.dumps(status), retain=True))
        return messages

"""All that is heard from the BMS, for the daemon and for `coldloop points` alike."""

import math

from coldloop.clock import Clock
from coldloop.plants.mqtt.connection import MAX_PAYLOAD_BYTES
from coldloop.plants.mqtt.dsx import Dsx
from coldloop.plants.mqtt.pointmap import PointMap
from coldloop.plants.mqtt.sensors import point_alarms
from coldloop.plants.mqtt.table import PointTable
from coldloop.signals import Alarm

# An alarm outlasts its cause by this long, so that a flapping point is one line in the log.
_LINGER_S = {"bad_value": 5.0, "clock_skew": 60.0, "dropped": 60.0}


class Intake:
    def __init__(self, points: PointMap, clock: Clock) -> None:
        self.table = PointTable(points.inputs.values(), clock, old_stamps=points.dsx)
        self.dsx = Dsx(points, self.table, clock) if points.dsx else None
        self._first = self.dsx or self.table
        self.topics = self._first.topics
        self.received = 0
        self._began_s: float | None = None
        self._dropped = 0
        self._lingering: dict[str, tuple[Alarm, float]] = {}

    def fits(self, payload: bytes) -> bool:
        """Counts a message, and says whether it is small enough to look at."""
        self.received += 1
        if len(payload) > MAX_PAYLOAD_BYTES:
            self.table.dropped["oversized"] += 1
            return False
        return True

    def receive(self, topic: str, payload: bytes, retained: bool) -> None:
        if self.fits(payload):
            self._first.receive(topic, payload, retained)

    def alarms(self, now_s: float) -> list[Alarm]:
        table = self.table
        if self._began_s is None:
            self._began_s = now_s
        alarms = point_alarms(table, now_s, now_s - self._began_s)
        if table.skew and "clock_skew" in self._lingering:
            alarms.append(self._lingering["clock_skew"][0])
        elif table.skew:
            topic, ahead_s = table.skew
            way = f"{min(abs(ahead_s), 1e10):,.0f} s {'ahead' if ahead_s > 0 else 'behind'}"
            alarms.append(Alarm("clock_skew", f"A timestamp on {topic} was {way}. Check clocks."))
        if table.dropped.total() > self._dropped:
            text = f"Messages are being dropped ({', '.join(sorted(table.dropped))})."
            alarms.append(Alarm("dropped", text))
        table.skew, self._dropped = None, table.dropped.total()
        if self.dsx:
            alarms += self.dsx.alarms()
        lasting = {code: held for code, held in self._lingering.items() if held[1] > now_s}
        lasting |= {a.code: (a, now_s + _LINGER_S.get(a.code, -math.inf)) for a in alarms}
        self._lingering = lasting
        return [alarm for alarm, _ in lasting.values()]

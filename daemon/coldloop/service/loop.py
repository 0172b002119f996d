"""The loop: the same one in real and in virtual time."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from coldloop.clock import Clock
from coldloop.control.record import Rules, State, TickRecord
from coldloop.control.step import observe, state_after, step
from coldloop.host.host import Host
from coldloop.plants.base import Plant
from coldloop.signals import Alarm

Sink = Callable[[TickRecord], None]

#: Percentiles are over this many of the latest ticks.
TIMED_TICKS = 3600
_LATE_ALARM_S = 60.0


class Loop:
    """`rules` and `paused` may be replaced at any time, and take effect between two ticks."""

    def __init__(
        self, plant: Plant, host: Host, clock: Clock, rules: Rules, first_tick: int
    ) -> None:
        self.plant, self.host, self.clock, self.rules = plant, host, clock, rules
        self.paused = False
        #: Each takes every completed tick, and must not wait.
        self.sinks: list[Sink] = []
        self.alarm_sources: list[Callable[[], list[Alarm]]] = [host.alarms]
        self.record: TickRecord | None = None
        self.next_tick = first_tick
        self.ticks = self.missed_ticks = self.fallback_ticks = 0
        #: From readings in hand to the command handed over.
        self.tick_ms: deque[float] = deque(maxlen=TIMED_TICKS)
        self._state: State | None = None
        self._missed_s = -math.inf
        self._ticked_s = time.monotonic()
        self._stopping = False
        self._sleeper: asyncio.Task[Any] | None = None

    async def run(self, duration_s: float = math.inf) -> None:
        """Ticks on absolute deadlines. A tick that is a period late is skipped, and counted."""
        period_s, start_s = self.rules.period_s, self.clock.now()
        slot = missed = 0
        while slot * period_s < duration_s - 1e-9 and not self._stopping:
            await self._sleep_until(start_s + slot * period_s)
            if self._stopping:
                break
            behind = int((self.clock.now() - start_s) / period_s - slot + 0.5)
            if behind > 0:
                slot, missed = slot + behind, missed + behind
                self.missed_ticks += behind
                self._missed_s = slot * period_s
                continue
            await self._tick(slot * period_s, self.clock.wall(start_s + slot * period_s), missed)
            slot, missed = slot + 1, 0

    def stop(self) -> None:
        """Ends the run once the tick in hand is complete."""
        self._stopping = True
        if self._sleeper is not None:
            self._sleeper.cancel()
            self._sleeper = None

    async def _sleep_until(self, when_s: float) -> None:
        self._sleeper = task = asyncio.current_task()
        try:
            await self.clock.sleep_until(when_s)
        except asyncio.CancelledError:
            if task is None or self._sleeper is not None or task.uncancel():
                raise
        finally:
            self._sleeper = None

    async def _tick(self, time_s: float, wall: float, missed: int) -> None:
        reading = await self.plant.read(time_s)
        began_s = time.perf_counter()
        sensed = observe(reading, self._state, self.rules, self.next_tick, time_s)
        offer, shadows = await self.host.ask(sensed.observation)
        record = step(
            sensed,
            offer,
            time=wall,
            paused=self.paused,
            missed=missed,
            shadows=shadows,
            alarms=self._alarms(time_s),
        )
        self.plant.send(record)
        self.tick_ms.append((time.perf_counter() - began_s) * 1000)
        self._publish(record)

    def _alarms(self, time_s: float) -> list[Alarm]:
        alarms = [alarm for source in self.alarm_sources for alarm in source()]
        if time_s - self._missed_s < _LATE_ALARM_S:
            alarms.append(Alarm("late", "The loop has missed a tick within the last minute."))
        return alarms

    def _publish(self, record: TickRecord) -> None:
        self.record, self._state, self._ticked_s = record, state_after(record), time.monotonic()
        self.ticks += 1
        self.fallback_ticks += record.fallback
        for sink in self.sinks:
            sink(record)
        self.next_tick += 1

    def status(self) -> dict[str, Any]:
        record, shadow = self.record, self.host.shadow
        p50, p99 = np.percentile(self.tick_ms, [50, 99]).round(3) if self.tick_ms else (0.0, 0.0)
        fault = record and record.offer.fault
        hello = next((seat.hello for seat in self.host.team.seats), None)
        return {
            "controller": self.host.team.name,
            "acting": record and record.controller,
            "standing": record.offer.standing if record else "starting",
            "version": record and record.offer.version,
            "hash": record and record.offer.digest,
            "fault": fault and {"kind": fault.kind, "text": fault.text},
            "max_age_s": hello and hello.max_age_s,
            "shadows": [shadow.name] if shadow else [],
            "paused": self.paused,
            "in_control": bool(record and record.reading.in_control),
            "hand_back": record.hand_back if record else "",
            "ticks": self.ticks,
            "missed_ticks": self.missed_ticks,
            "fallback_ticks": self.fallback_ticks,
            "tick_ms_p50": float(p50),
            "tick_ms_p99": float(p99),
            "tick": record and record.tick,
            "time": record and record.time,
            "period_s": self.rules.period_s,
            "since_tick_s": round(time.monotonic() - self._ticked_s, 3),
            "alarms": [{"code": a.code, "text": a.text} for a in (record.alarms if record else ())],
        }

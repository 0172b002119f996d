"""The loop: the same one in real and in virtual time."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from coldloop.alarms import Alarm, AlarmCode
from coldloop.clock import Clock
from coldloop.control.record import Modelled, Rules, State, TickRecord
from coldloop.control.step import observe, state_after, step
from coldloop.host.host import Host
from coldloop.orders import Orders
from coldloop.plants.base import Plant

Sink = Callable[[TickRecord], None]

#: Percentiles are over this many of the latest ticks.
TIMED_TICKS = 3600
_LATE_ALARM_S = 60.0


class Loop:
    """`rules` may be replaced at any time, and takes effect between two ticks."""

    def __init__(
        self,
        plant: Plant,
        host: Host,
        clock: Clock,
        rules: Rules,
        first_tick: int,
        orders: Callable[[float], Orders],
    ) -> None:
        """`orders` gives those in force, at a time into the run."""
        self.plant, self.host, self.clock, self.rules = plant, host, clock, rules
        self.orders = orders
        #: Each takes every completed tick, and must not wait.
        self.sinks: list[Sink] = []
        self.alarm_sources: list[Callable[[], list[Alarm]]] = [host.alarms]
        #: Runs after the command has gone, within a bounded wait.
        self.model: Callable[[TickRecord], Awaitable[Modelled | None]] | None = None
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

    @property
    def since_tick_s(self) -> float:
        """In real time."""
        return time.monotonic() - self._ticked_s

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
        orders = self.orders(time_s)
        sensed = observe(reading, self._state, self.rules, self.next_tick, time_s, orders)
        offer, challengers = await self.host.ask(sensed.observation, orders.bms_block)
        record = step(
            sensed,
            offer,
            time=wall,
            missed=missed,
            shadows=challengers,
            alarms=self._alarms(time_s),
        )
        self.plant.send(record)
        self.tick_ms.append((time.perf_counter() - began_s) * 1000)
        if self.model is not None and (modelled := await self.model(record)):
            record = replace(record, modelled=modelled)
        self._publish(record)

    def _alarms(self, time_s: float) -> list[Alarm]:
        alarms = [alarm for source in self.alarm_sources for alarm in source()]
        if time_s - self._missed_s < _LATE_ALARM_S:
            alarms.append(
                Alarm(AlarmCode.LATE, "The loop has missed a tick within the last minute.")
            )
        return alarms

    def _publish(self, record: TickRecord) -> None:
        self.record, self._state, self._ticked_s = record, state_after(record), time.monotonic()
        self.ticks += 1
        self.fallback_ticks += record.fallback
        for sink in self.sinks:
            sink(record)
        self.next_tick += 1

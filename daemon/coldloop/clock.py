"""Real and virtual time. The loop, the host and the plants are handed one, and never ask which."""

import asyncio
import time
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float:
        """Monotonic seconds, from an arbitrary start."""

    def wall(self, now_s: float) -> float:
        """That moment, in seconds since the Unix epoch."""

    async def sleep_until(self, when_s: float) -> None: ...

    def patience(self, budget_s: float, limit_s: float) -> float:
        """How many real seconds to wait for something.

        While real time runs, only the tick's `budget_s`. Virtual time stands still meanwhile,
        so it can wait for `limit_s`, after which the thing is taken to have hung.
        """

    def latency(self, measured_s: float) -> float:
        """How long, on this clock, an answer took that really took `measured_s`."""


class RealClock:
    def now(self) -> float:
        return time.monotonic()

    def wall(self, now_s: float) -> float:
        return time.time() - (time.monotonic() - now_s)

    async def sleep_until(self, when_s: float) -> None:
        await asyncio.sleep(max(when_s - time.monotonic(), 0.0))

    def patience(self, budget_s: float, limit_s: float) -> float:
        return min(budget_s, limit_s)

    def latency(self, measured_s: float) -> float:
        return measured_s


class VirtualClock:
    """Jumps from tick to tick.

    An answer is released after its measured latency, or after `latency_s` if that is given.
    With 0, the plant waits for every answer.
    """

    def __init__(self, epoch: float | None = None, latency_s: float | None = None) -> None:
        self._epoch = float(int(time.time())) if epoch is None else epoch
        self._latency_s = latency_s
        self._now_s = 0.0

    def now(self) -> float:
        return self._now_s

    def wall(self, now_s: float) -> float:
        return self._epoch + now_s

    async def sleep_until(self, when_s: float) -> None:
        self._now_s = max(self._now_s, when_s)
        await asyncio.sleep(0)

    def patience(self, budget_s: float, limit_s: float) -> float:
        return limit_s

    def latency(self, measured_s: float) -> float:
        return measured_s if self._latency_s is None else self._latency_s

"""Where events go: the log, and the journal."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import structlog

from coldloop.alarms import Alarm, AlarmCode
from coldloop.clock import Clock
from coldloop.codes import Channel, EventKind, Use
from coldloop.control.record import TickRecord
from coldloop.journal.writer import Writer
from coldloop.text import plain

_USES = {kind.value: kind.use for kind in EventKind}
_LOGGED_FACTS = ("controller", "fault", "code", "action", "by", "reason")
#: Of each channel's refusals, so many are recorded at once, and then one in so many seconds.
_REFUSALS, _REFUSAL_EVERY_S = 20, 10.0
_STEP_S = 1.0
_INTERNAL_ALARM_S = 600.0


class Bucket:
    """A rate limit that allows a burst."""

    def __init__(self, burst: int, every_s: float) -> None:
        self._ahead_s, self._every_s, self._due_s = (burst - 1) * every_s, every_s, 0.0

    def wait_s(self) -> float:
        return max(self._due_s - self._ahead_s - time.monotonic(), 0.0) if self._due_s else 0.0

    def take(self) -> None:
        self._due_s = max(self._due_s, time.monotonic()) + self._every_s


class Events:
    def __init__(self, clock: Clock, journal: Writer | None) -> None:
        self._clock, self._journal = clock, journal
        self._tick = journal.next_tick if journal else 0
        self._buckets = defaultdict[str, Bucket](lambda: Bucket(_REFUSALS, _REFUSAL_EVERY_S))
        self._untold = Counter[str]()
        self._epoch = clock.wall(0.0)
        self._failure, self._failed_s = "", 0.0
        #: Each is told by how much the machine's clock was stepped.
        self.on_step: list[Callable[[float], None]] = []

    def now(self) -> float:
        """Since the epoch. A step of the clock is dealt with before anybody sees it."""
        now = self._clock.wall(now_s := self._clock.now())
        step_s, self._epoch = now - now_s - self._epoch, now - now_s
        if abs(step_s) > _STEP_S:
            way = "forwards" if step_s > 0 else "backwards"
            text = f"The machine's clock was stepped {way} by {abs(step_s):,.0f} s."
            self(EventKind.CLOCK, text, {"step_s": step_s})
            for follow in self.on_step:
                follow(step_s)
        return now

    def __call__(self, kind: str, text: str, facts: dict[str, Any]) -> None:
        if Use.BOUNDED in _USES.get(kind, Use.NOTE):
            channel = (
                facts.get("channel") if facts.get("channel") in list(Channel) else Channel.MQTT
            )
            facts = facts | {"channel": channel}
            if (bucket := self._buckets[str(channel)]).wait_s():
                self._untold[str(channel)] += 1
                return
            bucket.take()
        self._record(kind, text, facts)

    def watch(self, record: TickRecord) -> None:
        """The first sink. Whatever the others tell is filed under this tick."""
        self._tick = record.tick
        for channel in [name for name in self._untold if not self._buckets[name].wait_s()]:
            self._buckets[channel].take()
            self._tell_untold(channel)

    def advance(self, record: TickRecord) -> None:
        """The last sink. What happens from now on belongs to the next tick."""
        self._tick = record.tick + 1

    def guarded(self, sink: Callable[[TickRecord], None]) -> Callable[[TickRecord], None]:
        """The same sink, whose failure is an alarm and does not end control."""

        def run(record: TickRecord) -> None:
            try:
                sink(record)
            except Exception as error:
                self.failed(getattr(sink, "__qualname__", "A sink"), error)

        return run

    def failed(self, part: str, error: Exception) -> None:
        if not self.alarms() and structlog.is_configured():
            trace = structlog.processors.format_exc_info(None, "", {"exc_info": error})
            structlog.get_logger().warning(f"{part} failed.", kind=AlarmCode.INTERNAL, **trace)
        self._failure = plain(f"{part} failed: {error!r}.", 300)
        self._failed_s = self._clock.now()

    def alarms(self) -> list[Alarm]:
        recent = self._failure and self._clock.now() - self._failed_s < _INTERNAL_ALARM_S
        return [Alarm(AlarmCode.INTERNAL, self._failure)] if recent else []

    def close(self) -> None:
        for channel in list(self._untold):
            self._tell_untold(channel)

    def _tell_untold(self, channel: str) -> None:
        count = self._untold.pop(channel)
        text = f"{count:,} more orders were refused, too fast to record each."
        self._record(EventKind.COMMAND_REFUSED, text, {"channel": channel, "count": count})

    def _record(self, kind: str, text: str, facts: dict[str, Any]) -> None:
        if self._journal is not None:
            self._journal.note(self._tick, self.now(), str(kind), text, facts)
        if structlog.is_configured():
            log = structlog.get_logger()
            say = log.warning if Use.WARNING in _USES.get(kind, Use.NOTE) else log.info
            say(plain(text), kind=kind, **{k: facts[k] for k in _LOGGED_FACTS if facts.get(k)})

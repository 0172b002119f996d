"""Accounts of notable events, written beside the loop and never in its way."""

import asyncio
import contextlib
import math
import time

from coldloop.child import Child, Gone, Message
from coldloop.codes import EventKind, Health
from coldloop.config.explain import ExplainSettings
from coldloop.config.llm import LlmSettings
from coldloop.config.settings import Settings
from coldloop.control.record import TickRecord
from coldloop.errors import ColdloopError
from coldloop.explain import Unit
from coldloop.signals import EventSink
from coldloop.tools.narration.author import Entry

_WORKER = "coldloop.tools.narration.worker"
_START_S = 60.0
#: How long a shutdown waits for an account that is being written.
_GRACE_S = 5.0


class Request(Message):
    llm: LlmSettings
    explain: ExplainSettings
    record: TickRecord
    unit: Unit


class Written(Message):
    entries: list[Entry]


class Narrator:
    """Make it on the event loop's thread. `event(kind, text, facts)` journals and logs.

    One account is written at a time. Of the events that come meanwhile, or before
    `explain.min_interval_s` has passed, the latest waits its turn and the rest are counted.
    """

    def __init__(self, settings: Settings, event: EventSink) -> None:
        self._llm, self._explain, self._event = settings.llm, settings.explain, event
        self._unit = settings.web.unit
        self._troubles: frozenset[str] = frozenset()
        self._controller: str | None = None
        self._waiting: TickRecord | None = None
        self._passed_over = 0
        self._due_s = -math.inf
        self._writing: asyncio.Task[None] | None = None
        self._child: Child | None = None

    def publish(self, record: TickRecord) -> None:
        troubles, controller = _troubles(record), record.offer.controller
        over = self._troubles and not troubles
        if troubles - self._troubles or over or self._controller not in (None, controller):
            self._passed_over += self._waiting is not None
            # News of a trouble matters more than news of its end.
            if troubles or self._waiting is None:
                self._waiting = record
        self._troubles, self._controller = troubles, controller
        idle = self._writing is None or self._writing.done()
        if self._waiting is not None and idle and time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + self._explain.min_interval_s
            self._writing = asyncio.create_task(self._write(self._waiting, self._passed_over))
            self._waiting, self._passed_over = None, 0

    async def close(self) -> None:
        if self._writing is not None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_GRACE_S):
                    await self._writing
        if self._child is not None:
            await self._child.close()

    async def _write(self, record: TickRecord, passed_over: int) -> None:
        limit_s = _START_S + (self._explain.retries + 1) * self._llm.timeout_s
        try:
            self._child = self._child or Child(_WORKER, Written)
            request = Request(self._llm, self._explain, record, self._unit)
            written = await self._child.ask(request, limit_s)
        except (Gone, OSError, ColdloopError) as error:
            child, self._child = self._child, None
            output = child.take_output() if child else ""
            cause = f"the process that writes them {error}." if isinstance(error, Gone) else error
            text = f"No account of tick {record.tick}: {cause}"
            self._event(EventKind.EXCHANGE, text, {"output": output})
            if child:
                await child.close()
            return
        for kind, text, facts in written.entries:
            self._event(kind, text, facts | {"passed_over": passed_over})


def _troubles(record: TickRecord) -> frozenset[str]:
    """What is out of the ordinary in a tick. A controller that is still loading is not."""
    flags = {
        "trip": record.tripped.any(),
        "fallback": record.fallback and record.offer.standing != Health.STARTING,
        "pause": record.paused,
        "hand_back": record.hand_back,
    }
    return frozenset(
        [*(name for name, up in flags.items() if up), *(a.code for a in record.alarms)]
    )

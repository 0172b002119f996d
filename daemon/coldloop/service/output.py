"""Standard error, behind a bounded queue and a thread, so that a stalled reader costs no tick.

A terminal gets a live view. Anything else, such as a service manager, gets lines of JSON: one
for each event, and one for a tick in which something has changed.
"""

import logging
import os
import queue
import threading
import time
from collections.abc import Callable, MutableMapping
from typing import Any, Protocol

import structlog

from coldloop.codes import EventKind
from coldloop.control.record import TickRecord
from coldloop.explain import Unit, Units, explain
from coldloop.explain.news import News
from coldloop.journal.document import timestamp
from coldloop.text import plain

MAX_QUEUED = 1000
_STDERR = 2
_REDRAW_S = 0.45
_CLOSE_S = 2.0

Entry = MutableMapping[str, Any]


class Screen(Protocol):
    def log(self, entry: Entry) -> None: ...
    def show(self, record: TickRecord, status: dict[str, Any]) -> None: ...
    def close(self) -> None: ...


class JsonLines:
    def __init__(self, unit: Callable[[], Unit]) -> None:
        self._render = structlog.processors.JSONRenderer(ensure_ascii=False)
        self._unit = unit

    def log(self, entry: Entry) -> None:
        # Not sys.stderr: a thread stuck in that would hold its lock, and hang the exit.
        os.write(_STDERR, f"{self._render(None, '', entry)!s}\n".encode(errors="replace"))

    def show(self, record: TickRecord, status: dict[str, Any]) -> None:
        facts = {"tick": record.tick, "controller": record.controller, "level": "info"}
        text = explain(record, self._unit())
        self.log({"event": text, "kind": "tick", **facts, "timestamp": timestamp(record.time)})

    def close(self) -> None:
        pass


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().warning(plain(self.format(record)), kind=record.name)


class Output:
    """Takes over structlog and the standard library's logging while it is open."""

    def __init__(self, log_every_s: float, unit: Unit = "C") -> None:
        """Off a terminal, a tick is told at most every `log_every_s`; and with 0, every tick is."""
        self.dropped, self.unit = 0, unit
        self._news = News() if log_every_s and not os.isatty(_STDERR) else None
        self.status: Callable[[], dict[str, Any]] = dict
        self._screen: Screen = JsonLines(lambda: self.unit)
        self._every_s, self._next_s = log_every_s * 0.95, 0.0
        if os.isatty(_STDERR):
            from coldloop.service.view import LiveView

            self._screen, self._every_s = LiveView(), _REDRAW_S
        self._jobs: queue.Queue[Callable[[], None] | None] = queue.Queue(MAX_QUEUED)
        self._thread = threading.Thread(target=self._work, name="output", daemon=True)
        self._thread.start()
        stamp = structlog.processors.TimeStamper(fmt="iso")
        structlog.configure(processors=[structlog.processors.add_log_level, stamp, self._take])
        self._handler = _FromLibraries(logging.WARNING)
        logging.root.addHandler(self._handler)
        logging.captureWarnings(True)

    def publish(self, record: TickRecord) -> None:
        due = time.monotonic() >= self._next_s and self._jobs.qsize() < MAX_QUEUED // 10
        if due and (self._news is None or self._news.is_news(record)):
            self._next_s, status = time.monotonic() + self._every_s, self.status()
            self._put(lambda: self._screen.show(record, status))

    def close(self) -> None:
        logging.root.removeHandler(self._handler)
        structlog.reset_defaults()
        self._put(self._screen.close)
        self._put(None)
        self._thread.join(_CLOSE_S)

    def _take(self, _logger: object, _method: str, entry: Entry) -> Entry:
        if entry.get("kind") in (EventKind.ALARM, EventKind.CLEARED):
            entry["event"] = Units(self.unit).restate(entry["event"])
        self._put(lambda: self._screen.log(entry))
        raise structlog.DropEvent

    def _put(self, job: Callable[[], None] | None) -> None:
        try:
            self._jobs.put_nowait(job)
        except queue.Full:
            self.dropped += 1

    def _work(self) -> None:
        while (job := self._jobs.get()) is not None:
            try:
                job()
            except Exception:  # No line is worth the log's own end.
                self.dropped += 1

"""The journal as the tick sees it: a bounded queue, and a thread that does the writing."""

import contextlib
import sqlite3
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

from coldloop.control.record import TickRecord
from coldloop.errors import ColdloopError
from coldloop.journal import store
from coldloop.journal.appender import Appender, Event, insert_event
from coldloop.signals import Alarm
from coldloop.text import plain

_MAX_EVENTS = 1000
_MAX_EVENT_TEXT = 8000
_QUEUE_BYTES = 64e6
_BYTES_PER_BRANCH = 100
_BATCH_S = 0.2
_CLOSE_S = 10.0


class Writer:
    """A stalled or full disk costs records, which are counted and reported in a `gap` event.

    `patience_s` is how long `publish` may wait for room: none, unless time is virtual.
    """

    def __init__(self, state_dir: Path, max_mb: float, patience_s: float = 0.0) -> None:
        self._state_dir, self._max_mb, self._patience_s = state_dir, max_mb, patience_s
        self._records: list[TickRecord] = []
        self._events: deque[Event] = deque(maxlen=_MAX_EVENTS)
        self._changed = threading.Condition()
        self._room = 1000
        self._closing = False
        self._problem = ""
        self._written: int | None = None
        self.dropped = 0
        self._appender: Appender | None = None
        self._write([], [])
        #: The number that this run's first tick should have.
        self.next_tick = self._appender.next_tick if self._appender else 0
        self._written = self.next_tick - 1
        self._thread = threading.Thread(target=self._work, name="journal", daemon=True)
        self._thread.start()

    def publish(self, record: TickRecord) -> None:
        record_bytes = _BYTES_PER_BRANCH * record.rules.site.n_branches
        self._room = int(min(max(_QUEUE_BYTES / record_bytes, 10), 1000))
        with self._changed:
            if self._changed.wait_for(lambda: len(self._records) < self._room, self._patience_s):
                self._records.append(record)
            else:
                self.dropped += 1
                self._problem = "the disk is not keeping up"
            if len(self._records) in (1, self._room // 2):
                self._changed.notify_all()

    def note(self, tick: int, when: float, kind: str, text: str, facts: dict[str, Any]) -> None:
        with self._changed:
            self._events.append(Event(0, tick, when, kind, plain(text, _MAX_EVENT_TEXT), facts))
            self._changed.notify_all()

    def alarms(self) -> list[Alarm]:
        text = f"The journal is not being written: {self._problem}. Control goes on."
        return [Alarm("journal", text)] if self._problem else []

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join(_CLOSE_S + self._patience_s)

    def _work(self) -> None:
        closing = False
        while not closing:
            with self._changed:
                self._changed.wait_for(lambda: self._records or self._events or self._closing)
                records, events, closing = self._records, list(self._events), self._closing
                self._records = []
                self._events.clear()
                self._changed.notify_all()
            written = self._write(records, events)
            with self._changed:
                if not written:
                    self.dropped += len(records)
                    self._events = deque([*events, *self._events], maxlen=_MAX_EVENTS)
                # Batches keep fast runs fast. In real time, each tick is written as it comes.
                self._changed.wait_for(
                    lambda: self._closing or len(self._records) >= self._room // 2, _BATCH_S
                )
        if self._appender is not None:
            self._appender.close()

    def _write(self, records: list[TickRecord], events: list[Event]) -> bool:
        try:
            self._appender = self._appender or Appender(self._state_dir, self._max_mb)
            self._appender.append(records, [*self._gaps(records), *events])
        except Exception as error:
            if self._written is None and isinstance(error, ColdloopError):
                raise  # At start-up, somebody else's file is for a person to move.
            self._problem = plain(str(error), 200).rstrip(".")
            if self._appender is not None:
                with contextlib.suppress(sqlite3.Error):
                    self._appender.close()
            self._appender = None
            return False
        if records:
            self._written, self._problem = records[-1].tick, ""
        return True

    def _gaps(self, records: list[TickRecord]) -> list[Event]:
        gaps, last = [], self._written
        for record in records:
            if last is not None and record.tick > last + 1:
                first, final = last + 1, record.tick - 1
                text = f"Ticks {first} to {final} were carried out, but could not be recorded."
                gaps.append(
                    Event(0, record.tick, record.time, "gap", text, {"first": first, "last": final})
                )
            last = record.tick
        return gaps


def append_event(state_dir: Path, kind: str, text: str, facts: dict[str, Any]) -> None:
    """Adds an event from outside the daemon, whether or not that is running."""
    try:
        with contextlib.closing(store.open_to_write(state_dir)) as database:
            (tick,) = database.execute("SELECT coalesce(max(tick), 0) FROM ticks").fetchone()
            shown = plain(text, _MAX_EVENT_TEXT)
            insert_event(database, Event(0, tick, time.time(), kind, shown, facts))
    except sqlite3.Error as error:
        raise ColdloopError(f"The journal in {state_dir} cannot be written: {error}.") from None

"""The journal as the tick sees it: a bounded queue, and a thread that does the writing."""

import contextlib
import math
import sqlite3
import threading
import time
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any

from coldloop.alarms import Alarm, AlarmCode
from coldloop.codes import EventKind
from coldloop.control.record import TickRecord
from coldloop.errors import ColdloopError
from coldloop.journal import store
from coldloop.journal.appender import Appender
from coldloop.journal.packing import pack
from coldloop.journal.pruning import ROUTINE
from coldloop.journal.tables import SETTING_KINDS, Event, insert_event
from coldloop.signals import Proposal
from coldloop.text import plain

_MAX_EVENTS = 1000
_MAX_EVENT_TEXT = 8000
_MAX_RECORDS = 1000
_QUEUE_BYTES = 64e6
_BYTES_PER_BRANCH = 100
_BATCH_S = 0.2
_CLOSE_S = 10.0
_SETTINGS = ("timezone", "unit")
#: How long the alarm stands after a journal was lost, and a new one begun.
_LOSS_ALARM_S = 3600.0


class Writer:
    """A stalled or full disk costs records, which are counted and reported in a `gap` event.

    `patience_s` is how long `publish` may wait for room: none, unless time is virtual. Of all that
    can be wrong with the file, only a newer format is raised, and only at the start.
    """

    def __init__(self, state_dir: Path, max_mb: float, patience_s: float = 0.0) -> None:
        self._state_dir, self._max_mb, self._patience_s = state_dir, max_mb, patience_s
        self._records: list[TickRecord] = []
        self._bytes = 0
        self._proposals: list[Proposal] = []
        # Apart, so that while the disk is full no chatter pushes out an alarm or an order.
        self._routine: deque[Event] = deque(maxlen=_MAX_EVENTS)
        self._lasting: deque[Event] = deque(maxlen=10 * _MAX_EVENTS)
        self._noted = 0
        self._settings: dict[str, Any] = {}
        self._changed = threading.Condition()
        self._closing = self._pruning = False
        self._problem = self._loss = ""
        self._lost_s = -math.inf
        self._untold_loss = ""
        self.dropped = 0
        self._appender: Appender | None = None
        #: What the journal adds to this run's ticks, if it could not be read at the start.
        self._shift = 0
        self._written = -1
        try:
            self._appender = self._open()
        except (sqlite3.Error, OSError) as error:
            self._problem = _cause(error)
            self._shift = _next_tick(state_dir)
        #: The number that this run's first tick should have.
        self.next_tick, self._shift = self._shift, 0
        self._written = self.next_tick - 1
        self._thread = threading.Thread(target=self._work, name="journal", daemon=True)
        self._thread.start()

    def publish(self, record: TickRecord) -> None:
        size = _BYTES_PER_BRANCH * record.rules.site.n_branches + self._new_details_bytes(record)
        with self._changed:
            if self._changed.wait_for(lambda: self._fullness() < 1, self._patience_s):
                self._records.append(record)
                self._bytes += size
            else:
                self.dropped += 1
                self._problem = "the disk is not keeping up"
            if len(self._records) == 1 or self._fullness() >= 0.5:
                self._changed.notify_all()

    def note(self, tick: int, when: float, kind: str, text: str, facts: dict[str, Any]) -> None:
        with self._changed:
            self._noted += 1
            if kind in SETTING_KINDS:
                self._settings = self._settings | {k: facts[k] for k in _SETTINGS if k in facts}
            event = Event(self._noted, tick, when, kind, plain(text, _MAX_EVENT_TEXT), facts)
            (self._routine if kind in ROUTINE else self._lasting).append(event)
            self._changed.notify_all()

    def alarms(self) -> list[Alarm]:
        if self._problem:
            text = f"The journal is not being written: {self._problem}. Control goes on."
            return [Alarm(AlarmCode.JOURNAL, text)]
        if time.monotonic() - self._lost_s < _LOSS_ALARM_S:
            return [Alarm(AlarmCode.JOURNAL, self._loss)]
        return []

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join(_CLOSE_S + self._patience_s)

    def _fullness(self) -> float:
        return max(len(self._records) / _MAX_RECORDS, self._bytes / _QUEUE_BYTES)

    def _new_details_bytes(self, record: TickRecord) -> int:
        """A proposal that is held from the last tick takes no more memory."""
        offers = [record.offer, *(shadow.offer for shadow in record.shadows)]
        held, self._proposals = self._proposals, [o.proposal for o in offers if o.proposal]
        new = (p for p in self._proposals if p.details and not any(p is old for old in held))
        return sum(len(pack(proposal.details)) for proposal in new)

    def _work(self) -> None:
        closing = False
        while not closing:
            with self._changed:
                self._changed.wait_for(
                    lambda: (
                        (self._records or self._routine or self._lasting)
                        or (self._closing or self._pruning)
                    )
                )
                records, closing = self._records, self._closing
                events = sorted([*self._routine, *self._lasting], key=lambda event: event.id)
                self._records, self._bytes = [], 0
                self._changed.notify_all()
            written = self._write(records, events)
            with self._changed:
                if not written:
                    self.dropped += len(records)
                for queue in (self._routine, self._lasting):
                    while written and events and queue and queue[0].id <= events[-1].id:
                        queue.popleft()
                # Batches keep fast runs fast. In real time, each tick is written as it comes.
                self._changed.wait_for(lambda: self._closing or self._fullness() >= 0.5, _BATCH_S)
        if self._appender is not None:
            self._appender.close()

    def _write(self, records: list[TickRecord], events: list[Event]) -> bool:
        try:
            if self._appender is not None and self._appender.is_deleted():
                self._drop_appender()
                self._lose(f"{store.FILE_NAME} was deleted or moved, so a new one was begun.")
            self._appender = self._appender or self._open()
            events = [*self._news(records), *events]
            self._pruning = self._appender.append(*self._shifted(records, events))
        except Exception as error:
            self._problem, self._pruning = _cause(error), False
            if self._appender is not None and store.is_damage(error):
                with contextlib.suppress(OSError):
                    self._set_aside()
            self._drop_appender()
            return False
        if records:
            self._written, self._problem, self._untold_loss = records[-1].tick, "", ""
        return True

    def _open(self) -> Appender:
        self._state_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
        appender = Appender(self._state_dir, self._max_mb)
        try:
            self._shift = max(self._shift, appender.open() - (self._written + 1))
            return appender
        except Exception as error:
            with contextlib.closing(appender):
                if not store.is_damage(error):
                    raise
                self._set_aside()
        return self._open()

    def _set_aside(self) -> None:
        aside = store.set_aside(self._state_dir)
        self._lose(f"The journal was damaged. It is kept as {aside.name}, and a new one was begun.")

    def _lose(self, text: str) -> None:
        self._loss = self._untold_loss = f"{text} Control goes on."
        self._lost_s = time.monotonic()

    def _drop_appender(self) -> None:
        appender, self._appender = self._appender, None
        if appender is not None:
            appender.close(sound=False)

    def _shifted(
        self, records: list[TickRecord], events: list[Event]
    ) -> tuple[list[TickRecord], list[Event]]:
        if not self._shift:
            return records, events
        return (
            [replace(record, tick=record.tick + self._shift) for record in records],
            [replace(event, tick=event.tick + self._shift) for event in events],
        )

    def _news(self, records: list[TickRecord]) -> list[Event]:
        """The journal's own events: a lost file, and gaps."""
        news, last = [], self._written
        if self._untold_loss and records:
            tick, when = records[0].tick, records[0].time
            news.append(Event(0, tick, when, EventKind.JOURNAL, self._untold_loss, self._settings))
        for record in records:
            if record.tick > last + 1:
                lost = {"first": last + 1 + self._shift, "last": record.tick - 1 + self._shift}
                text = "Ticks {first} to {last} were carried out, but could not be recorded."
                news.append(
                    Event(0, record.tick, record.time, EventKind.GAP, text.format(**lost), lost)
                )
            last = record.tick
        return news


def _cause(error: Exception) -> str:
    return plain(str(error), 200).rstrip(".")


def _next_tick(state_dir: Path) -> int:
    """As well as can be told without writing a byte."""
    for immutable in (0, 1):
        address = (
            f"{(state_dir / store.FILE_NAME).absolute().as_uri()}?mode=ro&immutable={immutable}"
        )
        with (
            contextlib.suppress(sqlite3.Error),
            contextlib.closing(sqlite3.connect(address, uri=True)) as database,
        ):
            return int(database.execute(store.NEXT_TICK).fetchone()[0])
    return 0


def append_event(state_dir: Path, kind: str, text: str, facts: dict[str, Any]) -> None:
    """Adds an event from outside the daemon, whether or not that is running."""
    try:
        with contextlib.closing(store.connect(state_dir)) as database:
            store.prepare(database, state_dir, upgrade=False)
            (tick,) = database.execute("SELECT coalesce(max(tick), 0) FROM ticks").fetchone()
            shown = plain(text, _MAX_EVENT_TEXT)
            insert_event(database, Event(0, tick, time.time(), kind, shown, facts))
    except sqlite3.Error as error:
        raise ColdloopError(f"The journal in {state_dir} cannot be written: {error}.") from None

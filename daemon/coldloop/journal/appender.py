"""Puts batches of ticks and events in the journal. It blocks."""

import contextlib
import math
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from coldloop.control.record import TickRecord
from coldloop.journal import store, tables
from coldloop.journal.codec import Encoder
from coldloop.journal.minutes import MINUTE_S, Minute, Tally, of_tick
from coldloop.journal.pruning import Pruner
from coldloop.journal.tables import Event

_COLUMNS = ", ".join(store.SUMMARY)
_INSERT_SAMPLE = (
    f"INSERT INTO samples (tick, time, {_COLUMNS}) VALUES (?, ?{', ?' * len(store.SUMMARY)})"
)
# With one max() in a query, SQLite takes the bare columns from that maximum's row.
_SUM_UP = f"""
UPDATE blocks SET last_tick = :last, last_time = :time, bytes = :bytes,
    (peak_tick, peak_time, {_COLUMNS}) = (
    SELECT tick, time, max(peak_k), {", ".join(f"avg({name})" for name in store.SUMMARY[1:])}
    FROM samples WHERE tick >= :first)
WHERE tick = :first
"""
_SAMPLE_BYTES = 130
#: A block's times are evenly spaced, to within this. A larger step of the clock starts another.
_CLOCK_STEP_S = 0.5


class Appender:
    def __init__(self, state_dir: Path, max_mb: float) -> None:
        self._database = store.connect(state_dir)
        self._path = state_dir / store.FILE_NAME
        self._max_mb = max_mb
        self._last: TickRecord | None = None
        self._encoder: Encoder | None = None
        self._tally: Tally | None = None
        self._rules_id = self._first_tick = self._run = self._bytes = 0
        self._opened: tuple[Pruner, list[int]] | None = None

    def open(self) -> int:
        """Returns the number after the last tick's. It prunes nothing, so it is quick."""
        store.prepare(self._database, self._path.parent)
        (after,) = self._database.execute(store.NEXT_TICK).fetchone()
        self._opened = Pruner(self._database, self._max_mb), self._inodes()
        return int(after)

    def is_deleted(self) -> bool:
        """Whether what is written now would go to a file that nobody can open."""
        return self._opened is not None and self._opened[1] != self._inodes()

    def append(self, records: Sequence[TickRecord], events: Sequence[Event]) -> bool:
        """All or nothing; after an error, open a new Appender. True if the file is still over its
        cap, and wants another call."""
        if self._opened is None:
            self.open()
        assert self._opened is not None
        pruner = self._opened[0]
        with self._database as database:
            database.execute("BEGIN IMMEDIATE")
            for record in records:
                self._add(record, pruner)
            if records:
                self._sum_up()
            for event in events:
                tables.insert_event(database, event)
            more = pruner.step()
        with contextlib.suppress(sqlite3.OperationalError):  # What was appended is safe.
            more |= pruner.give_back()
        return more

    def close(self, *, sound: bool = True) -> None:
        with contextlib.suppress(sqlite3.Error):
            if sound:
                self._end_minute()
        with contextlib.suppress(sqlite3.Error):
            self._database.close()

    def _add(self, record: TickRecord, pruner: Pruner) -> None:
        last, part = self._last, of_tick(record)
        if self._tally is not None and not self._tally.follows(part, MINUTE_S):
            self._end_minute()
        if (
            self._encoder is None
            or last is None
            or record.rules is not last.rules
            or record.before is None
            or record.tick != last.tick + 1
            or abs(record.time - last.time - (record.time_s - last.time_s)) > _CLOCK_STEP_S
            or record.tick - self._first_tick >= store.BLOCK_TICKS
            or self._bytes > self._max_mb * 1e6 / 20
        ):
            if last is not None:
                self._sum_up()
                pruner.step()
            self._encoder = self._start_block(record)
        data = self._encoder.encode(record)
        self._database.execute("INSERT INTO ticks VALUES (?, ?)", (record.tick, data))
        self._add_summary(part)
        self._last, self._bytes = record, self._bytes + len(data) + _SAMPLE_BYTES

    def _add_summary(self, part: Minute) -> None:
        figures = (part.figures.get(name, math.nan) for name in store.SUMMARY)
        self._database.execute(_INSERT_SAMPLE, (part.tick, part.time, *figures))
        if self._tally is None:
            self._tally = Tally(part)
        else:
            self._tally.add(part)

    def _end_minute(self) -> None:
        if self._tally is not None:
            tables.insert_minute(self._database, self._tally.result(), self._rules_id)
            self._tally = None

    def _start_block(self, record: TickRecord) -> Encoder:
        last = self._last
        if last is None or record.rules is not last.rules:
            self._rules_id = tables.insert_rules(self._database, record.rules)
        if last is None or record.time_s <= last.time_s:
            self._run = self._run_of(record)
        self._database.execute(
            "INSERT INTO blocks (tick, time, time_s, rules, run) VALUES (?, ?, ?, ?, ?)",
            (record.tick, record.time, record.time_s, self._rules_id, self._run),
        )
        self._first_tick, self._bytes = record.tick, 0
        return Encoder(record.rules)

    def _run_of(self, record: TickRecord) -> int:
        """A run is known by its first tick in the journal. It goes on after a failed write."""
        query = "SELECT run, time_s FROM blocks ORDER BY tick DESC LIMIT 1"
        run, time_s = self._database.execute(query).fetchone() or (None, 0.0)
        if run is not None and record.before is not None and record.time_s > time_s:
            return int(run)
        return record.tick

    def _sum_up(self) -> None:
        assert self._last is not None
        block = {"first": self._first_tick, "last": self._last.tick, "time": self._last.time}
        self._database.execute(_SUM_UP, block | {"bytes": self._bytes})

    def _inodes(self) -> list[int]:
        paths = self._path, Path(f"{self._path}-wal")
        return [path.stat().st_ino if path.exists() else 0 for path in paths]

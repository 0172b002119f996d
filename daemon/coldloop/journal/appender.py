"""Puts batches of ticks and events in the journal, and keeps it under its size cap. It blocks."""

import json
import math
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coldloop.control.record import Rules, TickRecord
from coldloop.journal import store
from coldloop.journal.codec import Encoder, pack_rules
from coldloop.site import Floats

_INSERT_SAMPLE = f"INSERT INTO samples VALUES (?, ?{', ?' * len(store.SUMMARY)})"
_SUMS = ", ".join(f"{how}({name})" for name, how in store.SUMMARY.items())
_SUM_UP = f"""
UPDATE blocks SET (last_tick, last_time, {", ".join(store.SUMMARY)}) = (
    SELECT max(tick), max(time), {_SUMS} FROM samples WHERE tick >= :first)
WHERE tick = :first
"""


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened beside the ticks. `text` is for people; `facts` are for tools."""

    id: int
    tick: int
    time: float
    kind: str
    text: str
    facts: dict[str, Any]


class Appender:
    def __init__(self, state_dir: Path, max_mb: float) -> None:
        self._database = store.open_to_write(state_dir)
        page_bytes = self._one("PRAGMA page_size")
        wal_bytes = int(min(max_mb * 1e6 / 10, 4e6))
        self._database.execute(f"PRAGMA journal_size_limit = {wal_bytes}")
        self._database.execute(f"PRAGMA wal_autocheckpoint = {wal_bytes // page_bytes // 2}")
        self._max_pages = int(max_mb * 1e6 - 3 * wal_bytes) // page_bytes
        self._block_bytes = max_mb * 1e6 / 20
        self.next_tick: int = self._one("SELECT coalesce(max(tick) + 1, 0) FROM ticks")
        self._shift = 0
        self._rules: Rules | None = None
        self._rules_id = self._first_tick = self._bytes = 0
        self._encoder: Encoder | None = None

    def append(self, records: Sequence[TickRecord], events: Sequence[Event]) -> None:
        """All or nothing. After an error, open a new Appender."""
        with self._database as database:
            database.execute("BEGIN IMMEDIATE")
            for record in records:
                self._add(record)
            if records:
                database.execute(_SUM_UP, {"first": self._first_tick})
            for event in events:
                insert_event(database, event)
            self._prune()

    def close(self) -> None:
        self._database.close()

    def _add(self, record: TickRecord) -> None:
        # A run that began while the journal could not be opened did not know where it had got to.
        self._shift = max(self._shift, self.next_tick - record.tick)
        tick = record.tick + self._shift
        if (
            self._encoder is None
            or record.rules is not self._rules
            or record.before is None
            or tick != self.next_tick
            or tick - self._first_tick >= store.BLOCK_TICKS
            or self._bytes > self._block_bytes
        ):
            self._encoder = self._start_block(tick, record)
        data = self._encoder.encode(record)
        self._database.execute("INSERT INTO ticks VALUES (?, ?)", (tick, data))
        self._database.execute(_INSERT_SAMPLE, (tick, record.time, *_sample(record)))
        self.next_tick, self._bytes = tick + 1, self._bytes + len(data)

    def _start_block(self, tick: int, record: TickRecord) -> Encoder:
        database = self._database
        if self._encoder is not None:
            database.execute(_SUM_UP, {"first": self._first_tick})
            self._prune()
        if record.rules is not self._rules:
            row = database.execute(
                "INSERT INTO rules (data) VALUES (?)", [pack_rules(record.rules)]
            )
            self._rules, self._rules_id = record.rules, row.lastrowid or 0
        database.execute(
            "INSERT INTO blocks (tick, time, rules) VALUES (?, ?, ?)",
            (tick, record.time, self._rules_id),
        )
        self._first_tick, self._bytes = tick, 0
        return Encoder(record.rules)

    def _prune(self) -> None:
        """Drops the oldest blocks, with their events. Freed pages are used again."""
        database = self._database
        while self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count") > self._max_pages:
            kept = database.execute("SELECT tick, rules FROM blocks LIMIT 1 OFFSET 1").fetchone()
            if kept is None:
                oldest = "DELETE FROM events WHERE id = (SELECT min(id) FROM events)"
                if not database.execute(oldest).rowcount:
                    break
                continue
            for table in ("blocks", "ticks", "samples", "events"):
                database.execute(f"DELETE FROM {table} WHERE tick < ?", kept[:1])
            database.execute("DELETE FROM rules WHERE id < ?", kept[1:])
        # The file is larger than this only after the cap has been lowered.
        for _ in range(min(self._one("PRAGMA page_count") - int(self._max_pages * 1.1), 10_000)):
            database.execute("PRAGMA incremental_vacuum(1)").fetchall()

    def _one(self, query: str) -> Any:
        return self._database.execute(query).fetchone()[0]


def insert_event(database: sqlite3.Connection, event: Event) -> None:
    facts = json.dumps(
        event.facts, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)
    )
    database.execute(
        "INSERT INTO events (tick, time, kind, text, facts) VALUES (?, ?, ?, ?, ?)",
        (event.tick, event.time, event.kind, event.text, facts),
    )


def _sample(record: TickRecord) -> tuple[float | None, ...]:
    """The columns of store.SUMMARY. SQLite stores NaN as NULL."""
    reading, command, offered = record.reading, record.command, record.rules.site.actuators
    return (
        float(np.fmax.reduce(reading.branch_temperature_k)),
        _mean(reading.branch_temperature_k),
        _mean(command.supply_k) if "supply" in offered else None,
        _mean(command.dp_kpa) if "dp" in offered else None,
        float(command.tower_k) if "tower" in offered else None,
        reading.wet_bulb_k,
        float(reading.branch_power_w.sum()),
        reading.fan_power_w,
        reading.pump_power_w,
        record.fallback,
        len(record.interventions),
    )


def _mean(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(known.sum()) / known.size if known.size else math.nan

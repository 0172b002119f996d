"""Keeps the journal under its size cap, a small step at a time.

Ticks give way first, down to a third of the cap. Only then do minutes lose their detail. The oldest
minutes and lasting events go only where they have outgrown their own shares.
"""

import sqlite3
from itertools import groupby
from typing import Any

from coldloop.codes import EventKind
from coldloop.journal import tables
from coldloop.journal.minutes import summed

#: Events that go with their ticks. The others, which audits and alarms are read from, stay.
ROUTINE = (
    EventKind.EXCHANGE,
    EventKind.ACCOUNT,
    EventKind.OUTPUT,
    EventKind.PLANT,
    EventKind.DROPPED,
    EventKind.FAULT,
    EventKind.RECOVERED,
)
MERGED_S = 900.0
_TICKS_SHARE, _MINUTES_SHARE, _EVENTS_SHARE = 1 / 3, 1 / 3, 1 / 4
_STEP_BYTES = 4e6
_MINUTE_BYTES = 250
_ROWS = 60
_HAS_ARRAYS = "arrays IS NOT NULL"
_IS_ROUTINE = f"kind IN ({', '.join(repr(kind.value) for kind in ROUTINE)})"


class Pruner:
    def __init__(self, database: sqlite3.Connection, max_mb: float) -> None:
        self._database = database
        self._page_bytes = self._one("PRAGMA page_size")
        wal_bytes = int(min(max_mb * 1e6 / 10, 4e6))
        database.execute(f"PRAGMA journal_size_limit = {wal_bytes}")
        database.execute(f"PRAGMA wal_autocheckpoint = {wal_bytes // self._page_bytes // 2}")
        self._max_bytes = max_mb * 1e6 - 3 * wal_bytes

    def step(self) -> bool:
        """Frees a few megabytes at most, within a transaction. True if there is more to free."""
        used = self._used()
        if used <= self._max_bytes:
            return False
        goal = max(self._max_bytes, used - _STEP_BYTES)
        # A block of format 1 has no size, and is the first to go.
        spare = self._one("SELECT total(coalesce(bytes, 1e15)) FROM blocks")
        spare -= _TICKS_SHARE * self._max_bytes
        while self._used() > goal:
            if spare > 0 and (freed := self._drop_block()):
                spare -= freed
            elif not (self._shrink_history() or self._drop_block()):
                return False
        self._database.execute(
            "DELETE FROM rules WHERE id < (SELECT min(rules) FROM ("
            "SELECT * FROM (SELECT rules FROM blocks ORDER BY tick LIMIT 1) UNION ALL "
            "SELECT * FROM (SELECT rules FROM minutes ORDER BY tick LIMIT 1)))"
        )
        return goal > self._max_bytes

    def give_back(self) -> bool:
        """Shortens a file whose cap was lowered, outside a transaction. True if there is more."""
        over = self._one("PRAGMA page_count") - int(1.1 * self._max_bytes / self._page_bytes)
        pages = min(over, self._one("PRAGMA freelist_count"), int(_STEP_BYTES / self._page_bytes))
        if pages > 0:
            self._database.executescript(f"PRAGMA incremental_vacuum({pages})")
        return bool(pages > 0)

    def _drop_block(self) -> float:
        """The bytes that it held: 0 if it is the only one, which stays."""
        query = "SELECT tick, coalesce(bytes, 1e15) FROM blocks ORDER BY tick LIMIT 2"
        oldest = self._database.execute(query).fetchall()
        if len(oldest) < 2:
            return 0.0
        (first, size), (kept, _) = oldest
        self._database.execute(f"{tables.KEEP_FORMAT_1} AND tick = ?", [first])
        for table in ("blocks", "ticks", "samples"):
            self._database.execute(f"DELETE FROM {table} WHERE tick < ?", [kept])
        self._database.execute(
            "DELETE FROM events INDEXED BY events_by_tick "
            f"WHERE tick >= ? AND tick < ? AND {_IS_ROUTINE}",
            (first, kept),
        )
        return float(size)

    def _shrink_history(self) -> bool:
        """Gives up a little of what matters least. False if all that is left has its right."""
        events_bytes = self._one(
            "SELECT (SELECT count(*) FROM events) * total(length(text) + length(facts) + 60) "
            "/ max(count(*), 1) FROM (SELECT * FROM events ORDER BY id DESC LIMIT 200)"
        )
        many_events = events_bytes > _EVENTS_SHARE * self._max_bytes
        minutes_bytes = self._one("SELECT count(*) FROM minutes") * _MINUTE_BYTES
        many_minutes = minutes_bytes > _MINUTES_SHARE * self._max_bytes
        return (
            self._change_oldest("DELETE FROM events", "events", _IS_ROUTINE, many_events)
            or self._merge_minutes()
            or self._change_oldest("UPDATE minutes SET arrays = NULL", "minutes", _HAS_ARRAYS)
            or self._change_oldest("DELETE FROM events", "events", "true", many_events)
            or self._change_oldest("DELETE FROM minutes", "minutes", "true", many_minutes)
        )

    def _change_oldest(self, change: str, table: str, which: str, due: bool = True) -> bool:
        oldest = f"SELECT rowid FROM {table} WHERE {which} ORDER BY rowid LIMIT 15"
        return due and self._database.execute(f"{change} WHERE rowid IN ({oldest})").rowcount > 0

    def _merge_minutes(self) -> bool:
        database = self._database
        rows = database.execute(
            f"SELECT {tables.WHOLE_MINUTE} FROM minutes WHERE NOT merged ORDER BY tick LIMIT ?",
            [_ROWS],
        ).fetchall()
        if len(rows) < _ROWS:
            return False
        database.execute(
            "DELETE FROM minutes WHERE tick BETWEEN ? AND ?", (rows[0][0], rows[-1][0])
        )
        for number, alike in groupby(rows, key=lambda row: row[-2]):
            rules, _ = tables.rules_of(self._one(f"SELECT data FROM rules WHERE id = {number}"))
            for minute in summed((tables.minute_of(row, rules) for row in alike), MERGED_S):
                tables.insert_minute(database, minute, number, merged=True)
        return True

    def _used(self) -> int:
        pages = self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
        return int(pages * self._page_bytes)

    def _one(self, query: str) -> Any:
        return self._database.execute(query).fetchone()[0]

"""Queries on a journal, which a daemon may be writing. None holds a transaction open for long."""

import json
import math
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import zstandard

from coldloop.control.record import Rules, TickRecord
from coldloop.errors import ColdloopError
from coldloop.journal import store
from coldloop.journal.appender import Event
from coldloop.journal.codec import Decoder, unpack_rules

END = 2**62
_TREND = ("tick", "time", *store.SUMMARY)
# A trend over more ticks than this is drawn from the blocks' summaries.
_MOST_SAMPLES = 20_000


class Reader:
    def __init__(self, state_dir: Path) -> None:
        self._path = Path(state_dir) / store.FILE_NAME
        self._database = store.open_to_read(Path(state_dir))
        self._rules: dict[int, Rules] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def earliest(self) -> TickRecord | None:
        return next(self.ticks(), None)

    def latest(self) -> TickRecord | None:
        ((tick,),) = self._rows("SELECT max(tick) FROM ticks")
        return None if tick is None else self.at_tick(tick)

    def at_tick(self, tick: int) -> TickRecord | None:
        return next(self.ticks(tick, tick), None) if 0 <= tick < END else None

    def at_time(self, time: float) -> TickRecord | None:
        """The tick in force at that time. Where fast runs overlap, the newest run's."""
        blocks = self._rows(
            "SELECT tick, last_tick FROM blocks WHERE time <= :time + 0.001 "
            "AND time >= :time - 86400 AND last_time >= :time - 300 ORDER BY tick DESC",
            {"time": time},
        )
        for first, last in blocks:
            ((tick,),) = self._rows(
                "SELECT max(tick) FROM samples WHERE tick BETWEEN ? AND ? AND time <= ? + 0.001",
                (first, last, time),
            )
            record = None if tick is None else self.at_tick(tick)
            if record is not None and time < record.time + 2 * record.rules.period_s:
                return record
        return None

    def first_after(self, time: float) -> TickRecord | None:
        """For a time that no tick was in force at: the tick that ends that gap."""
        blocks = "time >= :time - 86400 AND last_time >= :time ORDER BY time"
        return self._nearest("min", blocks, "time >= :time", time)

    def last_before(self, time: float) -> TickRecord | None:
        return self._nearest("max", "time <= :time ORDER BY time DESC", "time <= :time", time)

    def ticks(self, first: int | None = None, last: int | None = None) -> Iterator[TickRecord]:
        """The retained ticks from `first` to `last`, both included, in order."""
        ((newest,),) = self._rows("SELECT coalesce(max(tick), -1) FROM ticks")
        wanted, last = first or 0, newest if last is None else min(last, newest)
        while wanted <= last and (rows := self._block(wanted, last)):
            decoder = Decoder(self._rules_of(rows[0][2]))
            for tick, data, _ in rows:
                try:
                    record = decoder.decode(tick, data)
                except (zstandard.ZstdError, ValueError, KeyError) as error:
                    raise ColdloopError(f"{self._path}: tick {tick} is damaged: {error}") from None
                if tick >= wanted:
                    yield record
            wanted = rows[-1][0] + 1

    def events(
        self,
        kinds: Sequence[str] | None = None,
        since: float | None = None,
        until: float | None = None,
        limit: int = 200,
    ) -> list[Event]:
        """The newest first. `since` and `until` are times."""
        among = "" if kinds is None else f"kind IN ({', '.join('?' * len(kinds))}) AND"
        times = (-math.inf if since is None else since, math.inf if until is None else until)
        return self._events(
            f"{among} time BETWEEN ? AND ? ORDER BY id DESC LIMIT ?",
            (*(kinds or ()), *times, limit),
        )

    def events_between(self, first: int, last: int) -> Iterator[Event]:
        """The events of those ticks, the oldest first."""
        after = (first, -1)
        where = "(tick, id) > (?, ?) AND tick <= ? ORDER BY tick, id LIMIT 200"
        while page := self._events(where, (*after, last)):
            yield from page
            after = (page[-1].tick, page[-1].id)

    def trend(self, since: float, until: float, points: int) -> dict[str, list[Any]]:
        """At most `points` values of each summary: the peak's maximum, and the others' means."""
        blocks = self._rows(
            f"SELECT {', '.join(_TREND)}, last_tick FROM blocks "
            "WHERE time <= ? AND last_time >= ? ORDER BY tick",
            (until, since),
        )
        table = _current(blocks, len(_TREND) + 1)
        if len(table) and (table[:, -1] - table[:, 0] + 1).sum() <= _MOST_SAMPLES:
            rows = self._rows(
                "SELECT * FROM samples WHERE tick BETWEEN ? AND ? AND time BETWEEN ? AND ?",
                (table[0, 0], table[-1, -1], since, until),
            )
            table = _current(rows, len(_TREND))
        return _thinned(table[:, : len(_TREND)], points)

    def _nearest(self, pick: str, blocks: str, samples: str, time: float) -> TickRecord | None:
        ((tick,),) = self._rows(
            f"SELECT {pick}(tick) FROM samples, "
            f"(SELECT tick AS first, last_tick FROM blocks WHERE {blocks} LIMIT 1) "
            f"WHERE tick BETWEEN first AND last_tick AND {samples}",
            {"time": time},
        )
        return None if tick is None else self.at_tick(tick)

    def _block(self, wanted: int, last: int) -> list[Any]:
        """The rows of the first block that reaches `wanted`, read in one statement."""
        return self._rows(
            "WITH block AS (SELECT tick, last_tick, rules FROM blocks "
            "  WHERE tick > :wanted - :size AND last_tick >= :wanted ORDER BY tick LIMIT 1) "
            "SELECT ticks.tick, data, rules FROM block, ticks "
            "WHERE ticks.tick BETWEEN block.tick AND min(block.last_tick, :last) ORDER BY 1",
            {"wanted": wanted, "last": last, "size": store.BLOCK_TICKS},
        )

    def _rules_of(self, number: int) -> Rules:
        if number not in self._rules:
            ((data,),) = self._rows("SELECT data FROM rules WHERE id = ?", (number,))
            self._rules = {number: unpack_rules(data)}
        return self._rules[number]

    def _events(self, where: str, values: Sequence[Any]) -> list[Event]:
        rows = self._rows(f"SELECT * FROM events WHERE {where}", values)
        return [
            Event(number, tick, time, kind, text, json.loads(facts, parse_constant=lambda _: None))
            for number, tick, time, kind, text, facts in rows
        ]

    def _rows(self, query: str, values: Any = ()) -> list[Any]:
        try:
            return self._database.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise ColdloopError(f"{self._path} cannot be read: {error}.") from None


def _current(rows: list[Any], width: int) -> Any:
    """As a table. A fast run leaves ticks in the future, which the runs after it supersede."""
    table = np.array(rows, dtype=float).reshape(-1, width)
    return table[table[:, 1] <= np.minimum.accumulate(table[::-1, 1])[::-1]]


def _thinned(table: Any, points: int) -> dict[str, list[Any]]:
    if not len(table):
        return {name: [] for name in _TREND}
    starts = np.arange(0, len(table), math.ceil(len(table) / max(points, 1)))
    known = np.add.reduceat(np.isfinite(table).astype(float), starts)
    thin = np.add.reduceat(np.nan_to_num(table), starts) / np.where(known, known, np.nan)
    thin[:, :2] = table[starts, :2]
    thin[:, 2] = np.fmax.reduceat(table[:, 2], starts)
    columns = dict(zip(_TREND, np.where(np.isnan(thin), None, thin).T.tolist(), strict=True))  # type: ignore[call-overload]
    return columns | {"tick": [int(tick) for tick in columns["tick"]]}

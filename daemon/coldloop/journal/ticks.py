"""Finds and decodes ticks and events. No query holds a transaction open for long."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import zstandard

from coldloop.control.record import Rules, TickRecord
from coldloop.errors import ColdloopError
from coldloop.journal import codec, format1, store, tables
from coldloop.journal.tables import Event

END = 2**62
_RUN_OF = "SELECT run FROM blocks WHERE tick <= :tick ORDER BY tick DESC LIMIT 1"


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive ticks of one run. Its first record has the step's state `before` it."""

    format: int
    records: Iterator[TickRecord]


class Ticks:
    def __init__(self, state_dir: Path) -> None:
        self._path = Path(state_dir) / store.FILE_NAME
        self._database = store.open_to_read(Path(state_dir))
        self._rules: dict[int, tuple[Rules, int]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def earliest(self) -> TickRecord | None:
        return next(self.ticks(), None)

    def latest(self) -> TickRecord | None:
        return self._picked("SELECT max(tick) FROM ticks")

    def at_tick(self, tick: int) -> TickRecord | None:
        return next(self.ticks(tick, tick), None) if 0 <= tick < END else None

    def before(self, tick: int) -> TickRecord | None:
        return self._picked("SELECT max(tick) FROM ticks WHERE tick < ?", [tick])

    def after(self, tick: int) -> TickRecord | None:
        return self._picked("SELECT min(tick) FROM ticks WHERE tick > ?", [tick])

    def at_time(self, time: float) -> TickRecord | None:
        """The tick in force at that time. Where the clock showed it twice, the newer."""
        blocks = self._rows(
            "SELECT tick, last_tick FROM blocks WHERE time <= :time + 0.001 "
            "AND time >= :time - 86400 AND last_time >= :time - 300 ORDER BY tick DESC",
            {"time": time},
        )
        for first, last in blocks:
            record = self._picked(
                "SELECT max(tick) FROM samples WHERE tick BETWEEN ? AND ? AND time <= ? + 0.001",
                (first, last, time),
            )
            if record is not None and time < record.time + 2 * record.rules.period_s:
                return record
        return None

    def first_after(self, time: float, run_of: int | None = None) -> TickRecord | None:
        """The first tick with that time or a later one; with `run_of`, in that tick's run."""
        run = "" if run_of is None else f"AND run = ({_RUN_OF})"
        return self._picked(
            "SELECT min(tick) FROM samples, (SELECT tick AS first, last_tick FROM blocks "
            f"WHERE last_time >= :time {run} ORDER BY tick LIMIT 1) "
            "WHERE tick BETWEEN first AND last_tick AND time >= :time",
            {"time": time, "tick": run_of},
        )

    def last_before(self, time: float) -> TickRecord | None:
        return self._picked(
            "SELECT max(tick) FROM samples, (SELECT tick AS first, last_tick FROM blocks "
            "WHERE +time <= :time ORDER BY tick DESC LIMIT 1) "
            "WHERE tick BETWEEN first AND last_tick AND time <= :time",
            {"time": time},
        )

    def in_run(self, record: TickRecord, time_s: float) -> TickRecord | None:
        """The tick in force so long into that record's run, whatever the clock did meanwhile."""
        return self._picked(
            "SELECT max(tick) FROM samples, (SELECT tick AS first, last_tick, "
            f"time - time_s AS began FROM blocks WHERE run = ({_RUN_OF}) AND time_s <= :time_s "
            "ORDER BY tick DESC LIMIT 1) "
            "WHERE tick BETWEEN first AND last_tick AND time - began <= :time_s + 0.001",
            {"tick": record.tick, "time_s": time_s},
        )

    def ticks(self, first: int | None = None, last: int | None = None) -> Iterator[TickRecord]:
        """The retained ticks from `first` to `last`, both included, in order."""
        for block in self.blocks(first, last, whole=False):
            yield from block.records

    def blocks(
        self, first: int | None = None, last: int | None = None, *, whole: bool = True
    ) -> Iterator[Block]:
        """If `whole`, from the start of the block that holds `first`."""
        ((newest,),) = self._rows("SELECT coalesce(max(tick), -1) FROM ticks")
        wanted, last = first or 0, newest if last is None else min(last, newest)
        while wanted <= last and (rows := self._block(wanted, last)):
            rules, form = self._rules_of(rows[0][2])
            decoder = format1.Decoder(rules) if form == 1 else codec.Decoder(rules)
            yield Block(form, self._decoded(decoder, rows, 0 if whole else wanted))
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
        return self._events(
            f"{among} time BETWEEN ? AND ? ORDER BY id DESC LIMIT ?",
            (*(kinds or ()), *bounds(since, until), limit),
        )

    def events_between(self, first: int, last: int) -> Iterator[Event]:
        """The events of those ticks, the oldest first."""
        after = (first, -1)
        where = "(tick, id) > (?, ?) AND tick <= ? ORDER BY tick, id LIMIT 200"
        while page := self._events(where, (*after, last)):
            yield from page
            after = (page[-1].tick, page[-1].id)

    def _decoded(
        self, decoder: codec.Decoder | format1.Decoder, rows: list[Any], wanted: int
    ) -> Iterator[TickRecord]:
        for tick, data, _ in rows:
            try:
                if tick < wanted:
                    decoder.skip(data)
                    continue
                record = decoder.decode(tick, data)
            except (zstandard.ZstdError, ValueError, KeyError) as error:
                raise ColdloopError(f"{self._path}: tick {tick} is damaged: {error}") from None
            yield record

    def _picked(self, query: str, values: Any = ()) -> TickRecord | None:
        ((tick,),) = self._rows(query, values)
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

    def _rules_of(self, number: int) -> tuple[Rules, int]:
        if number not in self._rules:
            ((data,),) = self._rows("SELECT data FROM rules WHERE id = ?", (number,))
            try:
                self._rules = {number: tables.rules_of(data)}
            except (zstandard.ZstdError, ValueError) as error:
                raise ColdloopError(f"{self._path}: its rules are damaged: {error}") from None
        return self._rules[number]

    def _events(self, where: str, values: Sequence[Any]) -> list[Event]:
        return list(map(tables.event_of, self._rows(f"SELECT * FROM events WHERE {where}", values)))

    def _rows(self, query: str, values: Any = ()) -> list[Any]:
        try:
            return self._database.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise ColdloopError(f"{self._path} cannot be read: {error}.") from None


def bounds(since: float | None, until: float | None) -> tuple[float, float]:
    return -math.inf if since is None else since, math.inf if until is None else until

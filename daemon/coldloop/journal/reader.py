"""Queries on a journal, which a daemon may be writing: its ticks, its trends and its minutes."""

import math
from collections.abc import Callable, Iterator
from datetime import tzinfo
from typing import Any

import numpy as np
from dateutil import tz
from numpy.typing import NDArray

from coldloop.control.record import TickRecord
from coldloop.explain import Unit
from coldloop.journal import store, tables, trends
from coldloop.journal.minutes import Minute, of_tick, summed
from coldloop.journal.pruning import MERGED_S
from coldloop.journal.ticks import END as END
from coldloop.journal.ticks import Ticks, bounds

_TREND = (*trends.HEAD, *store.SUMMARY[1:])
_FIGURES = ", ".join(store.SUMMARY)
_BLOCK_HEAD = "tick, time, last_time, coalesce(peak_tick, tick), coalesce(peak_time, time)"
#: A trend over more ticks than this is drawn from the blocks' summaries.
_MOST_SAMPLES = 20_000
#: A CDU's trend over more ticks than this is drawn from minutes,
_MOST_DECODED = 660
#: and from only some of those, where together they hold more values than this.
_MOST_VALUES = 5e6
#: Of a span with more ticks than this, a story is told from an outline,
MOST_TOLD = 7200
#: with about so many evenly spaced ticks.
_MOST_SAMPLED = 1500

_TickSource = Callable[[int, int], Iterator[TickRecord]]


class Reader(Ticks):
    _zone: tzinfo | None = None

    @property
    def zone(self) -> tzinfo:
        """The site's time zone, as the last run had it; or else the host's."""
        if self._zone is None:
            self._zone = tz.gettz(self.setting("timezone") or None) or tz.tzlocal()
        return self._zone

    @zone.setter
    def zone(self, zone: tzinfo) -> None:
        self._zone = zone

    @property
    def unit(self) -> Unit:
        """`web.unit`, as the last run had it."""
        return "F" if self.setting("unit") == "F" else "C"

    def trend(self, since: float, until: float, points: int) -> dict[str, list[Any]]:
        """At most `points` values of each summary: the peak's maximum, and the others' means."""
        blocks = self._rows(
            f"SELECT {_BLOCK_HEAD}, {_FIGURES}, last_tick FROM blocks "
            "WHERE time <= ? AND last_time >= ? ORDER BY tick",
            (until, since),
        )
        table = trends.current(blocks, len(_TREND) + 1)
        if len(table) and (table[:, -1] - table[:, 0] + 1).sum() <= _MOST_SAMPLES:
            rows = self._rows(
                f"SELECT tick, time, time, tick, time, {_FIGURES} FROM samples "
                "WHERE tick BETWEEN ? AND ? AND time BETWEEN ? AND ?",
                (table[0, 0], table[-1, -1], since, until),
            )
            table = trends.current(rows, len(_TREND))
        return trends.thinned(table[:, : len(_TREND)], _TREND, points)

    def cdu_trend(self, name: str, since: float, until: float, points: int) -> dict[str, list[Any]]:
        """As `trend`, for one CDU, with its setpoints as asked and in force."""
        first, last = self._ticks_within(since, until)
        parts: Iterator[Minute]
        if 0 <= last - first < _MOST_DECODED:
            parts = (of_tick(r) for r in self.ticks(first, last) if since <= r.time <= until)
        else:
            latest = self.latest()
            values = (until - since) / 60 * (latest.rules.site.n_branches if latest else 1)
            stride = math.ceil(min(values / _MOST_VALUES, 60)) if math.isfinite(values) else 1
            parts = self._details(since, until, stride, self.outline)
        rows, rules, cdu = [], None, None
        for part in parts:
            if part.rules is not rules:
                rules, names = part.rules, part.rules.site.cdus
                cdu = names.index(name) if name in names else None
            if cdu is not None and part.arrays:
                rows.append(trends.cdu_row(part, cdu))
        table = trends.current(rows, len(trends.CDU_TREND))
        return trends.thinned(table, trends.CDU_TREND, points)

    def onsets(self, figure: str, until_tick: int = END, limit: int = 20) -> list[int]:
        """The latest ticks at which `tripped`, `guarded`, `bms` or the like began, newest first."""
        name = store.SUMMARY[store.SUMMARY.index(figure)]
        rows = self._rows(
            "SELECT s.tick FROM blocks b CROSS JOIN samples s "
            "LEFT JOIN samples earlier ON earlier.tick = s.tick - 1 "
            f"WHERE b.{name} > 0 AND s.tick BETWEEN b.tick AND b.last_tick AND s.tick <= ? "
            f"AND s.{name} > 0 AND NOT coalesce(earlier.{name}, 0) "
            "ORDER BY b.tick DESC, s.tick DESC LIMIT ?",
            (until_tick, limit),
        )
        return [tick for (tick,) in rows]

    def outline(self, first: int, last: int, cdu: str | None = None) -> Iterator[TickRecord]:
        """The ticks that tell a span's story. Of a long one: a sample, the peak, and all those
        about the start and the end of a trip, a fallback or a time when the BMS had the plant."""
        if last - first <= MOST_TOLD:
            yield from self.ticks(first, last)
            return
        blocks = self._rows(
            "SELECT tick, last_tick, time, last_time, peak_k, bms, tripped, fallback FROM blocks "
            "WHERE tick BETWEEN ? AND ? ORDER BY tick",
            (first - store.BLOCK_TICKS, last),
        )
        peak = max(blocks, key=lambda row: row[4] or 0.0, default=[-1])[0]
        if cdu is not None and blocks:
            since, until = min(row[2] for row in blocks), max(row[3] for row in blocks)
            (peak,) = self.cdu_trend(cdu, since, until, 1)["peak_tick"] or [peak]
        stride = math.ceil(len(blocks) / _MOST_SAMPLED)
        for number, (start, end, *_, bms, tripped, fallback) in enumerate(blocks):
            flags = bms, tripped, fallback
            near = blocks[max(number - 1, 0) : number + 2]
            turns = any(0 < (f or 0) < 1 for f in flags) or any(row[5:] != flags for row in near)
            whole = turns or start <= peak <= end or start <= first or end >= last
            if whole or number % stride == 0:
                yield from self.ticks(max(start, first), min(end if whole else start, last))

    def minutes(
        self, since: float | None = None, until: float | None = None
    ) -> dict[str, NDArray[Any]]:
        """The site's figures by the minute, as columns. They outlive the ticks."""
        columns = ", ".join(tables.MINUTE_COLUMNS)
        source = f"(SELECT {columns}, rules FROM minutes UNION ALL {tables.FORMAT_1_MINUTES})"
        heads = self._minute_rows(columns, source, since, until, self.ticks)
        rows = [tables.site_columns(h) if isinstance(h, Minute) else h for h in heads]
        kinds = {"tick": int, "last_tick": int, "custody": str}
        return {
            name: np.array([row[place] for row in rows], kinds.get(name, float))
            for place, name in enumerate(tables.MINUTE_COLUMNS)
        }

    def minute_details(
        self, since: float | None = None, until: float | None = None
    ) -> Iterator[Minute]:
        """Each minute with its arrays, which are empty where the cap has taken them."""
        return self._details(since, until, 1, self.ticks)

    def _details(
        self, since: float | None, until: float | None, stride: int, ticks: _TickSource
    ) -> Iterator[Minute]:
        heads = self._minute_rows("tick, last_tick", "minutes", since, until, ticks)
        for number, head in enumerate(heads):
            if isinstance(head, Minute):
                yield head
            elif number % stride == 0:
                query = f"SELECT {tables.WHOLE_MINUTE} FROM minutes WHERE tick = ?"
                for row in self._rows(query, head[:1]):
                    yield tables.minute_of(row, self._rules_of(row[-2])[0])

    def _minute_rows(
        self, columns: str, table: str, since: float | None, until: float | None, ticks: _TickSource
    ) -> Iterator[Minute | tuple[Any, ...]]:
        """Stored rows, which begin with their ticks; and between them, the minutes that no row
        holds: the last one, any that a crash cut short, and those of format 1."""
        since, until = bounds(since, until)
        done, last = self._ticks_within(since, until)
        rows = self._rows(
            f"SELECT {columns}, time + seconds > :since AND time <= :until FROM {table} "
            "WHERE time BETWEEN :since - :margin AND :until + :margin ORDER BY tick",
            {"since": since, "until": until, "margin": MERGED_S + 86400},
        )
        for row in (*rows, (END, END, False)):
            if done < row[0] and done <= last:
                unsummed = summed(map(of_tick, ticks(done, min(row[0] - 1, last))))
                yield from (m for m in unsummed if m.time + m.seconds > since and m.time <= until)
            if row[-1]:
                yield row[:-1]
            done = max(done, row[1] + 1)

    def _ticks_within(self, since: float, until: float) -> tuple[int, int]:
        """The first and last of the blocks that reach into that time."""
        ((first, last),) = self._rows(
            "SELECT min(tick), max(last_tick) FROM blocks "
            "WHERE time BETWEEN :since - 86400 AND :until AND last_time >= :since",
            {"since": since, "until": until},
        )
        return (END, -1) if first is None else (first, last)

    def setting(self, name: str) -> Any:
        """A fact of the last start or reload, or None."""
        events = self.events(tables.SETTING_KINDS, limit=20)
        return next((event.facts[name] for event in events if name in event.facts), None)

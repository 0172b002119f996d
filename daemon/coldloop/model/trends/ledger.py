"""The account of what was left out of the trends, and why."""

from collections import Counter, defaultdict
from datetime import datetime, tzinfo

import numpy as np

from coldloop.model.trends.cleaning import Flaw, Grid
from coldloop.site import Bools
from coldloop.text import plain, some

_MOST_NOTES = 30


class Ledger:
    def __init__(self, grid: Grid, zone: tzinfo, notes: list[str]) -> None:
        self.grid, self._zone, self._notes = grid, zone, notes
        self._flaws: dict[Flaw, Counter[str]] = defaultdict(Counter)

    def say(self, note: str) -> None:
        self._notes.append(note)

    def count(self, column: str, flaws: Counter[Flaw]) -> None:
        for flaw, count in (+flaws).items():
            self._flaws[flaw][column] += count

    def spells(self, what: str, rows: Bools) -> None:
        if not rows.any():
            return
        edges = np.flatnonzero(np.diff(rows, prepend=False, append=False))
        times = self.grid.start + self.grid.step_s * edges[::2]
        begun = [f"{datetime.fromtimestamp(t, self._zone):%Y-%m-%d %H:%M}" for t in times]
        hours = rows.sum() * self.grid.step_s / 3600
        self.say(f"{what} for {hours:,.1f} h, from {some(begun, 3)}. That was left out.")

    def notes(self) -> list[str]:
        cells = [
            f"{columns.total():,} value(s) were left out as {flaw}, in "
            f"{some((plain(name, 60) for name, _ in columns.most_common()), 3)}."
            for flaw, columns in self._flaws.items()
        ]
        more = len(self._notes) - _MOST_NOTES
        return [
            *cells,
            *self._notes[:_MOST_NOTES],
            *[f"And {more:,} more like these."] * (more > 0),
        ]

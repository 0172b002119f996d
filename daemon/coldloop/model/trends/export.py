"""One file of trends, wide (a column for each point) or long (time, point, value), as samples."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coldloop.config.trends import TrendSettings
from coldloop.errors import InputError
from coldloop.model.tables import JUNK, Numbers, Times, is_time, open_table, words
from coldloop.model.tables.file import Cells
from coldloop.model.tables.numbers import parse
from coldloop.model.tables.times import MEND
from coldloop.site import Floats
from coldloop.text import did_you_mean, plain

MAX_BYTES = 8 * 2**30
_VALUE = re.compile(
    r"(\w+ )?(value|val|reading|\w*wert|valeur|valore?|waarde|varde|verdi|値)( .*)?"
)
_UNIT = re.compile(r"(eng\w* )?(units?|uom|einheit|unite|unidade?|unita|eenheid|enhe[td]|単位)")
_QUALITY = re.compile(r"(\w+ )?(status|state|quali\w+|calidad|kwaliteit|flags?|etat|reliability)")
_BAD = re.compile(
    r"(?i)bad|fault|fail|stale|down|invalid|uncertain|unreliable|error|offline|fehler|st.rung"
    r"|ung.ltig|d.faut|mauvais|fallo|guasto"
)


class Samples(NamedTuple):
    times: Floats
    #: In the point's unit as exported. JUNK for a cell that is no number, or is marked bad.
    values: NDArray[np.float32]


def key(name: str) -> str:
    """Case and spacing do not tell columns apart."""
    return " ".join(unicodedata.normalize("NFKC", name.replace("º", "°")).casefold().split())


def _is_text(cell: str) -> bool:
    return bool(re.search(r"[^\W\d_]", cell)) and parse(cell, ".")[0] == parse(cell, ",")[0] == JUNK


class Export:
    def __init__(self, path: Path, table: TrendSettings) -> None:
        def score(name: str) -> int:
            named = is_time(name) or key(name) == key(table.time or "\0")
            return 3 if named else _is_text(name)

        self._table = table
        self.file = file = open_table(
            path,
            score,
            max_bytes=MAX_BYTES,
            example="Timestamp,CDU-1 Return Temp (°C) or time,point,value",
            encoding=table.encoding,
        )
        time = self._named("time")
        self.times = Times(file, time if time is not None or any(map(is_time, file.header)) else 0)
        self.notes = self.times.notes
        self._rest = rest = [n for n in range(len(file.header)) if n not in self.times.columns]
        first = next(file.chunks()).cells[:1000]

        def called(pattern: re.Pattern[str]) -> list[int]:
            return [n for n in rest if pattern.fullmatch(words(file.header[n]))]

        # A long export has a column of values, and one or more that name their points.
        texts = [n for n in rest if len(rest) < 10 and all(map(_is_text, first[:, n]))]
        self._units, self._quality = called(_UNIT), called(_QUALITY)
        aside = {*self._units, *self._quality}
        others = [n for n in rest if n not in {*texts, *aside}]
        point, value = self._named("point"), self._named("value")
        values = [value] if value is not None else [n for n in called(_VALUE) if n in others]
        points = [point] if point is not None else [n for n in texts if n not in aside]
        values = values or others
        self._value = values[0] if len(values) == 1 else None
        self._points = points if self._value is not None else []
        #: A wide export's columns. A file for one point, under `Value`, is named by its file.
        self._names = {n: file.header[n] for n in rest}
        if self._value in called(_VALUE) and len(others) == 1 and not points:
            self._names[others[0]] = path.stem
        elif not self._points:
            self._quality = []

    def _named(self, role: str) -> int | None:
        name, header = getattr(self._table, role), list(map(key, self.file.header))
        if name is not None and key(name) not in header and role == "time":
            hint = did_you_mean(name, self.file.header)
            raise InputError(f"{self.file.path} has no column {plain(name)!r} (trends.time).{hint}")
        return header.index(key(name)) if name is not None and key(name) in header else None

    def _labels(self, cells: Cells) -> tuple[NDArray[np.intp], list[str]]:
        """Each row's point. Columns such as Equipment and Point make one name together."""
        names = cells[:, self._points[0]]
        for column in self._points[1:]:
            names = names + " " + cells[:, column]
        codes, found = pd.factorize(names)
        return codes, [name.strip() for name in found]

    def survey(self) -> dict[str, tuple[str, float]]:
        """Every point's name, with the unit written beside its values, and a typical value."""
        seen: dict[str, tuple[str, Cells]] = {}
        for _, cells in self.file.chunks():
            if not self._points:
                seen = {name: ("", cells[:, n]) for n, name in self._names.items()}
                break
            codes, names = self._labels(cells)
            for code, name in enumerate(names):
                if name not in seen:
                    rows = cells[codes == code]
                    seen[name] = (
                        rows[0, self._units[0]] if self._units else "",
                        rows[:, self._value],
                    )
        found = {}
        for name, (unit, cells) in seen.items():
            parsed = (parse(cell.replace(",", "."), ".") for cell in cells[cells != ""][:50])
            good = sorted(pair for pair in parsed if np.isfinite(pair[0])) or [(np.nan, "")]
            typical, suffix = good[len(good) // 2]
            found[name] = unit.strip() or suffix, typical
        return found

    def samples(
        self, units: Mapping[str, str | None], zone: tzinfo, progress: Callable[[float], None]
    ) -> Iterator[tuple[str, Samples]]:
        """Those of the wanted points that it has. `units` has each one's, by its `key`."""
        if self._points:
            wanted, columns = list(units), [self._value or 0]
        else:
            self._check_twins(units)
            columns = [n for n, name in self._names.items() if key(name) in units]
            wanted = [key(self._names[n]) for n in columns]
        if not columns:
            return
        theirs = [units[name] for name in wanted]
        small = [n for n, unit in zip(columns, theirs, strict=False) if "deg" in (unit or "")]
        numbers = Numbers(self.file, columns, [] if self._points else small, self._table.decimal)
        index = {name: n for n, name in enumerate(wanted)}
        parts, owners, first_line = [], [], 0
        for lines, cells in self.file.chunks():
            first_line = first_line or lines[0]
            self.times.add(cells)
            which = None
            if self._points:
                codes, names = self._labels(cells)
                which = np.array([index.get(key(name), -1) for name in names], np.intp)[codes]
                owners.append(which.astype(np.int32))
            values = numbers.read(
                cells[:, columns], theirs, None if which is None else which[:, None]
            )
            for column in self._quality:
                codes, marks = pd.factorize(cells[:, column])
                values[np.array([bool(_BAD.search(mark)) for mark in marks])[codes]] = JUNK
            with np.errstate(over="ignore"):
                parts.append(values.astype(np.float32))
            progress(min(lines[-1] / self.file.n_lines, 1.0))
        times = self._seconds(zone, numbers.decimal, first_line)
        table, known = np.concatenate(parts), np.isfinite(times)
        parts.clear()
        if not self._points:
            for name, column_values in zip(wanted, table.T, strict=True):
                has = known & ~np.isnan(column_values)
                yield (
                    name,
                    Samples(
                        *((times, column_values) if has.all() else (times[has], column_values[has]))
                    ),
                )
            return
        owner = np.where(known & ~np.isnan(table[:, 0]), np.concatenate(owners), -1)
        owners.clear()
        order = np.argsort(owner, kind="stable")
        ends = np.searchsorted(owner[order], np.arange(len(wanted) + 1))
        for name, begin, end in zip(wanted, ends, ends[1:], strict=False):
            if end > begin:
                yield name, Samples(times[order[begin:end]], table[order[begin:end], 0])

    def _seconds(self, zone: tzinfo, decimal: str, first_line: int) -> Floats:
        times = self.times.seconds(zone, decimal, self._table.day_first, long=bool(self._points))
        lost = int(np.isnan(times).sum())
        if lost > len(times) / 2:
            mend = f"{MEND} If the times are in another column, name it in trends.time."
            raise self.file.error(first_line, self.times.column, mend)
        if lost:
            self.notes.append(f"{self.file.path}: left out {lost:,} row(s) with no readable time.")
        return times

    def _check_twins(self, units: Mapping[str, str | None]) -> None:
        names = pd.Index([key(name) for name in self._names.values()])
        for name in names[names.duplicated() & names.isin(list(units))]:
            raise InputError(f"{self.file.path} has two columns named {plain(name)!r}. Rename one.")

"""A table's time column as seconds: from numbers, times of day or dates, in local time or not."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from dateutil import parser
from numpy.typing import NDArray

from coldloop.errors import InputError
from coldloop.model.tables.file import Cells, TableFile, words
from coldloop.model.tables.numbers import Numbers
from coldloop.site import Floats

_DAY_S = 86_400.0
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "seconds": 1.0, "min": 60.0}
_SECONDS |= {"minutes": 60.0, "h": 3600.0, "hr": 3600.0, "hours": 3600.0, "days": _DAY_S}
_DATE = "date|day|datum|fecha|data|dato|日付|日期"
_HOUR = "time|zeit|uhrzeit|heure|hora|ora|tijd|tid|czas|時刻|时间"
_TIME = re.compile(
    rf"(?:(?:elapsed |unix |local |utc |sample )?(?:t|ts|time ?stamp|(?:(?:{_DATE}) ?(?:\w+ )?)?"
    rf"(?:{_HOUR}))|elapsed|epoch|zeitstempel|zeitpunkt|horodatage|tijdstempel|日時)"
    rf"(?: (?:utc|local|[a-z]{{1,3}}t|mes?z|(?P<unit>{'|'.join(_SECONDS)})))?"
    r"|(?P<elapsed>seconds|minutes|hours|days)"
)
_SURE = re.compile(r"ts?\b|time(?! [nu]s)|date|day|elapsed|epoch|unix|local|seconds|minutes|hours")
_CLOCK = re.compile(
    r"(?P<date>.*?)T?(?P<h>\d{1,4}):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.? ?m\b\.?)?\s*(?P<rest>.*)",
    re.I,
)
_ZONE = re.compile(r"(?:^|\s)(?:(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?|(Z|[A-Z]{2,4}T|UTC|MES?Z))\b")
_NUMBER = re.compile(r"[-+−]?(?!\d\d?\.\d\d?\.\d{2,4}$|20\d{12}$)[\d.,'’\s]+(?:e[-+]?\d+)?", re.I)
#: Two numbers at least, or `15 s` and `May` would be dates.
_A_DATE = re.compile(r"\d{4}\D+\d|\d\D+\d{4}|\d[-/. ]\w+[-/. ]\d|\d{8}")
_MONTHS = "jan|ene|gen f[eé][bv] m[aä]a?r|mrz|mrt a[pbv]r ma[yig]|mei jun|juin|giu jul|juil|lug "
_MONTHS += "aug|ao[uû]|ago se[pt] o[ckut]t nov d[eéi][cz]"
_ENGLISH = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
#: Where abbreviations such as EDT are looked up, after the site's own zone.
_ZONES = "America/New_York America/Chicago America/Denver America/Los_Angeles Europe/Berlin "
_ZONES += "Europe/London Europe/Lisbon Europe/Athens Australia/Sydney Pacific/Auckland Asia/Tokyo"
MEND = "is not a time. Write seconds, or a date such as 2024-04-07 13:00:15."


def is_time(name: str) -> bool:
    return bool(_TIME.fullmatch(words(name)) or re.fullmatch(_DATE, words(name)))


class Times:
    """Gathers a file's times chunk by chunk. Each different text is kept and parsed once."""

    def __init__(self, file: TableFile, column: int | None = None) -> None:
        names = list(map(words, file.header))
        # A name that may mean something else, such as `tid` or `data`, yields to a sure one.
        order = sorted(range(len(names)), key=lambda n: not _SURE.match(names[n]))
        times = [n for n in order if _TIME.fullmatch(names[n])]
        dates = [n for n in order if re.fullmatch(_DATE, names[n])]
        if column is None and not times and not dates:
            raise InputError(f"{file.path} has no time column. Add one named time_s or timestamp.")
        self.column = (times or dates)[0] if column is None else column
        #: Every column that holds a time or a date.
        self.columns = {self.column, *times, *dates}
        self.notes: list[str] = []
        #: Once dates are read: the earliest as it was taken, and with the day and the month the
        #: other way round if that would do as well, as it does for a single day.
        self.first_s = self.or_first_s = np.nan
        self.day_first = False
        self._file, self._name = file, names[self.column]
        first = next(file.chunks()).cells[0, self.column].strip()
        clock = _CLOCK.fullmatch(first)
        self._is_clock = bool(clock and not clock["date"] and not clock["rest"])
        self._date = dates[0] if dates and self._is_clock else None
        self._is_number = bool(_NUMBER.fullmatch(first[:100]))
        self._texts: dict[str, int] = {}
        self._codes: list[NDArray[np.int32]] = []

    def add(self, cells: Cells) -> None:
        column = cells[:, self.column]
        codes, texts = pd.factorize(
            column if self._date is None else cells[:, self._date] + " " + column
        )
        known = [self._texts.setdefault(text, len(self._texts)) for text in texts]
        self._codes.append(np.array(known, np.int32)[codes])

    def seconds(
        self, zone: tzinfo, decimal: str, day_first: bool | None = None, *, long: bool = False
    ) -> Floats:
        """Each row's time, NaN where unreadable. In a `long` table, many rows share a time."""
        texts, codes = list(self._texts), np.concatenate(self._codes)
        zone = UTC if "utc" in self._name.split() else zone
        if self._is_number:
            cells = np.array(texts, object)[:, None]
            marks = decimal, ".,"[decimal == "."]
            read = (Numbers(self._file, [], decimal=m).read(cells, [None])[:, 0] for m in marks)
            numbers = min(read, key=lambda each: np.isinf(each).mean() > 0.1)
            numbers[np.isinf(numbers)] = np.nan
            named = _TIME.fullmatch(self._name)
            unit_s = _SECONDS.get(named["unit"] or named["elapsed"] if named else "")
            step = abs(numbers[1] - numbers[0]) if len(numbers) > 1 else 1.0
            if unit_s or not (30_000 < numbers[0] < 70_000 and step < 0.05):
                thousands = np.searchsorted([1e11, 1e14, 1e17], np.nan_to_num(numbers[0]))
                return np.asarray(numbers * (unit_s or 1e-3**thousands))[codes]
            # A spreadsheet's day numbers, which are local time.
            wall_s, offset_s = np.round((numbers - 25_569) * _DAY_S, 3), numbers * np.nan
        else:
            dotted = decimal == "," or bool(re.match(r"\s*\d\d?\.", texts[0]))
            orders = (dotted, not dotted) if day_first is None else (day_first,)
            walls_s, offset_s = _moments(texts, zone, orders)
            likeliest = likeliest_of(walls_s)
            self.day_first, wall_s = likeliest[0], walls_s[likeliest[0]]
            self.first_s, self.or_first_s = (np.fmin.reduce(walls_s[likeliest[n]]) for n in (0, -1))
        if self._is_clock and self._date is None:
            seconds = wall_s[codes]
            seconds[1:] += _DAY_S * np.cumsum(np.diff(seconds) < -_DAY_S / 2)
            return seconds
        seconds = _localised(wall_s, offset_s, codes, zone, long)
        # The rows' order may show a clock change that the site's zone does not have.
        steps = np.diff(seconds)
        back = np.flatnonzero((steps < 0) & (steps > -3600))
        for other in _ZONES.split() if 0 < len(back) < 0.4 * len(steps) else ():
            earlier, later = _offsets(wall_s[codes[back]], ZoneInfo(other))
            if (earlier > later).all():
                self.notes.append(
                    f"{self._file.path}: the clock goes back an hour, which it does not in the "
                    "site's time zone. The rows' order was followed. Set site.timezone."
                )
                moved = _localised(wall_s, offset_s, codes, ZoneInfo(other), long)
                return np.asarray(moved + (seconds - moved)[back[0]])
        return seconds


def likeliest_of(readings_s: dict[bool, Floats]) -> list[bool]:
    """Whether the day is first, or both if they tie. 04/07 the wrong way makes a day a month."""
    oddness = {
        order: (np.isnan(each).sum(), np.nan_to_num(np.fmax.reduce(each) - np.fmin.reduce(each)))
        for order, each in readings_s.items()
    }
    return [order for order, each in oddness.items() if each == min(oddness.values())]


def _moments(
    texts: list[str], zone: tzinfo, orders: Sequence[bool]
) -> tuple[dict[bool, Floats], Floats]:
    """What the wall clock said, by each order, and its offset from UTC where the text has one."""
    zones = [*map(ZoneInfo, reversed(_ZONES.split())), zone]
    halves = [datetime(2025, month, 1, tzinfo=each) for each in zones for month in (1, 7)]
    named = {
        half.tzname(): half.replace(tzinfo=UTC).timestamp() - half.timestamp() for half in halves
    }
    named |= {"Z": 0, "UTC": 0, "MEZ": 3600, "MESZ": 7200}
    days, clock_s, offset_s = [], np.zeros(len(texts)), np.full(len(texts), np.nan)
    for row, text in enumerate(texts):
        if not (clock := _CLOCK.fullmatch(text := text[:100].strip())):
            days.append(text if _A_DATE.search(text) else "?")
            continue
        hours, rest = int(clock["h"]), clock["rest"]
        if clock["half"]:
            hours = hours % 12 + 12 * (clock["half"].lower() == "p")
        seconds = float((clock["s"] or "0").replace(",", "."))
        clock_s[row] = 3600 * hours + 60 * int(clock["m"]) + seconds
        if found := _ZONE.search(rest):
            sign, h, m, name = found.groups("0")
            numeric = float(f"{sign}1") * (3600 * int(h) + 60 * int(m))
            offset_s[row] = named.get(name, np.nan) if found[4] else numeric
            rest = re.sub(r"[(\[].*|^\W*$", "", _ZONE.sub("", rest, 1))
        days.append(f"{clock['date']} 00:00 {rest}")
    codes, dates = pd.factorize(np.array(days, object))
    walls_s = {o: np.array([_midnight(date, o) for date in dates])[codes] + clock_s for o in orders}
    for wall_s in walls_s.values():
        if np.isfinite(wall_s).any():  # A row that has lost its year is decades from the rest.
            wall_s[np.abs(wall_s - np.nanmedian(wall_s)) > 20 * 365 * _DAY_S] = np.nan
    return walls_s, offset_s


def _midnight(date: str, day_first: bool) -> float:
    for month, english in zip(_MONTHS.split(), _ENGLISH, strict=True):
        date = re.sub(rf"(?i)(?<=\d)[-. ]+(?:{month})[^\W\d]*[-. ]+", f" {english} ", date)
    date = re.sub("[年月]", "-", date).replace("日", "")
    day_first = day_first and not re.match(r"\d{4}", date)
    try:
        day = parser.parse(date, default=datetime(2000, 1, 1), ignoretz=True, dayfirst=day_first)
    except (ValueError, OverflowError):
        return np.nan
    return day.replace(tzinfo=UTC).timestamp()


def _offsets(wall_s: Floats, zone: tzinfo) -> tuple[Floats, Floats]:
    """The zone's offsets at a wall-clock time's first and second coming. Mostly they are equal."""
    quarters, index = np.unique(np.nan_to_num(wall_s) // 900, return_inverse=True)
    walls = [datetime.fromtimestamp(900 * quarter, UTC) for quarter in quarters.clip(-6e6, 9e6)]
    first, second = (
        np.array([w.timestamp() - w.replace(tzinfo=zone, fold=fold).timestamp() for w in walls])
        for fold in (0, 1)
    )
    return first[index], second[index]


def _localised(
    wall_s: Floats, given_s: Floats, codes: NDArray[np.int32], zone: tzinfo, long: bool
) -> Floats:
    """Seconds since the epoch. In the hour that comes twice, the rows' order tells which it is."""
    first, second = (np.where(np.isnan(given_s), s, given_s) for s in _offsets(wall_s, zone))
    if (first < second).any():  # A time that the zone skips: this clock has no summer time.
        return np.asarray(wall_s - np.where(np.isnan(given_s), first.min(), given_s))[codes]
    seconds: Floats = (wall_s - first)[codes]
    twice = np.flatnonzero((first > second)[codes])
    if len(twice):
        forwards = np.nansum(np.sign(np.diff(seconds))) >= 0
        for run in np.split(twice, np.flatnonzero(np.diff(twice) > 1) + 1):
            rows = run if forwards else run[::-1]
            steps = np.diff(seconds[rows], prepend=-np.inf)
            later = rows[steps.argmin() :] if steps.min() < 0 else rows[(steps == 0) & (not long)]
            seconds[later] += (first - second)[codes[later]]
    return seconds

"""A workload's time column as seconds, from numbers, times of day or dates, however spelt."""

import re
from datetime import UTC, datetime
from functools import cache

import numpy as np
from dateutil import parser

from coldloop.errors import InputError
from coldloop.site import Floats
from coldloop.twin.workload.columns import SECONDS, find
from coldloop.twin.workload.sheet import Sheet

_DAY_S = 86_400.0
_CLOCK = re.compile(r"T?(\d{1,4}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\b\.?)?", re.I)
_NUMBER = re.compile(r"[-+−]?(?!\d\d?\.\d\d?\.\d{2,4}$)[\d.,'’\s]+(?:e[-+]?\d+)?", re.I)
#: Two numbers at least, or dateutil would make a date of `15 s` or `May`.
_DATE = re.compile(r"\d{4}\D+\d|\d\D+\d{4}|\d[-/.]\w+[-/.]\d")
_MEND = "is not a time. Write seconds, or a date such as 2024-04-07 13:00:15."


def read_times(sheet: Sheet, small: int) -> tuple[Floats, int]:
    """Each row's time and the column that it came from. `small` is as in `Sheet.numbers`."""
    times, dates = find(sheet, "time"), find(sheet, "date")
    if not times and not dates:
        raise InputError(f"{sheet.path} has no time column. Add one named time_s or timestamp.")
    column = (times or dates)[0]
    cells = sheet.column(column.index)
    if _NUMBER.fullmatch(cells[0][:100]):
        numbers = sheet.numbers([column.index], small)[:, 0]
        return numbers * (SECONDS.get(column.unit) or _implied_unit_s(numbers)), column.index
    if times and dates and _CLOCK.fullmatch(cells[0]):
        days = sheet.column(dates[0].index)
        cells = [f"{day} {cell}" for day, cell in zip(days, cells, strict=True)]
    # Only elapsed time matters. Taking 04/07 the wrong way round turns a day into a month.
    seconds = min(
        (_moments(cells, day_first) for day_first in (False, True)),
        key=lambda moments: (np.isnan(moments).sum(), np.ptp(moments)),
    )
    if np.isnan(seconds).any():
        raise sheet.error(int(np.isnan(seconds).argmax()), column.index, _MEND)
    if _CLOCK.fullmatch(cells[0]):
        seconds[1:] += _DAY_S * np.cumsum(np.diff(seconds) < -_DAY_S / 2)
    return seconds, column.index


def _implied_unit_s(numbers: Floats) -> float:
    """Seconds, unless these are a spreadsheet's day numbers or Unix milliseconds."""
    if 30_000 < numbers[0] < 70_000 and len(numbers) > 1 and abs(numbers[1] - numbers[0]) < 0.05:
        return _DAY_S
    return 1e-3 if numbers[0] > 1e11 else 1.0


def _moments(cells: list[str], day_first: bool) -> Floats:
    """Seconds since the epoch, NaN where unreadable. Each date is parsed once, as that is slow."""

    @cache
    def midnight(date: str, zone: str) -> float:
        try:
            day = parser.parse(
                f"{date} 00:00 {zone}",
                default=datetime(2000, 1, 1),
                dayfirst=day_first and not re.match(r"\d{4}", date),
                tzinfos=lambda _name, offset_s: offset_s or 0,
            )
        except (ValueError, OverflowError):
            return np.nan
        return day.replace(tzinfo=day.tzinfo or UTC).timestamp()

    def moment(cell: str) -> float:
        clock = _CLOCK.search(cell)
        if clock is None:
            return midnight(cell, "") if _DATE.search(cell) else np.nan
        hours = int(clock[1])
        if clock[4]:
            hours = hours % 12 + 12 * (clock[4].lower() == "p")
        seconds = 3600 * hours + 60 * int(clock[2]) + float((clock[3] or "0").replace(",", "."))
        return midnight(cell[: clock.start()], cell[clock.end() :]) + seconds

    return np.array([moment(cell[:100]) for cell in cells])

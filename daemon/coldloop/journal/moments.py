"""Finds the tick, or the time, that a person means."""

import contextlib
import math
import re
import warnings
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from typing import Literal

from dateutil import parser

from coldloop.control.record import TickRecord
from coldloop.errors import InputError
from coldloop.journal.document import local_time
from coldloop.journal.reader import END, Reader
from coldloop.journal.tables import Event
from coldloop.text import seconds

FORMS = "13:05:10, an ISO date and time, a tick's number, +2h (into the last run) or '5m ago'"
_FIRST_EPOCH_TIME = 1e9
_ALMOST_A_SECOND = 0.9989
_NOW = ("now", "latest", "last")
_TICK = re.compile(r"(?:#|tick\s*)?(\d{1,9})")

End = Literal["since", "until"]


def find(reader: Reader, text: str | None, end: End | None = None) -> TickRecord:
    """With no text, the latest tick. The `end` of a span may lie in a gap, or off the journal."""
    latest = _latest(reader)
    spelt = (text or "now").strip().lower()
    if spelt in _NOW:
        return latest
    earliest = reader.earliest() or latest
    if number := _TICK.fullmatch(spelt):
        tick = int(number[1])
        record = reader.at_tick(tick)
        if record is None and end is not None:
            record = reader.after(tick) if end == "since" else reader.before(tick)
    else:
        record = _in_last_run(reader, spelt, latest) or _by_clock(reader, spelt, latest, end)
    if record is None:
        first, last = (local_time(each.time, reader.zone) for each in (earliest, latest))
        raise InputError(
            f"The journal has no tick at {spelt[:60]}. It runs from tick {earliest.tick} at "
            f"{first} to tick {latest.tick} at {last}; "
            "`coldloop export --events` lists stops and gaps."
        )
    return record


def span(reader: Reader, since: str | None, until: str | None) -> tuple[int, int]:
    """The first tick and the last. An end that is not given is the journal's."""
    if since is not None and until is not None:
        first, last = ends(reader, since, until)
        return first.tick, last.tick
    return (
        0 if since is None else find(reader, since, "since").tick,
        END if until is None else find(reader, until, "until").tick,
    )


def ends(reader: Reader, since: str | None, until: str | None) -> tuple[TickRecord, TickRecord]:
    first, last = find(reader, since, "since"), find(reader, until, "until")
    if last.tick < first.tick:
        raise InputError("No tick lies between the span's start and --until. Is it backwards?")
    return first, last


def window(reader: Reader, since: str | None, until: str | None) -> tuple[float, float]:
    """A span as times, for what outlives the ticks. An end that is not given is infinite."""

    def time_of(text: str, end: End) -> float:
        spelt = text.strip().lower()
        if spelt in _NOW or _TICK.fullmatch(spelt):
            return find(reader, text, end).time
        latest = _latest(reader)
        time = _nearest(reader, _times(spelt, latest, reader.zone), latest)
        return time + (_within_s(spelt) if end == "until" else 0.0)

    first = -math.inf if since is None else time_of(since, "since")
    last = math.inf if until is None else time_of(until, "until")
    if last < first:
        raise InputError("--until is before --since.")
    return first, last


def events_within(reader: Reader, since: str | None, until: str | None) -> Iterator[Event]:
    """The oldest first. Those that have outlived their ticks are found by their times."""
    earliest = reader.earliest()
    if earliest is None or earliest.tick == 0 or since is until is None:
        yield from reader.events_between(*span(reader, since, until))
        return
    first, last = window(reader, since, until)
    older = reader.events_between(0, earliest.tick - 1)
    yield from (event for event in older if first <= event.time <= last)
    if last >= earliest.time:
        start, end = span(reader, since, until)
        yield from reader.events_between(max(start, earliest.tick), end)


def _latest(reader: Reader) -> TickRecord:
    if (latest := reader.latest()) is None:
        raise InputError("The journal holds no tick yet.")
    return latest


def _in_last_run(reader: Reader, text: str, latest: TickRecord) -> TickRecord | None:
    """A length of time is counted on the run's own clock, which is never stepped."""
    time_s = _into_run(text, latest)
    if time_s is None or not 0 <= time_s < latest.time_s + latest.rules.period_s:
        return None
    record = reader.in_run(latest, time_s)
    return record if record and time_s < record.time_s + 2 * record.rules.period_s else None


def _by_clock(reader: Reader, text: str, latest: TickRecord, end: End | None) -> TickRecord | None:
    times = _times(text, latest, reader.zone)
    # The tick that is shown as 13:05:10 began within that second, not before it.
    for time, late_s in ((time, late_s) for time in times for late_s in (_within_s(text), 0.0)):
        if record := reader.at_time(time + late_s):
            if end != "since":
                return record
            # Where the clock was set back and showed it twice, a span starts from the first.
            first = reader.first_after(min(time, record.time), run_of=record.tick)
            return first if first and first.time_s < record.time_s - 1 else record
    time = _nearest(reader, times, latest)
    return end and (reader.first_after(time) if end == "since" else reader.last_before(time))


def _within_s(text: str) -> float:
    exact = re.search(r":\d\d[.,]\d", text) or not re.search("[:/-]", text[1:])
    return 0.0 if exact else _ALMOST_A_SECOND


def _nearest(reader: Reader, times: list[float], latest: TickRecord) -> float:
    """The first that lies within the journal, or else the nearest to it."""
    oldest = (reader.earliest() or latest).time
    return min(times, key=lambda time: max(oldest - time, time - latest.time, 0))


def _into_run(text: str, latest: TickRecord) -> float | None:
    """The seconds from the start of the last run, if the text is a length of time."""
    # If this fails it may yet be a date, such as "3 jan 14:00".
    with contextlib.suppress(InputError):
        if text.startswith("-") or text.endswith("ago"):
            return latest.time_s - seconds(text.lstrip("-").removesuffix("ago"), "TIME")
        if not _is_epoch(text):
            return seconds(text.lstrip("+"), "TIME")
    return None


def _is_epoch(text: str) -> bool:
    return bool(re.fullmatch(r"\d{10,11}(\.\d*)?", text)) and float(text) >= _FIRST_EPOCH_TIME


def _times(text: str, latest: TickRecord, zone: tzinfo) -> list[float]:
    """What it can mean, the likeliest first."""
    if _is_epoch(text):
        return [float(text)]
    if (time_s := _into_run(text, latest)) is not None:
        return [latest.time - latest.time_s + time_s]
    with contextlib.suppress(ValueError, OverflowError, parser.UnknownTimezoneWarning):
        if len(text) <= 60 and not text.startswith(("-", "+")):
            return _readings(text, latest, zone)
    raise InputError(f"{text[:60]!r} is not a time. Write {FORMS}.")


def _readings(text: str, latest: TickRecord, zone: tzinfo) -> list[float]:
    """Of a date or a clock time. Without a zone it is the site's; without a date, recent."""
    today = datetime.fromtimestamp(latest.time, zone)
    midnight = today.replace(hour=0, minute=0, second=0, microsecond=0)
    days = [midnight + timedelta(days=back) for back in (1, 0, -1)]
    names = {f"{midnight + timedelta(weeks=weeks):%Z}": zone for weeks in range(0, 52, 13)}
    day_first = [False] if re.match(r"\d{4}", text) else [False, True]
    with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
        moments = [
            parser.parse(text.upper(), default=day, dayfirst=order, tzinfos=names)
            for day in days
            for order in day_first
        ]
    # The hour that the end of summer time repeats has two readings, unless its zone is named.
    if not any(name in text.upper() for name in names):
        moments += [moment.replace(fold=1) for moment in moments]
    # Of 03/04 and 04/03, the one that the journal holds; and of two days, the later.
    return sorted({moment.timestamp() for moment in moments}, reverse=True)

"""Finds the tick that a person means by a time."""

import contextlib
import re
from datetime import UTC, datetime, timedelta
from typing import Literal

from dateutil import parser

from coldloop.control.record import TickRecord
from coldloop.errors import InputError
from coldloop.journal.document import local_time
from coldloop.journal.reader import END, Reader
from coldloop.text import seconds

FORMS = "13:05:10, an ISO date and time, a tick's number, +2h (into the last run) or '5m ago'"
_FIRST_EPOCH_TIME = 1e9
_ALMOST_A_SECOND = 0.9989

End = Literal["since", "until"]


def find(reader: Reader, text: str | None, end: End | None = None) -> TickRecord:
    """With no text, the latest tick. The `end` of a span may lie in a gap, or off the journal."""
    latest = reader.latest()
    if latest is None:
        raise InputError("The journal holds no tick yet.")
    spelt = (text or "now").strip().lower()
    if spelt in ("now", "latest", "last"):
        return latest
    earliest = reader.earliest() or latest
    if number := re.fullmatch(r"(?:#|tick\s*)?(\d{1,9})", spelt):
        tick = int(number[1])
        record = reader.at_tick(tick)
        if record is None and end == "since":
            record = next(reader.ticks(tick), None)
        elif end == "until" and tick > latest.tick:
            record = latest
    else:
        try:
            times = _times(spelt, latest)
        except (ValueError, OverflowError, InputError):
            raise InputError(f"{spelt[:60]!r} is not a time. Write {FORMS}.") from None
        record = next(filter(None, map(reader.at_time, times)), None)
        if record is None and end is not None:
            time = min(times, key=lambda time: max(earliest.time - time, time - latest.time, 0))
            record = reader.first_after(time) if end == "since" else reader.last_before(time)
    if record is None:
        raise InputError(
            f"The journal has no tick at {spelt[:60]}. It runs from tick {earliest.tick} at "
            f"{local_time(earliest.time)} to tick {latest.tick} at {local_time(latest.time)}; "
            "`coldloop export --events` lists stops and gaps."
        )
    return record


def _times(text: str, latest: TickRecord) -> list[float]:
    """What it can mean, the likeliest first."""
    if len(text) > 60:
        raise ValueError(text)
    if re.fullmatch(r"\d+(\.\d*)?", text) and float(text) >= _FIRST_EPOCH_TIME:
        return [float(text)]
    if text.startswith("-") or text.endswith("ago"):
        return [latest.time - seconds(text.lstrip("-").removesuffix("ago"), "TIME")]
    if re.fullmatch(r"\+?[\d.][a-z\d.\s]*", text) and not text.endswith(("am", "pm")):
        # If this fails it may yet be a date, such as "3 jan 14:00".
        with contextlib.suppress(InputError):
            return [latest.time - latest.time_s + seconds(text.lstrip("+"), "TIME")]
    # The tick that is shown as 13:05:10 began within that second, not before it.
    within_s = 0.0 if re.search(r":\d\d[.,]\d", text) else _ALMOST_A_SECOND
    return [time + late_s for time in _readings(text, latest) for late_s in (within_s, 0.0)]


def _readings(text: str, latest: TickRecord) -> list[float]:
    """What a date or a clock time can mean. Without a zone it is local; without a date, recent."""
    today = datetime.fromtimestamp(latest.time, UTC).astimezone().replace(tzinfo=None)
    midnight = today.replace(hour=0, minute=0, second=0, microsecond=0)
    days = (midnight + timedelta(days=back) for back in (1, 0, -1))
    day_first = [False] if re.match(r"\d{4}", text) else [False, True]
    moments = {
        parser.parse(text.upper(), default=day, dayfirst=order).timestamp()
        for day in days
        for order in day_first
    }
    # Of 03/04 and 04/03, the one that the journal holds; and of two days, the later.
    return sorted(moments, reverse=True)


def span(reader: Reader, since: str | None, until: str | None) -> tuple[int, int]:
    """The first tick and the last. An end that is not given is the journal's."""
    if since is not None and until is not None:
        first, last = ends(reader, since, until)
        return first.tick, last.tick
    return (
        0 if since is None else find(reader, since, "since").tick,
        END if until is None else find(reader, until, "until").tick,
    )


def ends(reader: Reader, since: str | None, until: str) -> tuple[TickRecord, TickRecord]:
    first, last = find(reader, since, "since"), find(reader, until, "until")
    if last.tick < first.tick:
        raise InputError("No tick lies between the span's start and --until. Is it backwards?")
    return first, last

"""Finds the tick that a person means by a time."""

import re
from datetime import UTC, datetime, timedelta

from dateutil import parser

from coldloop.control.record import TickRecord
from coldloop.errors import InputError
from coldloop.journal.document import timestamp
from coldloop.journal.reader import END, Reader
from coldloop.text import seconds

FORMS = "13:05:10, an ISO date and time, a tick's number, +2h (into the last run) or '5m ago'"
_FIRST_EPOCH_TIME = 1e9


def find(reader: Reader, text: str | None) -> TickRecord:
    """With no text, the latest tick."""
    latest = reader.latest()
    if latest is None:
        raise InputError("The journal holds no tick yet.")
    spelt = (text or "now").strip().lower()
    if spelt in ("now", "latest", "last"):
        return latest
    number = re.fullmatch(r"(?:#|tick\s*)?(\d{1,9})", spelt)
    try:
        record = reader.at_tick(int(number[1])) if number else _at_time(reader, spelt, latest)
    except (ValueError, OverflowError, InputError):
        raise InputError(f"{spelt[:60]!r} is not a time. Write {FORMS}.") from None
    if record is None:
        first = reader.earliest() or latest
        raise InputError(
            f"The journal has no tick at {spelt[:60]}. It runs from tick {first.tick} at "
            f"{timestamp(first.time)} to tick {latest.tick} at {timestamp(latest.time)}; "
            "`coldloop export --events` lists stops and gaps."
        )
    return record


def _at_time(reader: Reader, text: str, latest: TickRecord) -> TickRecord | None:
    if len(text) > 60:
        raise ValueError(text)
    if re.fullmatch(r"\d+(\.\d*)?", text) and float(text) >= _FIRST_EPOCH_TIME:
        return reader.at_time(float(text))
    if text.startswith("-") or text.endswith("ago"):
        return reader.at_time(latest.time - seconds(text.lstrip("-").removesuffix("ago"), "TIME"))
    if re.fullmatch(r"\+?[\d.][a-z\d.\s]*", text) and not text.endswith(("am", "pm")):
        try:
            return reader.at_time(latest.time - latest.time_s + seconds(text.lstrip("+"), "TIME"))
        except InputError:
            pass  # It may yet be a date, such as "3 jan 14:00".
    return next(filter(None, map(reader.at_time, _readings(text, latest))), None)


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
    first = 0 if since is None else find(reader, since).tick
    last = END if until is None else find(reader, until).tick
    if last < first:
        raise InputError("--until is before --since. Put the earlier one first.")
    return first, last

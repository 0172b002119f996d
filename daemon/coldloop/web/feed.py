"""The feed: the journal's events, and one explanation for each stretch of like ticks."""

import threading
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from coldloop.codes import EventKind, Use
from coldloop.control.record import TickRecord
from coldloop.explain import Unit, Units, gist, situation, tell
from coldloop.journal.minutes import ROUTINE
from coldloop.journal.reader import Reader
from coldloop.reasons import Because
from coldloop.web.words import Badge, badge, holder, sent

Filter = Literal["all", "guard", "events"]
Entry = dict[str, Any]

_ENTRIES = 60
#: Ticks are read, and remembered, by the page: so many ticks to one, and so many pages back.
_PAGE_TICKS = 60
_PAGES = 60
#: One look reads new pages for this long, so that it is quick at any size. The next goes on.
_READING_S = 0.3
#: Further back, only where one of these began, so many times each.
_ONSETS = {"tripped": 10, "guarded": 5, "bms": 5, "fallback": 5}
#: A request to a model is for audits, and its text is unchecked.
_SHOWN = [kind for kind in EventKind if kind is not EventKind.EXCHANGE]


@dataclass(frozen=True)
class _Stretch:
    """All but `last` is about its first tick."""

    first: int
    last: int
    time: float
    situation: Hashable
    gist: Hashable
    rules: frozenset[Because]
    tripped: bool
    badges: list[Badge]
    texts: dict[Unit, str]

    def goes_on_in(self, later: "_Stretch") -> bool:
        alike = self.rules == later.rules and (bool(self.rules) or self.gist == later.gist)
        follows = later.first == self.last + 1 and later.situation == self.situation
        return follows and (self.tripped or alike)


def _rules(record: TickRecord) -> frozenset[Because]:
    """Valve weights that were only scaled to sum to 1 were not changed."""
    return (
        frozenset(
            each.rule
            for each in record.interventions
            if each.rule is not Because.RANGE or each.actuator != "valve" or (each.asked < 0).any()
        )
        - ROUTINE
    )


def _situation(record: TickRecord) -> Hashable:
    """A trip is one stretch, whichever rules come and go within it."""
    return situation(replace(record, interventions=()) if record.tripped.any() else record)


def _stretch(record: TickRecord) -> _Stretch:
    rules, tripped, (who, badges) = _rules(record), bool(record.tripped.any()), holder(record)
    named = [badge("trip", "bad")] * tripped
    if sent(record).any():
        named += [badge(rule, "warn") for rule in sorted(rules - {Because.TRIP})]
    record = replace(record, shadows=())
    return _Stretch(
        first=record.tick,
        last=record.tick,
        time=record.time,
        situation=_situation(record),
        gist=gist(record),
        rules=rules,
        tripped=tripped,
        badges=[badge(who), *badges, *named],
        texts={unit: tell(record, unit).text for unit in get_args(Unit)},
    )


class Feed:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        #: By number, the one that was last used at the end.
        self._pages: dict[int, list[_Stretch]] = {}
        self._onsets: dict[int, _Stretch] = {}

    def entries(self, reader: Reader, until: TickRecord, kind: Filter, units: Units) -> list[Entry]:
        """Up to that tick, the newest first."""
        entries: list[Entry] = []
        if kind != "guard":
            entries += _events(reader, until, units)
        if kind != "events":
            with self._lock:
                entries += self._ticks(reader, until.tick, kind == "guard", units)
        return sorted(entries, key=lambda entry: (entry["tick"], entry["time"]), reverse=True)

    def _ticks(self, reader: Reader, until: int, guard_only: bool, units: Units) -> Iterator[Entry]:
        recent = self._recent(reader, until)
        horizon = recent[0].first if recent else until + 1
        cut = bool(recent) and horizon > 0 and self._goes_on_from_before(reader, recent[0])
        stretches = [*self._older(reader, horizon - 1), *recent]
        wanted = [each for each in stretches if each.tripped or each.rules or not guard_only]
        for each in wanted:
            # No number of lesser entries pushes a trip out.
            if each.tripped or each.first >= wanted[-_ENTRIES:][0].first:
                yield {
                    "id": f"t{each.first}",
                    "tick": each.first,
                    "time": each.time,
                    "ticks": min(each.last, until) - each.first + 1,
                    "began_earlier": cut and each.first == horizon,
                    "badges": each.badges,
                    "text": each.texts[units.unit],
                }

    def _recent(self, reader: Reader, until: int) -> list[_Stretch]:
        newest, deadline_s = until // _PAGE_TICKS, time.monotonic() + _READING_S
        pages: list[list[_Stretch]] = []
        for number in range(newest, max(newest - _PAGES, -1), -1):
            if len(pages) > 1 and number not in self._pages and time.monotonic() > deadline_s:
                break
            pages.append(self._page(reader, number, until))
        joined: list[_Stretch] = []
        for each in (each for page in reversed(pages) for each in page if each.first <= until):
            if joined and joined[-1].goes_on_in(each):
                joined[-1] = replace(joined[-1], last=each.last)
            else:
                joined.append(each)
        return joined

    def _page(self, reader: Reader, number: int, until: int) -> list[_Stretch]:
        """Within a page, a new stretch needs a new situation or rule: flicker makes none."""
        page = self._pages[number] = self._pages.pop(number, [])
        _forget(self._pages, 3 * _PAGES)
        first = page[-1].last + 1 if page else number * _PAGE_TICKS
        last = min((number + 1) * _PAGE_TICKS - 1, until)
        for record in reader.ticks(first, last) if first <= last else ():
            if page and _continues(page[-1], record):
                page[-1] = replace(page[-1], last=record.tick)
            else:
                page.append(_stretch(record))
        return page

    def _goes_on_from_before(self, reader: Reader, oldest: _Stretch) -> bool:
        earlier = self._onset(reader, oldest.first - 1)
        return earlier is not None and earlier.goes_on_in(oldest)

    def _older(self, reader: Reader, until: int) -> Iterator[_Stretch]:
        ticks = {t for name, most in _ONSETS.items() for t in reader.onsets(name, until, most)}
        return filter(None, (self._onset(reader, tick) for tick in sorted(ticks)))

    def _onset(self, reader: Reader, tick: int) -> _Stretch | None:
        if tick not in self._onsets and (record := reader.at_tick(tick)):
            self._onsets[tick] = _stretch(record)
            _forget(self._onsets, 200)
        return self._onsets.get(tick)


def _continues(stretch: _Stretch, record: TickRecord) -> bool:
    follows = record.tick == stretch.last + 1 and record.time_s > 0
    calm = stretch.tripped or _rules(record) <= stretch.rules
    return follows and calm and _situation(record) == stretch.situation


def _forget(remembered: dict[int, Any], most: int) -> None:
    while len(remembered) > most:
        del remembered[next(iter(remembered))]


def _events(reader: Reader, until: TickRecord, units: Units) -> Iterator[Entry]:
    """Of their facts only an order's reason is shown: others may hold a model's unchecked text."""
    for event in reader.events(_SHOWN, until=until.time + until.rules.period_s, limit=_ENTRIES):
        tone = "warn" if Use.WARNING in EventKind(event.kind).use else "note"
        reason = event.facts.get("reason") if event.kind == EventKind.REQUEST else None
        yield {
            "id": f"e{event.id}",
            "tick": event.tick,
            "time": event.time,
            "badges": [badge(event.kind, tone)],
            "text": units.restate(event.text) + (f" Reason: {reason}" if reason else ""),
        }

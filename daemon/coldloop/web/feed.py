"""The feed: the journal's events, and an explanation for each stretch of like ticks."""

import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from coldloop.control.record import TickRecord
from coldloop.journal.explain import describe_intervention
from coldloop.journal.reader import Reader
from coldloop.text import plain
from coldloop.web.view import why

_ENTRIES = 60
#: The most ticks that one look reads, so that it is quick however long nobody has looked.
_CATCH_UP = 150
#: A stretch ends after so many ticks, even if nothing has changed.
_LONGEST = 60
#: Further back, only where the guard began to step in: so many times, within so many ticks.
_ONSETS = 10
_ONSET_TICKS = 3600


@dataclass
class _Stretch:
    #: Who acted, which rules stepped in, and which alarms stood.
    likeness: tuple[Any, ...]
    first: int
    entry: dict[str, Any]


class Feed:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stretches: deque[_Stretch] = deque(maxlen=_ENTRIES)
        self._read_up_to = -1

    def entries(self, reader: Reader) -> list[dict[str, Any]]:
        """The newest first. An event's facts are left out: they may hold unchecked model text."""
        with self._lock:
            self._catch_up(reader)
            ticks = [stretch.entry for stretch in reversed(self._stretches)]
        events = [
            {
                "id": f"e{e.id}",
                "tick": e.tick,
                "time": e.time,
                "kind": e.kind,
                "text": plain(e.text),
            }
            for e in reader.events(limit=_ENTRIES)
            if e.kind != "exchange"  # The record of a request to a model, which is for audits.
        ]
        return sorted(
            [*events, *ticks], key=lambda entry: (entry["tick"], entry["time"]), reverse=True
        )

    def _catch_up(self, reader: Reader) -> None:
        latest = reader.latest()
        if latest is None:
            return
        unexplained: dict[int, tuple[_Stretch, TickRecord]] = {}
        first = max(self._read_up_to + 1, latest.tick - _CATCH_UP)
        for record in chain(self._onsets(reader, latest, first), reader.ticks(first, latest.tick)):
            stretch = self._stretch_for(record)
            unexplained[stretch.first] = stretch, record
            self._read_up_to = record.tick
        for stretch, record in list(unexplained.values())[-_ENTRIES:]:
            guard = [describe_intervention(record.rules.site, i) for i in record.interventions]
            stretch.entry = {
                "id": f"t{stretch.first}",
                "tick": record.tick,
                "time": record.time,
                "kind": "tick",
                "text": " ".join([*guard, why(record)]),
                "ticks": record.tick - stretch.first + 1,
                "fallback": record.fallback,
                "rules": _rules(record),
            }

    def _onsets(self, reader: Reader, latest: TickRecord, before: int) -> Iterator[TickRecord]:
        if before == self._read_up_to + 1:
            return
        since = latest.time - _ONSET_TICKS * latest.rules.period_s
        trend = reader.trend(since, latest.time, 2 * _ONSET_TICKS)
        counts = trend["interventions"]
        onsets = [
            tick
            for tick, count, earlier in zip(trend["tick"], counts, [0, *counts], strict=False)
            if count and not earlier and self._read_up_to < tick < before
        ]
        yield from filter(None, map(reader.at_tick, onsets[-_ONSETS:]))

    def _stretch_for(self, record: TickRecord) -> _Stretch:
        codes = [alarm.code for alarm in record.alarms]
        likeness = record.controller, record.paused, _rules(record), codes
        last = self._stretches[-1] if self._stretches else None
        follows = record.tick == self._read_up_to + 1
        if last and follows and last.likeness == likeness and record.tick - last.first < _LONGEST:
            return last
        self._stretches.append(_Stretch(likeness, record.tick, {}))
        return self._stretches[-1]


def _rules(record: TickRecord) -> list[str]:
    return sorted({each.rule for each in record.interventions})

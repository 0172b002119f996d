"""Ticks as flat rows, for a spreadsheet: one by one or resampled, with the columns asked for."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from fnmatch import fnmatchcase
from itertools import groupby
from typing import Any

from coldloop.control.record import TickRecord
from coldloop.errors import InputError
from coldloop.explain import Unit, explain
from coldloop.explain.stages import reasons_of
from coldloop.journal.document import ALWAYS, jsonable, other_sensors, timestamp
from coldloop.journal.minutes import Minute, total
from coldloop.points import ACTUATORS, POINTS, Scope
from coldloop.site import Site
from coldloop.text import cell, did_you_mean

_SCOPES = {point.field: point.scope for point in POINTS.values()}
_J_PER_KWH = 3.6e6

#: A value for each name: one for the site, an array of places, or a function that gives the value.
Values = dict[str, Any]
#: For each heading, the name of its values and its place among them.
Columns = dict[str, tuple[str, int | None]]


def of_record(record: TickRecord, unit: Unit = "C") -> tuple[Site, Values]:
    site, reading, in_force = record.rules.site, record.reading, record.in_force
    offered = {point.field: name in site.actuators for name, point in ACTUATORS.items()}
    # New columns go last, so that none changes its place.
    return site, {
        "tick": record.tick,
        "time": timestamp(record.time),
        "time_s": record.time_s,
        "controller": cell(record.controller),
        "fallback": record.fallback,
        "paused": record.paused,
        "in_control": bool(record.sent.any()),
        **{point.field: getattr(reading, point.field) for point in ALWAYS},
        **{name: getattr(record.command, name) if has else None for name, has in offered.items()},
        "fault": cell(record.offer.fault.kind) if record.offer.fault else "",
        "interventions": " ".join(f"{i.rule}:{i.actuator}" for i in record.interventions),
        "alarms": " ".join(alarm.code for alarm in record.alarms),
        "explanation": lambda: cell(explain(record, unit)),
        "reasons": lambda: " ".join(f"{r.kind}:{r.actuator}" for r in reasons_of(record)),
        "custody": record.custody(),
        "modes": list(record.modes),
        "cooling_power_w": reading.cooling_power_w(site),
        **{point.field: getattr(reading, point.field) for point in other_sensors(site)},
        **{f"in_force_{name}": getattr(in_force, name) for name, has in offered.items() if has},
    }


def resampled(
    parts: Iterable[Minute], every_s: float, zone: tzinfo
) -> Iterator[tuple[Site, Values]]:
    """A row for each interval of the local clock that has ticks."""

    def interval(part: Minute) -> tuple[float, Site, bool]:
        offset = datetime.fromtimestamp(part.time, UTC).astimezone(zone).utcoffset()
        shift_s = offset.total_seconds() if offset else 0.0
        return (
            (part.time + shift_s) // every_s * every_s - shift_s,
            part.rules.site,
            not part.arrays,
        )

    for (start, site, _), alike in groupby(parts, interval):
        whole = total(alike)
        figures = dict(whole.figures)
        yield (
            site,
            {
                "time": timestamp(start),
                "seconds": round(whole.seconds, 3),
                "tick": whole.tick,
                "in_control": figures.pop("sent"),
                "cooling_kwh": figures["cooling_power_w"] * whole.seconds / _J_PER_KWH,
                "it_kwh": figures["it_power_w"] * whole.seconds / _J_PER_KWH,
                # The hall's means of a setpoint or of a CDU's meter give way to each CDU's own.
                **figures,
                **{
                    name.replace(".", "_"): values.round(4)
                    for name, values in whole.arrays.items()
                    if name.rpartition(".")[2] in _SCOPES
                },
            },
        )


def flat(rows: Iterable[tuple[Site, Values]], wanted: Sequence[str] = ()) -> Iterator[Values]:
    """A column for each place. With `wanted`, only the time and the columns that those match."""
    shape: object = None
    columns: Columns = {}
    for site, values in rows:
        if shape != (shape := (site, [(k, _has_places(v)) for k, v in values.items()])):
            columns = _chosen(_columns(site, values), wanted, strict=not columns)
            names = dict.fromkeys(name for name, _ in columns.values())
        plain = {name: _plain(values[name]) for name in names}
        yield {
            label: plain[name] if place is None else plain[name][place]
            for label, (name, place) in columns.items()
        }


def _plain(value: Any | Callable[[], Any]) -> Any:
    return value() if callable(value) else jsonable(value)


def _has_places(value: Any) -> bool:
    return isinstance(value, list) or bool(getattr(value, "ndim", 0))


def _columns(site: Site, values: Values) -> Columns:
    places = {Scope.BRANCH: site.branch_names, Scope.UNIT: site.unit_names}
    columns: Columns = {}
    for name, value in values.items():
        if not _has_places(value):
            columns[name] = name, None
            continue
        scope = _SCOPES.get(re.sub("^(in_force|asked)_", "", name), Scope.CDU)
        labels = map(":".join, places[scope]) if scope in places else site.cdus
        columns |= {f"{name}[{label}]": (name, place) for place, label in enumerate(labels)}
    return columns


def _chosen(columns: Columns, wanted: Sequence[str], *, strict: bool) -> Columns:
    """If `strict`, a name that matches nothing is an error."""
    if not wanted:
        return columns
    chosen = {"time": columns["time"]}
    for pattern in wanted:
        glob = pattern.lower().replace("[", "[[]")
        matches = {
            label: column
            for label, column in columns.items()
            if fnmatchcase(label.lower(), glob) or fnmatchcase(column[0], glob)
        }
        if strict and not matches:
            names = dict.fromkeys(name for name, _ in columns.values())
            hint = did_you_mean(pattern, names) or f" There are: {', '.join(names)}."
            raise InputError(f"--columns: no column is called {pattern[:60]!r}.{hint}")
        chosen |= matches
    return chosen

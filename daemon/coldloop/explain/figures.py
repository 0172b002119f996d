"""The one check of a controller's free text: each figure with a unit must be in the record."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from coldloop.points import ACTUATORS, SENSORS, Scope
from coldloop.signals import ZERO_C_K, Observation, Proposal
from coldloop.site import Floats, Site

#: As written: Coldloop's own unit, and the scale and offset to it.
_UNITS = {
    "°c": ("K", 1.0, ZERO_C_K),
    "°f": ("K", 5 / 9, ZERO_C_K - 160 / 9),
    "k": ("K", 1.0, 0.0),
    "w": ("W", 1.0, 0.0),
    "kw": ("W", 1e3, 0.0),
    "mw": ("W", 1e6, 0.0),
    "kwh": ("kWh", 1.0, 0.0),
    "pa": ("kPa", 1e-3, 0.0),
    "kpa": ("kPa", 1.0, 0.0),
    "bar": ("kPa", 100.0, 0.0),
    "psi": ("kPa", 6.894757, 0.0),
    "l/s": ("L/s", 1.0, 0.0),
    "gpm": ("L/s", 0.0630902, 0.0),
    "%": ("1", 0.01, 0.0),
}
_SPELLINGS = {"c": "°c", "celsius": "°c", "℃": "°c", "f": "°f", "fahrenheit": "°f", "℉": "°f"}
_SPELLINGS |= {"kelvin": "k", "percent": "%"}
_FIGURE = re.compile(
    r"(?<![\w.])(\d{1,3}(?:,\d{3})+|\d{1,12})(?:[.,](\d{1,9}))? ?"
    r"(?:° ?|deg(?:rees?)? ?)?"
    r"([%℃℉]|(?:[CFK]|[kM]?W|kWh|k?Pa|(?i:celsius|fahrenheit|kelvin|percent|bar|psi|l/s|gpm))\b)"
)
_MOST_FIGURES = 40
_MOST_DETAILS = 1000


def check_rationale(
    text: str, site: Site, observation: Observation, proposal: Proposal
) -> tuple[str, ...]:
    """The doubts about it: none if it may be shown. The proposal's arrays are at full size."""
    figures = list(_FIGURE.finditer(text))
    if not figures:
        return ()
    if len(figures) > _MOST_FIGURES:
        return (f"it has more than {_MOST_FIGURES} figures",)
    levels: dict[str | None, list[Any]] = {}
    for own, values in _known(site, observation, proposal):
        levels.setdefault(own, []).append(values)
    doubts = []
    for figure in figures:
        whole, decimals, unit = figure.groups("")
        own, scale, offset = _UNITS[_SPELLINGS.get(unit.lower(), unit.lower())]
        size = float(f"{whole.replace(',', '')}.{decimals}") * scale
        known = np.concatenate([*levels.get(own, ()), ()], axis=None, dtype=float)
        slack = 0.5001 * 10.0 ** -len(decimals) * scale
        # Degrees may be a level on either side of zero, or a difference.
        wanted = (offset + size, offset - size, size, -size)
        if not any((np.abs(known - each) <= slack).any() for each in wanted):
            doubts.append(f"{figure[0]} is nowhere in the record")
    return tuple(dict.fromkeys(doubts))


def _known(site: Site, seen: Observation, proposal: Proposal) -> Iterator[tuple[str | None, Any]]:
    """All that it was shown or gave, and the totals, means and differences that follow at once."""
    for point in SENSORS.values():
        if point.name in site.sensors:
            values = _with_totals(site, np.asarray(getattr(seen, point.field)), point.scope)
            yield point.quantity.unit, values
            if point.name == "branch_temperature":
                aims = seen.objective.target_k, seen.objective.ceiling_k, seen.limits.branch_trip_k
                yield "K", [*(values - aim for aim in aims)]
    yield "K", 60 * seen.branch_trend_k_per_s
    yield "W", [seen.cooling_power_w(site), *(notice.load_w for notice in seen.notices)]
    for point in ACTUATORS.values():
        held = getattr(seen.command, point.field)
        for source in (proposal, seen.advice, seen.command, seen.baseline):
            if (given := getattr(source, point.field, None)) is not None:
                values = np.broadcast_to(np.asarray(given, float), np.shape(held))
                values = site.shares(values) if point.scope is Scope.BRANCH else values
                yield point.quantity.unit, _with_totals(site, values, point.scope)
                yield point.quantity.unit, _with_totals(site, values - held, point.scope)
                if point.scope is Scope.SITE:
                    yield "K", [values - seen.wet_bulb_k, values - seen.dry_bulb_k]
    for reason in proposal.reasons:
        yield ACTUATORS[reason.actuator].quantity.unit, [reason.move, reason.limit]
        sensor = SENSORS.get(reason.point or "branch_power")
        yield sensor.quantity.unit if sensor else None, [reason.change, reason.limit]
    advised = seen.advice.details if seen.advice else {}
    yield from _by_key([seen.limits.model_dump(), dict(seen.objective), proposal.details, advised])


def _with_totals(site: Site, values: Floats, scope: Scope) -> Floats:
    parts = [values, values.sum(), values.mean()]
    if scope is Scope.BRANCH:
        parts += [site.sum_by_cdu(values), site.mean_by_cdu(values)]
    return np.concatenate(parts, axis=None)


def _by_key(tables: list[Any]) -> Iterator[tuple[str, Floats]]:
    """The numbers under keys that end in a unit, such as `saved_w`."""
    pending = [("", table) for table in tables]
    for _, (key, value) in zip(range(_MOST_DETAILS), pending, strict=False):
        suffix = key.rpartition("_")[2]
        if isinstance(value, Mapping):
            pending += [(str(name), item) for name, item in value.items()]
        elif isinstance(value, list | tuple) and not all(isinstance(v, int | float) for v in value):
            pending += [(key, item) for item in value]
        elif unit := _UNITS.get(_SPELLINGS.get(suffix, suffix)):
            numbers = np.asarray(value)
            if numbers.dtype.kind in "fiu":
                yield unit[0], numbers * unit[1] + unit[2]

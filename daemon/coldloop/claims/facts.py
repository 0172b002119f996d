"""What a text is checked against, and how one value, or a pool of them, is picked from it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from coldloop.claims.lexicon import UNITS, Unit
from coldloop.claims.places import Names, Place
from coldloop.config.rules import Limits, Objective
from coldloop.signals import Measurements, Setpoints
from coldloop.site import ACTUATORS, Bools, Floats

#: One quantity's values by role: now, before, asked, measured, baseline and rate, and for a span
#: also low, high and mean. Each is one value for the site, for each CDU, or for each branch.
Series = Mapping[str, Floats]

_READ = {
    "branch": "branch_temperature_k",
    "load": "branch_power_w",
    "wet_bulb": "wet_bulb_k",
    "dew_point": "dew_point_k",
    "fan": "fan_power_w",
    "pump": "pump_power_w",
}
_MEASURED = {"supply": "supply_temperature_k", "tower": "tower_temperature_k"}
_MOST_DETAILS = 64


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    names: Names
    limits: Limits
    objective: Objective
    series: Callable[[str], Series]
    #: Whether an event took place, as one flag, or one for each CDU or branch. None if unknown.
    happened: Callable[[str], Bools | None]
    #: Further numbers that may be cited, each with its dimension.
    cited: Callable[[], Iterator[tuple[str, Floats]]]
    #: True for a record, which is all that its writer was told: what it lacks is invented.
    #: A controller may know more than it was shown, so only what is contradicted counts.
    complete: bool
    #: The words of the record's own alarms and faults.
    words: frozenset[str] = frozenset()
    #: When the record starts and ends, in seconds since the Unix epoch.
    times: tuple[float, float] | None = None

    def mark(self, quantity: str) -> float | None:
        return {
            "target": self.objective.target_k,
            "ceiling": self.objective.ceiling_k,
            "trip": self.limits.branch_trip_k,
        }.get(quantity)

    def bounds(self, quantity: str) -> tuple[float, ...]:
        """The limits that a quantity is held to."""
        limits = self.limits
        release_k = limits.branch_trip_k - limits.trip_hysteresis_k
        return {
            "supply": limits.supply_k,
            "dp": limits.dp_kpa,
            "tower": limits.tower_k,
            "branch": (limits.branch_trip_k, self.objective.ceiling_k, release_k),
        }.get(quantity, ())

    def slew(self, quantity: str) -> float | None:
        return {
            "supply": self.limits.supply_slew_k_per_s,
            "dp": self.limits.dp_slew_kpa_per_s,
            "tower": self.limits.tower_slew_k_per_s,
            "valve": self.limits.valve_slew_per_s,
        }.get(quantity)

    def view(self, quantity: str, values: Floats, place: Place, pool: str = "") -> Floats:
        """A row for each spot, holding what a text may mean by it: the named pool, or else its
        members, with the largest and the mean of temperatures, or the sum of loads. The pool "each"
        is the members alone, and "any" is the others alone."""
        rows = self.names.rows(values, place)
        if rows.shape[1] == 1 or pool == "each":
            return rows
        if pool in ("max", "min"):
            extreme = np.fmax if pool == "max" else np.fmin
            return np.asarray(extreme.reduce(rows, axis=1, keepdims=True))
        if not pool and quantity not in ("branch", "load"):
            return rows
        total = np.add.reduce(rows, axis=1, keepdims=True)
        mean = total / rows.shape[1]
        if np.isnan(total).any():
            total = np.nansum(rows, axis=1, keepdims=True)
            mean = total / np.isfinite(rows).sum(axis=1, keepdims=True)
        if pool == "mean":
            return np.asarray(mean)
        if pool == "sum" and quantity == "load":
            return np.asarray(total)
        pools = [np.fmax.reduce(rows, axis=1, keepdims=True), total if quantity == "load" else mean]
        return np.concatenate(pools if pool == "any" else [rows, *pools], axis=1)


def series_of(
    quantity: str, measured: Measurements, setpoints: Mapping[str, Setpoints]
) -> dict[str, Floats]:
    """A quantity's values in one tick. `setpoints` holds them by role."""
    if quantity in _READ:
        return {"now": np.asarray(getattr(measured, _READ[quantity]))}
    if quantity == "cooling":
        return {"now": np.asarray(measured.fan_power_w + measured.pump_power_w)}
    if quantity == "approach":
        tower = series_of("tower", measured, setpoints)
        return {role: np.asarray(value - measured.wet_bulb_k) for role, value in tower.items()}
    if quantity not in ACTUATORS:
        return {}
    series = {role: np.asarray(getattr(s, ACTUATORS[quantity])) for role, s in setpoints.items()}
    if quantity in _MEASURED:
        series["measured"] = np.asarray(getattr(measured, _MEASURED[quantity]))
    return series


def numbers_in(details: Mapping[str, Any], depth: int = 2) -> Iterator[tuple[str, Floats]]:
    """A proposal's details that are numbers, each with the dimension that its key ends in."""
    for (key, value), _ in zip(details.items(), range(_MOST_DETAILS), strict=False):
        if isinstance(value, Mapping) and depth:
            yield from numbers_in(value, depth - 1)
            continue
        first = value[0] if isinstance(value, list | tuple) and value else value
        if isinstance(first, int | float | np.number | np.ndarray):
            try:
                values = np.asarray(value, dtype=float)
            except (TypeError, ValueError):
                continue
            name = str(key)
            unit = UNITS.get(name.rpartition("_")[2], Unit("1"))
            kind = "K/s" if name.endswith("_k_per_s") else unit.dimension
            yield ("goal" if name.startswith("goal") else kind), values * unit.scale + unit.offset

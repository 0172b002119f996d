"""What one decision may move, how far, and under which ceilings."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coldloop import Bools, Floats, Observation, Setpoints, Site
from coldloop_plugins.predictive.estimator import Estimator
from coldloop_plugins.predictive.learning import OFFSET

_TRIP_MARGIN_K = 1.0


@dataclass(frozen=True)
class Scope:
    """A setpoint that is not ours to move has the same `low` and `high`."""

    low: Setpoints
    high: Setpoints
    #: The CDUs that are planned for, and those that are in service.
    planned: Bools
    serving: Bools
    #: For each branch, and for any chip (NaN with none).
    ceiling_k: Floats
    chip_ceiling_k: float

    @classmethod
    def of(cls, seen: Observation, model: Estimator) -> Self:
        """As if nobody held anything."""
        site, limits, now = model.site, seen.limits, model.readings.now
        bounds, offered = limits.of(site), site.actuators
        dry_k = np.fmax(bounds.supply_k[0], seen.dew_point_k + limits.dew_point_margin_k)
        supply_k = np.minimum(dry_k, bounds.supply_k[1]), bounds.supply_k[1]
        ends = (
            supply_k if "supply" in offered else (now.supply_set_k,) * 2,
            bounds.dp_kpa if "dp" in offered else (now.dp_kpa,) * 2,
            (now.valves,) * 2,
            np.array(limits.tower_k if "tower" in offered else (now.tower_k,) * 2),
        )
        low, high = (Setpoints(*each) for each in zip(*ends, strict=True))
        serving = seen.in_service
        planned = serving & ~(model.lost | model.readings.blind)
        ceiling_k = np.minimum(seen.objective.ceiling_k, bounds.branch_trip_k - _TRIP_MARGIN_K)
        chip_k = seen.objective.chip_ceiling_k if "chip_temperature" in site.sensors else None
        return cls(low, high, planned, serving, ceiling_k, chip_k or math.nan)

    def holding(self, held: Setpoints) -> Self:
        """With the setpoints that are not NaN kept where they are."""
        return replace(self, low=held.over(self.low), high=held.over(self.high))

    def theirs(self, held: Setpoints | None, site: Site) -> Bools:
        """The CDUs of which others hold every setpoint."""
        if held is None or not site.actuators & {"supply", "dp"}:
            return np.zeros(site.n_cdus, bool)
        pairs = ("supply", held.supply_k), ("dp", held.dp_kpa)
        free = [np.isnan(values) for name, values in pairs if name in site.actuators]
        result: Bools = ~np.any(free, axis=0)
        return result

    def within(self, asked: Setpoints) -> Setpoints:
        ends = zip(asked.arrays(), self.low.arrays(), self.high.arrays(), strict=True)
        bounded = (np.asarray(np.fmin(np.fmax(each, low), high)) for each, low, high in ends)
        return replace(Setpoints(*bounded), valves=asked.valves)

    def room_k(self, model: Estimator, rise_k: Floats, chip_k: Floats, margin_k: float) -> Floats:
        """The warmest supply at which such rises keep both ceilings, for all that is not known."""
        site, branches, chips = model.site, model.branches, model.chips
        over_k = rise_k + (branches[OFFSET] - self.ceiling_k) + branches.spread(rise_k)
        if not math.isnan(self.chip_ceiling_k):
            doubt_k = chips.spread(chip_k)
            over_k = np.maximum(over_k, chip_k + (chips[OFFSET] - self.chip_ceiling_k) + doubt_k)
        return -site.max_by_cdu(over_k) - (margin_k + model.error_k)

"""Frontier's hall in the first form that the twin took, where each number is one CDU's share."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from coldloop.model.file import frontier
from coldloop.model.hall import GROUPS, NUMBERS, Hall, Value, checked
from coldloop.points import Scope
from coldloop.site import Site

_ONE = frontier(Site.uniform(1))
_KPA = float(_ONE.rated_dp_kpa)

#: Identical cabinets in parallel. A branch's power is that of one cabinet.
CABINETS_PER_CDU = _ONE.cabinets

# The two that are given for each kPa: their names in a Hall, and what they are multiplied by.
_BY_KPA = {
    "flow_kg_per_s_kpa": ("flow_kg_per_s", _KPA),
    "cdu_pump_w_per_kpa2": ("cdu_pump_w", _KPA**2),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Parameters:
    """Each is a number, or an array of the batch's shape. docs/twin.md gives their sources."""

    exchanger_w_per_k: Value = _ONE.exchanger_w_per_k
    primary_kg_per_s: Value = _ONE.primary_kg_per_s
    tower_kg_per_s: Value = _ONE.tower_kg_per_s
    plant_pump_w: Value = _ONE.plant_pump_w
    cdu_pump_w_per_kpa2: Value = _ONE.cdu_pump_w / _KPA**2
    shared_heat: Value = _ONE.shared_heat
    flow_kg_per_s_kpa: Value = _ONE.flow_kg_per_s / _KPA
    fan_w: Value = _ONE.fan_w
    tower_design_kg_per_s: Value = _ONE.tower_design_kg_per_s
    tower_air: Value = _ONE.tower_air
    cabinet_kg: Value = _ONE.cabinet_kg
    pump_lag_s: Value = _ONE.pump_lag_s
    valve_lag_s: Value = _ONE.valve_lag_s
    fan_lag_s: Value = _ONE.fan_lag_s
    plant_exchanger_w_per_k: Value = _ONE.plant_exchanger_w_per_k
    supply_kg: Value = _ONE.supply_kg
    loop_kg: Value = _ONE.loop_kg
    basin_kg: Value = _ONE.basin_kg

    def scaled(self, factors: Mapping[str, ArrayLike]) -> Self:
        """A plant that differs from this one, by factors on groups or on single parameters."""
        own = {_BY_KPA.get(f.name, (f.name,))[0]: f.name for f in fields(self)}
        scaled = self
        for name, given in factors.items():
            factor = checked(name, given, [*GROUPS, *own])
            keys = (own[key] for key in GROUPS.get(name, (name,)) if key in own)
            scaled = replace(scaled, **{key: getattr(scaled, key) * factor for key in keys})
        return scaled

    def hall(self, site: Site) -> Hall:
        numbers = {}
        for each in fields(self):
            name, unit = _BY_KPA.get(each.name, (each.name, 1.0))
            value, number = getattr(self, each.name) * unit, NUMBERS[name]
            if number.scope is Scope.SITE:
                numbers[name] = value * site.n_cdus**number.grows
            else:
                numbers[name] = value[..., None] if np.ndim(value) else value
        return replace(frontier(site), **numbers)


def nominal_power_w(site: Site) -> float:
    """What the energy score divides by on Frontier: 328,108 W at five CDUs."""
    return _ONE.nominal_power_w * site.n_cdus

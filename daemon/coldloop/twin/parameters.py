"""The twin's numbers. Each is one CDU's share, so the central plant grows with the site."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from coldloop.errors import InputError
from coldloop.site import Floats, Site

#: Identical cabinets in parallel. A branch's power is that of one cabinet.
CABINETS_PER_CDU = 3
WATER_J_PER_KG_K = 4180.0

# The Frontier FMU has five CDUs and two tower cells.
_CELLS_PER_CDU = 2 / 5
_CELL_FAN_W = 82_027.0

Value = float | Floats

#: Names that scale several parameters at once.
GROUPS = {
    "exchanger": ("exchanger_w_per_k", "primary_kg_per_s"),
    "tower": ("tower_air",),
    "lags": (
        "cabinet_kg",
        "supply_kg",
        "loop_kg",
        "basin_kg",
        "pump_lag_s",
        "valve_lag_s",
        "fan_lag_s",
    ),
    "flow": ("flow_kg_per_s_kpa",),
    "fans": ("fan_w",),
    "pumps": ("plant_pump_w", "cdu_pump_w_per_kpa2"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Parameters:
    """Each is a number, or an array of the batch's shape. docs/twin.md gives their sources."""

    # Fitted by benchmarks/twin_fit.py.
    exchanger_w_per_k: Value = 834e3
    primary_kg_per_s: Value = 12.01
    tower_kg_per_s: Value = 15.43
    plant_pump_w: Value = 9956.0
    cdu_pump_w_per_kpa2: Value = 4.638
    #: The part of a branch's heat that spreads through the cabinet, evenly over its branches.
    shared_heat: Value = 0.229

    # Published for the Frontier model.
    flow_kg_per_s_kpa: Value = 12.26 / 27.5
    fan_w: Value = _CELLS_PER_CDU * _CELL_FAN_W
    tower_design_kg_per_s: Value = _CELLS_PER_CDU * 55.0
    #: Air flow at full fan speed, over the design's.
    tower_air: Value = 1.0
    cabinet_kg: Value = 80.0
    pump_lag_s: Value = 1040.0
    valve_lag_s: Value = 318.0
    fan_lag_s: Value = 60.0

    # Assumed: the logged runs say nothing of them.
    plant_exchanger_w_per_k: Value = 600e3
    #: The exchanger's secondary side and the pipes to the cabinets.
    supply_kg: Value = 250.0
    #: Each leg of the hot-water loop.
    loop_kg: Value = 1000.0
    basin_kg: Value = 1500.0

    def scaled(self, factors: Mapping[str, ArrayLike]) -> Self:
        """A plant that differs from this one, by factors on groups or on single parameters."""
        known = GROUPS | {each.name: (each.name,) for each in fields(self)}
        scaled = self
        for name, given in factors.items():
            if name not in known:
                raise InputError(
                    f"plant.mismatch: the twin has no parameter {name!r}. "
                    f"Use one of {', '.join(known)}."
                )
            factor = np.asarray(given, dtype=float)
            if not ((factor >= 0.1) & (factor <= 10)).all():
                raise InputError(
                    f"plant.mismatch.{name} = {factor} is not between 0.1 and 10. "
                    "Write a factor, such as 0.75 for a quarter less."
                )
            scaled = replace(scaled, **{key: getattr(scaled, key) * factor for key in known[name]})
        return scaled


def nominal_power_w(site: Site) -> float:
    """What the energy score divides by: twice the fans' rating, or 328,108 W at five CDUs."""
    return 2 * _CELLS_PER_CDU * _CELL_FAN_W * site.n_cdus

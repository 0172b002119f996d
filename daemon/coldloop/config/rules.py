"""The two tables that decide commands: what the guard enforces, and what controllers aim for."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field, StrictBool

from coldloop.config.table import (
    ChipKelvin,
    Kelvin,
    KelvinRange,
    NotNegative,
    Positive,
    Range,
    Table,
)
from coldloop.site import Floats, Site

_DP_SWEEP_S = 65.0


def _is_a_pressure(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] <= 0:
        raise ValueError("would let the pumps stop. Write a lower bound above 0.")
    if bounds[1] > 2000:
        raise ValueError("is over 2,000 kPa. Did you mean Pa? Divide by 1,000.")
    return bounds


def _dp_slew(limits: dict[str, Any]) -> float:
    low, high = limits.get("dp_kpa", (0.0, 0.0))
    return max(0.2, round(float(high - low) / _DP_SWEEP_S, 3))


PressureRange = Annotated[Range, AfterValidator(_is_a_pressure)]


class CduLimits(Table):
    """`[limits.cdu.NAME]`: where one CDU's limits differ from the site's."""

    supply_k: KelvinRange | None = None
    dp_kpa: PressureRange | None = None
    branch_trip_k: Kelvin | None = None


@dataclass(frozen=True, slots=True)
class Bounds:
    """The limits that may differ by CDU, as read-only arrays. A range is (lowest, highest)."""

    supply_k: tuple[Floats, Floats]
    dp_kpa: tuple[Floats, Floats]
    #: One for each branch.
    branch_trip_k: Floats


class Limits(Table):
    supply_k: KelvinRange = (293.15, 313.15)
    dp_kpa: PressureRange = (25.0, 38.0)
    tower_k: KelvinRange = (293.15, 313.15)
    supply_slew_k_per_s: Positive = 0.1
    #: By default, fast enough to cross `dp_kpa` in about a minute.
    dp_slew_kpa_per_s: Positive = Field(default_factory=_dp_slew)
    tower_slew_k_per_s: Positive = 0.1
    valve_slew_per_s: Positive = 0.02
    #: No branch's share falls below this fraction of an equal share.
    valve_floor: Annotated[Positive, Field(le=1)] = 0.5
    branch_trip_k: Kelvin = 323.15
    trip_hysteresis_k: Annotated[Positive, Field(le=20)] = 3.0
    dew_point_margin_k: Annotated[NotNegative, Field(le=20)] = 2.0
    #: With no branch temperature known for this long, a real plant goes back to its BMS.
    blind_s: Positive = 120.0
    #: About how far a temperature setpoint that goes up and down may travel in all.
    travel_k_per_h: Positive = 20.0
    #: Whether the CDUs' primary valves take minutes to open. By default, as the model says.
    slow_valves: StrictBool | None = None
    cdu: dict[str, CduLimits] = Field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.supply_k, self.dp_kpa, self.branch_trip_k))

    def of(self, site: Site) -> Bounds:
        """Each CDU's own limits. It is cheap to ask in every tick."""
        return _bounds(self, site)


@lru_cache(maxsize=8)
def _bounds(limits: Limits, site: Site) -> Bounds:
    def column(key: str) -> Floats:
        own = (getattr(limits.cdu.get(cdu), key, None) for cdu in site.cdus)
        values = np.array([value or getattr(limits, key) for value in own]).T.copy()
        values.flags.writeable = False
        return values

    supply_k, dp_kpa = column("supply_k"), column("dp_kpa")
    trip_k = site.per_branch(column("branch_trip_k"))
    trip_k.flags.writeable = False
    return Bounds((supply_k[0], supply_k[1]), (dp_kpa[0], dp_kpa[1]), trip_k)


class Objective(Table):
    #: "track": hold branches at `target_k`. "energy": the least power under `ceiling_k`.
    kind: Literal["track", "energy"] = "track"
    target_k: Kelvin = 303.15
    ceiling_k: Kelvin = 318.15
    #: For the hottest chip, where `chip_temperature` is mapped.
    chip_ceiling_k: ChipKelvin | None = None


class Tuning(Table):
    """`[controllers.baseline]`: the few numbers that an engineer would set on site."""

    #: How far under the ceiling it aims to keep the hottest branch.
    margin_k: NotNegative = 1.5
    #: The time in which an error of 1 K moves a temperature setpoint by 1 K.
    response_s: Positive = 240.0
    #: It acts on where a branch will be after this long, at its present trend.
    lookahead_s: NotNegative = 180.0
    #: The least rise over its supply that a branch is kept ready for. By default it is learned.
    reserve_k: NotNegative | None = None
    #: The range of the tower setpoint, over the wet bulb, or for want of one the dry bulb.
    approach_k: Range = (3.0, 12.0)

"""What flows through a tick. Values are SI, with the unit in the name; NaN means unknown."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from coldloop.config.rules import Limits, Objective
from coldloop.site import Bools, Floats, Site

ZERO_C_K = 273.15

#: Puts an event in the journal and the log: its kind, a sentence, and facts fit for JSON.
EventSink = Callable[[str, str, dict[str, Any]], None]

# The setpoints that the Frontier model ships with: where a run starts, for want of a read-back.
RESTING_SUPPLY_K = 301.15
RESTING_DP_KPA = 27.5
RESTING_APPROACH_K = 5.556


@dataclass(frozen=True, slots=True)
class Setpoints:
    """A value for every actuator. Any batch axes lead, so `tower_k` is 0-d without them."""

    supply_k: Floats
    dp_kpa: Floats
    valves: Floats
    tower_k: Floats

    def arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.supply_k, self.dp_kpa, self.valves, self.tower_k

    def within(self, limits: Limits) -> "Setpoints":
        """Brought into their ranges. One that is unknown goes to its lowest."""

        def held(value: Floats, low: float, high: float) -> Floats:
            return np.asarray(np.fmin(np.fmax(value, low), high))

        return Setpoints(
            held(self.supply_k, *limits.supply_k),
            held(self.dp_kpa, *limits.dp_kpa),
            self.valves,
            held(self.tower_k, *limits.tower_k),
        )

    @classmethod
    def resting(cls, site: Site, wet_bulb_k: ArrayLike) -> Self:
        tower_k = np.asarray(np.asarray(wet_bulb_k, dtype=float) + RESTING_APPROACH_K)
        batch = tower_k.shape
        return cls(
            np.full((*batch, site.n_cdus), RESTING_SUPPLY_K),
            np.full((*batch, site.n_cdus), RESTING_DP_KPA),
            np.tile(site.equal_shares, (*batch, 1)),
            tower_k,
        )


@dataclass(frozen=True, slots=True)
class Command(Setpoints):
    """Setpoints that have passed the guard. Only the guard makes one."""


@dataclass(frozen=True, slots=True)
class Alarm:
    """A condition that needs a person. It is repeated for as long as it lasts."""

    code: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Measurements:
    """What the sensors say. A value that is missing, stale, bad or not mapped is NaN."""

    branch_temperature_k: Floats
    branch_power_w: Floats
    supply_temperature_k: Floats
    wet_bulb_k: float = math.nan
    tower_temperature_k: float = math.nan
    fan_power_w: float = math.nan
    pump_power_w: float = math.nan
    dew_point_k: float = math.nan
    #: 1 for true, 0 for false.
    leak: float = math.nan
    enable: float = math.nan


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading(Measurements):
    """What a plant reports for one tick."""

    #: Setpoints that the plant holds in place of our last command, NaN where it holds ours.
    #: The next command moves on from these, which gives a start without a bump, and no wind-up.
    in_force: Setpoints | None = None
    #: False while commands do not reach the plant: in shadow mode, handed back, or cut off.
    in_control: bool = True
    #: True for a plant that has a BMS to go back to, so that a hand-back ends our control.
    has_bms: bool = False
    alarms: tuple[Alarm, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposal:
    """What a controller asks for. A scalar stands for every CDU; the rest is the baseline's."""

    supply_k: ArrayLike | None = None
    dp_kpa: ArrayLike | None = None
    #: Each branch's share of its CDU's flow. The guard scales each CDU's to sum to 1.
    valves: ArrayLike | None = None
    tower_k: ArrayLike | None = None
    #: True for each CDU that is left to the baseline, whatever the arrays hold for it.
    abstain: ArrayLike | None = None
    rationale: str = ""
    #: Anything else for the journal, or for a controller that this one advises: numbers, text,
    #: NumPy arrays, and lists and dicts of them.
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Observation(Measurements):
    """What a controller is shown: plausible measurements, and their context."""

    tick: int
    #: Seconds since the run began, real or simulated. Use this, never a clock of your own.
    time_s: float
    #: How fast each branch is warming, smoothed over about a minute.
    branch_trend_k_per_s: Floats
    #: The setpoints in force.
    command: Setpoints
    #: What the baseline would do now.
    baseline: Setpoints
    #: The CDUs that the guard has taken over.
    tripped: Bools
    #: The guard's rules that changed the last command.
    limited: tuple[str, ...]
    limits: Limits
    objective: Objective
    #: The latest unexpired proposal of this controller's advisor, with its arrays at full size.
    advice: Proposal | None = None
    advice_age_s: float = math.nan

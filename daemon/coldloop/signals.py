"""What flows through a tick. Values are SI, with the unit in the name; NaN means unknown."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from coldloop.alarms import Alarm
from coldloop.codes import Custody, Mode
from coldloop.config.rules import Limits, Objective
from coldloop.orders import Notice
from coldloop.points import COOLING_POWER, SENSORS, Scope
from coldloop.reasons import Reason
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

    def where(self, site: Site, cdus: Bools, others: "Setpoints") -> "Setpoints":
        """These on the flagged CDUs, and the others' on the rest. Any flag gives this tower."""
        masks = [cdus, cdus, site.per_branch(cdus), np.asarray(cdus.any(-1))]
        return Setpoints(*map(np.where, masks, self.arrays(), others.arrays()))

    def over(self, others: "Setpoints") -> "Setpoints":
        """These where they are known, and the others' where they are NaN."""
        pairs = zip(self.arrays(), others.arrays(), strict=True)
        return Setpoints(*(np.where(np.isfinite(mine), mine, theirs) for mine, theirs in pairs))

    @classmethod
    def unknown(cls, site: Site) -> Self:
        cdus = unknown(site.n_cdus)
        return cls(cdus, cdus, unknown(site.n_branches), unknown(1).reshape(()))

    @classmethod
    def starting(cls, site: Site, limits: Limits, wet_bulb_k: float) -> "Setpoints":
        """For want of a read-back: the resting ones, or the middle of a range that lacks them."""
        resting, bounds = cls.resting(site, wet_bulb_k), limits.of(site)
        supply_k, dp_kpa = (
            np.where((low <= value) & (value <= high), value, (low + high) / 2)
            for value, (low, high) in [
                (resting.supply_k, bounds.supply_k),
                (resting.dp_kpa, bounds.dp_kpa),
            ]
        )
        return Setpoints(supply_k, dp_kpa, resting.valves, resting.within(limits).tower_k)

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


@lru_cache(maxsize=16)
def unknown(size: int) -> Floats:
    """So many NaN, shared and read-only, so that a sensor that a site lacks costs nothing."""
    values = np.full(size, np.nan)
    values.flags.writeable = False
    return values


_ABSENT = np.empty(0)
_ARRAYS = [(p.field, p.scope is Scope.BRANCH) for p in SENSORS.values() if p.scope != Scope.SITE]


def _unmapped() -> Floats:
    return _ABSENT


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
    dry_bulb_k: float = math.nan
    chiller_power_w: float = math.nan
    #: Where this is mapped, `pump_power_w` is the other pumps.
    cdu_pump_power_w: Floats = field(default_factory=_unmapped)
    flow_l_per_s: Floats = field(default_factory=_unmapped)
    pressure_kpa: Floats = field(default_factory=_unmapped)
    #: How far open, from 0 to 1.
    primary_valve: Floats = field(default_factory=_unmapped)
    #: The hottest chip on each branch.
    chip_temperature_k: Floats = field(default_factory=_unmapped)
    running: Floats = field(default_factory=_unmapped)
    cdu_leak: Floats = field(default_factory=_unmapped)
    cdu_enable: Floats = field(default_factory=_unmapped)

    def __post_init__(self) -> None:
        """An array that was left out gets its full size."""
        sizes = np.size(self.supply_temperature_k), np.size(self.branch_temperature_k)
        for name, by_branch in _ARRAYS:
            if getattr(self, name) is _ABSENT:
                object.__setattr__(self, name, unknown(sizes[by_branch]))

    def cooling_power_w(self, site: Site) -> float:
        """Fans, all pumps and chillers. NaN if a meter that the site has is unknown, or if none."""
        meters = [getattr(self, SENSORS[n].field) for n in COOLING_POWER if n in site.sensors]
        return float(sum(map(np.sum, meters))) if meters else math.nan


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
    #: The plant's own reason why it is not in control of any CDU, such as shadow mode.
    custody: Custody = Custody.COLDLOOP
    #: The CDUs that have been taken over. None stands for `in_control` on all of them.
    taken: Bools | None = None
    #: The setpoints that the plant reports, whoever set them. NaN where it reports none.
    readback: Setpoints | None = None
    #: Setpoints that somebody has put in hand at the BMS, NaN for the others.
    in_hand: Setpoints | None = None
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
    #: True if it has itself kept room for a sudden job. If not, Coldloop does, without a model.
    keeps_reserve: bool = False
    #: Its own words, which are shown as such.
    rationale: str = ""
    #: Why, as data, the most important first. Coldloop makes the sentences.
    reasons: Sequence[Reason] = ()
    #: Alarms that stand for as long as this proposal does: `AlarmCode.DRIFT` or `OTHER`.
    alarms: Sequence[Alarm] = ()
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
    #: One for each CDU. Empty while all are in control.
    modes: tuple[Mode, ...] = ()
    #: Setpoints that will stay where they are, whatever is proposed, and NaN for the rest: those
    #: that an operator holds, and those of a CDU that is not in control. None if there are none.
    held: Setpoints | None = None
    #: The jobs that have been announced.
    notices: tuple[Notice, ...] = ()

    @property
    def in_service(self) -> Bools:
        """The CDUs that are not `out`, and so need the facility water."""
        if Mode.OUT not in self.modes:
            return np.ones(len(self.tripped), bool)
        return np.array([mode != Mode.OUT for mode in self.modes])

"""What a model is shown and what it answers, in SI units, before either is put into words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, Self

import numpy as np

import coldloop
from coldloop_plugins.llm.options import LlmOptions

Standing = Literal["above", "near", "below", "unknown"]

#: A CDU that moves by less than 0.2 K a minute is steady.
_STEADY_K_PER_S = 0.2 / 60
#: The range of a CDU's goal, about the target.
GOALS_K = (-5.0, 4.0)


@dataclass(frozen=True)
class Cdu:
    """None is unknown."""

    name: str
    temperatures_k: tuple[float | None, ...]
    powers_w: tuple[float | None, ...]
    trend_k_per_s: float | None
    supply_k: float
    dp_kpa: float

    @property
    def known_k(self) -> list[float]:
        return [value for value in self.temperatures_k if value is not None]

    @property
    def trend(self) -> str:
        if self.trend_k_per_s is None:
            return "unknown"
        if abs(self.trend_k_per_s) < _STEADY_K_PER_S:
            return "steady"
        return "rising" if self.trend_k_per_s > 0 else "falling"


@dataclass(frozen=True)
class View:
    """One group of CDUs: the subject of one request."""

    cdus: tuple[Cdu, ...]
    wet_bulb_k: float | None
    tower_temperature_k: float | None


@dataclass(frozen=True)
class Setting:
    """What one CDU is to do. None is for an actuator that the site lacks."""

    goal_k: float
    supply_k: float | None
    dp_kpa: float | None
    valves: tuple[float, ...] | None


@dataclass(frozen=True)
class Action:
    cdus: tuple[Setting, ...]
    approach_k: float | None
    reasoning: str = ""


@dataclass(frozen=True)
class Frame:
    """All that stays the same from one request to the next."""

    actuators: tuple[str, ...]
    #: True where the aim is the least power under a ceiling.
    saving: bool
    target_k: float
    band_k: float
    supply_k: tuple[float, float]
    dp_kpa: tuple[float, float]
    approach_k: tuple[float, float]
    valve_floor: float

    @classmethod
    def of(
        cls,
        site: coldloop.Site,
        limits: coldloop.Limits,
        objective: coldloop.Objective,
        options: LlmOptions,
    ) -> Self:
        saving = objective.kind == "energy"
        return cls(
            tuple(sorted(site.actuators)),
            saving,
            objective.ceiling_k - options.band_k if saving else objective.target_k,
            options.band_k,
            limits.supply_k,
            limits.dp_kpa,
            options.approach_k,
            limits.valve_floor,
        )

    def level_k(self, temperatures_k: Sequence[float]) -> float:
        """The temperature that is held to the target."""
        return max(temperatures_k) if self.saving else fmean(temperatures_k)

    def standing(self, temperatures_k: Sequence[float]) -> Standing:
        if not temperatures_k:
            return "unknown"
        excess_k = self.level_k(temperatures_k) - self.target_k
        if excess_k > self.band_k:
            return "above"
        # Cool branches beside a hot one are no reason to cool less.
        all_cool = max(temperatures_k) <= self.target_k + self.band_k
        return "below" if excess_k < -self.band_k and all_cool else "near"


def groups(site: coldloop.Site, size: int) -> list[range]:
    return [range(first, min(first + size, site.n_cdus)) for first in range(0, site.n_cdus, size)]


def branches(site: coldloop.Site, cdu: int) -> slice:
    first = site.first_branch[cdu]
    return slice(first, first + site.branch_counts[cdu])


def view(site: coldloop.Site, observation: coldloop.Observation, group: range) -> View:
    cdus = []
    for cdu in group:
        at = branches(site, cdu)
        trends = observation.branch_trend_k_per_s[at]
        trends = trends[np.isfinite(trends)]
        cdus.append(
            Cdu(
                site.cdus[cdu],
                tuple(map(_known, observation.branch_temperature_k[at])),
                tuple(map(_known, observation.branch_power_w[at])),
                float(trends.mean()) if trends.size else None,
                float(observation.command.supply_k[cdu]),
                float(observation.command.dp_kpa[cdu]),
            )
        )
    return View(
        tuple(cdus), _known(observation.wet_bulb_k), _known(observation.tower_temperature_k)
    )


def _known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None

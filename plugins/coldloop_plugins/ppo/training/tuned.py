"""The `tuned` recipe: PPO learns corrections to a heat balance, from features of any CDU's size.

A CDU's goal is the mean branch temperature to hold when tracking, and the peak to stay under when
saving energy. The cabinet's reward is the objective itself, so the best goal is known: the meta
policy passes the target or the ceiling down, and learns the tower. Goals are scattered in
training, so that the cabinet policy also follows those of an advisor.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from coldloop.config.settings import Settings
from coldloop.model import Origin, hall_of
from coldloop.signals import ZERO_C_K
from coldloop.site import Floats
from coldloop_plugins.ppo.contract import Sizes
from coldloop_plugins.ppo.training.hall import Halls
from coldloop_plugins.ppo.training.recipe import Inputs, corrections, features
from coldloop_plugins.ppo.training.scores import (
    PER_K,
    PER_NOMINAL,
    UNDER_TRIP_K,
    heat_cost,
    power_share,
    pump_share,
)

#: One cabinet at Frontier's warm-weather peak, and how far that warms the water.
_FULL_LOAD_W, _FULL_RISE_K = 200e3, 12.0
#: The part of the way to its new value that supply and pressure go in one step.
_EASE = 0.4


@dataclass(frozen=True)
class _Cdus:
    """What both policies know of each CDU, as [halls, CDUs]."""

    mean_k: Tensor
    peak_k: Tensor
    rise_k: Tensor
    trend_k_per_min: Tensor
    load: Tensor
    #: The busiest branch's load, over the CDU's mean.
    skew: Tensor
    pumping: Tensor


def _mean(x: Inputs, values: Tensor) -> Tensor:
    return (values * x["branch_present"]).sum(-1) / x["branch_present"].sum(-1)


def _relative_load(x: Inputs) -> Tensor:
    """Each branch's load over its CDU's mean. The watt keeps it at 1 in an idle CDU."""
    power_w = x["branch_power_w"] + 1.0
    return power_w / _mean(x, power_w)[..., None]


def _dp_range(x: Inputs) -> tuple[Tensor, Tensor]:
    return x["dp_min_kpa"][:, None], (x["dp_max_kpa"] - x["dp_min_kpa"])[:, None]


def _cdus(x: Inputs, full_load_w: float) -> _Cdus:
    mean_k, (least_kpa, span_kpa) = _mean(x, x["branch_temperature_k"]), _dp_range(x)
    return _Cdus(
        mean_k=mean_k,
        peak_k=x["branch_temperature_k"].amax(-1),
        rise_k=(mean_k - x["supply_temperature_k"]).clamp(min=0.0),
        trend_k_per_min=60 * _mean(x, x["branch_trend_k_per_s"]),
        load=(x["branch_power_w"] * x["branch_present"]).sum(-1) / full_load_w,
        skew=_relative_load(x).amax(-1),
        pumping=(x["dp_in_force_kpa"] - least_kpa) / (span_kpa + 1e-3),
    )


def _smooth_max(one: Tensor, other: Tensor) -> Tensor:
    return (one + other + ((one - other) ** 2 + 1.0).sqrt()) / 2


class Tuned:
    name = "tuned"
    any_branches = varied = True
    sizes: Sizes | None = None
    scenarios, copies = 24, 4
    batch_steps, episode_steps = 96 * 120, 360

    def __init__(self, settings: Settings) -> None:
        self.objective, self._aims = settings.objective.kind, settings.objective
        self._saving = self.objective == "energy"
        hall, site = hall_of(settings), settings.layout
        air = "dry_bulb" if {"wet_bulb", "dry_bulb"} & site.sensors == {"dry_bulb"} else "wet_bulb"
        self.sensors = frozenset({"branch_temperature", "branch_power", "supply_temperature", air})
        self._air, self._full_load_w = f"{air}_k", _FULL_LOAD_W
        #: The room that it keeps under a ceiling is for one of Frontier's jobs.
        self.keeps_reserve = self._saving and hall.origin is Origin.FRONTIER
        if hall.origin is not Origin.FRONTIER:
            self._full_load_w = float(site.sum_by_cdu(hall.full_load_w).mean())
        self.actuators: tuple[Literal["supply", "dp", "valve", "tower"], ...] = (
            ("tower",) if self._saving else ("supply",)
        )
        if self._saving:
            # With the settings for tracking, the policy passes the ceiling or saves less.
            self.scenarios *= 2
            self.meta = corrections(2, 576, gamma=0.92, gae=0.97, epochs=4, log_std=-0.9)
            self.cabinet = corrections(4, 3600, gamma=0.98, gae=0.97, epochs=2, log_std=-0.7)
        else:
            # Over less than half an hour, the pumps show their cost and not yet their cooling.
            self.meta = corrections(2, 576, gamma=0.92, gae=0.98, epochs=8, log_std=-1.2)
            self.cabinet = corrections(4, 3600, gamma=0.99, gae=0.98, epochs=3, log_std=-1.4)

    def begin(self, halls: Halls, random: np.random.Generator) -> Floats:
        copies = halls.plants.copies
        scenarios = halls.plants.count // copies

        def around(aim_k: float, below_k: float, above_k: float) -> Floats:
            aims_k = aim_k + random.triangular(-below_k, 0, above_k, scenarios)
            return np.minimum(aims_k, halls.limits.branch_trip_k - UNDER_TRIP_K).repeat(copies)

        halls.target_k = around(self._aims.target_k, 7, 14)
        halls.ceiling_k = around(self._aims.ceiling_k + 1, 12, 5)
        scatter_k = random.normal(0, 1.5, (scenarios, halls.site.n_cdus))
        scatter_k *= random.random((scenarios, 1)) < 0.25
        return (-np.abs(scatter_k) if self._saving else scatter_k).repeat(copies, axis=0)

    def _aim_k(self, x: Inputs) -> Tensor:
        if self._saving:
            return torch.minimum(x["ceiling_k"], x["trip_k"] - UNDER_TRIP_K)
        return x["target_k"]

    def meta_features(self, x: Inputs) -> Tensor:
        cdus, aim_k, tower_k = _cdus(x, self._full_load_w), self._aim_k(x), x["tower_in_force_k"]
        peak_k, wet_bulb_k = cdus.peak_k.amax(-1), x[self._air]
        return features(
            (cdus.mean_k.mean(-1) - aim_k) / 5,
            (peak_k - aim_k) / 5,
            torch.tanh((peak_k - aim_k) / 2),
            torch.tanh((x["trip_k"] - peak_k) / 8) * 2 - 1,
            cdus.trend_k_per_min.mean(-1),
            cdus.load.mean(-1) * 2 - 1,
            cdus.load.amax(-1) * 2 - 1,
            cdus.rise_k.mean(-1) / 5 - 1,
            (cdus.peak_k - x["supply_temperature_k"]).amax(-1) / 5 - 1.5,
            cdus.pumping.mean(-1) * 2 - 1,
            (wet_bulb_k - ZERO_C_K - 20) / 8,
            (aim_k - wet_bulb_k) / 8 - (3 if self._saving else 1),
            (tower_k - wet_bulb_k) / 6 - 1,
            (x["supply_temperature_k"].amin(-1) - tower_k) / 3,
        )

    def meta_outputs(self, x: Inputs, action: Tensor) -> tuple[Tensor, Tensor]:
        """The tower is as warm as the goals allow, but no nearer the wet bulb than pays."""
        cdus, aim_k = _cdus(x, self._full_load_w), self._aim_k(x)
        if self._saving:
            # An idle hall keeps most of the room that a full one needs: a job outruns the tower.
            needed_k = (cdus.peak_k - x["supply_temperature_k"]).amax(-1)
            needed_k = _smooth_max(needed_k, torch.full_like(needed_k, _FULL_RISE_K)) + 2.5
        else:
            needed_k = 1.2 * cdus.rise_k.amax(-1) + 1.0
        warmest_k = aim_k - needed_k + 2.0 * action[:, 0]
        least_k = (1.5 + 2.5 * cdus.load.mean(-1).clamp(max=2.0)) * torch.exp(0.4 * action[:, 1])
        tower_k = _smooth_max(warmest_k, x[self._air] + least_k)
        return aim_k[:, None].expand_as(cdus.mean_k), tower_k

    def cabinet_features(self, x: Inputs) -> Tensor:
        cdus, goal_k, supply_k = _cdus(x, self._full_load_w), x["goal_k"], x["supply_temperature_k"]
        error_k = (cdus.peak_k if self._saving else cdus.mean_k) - goal_k
        return features(
            error_k / 5,
            torch.tanh(error_k / (2.0 if self._saving else 1.0)),
            (cdus.peak_k - cdus.mean_k) / 2,
            torch.tanh((x["trip_k"][:, None] - cdus.peak_k) / 8) * 2 - 1,
            cdus.trend_k_per_min,
            cdus.load * 2 - 1,
            cdus.skew - 1.5,
            cdus.rise_k / 5 - 1,
            cdus.pumping * 2 - 1,
            (supply_k - x["supply_in_force_k"]) / 4,
            (goal_k - x["tower_in_force_k"][:, None] - cdus.rise_k) / 5,
            (x["tower_in_force_k"] - x[self._air])[:, None].expand_as(goal_k) / 6 - 1,
        )

    def cabinet_outputs(self, x: Inputs, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        cdus, (least_kpa, span_kpa) = _cdus(x, self._full_load_w), _dp_range(x)
        if self._saving:
            # The tower sets the cost, so a supply as cold as it gives is a reserve for nothing.
            supply_k = torch.minimum(
                x["tower_in_force_k"][:, None], x["goal_k"] - 1.5 * cdus.rise_k
            )
            pumping = 0.3 + 0.15 * (cdus.peak_k - x["goal_k"]).clamp(-3.0, 3.0)
        else:
            error_k = (cdus.mean_k - x["goal_k"]).clamp(-2.0, 2.0)
            supply_k = x["goal_k"] - cdus.rise_k - error_k
            # More flow cools a CDU that is over its goal, and evens out branches that differ.
            pumping = 0.3 + 0.3 * error_k + 0.8 * (cdus.peak_k - cdus.mean_k).clamp(max=1.0)
        supply_k = supply_k + 1.5 * action[..., 0]
        dp_kpa = least_kpa + span_kpa * (pumping + 0.4 * action[..., 1]).clamp(0.0, 1.0)

        # Two gains serve any number of branches: one on load, one on being hotter than the rest.
        hotter_k = (x["branch_temperature_k"] - cdus.mean_k[..., None]).clamp(-5.0, 5.0)
        on_load = (1.0 + 0.3 * action[..., 2:3]) * torch.log(_relative_load(x) + 0.3)
        on_heat = 0.04 * (1.0 + action[..., 3:4]).clamp(0.0, 2.5) * hotter_k
        valves = torch.softmax(on_load + on_heat + 1e4 * (x["branch_present"] - 1), dim=-1)
        return (
            torch.lerp(x["supply_in_force_k"], supply_k, _EASE),
            torch.lerp(x["dp_in_force_kpa"], dp_kpa, _EASE),
            valves,
        )

    def rewards(self, halls: Halls, goals_k: Floats) -> tuple[Floats, Floats]:
        """The score ignores a deviation past 10 K. Here a little counts, lest the fans stop."""
        site, limits, now, was = halls.site, halls.limits, halls.command, halls.previous
        temperature_k = halls.true["branch_temperature_k"]
        peak_k, pump = site.max_by_cdu(temperature_k), pump_share(halls)
        if self._saving:
            heat = heat_cost(halls.over_k(goals_k) + 0.5)
            cost, hall_cost = pump + heat, power_share(halls, "cooling_power_w") + heat.max(-1)
        else:
            deviation_k = site.mean_by_cdu(np.abs(temperature_k - site.per_branch(goals_k)))
            deviation_k -= 0.85 * np.maximum(deviation_k - 10.0, 0.0)
            near_trip = np.maximum(peak_k - limits.branch_trip_k + 5.5, 0.0)
            near_trip *= np.minimum(0.6 * near_trip, 2.0)
            # The score leaves pumps out. A little of their cost keeps them from running in vain.
            cost = PER_K * (deviation_k + near_trip) + 0.05 * PER_NOMINAL * pump
            fans = power_share(halls, "fan_power_w") + power_share(halls, "chiller_power_w")
            hall_cost = cost.mean(-1) + PER_NOMINAL * fans
        travel = 0.004 * (now.supply_k - was.supply_k) ** 2
        travel += 0.0085 * ((now.dp_kpa - was.dp_kpa) / max(np.ptp(limits.dp_kpa), 1.0)) ** 2
        travel += 0.02 * site.mean_by_cdu(((now.valves - was.valves) / site.equal_shares) ** 2)
        tower_travel = 0.004 * (now.tower_k - was.tower_k) ** 2
        # Scaled so that returns are about 1, where the value networks start out.
        return -0.3 * (hall_cost + tower_travel), -0.1 * (cost + travel)

"""The steady-state bound: the best action within the guard's limits, for each step by itself.

Once the tower's temperature is chosen, the CDUs do not affect each other, and each has an answer
in closed form or nearly. That leaves one search along one line, for all steps at once.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from coldloop.config.settings import Settings
from coldloop.config.simulated import TwinSettings
from coldloop.signals import Setpoints
from coldloop.site import Floats, Site
from coldloop.study.metrics import efficiency, stability, weighted
from coldloop.study.plan import Plan
from coldloop.study.trace import Trace, plant_columns
from coldloop.twin import Outputs, Parameters, nominal_power_w, steady_state
from coldloop.twin.workload import open_workload

#: Branch values in one batch: enough to hide NumPy's overhead, and few enough to stay in cache.
_BATCH = 30_000
_GRID = 7
_HALVINGS = 9
#: What a kelvin over the cap costs, on a scale where the whole reward is 1.
_PENALTY_PER_K = 1e3
_INDIFFERENT_K = 1e-3
_TINY = 1e-9


def bound_trace(settings: Settings, plan: Plan, cap_k: float) -> Trace:
    """The scored steps of one episode, each at its best steady state."""
    site = settings.layout
    workload = open_workload(settings.workload, site)
    times_s: Floats = plan.step_s * np.arange(plan.length_s / plan.step_s - _TINY)
    times_s = times_s[times_s >= plan.unscored_s - _TINY]
    size = max(_BATCH // site.n_branches, 1)
    parts = []
    for first in range(0, len(times_s), size):
        power_w, wet_bulb_k = workload.sample(times_s[first : first + size])
        steps = Steps(settings, power_w, wet_bulb_k, cap_k)
        best = steps.best()
        parts.append(plant_columns(settings, steps.settle(best), power_w, wet_bulb_k, best))
    return {"time_s": times_s} | {n: np.concatenate([p[n] for p in parts]) for n in parts[0]}


class Steps:
    """A batch of steps, each with its load and weather. No branch should pass `cap_k`."""

    def __init__(
        self, settings: Settings, power_w: Floats, wet_bulb_k: Floats, cap_k: float
    ) -> None:
        assert isinstance(settings.plant, TwinSettings)
        self._site = site = settings.layout
        self._limits, self._objective, self._cap_k = settings.limits, settings.objective, cap_k
        self._nominal_w = nominal_power_w(site)
        self._floor = self._limits.valve_floor * site.equal_shares
        parameters = Parameters().scaled(settings.plant.mismatch)
        self.settle: Callable[[Setpoints], Outputs] = partial(
            steady_state, site, parameters, branch_power_w=power_w, wet_bulb_k=wet_bulb_k
        )
        self._coolest = Setpoints(
            np.full((len(power_w), site.n_cdus), self._limits.supply_k[0]),
            np.full((len(power_w), site.n_cdus), self._limits.dp_kpa[1]),
            np.broadcast_to(site.equal_shares, power_w.shape),
            np.full(len(power_w), self._limits.tower_k[0]),
        )
        coolest = self.settle(self._coolest)
        self._coolest_tower_k = np.minimum(coolest.tower_temperature_k, self._limits.tower_k[1])
        # A branch is warmer than its supply by heat / (share × pressure), with heat in K·kPa.
        rise_k = coolest.branch_temperature_k - site.per_branch(coolest.supply_temperature_k)
        self._heat = np.maximum(rise_k * site.equal_shares * self._limits.dp_kpa[1], _TINY)
        self._levelling = _fill(site, self._heat, self._floor, 1.0)
        self._least_rise = site.max_by_cdu(self._heat / self._levelling)

    def best(self) -> Setpoints:
        return self._track() if self._objective.kind == "track" else self._save_energy()

    def _best_tower(self, value: Callable[[Floats], Floats]) -> Floats:
        return _argmax(value, self._coolest_tower_k, self._limits.tower_k[1])

    def _track(self) -> Setpoints:
        """The most weighted reward. It does not count the pumps, so they run flat out, except
        where their least does as well."""
        site, (low_kpa, high_kpa) = self._site, self._limits.dp_kpa
        fast = self._ideal_supply(high_kpa)

        def reward(tower_k: Floats) -> Floats:
            plant = self.settle(replace(fast, tower_k=tower_k))
            _, deviation_k, over_k = self._nearest(plant.supply_temperature_k, high_kpa)
            stable = stability(deviation_k.sum(-1) / site.n_branches)
            earned = weighted(stable, efficiency(plant.fan_power_w, self._nominal_w))
            return np.asarray(earned - _PENALTY_PER_K * over_k.max(-1))

        tower_k = self._best_tower(reward)

        def complete(asked: Setpoints, dp_kpa: float) -> tuple[Setpoints, Floats]:
            asked = replace(asked, tower_k=tower_k)
            supply_k = self.settle(asked).supply_temperature_k
            valves, deviation_k, over_k = self._nearest(supply_k, dp_kpa)
            return replace(asked, valves=valves), deviation_k + over_k / _TINY

        fast, fast_cost = complete(fast, high_kpa)
        slow, slow_cost = complete(self._ideal_supply(low_kpa), low_kpa)
        eased = slow_cost <= fast_cost + _INDIFFERENT_K
        return Setpoints(
            np.where(eased, slow.supply_k, fast.supply_k),
            np.where(eased, slow.dp_kpa, fast.dp_kpa),
            np.where(site.per_branch(eased), slow.valves, fast.valves),
            tower_k,
        )

    def _ideal_supply(self, dp_kpa: float) -> Setpoints:
        """Deviation has one minimum in the supply, so the nearest that the plant gets is best."""
        low_k, high_k = self._limits.supply_k
        target_k, least_rise_k = self._objective.target_k, self._least_rise / dp_kpa
        # The first puts the hottest branch on target. Warmer helps where the floor overcools.
        level_k = min(self._cap_k, target_k) - least_rise_k
        warmest_k = np.minimum(self._cap_k - least_rise_k, target_k)
        supply_k = _argmax(
            lambda supply_k: -self._nearest(supply_k, dp_kpa)[1],
            np.clip(level_k, low_k, high_k),
            np.clip(warmest_k, low_k, high_k),
            grid=3,
        )
        return replace(self._coolest, supply_k=supply_k, dp_kpa=np.full(supply_k.shape, dp_kpa))

    def _nearest(self, supply_k: Floats, dp_kpa: float) -> tuple[Floats, Floats, Floats]:
        """The valves that bring branches nearest the target; then, for each CDU, the sum of its
        deviations and how far it must pass the cap."""
        site, heat = self._site, self._heat / dp_kpa
        least_rise_k = self._least_rise / dp_kpa
        room_k = np.maximum(self._cap_k - supply_k, least_rise_k)
        to_target_k = site.per_branch(self._objective.target_k - supply_k)
        least = np.maximum(self._floor, heat / site.per_branch(room_k))
        enough = np.maximum(least, heat / np.maximum(to_target_k, _TINY**2))
        # The sum of heat / share is least where shares go by the root of the heat.
        valves = _fill(site, np.sqrt(heat), least, enough)
        spare = site.per_branch(1 - site.sum_by_cdu(valves))
        if spare.max() > _TINY:
            # Flow that nobody needs overcools least if one branch takes it all.
            harm = heat / valves - heat / (valves + spare) + _TINY * np.arange(site.n_branches)
            valves = valves + spare * (-harm == site.per_branch(site.max_by_cdu(-harm)))
        deviation_k = site.sum_by_cdu(np.abs(heat / valves - to_target_k))
        return valves, deviation_k, np.maximum(supply_k + least_rise_k - self._cap_k, 0.0)

    def _save_energy(self) -> Setpoints:
        """The least power in fans and pumps: the coldest supply, and level temperatures."""

        def saving(tower_k: Floats) -> Floats:
            plant = self.settle(self._least_pressure(tower_k))
            over_k = np.maximum(plant.branch_temperature_k.max(-1) - self._cap_k - 1e-3, 0.0)
            power_w = plant.fan_power_w + plant.pump_power_w
            return np.asarray(-power_w / self._nominal_w - _PENALTY_PER_K * over_k)

        return self._least_pressure(self._best_tower(saving))

    def _least_pressure(self, tower_k: Floats) -> Setpoints:
        """A CDU's peak is almost linear in 1 / pressure, so the secant method needs two turns."""
        low_kpa, high_kpa = self._limits.dp_kpa
        asked = replace(self._coolest, valves=self._levelling, tower_k=tower_k)

        def over_k(inverse: Floats) -> Floats:
            plant = self.settle(replace(asked, dp_kpa=1 / inverse))
            return self._site.max_by_cdu(plant.branch_temperature_k) - self._cap_k

        before, inverse = 1 / asked.dp_kpa, np.full(asked.dp_kpa.shape, 1 / low_kpa)
        before_k = over_k(before)
        for _ in range(2):
            now_k = over_k(inverse)
            moved = np.abs(now_k - before_k) > _TINY
            step = now_k * (inverse - before) / np.where(moved, now_k - before_k, np.inf)
            before, before_k = inverse, now_k
            inverse = np.clip(inverse - step, 1 / high_kpa, 1 / low_kpa)
        return replace(asked, dp_kpa=np.clip(1 / inverse, low_kpa, high_kpa))


def _argmax(
    value: Callable[[Floats], Floats], low: Floats, high: ArrayLike, grid: int = _GRID
) -> Floats:
    """Where each element of `value` is largest: a coarse grid, then ever smaller steps."""
    best, best_value = low, value(low)

    def consider(*candidates: Floats) -> None:
        nonlocal best, best_value
        for candidate in candidates:
            found = value(candidate)
            best = np.where(found > best_value, candidate, best)
            best_value = np.fmax(found, best_value)

    step = (np.asarray(high) - low) / (grid - 1)
    consider(*(np.minimum(low + step * point, high) for point in range(1, grid)))
    for _ in range(_HALVINGS):
        step = step / 2
        consider(np.maximum(best - step, low), np.minimum(best + step, high))
    return best


def _fill(site: Site, weights: Floats, least: Floats, most: ArrayLike) -> Floats:
    """Shares in proportion to `weights`, as far as their bounds allow. They sum to 1 unless all
    are at their most. Each turn settles those beyond the bound that is the more overstepped."""
    free, shares = np.ones(weights.shape, dtype=bool), np.zeros(weights.shape)
    while True:
        left = 1 - site.sum_by_cdu(np.where(free, 0.0, shares))
        wanted = weights * site.per_branch(left / (site.sum_by_cdu(weights * free) + _TINY**4))
        shares = np.where(free, np.minimum(np.maximum(wanted, least), most), shares)
        excess = site.per_branch(site.sum_by_cdu(shares) - 1)
        settled = free & ((shares - wanted) * excess > _TINY**2)
        if not settled.any():
            return shares
        free &= ~settled

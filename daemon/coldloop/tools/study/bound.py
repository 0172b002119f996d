"""The steady-state bound: the best action within the guard's limits, for each step by itself.

Once the facility water is chosen, the CDUs affect each other only by the flow that they take, and
each has an answer in closed form or along one line. That leaves one more search along one line,
for all steps at once.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from coldloop.config.settings import Settings
from coldloop.model import Outputs, hall_of, steady_state
from coldloop.points import ACTUATORS
from coldloop.signals import Setpoints
from coldloop.site import Floats, Site, clip
from coldloop.tools.study.metrics import efficiency, stability, weighted
from coldloop.tools.study.plan import Plan
from coldloop.tools.study.trace import Trace, plant_columns, workload_of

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
    workload = workload_of(settings)
    times_s: Floats = plan.step_s * np.arange(plan.length_s / plan.step_s - _TINY)
    times_s = times_s[times_s >= plan.unscored_s - _TINY]
    size = max(_BATCH // settings.layout.n_branches, 1)
    parts = []
    for batch_s in np.split(times_s, range(size, len(times_s), size)):
        (power_w, wet_k), dry_k = workload.sample(batch_s), workload.dry_bulb_k(batch_s)
        steps = Steps(settings, power_w, wet_k, cap_k, dry_k)
        best = steps.best()
        parts.append(plant_columns(settings, steps.settle(best), power_w, wet_k, best, dry_k))
    return {"time_s": times_s} | {n: np.concatenate([p[n] for p in parts]) for n in parts[0]}


class Steps:
    """A batch of steps, each with its load and weather. No branch should pass `cap_k`."""

    def __init__(
        self,
        settings: Settings,
        power_w: Floats,
        wet_bulb_k: Floats,
        cap_k: float,
        dry_bulb_k: Floats | float = np.nan,
    ) -> None:
        self._site = site = settings.layout
        self._hall = hall = hall_of(settings).scaled(getattr(settings.plant, "mismatch", {}))
        self._objective, self._cap_k, self._power_w = settings.objective, cap_k, power_w
        self._chip_cap_k = settings.objective.chip_ceiling_k or np.nan
        self._air = air = hall.physics.plant.air(wet_bulb_k, dry_bulb_k)
        self.settle: Callable[[Setpoints], Outputs] = partial(
            steady_state,
            site,
            hall,
            branch_power_w=power_w,
            wet_bulb_k=wet_bulb_k,
            dry_bulb_k=dry_bulb_k,
        )
        usual, limits = hall.resting(air.sink_k), settings.limits

        def ends(name: str, given: tuple[ArrayLike, ArrayLike]) -> tuple[Floats, Floats]:
            held = getattr(usual, ACTUATORS[name].field)
            low, high = given if name in site.actuators else (held, held)
            return low + 0 * held, high + 0 * held

        self._supply_k = ends("supply", limits.of(site).supply_k)
        self._dp_kpa = ends("dp", limits.of(site).dp_kpa)
        self._tower_k = ends("tower", limits.tower_k)
        self._coolest = Setpoints(
            self._supply_k[0], self._dp_kpa[1], usual.valves, self._tower_k[0]
        )
        coolest_k = clip(self.settle(self._coolest).tower_temperature_k, *self._tower_k)
        self._tower_k = coolest_k, self._tower_k[1]

        # Valves are searched as shares of the flow. The least is that of one valve at its floor.
        self._valve_floor = limits.valve_floor * site.equal_shares
        self._law = site.per_branch(hall.valve_law * np.ones(site.n_cdus))
        others = np.maximum(site.per_branch(site.branch_counts) - 1, 1)
        natural, closed = hall.physics.natural, self._valve_floor**self._law
        opened = (1 - natural) * ((1 - self._valve_floor) / others) ** self._law
        shut = natural * closed / (natural * closed + opened)
        self._floor = np.minimum(shut, natural) if "valve" in site.actuators else natural
        self._heat_w = np.maximum(hall.physics.heat_w(power_w), _TINY)
        self._levelling = _fill(site, self._heat_w, self._floor, 1.0)
        self._level_w = site.max_by_cdu(self._heat_w / self._levelling)

    def best(self) -> Setpoints:
        return self._track() if self._objective.kind == "track" else self._save_energy()

    def _valves(self, shares: Floats) -> Floats:
        openings = self._site.shares((shares / self._hall.branch_flow) ** (1 / self._law))
        return self._site.lift(openings, self._valve_floor)

    def _track(self) -> Setpoints:
        """The most weighted reward. It does not count the pumps, so they run flat out, except
        where their least does as well."""
        site, nominal_w = self._site, self._hall.nominal_power_w
        slow, fast = map(self._ideal_supply, self._dp_kpa)

        def reward(tower_k: Floats) -> Floats:
            plant = self.settle(replace(fast, tower_k=tower_k))
            _, deviation_k, over_k = self._nearest(plant.supply_temperature_k, fast.dp_kpa)
            stable = stability(deviation_k.sum(-1) / site.n_branches)
            earned = weighted(stable, efficiency(plant.fan_power_w, nominal_w))
            return np.asarray(earned - _PENALTY_PER_K * over_k.max(-1))

        tower_k = _argmax(reward, *self._tower_k)

        def complete(asked: Setpoints) -> tuple[Setpoints, Floats]:
            asked = replace(asked, tower_k=tower_k)
            supply_k = self.settle(asked).supply_temperature_k
            shares, deviation_k, over_k = self._nearest(supply_k, asked.dp_kpa)
            return replace(asked, valves=self._valves(shares)), deviation_k + over_k / _TINY

        (fast, fast_cost), (slow, slow_cost) = complete(fast), complete(slow)
        eased = slow_cost <= fast_cost + _INDIFFERENT_K
        return Setpoints(
            np.where(eased, slow.supply_k, fast.supply_k),
            np.where(eased, slow.dp_kpa, fast.dp_kpa),
            np.where(site.per_branch(eased), slow.valves, fast.valves),
            tower_k,
        )

    def _ideal_supply(self, dp_kpa: Floats) -> Setpoints:
        """Deviation has one minimum in the supply, so the nearest that the plant gets is best."""
        target_k = self._objective.target_k
        least_rise_k = self._level_w / self._hall.physics.flow(dp_kpa)
        # The first puts the hottest branch on target. Warmer helps where the floor overcools.
        level_k = min(self._cap_k, target_k) - least_rise_k
        warmest_k = np.minimum(self._cap_k - least_rise_k, target_k)
        supply_k = _argmax(
            lambda supply_k: -self._nearest(supply_k, dp_kpa)[1],
            clip(level_k, *self._supply_k),
            clip(warmest_k, *self._supply_k),
            grid=3,
        )
        return replace(self._coolest, supply_k=supply_k, dp_kpa=dp_kpa)

    def _nearest(self, supply_k: Floats, dp_kpa: Floats) -> tuple[Floats, Floats, Floats]:
        """The shares that bring branches nearest the target; then, for each CDU, the sum of its
        deviations and how far it must pass the cap."""
        site, flow = self._site, self._hall.physics.flow(dp_kpa)
        heat, least_rise_k = self._heat_w / site.per_branch(flow), self._level_w / flow
        room_k = np.maximum(self._cap_k - supply_k, least_rise_k)
        to_target_k = site.per_branch(self._objective.target_k - supply_k)
        least = np.maximum(self._floor, heat / site.per_branch(room_k))
        enough = np.maximum(least, heat / np.maximum(to_target_k, _TINY**2))
        # The sum of heat / share is least where shares go by the root of the heat.
        shares = _fill(site, np.sqrt(heat), least, enough)
        spare = site.per_branch(1 - site.sum_by_cdu(shares))
        if spare.max() > _TINY:
            # Flow that nobody needs overcools least if one branch takes it all.
            harm = heat / shares - heat / (shares + spare) + _TINY * np.arange(site.n_branches)
            shares = shares + spare * (-harm == site.per_branch(site.max_by_cdu(-harm)))
        deviation_k = site.sum_by_cdu(np.abs(heat / shares - to_target_k))
        return shares, deviation_k, np.maximum(supply_k + least_rise_k - self._cap_k, 0.0)

    def _save_energy(self) -> Setpoints:
        """The least cooling power, with level temperatures."""
        valves = self._valves(self._levelling)

        def saving(tower_k: Floats) -> Floats:
            plant = self.settle(self._cheapest(tower_k, valves))
            over_k = np.fmax(
                plant.branch_temperature_k - self._cap_k,
                plant.chip_temperature_k - self._chip_cap_k,
            )
            penalty = _PENALTY_PER_K * np.maximum(over_k.max(-1) - _INDIFFERENT_K, 0.0)
            return np.asarray(-plant.cooling_power_w / self._hall.nominal_power_w - penalty)

        return self._cheapest(_argmax(saving, *self._tower_k), valves)

    def _cheapest(self, tower_k: Floats, valves: Floats) -> Setpoints:
        """On this water. More pressure than the least that will do may save the facility flow."""
        site, physics = self._site, self._hall.physics
        total_w = physics.cdu_heat_w(self._power_w, self._dp_kpa[1]).sum(-1)
        asked = replace(self._coolest, valves=valves, tower_k=tower_k)

        def at(dp_kpa: Floats, water_k: Floats) -> tuple[Floats, Floats, Floats]:
            """The warmest supply that keeps the caps, how far it is missed, and the flow taken."""
            rise_k, chip_k = physics.rise(self._power_w, dp_kpa, valves)
            room_k = -site.max_by_cdu(np.fmax(rise_k - self._cap_k, chip_k - self._chip_cap_k))
            heat_w = physics.cdu_heat_w(self._power_w, dp_kpa)
            inlet_k = physics.inlet_k(heat_w.sum(-1), water_k)
            supply_k = clip(room_k, *self._supply_k)
            taken = physics.exchange(heat_w, dp_kpa, supply_k, inlet_k)
            short_k = np.maximum(taken.coldest_k, self._supply_k[0]) - room_k
            return supply_k, short_k, taken.primary_w_per_k

        water_k = physics.plant.steady(total_w, physics.plant.most_flow, tower_k, self._air).water_k
        dp_kpa = least_kpa = _root(lambda dp_kpa: at(dp_kpa, water_k)[1], *self._dp_kpa)
        if not self._hall.throttled:
            return replace(asked, dp_kpa=dp_kpa)

        def cost_w(dp_kpa: Floats) -> Floats:
            return np.asarray(physics.cdu_pump_w(dp_kpa) + price * at(dp_kpa, water_k)[2])

        for _ in range(2):
            flows = at(dp_kpa, water_k)[2].sum(-1) * np.array([[0.9], [1.1]])
            plant = physics.plant.steady(total_w, flows, tower_k, self._air)
            more_w = np.diff(plant.fan_w + plant.chiller_w + plant.pump_w, axis=0)
            price = (more_w / np.diff(flows, axis=0)).T
            found = _argmax(lambda kpa: -cost_w(kpa), least_kpa, self._dp_kpa[1], 4, 3)
            dp_kpa = found if dp_kpa is least_kpa else (dp_kpa + found) / 2
        return replace(asked, supply_k=at(dp_kpa, water_k)[0], dp_kpa=dp_kpa)


def _root(over_k: Callable[[Floats], Floats], low_kpa: Floats, high_kpa: Floats) -> Floats:
    """A CDU's peak is almost linear in 1 / pressure, so the secant method needs few turns."""
    before, inverse = 1 / high_kpa, 1 / low_kpa
    before_k = over_k(high_kpa)
    for _ in range(4):
        now_k = over_k(1 / inverse)
        moved = np.abs(now_k - before_k) > _TINY
        step = now_k * (inverse - before) / np.where(moved, now_k - before_k, np.inf)
        before, before_k = inverse, now_k
        inverse = clip(inverse - step, 1 / high_kpa, 1 / low_kpa)
    return clip(1 / inverse, low_kpa, high_kpa)


def _argmax(
    value: Callable[[Floats], Floats],
    low: Floats,
    high: ArrayLike,
    grid: int = _GRID,
    halvings: int = _HALVINGS,
) -> Floats:
    """Where each element of `value` is largest: a coarse grid, then ever smaller steps."""
    best_value = value(low)
    best = low + np.zeros_like(best_value)

    def consider(*candidates: Floats) -> None:
        nonlocal best, best_value
        for candidate in candidates:
            found = value(candidate)
            best = np.where(found > best_value, candidate, best)
            best_value = np.fmax(found, best_value)

    step = (np.asarray(high) - low) / (grid - 1)
    consider(*(np.minimum(low + step * point, high) for point in range(1, grid)))
    for _ in range(halvings):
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

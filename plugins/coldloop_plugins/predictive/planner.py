"""Chooses setpoints by trying candidates on the model, all in one batch.

The pumps take most of an hour to answer, so they are chosen on steady states, together with the
tower that they trade against. The lever, which is the tower, or else each CDU's supply, or else
its pump, is then chosen on the next minutes as well. Costs are in watts, and add up CDU by CDU.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from coldloop import Bools, Floats, Observation, Setpoints, Site
from coldloop.twin import Outputs
from coldloop_plugins.predictive.estimator import Estimator
from coldloop_plugins.predictive.reserve import HEAVIEST, NOW, UNSEEN, Loads

# Prices, as parts of the fans' rated power. Tracking's is the weighted reward's own: 0.7 for
# 10 K against 0.3 for twice that power.
_OVER_PER_K2 = 2.0
_UNSEEN_PER_K = 0.04
_TRACKING_PER_K = 2 * 0.07 / 0.3
_WARM_SUPPLY_PER_K = 0.005
_MOVE, _MOVE_PER_K2 = 0.0001, 0.001
_PUMP_MOVE = 0.003

# The first two stand for the coldest that the limits allow, and the tower's resting approach.
_COLDEST, _RESTING = 0, 1
_MOVES_K = np.array([-np.inf, -np.inf, -2.5, -1, -0.4, -0.15, -0.05, 0, 0.05, 0.15, 0.4, 1, 2.5])
_ONLY_HEAVIEST = np.eye(3)[:, [HEAVIEST]]
_PUMP_MOVES = np.array([-0.25, -0.08, 0.0, 0.08, 0.25])
_TOWER_SPAN_K = np.linspace(-2.0, 2.0, 41)
# The part by which pressure must change to move a loaded branch by a kelvin.
_PRESSURE_PER_K = 0.1
_NO_SPARE_K = 0.05
_VALVE_DEADBAND = 0.02
_TRIP_MARGIN_K = 1.0


@dataclass(frozen=True)
class Plan:
    setpoints: Setpoints
    #: The hottest that each CDU's branches are predicted to get, with a row for each load.
    peak_k: Floats
    #: What each CDU's branches are kept under.
    limit_k: Floats
    #: Fans and pumps once settled, at the setpoints in force less at these.
    saved_w: float
    #: The lever gives the least cooling that the limits allow.
    at_least: bool
    #: The CDUs to which it can give no more.
    flat_out: Bools


class Planner:
    """One decision. `planned` marks the CDUs that count."""

    def __init__(
        self, site: Site, model: Estimator, seen: Observation, planned: Bools, margin_k: float
    ) -> None:
        self._site, self._model, self._plant, self._planned = site, model, model.plant, planned
        self._limits, self._held = seen.limits, model.held
        self._lever = next((a for a in ("tower", "supply", "dp") if a in site.actuators), None)
        self._tracking = seen.objective.kind == "track"
        self._target_k = seen.objective.target_k
        self._watts = model.plant.rated_fans_w
        ceiling_k = np.inf if self._tracking else seen.objective.ceiling_k
        highest_k = min(ceiling_k, seen.limits.branch_trip_k - _TRIP_MARGIN_K)
        self._limit_k = highest_k - margin_k - model.error_k
        low_k, high_k = seen.limits.supply_k
        dry_k = np.fmax(low_k, seen.dew_point_k + seen.limits.dew_point_margin_k)
        self._supply_range = min(float(dry_k), high_k), high_k

    def valves(self, loads: Loads) -> Floats:
        site, model, held = self._site, self._model, self._held.valves
        if "valve" not in site.actuators:
            return held
        heat_w = model.corrections.gain * loads.branch_w[NOW if self._tracking else HEAVIEST]
        if self._tracking:
            # Equal temperatures are best at the target. Above it, the mean is what counts, and
            # that is least when flow goes as the square root of load.
            over_k = site.mean_by_cdu(model.state.branch_k) - self._target_k
            heat_w = site.shares(heat_w) ** site.per_branch(1 - 0.5 * np.clip(over_k, 0.0, 1.0))
        floor = self._limits.valve_floor * site.equal_shares
        wanted = site.lift(self._plant.valves(site.shares(heat_w)), floor)
        worthwhile = site.any_by_cdu(np.abs(wanted - held) > _VALVE_DEADBAND * site.equal_shares)
        return np.where(site.per_branch(worthwhile), wanted, held)

    def pumps(self, loads: Loads, valves: Floats) -> Floats:
        """The axes of the batch are tower, pressure and load."""
        site, plant, held = self._site, self._plant, self._held
        if "dp" not in site.actuators or self._lever == "dp":
            return held.dp_kpa
        low, high = self._limits.dp_kpa
        dp_kpa = np.clip(held.dp_kpa + (high - low) * _PUMP_MOVES[:, None], low, high)
        twin_kpa, shares = plant.pressure(dp_kpa)[:, None], plant.shares(valves)
        tower_k = held.tower_k[None]
        if "tower" in site.actuators:
            tower_k = np.clip(np.round(tower_k, 1) + _TOWER_SPAN_K, *self._limits.tower_k)
        else:
            # With no tower to bridge the wait, the pumps are asked for twice what is lacking.
            twin_kpa = np.minimum(twin_kpa, (twin_kpa + self._model.state.dp_kpa) / 2)
        above_k = self._above_supply_k(loads, twin_kpa, shares)
        tried = Setpoints(self._supply_k(above_k), twin_kpa, shares, tower_k[:, None, None])
        out = plant.settled(tried, loads.cdu_w, self._model.wet_bulb_k)

        cost = self._cost(out.supply_temperature_k, above_k, self._limit_k) + plant.pumps_w(dp_kpa)
        cost += _PUMP_MOVE * self._watts / site.n_cdus * np.abs(np.sign(_PUMP_MOVES))[:, None]
        fans_w = plant.factor["fan_power"] * out.fan_power_w[:, 0, NOW]
        best = np.argmin(cost.min(axis=1) @ self._planned + fans_w)
        chosen: Floats = dp_kpa[cost[best].argmin(axis=0), np.arange(site.n_cdus)]
        return chosen

    def plan(self, loads: Loads, valves: Floats, dp_kpa: Floats) -> Plan:
        """The axes of the batch are time, candidate and load."""
        site, model, plant = self._site, self._model, self._plant
        asked = self._candidates(loads, valves, dp_kpa)
        shares, aim_kpa = plant.shares(valves), plant.pressure(asked.dp_kpa)[:, None]
        tried = Setpoints(asked.supply_k[:, None], aim_kpa, shares, asked.tower_k[:, None])
        soon_k, twin_kpa = plant.ahead(model.state, tried, loads.cdu_w, model.wet_bulb_k)
        # More pressure counts only once it has arrived, and less counts at once.
        twin_kpa = np.minimum(twin_kpa, aim_kpa)
        rest = plant.settled(replace(tried, dp_kpa=twin_kpa[-1]), loads.cdu_w, model.wet_bulb_k)
        above_k = self._above_supply_k(loads, twin_kpa, shares)
        rest_peak_k = rest.supply_temperature_k + site.max_by_cdu(above_k[-1])
        peak_k = np.maximum((soon_k + site.max_by_cdu(above_k)).max(axis=0), rest_peak_k)

        # Where no setpoint can hold the heaviest load, chilling an idle plant only delays that.
        limit_k = np.maximum(self._limit_k, rest_peak_k[_COLDEST, HEAVIEST])
        cost = self._cost(soon_k, above_k, limit_k).mean(axis=0) / 2
        cost += self._cost(self._as_asked_k(tried, rest), above_k[-1], self._limit_k) / 2
        # A job that may never come is worth no more fan than the resting approach would use.
        unseen_k = peak_k[:, UNSEEN] - np.maximum(self._limit_k, peak_k[_RESTING, UNSEEN])
        cost += loads.doubt * _UNSEEN_PER_K * self._watts / site.n_cdus * np.maximum(unseen_k, 0.0)

        best, cdus = self._cheapest(asked, rest, cost), np.arange(site.n_cdus)
        dp_kpa = np.broadcast_to(asked.dp_kpa, cost.shape)[best, cdus]
        chosen = Setpoints(asked.supply_k[best, cdus], dp_kpa, valves, asked.tower_k[best[0]])
        spare_k = rest_peak_k[best, HEAVIEST, cdus] - rest_peak_k[_COLDEST, HEAVIEST]
        return Plan(
            setpoints=chosen,
            peak_k=peak_k[best, :, cdus].T,
            limit_k=self._limit_k,
            saved_w=self._saved_w(loads, chosen),
            at_least=self._at_least(chosen),
            flat_out=spare_k < _NO_SPARE_K,
        )

    def _candidates(self, loads: Loads, valves: Floats, dp_kpa: Floats) -> Setpoints:
        """A row for each move of the lever. The pressure has one row unless it is the lever."""
        model, held, limits = self._model, self._held, self._limits
        above_k = self._above_supply_k(loads, model.state.dp_kpa, self._plant.shares(valves))
        supply_k = np.tile(self._supply_k(above_k), (len(_MOVES_K), 1))
        tower_k, dp_kpa = np.full(len(_MOVES_K), held.tower_k), dp_kpa[None]
        if self._lever == "tower":
            tower_k += _MOVES_K
            tower_k[_RESTING] = Setpoints.resting(self._site, model.wet_bulb_k).tower_k
            tower_k = np.clip(tower_k, *limits.tower_k)
        elif self._lever == "supply":
            supply_k = np.clip(held.supply_k + _MOVES_K[:, None], *self._supply_range)
        elif self._lever == "dp":
            dp_kpa = np.clip(
                held.dp_kpa * (1 - _PRESSURE_PER_K * _MOVES_K[:, None]), *limits.dp_kpa
            )
        return Setpoints(supply_k, dp_kpa, valves, tower_k)

    def _as_asked_k(self, tried: Setpoints, rest: Outputs) -> Floats:
        """The settled supply, but at the heaviest load as if the lever's setpoint were met.

        The plant may be better than the model believes, so it is always asked for enough.
        """
        short_k = np.zeros(1)
        if self._lever == "tower":
            short_k = (rest.tower_temperature_k - tried.tower_k)[..., None]
        elif self._lever == "supply":
            short_k = np.maximum(rest.supply_temperature_k - tried.supply_k, 0.0)
        asked_k: Floats = rest.supply_temperature_k - short_k * _ONLY_HEAVIEST
        return asked_k

    def _cheapest(self, asked: Setpoints, rest: Outputs, cost: Floats) -> NDArray[np.intp]:
        """Each CDU's candidate. The tower is one for all."""
        held, n_cdus = self._held, self._site.n_cdus
        if self._lever == "tower":
            fans_w = self._plant.factor["fan_power"] * rest.fan_power_w[:, NOW]
            total = cost @ self._planned + fans_w + self._moving(asked.tower_k - held.tower_k)
            return np.full(n_cdus, total.argmin())
        if self._lever == "supply":
            # Nothing here meters what warm water saves upstream, so it is given a small price.
            saved_w = 0.0 if self._tracking else _WARM_SUPPLY_PER_K * self._watts * asked.supply_k
            own_w = (self._moving(asked.supply_k - held.supply_k) - saved_w) / n_cdus
        else:
            move_k = (asked.dp_kpa / held.dp_kpa - 1) / _PRESSURE_PER_K
            own_w = self._plant.pumps_w(asked.dp_kpa) + self._moving(move_k) / n_cdus
        best: NDArray[np.intp] = (cost + own_w).argmin(axis=0)
        return best

    def _at_least(self, chosen: Setpoints) -> bool:
        if self._lever == "tower":
            return bool(chosen.tower_k >= self._limits.tower_k[1])
        if self._lever == "supply":
            return bool((chosen.supply_k >= self._supply_range[1])[self._planned].all())
        return bool((chosen.dp_kpa <= self._limits.dp_kpa[0])[self._planned].all())

    def _above_supply_k(self, loads: Loads, twin_kpa: Floats, shares: Floats) -> Floats:
        rise_k = self._plant.rise_k(loads.branch_w, twin_kpa, shares)
        return self._model.corrections.above_supply_k(rise_k)

    def _supply_k(self, above_k: Floats) -> Floats:
        """Cold supply costs nothing, and keeps the slow primary valve open for the next job."""
        site = self._site
        if "supply" not in site.actuators:
            return self._held.supply_k
        if not self._tracking:
            return np.full(site.n_cdus, self._supply_range[0])
        on_target_k = self._target_k - site.mean_by_cdu(above_k[..., [NOW], :])
        safe_k = self._limit_k - site.max_by_cdu(above_k[..., [HEAVIEST], :])
        return np.clip(np.minimum(on_target_k, safe_k), *self._supply_range)

    def _cost(self, supply_k: Floats, above_k: Floats, limit_k: Floats) -> Floats:
        """Each CDU's cost of its temperatures. The last axis but one is of loads."""
        site = self._site
        over_k = np.maximum(supply_k + (site.max_by_cdu(above_k) - limit_k), 0.0)
        cost: Floats = _OVER_PER_K2 * over_k[..., HEAVIEST, :] ** 2
        if self._tracking:
            off_k = site.per_branch(supply_k[..., NOW, :] - self._target_k) + above_k[..., NOW, :]
            cost += _TRACKING_PER_K / site.n_branches * site.sum_by_cdu(np.abs(off_k))
        return self._watts * cost

    def _moving(self, move_k: Floats) -> Floats:
        cost: Floats = self._watts * (_MOVE * (move_k != 0) + _MOVE_PER_K2 * move_k**2)
        return cost

    def _saved_w(self, loads: Loads, chosen: Setpoints) -> float:
        plant, held = self._plant, self._held
        both = replace(plant.as_twin(held), tower_k=np.array([held.tower_k, chosen.tower_k]))
        fans_w = plant.settled(both, loads.cdu_w[NOW], self._model.wet_bulb_k).fan_power_w
        pumps_w = (plant.pumps_w(held.dp_kpa) - plant.pumps_w(chosen.dp_kpa)) @ self._planned
        return float(plant.factor["fan_power"] * (fans_w[0] - fans_w[1]) + pumps_w)

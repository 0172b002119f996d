"""Chooses the cheapest setpoints that keep the ceilings, now and when a job starts.

Given the facility water, each CDU stands alone. So every water is tried with every pressure, in
one batch; the supply is the warmest that each pair allows; and costs, in watts, add up by CDU.
"""

from dataclasses import dataclass

import numpy as np

from coldloop import Floats, Objective, Setpoints
from coldloop.model import Central
from coldloop_plugins.predictive.ceilings import NOW, Ceilings, Outlook
from coldloop_plugins.predictive.estimator import Estimator
from coldloop_plugins.predictive.learning import OFFSET
from coldloop_plugins.predictive.scope import Scope

# Prices, as parts of the rated power. Tracking's is the weighted reward's own: 0.7 for 10 K
# against 0.3 for the nominal power.
_OVER_PER_K = 4.0, 2.0
#: For a job never yet seen. With a chiller, the reserve for it is dearer and no less wanted.
_GUESS_PER_K = {False: 0.1, True: 1.0}
_TRACKING_PER_K = 0.07 / 0.3
_SPARE_PER_K = 0.004
_WARM_SUPPLY_PER_K = 0.005
_MOVE, _MOVE_PER_K2, _CHILL_PER_K2, _PUMP_MOVE = 0.0003, 0.0003, 0.001, 0.0005

_MOVES_K = np.array([-99, -6, -3, -1.5, -0.7, -0.3, -0.1, 0, 0.1, 0.3, 0.7, 1.5, 3, 6])
_PUMP_MOVES = np.array([-1, -0.3, -0.1, -0.03, 0, 0.03, 0.1, 0.3, 1])
_HELD, _PUMP_HELD = int(np.abs(_MOVES_K).argmin()), int(np.abs(_PUMP_MOVES).argmin())
#: More pressure counts for as much as arrives in this time.
_SOON_S = 60.0


@dataclass(frozen=True)
class Plan:
    setpoints: Setpoints
    #: How far over its limit each CDU is predicted to get, with a row for each load.
    over_k: Floats
    #: The same, had the facility water been the next warmer that was tried. NaN if none was.
    warmer_over_k: Floats
    #: Where each CDU's supply and the central plant come to rest, at the usual load.
    reached_k: Floats
    central: Central


@dataclass(frozen=True)
class Planner(Outlook):
    objective: Objective

    def cheapest(self, scope: Scope, near: Setpoints) -> Plan:
        """Where to be once all has settled, at the usual load. The search is finest `near`."""
        low, high = scope.low, scope.high
        span_kpa = high.dp_kpa - low.dp_kpa
        dp_kpa = np.clip(near.dp_kpa + _PUMP_MOVES[:, None] * span_kpa, low.dp_kpa, high.dp_kpa)
        tower_k = np.clip(near.tower_k + _MOVES_K, low.tower_k, high.tower_k)
        held = np.clip(near.dp_kpa, low.dp_kpa, high.dp_kpa), tower_k[_HELD]
        return self._solve(scope, tower_k, dp_kpa, dp_kpa, self.loads.usual_w, held)

    def safe(self, scope: Scope, aim: Setpoints) -> Plan:
        """With as much more cooling than `aim` as the lightest load and the slow pumps call for."""
        low, high, now = scope.low, scope.high, self.model.readings.now
        more_kpa = _PUMP_MOVES[_PUMP_HELD:, None] * (high.dp_kpa - low.dp_kpa)
        dp_kpa = np.clip(aim.dp_kpa + more_kpa, low.dp_kpa, high.dp_kpa)
        lacking = np.exp(-_SOON_S / self.model.hall.pump_lag_s)
        soon_kpa = dp_kpa - lacking * np.maximum(dp_kpa - now.dp_kpa, 0.0)
        tower_k = np.clip(aim.tower_k + _MOVES_K[: _HELD + 1], low.tower_k, high.tower_k)
        held = dp_kpa[0], tower_k[-1]
        return self._solve(scope, tower_k, dp_kpa, soon_kpa, self.loads.low_w, held)

    def power_w(self, asked: Setpoints) -> Floats:
        """What the hall would use at rest, at the usual load. Batch axes lead."""
        physics, model = self.model.hall.physics, self.model
        heat_w = physics.cdu_heat_w(self.loads.usual_w, asked.dp_kpa)
        total_w = heat_w.sum(-1)
        inlet_k = physics.inlet_k(total_w, asked.tower_k)
        flow = physics.exchange(heat_w, asked.dp_kpa, asked.supply_k, inlet_k).primary_w_per_k
        plant = physics.central(total_w, flow.sum(-1), asked.tower_k, *model.air_k)
        result: Floats = _power_w(plant) + physics.cdu_pump_w(asked.dp_kpa).sum(-1)
        return result

    def _solve(
        self,
        scope: Scope,
        tower_k: Floats,
        dp_kpa: Floats,
        soon_kpa: Floats,
        from_w: Floats,
        held: tuple[Floats, Floats],
    ) -> Plan:
        """The axes of the batch are water, pressure and CDU."""
        model, site, hall = self.model, self.model.site, self.model.hall
        physics, rated_w = hall.physics, _rated_w(model)
        heat_w = physics.cdu_heat_w(self.loads.usual_w, dp_kpa) * scope.serving
        heat_w = np.broadcast_to(heat_w, dp_kpa.shape)
        total_w = heat_w.mean(axis=0).sum()
        now = model.readings.recent
        flow = (
            physics.exchange(
                heat_w.mean(axis=0),
                now.dp_kpa,
                now.supply_set_k,
                physics.inlet_k(total_w, now.tower_k),
            ).primary_w_per_k
            @ scope.serving
            + 1.0
        )
        # What a little more flow costs the central plant is each CDU's price for what it takes.
        more = flow * np.array([[0.85], [1.0], [1.15]])
        plant = physics.central(total_w, more, np.tile(tower_k, (3, 1)), *model.air_k)
        central_w = _power_w(plant)
        price = ((central_w[2] - central_w[0]) / (0.3 * flow))[:, None, None]
        water_k = plant.water_k[1] if "tower" in site.actuators else tower_k

        ceilings = Ceilings(self, scope, soon_kpa, from_w)
        supply_k = self._supply_k(scope, ceilings, water_k, dp_kpa)
        over_k = ceilings.over_k(water_k, supply_k)
        inlet_k = physics.inlet_k(total_w, water_k)[:, None]
        taken = physics.exchange(heat_w, dp_kpa, supply_k, inlet_k)
        # A heavier job is the likelier, the less of it the hall has shown.
        unseen = max(1 - self.loads.peak_w.sum() / (self.loads.guess_w.sum() + 1.0), 0.0)
        guess_per_k = _GUESS_PER_K[hall.has_chiller] * self.doubt * unseen**2 / site.n_cdus
        weights = np.array([*_OVER_PER_K, guess_per_k])
        own_w = rated_w * np.tensordot(weights, np.maximum(over_k, 0.0), 1) * scope.planned
        own_w += physics.cdu_pump_w(dp_kpa) * scope.serving
        own_w += _PUMP_MOVE * rated_w / site.n_cdus * (dp_kpa != held[0])
        if self.objective.kind == "track":
            own_w += self._tracking_w(taken.supply_k, dp_kpa) * scope.planned
        elif "tower" not in site.actuators:
            # Nothing here meters what warm water saves upstream, so it is given a small price.
            own_w -= _WARM_SUPPLY_PER_K * rated_w / site.n_cdus * supply_k

        waters, cdus = np.arange(len(tower_k))[:, None], np.arange(site.n_cdus)
        rows = (own_w + price * taken.primary_w_per_k).argmin(axis=1)
        flows = taken.primary_w_per_k[waters, rows, cdus] @ scope.serving + 1.0
        plant = physics.central(total_w, flows, tower_k, *model.air_k)
        move_k = tower_k - held[1]
        cost_w = own_w[waters, rows, cdus].sum(-1) + _power_w(plant)
        cost_w += rated_w * (_MOVE * (move_k != 0) + _MOVE_PER_K2 * np.minimum(move_k**2, 36.0))
        # A quick fall would start the chiller.
        cost_w += rated_w * _CHILL_PER_K2 * hall.has_chiller * np.minimum(move_k, 0.0) ** 2
        # Until the hall has shown a full load, water that is cheap to make colder is a hedge.
        cost_w += rated_w * _SPARE_PER_K * unseen * (water_k - water_k[0])
        # The plant may be better than the model believes, so it is always asked for enough.
        short_k = np.maximum(over_k[NOW][waters, rows, cdus] * scope.planned, 0.0).max(-1)
        cost_w += rated_w * short_k * np.maximum(tower_k - water_k + short_k + 1.0, 0.0)

        best = int(np.nan_to_num(cost_w, nan=np.inf).argmin())
        row, warmer = rows[best], min(best + 1, len(tower_k) - 1)
        chosen_k = supply_k[best, row, cdus]
        if (colder_k := model.water_k) < water_k[best] - 0.3 and "supply" in site.actuators:
            # Until the water has warmed, the same supply leaves the primary valves more shut.
            meanwhile_k = self._supply_k(scope, ceilings, np.array([colder_k]), dp_kpa)
            chosen_k = np.minimum(chosen_k, meanwhile_k[0, row, cdus])
        return Plan(
            Setpoints(chosen_k, dp_kpa[row, cdus], self.valves, tower_k[best, ...]),
            over_k[:, best, row, cdus],
            over_k[:, warmer, row, cdus] * (1.0 if tower_k[warmer] > tower_k[best] else np.nan),
            taken.supply_k[best, row, cdus],
            Central(*(np.asarray(each)[best] for each in plant)),
        )

    def _supply_k(
        self, scope: Scope, ceilings: Ceilings, water_k: Floats, dp_kpa: Floats
    ) -> Floats:
        model = self.model
        supply_k = ceilings.warmest_k(water_k)
        if self.objective.kind == "track":
            on_target_k = self.objective.target_k - model.site.mean_by_cdu(self.above_k(dp_kpa))
            supply_k = np.minimum(supply_k, on_target_k)
        elif not model.hall.throttled and "tower" in model.site.actuators:
            # Here cold supply costs nothing, and keeps the primary valve open for the next job.
            supply_k = np.zeros_like(supply_k)
        return np.minimum(np.maximum(supply_k, scope.low.supply_k), scope.high.supply_k)

    def above_k(self, dp_kpa: Floats) -> Floats:
        rise_k = self.model.hall.physics.rise(self.loads.usual_w, dp_kpa, self.valves)[0]
        return rise_k + self.model.branches[OFFSET]

    def _tracking_w(self, supply_k: Floats, dp_kpa: Floats) -> Floats:
        site = self.model.site
        off_k = site.per_branch(supply_k - self.objective.target_k) + self.above_k(dp_kpa)
        price = _TRACKING_PER_K * self.model.hall.nominal_power_w / site.n_branches
        return price * site.sum_by_cdu(np.abs(off_k))


def _power_w(plant: Central) -> Floats:
    return plant.fan_w + plant.chiller_w + plant.pump_w


def _rated_w(model: Estimator) -> float:
    hall = model.hall
    pumps_w = hall.physics.cdu_pump_w(hall.rated_dp_kpa).sum() + hall.plant_pump_w
    return float(hall.fan_w + pumps_w) + 1.0

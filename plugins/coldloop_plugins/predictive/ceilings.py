"""What keeps the ceilings: at the present load, and through the start of a job."""

from dataclasses import dataclass

import numpy as np

from coldloop import Floats, Setpoints
from coldloop_plugins.predictive.estimator import Estimator
from coldloop_plugins.predictive.reserve import Loads
from coldloop_plugins.predictive.scope import Scope
from coldloop_plugins.predictive.surge import Table

#: The loads at which the ceilings are kept: the present, the heaviest, and one never yet seen.
NOW, FIRM, GUESS = range(3)


@dataclass(frozen=True)
class Outlook:
    """All that a plan starts from."""

    model: Estimator
    loads: Loads
    table: Table
    valves: Floats
    #: How much more than at its part of `loads.firm_w` each branch may warm.
    uneven: Floats
    #: The setpoints that the hall had before, and how much a job never yet seen still counts.
    started: Setpoints
    doubt: float
    margin_k: float
    #: What is added to the surge of a job from nothing.
    caution_k: Floats


class Ceilings:
    """How far over its limit each CDU gets, at each of the three loads and each row of pressures.

    That is the facility water, plus a rising function of the supply's gap over that water. It is
    known at the table's gaps, and straight between them.
    """

    def __init__(self, outlook: Outlook, scope: Scope, dp_kpa: Floats, from_w: Floats) -> None:
        model, loads, table, started = outlook.model, outlook.loads, outlook.table, outlook.started
        site, physics = model.site, model.wary.physics
        dp_kpa = np.vstack([dp_kpa, started.dp_kpa])
        power_w = np.array([loads.high_w, loads.firm_w, loads.guess_w, from_w])[:, None]
        rise_k, chip_k = physics.rise(power_w[:3], dp_kpa, outlook.valves)
        rise_k[FIRM] *= outlook.uneven
        chip_k[FIRM] *= outlook.uneven
        room_k = scope.room_k(model, rise_k, chip_k, outlook.margin_k)
        heat_w = physics.cdu_heat_w(power_w, dp_kpa) * scope.serving
        total_w = heat_w.sum(-1)
        inlet_k = physics.inlet_k(total_w, 0.0)
        approach_k = physics.exchange(heat_w, dp_kpa, 0.0, inlet_k).coldest_k
        span_k = approach_k[3] + heat_w[3] / physics.flow(dp_kpa) - inlet_k[3, :, None]

        cdu_w = site.sum_by_cdu(power_w[:, 0])
        added_w = np.maximum(cdu_w[:3] - cdu_w[3], 0.0)[:, None, None]
        surge_k = added_w * (table.at(cdu_w[3], dp_kpa) + outlook.caution_k / table.job_w)
        # Pressure that is kept for the next job is not there for this one.
        surge_k[NOW] = 0.0
        self._gaps_k = approach_k[3] + table.gaps_k(span_k)
        supply_k = np.maximum(self._gaps_k, approach_k[:3, None])
        self._over_k = np.maximum.accumulate(supply_k + surge_k - room_k[:, None], axis=1)
        self._steps_k = np.maximum(np.diff(self._over_k, axis=1), 1e-6)
        self._widths_k = np.diff(self._gaps_k, axis=0)
        #: The coldest water that the central plant can keep up under each load.
        self._flat_out_k = np.full(3, -np.inf)
        if "tower" in site.actuators:
            most, coldest_k = physics.plant.most_flow, scope.low.tower_k
            self._flat_out_k = physics.central(
                total_w[:3, 0], most, coldest_k, *model.air_k
            ).water_k
        if outlook.doubt:
            # A job that may never come is worth no more cooling than the hall had before.
            # Where the valves only bypass, holding them open costs nothing.
            supply_k = started.supply_k if model.hall.throttled else scope.low.supply_k
            before_k = self.over_k(started.tower_k[None], supply_k[None, None])
            self._over_k[GUESS] -= np.maximum(before_k[GUESS, 0, -1], 0.0)
        self._gaps_k, self._widths_k = self._gaps_k[:, :-1], self._widths_k[:, :-1]
        self._over_k, self._steps_k = self._over_k[:, :, :-1], self._steps_k[:, :, :-1]

    def warmest_k(self, water_k: Floats) -> Floats:
        """The warmest supply that keeps them all. Where none does, one that opens the valve."""
        water_k = water_k[:, None, None]
        spare_k = -(self._over_k[:, :-1, None] + water_k)
        parts = np.maximum(spare_k / self._steps_k[:, :, None], 0.0)
        np.minimum(parts[:, :-1], 1.0, out=parts[:, :-1])
        gap_k = (parts * self._widths_k[:, None]).sum(axis=1).min(axis=0)
        short_k = np.minimum(spare_k[:, 0].min(axis=0), 0.0)
        result: Floats = water_k + self._gaps_k[0] + gap_k + short_k
        return result

    def over_k(self, water_k: Floats, supply_k: Floats) -> Floats:
        """The axes are load, water, pressure and CDU."""
        water_k = water_k[:, None, None]
        past_k = supply_k - water_k - self._gaps_k[:-1, None]
        parts = np.maximum(past_k / self._widths_k[:, None], 0.0)
        np.minimum(parts[:-1], 1.0, out=parts[:-1])
        risen_k = np.einsum("lgpn,gwpn->lwpn", self._steps_k, parts) + water_k
        flat_out_k = self._flat_out_k[:, None, None, None]
        result: Floats = self._over_k[:, :1] + np.maximum(risen_k, flat_out_k)
        return result

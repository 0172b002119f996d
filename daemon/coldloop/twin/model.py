"""The plant as stirred volumes of water, joined by exchangers and moved by local loops.

    branches → CDU exchanger → hot leg → plant exchanger → tower → basin
       ↑ supply ↲         ↖ cold leg ↲               ↖──────────────↲

A step works with each volume's mean temperature over the step. What leaves one volume enters the
next, so energy is conserved to rounding, and the result is of second order in the step.
A local loop moves its actuator, with a lag, to the position that would hold its setpoint.
"""

import math
from dataclasses import fields

import numpy as np
from numpy.typing import ArrayLike

from coldloop.signals import Setpoints
from coldloop.site import Bools, Floats, Site, clip
from coldloop.twin.parameters import CABINETS_PER_CDU, WATER_J_PER_KG_K, Parameters, Value
from coldloop.twin.state import Outputs, State
from coldloop.twin.tower import Tower, fan_fraction

_LEAST_OPENING = 0.05
# A shut valve or a stopped pump still lets a trickle through, which keeps temperatures finite.
_LEAST_SHARE = 1e-3
_LEAST_DP_KPA = 1.0
_TINY_K = 1e-6


class Twin:
    """A batch of plants. `settle` comes first. Inputs must be finite, and broadcast to the batch.

    `parameters` and `state` may be replaced between steps. A step longer than `resolution_s`, or
    than half of the central plant's shortest lag, is divided.
    """

    state: State

    def __init__(
        self,
        site: Site,
        parameters: Parameters,
        batch: tuple[int, ...] = (),
        resolution_s: float = 7.5,
    ) -> None:
        self.site = site
        self.batch = batch
        self.resolution_s = resolution_s
        self.parameters = parameters

    @property
    def parameters(self) -> Parameters:
        return self._plant.parameters

    @parameters.setter
    def parameters(self, parameters: Parameters) -> None:
        self._plant = _Plant(self.site, parameters)

    def settle(
        self,
        setpoints: Setpoints,
        branch_power_w: ArrayLike,
        wet_bulb_k: ArrayLike,
        where: Bools | None = None,
    ) -> None:
        """Puts the plants in their steady state: all, or those that the mask `where` marks."""
        settled = self._plant.steady(setpoints, branch_power_w, wet_bulb_k, self.batch)
        if where is not None:
            merged = {name.name: getattr(self.state, name.name).copy() for name in fields(State)}
            for name, values in merged.items():
                values[where] = getattr(settled, name)[where]
            settled = State(**merged)
        self.state = settled

    def step(
        self, setpoints: Setpoints, branch_power_w: ArrayLike, wet_bulb_k: ArrayLike, dt_s: float
    ) -> Outputs:
        """Holds the inputs for `dt_s`, and returns the outputs at the end of that time."""
        plant = self._plant
        heat_w, air_k = plant.heat_w(branch_power_w), np.asarray(wet_bulb_k, float)
        shares = plant.shares(setpoints.valves)
        count = math.ceil(dt_s / min(self.resolution_s, plant.longest_step_s))
        for _ in range(count):
            self.state = plant.advance(self.state, setpoints, shares, heat_w, air_k, dt_s / count)
        return self.outputs()

    def outputs(self) -> Outputs:
        return self._plant.outputs(self.state)

    def stored_j(self) -> Floats:
        """The heat in all the water, counted from 0 K."""
        state, p, site = self.state, self.parameters, self.site
        cabinets = CABINETS_PER_CDU * p.cabinet_kg * (state.branch_k @ site.equal_shares)
        central = p.loop_kg * (state.hot_k + state.cold_k) + p.basin_kg * state.basin_k
        kg_k = cabinets + p.supply_kg * state.supply_k.sum(-1) + site.n_cdus * central
        return np.asarray(WATER_J_PER_KG_K * kg_k)


def steady_state(
    site: Site,
    parameters: Parameters,
    setpoints: Setpoints,
    branch_power_w: ArrayLike,
    wet_bulb_k: ArrayLike,
) -> Outputs:
    """Where the twin comes to rest. The batch is what the arguments broadcast to."""
    plant = _Plant(site, parameters)
    return plant.outputs(plant.steady(setpoints, branch_power_w, wet_bulb_k, ()))


class _Plant:
    """The equations, for one set of parameters. A flow is a rate of heat capacity, in W/K."""

    def __init__(self, site: Site, p: Parameters) -> None:
        self.site, self.parameters = site, p
        self.batch = np.broadcast(*(getattr(p, each.name) for each in fields(p))).shape
        self.primary = p.primary_kg_per_s * WATER_J_PER_KG_K
        self.tower_flow = p.tower_kg_per_s * WATER_J_PER_KG_K
        self.plate = _counterflow(p.plant_exchanger_w_per_k, self.primary, self.tower_flow)
        self.loop_s = p.loop_kg / p.primary_kg_per_s
        self.basin_s = p.basin_kg / p.tower_kg_per_s
        lags_s = self.loop_s, self.basin_s, p.fan_lag_s, p.valve_lag_s
        self.longest_step_s = min(float(np.min(lag_s)) for lag_s in lags_s) / 2

        self.shared = _column(np.minimum(p.shared_heat, 1.0))
        self.flow_per_kpa = _column(p.flow_kg_per_s_kpa * WATER_J_PER_KG_K)
        self.cdu_ua, self.cdu_primary = _column(p.exchanger_w_per_k), _column(self.primary)
        self.pump_lag_s, self.valve_lag_s = _column(p.pump_lag_s), _column(p.valve_lag_s)
        self.supply_j_per_k = _column(p.supply_kg * WATER_J_PER_KG_K)
        cabinets_j_per_k = _column(CABINETS_PER_CDU * p.cabinet_kg * WATER_J_PER_KG_K)
        self.branch_j_per_k = cabinets_j_per_k * site.equal_shares

    def shares(self, valves: Floats) -> Floats:
        openings = np.maximum(valves, _LEAST_SHARE * self.site.equal_shares)
        shares: Floats = openings / self.site.per_branch(self.site.sum_by_cdu(openings))
        return shares

    def heat_w(self, branch_power_w: ArrayLike) -> Floats:
        """What enters each branch's water, in all the cabinets of its CDU."""
        site = self.site
        own_w = np.full(site.n_branches, float(CABINETS_PER_CDU)) * np.asarray(branch_power_w)
        heat_w: Floats = own_w + self.shared * (site.per_branch(site.mean_by_cdu(own_w)) - own_w)
        return heat_w

    def outputs(self, state: State) -> Outputs:
        p, n_cdus = self.parameters, self.site.n_cdus
        cdu_pumps_w = p.cdu_pump_w_per_kpa2 * np.vecdot(state.dp_kpa, state.dp_kpa)
        return Outputs(
            state.branch_k,
            state.supply_k,
            np.asarray(state.basin_k),
            np.asarray(n_cdus * p.fan_w * fan_fraction(state.fan)),
            np.asarray(n_cdus * p.plant_pump_w + cdu_pumps_w),
        )

    def advance(
        self, was: State, asked: Setpoints, shares: Floats, heat_w: Floats, air_k: Floats, s: float
    ) -> State:
        site, fan_lag_s = self.site, self.parameters.fan_lag_s
        dp_aim_kpa = np.maximum(asked.dp_kpa, _LEAST_DP_KPA)
        dp_kpa = _mean(was.dp_kpa, dp_aim_kpa, s / self.pump_lag_s)
        opening = _mean(was.opening, was.opening_aim, s / self.valve_lag_s)
        cold_k = _mean(was.cold_k, was.cold_aim_k, s / self.loop_s)
        basin_k = _mean(was.basin_k, was.basin_aim_k, s / self.basin_s)
        fan = _mean(was.fan, was.fan_aim, s / fan_lag_s)

        # A CDU's own loop is too quick to predict. Its means are linear in the supply's: solve it.
        flow = self.flow_per_kpa * dp_kpa
        branch_flow = site.per_branch(flow) * shares
        rise_k = heat_w / branch_flow
        branch_turns = branch_flow * (s / self.branch_j_per_k)
        renewed = _renewed(branch_turns)
        unfed_k = was.branch_k + renewed * (rise_k - was.branch_k)
        offset_k, gain = site.sum_by_cdu(shares * unfed_k), site.sum_by_cdu(shares * renewed)
        widest = _counterflow(self.cdu_ua, flow, self.cdu_primary) / flow
        cooled, primary_k = opening * widest, cold_k[..., None]
        supply_turns = flow * (s / self.supply_j_per_k)
        fresh = _renewed(supply_turns)
        entering_k = offset_k + cooled * (primary_k - offset_k)
        supply_k = (was.supply_k + fresh * (entering_k - was.supply_k)) / (
            1 - fresh * (1 - cooled) * gain
        )
        return_k = offset_k + gain * supply_k
        drop_k = cooled * (return_k - primary_k)
        inlet_k = site.per_branch(supply_k)
        branch_k = unfed_k + renewed * inlet_k

        hot_aim_k = cold_k + np.vecdot(flow, drop_k) / (site.n_cdus * self.primary)
        hot_k = _mean(was.hot_k, hot_aim_k, s / self.loop_s)
        passed_w = self.plate * (hot_k - basin_k)
        cold_aim_k = hot_k - passed_w / self.primary
        range_k = passed_w / self.tower_flow
        tower, warm_k = Tower(self.parameters, air_k, range_k), basin_k + range_k
        shed_k = tower.effectiveness(fan) * (warm_k - air_k)

        opening_aim = _opening(asked.supply_k, return_k, primary_k, widest)
        fan_aim = tower.demand((warm_k - asked.tower_k) / np.maximum(warm_k - air_k, _TINY_K))
        return State(
            branch_k=was.branch_k + branch_turns * (inlet_k + rise_k - branch_k),
            supply_k=was.supply_k + supply_turns * (return_k - drop_k - supply_k),
            dp_kpa=was.dp_kpa + (dp_aim_kpa - dp_kpa) * (s / self.pump_lag_s),
            opening=_lagged(was.opening, opening_aim, s / self.valve_lag_s),
            hot_k=was.hot_k + (hot_aim_k - hot_k) * (s / self.loop_s),
            cold_k=was.cold_k + (cold_aim_k - cold_k) * (s / self.loop_s),
            basin_k=was.basin_k + (range_k - shed_k) * (s / self.basin_s),
            fan=_lagged(was.fan, fan_aim, s / fan_lag_s),
            opening_aim=opening_aim,
            cold_aim_k=cold_aim_k,
            basin_aim_k=warm_k - shed_k,
            fan_aim=fan_aim,
            rejected_j=was.rejected_j + shed_k * self.tower_flow * (site.n_cdus * s),
        )

    def steady(
        self, asked: Setpoints, power_w: ArrayLike, wet_bulb_k: ArrayLike, batch: tuple[int, ...]
    ) -> State:
        site, air_k = self.site, np.asarray(wet_bulb_k, float)
        rows = power_w, asked.supply_k, asked.dp_kpa, asked.valves
        batch = np.broadcast_shapes(
            batch,
            self.batch,
            air_k.shape,
            np.shape(asked.tower_k),
            *(np.shape(a)[:-1] for a in rows),
        )
        branch_w = np.broadcast_to(self.heat_w(power_w), (*batch, site.n_branches))
        cdu_w = site.sum_by_cdu(branch_w)
        passed_w = cdu_w.mean(-1)

        range_k = passed_w / self.tower_flow
        tower = Tower(self.parameters, air_k, range_k)
        basin_k = np.maximum(asked.tower_k, air_k + range_k * (1 / tower.best - 1))
        warm_k = basin_k + range_k
        fan = tower.demand((warm_k - asked.tower_k) / np.maximum(warm_k - air_k, _TINY_K))
        hot_k = basin_k + passed_w / self.plate
        cold_k = hot_k - passed_w / self.primary

        dp_kpa = np.maximum(asked.dp_kpa, np.full(cdu_w.shape, _LEAST_DP_KPA))
        flow = self.flow_per_kpa * dp_kpa
        widest = _counterflow(self.cdu_ua, flow, self.cdu_primary) / flow
        drop_k, primary_k = cdu_w / flow, cold_k[..., None]
        supply_k = clip(
            asked.supply_k,
            primary_k + drop_k * (1 / widest - 1),
            primary_k + drop_k * (1 / (_LEAST_OPENING * widest) - 1),
        )
        opening = _opening(asked.supply_k, supply_k + drop_k, primary_k, widest)
        rise_k = branch_w / (site.per_branch(flow) * self.shares(asked.valves))
        return State(
            branch_k=site.per_branch(supply_k) + rise_k,
            supply_k=supply_k,
            dp_kpa=dp_kpa,
            opening=opening,
            hot_k=hot_k,
            cold_k=cold_k,
            basin_k=basin_k,
            fan=fan,
            opening_aim=opening,
            cold_aim_k=cold_k,
            basin_aim_k=basin_k,
            fan_aim=fan,
            rejected_j=np.zeros(batch),
        )


def _column(value: Value) -> Value:
    """A parameter, made to broadcast against CDUs or branches."""
    return value[..., None] if isinstance(value, np.ndarray) else value


def _counterflow(ua: Value, one: Value, other: Value) -> Floats:
    """An exchanger's heat for each kelvin between its two inlets, by the ε-NTU method."""
    gap = np.abs(1 / one - 1 / other) + 1e-15
    result: Floats = 1 / (1 / np.minimum(one, other) + gap / np.expm1(np.minimum(ua * gap, 50.0)))
    return result


def _opening(setpoint_k: Floats, return_k: Floats, primary_k: Floats, widest: Floats) -> Floats:
    """The primary valve's opening that would hold the supply setpoint."""
    available_k = widest * np.maximum(return_k - primary_k, _TINY_K)
    return clip((return_k - setpoint_k) / available_k, _LEAST_OPENING, 1.0)


def _renewed(turns: Value) -> Floats:
    """The mean part of a first-order lag's way that is done, over `turns` time constants."""
    result: Floats = 1 + np.expm1(-turns) / turns
    return result


def _mean(start: Floats, aim: Floats, turns: Value) -> Floats:
    return start + _renewed(turns) * (aim - start)


def _lagged(start: Floats, aim: Floats, turns: Value) -> Floats:
    result: Floats = start - np.expm1(-turns) * (aim - start)
    return result

"""The plant as stirred volumes of water, joined by exchangers and moved by local loops.

    branches → CDU exchanger → hot leg → (plate exchanger) → tower or cooler → chiller → basin
       ↑ supply ↲         ↖ cold leg ← pipe ↲        ↖─────────────────────────────────────↲

A step works with each volume's mean temperature over the step. What leaves one volume enters the
next, so energy is conserved to rounding, and the result is of second order in the step.
A local loop moves its actuator, with a lag, to the position that would hold its setpoint.
"""

from typing import NamedTuple

import numpy as np

from coldloop.config.model import Rejection
from coldloop.model.central import Air
from coldloop.model.hall import WATER_J_PER_KG_K, Hall, Value
from coldloop.model.physics import LEAST_DP_KPA
from coldloop.model.state import State
from coldloop.signals import Setpoints
from coldloop.site import Floats, clip

#: So many stirred volumes in a row delay a change, as a pipe does, more than they smooth it.
PIPE_LENGTHS = 4


class Inputs(NamedTuple):
    """What is held over a step."""

    asked: Setpoints
    shares: Floats
    power_w: Floats
    heat_w: Floats
    air: Air


class Dynamics:
    def __init__(self, hall: Hall) -> None:
        self.hall, self.physics, self.plant = hall, hall.physics, hall.physics.plant
        self.loop_j_per_k = hall.loop_kg * WATER_J_PER_KG_K
        self.basin_j_per_k = hall.basin_kg * WATER_J_PER_KG_K
        self.has_pipe = bool(np.any(hall.pipe_kg))
        self.length_j_per_k = np.maximum(hall.pipe_kg, 1e-6) * WATER_J_PER_KG_K / PIPE_LENGTHS
        most = self.plant.most_flow
        lags_s = [self.loop_j_per_k / most, self.basin_j_per_k / self.plant.outer_flow(most)]
        lags_s += [hall.fan_lag_s, hall.valve_lag_s, *[hall.chiller_lag_s] * hall.has_chiller]
        self.longest_step_s = min(float(np.min(lag_s)) for lag_s in lags_s) / 2

    def stored_j(self, state: State) -> Floats:
        physics = self.physics
        result: Floats = (
            (physics.branch_j_per_k * state.branch_k).sum(-1)
            + (physics.supply_j_per_k * state.supply_k).sum(-1)
            + self.loop_j_per_k * (state.hot_k + state.cold_k)
            + self.basin_j_per_k * state.basin_k
            + self.has_pipe * self.length_j_per_k * state.pipe_k.sum(-1)
        )
        return result

    def advance(self, was: State, given: Inputs, s: float) -> State:
        hall, physics, plant, site = self.hall, self.physics, self.plant, self.hall.site
        asked, shares = given.asked, given.shares
        dp_aim_kpa = np.maximum(asked.dp_kpa, LEAST_DP_KPA)
        dp_kpa = _mean(was.dp_kpa, dp_aim_kpa, s / hall.pump_lag_s)
        opening = _mean(was.opening, was.opening_aim, s / hall.valve_lag_s)
        flow = physics.flow(dp_kpa)
        wall = physics.wall(flow)
        primary = (
            physics.primary(opening, flow, wall).sum(-1) if hall.throttled else plant.most_flow
        )
        outer = plant.outer_flow(primary)
        loop_turns, basin_turns = s * primary / self.loop_j_per_k, s * outer / self.basin_j_per_k
        cold_k = _mean(was.cold_k, was.cold_aim_k, loop_turns)
        basin_k = _mean(was.basin_k, was.basin_aim_k, basin_turns)

        # A CDU's own loop is too quick to predict. Its means are linear in the supply's: solve it.
        branch_flow = site.per_branch(flow) * shares
        rise_k = given.heat_w / branch_flow
        branch_turns = branch_flow * (s / physics.branch_j_per_k)
        renewed = _renewed(branch_turns)
        unfed_k = was.branch_k + renewed * (rise_k - was.branch_k)
        offset_k = site.sum_by_cdu(shares * unfed_k) + physics.pump_heat_w(dp_kpa) / flow
        gain, widest = site.sum_by_cdu(shares * renewed), physics.widest(flow, wall)
        cooled, primary_k = opening * widest, cold_k[..., None]
        supply_turns = flow * (s / physics.supply_j_per_k)
        fresh = _renewed(supply_turns)
        entering_k = offset_k + cooled * (primary_k - offset_k)
        supply_k = (was.supply_k + fresh * (entering_k - was.supply_k)) / (
            1 - fresh * (1 - cooled) * gain
        )
        return_k = offset_k + gain * supply_k
        drop_k = cooled * (return_k - primary_k)
        inlet_k = site.per_branch(supply_k)
        branch_k = unfed_k + renewed * inlet_k
        chip_k = branch_end_k = was.branch_k + branch_turns * (inlet_k + rise_k - branch_k)
        supply_end_k = was.supply_k + supply_turns * (return_k - drop_k - supply_k)
        if physics.has_chips:
            water_k = (site.per_branch(supply_end_k) + branch_end_k) / 2
            over_k = was.chip_k - (site.per_branch(was.supply_k) + was.branch_k) / 2
            plate_k = physics.plate_k(given.power_w, flow, shares)
            chip_k = water_k + _lagged(over_k, plate_k, s / hall.chip_lag_s)

        hot_aim_k = cold_k + np.vecdot(flow, drop_k) / primary
        hot_k = _mean(was.hot_k, hot_aim_k, loop_turns)
        passed_w = (hot_k - basin_k) / (plant.approach_k_per_w + 1 / primary)
        pipe_k, cold_aim_k = self._piped(was.pipe_k, hot_k - passed_w / primary, s * primary)
        range_k = passed_w / outer
        warm_k = basin_k + range_k
        shed_k, fan_aim = self._rejected(was, given, primary, range_k, warm_k, s)
        chill_w, chill_aim_w = was.chill_w, was.chill_aim_w
        if hall.has_chiller:
            over_k = warm_k - shed_k - asked.tower_k - hall.chiller_offset_k
            chill_aim_w = clip(outer * over_k, 0.0, plant.capacity_w)
            # It unloads at once, or a fall in the flow would freeze what little is left.
            mean_w = np.minimum(
                _mean(chill_w, was.chill_aim_w, s / hall.chiller_lag_s), chill_aim_w
            )
            chill_w = np.minimum(_lagged(chill_w, chill_aim_w, s / hall.chiller_lag_s), chill_aim_w)
            shed_k = shed_k + mean_w / outer

        opening_aim = physics.duty(asked.supply_k, return_k, primary_k, widest)
        return State(
            branch_k=branch_end_k,
            chip_k=chip_k,
            supply_k=supply_end_k,
            dp_kpa=was.dp_kpa + (dp_aim_kpa - dp_kpa) * (s / hall.pump_lag_s),
            opening=_lagged(was.opening, opening_aim, s / hall.valve_lag_s),
            hot_k=was.hot_k + (hot_aim_k - hot_k) * loop_turns,
            cold_k=was.cold_k + (cold_aim_k - cold_k) * loop_turns,
            basin_k=was.basin_k + (range_k - shed_k) * basin_turns,
            fan=_lagged(was.fan, fan_aim, s / hall.fan_lag_s),
            pipe_k=pipe_k,
            chill_w=chill_w,
            condenser_k=given.air.condenser_k + 0 * basin_k,
            opening_aim=opening_aim,
            cold_aim_k=cold_aim_k,
            basin_aim_k=warm_k - shed_k,
            fan_aim=fan_aim,
            chill_aim_w=chill_aim_w,
            rejected_j=was.rejected_j + shed_k * outer * s,
        )

    def _piped(self, was_k: Floats, water_k: Floats, moved_j_per_k: Value) -> tuple[Floats, Floats]:
        """The pipe's lengths after a step, and the mean of what left it."""
        if not self.has_pipe:
            return was_k, water_k
        turns, lengths_k = moved_j_per_k / self.length_j_per_k, []
        renewed = _renewed(turns)
        for length_k in np.moveaxis(was_k, -1, 0):
            mean_k = length_k + renewed * (water_k - length_k)
            lengths_k.append(length_k + turns * (water_k - mean_k))
            water_k = mean_k
        return np.stack(lengths_k, axis=-1), water_k

    def _rejected(
        self, was: State, given: Inputs, primary: Value, range_k: Floats, warm_k: Floats, s: float
    ) -> tuple[Floats, Floats]:
        """How much the tower or the cooler cools the water by, and where its fans are heading."""
        hall, plant, tower_k = self.hall, self.plant, given.asked.tower_k
        if hall.rejection is Rejection.NONE:
            return (warm_k - tower_k) * (not hall.has_chiller), was.fan
        rejector, over_k = plant.rejector(primary, given.air, range_k), warm_k - given.air.sink_k
        fan = _mean(was.fan, was.fan_aim, s / hall.fan_lag_s)
        useful_k = np.maximum(over_k, 0.0) if hall.has_chiller else over_k
        fan_aim = plant.demand(rejector, warm_k, tower_k, given.air)
        return rejector.effectiveness(fan) * useful_k, fan_aim


def _renewed(turns: Value) -> Floats:
    """The mean part of a first-order lag's way that is done, over `turns` time constants."""
    result: Floats = 1 + np.expm1(-turns) / turns
    return result


def _mean(start: Floats, aim: Floats, turns: Value) -> Floats:
    return start + _renewed(turns) * (aim - start)


def _lagged(start: Floats, aim: Floats, turns: Value) -> Floats:
    result: Floats = start - np.expm1(-turns) * (aim - start)
    return result

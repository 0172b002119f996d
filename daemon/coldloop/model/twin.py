"""A hall that can be stepped through time, and where it comes to rest."""

import math
from dataclasses import fields, replace

import numpy as np
from numpy.typing import ArrayLike

from coldloop.model.central import Central
from coldloop.model.dynamics import PIPE_LENGTHS, Dynamics, Inputs
from coldloop.model.hall import Hall
from coldloop.model.parameters import Parameters
from coldloop.model.physics import LEAST_DP_KPA, Exchange
from coldloop.model.state import Outputs, State
from coldloop.points import ACTUATORS
from coldloop.signals import Setpoints
from coldloop.site import Bools, Floats, Site

_SETTLED_K, _MOST_TRIES = 1e-8, 60


class Twin:
    """A batch of plants. `settle` comes first. Inputs broadcast to the batch, and must be finite,
    but for one of the two bulbs.

    `parameters` and `state` may be replaced between steps. A step longer than `resolution_s`, or
    than half of the central plant's shortest lag, is divided.
    """

    state: State

    def __init__(
        self,
        site: Site,
        parameters: Hall | Parameters,
        batch: tuple[int, ...] = (),
        resolution_s: float = 7.5,
    ) -> None:
        self.site = site
        self.batch = batch
        self.resolution_s = resolution_s
        self.parameters = parameters

    @property
    def parameters(self) -> Hall | Parameters:
        return self._parameters

    @parameters.setter
    def parameters(self, parameters: Hall | Parameters) -> None:
        self._parameters, self.hall = parameters, _as_hall(self.site, parameters)
        self._dynamics = Dynamics(self.hall)

    def settle(
        self,
        setpoints: Setpoints,
        branch_power_w: ArrayLike,
        wet_bulb_k: ArrayLike,
        where: Bools | None = None,
        *,
        dry_bulb_k: ArrayLike = np.nan,
    ) -> None:
        """Puts the plants in their steady state: all, or those that the mask `where` marks."""
        given = _inputs(self.hall, setpoints, branch_power_w, wet_bulb_k, dry_bulb_k)
        settled = _at_rest(self.hall, given, self.batch)
        if where is not None:
            merged = {name.name: getattr(self.state, name.name).copy() for name in fields(State)}
            for name, values in merged.items():
                values[where] = getattr(settled, name)[where]
            settled = State(**merged)
        self.state = settled

    def step(
        self,
        setpoints: Setpoints,
        branch_power_w: ArrayLike,
        wet_bulb_k: ArrayLike,
        dt_s: float,
        *,
        dry_bulb_k: ArrayLike = np.nan,
    ) -> Outputs:
        """Holds the inputs for `dt_s`, and returns the outputs at the end of that time."""
        given = _inputs(self.hall, setpoints, branch_power_w, wet_bulb_k, dry_bulb_k)
        count = math.ceil(dt_s / min(self.resolution_s, self._dynamics.longest_step_s))
        for _ in range(count):
            self.state = self._dynamics.advance(self.state, given, dt_s / count)
        return self.outputs()

    def outputs(self) -> Outputs:
        return _outputs(self.hall, self.state)

    def stored_j(self) -> Floats:
        """The heat in all the water, counted from 0 K."""
        return self._dynamics.stored_j(self.state)


def steady_state(
    site: Site,
    parameters: Hall | Parameters,
    setpoints: Setpoints,
    branch_power_w: ArrayLike,
    wet_bulb_k: ArrayLike,
    *,
    dry_bulb_k: ArrayLike = np.nan,
) -> Outputs:
    """Where the twin comes to rest. The batch is what the arguments broadcast to."""
    hall = _as_hall(site, parameters)
    given = _inputs(hall, setpoints, branch_power_w, wet_bulb_k, dry_bulb_k)
    return _outputs(hall, _at_rest(hall, given, ()))


def _as_hall(site: Site, parameters: Hall | Parameters) -> Hall:
    return parameters.hall(site) if isinstance(parameters, Parameters) else parameters


def _inputs(
    hall: Hall, asked: Setpoints, power_w: ArrayLike, wet_bulb_k: ArrayLike, dry_bulb_k: ArrayLike
) -> Inputs:
    physics, wet_k = hall.physics, np.asarray(wet_bulb_k, float)
    air = physics.plant.air(wet_k, np.asarray(dry_bulb_k, float))
    lacking = {p.field for name, p in ACTUATORS.items() if name not in hall.site.actuators}
    if lacking - {"valves"}:
        usual = hall.resting(air.sink_k)
        asked = replace(asked, **{name: getattr(usual, name) for name in lacking})
    shares = physics.shares(None if "valves" in lacking else asked.valves)
    return Inputs(asked, shares, np.asarray(power_w, float), physics.heat_w(power_w), air)


def _outputs(hall: Hall, state: State) -> Outputs:
    physics, plant = hall.physics, hall.physics.plant
    flow, cdu_pumps_w = physics.flow(state.dp_kpa), physics.cdu_pump_w(state.dp_kpa)
    primary = physics.primary(state.opening, flow, physics.wall(flow))
    fan_w, pump_w = plant.fan_w(state.fan), plant.pump_w(primary.sum(-1))
    chiller_w = plant.chiller_w(state.chill_w, state.basin_k, state.condenser_k)
    all_pumps_w = np.asarray(pump_w + cdu_pumps_w.sum(-1))
    return Outputs(
        state.branch_k,
        state.supply_k,
        np.asarray(state.basin_k),
        fan_w,
        pump_w if "cdu_pump_power" in hall.site.sensors else all_pumps_w,
        chiller_w,
        cdu_pumps_w,
        flow / hall.coolant_j_per_kg_k,
        state.dp_kpa,
        physics.primary_valve(state.opening, primary),
        state.chip_k if physics.has_chips else np.full(state.chip_k.shape, np.nan),
        np.asarray(fan_w + all_pumps_w + chiller_w),
    )


def _at_rest(hall: Hall, given: Inputs, batch: tuple[int, ...]) -> State:
    site, physics, asked = hall.site, hall.physics, given.asked
    rows = given.heat_w, asked.supply_k, asked.dp_kpa, asked.valves
    batch = np.broadcast_shapes(
        batch,
        hall.batch,
        given.air.sink_k.shape,
        np.shape(asked.tower_k),
        *(np.shape(a)[:-1] for a in rows),
    )
    dp_kpa = np.maximum(asked.dp_kpa, np.full((*batch, site.n_cdus), LEAST_DP_KPA))
    cdu_w = site.sum_by_cdu(given.heat_w) + physics.pump_heat_w(dp_kpa) + 0 * dp_kpa
    cdus, central = _balanced(hall, given, cdu_w, dp_kpa)
    heat_w, flow = cdu_w.sum(-1), physics.flow(dp_kpa)
    cold_k, inlet_k = physics.inlet_k(heat_w, central.water_k), site.per_branch(cdus.supply_k)
    rise_k = given.heat_w / (site.per_branch(flow) * given.shares)
    chip_k = branch_k = inlet_k + rise_k
    if physics.has_chips:
        chip_k = inlet_k + rise_k / 2 + physics.plate_k(given.power_w, flow, given.shares)
    return State(
        branch_k=branch_k,
        chip_k=chip_k,
        supply_k=cdus.supply_k,
        dp_kpa=dp_kpa,
        opening=cdus.duty,
        hot_k=cold_k + heat_w / cdus.primary_w_per_k.sum(-1),
        cold_k=cold_k,
        basin_k=central.water_k,
        fan=central.demand,
        pipe_k=np.repeat(cold_k[..., None], PIPE_LENGTHS, axis=-1),
        chill_w=central.chill_w,
        condenser_k=given.air.condenser_k + np.zeros(batch),
        opening_aim=cdus.duty,
        cold_aim_k=cold_k,
        basin_aim_k=central.water_k,
        fan_aim=central.demand,
        chill_aim_w=central.chill_w,
        rejected_j=np.zeros(batch),
    )


def _balanced(hall: Hall, given: Inputs, cdu_w: Floats, dp_kpa: Floats) -> tuple[Exchange, Central]:
    """The facility water at which the CDUs take the flow that lets the plant make that water."""
    physics, asked, heat_w = hall.physics, given.asked, cdu_w.sum(-1)

    def cdus(water_k: Floats) -> Exchange:
        return physics.exchange(cdu_w, dp_kpa, asked.supply_k, physics.inlet_k(heat_w, water_k))

    def central(flow: Floats | float) -> Central:
        return physics.plant.steady(heat_w, flow, asked.tower_k, given.air)

    warmest = central(physics.plant.most_flow)
    if not hall.throttled:
        return cdus(warmest.water_k), warmest
    # The water is between its setpoint and what the most flow would give. Secant steps close in,
    # and the interval is halved where one would leave it.
    low_k, high_k = asked.tower_k + 0 * heat_w, warmest.water_k + 1.0
    water_k, last_k, last_miss_k = low_k, low_k - 1.0, np.nan * low_k
    for _ in range(_MOST_TRIES):
        exchange = cdus(water_k)
        plant = central(exchange.primary_w_per_k.sum(-1))
        miss_k = plant.water_k - water_k
        done = ~(np.abs(miss_k) > _SETTLED_K)
        if done.all():
            break
        low_k = np.where(miss_k > 0, water_k, low_k)
        high_k = np.where(miss_k < 0, water_k, np.maximum(high_k, plant.water_k + _SETTLED_K))
        with np.errstate(all="ignore"):
            next_k = water_k - miss_k * (water_k - last_k) / (miss_k - last_miss_k)
        next_k = np.where(np.isnan(last_miss_k), plant.water_k, next_k)
        next_k = np.where((next_k > low_k) & (next_k < high_k), next_k, (low_k + high_k) / 2)
        water_k, last_k, last_miss_k = np.where(done, water_k, next_k), water_k, miss_k
    return exchange, plant

"""The twin, bent by learned factors into a model of the plant at hand."""

from dataclasses import dataclass

import numpy as np

from coldloop import Floats, Setpoints, Site
from coldloop.twin import (
    CABINETS_PER_CDU,
    WATER_J_PER_KG_K,
    Outputs,
    Parameters,
    State,
    Twin,
    nominal_power_w,
    steady_state,
)

#: The pressure at which the flow is the twin's, whatever law it is found to follow.
PIVOT_KPA = 31.5
#: A CDU's full load on Frontier, in one cabinet. It warms the water by 12 K.
DESIGN_W = 205e3

_HORIZON_STEPS, _STEP_S = 16, 30.0


@dataclass(frozen=True)
class Factor:
    """`doubt` is the standard deviation of its logarithm, before anything has been seen."""

    scales: tuple[str, ...]
    doubt: float
    least: float
    most: float


FACTORS = {
    "exchanger": Factor(("exchanger",), 0.25, 0.3, 3.0),
    "tower": Factor(("tower",), 0.15, 0.5, 1.4),
    "shared_heat": Factor(("shared_heat",), 0.7, 0.11, 2.0),
    "cabinet_lag": Factor(("cabinet_kg", "supply_kg"), 0.5, 0.3, 9.0),
    "plant_lag": Factor(("loop_kg", "basin_kg", "fan_lag_s"), 0.4, 0.5, 6.0),
    "valve_lag": Factor(("valve_lag_s",), 0.7, 0.15, 4.0),
    "pump_lag": Factor(("pump_lag_s",), 0.7, 0.11, 3.0),
    # Flow goes as the pressure, and as a valve's opening, to these powers.
    "dp_law": Factor((), 0.3, 0.3, 1.3),
    "valve_law": Factor((), 0.3, 0.4, 2.5),
    "fan_power": Factor((), 3.0, 1e-3, 1e2),
    "pump_power": Factor((), 3.0, 1e-3, 1e2),
}


class Plant:
    """`factors` has a last axis in the order of FACTORS, and any batch axes before it.

    `size` turns each CDU's measured power into the power that warms a twin's CDU as much.
    """

    def __init__(self, site: Site, factors: Floats, size: Floats, kpa: float) -> None:
        self.site, self.size, self._kpa = site, size, kpa
        self.factor = dict(zip(FACTORS, np.moveaxis(factors, -1, 0), strict=True))
        self.parameters = Parameters().scaled(
            {key: self.factor[name] for name, each in FACTORS.items() for key in each.scales}
        )

    @property
    def rated_fans_w(self) -> float:
        return float(nominal_power_w(self.site) / 2 * self.factor["fan_power"])

    def pressure(self, dp_kpa: Floats) -> Floats:
        """The twin's pressure for the same flow."""
        relative = dp_kpa / (self._kpa * PIVOT_KPA)
        result: Floats = PIVOT_KPA * relative ** self.factor["dp_law"][..., None]
        return result

    def shares(self, valves: Floats) -> Floats:
        """Each branch's share of its CDU's flow."""
        return self.site.shares(np.maximum(valves, 1e-3) ** self.factor["valve_law"][..., None])

    def valves(self, shares: Floats) -> Floats:
        return self.site.shares(shares ** (1 / self.factor["valve_law"]))

    def as_twin(self, setpoints: Setpoints) -> Setpoints:
        dp_kpa, shares = self.pressure(setpoints.dp_kpa), self.shares(setpoints.valves)
        return Setpoints(setpoints.supply_k, dp_kpa, shares, setpoints.tower_k)

    def sized(self, power_w: Floats) -> Floats:
        sized_w: Floats = power_w * self.site.per_branch(self.size)
        return sized_w

    def mixed(self, power_w: Floats) -> Floats:
        """The heat that each branch's water takes up."""
        mean_w = self.site.per_branch(self.site.mean_by_cdu(power_w))
        heat_w: Floats = power_w + self.parameters.shared_heat * (mean_w - power_w)
        return heat_w

    def rise_k(self, heat_w: Floats, twin_kpa: Floats, shares: Floats) -> Floats:
        """How far above the supply each branch settles."""
        flow = self.parameters.flow_kg_per_s_kpa * WATER_J_PER_KG_K * self.site.per_branch(twin_kpa)
        rise_k: Floats = CABINETS_PER_CDU * self.sized(heat_w) / (flow * shares)
        return rise_k

    def pumps_w(self, dp_kpa: Floats) -> Floats:
        """Each CDU's pump, with its share of the central ones."""
        p = self.parameters
        twin_w = p.plant_pump_w + p.cdu_pump_w_per_kpa2 * (dp_kpa / self._kpa) ** 2
        result: Floats = self.factor["pump_power"] * twin_w
        return result

    def settled(self, as_twin: Setpoints, cdu_w: Floats, wet_bulb_k: float) -> Outputs:
        return steady_state(self.site, self.parameters, as_twin, self._spread(cdu_w), wet_bulb_k)

    def ahead(
        self, state: State, as_twin: Setpoints, cdu_w: Floats, wet_bulb_k: float
    ) -> tuple[Floats, Floats]:
        """The supply temperature and the twin's pressure along the horizon, with time first."""
        step_s, power_w = _STEP_S * float(self.factor["plant_lag"]), self._spread(cdu_w)
        twin = Twin(self.site, self.parameters, resolution_s=step_s)
        twin.state = state
        supply_k, twin_kpa = [], []
        for _ in range(_HORIZON_STEPS):
            supply_k.append(twin.step(as_twin, power_w, wet_bulb_k, step_s).supply_temperature_k)
            twin_kpa.append(twin.state.dp_kpa)
        return np.array(np.broadcast_arrays(*supply_k)), np.array(twin_kpa)

    def _spread(self, cdu_w: Floats) -> Floats:
        return self.sized(self.site.per_branch(cdu_w) * self.site.equal_shares)

"""A hall at rest, part by part and in closed form. Arguments broadcast, and batch axes lead.

Given the facility water, each CDU stands alone, so a planner can search them all at once and add
up. A flow is a rate of heat capacity, in W/K.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coldloop.model.central import TINY_K, Central, CentralPlant
from coldloop.model.exchangers import FILM_LAW, Throttled, counterflow
from coldloop.model.hall import WATER_J_PER_KG_K, Hall, Value
from coldloop.site import Floats, clip

# A shut valve or a stopped pump still lets a trickle through, which keeps temperatures finite.
LEAST_DP_KPA = 1.0
_LEAST_SHARE = 1e-3


class Exchange(NamedTuple):
    #: What the CDU reaches, and what it would with its primary valve wide open.
    supply_k: Floats
    coldest_k: Floats
    #: The heat that it passes, over what it would pass wide open.
    duty: Floats
    primary_w_per_k: Floats


class Lags(NamedTuple):
    branch: Floats
    supply: Floats
    pump: Floats
    water: Floats


class Physics:
    def __init__(self, hall: Hall) -> None:
        self.hall, site = hall, hall.site
        self.site, self._cdus = site, np.ones(site.n_cdus)
        self.has_chips = "chip_temperature" in hall.sensors
        self.rated_flow = hall.flow_kg_per_s * hall.coolant_j_per_kg_k
        self.most_primary = hall.primary_kg_per_s * WATER_J_PER_KG_K
        self.plant = CentralPlant(hall, (self.most_primary * self._cdus).sum(-1))
        #: Each branch's share of the flow, with equal valves.
        self.natural = site.shares(hall.branch_flow * site.equal_shares)
        self.supply_j_per_k = hall.supply_kg * hall.coolant_j_per_kg_k
        cabinets_j_per_k = hall.cabinets * hall.cabinet_kg * hall.coolant_j_per_kg_k
        self.branch_j_per_k = self._by_branch(cabinets_j_per_k) * self.natural
        self._heat = hall.cabinets * self._by_branch(hall.captured) * np.ones(site.n_branches)
        self._shared = self._by_branch(np.minimum(hall.shared_heat, 1.0))
        self._valve_law = self._by_branch(hall.valve_law)
        self._chip_law = self._by_branch(hall.chip_law)
        self._films = bool(np.any(hall.secondary_film))
        self._pump_heats = bool(np.any(hall.pump_heat))

    def _by_branch(self, value: Value) -> Value:
        many = np.shape(value)[-1:] > (1,)
        return self.site.per_branch(np.asarray(value)) if many else value

    def shares(self, valves: Floats | None) -> Floats:
        """Each branch's share of its CDU's flow."""
        site = self.site
        if valves is None or site.n_branches == site.n_cdus:
            return self.natural
        openings = np.maximum(valves, _LEAST_SHARE * site.equal_shares) ** self._valve_law
        weights = openings * self.hall.branch_flow
        shares: Floats = weights / site.per_branch(site.sum_by_cdu(weights))
        return shares

    def heat_w(self, branch_power_w: ArrayLike) -> Floats:
        """What enters each branch's water, in all the cabinets of its CDU."""
        site, own_w = self.site, self._heat * np.asarray(branch_power_w)
        spread_w = site.per_branch(site.sum_by_cdu(own_w)) * self.natural
        heat_w: Floats = own_w + self._shared * (spread_w - own_w)
        return heat_w

    def _pressure(self, dp_kpa: Value) -> Floats:
        return np.maximum(dp_kpa, LEAST_DP_KPA * self._cdus) / self.hall.rated_dp_kpa

    def flow(self, dp_kpa: Value) -> Floats:
        return self.rated_flow * self._pressure(dp_kpa) ** self.hall.dp_law

    def flow_l_per_s(self, dp_kpa: Value) -> Floats:
        """A litre is taken for a kilogram, so `coolant_j_per_kg_k` is really that of a litre."""
        return self.flow(dp_kpa) / self.hall.coolant_j_per_kg_k

    def cdu_pump_w(self, dp_kpa: Value) -> Floats:
        hall = self.hall
        return hall.cdu_pump_idle_w + hall.cdu_pump_w * self._pressure(dp_kpa) ** hall.cdu_pump_law

    def pump_heat_w(self, dp_kpa: Value) -> Value:
        """It enters after the branches, and before the exchanger."""
        return self.hall.pump_heat * self.cdu_pump_w(dp_kpa) if self._pump_heats else 0.0

    def cdu_heat_w(self, branch_power_w: ArrayLike, dp_kpa: Value) -> Floats:
        racks_w = self.site.sum_by_cdu(self._heat * np.asarray(branch_power_w))
        return racks_w + self.pump_heat_w(dp_kpa)

    def plate_k(self, branch_power_w: ArrayLike, flow: Floats, shares: Floats) -> Floats:
        """How far the hottest chip runs over the mean of its branch's inlet and outlet."""
        relative = self.site.per_branch(flow / self.rated_flow) * (shares / self.natural)
        rated_k = self.hall.chip_k_per_w * np.asarray(branch_power_w)
        plate_k: Floats = rated_k * relative**-self._chip_law
        return plate_k

    def rise(
        self, branch_power_w: ArrayLike, dp_kpa: Value, valves: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """How far over its supply each branch settles, and its hottest chip (NaN with none)."""
        flow, shares = self.flow(dp_kpa), self.shares(valves)
        rise_k = self.heat_w(branch_power_w) / (self.site.per_branch(flow) * shares)
        if not self.has_chips:
            return rise_k, np.full(rise_k.shape, np.nan)
        return rise_k, rise_k / 2 + self.plate_k(branch_power_w, flow, shares)

    def wall(self, flow: Floats) -> Value:
        """The exchanger's resistance, with its primary valve wide open."""
        hall = self.hall
        if not self._films:
            return 1 / hall.exchanger_w_per_k
        film = hall.secondary_film * ((flow / self.rated_flow) ** FILM_LAW - 1)
        return (1 + film) / hall.exchanger_w_per_k

    def widest(self, flow: Floats, wall: Value) -> Floats:
        """The most of the way from its return to the facility water that a CDU can cool."""
        return counterflow(1 / wall, flow, self.most_primary) / flow

    def duty(self, aim_k: Value, return_k: Floats, inlet_k: Floats, widest: Floats) -> Floats:
        """The duty that would hold a supply setpoint."""
        available_k = widest * np.maximum(return_k - inlet_k, TINY_K)
        return clip((return_k - aim_k) / available_k, self.hall.least_duty, 1.0)

    def primary(self, duty: Floats, flow: Floats, wall: Value) -> Floats:
        """The facility water that a CDU takes for a duty."""
        hall = self.hall
        if not hall.throttled:
            return self.most_primary * np.ones(duty.shape)
        film = hall.primary_film / hall.exchanger_w_per_k
        exchanger = Throttled(wall, film, self.most_primary, flow)
        return self.most_primary * exchanger.share(exchanger.resistance(1.0) / duty)

    def primary_valve(self, duty: Floats, primary: Floats) -> Floats:
        """The position of an equal-percentage valve that has only part of the loop's pressure."""
        hall = self.hall
        if not hall.throttled:
            return duty
        share = np.minimum(primary / self.most_primary, 1.0) ** 2
        size = hall.valve_authority * share / (1 - (1 - hall.valve_authority) * share)
        return clip(1 + np.log(size) / (2 * hall.valve_span), 0.0, 1.0)

    def exchange(self, heat_w: Floats, dp_kpa: Value, supply_k: Value, inlet_k: Value) -> Exchange:
        """Each CDU, given its heat, its setpoints, and the facility water that reaches it."""
        flow = self.flow(dp_kpa)
        wall, drop_k, water_k = self.wall(flow), heat_w / flow, np.asarray(inlet_k)[..., None]
        widest = self.widest(flow, wall)
        coldest_k = water_k + drop_k * (1 / widest - 1)
        warmest_k = water_k + drop_k * (1 / (self.hall.least_duty * widest) - 1)
        reached_k = clip(supply_k, coldest_k, warmest_k)
        duty = self.duty(supply_k, reached_k + drop_k, water_k, widest)
        return Exchange(reached_k, coldest_k, duty, self.primary(duty, flow, wall))

    def inlet_k(self, heat_w: Value, water_k: Value) -> Floats:
        """What reaches the CDUs, of facility water at `water_k`, given the whole hall's heat."""
        return np.asarray(water_k + heat_w * self.plant.approach_k_per_w)

    def central(
        self,
        heat_w: Value,
        primary_w_per_k: Value,
        tower_k: Value,
        wet_bulb_k: Value,
        dry_bulb_k: Value = np.nan,
    ) -> Central:
        """The central plant, given the sums over all CDUs of their heat and their primary flow."""
        air = self.plant.air(wet_bulb_k, dry_bulb_k)
        return self.plant.steady(heat_w, primary_w_per_k, tower_k, air)

    @property
    def lags_s(self) -> Lags:
        """Roughly how long each takes to go 63% of the way, at the rated flows."""
        hall, plant = self.hall, self.plant
        flow = self.rated_flow * self._cdus
        water_s = WATER_J_PER_KG_K * (
            (hall.loop_kg + hall.pipe_kg) / plant.most_flow
            + hall.basin_kg / plant.outer_flow(plant.most_flow)
        )
        return Lags(
            self.branch_j_per_k / (self.site.per_branch(flow) * self.natural),
            hall.valve_lag_s + self.supply_j_per_k / flow,
            hall.pump_lag_s * self._cdus,
            np.asarray(water_s + hall.fan_lag_s),
        )

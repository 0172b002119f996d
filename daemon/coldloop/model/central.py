"""The central plant: the facility pump, a tower or a dry cooler, and a chiller that trims."""

from typing import NamedTuple

import numpy as np

from coldloop.config.model import Rejection
from coldloop.model.cooler import Cooler, entering_air_k
from coldloop.model.exchangers import counterflow
from coldloop.model.hall import WATER_J_PER_KG_K, Hall, Value
from coldloop.model.tower import Tower
from coldloop.site import Floats, clip

TINY_K = 1e-6
# However warm the water and cold the air, a compressor needs this much to work against.
_LEAST_LIFT_K = 8.0
# A chiller cycles under this share of its capacity.
_LEAST_CHILL = 0.05


class Central(NamedTuple):
    water_k: Floats
    fan_w: Floats
    chiller_w: Floats
    #: The facility's pumps, without the CDUs'.
    pump_w: Floats
    demand: Floats
    #: The heat that the chiller takes out.
    chill_w: Floats


class Air(NamedTuple):
    #: What the water is cooled towards, and what the chiller gives its heat to.
    sink_k: Floats
    condenser_k: Floats


class CentralPlant:
    """`flow` is that of all the CDUs' primary sides, as a rate of heat capacity in W/K."""

    def __init__(self, hall: Hall, most_flow: Value) -> None:
        self.hall, self.most_flow = hall, most_flow
        #: What a plate exchanger puts between the tower's water and the CDUs', for each watt.
        self.approach_k_per_w: Value = 0.0
        if hall.isolated:
            plate = counterflow(hall.plant_exchanger_w_per_k, most_flow, self.outer_flow(most_flow))
            self.approach_k_per_w = 1 / plate - 1 / most_flow
        # A chiller with nothing before it was sized for all the heat.
        alone = hall.rejection is Rejection.NONE
        self.capacity_w = np.inf if alone else hall.chiller_capacity_w

    def outer_flow(self, flow: Value) -> Value:
        """Through the tower or the cooler."""
        return self.hall.tower_kg_per_s * WATER_J_PER_KG_K if self.hall.isolated else flow

    def air(self, wet_bulb_k: Value, dry_bulb_k: Value) -> Air:
        """Where one bulb is unknown it is made from the other, and where both, a mild day."""
        hall = self.hall
        if hall.rejection is Rejection.TOWER:
            made_k = dry_bulb_k - hall.wet_depression_k
            wet_k = np.where(np.isnan(wet_bulb_k), made_k, wet_bulb_k)
            return Air(wet_k, wet_k)
        dry_k = np.where(np.isnan(dry_bulb_k), wet_bulb_k + hall.wet_depression_k, dry_bulb_k)
        if hall.rejection is Rejection.NONE:
            dry_k = np.where(np.isnan(dry_k), 293.15, dry_k)
        if "wet_bulb" not in hall.sensors:  # Its pads were fitted to the dry bulb alone.
            wet_bulb_k = np.nan
        wet_k = np.where(np.isnan(wet_bulb_k), dry_k - hall.wet_depression_k, wet_bulb_k)
        return Air(entering_air_k(hall, wet_k, dry_k), dry_k)

    def rejector(self, flow: Value, air: Air, range_k: Value) -> Tower | Cooler:
        outer = self.outer_flow(flow)
        if self.hall.rejection is Rejection.TOWER:
            return Tower(self.hall, outer / WATER_J_PER_KG_K, air.sink_k, range_k)
        return Cooler(self.hall, outer, flow / self.most_flow)

    def demand(self, rejector: Tower | Cooler, warm_k: Floats, aim_k: Value, air: Air) -> Floats:
        """What the fans would be asked for, to cool water from `warm_k` to `aim_k`."""
        over_k = warm_k - air.sink_k
        demand = rejector.demand((warm_k - aim_k) / np.maximum(over_k, TINY_K))
        # With a chiller the water may come back colder than the air. The fans then stop.
        return demand * clip(over_k, 0.0, 1.0) if self.hall.has_chiller else demand

    def steady(self, heat_w: Value, flow: Value, tower_k: Value, air: Air) -> Central:
        hall, outer = self.hall, self.outer_flow(flow)
        range_k = np.asarray(heat_w / outer)
        if hall.rejection is Rejection.NONE:
            demand = np.zeros(np.broadcast(range_k, tower_k, air.sink_k).shape)
            water_k = tower_k + hall.chiller_offset_k + demand
            chill_w = hall.has_chiller * heat_w + demand
        else:
            rejector = self.rejector(flow, air, range_k)
            water_k = np.maximum(tower_k, air.sink_k + range_k * (1 / rejector.best - 1))
            chill_w = np.zeros_like(water_k)
            if hall.has_chiller:
                left_k = range_k - self.capacity_w / outer
                flat_out_k = np.where(left_k > 0, air.sink_k - range_k + left_k / rejector.best, 0)
                water_k = clip(tower_k + hall.chiller_offset_k, flat_out_k, water_k)
                shed_k = rejector.best * np.maximum(water_k + range_k - air.sink_k, 0.0)
                chill_w = np.maximum(heat_w - outer * shed_k, 0.0)
            demand = self.demand(rejector, water_k + range_k, tower_k, air)
        chiller_w = self.chiller_w(chill_w, water_k, air.condenser_k)
        pump_w = self.pump_w(flow) + np.zeros_like(water_k)
        return Central(water_k, self.fan_w(demand), chiller_w, pump_w, demand, chill_w)

    def fan_w(self, demand: Value) -> Floats:
        """The fan law, and under the least speed the share of the time that they run."""
        hall = self.hall
        least = (Tower if hall.rejection is Rejection.TOWER else Cooler).least_speed
        share = np.maximum(demand, 0.0) * np.maximum(demand, least) ** (hall.fan_law - 1)
        return np.asarray(hall.fan_idle_w + hall.fan_w * share)

    def pump_w(self, flow: Value) -> Floats:
        hall = self.hall
        share = (flow / self.most_flow) ** hall.plant_pump_law
        return np.asarray(hall.plant_pump_idle_w + hall.plant_pump_w * share)

    def chiller_w(self, chill_w: Floats, water_k: Floats, condenser_k: Floats) -> Floats:
        """A share of Carnot's efficiency, and what it takes to run at all."""
        hall = self.hall
        if not hall.has_chiller:
            return np.zeros_like(chill_w)
        lift_k = np.maximum(condenser_k + hall.chiller_lift_k - water_k, _LEAST_LIFT_K)
        running = np.minimum(chill_w / (_LEAST_CHILL * hall.chiller_capacity_w + 1.0), 1.0)
        compressor_w = chill_w * lift_k / (hall.chiller_efficiency * water_k)
        return np.asarray(compressor_w + running * hall.chiller_idle_w)

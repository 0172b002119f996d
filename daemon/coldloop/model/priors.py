"""A hall sized from its description, by what is usual in today's AI halls.

The figures are vendors' rules of thumb: 1.5 L/min for each kW, an approach of 4 K, and so on.
"""

import math

import numpy as np

from coldloop.config.model import ModelSettings, Rejection
from coldloop.config.rules import Limits
from coldloop.errors import InputError
from coldloop.model.evidence import Doubt
from coldloop.model.hall import WATER_J_PER_KG_K, Hall, Origin
from coldloop.model.state import Outputs
from coldloop.points import ACTUATORS
from coldloop.site import Floats, Site

_IF_MAPPED = {"chip_temperature", "wet_bulb"}
_RATED_W = 600e3
_KG_PER_J = 1.5 / 60e3
_GLYCOL_J_PER_KG_K = 4000.0
_APPROACH_K = 4.0
# From the supply to the hottest chip's mean water, at full load.
_PLATE_K = 30.0

#: The standard deviation of each number's logarithm, before any data has been seen.
DOUBT = {
    "branch_flow": 0.1,
    "chip_k_per_w": 0.3,
    "flow_kg_per_s": 0.25,
    "dp_law": 0.08,
    "captured": 0.05,
    "chip_law": 0.7,
    "cabinet_kg": 0.5,
    "supply_kg": 0.4,
    "cdu_pump_w": 0.35,
    "cdu_pump_law": 0.08,
    "pump_lag_s": 0.4,
    "exchanger_w_per_k": 0.3,
    "primary_kg_per_s": 0.25,
    "valve_lag_s": 0.25,
    "plant_pump_w": 0.4,
    "plant_pump_idle_w": 0.5,
    "plant_pump_law": 0.25,
    "loop_kg": 0.25,
    "pipe_kg": 0.5,
    "basin_kg": 0.25,
    "fan_w": 0.35,
    "fan_lag_s": 0.3,
    "tower_air": 0.2,
    "cooler_w_per_k": 0.3,
    "cooler_air_w_per_k": 0.25,
    "pad_effectiveness": 0.15,
    "chiller_efficiency": 0.25,
}


def described(site: Site, model: ModelSettings, limits: Limits) -> Hall:
    each = limits.of(site)
    dp_kpa, supply_k = np.mean(each.dp_kpa, axis=0), np.mean(each.supply_k, axis=0)
    tower_k = np.clip(supply_k.min() - 2 * _APPROACH_K, *limits.tower_k)
    return sized(site, model, _rated_w(site, model), supply_k, dp_kpa, float(tower_k))


def _rated_w(site: Site, model: ModelSettings) -> Floats:
    if not isinstance(model.rated_w, dict):
        return np.full(site.n_cdus, model.rated_w or _RATED_W)
    if odd := set(model.rated_w) ^ set(site.cdus):
        raise InputError(
            f"model.rated_w and site.cdus differ in {min(odd)!r}. "
            "Give one power for all CDUs, or one for each."
        )
    return np.array([model.rated_w[cdu] for cdu in site.cdus])


def points_of(model: ModelSettings, has_valves: bool) -> frozenset[str]:
    """The sensors and actuators that such a hall would have."""
    cooled, dry = model.rejection is not Rejection.NONE, model.rejection is Rejection.DRY_COOLER
    has = {
        "wet_bulb": cooled and (not dry or model.pads),
        "dry_bulb": dry or model.chiller,
        "fan_power": cooled,
        "chiller_power": model.chiller,
        "chip_temperature": model.chips,
        "tower": cooled or model.chiller,
        "valve": has_valves,
    }
    every = "branch_power", "wet_bulb", "dry_bulb", *Outputs.points(), *ACTUATORS
    return frozenset(name for name in every if has.get(name, True))


def sized(
    site: Site,
    model: ModelSettings,
    rated_w: Floats,
    supply_k: Floats,
    dp_kpa: Floats,
    tower_k: float,
) -> Hall:
    """The usual hall for these full loads and these usual setpoints."""
    total_w, flow = float(rated_w.sum()), _KG_PER_J * rated_w
    branch_w, primary = site.per_branch(rated_w) * site.equal_shares, float(flow.sum())
    cooled, dry = model.rejection is not Rejection.NONE, model.rejection is Rejection.DRY_COOLER
    points = points_of(model, site.n_branches > site.n_cdus) | site.sensors & _IF_MAPPED
    # The pump also drives the flow through the exchanger and the filter, at an efficiency of 0.6.
    pump_w = flow * (dp_kpa + 100.0) / 0.6
    return Hall(
        site=site,
        origin=Origin.DESCRIBED,
        sensors=points.difference(ACTUATORS),
        actuators=points.intersection(ACTUATORS),
        rejection=model.rejection,
        has_chiller=model.chiller,
        doubt=Doubt(DOUBT),
        heaviest_w=branch_w,
        lightest_w=0.2 * branch_w,
        chip_k_per_w=_PLATE_K / branch_w,
        usual_supply_k=supply_k,
        rated_dp_kpa=dp_kpa,
        flow_kg_per_s=flow,
        dp_law=0.52,
        coolant_j_per_kg_k=_GLYCOL_J_PER_KG_K,
        chip_law=0.15,
        cabinet_kg=30 * flow,
        supply_kg=20 * flow,
        cdu_pump_w=0.97 * pump_w,
        cdu_pump_idle_w=0.03 * pump_w,
        cdu_pump_law=1.5,
        pump_heat=0.8,
        pump_lag_s=30.0,
        exchanger_w_per_k=rated_w / _APPROACH_K,
        secondary_film=0.4,
        primary_film=0.3,
        primary_kg_per_s=flow,
        least_duty=0.01,
        valve_span=math.log(50),
        valve_authority=0.5,
        valve_lag_s=40.0,
        usual_tower_k=tower_k,
        plant_pump_w=primary * 300.0 / 0.65 * 0.8,
        plant_pump_idle_w=primary * 300.0 / 0.65 * 0.2,
        plant_pump_law=2.0,
        loop_kg=60 * primary,
        pipe_kg=40 * primary,
        basin_kg=60 * primary,
        fan_w=cooled * total_w * (0.035 if dry else 0.015),
        fan_lag_s=90.0,
        tower_design_kg_per_s=total_w / (5.56 * WATER_J_PER_KG_K),
        cooler_w_per_k=total_w / 6.0,
        cooler_air_w_per_k=total_w / 7.0,
        air_film=0.3,
        water_film=0.15,
        pad_effectiveness=0.7 * model.pads,
        chiller_capacity_w=model.chiller * total_w,
        chiller_idle_w=model.chiller * 0.003 * total_w,
        chiller_offset_k=model.chiller * cooled * 0.3,
    )

"""The built-in controller: trim and respond, after ASHRAE Guideline 36, with valves on load.

A CDU that is heading over its aim requests cooling, and setpoints respond in proportion. Where
nobody requests any, they are trimmed towards saving power, more slowly, as far as the reserve
for the next job allows. Every move starts from the setpoints in force, so the baseline has no
memory to wind up, and takes over without a bump.
"""

import math

import numpy as np

from coldloop.control import headroom
from coldloop.control.guard import toward
from coldloop.control.record import Rules
from coldloop.signals import Measurements, Setpoints
from coldloop.site import Floats, clip

TRIM_K = 1.0  # An error of more than this trims no faster,
_RESPOND_K = 12.0  # and one of more than this responds no faster.
PUMPS_FIRST_K = 0.3  # Near the ceiling, a kelvin is cheaper from the pumps than from the fans.
_PUMPS_WORTH_K = 6.5  # About what the whole range of the pressure does for a branch.
#: By the cube laws of both, the CDUs' pumps are best at about this part of the other power.
_PUMPS_SHARE = 0.35
_FANS_SHARE = 0.8  # And the fans at about this part of what the facility pump could give up.
_PUMPS_AHEAD = 1 / 3
_VALVE_SWEEP_S = 200.0

Range = tuple[Floats | float, Floats | float]


def baseline(
    rules: Rules,
    seen: Measurements,
    trend_k_per_s: Floats,
    error_k: Floats,
    held: Setpoints,
    room: headroom.Headroom,
) -> Setpoints:
    """The next setpoints. `error_k` is from `errors_k`, and `held` are those in force."""
    site, limits, bounds = rules.site, rules.limits, rules.limits.of(rules.site)
    saving, reserve = rules.objective.kind == "energy", room.reserve
    gain = min(rules.period_s / rules.tuning.response_s, 0.5)

    def move(value: Floats, error: Floats, slew: float, allowed: Range) -> Floats:
        """Lowers `value` for a positive error, and walks it back inside `allowed` if need be."""
        step = slew * rules.period_s
        return clip(clip(value - gain * error, *allowed), value - step, value + step)

    # Cooling is taken in order of cost (supply, pumps, facility water), and given up in reverse.
    starved = headroom.starved(rules, seen, held)
    demand_k = clip(error_k, -TRIM_K, _RESPOND_K)
    least_kpa = np.fmax(bounds.dp_kpa[0], reserve.dp_kpa)
    supply_demand_k = demand_k
    if not saving and "dp" in site.actuators:
        pumps_idle = held.dp_kpa <= least_kpa * 1.001
        supply_demand_k = np.where(pumps_idle | (demand_k > 0), demand_k, 0.0)
    elif saving and rules.slow_valves and "tower" in site.actuators:
        supply_demand_k = np.maximum(demand_k, TRIM_K)  # An open valve is ready for the next job.
    dear_k = pump_error_k = error_k
    if saving:
        # Pumps answer in seconds, so they look less far ahead. The fans wait to see the heat.
        dear_k = np.fmin(error_k, _near_k(rules, seen, 0.0))
        ahead_k = _PUMPS_AHEAD * rules.tuning.lookahead_s * trend_k_per_s
        pump_error_k = np.fmin(error_k, _near_k(rules, seen, ahead_k)) + PUMPS_FIRST_K
    pump_demand_k = clip(pump_error_k, -TRIM_K, _RESPOND_K)
    pump_demand_k = np.where(starved | (pump_error_k > 2), pump_demand_k, -TRIM_K)
    if saving:
        pump_demand_k = np.fmax(pump_demand_k, _pumps_pay_k(seen))
    pump_demand_kpa = pump_demand_k * (bounds.dp_kpa[1] - bounds.dp_kpa[0]) / _PUMPS_WORTH_K
    # The facility water answers only CDUs that their own supply setpoint can no longer help.
    helpless, trim_k = starved | (dear_k > 2), -TRIM_K if saving else -TRIM_K / 4
    water_demand_k = np.where(helpless, clip(dear_k, -TRIM_K, _RESPOND_K), trim_k).max()
    # Too far over the air, and the facility pump spends more than the fans save.
    far_k = float(np.fmax(seen.wet_bulb_k, seen.dry_bulb_k)) + rules.tuning.approach_k[1]
    if saving and "dry_bulb" in site.sensors and not math.isnan(fans_k := _fans_pay_k(seen, room)):
        # How far that is differs widely between dry coolers, and with the load, so the meters say.
        water_demand_k, far_k = max(water_demand_k, fans_k), math.inf

    supply = headroom.coldest_supply_k(rules, seen), np.fmin(bounds.supply_k[1], reserve.supply_k)
    coldest_k = headroom.coldest_water_k(rules, seen)
    water = coldest_k, max(min(limits.tower_k[1], float(reserve.tower_k), far_k), coldest_k)
    return Setpoints(
        move(held.supply_k, supply_demand_k, limits.supply_slew_k_per_s, supply),
        move(
            held.dp_kpa, -pump_demand_kpa, limits.dp_slew_kpa_per_s, (least_kpa, bounds.dp_kpa[1])
        ),
        _valves(rules, seen, held.valves),
        move(held.tower_k, np.asarray(water_demand_k), limits.tower_slew_k_per_s, water),
    )


def errors_k(rules: Rules, seen: Measurements, trend_k_per_s: Floats) -> Floats:
    """How far over its aim each CDU is heading. The guard sees to one that is unknown."""
    site, objective, ahead_k = rules.site, rules.objective, rules.tuning.lookahead_s * trend_k_per_s
    heading_k = seen.branch_temperature_k + ahead_k
    error_k = headroom.over_k(rules, heading_k, lambda: seen.chip_temperature_k + ahead_k)
    error_k += rules.tuning.margin_k
    if objective.kind == "track":
        error_k = np.fmax(error_k, site.mean_by_cdu(heading_k) - objective.target_k)
    if not np.count_nonzero(unknown := np.isnan(heading_k)):
        return error_k
    # One that is idle, as one that is out of service is, asks nothing of the facility water.
    unknown_k = np.where(site.sum_by_cdu(seen.branch_power_w) == 0, -TRIM_K, 0.0)
    return np.where(site.any_by_cdu(unknown), unknown_k, error_k)


def _near_k(rules: Rules, seen: Measurements, ahead_k: Floats | float) -> Floats:
    """The error against the smaller margin that is kept where cooling costs power."""
    branch_k = seen.branch_temperature_k + ahead_k
    over_k = headroom.over_k(rules, branch_k, lambda: seen.chip_temperature_k + ahead_k)
    return over_k + headroom.DEAR_MARGIN * rules.tuning.margin_k


def _pumps_pay_k(seen: Measurements) -> float:
    """Positive while more flow would save more at the fans and the chiller than it costs."""
    own_w, facility_w = float(seen.cdu_pump_power_w.sum()), seen.pump_power_w
    if math.isnan(own_w):
        own_w = facility_w = facility_w / 2
    others_w = (seen.fan_power_w, seen.chiller_power_w, facility_w / 2)
    known_w = sum(each for each in others_w if not math.isnan(each))
    # An unknown power comes first in `min` and `max`, which then pass it on.
    return min(max(_PUMPS_SHARE * known_w / max(own_w, 1.0) - 1, -1.0), 1.0) * TRIM_K / 4


def _fans_pay_k(seen: Measurements, room: headroom.Headroom) -> float:
    """Positive while colder water would save more at the facility pump than it costs."""
    dear_w = seen.fan_power_w + (0.0 if math.isnan(seen.chiller_power_w) else seen.chiller_power_w)
    return float(clip(1 - dear_w / np.maximum(_FANS_SHARE * room.spare_pump_w, 1.0), -1, 0.25))


def _valves(rules: Rules, seen: Measurements, previous: Floats) -> Floats:
    """Flow follows load, and leans towards a branch that is hotter than its neighbours."""
    site, limits = rules.site, rules.limits
    temperature_k = seen.branch_temperature_k
    hotter_k = temperature_k - site.per_branch(site.mean_by_cdu(temperature_k))
    lean = np.exp(0.08 * clip(np.where(np.isnan(hotter_k), 0.0, hotter_k), -15.0, 15.0))
    # Bounded, so that temperature can outvote a power meter that is wildly wrong.
    load = clip(site.shares(seen.branch_power_w) / site.equal_shares, 0.4, 2.0)
    # In steps of 2% of an equal share, so that a flickering load does not wear the valves.
    weights = np.rint(50 * lean * load)
    wanted = site.lift(site.shares(weights), limits.valve_floor * site.equal_shares)
    step = min(limits.valve_slew_per_s, 1 / _VALVE_SWEEP_S) * rules.period_s
    return toward(site, site.shares(previous), wanted, step)

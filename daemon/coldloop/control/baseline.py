"""The built-in controller: trim and respond, after ASHRAE Guideline 36, with valves on load.

A CDU that is heading over its aim requests cooling, and setpoints respond in proportion. Where
nobody requests any, they are trimmed towards saving power, more slowly. Every move starts from
the setpoints in force, so the baseline has no memory to wind up, and takes over without a bump.
"""

import math

import numpy as np

from coldloop.control.guard import toward
from coldloop.control.record import Rules
from coldloop.signals import Measurements, Setpoints
from coldloop.site import Bools, Floats, clip

_TRIM_K = 1.0  # An error of more than this trims no faster,
_RESPOND_K = 12.0  # and one of more than this responds no faster.
_STARVED_K = 0.7  # Supply this far over its setpoint: the primary valve has no more to give.
_PUMPS_FIRST_K = 1.0  # Near the ceiling, a kelvin is cheaper from the pumps than from the fans.
_EXCHANGER_K = 4.0  # Supply runs at least this far over the tower's water under load.
_KPA_PER_K = 2.0
_VALVE_SWEEP_S = 200.0


def baseline(
    rules: Rules, seen: Measurements, trend_k_per_s: Floats, previous: Setpoints
) -> tuple[Setpoints, str]:
    """The next setpoints, and the reason for them."""
    site, limits, tuning = rules.site, rules.limits, rules.tuning
    error_k = _error_k(rules, seen.branch_temperature_k + tuning.lookahead_s * trend_k_per_s)
    saving = rules.objective.kind == "energy"

    def move(value: Floats, error: Floats, slew: float, bounds: tuple[float, float]) -> Floats:
        """Lowers `value` for a positive error, and walks it back inside `bounds` if need be."""
        gain = min(rules.period_s / tuning.response_s, 0.5)
        step = slew * rules.period_s
        return clip(clip(value - gain * error, *bounds), value - step, value + step)

    coldest_k = limits.supply_k[0]
    if not math.isnan(seen.dew_point_k):
        dry_k = seen.dew_point_k + limits.dew_point_margin_k
        coldest_k = min(max(coldest_k, dry_k), limits.supply_k[1])
    starved = previous.supply_k <= coldest_k + 0.01
    starved |= seen.supply_temperature_k > previous.supply_k + _STARVED_K
    if "supply" not in site.actuators:
        starved[:] = True

    # Cooling is taken in order of cost (supply, pumps, tower), and given up in reverse.
    demand_k = clip(error_k, -_TRIM_K, _RESPOND_K)
    pumps_idle = (previous.dp_kpa <= limits.dp_kpa[0] + 0.01) | ("dp" not in site.actuators)
    supply_demand_k = np.where(pumps_idle | (demand_k > 0), demand_k, 0.0)
    if saving and "tower" in site.actuators:
        # The tower sets the cost, so cold supply is a free reserve against the next job.
        supply_demand_k = np.maximum(demand_k, _TRIM_K)
    pump_error_k = clip(error_k + (_PUMPS_FIRST_K if saving else 0.0), -_TRIM_K, _RESPOND_K)
    pump_demand_k = np.where(starved | (error_k > 2), pump_error_k, -_TRIM_K)
    tower_demand_k = _tower_demand_k(demand_k, starved, saving)

    warmest_k = _ceiling_k(rules) - tuning.reserve_k if saving else math.inf
    supply_bounds = (coldest_k, max(min(limits.supply_k[1], warmest_k), coldest_k))
    tower_bounds = _tower_range(rules, seen, warmest_k - _EXCHANGER_K)
    setpoints = Setpoints(
        move(previous.supply_k, supply_demand_k, limits.supply_slew_k_per_s, supply_bounds),
        move(previous.dp_kpa, -_KPA_PER_K * pump_demand_k, limits.dp_slew_kpa_per_s, limits.dp_kpa),
        _valves(rules, seen, previous.valves),
        move(previous.tower_k, tower_demand_k, limits.tower_slew_k_per_s, tower_bounds),
    )
    return setpoints, _reason(rules, int(np.count_nonzero(error_k > 0.1)))


def _ceiling_k(rules: Rules) -> float:
    highest_k = min(rules.objective.ceiling_k, rules.limits.branch_trip_k - 1.0)
    return highest_k - rules.tuning.margin_k


def _error_k(rules: Rules, heading_k: Floats) -> Floats:
    """How far over its aim each CDU is heading. The guard sees to one that is unknown."""
    site, objective = rules.site, rules.objective
    error_k = site.max_by_cdu(heading_k) - _ceiling_k(rules)
    if objective.kind == "track":
        error_k = np.fmax(error_k, site.mean_by_cdu(heading_k) - objective.target_k)
    return np.where(np.isnan(site.sum_by_cdu(heading_k)), 0.0, error_k)


def _tower_demand_k(demand_k: Floats, starved: Bools, saving: bool) -> Floats:
    """The tower answers only CDUs that their own supply setpoint can no longer help."""
    if saving:
        return np.asarray(demand_k.max())
    return np.asarray(np.where(starved | (demand_k > 2), demand_k, -_TRIM_K / 4).max())


def _tower_range(rules: Rules, seen: Measurements, warmest_k: float) -> tuple[float, float]:
    low, high = rules.limits.tower_k
    high = max(min(high, warmest_k), low)
    if math.isnan(seen.wet_bulb_k):
        return low, high
    near, far = (max(seen.wet_bulb_k + k, low) for k in rules.tuning.approach_k)
    near = min(near, rules.limits.tower_k[1])
    return near, max(min(far, high), near)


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


def _reason(rules: Rules, requests: int) -> str:
    aim = "the target" if rules.objective.kind == "track" else "its margin under the ceiling"
    if not requests:
        return f"No CDU is heading above {aim}, so it trims towards saving power."
    verb = "is" if requests == 1 else "are"
    return (
        f"{requests} of {rules.site.n_cdus} CDUs {verb} heading above {aim}, so it responds with "
        "what cooling it has left, cheapest first."
    )

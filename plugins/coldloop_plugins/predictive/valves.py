"""The branch valves, which are both how a CDU's load is levelled and its quickest reserve."""

import numpy as np

from coldloop import Floats, Limits, Objective
from coldloop_plugins.predictive.estimator import Estimator
from coldloop_plugins.predictive.reserve import Loads

_DEADBAND = 0.02


def openings(model: Estimator, loads: Loads, limits: Limits, objective: Objective) -> Floats:
    site, hall, now = model.site, model.hall, model.readings.now
    if "valve" not in site.actuators:
        return now.valves
    heat_w = hall.physics.heat_w(np.maximum(loads.firm_w, loads.high_w))
    if objective.kind == "track":
        # Equal temperatures are best at the target. Above it, the mean is what counts, and that
        # is least when flow goes as the square root of load.
        over_k = np.nan_to_num(site.mean_by_cdu(now.branch_k) - objective.target_k)
        power = site.per_branch(1 - 0.5 * np.clip(over_k, 0.0, 1.0))
        heat_w = site.shares(hall.physics.heat_w(loads.high_w)) ** power
    law = site.per_branch(hall.valve_law * np.ones(site.n_cdus))
    wanted = site.shares((site.shares(heat_w) / hall.branch_flow) ** (1 / law))
    wanted = site.lift(wanted, limits.valve_floor * site.equal_shares)
    worthwhile = site.siblings(np.abs(wanted - now.valves) > _DEADBAND * site.equal_shares)
    return np.where(worthwhile, wanted, now.valves)


def uneven(model: Estimator, loads: Loads, limits: Limits, asked: Floats, delay_s: float) -> Floats:
    """How much more a branch warms at its own peak than at its part of its CDU's."""
    site, physics = model.site, model.hall.physics
    if site.n_branches == site.n_cdus:
        return np.ones(site.n_branches)
    others_w = site.per_branch(site.sum_by_cdu(loads.peak_w - loads.firm_w)) * physics.natural
    shared = site.per_branch(np.minimum(model.hall.shared_heat, 1.0) * np.ones(site.n_cdus))
    peak_w = physics.heat_w(loads.peak_w) - shared * physics.heat_w(others_w)
    firm_w = np.maximum(physics.heat_w(loads.firm_w), 1.0)
    shares = reached = physics.shares(asked)
    if "valve" in site.actuators:
        # A valve opens by so much before its branch has warmed.
        reach = limits.valve_slew_per_s * np.maximum(1.2 * model.lags_s.branch - delay_s, 0.0)
        most = 1 - limits.valve_floor * (1 - site.equal_shares)
        level = np.minimum(peak_w / site.per_branch(site.sum_by_cdu(firm_w)), most)
        reached = np.clip(level, shares, shares + reach)
    result: Floats = np.maximum(peak_w / firm_w * shares / reached, 1.0)
    return result

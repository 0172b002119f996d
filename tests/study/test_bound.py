from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import differential_evolution

from coldloop.config.load import load
from coldloop.model import hall_of, steady_state
from coldloop.signals import Setpoints
from coldloop.tools.study.bound import Steps

UNEVEN = ["site.cdus=2", "site.branches=[3, 2]"]
AI_HALL = [
    *("site.cdus=2", "site.branches=1", "limits.dp_kpa=[100,250]", "limits.tower_k=[285,308]"),
    *("model.rejection=dry_cooler", "model.chiller=true", "model.chips=true"),
    "objective.kind=energy",
]


def cost(config, action, power_w, wet_bulb_k, cap_k):
    """What the bound minimises, written out again from the paper's equations."""
    hall = hall_of(config)
    plant = steady_state(config.layout, hall, action, power_w, wet_bulb_k)
    nominal_w, chip_k = hall.nominal_power_w, config.objective.chip_ceiling_k or np.nan
    over_k = np.fmax(plant.branch_temperature_k - cap_k, plant.chip_temperature_k - chip_k)
    penalty = 10 * np.maximum(over_k.max(-1) - 0.002, 0)
    if config.objective.kind == "energy":
        return plant.cooling_power_w / nominal_w + penalty
    deviation_k = np.abs(plant.branch_temperature_k - config.objective.target_k).mean(-1)
    reward = 0.7 * np.maximum(0, 1 - deviation_k / 10) + 0.3 * (1 - plant.fan_power_w / nominal_w)
    return penalty - reward


def actions(config, unit):
    """Any action within the limits, from numbers between 0 and 1."""
    site, limits, n = config.layout, config.limits, config.layout.n_cdus
    floor = limits.valve_floor
    return Setpoints(
        np.interp(unit[:, :n], (0, 1), limits.supply_k),
        np.interp(unit[:, n : 2 * n], (0, 1), limits.dp_kpa),
        floor * site.equal_shares + (1 - floor) * site.shares(unit[:, 2 * n : -1]),
        np.interp(unit[:, -1], (0, 1), limits.tower_k),
    )


@pytest.mark.parametrize("kind", ["track", "energy"])
@pytest.mark.parametrize(
    ("power_kw", "wet_bulb_k", "cap_k"),
    [
        ([65, 65, 65, 95, 95], 293.0, 321.0),
        ([20, 0, 4, 30, 2], 293.0, 313.0),
        ([45, 10, 25, 1, 1], 281.0, 308.0),
        ([40, 30, 5, 50, 20], 298.0, 314.5),
    ],
)
def test_a_general_optimiser_finds_the_same_optimum(kind, power_kw, wet_bulb_k, cap_k):
    compare(load(None, [*UNEVEN, f"objective.kind={kind}"]), power_kw, wet_bulb_k, cap_k)


@pytest.mark.parametrize(
    ("power_kw", "wet_bulb_k", "sets"),
    [
        ([550, 200], 283.0, []),
        ([580, 560], 298.0, []),
        ([500, 150], 291.0, ["objective.chip_ceiling_k=338"]),
    ],
)
def test_it_finds_the_optimum_of_a_hall_with_a_chiller_and_chips(power_kw, wet_bulb_k, sets):
    compare(load(None, [*AI_HALL, *sets]), power_kw, wet_bulb_k, 316.0, slack=2e-3)


def compare(config, power_kw, wet_bulb_k, cap_k, slack=3e-4):
    power_w, air_k = 1000.0 * np.array([power_kw]), np.array([wet_bulb_k])
    ours = cost(config, Steps(config, power_w, air_k, cap_k).best(), power_w, air_k, cap_k)[0]
    theirs = differential_evolution(
        lambda unit: cost(config, actions(config, unit.T), power_w, air_k, cap_k),
        [(0, 1)] * (5 + len(power_kw)),
        vectorized=True,
        updating="deferred",
        maxiter=300,
        popsize=6,
        tol=1e-7,
        polish=False,
        rng=0,
    ).fun
    assert theirs - 0.01 < ours < theirs + slack


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    kind=st.sampled_from(["track", "energy"]),
    floor=st.sampled_from([0.05, 0.5, 1.0]),
    cap_k=st.floats(296, 325),
    branches=st.lists(st.integers(1, 6), min_size=2, max_size=2),
)
def test_the_bound_keeps_the_limits_and_the_cap_wherever_it_can(seed, kind, floor, cap_k, branches):
    sets = [f"site.branches={branches}", f"objective.kind={kind}", f"limits.valve_floor={floor}"]
    config = load(None, ["site.cdus=2", *sets])
    site, limits, rng = config.layout, config.limits, np.random.default_rng(seed)
    shape = (30, site.n_branches)
    power_w = rng.uniform(0, 2e5, shape) * site.equal_shares * (rng.random(shape) > 0.3)
    wet_bulb_k = rng.uniform(270, 301, 30)
    steps = Steps(config, power_w, wet_bulb_k, cap_k)
    best = steps.best()

    for name in ("supply_k", "dp_kpa", "tower_k"):
        low, high = getattr(limits, name)
        assert ((low <= getattr(best, name)) & (getattr(best, name) <= high)).all()
    assert site.sum_by_cdu(best.valves) == pytest.approx(1, abs=1e-6)
    assert (best.valves >= floor * site.equal_shares - 1e-9).all()
    full = replace(actions(config, np.zeros((30, site.n_branches + 5))), dp_kpa=np.full(2, 38.0))
    reachable_k = np.maximum(steps.settle(full).branch_temperature_k.max(-1), cap_k)
    assert (steps.settle(best).branch_temperature_k.max(-1) <= reachable_k + 0.01).all()

from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import twin_fit
from benchmarks.twin import rough_hour
from coldloop import InputError, Setpoints, Site
from coldloop.model import (
    CABINETS_PER_CDU,
    Parameters,
    Twin,
    frontier,
    nominal_power_w,
    steady_state,
)
from coldloop.model.tower import Tower, york
from coldloop.site import numbered
from tests.support import data

SITE = Site.uniform()
RAGGED = Site(("a", "b", "c"), (numbered(1), numbered(4), numbered(12)))
AIR_K = 295.0
RESTING = Setpoints.resting(SITE, AIR_K)


def anything(site, random, batch):
    """Setpoints inside the limits, up to twice Frontier's load, and any weather."""
    held = Setpoints(
        random.uniform(293.15, 313.15, (*batch, site.n_cdus)),
        random.uniform(25, 38, (*batch, site.n_cdus)),
        site.shares(random.uniform(0.5, 1.0, (*batch, site.n_branches))),
        random.uniform(293.15, 313.15, batch),
    )
    level_w = random.choice([0, 1e3, 50e3, 200e3, 420e3], (*batch, 1))
    power_w = level_w * site.equal_shares * random.uniform(0.5, 1, (*batch, site.n_branches))
    return held, power_w, random.uniform(253.15, 308.15, batch)


def settled(site=SITE, held=RESTING, power_w=60e3):
    twin = Twin(site, Parameters())
    twin.settle(held, power_w, AIR_K)
    return twin


def assert_alike(one, other, kelvin=1e-8, part=1e-8):
    for a, b in zip(astuple(one)[:3], astuple(other)[:3], strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=kelvin)
    np.testing.assert_allclose(
        one.fan_power_w + one.pump_power_w, other.fan_power_w + other.pump_power_w, rtol=part
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    site=st.sampled_from([SITE, RAGGED, Site.uniform(1, 1)]),
    dt_s=st.sampled_from([0.1, 1.0, 15.0, 300.0]),
)
def test_energy_is_conserved_and_water_stays_liquid_whatever_happens(seed, site, dt_s):
    random, batch = np.random.default_rng(seed), (32,)
    off = {name: random.uniform(0.75, 1.25, batch) for name in ("exchanger", "tower", "lags")}
    twin = Twin(site, Parameters().scaled(off), batch)
    twin.settle(*anything(site, random, batch))
    before_j, given_j = twin.stored_j(), 0.0
    for _ in range(6):
        held, power_w, air_k = anything(site, random, batch)
        out = twin.step(held, power_w, air_k, dt_s)
        given_j += CABINETS_PER_CDU * power_w.sum(-1) * dt_s
        assert ((out.branch_temperature_k > 275) & (out.branch_temperature_k < 420)).all()
        assert ((out.fan_power_w >= 0) & (out.fan_power_w <= nominal_power_w(site) / 2 + 1)).all()
    kept_j = twin.stored_j() - before_j
    np.testing.assert_allclose(kept_j + twin.state.rejected_j, given_j, rtol=1e-9, atol=0.01)


def test_steps_of_1_s_and_15_s_agree():
    (fine_k, fine_w), (coarse_k, coarse_w) = rough_hour(1.0, 16), rough_hour(15.0, 16)
    assert np.abs(coarse_k - fine_k).max() < 0.1
    assert np.abs(coarse_w / fine_w - 1).max() < 0.01


@pytest.mark.parametrize("site", [SITE, RAGGED])
def test_a_settled_plant_stays_put_and_any_other_comes_to_the_same_state(site):
    random, batch = np.random.default_rng(1), (48,)
    held, power_w, air_k = anything(site, random, batch)
    twin = Twin(site, Parameters(), batch)
    twin.settle(held, power_w, air_k)
    rest = steady_state(site, Parameters(), held, power_w, air_k)
    assert_alike(twin.step(held, power_w, air_k, 300), rest, 1e-6, 1e-6)

    # An idle plant has no heat with which to warm up to its setpoints.
    power_w += 30e3 * site.equal_shares
    twin.settle(*anything(site, random, batch))
    rest = steady_state(site, Parameters(), held, power_w, air_k)
    assert_alike(twin.step(held, power_w, air_k, 4 * 3600), rest, 0.02, 0.001)


def test_a_plant_in_a_batch_behaves_as_it_does_alone():
    random, factors = np.random.default_rng(2), np.array([[0.8, 1.0, 1.2], [1.1, 0.9, 1.25]])
    first, second = anything(RAGGED, random, (2, 3)), anything(RAGGED, random, (2, 3))

    def run(factor, pick, batch):
        off = dict.fromkeys(("exchanger", "tower", "lags", "flow", "fans", "pumps"), factor)
        twin = Twin(RAGGED, Parameters().scaled(off), batch)
        one, two = (
            (Setpoints(*(a[pick] for a in astuple(held))), power_w[pick], air_k[pick])
            for held, power_w, air_k in (first, second)
        )
        twin.settle(*one)
        return twin.step(*two, 120)

    together = run(factors, ..., (2, 3))
    assert_alike(run(0.9, (1, 1), ()), type(together)(*(a[1, 1] for a in astuple(together))))


def test_settling_some_plants_leaves_the_others_and_earlier_outputs_alone():
    twin = Twin(SITE, Parameters(), (2,))
    twin.settle(RESTING, 20e3, AIR_K)
    before = twin.step(RESTING, 60e3, AIR_K, 30).branch_temperature_k
    kept = before.copy()
    twin.settle(RESTING, 40e3, AIR_K, where=np.array([True, False]))
    after = twin.outputs().branch_temperature_k
    np.testing.assert_allclose(after[0], settled(power_w=40e3).outputs().branch_temperature_k)
    np.testing.assert_array_equal(after[1], kept[1])
    np.testing.assert_array_equal(before, kept)


def test_the_central_plant_grows_with_the_site():
    large = Site.uniform(200)
    small, big = settled().outputs(), settled(large, Setpoints.resting(large, AIR_K)).outputs()
    assert big.branch_temperature_k == pytest.approx(small.branch_temperature_k[0])
    assert big.fan_power_w == pytest.approx(40 * small.fan_power_w)
    assert big.pump_power_w == pytest.approx(40 * small.pump_power_w)
    assert (nominal_power_w(SITE), nominal_power_w(large)) == pytest.approx((328_108, 40 * 328_108))


def test_local_loops_hold_setpoints_that_they_can_reach():
    out = settled().step(replace(RESTING, supply_k=308.0, tower_k=304.0), 60e3, AIR_K, 3600)
    assert out.supply_temperature_k == pytest.approx(308.0, abs=0.01)
    assert out.tower_temperature_k == pytest.approx(304.0, abs=0.01)


def test_a_pressure_step_is_nine_tenths_done_after_40_minutes():
    twin = settled()
    twin.step(replace(RESTING, dp_kpa=37.5), 60e3, AIR_K, 2400)
    assert twin.state.dp_kpa == pytest.approx(36.5, abs=0.02)


def test_opening_a_valve_cools_its_branch_and_warms_the_others():
    even_k = settled().outputs().branch_temperature_k
    uneven = replace(RESTING, valves=np.tile([0.5, 0.25, 0.25], 5))
    change_k = settled(held=uneven).outputs().branch_temperature_k - even_k
    assert list(np.sign(change_k[:3])) == [-1, 1, 1]


def test_a_shut_valve_and_a_stopped_pump_leave_the_state_finite():
    shut = replace(RESTING, valves=np.tile([0.0, 0.0, 1.0], 5), dp_kpa=np.zeros(5))
    assert np.isfinite(settled().step(shut, 60e3, AIR_K, 3600).branch_temperature_k).all()


def test_the_tower_meets_its_design_point_at_full_speed():
    hall = frontier(SITE)
    best = Tower(hall, hall.tower_design_kg_per_s, 298.70, 5.56).best
    assert 5.56 * (1 / best - 1) == pytest.approx(3.89)


def test_the_tower_uses_the_published_york_coefficients():
    rows = np.loadtxt(data("frontier/york_approach.csv"), delimiter=",", skiprows=1)
    published = (np.prod([21.0, 7.0, 1.3] ** rows[:, :3], axis=1) * rows[:, 3]).sum()
    assert np.polyval(york(21.0, 7.0)[::-1], 1.3) == pytest.approx(published)


def test_more_fan_never_cools_less_in_any_weather_at_any_load():
    air_k, range_k = np.meshgrid(np.linspace(243, 313, 15), np.linspace(0, 30, 16))
    tower = Tower(frontier(SITE), frontier(SITE).tower_kg_per_s, air_k, range_k)
    curve = np.array([tower.effectiveness(demand) for demand in np.linspace(-0.1, 1, 45)])
    assert (np.diff(curve, axis=0) >= 0).all()
    np.testing.assert_allclose(tower.effectiveness(tower.demand(curve)), curve, atol=1e-9)


@pytest.mark.parametrize("name", ["exchanger", "tower", "flow"])
def test_a_smaller_part_makes_a_loaded_plant_hotter(name):
    flat_out = replace(RESTING, supply_k=293.15, tower_k=293.15)
    fitted_k, smaller_k = (
        steady_state(SITE, p, flat_out, 68e3, AIR_K).branch_temperature_k.max()
        for p in (Parameters(), Parameters().scaled({name: 0.75}))
    )
    assert smaller_k > fitted_k + 1


@pytest.mark.parametrize(
    ("factors", "told"),
    [
        ({"towr": 1.0}, "'towr'.*tower"),
        ({"lags": 75}, "lags = 75.*0.75"),
        ({"lags": np.nan}, "nan"),
    ],
)
def test_a_bad_mismatch_is_refused_by_name(factors, told):
    with pytest.raises(InputError, match=told):
        Parameters().scaled(factors)


def test_nine_of_the_ten_logged_runs_are_matched():
    matched = 0
    for runs in twin_fit.read_runs(data("frontier")):
        power, peak_k = twin_fit.misses(runs, *twin_fit.simulate(runs, Parameters()))
        matched += ((np.abs(power) <= 0.05) & (np.abs(peak_k) <= 1)).sum()
    assert matched >= 9

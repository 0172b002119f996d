"""The equations, on halls of every build. tests/twin has Frontier's."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coldloop import ZERO_C_K, Setpoints
from coldloop.model import Twin, hall_of, steady_state
from tests.model.halls import KINDS, settings_of

HALLS = {name: hall_of(settings_of(model)) for name, model in KINDS.items()}
FULL = HALLS["pads and chiller"]
every_build = pytest.mark.parametrize("hall", HALLS.values(), ids=list(HALLS))


def anything(hall, random, batch):
    site = hall.site
    held = Setpoints(
        random.uniform(295, 311, (*batch, site.n_cdus)),
        random.uniform(100, 250, (*batch, site.n_cdus)),
        site.shares(random.uniform(0.5, 1.0, (*batch, site.n_branches))),
        random.uniform(286, 303, batch),
    )
    power_w = hall.full_load_w * random.uniform(0.2, 1, (*batch, site.n_branches))
    dry_k = random.uniform(258, 308, batch)
    return held, power_w, dry_k - random.uniform(0, 8, batch), dry_k


def at_rest(hall=FULL, air_c=10.0, load=0.7, **held):
    held = replace(hall.resting(), **held)
    air_k = air_c + ZERO_C_K
    return steady_state(hall.site, hall, held, load * hall.full_load_w, air_k - 6, dry_bulb_k=air_k)


@every_build
@settings(max_examples=4)
@given(seed=st.integers(0, 2**32), dt_s=st.sampled_from([1.0, 15.0, 120.0]))
def test_energy_is_conserved_whatever_happens(hall, seed, dt_s):
    random, batch = np.random.default_rng(seed), (16,)
    hall = replace(hall, pump_heat=0.0).draw(random, 16)
    twin = Twin(hall.site, hall, batch)
    *inputs, dry_k = anything(hall, random, batch)
    twin.settle(*inputs, dry_bulb_k=dry_k)
    before_j, given_j = twin.stored_j(), 0.0
    for _ in range(4):
        *inputs, dry_k = anything(hall, random, batch)
        out = twin.step(*inputs, dt_s, dry_bulb_k=dry_k)
        given_j += hall.physics.heat_w(inputs[1]).sum(-1) * dt_s
        assert ((out.branch_temperature_k > 275) & (out.branch_temperature_k < 373)).all()
        assert (out.cooling_power_w > 0).all()
    np.testing.assert_allclose(twin.stored_j() - before_j + twin.state.rejected_j, given_j, 1e-7)


@every_build
def test_a_hall_comes_to_its_steady_state_from_any_other(hall):
    random, batch = np.random.default_rng(1), (24,)
    twin = Twin(hall.site, hall, batch, resolution_s=15)
    *inputs, dry_k = anything(hall, random, batch)
    twin.settle(*inputs, dry_bulb_k=dry_k)
    *inputs, dry_k = anything(hall, random, batch)
    out = twin.step(*inputs, 3 * 3600, dry_bulb_k=dry_k)
    rest = steady_state(hall.site, hall, *inputs, dry_bulb_k=dry_k)
    np.testing.assert_allclose(out.branch_temperature_k, rest.branch_temperature_k, atol=0.05)
    np.testing.assert_allclose(out.cooling_power_w, rest.cooling_power_w, rtol=0.01)


def test_the_chiller_trims_only_what_the_cooler_leaves():
    cool, hot = at_rest(air_c=5), at_rest(air_c=33)
    assert (cool.chiller_power_w, hot.fan_power_w) == (0, pytest.approx(FULL.fan_w))
    assert hot.chiller_power_w > 0
    assert hot.tower_temperature_k == pytest.approx(FULL.usual_tower_k, abs=0.5)


def test_pads_help_only_in_warm_weather():
    dry = replace(FULL, pad_effectiveness=0.0)
    assert at_rest(air_c=15).cooling_power_w == pytest.approx(at_rest(dry, 15).cooling_power_w)
    assert at_rest(air_c=30).cooling_power_w < 0.9 * at_rest(dry, 30).cooling_power_w


def test_warmer_facility_water_saves_fans_and_opens_the_valves_until_the_supply_is_lost():
    out = at_rest(tower_k=ZERO_C_K + np.array([18.0, 24.0, 29.5]))
    assert (np.diff(out.fan_power_w) < 0).all()
    assert (np.diff(out.pump_power_w) > 0).all()
    assert out.supply_temperature_k[1] == pytest.approx(FULL.usual_supply_k)
    assert out.primary_valve[2] == pytest.approx(1)
    assert (out.supply_temperature_k[2] > FULL.usual_supply_k + 1).all()


def test_less_flow_warms_a_chip_through_its_plate_as_well_as_through_the_water():
    low, high = (at_rest(dp_kpa=np.full(3, kpa)) for kpa in (100.0, 250.0))
    water_k = low.branch_temperature_k - high.branch_temperature_k
    assert (low.chip_temperature_k - high.chip_temperature_k > water_k / 2 + 0.5).all()
    assert (low.cdu_pump_power_w < 0.4 * high.cdu_pump_power_w).all()


def test_a_pipe_delays_what_the_plant_does_to_the_water():
    def warmed_k(pipe_kg):
        hall, air_k = replace(HALLS["dry cooler"], pipe_kg=pipe_kg), 275.0
        twin, held = Twin(hall.site, hall), hall.resting()
        twin.settle(held, hall.full_load_w, air_k)
        before_k = twin.state.cold_k
        twin.step(replace(held, tower_k=held.tower_k + 5), hall.full_load_w, air_k, 400)
        return twin.state.cold_k - before_k

    assert warmed_k(0.0) > 2
    assert warmed_k(60_000.0) < 0.2

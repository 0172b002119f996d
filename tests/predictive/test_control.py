"""The controller in a closed loop with a plant."""

from dataclasses import replace

import numpy as np
import pytest

from coldloop import Objective, Site
from coldloop.claims import check_rationale
from coldloop.site import numbered
from coldloop.twin import Parameters, Twin
from coldloop_plugins.fixed import Fixed
from coldloop_plugins.predictive import Predictive
from tests.predictive.hall import noisy_and_late, run

SITE = Site.uniform(3)
CEILING_K = 318.15
ENERGY = Objective(kind="energy", ceiling_k=CEILING_K)
AIR_K = 294.0
HOUR = 240


def steady(power_w):
    return lambda time_s: (power_w, AIR_K)


def job(idle_w=22e3, at_s=1500):
    """The load triples in a minute."""
    return lambda time_s: (idle_w * np.interp(time_s, [at_s, at_s + 60], [1, 3]), AIR_K)


def control(load, hours, site=SITE, objective=ENERGY, options=None, **more):
    return run(Predictive(site, options or {}), site, load, hours, objective=objective, **more)


def left_out(result):
    none = np.zeros(result.records[0].rules.site.n_cdus, bool)
    return np.array(
        [
            ~none if "binding" not in p.details else none if p.abstain is None else p.abstain
            for p in result.proposals()
        ]
    )


@pytest.fixture(scope="module")
def first_job():
    return control(job(), 1)


def test_a_first_job_that_triples_the_load_stays_under_the_ceiling(first_job):
    assert CEILING_K - 3 < first_job.branch_k.max() < CEILING_K
    assert not left_out(first_job).any()


def test_it_uses_a_quarter_less_power_than_fixed(first_job):
    assert first_job.power_w.mean() < 0.75 * run(Fixed(SITE, {}), SITE, job(), 1).power_w.mean()


def test_the_rationale_is_borne_out_and_the_prediction_comes_true(first_job):
    for seen, proposal in zip(first_job.observations[::4], first_job.proposals()[::4], strict=True):
        assert check_rationale(proposal.rationale, SITE, seen, proposal) == ()
        assert "binds" in proposal.rationale
        assert "holding still" in proposal.rationale
    predicted_k = first_job.proposals()[-32].details["predicted_peak_k"]
    assert predicted_k == pytest.approx(first_job.branch_k[-32:].max(), abs=0.3)


def test_the_savings_that_it_claims_add_up_to_what_the_meters_show():
    result = control(steady(68e3), 0.75)
    claimed_w = sum(proposal.details["saved_w"] for proposal in result.proposals()[::2])
    assert claimed_w == pytest.approx(result.power_w[0] - result.power_w[-1], rel=0.1)
    assert result.proposals()[-1].details["binding"] in ("ceiling", "reserve")


@pytest.mark.parametrize("off", [(0.75, 0.75, 1.25), (1.25, 1.25, 0.75)])
def test_a_plant_that_differs_with_late_noisy_sensors_is_held_without_oscillation(off):
    factors = dict(zip(("exchanger", "tower", "lags"), off, strict=True))
    plant = Twin(SITE, Parameters().scaled(factors))
    result = control(job(at_s=900), 2, plant=plant, meter=noisy_and_late())
    assert result.branch_k.max() < CEILING_K + 1
    assert result.branch_k[-HOUR:].max() > CEILING_K - 4
    assert np.ptp(result.commands("tower_k")[-HOUR:]) < 0.6
    assert np.ptp(result.branch_k[-HOUR:], axis=0).max() < 0.6
    assert not left_out(result).any()
    if off[0] < 1:
        assert result.proposals()[-1].details["factors"]["exchanger"] == pytest.approx(
            0.75, abs=0.07
        )


@pytest.mark.parametrize("actuators", [{"supply"}, {"tower"}, {"dp"}, {"supply", "valve"}])
def test_any_subset_of_actuators_holds_the_ceiling_and_uses_the_room_under_it(actuators):
    site = replace(SITE, actuators=frozenset(actuators))
    ceiling_k = 312.9 if actuators == {"dp"} else CEILING_K
    objective = Objective(kind="energy", ceiling_k=ceiling_k)
    result = control(job(), 0.75, site, objective, {"full_load_w": 66e3})
    assert ceiling_k - 1.5 < result.branch_k.max() < ceiling_k + 0.3
    proposal = result.proposals()[-1]
    written = {"supply": proposal.supply_k, "dp": proposal.dp_kpa, "tower": proposal.tower_k}
    assert {name for name, value in written.items() if value is not None} == actuators - {"valve"}


def test_it_needs_no_sensors_but_the_racks_and_says_that_its_savings_are_unchecked():
    site = replace(SITE, sensors=frozenset({"branch_temperature", "branch_power"}))
    result = control(job(), 0.75, site)
    assert CEILING_K - 4 < result.branch_k.max() < CEILING_K + 0.3
    claims = [p.rationale for p in result.proposals() if " kW " in p.rationale]
    assert claims
    assert all("no meter checks" in claim for claim in claims)


def test_cdus_of_any_shape_with_racks_of_very_different_power_are_learned():
    site = Site(("one", "four", "two"), (numbered(1), numbered(4), numbered(2)))
    idle_w = np.array([66e3, 8e3, 12e3, 20e3, 26e3, 33e3, 33e3])
    # The meters say that the first CDU is a twentieth of the twin's size, and the last eight times.
    sizes = site.per_branch(np.array([0.05, 1.0, 8.0]))

    def meter(time_s, reading):
        late = (time_s < 60) * (site.cdu_of_branch == 2)
        power_w = np.where(late, np.nan, sizes * reading.branch_power_w)
        return replace(reading, branch_power_w=power_w)

    result = control(job(idle_w), 1, site, meter=meter)
    assert CEILING_K - 4 < result.branch_k.max() < CEILING_K + 0.3
    assert not left_out(result)[4:].any()
    assert (np.diff(result.commands("valves")[-1, 1:5]) > 0).all()


def test_tracking_brings_uneven_branches_to_the_target():
    result = control(steady(np.tile([27e3, 18e3, 9e3], 3)), 0.75, objective=Objective())
    assert np.abs(result.branch_k[0] - 303.15).max() > 2
    assert np.abs(result.branch_k[-1] - 303.15).max() < 0.3


def test_a_cdu_without_a_reading_is_left_to_the_baseline_until_it_returns():
    def meter(time_s, reading):
        if not 600 <= time_s < 900:
            return reading
        power_w = np.where(np.arange(9) == 4, np.nan, reading.branch_power_w)
        return replace(reading, branch_power_w=power_w, wet_bulb_k=np.nan, fan_power_w=np.nan)

    result = control(steady(66e3), 0.4, meter=meter)
    expected = np.zeros((96, 3), bool)
    expected[40:60, 1] = True
    np.testing.assert_array_equal(left_out(result), expected)
    assert "CDU 2 to the baseline, for want of a reading" in result.proposals()[50].rationale


def test_a_cdu_that_defies_the_model_is_left_to_the_baseline_and_taken_back_later():
    def meter(time_s, reading):
        swing_k = 4 * np.sin(time_s / 60) * (600 < time_s < 1500) * (SITE.cdu_of_branch == 2)
        return replace(reading, branch_temperature_k=reading.branch_temperature_k + swing_k)

    result = control(steady(50e3), 1.1, meter=meter)
    out = left_out(result)
    assert out[100].tolist() == [False, False, True]
    assert not out[:, :2].any()
    assert not out[-1].any()
    proposal, seen = result.proposals()[100], result.observations[100]
    assert "predictions there have been poor" in proposal.rationale
    assert check_rationale(proposal.rationale, SITE, seen, proposal) == ()
    assert proposal.tower_k <= seen.baseline.tower_k + 1e-6


def test_a_wild_power_reading_is_not_kept_as_a_load_to_be_ready_for():
    def meter(time_s, reading):
        wild = (900 <= time_s < 1080) * (np.arange(9) == 0)
        return replace(reading, branch_power_w=np.where(wild, 5e8, reading.branch_power_w))

    result = control(steady(66e3), 1.5, meter=meter)
    assert result.branch_k[~left_out(result)[:, 0]].max() < CEILING_K + 0.3
    assert result.branch_k[-1].min() > CEILING_K - 2.5
    assert not left_out(result)[-1].any()


def test_a_ceiling_out_of_reach_gets_full_cooling_and_says_so():
    result = control(steady(68e3), 0.25, objective=Objective(kind="energy", ceiling_k=303.15))
    last = result.records[-1]
    assert last.reading.fan_power_w == pytest.approx(3 * 0.4 * 82_027, rel=0.01)
    assert last.command.dp_kpa == pytest.approx(38)
    assert last.offer.proposal.details["binding"] == "capacity"

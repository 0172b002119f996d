"""The controller in a closed loop with Frontier's twin, of which it has no fitted model."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.stress import CASES, stressed
from coldloop import AlarmCode, Because
from tests.predictive.hall import (
    CEILING_K,
    HOUR,
    job,
    left_out,
    noisy_and_late,
    on_frontier,
    proposals,
)

TRIPLED = job(22e3, 66e3)


def steady(power_w):
    return lambda time_s: power_w


def branch_k(run):
    return run.true["branch_temperature_k"]


@pytest.fixture(scope="module")
def first_job():
    return on_frontier(TRIPLED, 0.75)


def test_a_first_job_that_triples_the_load_stays_under_the_ceiling(first_job):
    assert CEILING_K - 3 < first_job.peak_k < CEILING_K
    assert not left_out(first_job).any()


def test_it_uses_a_fifth_less_power_than_fixed(first_job):
    fixed = on_frontier(TRIPLED, 0.75, controller="fixed")
    assert first_job.power_w.mean() < 0.8 * fixed.power_w.mean()


def test_its_prediction_comes_true(first_job):
    predicted_k = proposals(first_job)[-16].details["predicted_peak_k"]
    assert predicted_k == pytest.approx(branch_k(first_job)[-16:].max(), abs=0.4)


def test_under_track_it_idles_with_room_for_a_job_though_its_valves_are_slow():
    run = on_frontier(job(5e3, 70e3, 2400), 0.85, ["objective.kind=track"])
    assert run.peak_k < CEILING_K + 0.3


@pytest.mark.parametrize("off", [(0.75, 0.75, 1.25), (1.25, 1.25, 0.75)])
def test_a_plant_that_differs_with_late_noisy_sensors_is_held_without_oscillation(off):
    factors = dict(zip(("exchanger", "tower", "lags"), off, strict=True))
    run = on_frontier(TRIPLED, 1.5, off=factors, meter=noisy_and_late())
    assert run.peak_k < CEILING_K + 0.5
    assert branch_k(run)[-HOUR // 2 :].max() > CEILING_K - 4
    assert np.ptp(run.commands("tower_k")[-HOUR // 2 :]) < 0.8
    assert not left_out(run).any()
    if off[0] < 1:
        assert proposals(run)[-1].details["factors"]["exchanger"] == pytest.approx(0.75, abs=0.07)


def test_cdus_of_any_shape_with_racks_of_very_different_power_are_learned():
    idle_w = np.array([66e3, 8e3, 12e3, 20e3, 26e3, 33e3, 33e3])
    # The meters say that the first CDU is a twentieth of the twin's size, and the last eight times.
    sizes = np.repeat([0.05, 1.0, 8.0], [1, 4, 2])

    def meter(time_s, reading):
        late = (time_s < 60) * (sizes == 8)
        power_w = np.where(late, np.nan, sizes * reading.branch_power_w)
        return replace(reading, branch_power_w=power_w)

    run = on_frontier(job(idle_w, 3 * idle_w), 0.75, ["site.branches=[1,4,2]"], meter=meter)
    assert CEILING_K - 5 < run.peak_k < CEILING_K + 0.3
    assert not left_out(run)[4:].any()
    assert (np.diff(run.commands("valves")[-1, 1:5]) > 0).all()


def test_tracking_brings_uneven_branches_to_the_target():
    run = on_frontier(steady(np.tile([27e3, 18e3, 9e3], 3)), 0.75, ["objective.kind=track"])
    assert np.abs(branch_k(run)[0] - 303.15).max() > 2
    assert np.abs(branch_k(run)[-1] - 303.15).max() < 0.4


def test_a_cdu_without_a_reading_is_left_to_the_baseline_until_it_returns():
    def meter(time_s, reading):
        if not 300 < time_s <= 600:
            return reading
        power_w = np.where(np.arange(9) == 4, np.nan, reading.branch_power_w)
        return replace(reading, branch_power_w=power_w, wet_bulb_k=np.nan, fan_power_w=np.nan)

    run = on_frontier(steady(66e3), 0.25, meter=meter)
    expected = np.zeros((60, 3), bool)
    expected[20:40, 1] = True
    np.testing.assert_array_equal(left_out(run), expected)
    assert "CDU 2 to the baseline, for want of a reading" in proposals(run)[30].rationale


def test_a_wild_meter_raises_an_alarm_and_is_not_kept_as_a_load_to_be_ready_for():
    def meter(time_s, reading):
        wild = (600 <= time_s < 780) * (np.arange(9) == 0)
        return replace(reading, branch_power_w=np.where(wild, 5e6, reading.branch_power_w))

    run = on_frontier(steady(66e3), 0.5, meter=meter)
    assert [(a.code, a.cdus) for a in proposals(run)[45].alarms] == [(AlarmCode.OTHER, (0,))]
    assert not proposals(run)[-1].alarms
    assert run.peak_k < CEILING_K
    assert proposals(run)[-1].details["reserve_peak_k"] < CEILING_K


def test_a_cdu_whose_temperatures_make_no_sense_is_left_to_the_baseline_for_a_while():
    def meter(time_s, reading):
        off_k = 15.0 * (300 <= time_s < 600) * (np.arange(9) == 0)
        return replace(reading, branch_temperature_k=reading.branch_temperature_k - off_k)

    run = on_frontier(steady(66e3), 1, meter=meter)
    assert left_out(run)[45].tolist() == [True, False, False]
    assert [(a.code, a.cdus) for a in proposals(run)[45].alarms] == [(AlarmCode.DRIFT, (0,))]
    assert not left_out(run)[-1].any()


def test_a_ceiling_out_of_reach_gets_full_cooling_and_says_so():
    last = on_frontier(steady(68e3), 0.25, ["objective.ceiling_k=303.15"]).records[-1]
    assert last.reading.fan_power_w == pytest.approx(3 * 0.4 * 82_027, rel=0.01)
    assert last.command.dp_kpa == pytest.approx(38)
    assert last.offer.proposal.details["binding"] == "capacity"
    assert Because.OVER_AIM in {reason.kind for reason in last.offer.proposal.reasons}


def test_under_track_a_first_job_far_over_its_guess_does_not_trip_on_a_cool_day():
    run = stressed("predictive", "track", CASES["cool-day"], 15.0, 1.2)
    assert not any(record.tripped.any() for record in run.records)

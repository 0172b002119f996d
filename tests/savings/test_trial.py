import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coldloop.config.trial import TrialSettings
from coldloop.errors import ColdloopError
from coldloop.journal.reader import Reader
from coldloop.tools.savings import Run, saving_so_far
from coldloop.tools.savings.in_trial import in_trial
from coldloop.tools.trial import block_at, is_bms
from tests.running import STATE, simulate
from tests.support import coldloop

TRIAL = TrialSettings()
STEP_S = 600.0


def minutes(saving=0.1, days=14, seed=0):
    """Load and weather move the power by far more than the saving does."""
    random, time = np.random.default_rng(seed), np.arange(0, days * 86_400, STEP_S)

    def drift(period_s):
        knots_s = np.arange(0, time[-1] + 2 * period_s, period_s)
        return np.interp(time, knots_s, random.uniform(-1, 1, len(knots_s)))

    load_w, air_k = 1e6 + 5e5 * drift(9000), 291 + 5 * np.sin(time / 13_751) + 6 * drift(1e5)
    block = time // TRIAL.block_s
    bms = np.array([is_bms(TrialSettings(seed=seed), int(number)) for number in block])
    power_w = (2e4 + 0.03 * load_w * np.exp((air_k - 291) / 9)) * (1 + 0.05 * drift(20_000))
    unknown, zeros = np.full(len(time), np.nan), np.zeros(len(time))
    return {
        "time": time,
        "seconds": zeros + STEP_S,
        "block": block,
        "bms_block": bms.astype(float),
        "custody": np.where(bms, "trial", ""),
        "cooling_power_w": power_w * np.where(bms, 1, 1 - saving),
        "it_power_w": load_w,
        "dry_bulb_k": air_k,
        "wet_bulb_k": unknown,
        "peak_k": zeros + 313,
        "chip_peak_k": unknown,
        "tripped": zeros,
    }


def found(rows):
    return in_trial(rows, TRIAL, Run()).document()


@settings(max_examples=20)
@given(st.integers(-(2**40), 2**40), st.sampled_from([0.5, 0.25, 0.1]))
def test_the_bms_has_its_share_of_every_time_of_day(seed, share):
    trial, days = TrialSettings(seed=seed, bms_share=share), round(1 / share)
    turns = [block_at(trial, (20_000 * days * 6 + n) * 14_400.0).is_bms for n in range(6 * days)]
    assert np.reshape(turns, (days, 6)).sum(axis=0).tolist() == [1] * 6


@pytest.mark.parametrize("saving", [0.0, 0.1])
def test_the_interval_covers_the_truth_and_is_narrow(saving):
    low, high = np.array([found(minutes(saving, seed=seed))["interval"] for seed in range(30)]).T
    assert ((low <= saving) & (saving <= high)).sum() >= 27
    assert np.median(high - low) < 0.03


def test_load_that_happens_to_favour_coldloop_is_adjusted_away():
    rows = minutes(0.0)
    lighter = np.where(rows["bms_block"] > 0, 1.0, 0.9)
    rows["it_power_w"] = rows["it_power_w"] * lighter
    rows["cooling_power_w"] = 2e4 + (rows["cooling_power_w"] - 2e4) * lighter
    sides_w = [rows["cooling_power_w"][rows["bms_block"] == side].mean() for side in (0, 1)]
    assert 1 - sides_w[0] / sides_w[1] > 0.04
    assert abs(found(rows)["saved_fraction"]) < 0.015


def test_the_washout_counts_for_neither_side():
    rows = minutes()
    before = found(rows)
    rows["cooling_power_w"][
        (rows["time"] % TRIAL.block_s < TRIAL.washout_s) & (rows["bms_block"] > 0)
    ] *= 3
    assert found(rows)["saved_fraction"] == before["saved_fraction"]


def test_a_hot_block_that_was_handed_back_still_counts_as_coldloops():
    rows = minutes()
    before = found(rows)
    hot = np.isin(rows["block"], np.unique(rows["block"][rows["bms_block"] == 0])[5:10])
    rows["custody"][hot], rows["peak_k"][hot] = "leak", 320
    rows["cooling_power_w"][hot] *= 1.5
    after = found(rows)
    assert after["saved_fraction"] < before["saved_fraction"] - 0.03
    assert (after["blocks"]["coldloop"], after["blocks"]["disturbed"]) == (42, 5)
    assert "at a peak temperature 7.0 °C higher" in after["sentence"]


def test_a_block_of_coldloops_with_no_meter_is_taken_to_have_saved_nothing():
    rows = minutes(0.2)
    lost = np.isin(rows["block"], np.unique(rows["block"][rows["bms_block"] == 0])[5:26])
    rows["cooling_power_w"][lost] = np.nan
    assert found(rows)["saved_fraction"] == pytest.approx(0.1, abs=0.015)


def test_a_young_trial_proves_nothing_and_says_how_much_longer_it_needs():
    first, young, old = (found(minutes(0.3, days)) for days in (0.1, 2, 14))
    assert (first["saved_fraction"], first["interval"], first["proven"]) == (None, None, False)
    assert (young["proven"], young["days_to_go"]) == (False, pytest.approx(2))
    assert (old["proven"], old["days_to_go"]) == (True, 0)
    assert old["saved_kwh"] == pytest.approx(0.3 * old["baseline_kwh"], rel=0.05)


def test_a_figure_with_no_proof_is_not_told_as_a_fact():
    early, young, old = (found(minutes(0.3, days))["sentence"] for days in (0.5, 3, 14))
    assert early.startswith("It is too early")
    assert young.endswith("too young to prove it.")
    assert old.endswith("at the same peak temperature.")


def test_taking_over_is_no_disturbance_but_a_trip_in_the_washout_is():
    rows = minutes()
    starts = np.flatnonzero((rows["time"] % TRIAL.block_s == 0) & (rows["bms_block"] == 0))
    rows["custody"] = rows["custody"].astype(object)
    rows["custody"][starts], rows["tripped"][starts[:2]] = "waiting", 1.0
    rows["custody"][starts[5] : starts[5] + 24] = "waiting"
    assert found(rows)["blocks"]["disturbed"] == 3


def test_a_plant_that_changes_after_the_bms_share_is_lowered_is_no_saving():
    rows = minutes(0.0, days=40)
    late, few = rows["time"] >= 20 * 86_400, TrialSettings(bms_share=0.1)
    rows["bms_block"][late] = [is_bms(few, int(number)) for number in rows["block"][late]]
    rows["bms_share"] = np.where(late, 0.1, 0.5)
    rows["cooling_power_w"][late] *= 0.8
    assert abs(found(rows)["saved_fraction"]) < 0.02


def test_a_trial_on_the_twin_measures_what_two_whole_runs_differ_by(tmp_path):
    (tmp_path / "load.csv").write_text("time_s,power[1],wet_bulb_c\n0,500000,20\n")
    sets = [
        "site.cdus=1",
        "workload.path=load.csv",
        "loop.period_s=60",
        "metrics.tariff_usd_per_kwh=0.25",
    ]
    sets += ["controllers.warm.use=fixed", "controllers.warm.approach_k=7"]
    ours_w, theirs_w = (
        (last := simulate(name, 1800, *sets, state_dir=None)[-1]).reading.cooling_power_w(
            last.rules.site
        )
        for name in ("warm", "fixed")
    )
    simulate("warm", 8 * 2400, *sets, "trial.block_s=2400", "trial.washout_s=1500", epoch=1.8e9)
    document = json.loads(coldloop("savings", "--json", "--report", "report.html").stdout)
    assert abs(1 - ours_w / theirs_w) > 0.02
    assert document["basis"] == "trial"
    assert document["saved_fraction"] == pytest.approx(1 - ours_w / theirs_w, abs=0.005)
    assert document["saved_usd"] == pytest.approx(0.25 * document["saved_kwh"])
    assert "for cooling in its blocks of the trial" in (tmp_path / "report.html").read_text()
    with Reader(STATE) as reader:
        assert saving_so_far(reader)["interval"] == document["interval"]
        with pytest.raises(ColdloopError, match="not yet had a metered block"):
            saving_so_far(reader, until=1.8e9 + 1000)

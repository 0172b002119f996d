import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from coldloop import ZERO_C_K, Setpoints
from coldloop.config.load import load
from coldloop.model import Twin, hall_of
from coldloop.tools.estimate.constant import best_constant
from coldloop.tools.estimate.period import Conditions, Period
from coldloop.tools.estimate.sampling import Bins, Sample
from tests.support import ROOT, coarsen, coldloop

AI_HALL = ROOT / "examples/ai-hall.toml"


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    path = tmp_path_factory.mktemp("estimate") / "trends.csv"
    coldloop("sample-trends", AI_HALL, "--days", 0.5, "--out", path)
    coarsen(path)
    return path


def period_of(hall, level, dry_c):
    """By the minute, under the example's BMS."""
    ones, dry_k = np.ones((len(level), hall.site.n_cdus)), ZERO_C_K + dry_c
    bms = Setpoints(ones * (ZERO_C_K + 30), ones * 180, ones, ones[:, 0] * (ZERO_C_K + 22))
    rows = Conditions(level[:, None] * hall.full_load_w, dry_k, dry_k - 5, bms)
    return Period(rows, 60.0, np.zeros(len(level), int), ["Jan"], None, [])


def run(hall, rows, held):
    """The mean power and the peak, with every row in turn."""
    twin, outputs = Twin(hall.site, hall), []
    twin.settle(held, rows.power_w[0], rows.wet_bulb_k[0], dry_bulb_k=rows.dry_bulb_k[0])
    for now in (rows[n] for n in np.arange(4 * len(rows)) // 4):
        outputs.append(twin.step(held, now.power_w, now.wet_bulb_k, 15, dry_bulb_k=now.dry_bulb_k))
    peak_k = np.max([each.branch_temperature_k for each in outputs])
    return np.mean([each.cooling_power_w for each in outputs]), peak_k


def test_an_export_alone_gives_the_saving_its_parts_and_constants_that_keep_the_peak(export, page):
    sets = "--set", "web.unit=F", "--set", "metrics.tariff_usd_per_kwh=0.25"
    done = coldloop("estimate", "--trends", export, *sets, "--json", "--report", "report.html")
    found = json.loads(done.stdout)
    assert (found["basis"], found["controller"], found["hours"]) == ("model", "predictive", 12)
    assert 0 < found["interval"][0] < found["saved_fraction"] < found["interval"][1]
    assert found["saved_usd"] == pytest.approx(0.25 * found["saved_kwh"])
    assert sum(found["saved_kwh_by_part"].values()) == pytest.approx(found["saved_kwh"])
    assert found["ceiling_k"] == pytest.approx(found["baseline_peak_k"], abs=0.1)
    assert found["peak_change_k"] < 0.5
    best = found["best_constant"]
    assert best["keeps_ceiling"]
    assert best["peak_change_k"] < 0.1 < best["saved_fraction"]
    assert "the columns were guessed" in done.stderr

    page.goto(Path("report.html").absolute().as_uri())
    page.wait_for_selector(".scatterlayer .js-line", state="attached")
    assert page.inner_text(".sentence") == found["sentence"]
    assert "°F" in page.inner_text("body")
    assert "°C" not in page.inner_text("body")


def test_other_weather_is_told_by_month_and_a_dearer_controller_as_a_loss(export, tmp_path):
    head = ["LOCATION,Testville", *["COMMENTS"] * 6, "DATA PERIODS,1,1"]
    hours = [f"2001,{m},1,{h},0,?,{c},0,50,101000" for m, c in ((1, 0), (7, 26)) for h in range(6)]
    (tmp_path / "year.epw").write_text("\n".join(head + hours))
    cold = "--controller", "fixed", "--set", "controllers.fixed.tower_k=16 degC"
    done = coldloop(
        "estimate", AI_HALL, "--trends", export, "--weather", "year.epw", *cold, "--json"
    )
    found = json.loads(done.stdout)
    january, july = found["months"]
    assert (january["month"], july["month"]) == ("Jan", "Jul")
    assert july["baseline_kwh"] > 1.5 * january["baseline_kwh"]
    assert january["saved_kwh"] + july["saved_kwh"] == pytest.approx(found["saved_kwh"])
    assert found["saved_fraction"] < 0
    assert "more than the BMS's setpoints" in found["sentence"]
    assert found["beyond_the_data"] > 0.5


def test_a_report_never_overwrites_the_export(export):
    done = coldloop("estimate", "--trends", export, "--report", export, status=2)
    assert "would overwrite" in done.stderr


def test_the_best_constants_keep_the_ceiling_when_a_job_starts_and_waste_none_of_it():
    settings = load(AI_HALL, ["objective.chip_ceiling_k=120 degC"])
    hall = hall_of(settings)
    hall = replace(hall, valve_lag_s=3 * hall.valve_lag_s)
    level = np.repeat([0.5, 0.1, 0.95, 0.7, 0.3], [27, 36, 25, 30, 32])
    period = period_of(hall, level, np.full(len(level), 15.0))
    best = best_constant(settings, hall, period, Bins.of(period, hall))
    power_w, peak_k = run(hall, period.rows, best.setpoints)
    assert peak_k == pytest.approx(settings.objective.ceiling_k, abs=0.15)
    assert peak_k == pytest.approx(best.peak_k[0], abs=0.1)
    assert peak_k > period.rows.at_rest(hall, best.setpoints).branch_temperature_k.max() + 0.5
    assert power_w < run(hall, period.rows, period.rows[0].bms)[0]


def test_a_few_stretches_speak_for_a_long_period_within_their_stated_error():
    hall, random = hall_of(load(AI_HALL)), np.random.default_rng(0)
    days = np.arange(30 * 1440) / 1440
    level = np.repeat(random.uniform(0.2, 1, len(days) // 90), 90)
    bins = Bins.of(period_of(hall, level, 5 + days / 2 + 6 * np.sin(2 * np.pi * days)), hall)
    true_w = bins.power_w * np.where(bins.outdoor_k > 288, 0.6, 0.8) + 0.01 * bins.load_w
    sample = Sample.of(bins, 4 * 86_400)
    assert len(sample.counted) < len(bins) / 6
    assert np.isin(bins.hottest, sample.counted).all()
    error_w = sample.error_w(bins, true_w[sample.counted], bins.power_w)
    assert 0 < error_w < 0.1 * true_w.mean()
    spread_w = sample.spread(bins, true_w[sample.counted, None], bins.power_w)
    assert spread_w.mean() == pytest.approx(true_w.mean(), abs=2 * error_w)

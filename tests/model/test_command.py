import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import fit as benchmark
from benchmarks import wet_hall
from coldloop.config.load import load
from coldloop.model import hall_of
from coldloop.model.sampling import export
from coldloop.model.trends import read_trends
from tests.model.halls import AI_HALL
from tests.support import coldloop, data, program

FIT = "fit", "--out", "model.json"


def test_the_modelica_hall_is_foretold_without_its_flows_valves_or_chips():
    table = pd.read_csv(data("hall/trends.csv"), skiprows=2, index_col=0, dtype=str)
    benchmark.few(table).to_csv(trends := Path("trends.csv").absolute())
    hall, said = benchmark.fitted(trends)
    held, rest = (
        said["held_out"],
        benchmark.misses_at_rest(hall, pd.read_csv(data("hall/steady.csv"))),
    )
    assert held["power_cvrmse"] < 0.08
    assert abs(held["power_nmbe"]) < 0.02
    assert held["branch_rmse_k"] < 0.4
    assert rest["power_median"] < 0.05
    assert rest["power_p90"] < 0.12
    assert rest["peak_worst_k"] < 0.5
    assert not any("fans" in gap for gap in said["undetermined"])
    assert any("stuck" in warning for warning in said["warnings"])
    # Its pumps are three quarters of the way one row after a step, which came a whole row earlier.
    assert hall.pump_lag_s == pytest.approx(43, rel=0.2)
    assert all(f"CDU {cdu}" in Path("trends.html").read_text() for cdu in "ABC")
    keys = tomllib.loads(said["config"])
    assert keys["limits"]["dp_kpa"] == pytest.approx([135, 220], abs=1)
    assert keys["controllers"]["fixed"]["dp_kpa"] == 180


def test_a_bare_french_export_of_paired_units_on_a_tower_leads_to_an_evaluation():
    program("cc")
    benchmark.as_saved(wet_hall.export(4, 0)[::2], Path("gtb.csv"), "%d/%m/%Y %H:%M")
    drafted = coldloop(*FIT, "--trends", "gtb.csv", status=2).stdout
    assert not Path("model.json").exists()
    Path("config.toml").write_text(drafted, encoding="utf-8")
    said = coldloop(*FIT, "--trends", "gtb.csv").stdout
    assert "3 CDUs on a wet tower" in said
    keys = said.partition("add them to the config:")[2]
    named = '[model]\npath = "model.json"'
    merged = drafted.replace("[model]", named) + keys.replace(named, "")
    assert named in keys
    Path("config.toml").write_text(merged, encoding="utf-8")
    assert hall_of(load()).fitted
    short = "--duration", "30m", "--jobs", "1"
    assert "Frontier" not in coldloop("evaluate", "--controller", "fixed", *short).stdout


def test_a_model_that_is_no_good_is_not_written_and_its_report_is():
    for suffix in (".toml", ".json"):
        shutil.copy(AI_HALL.with_suffix(suffix), ".")
    coldloop("sample-trends", "ai-hall.toml", "--out", "trends.csv", "--days", "2")
    table = pd.read_csv("trends.csv", index_col=0)[::15]
    loads = table.filter(like="load").columns
    table[loads] = table[loads].shift(20).bfill()  # From a logger in another time zone.
    table.to_csv("trends.csv")
    Path("model.json").write_text("the last one")
    more = "ai-hall.toml", "--trends", "trends.csv", "--report", "fit.html", "--json"
    done = coldloop(*FIT, *more, status=2)
    assert "share a clock" in done.stderr
    assert json.loads(done.stdout)["model"] is None
    assert Path("model.json").read_text() == "the last one"
    assert "no good" in Path("fit.html").read_text()


def test_sample_trends_are_written_in_the_units_that_the_reader_takes_them_for():
    def read_back(path, *sets):
        export(settings := load(AI_HALL, sets), 0.25).to_csv(path)
        return read_trends([Path(path)], settings)

    plain = read_back("plain.csv")
    named = read_back(
        "named.csv",
        'trends.read.branch_temperature={at="CDU {cdu} return (°F)"}',
        'trends.read.fan_power={at=["Fan 1 (kW)", "Fan 2 (W)"]}',
        'trends.read.wet_bulb={at="Outdoor air (°C)", humidity.at="RH (%)"}',
    )
    for name, within in (("branch_temperature", 0.1), ("fan_power", 110), ("wet_bulb", 0.25)):
        assert np.nanmax(np.abs(named[name] - plain[name])) < within


def test_a_journal_is_fitted_as_an_export_is():
    sets = "--set", "loop.period_s=60", "--set", 'plant.engine="direct"'
    coldloop(
        "run",
        AI_HALL,
        "--controller",
        "baseline",
        "--fast",
        "--duration",
        "12h",
        *sets,
        "--state-dir",
        "state",
    )
    said = json.loads(coldloop(*FIT, AI_HALL, "--journal", "state", "--json").stdout)
    assert said["held_out"]["branch_rmse_k"] < 0.4
    assert said["held_out"]["power_cvrmse"] < 0.08


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--out", "model.json"], "either --trends"),
        (["--trends", "a.csv", "--out", "a.csv"], "would overwrite"),
        (["--trends", "a.csv", "--out", "nowhere/model.json"], "a folder that exists"),
    ],
)
def test_a_mistake_on_the_command_line_is_told_before_any_work(arguments, told):
    assert told in coldloop("fit", *arguments, status=2).stderr

import io
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from coldloop.config.load import load
from coldloop.errors import InputError
from coldloop.tools.study import Plan, evaluate
from coldloop.tools.study.report import render, report_of
from coldloop.tools.study.table import print_study
from tests.support import coldloop, exported, free_port, until

# Every Python process notes, and is refused, any attempt to reach beyond loopback.
LOOPBACK_ONLY = """
import os, sys

def watch(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    with open(os.path.join(os.path.dirname(__file__), "contacted"), "a") as file:
        print(host, file=file)
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        raise OSError("not on loopback")

sys.addaudithook(watch)
"""
UNGUARDED = """
from coldloop.config.load import load
from coldloop.study import Plan, evaluate

settings = load(None, ["plant.engine=direct"])
print(len(evaluate(settings, ["baseline"], Plan(duration_s=60)).rows()))
"""
REAL_HALL = """
site = { cdus = 2, branches = 1 }
web.unit = "F"
model = { rejection = "dry_cooler", chiller = true, rated_w = "500 kW" }
limits = { dp_kpa = [100, 250], tower_k = ["12 degC", "35 degC"], branch_trip_k = "60 degC" }
objective = { kind = "energy", ceiling_k = "55 degC" }
[controllers]
fixed = { supply_k = "30 degC", dp_kpa = 180, tower_k = "18 degC" }
warm = { use = "fixed", supply_k = "30 degC", dp_kpa = 180, tower_k = "24 degC" }
hot = { use = "fixed", supply_k = "40 degC", dp_kpa = 100, tower_k = "35 degC" }
[plant]
kind = "mqtt"
url = "mqtt://127.0.0.1:1"
write = { supply.at = "{cdu}/s", dp.at = "{cdu}/p", tower.at = "w" }
[plant.read]
branch_temperature.at = "{cdu}/t"
branch_power.at = "{cdu}/kw"
chip_temperature.at = "{cdu}/chip"
cdu_pump_power.at = "{cdu}/pump"
dry_bulb.at = "air"
fan_power.at = "fans"
pump_power.at = "pump"
chiller_power.at = "chiller"
"""
SHORT = ("--duration", "20m", "--warmup", "5m")


def rows(*arguments):
    found = json.loads(coldloop("evaluate", *arguments, "--json").stdout)
    return {row["label"]: row for row in found}


@pytest.fixture(scope="module")
def study(config):
    plan = Plan(duration_s=1200, warmup_s=300, episodes=2)
    names = ["baseline", "dithering", "broken"]
    return evaluate(load(config), names, plan, bound=True, jobs=1)


def test_the_scores_are_those_of_the_same_run_in_the_journal(config):
    row = rows(config, "--controller", "fixed", *SHORT)["fixed"]
    sets = ("--set", "loop.period_s=15", "--set", 'web.listen=""')
    coldloop("run", config, "--controller", "fixed", "--fast", "--duration", "20m", *sets)
    temperature_k = np.array([line["reading"]["branch_temperature_k"] for line in exported()[20:]])
    assert (row["steps"], row["step_s"], row["fallback_ticks"]) == (len(temperature_k), 15, 0)
    assert row["peak_k"] == pytest.approx(temperature_k.max(), abs=0.02)
    assert row["mean_deviation_k"] == pytest.approx(abs(temperature_k - 303.15).mean(), abs=0.02)
    assert row["energy_efficiency"] == pytest.approx(1 - row["tower_power_w"] / 328_108)
    assert row["std"]["peak_k"] is None
    assert row["llm_latency_s"] is None


def test_travel_and_the_guards_interventions_are_counted(study):
    row = study.rows()[2]
    assert row["controller"] == "dithering"
    # In the second episode, the guard keeps headroom and so damps it.
    assert row["by_episode"]["supply_travel_k_per_h"][0] == pytest.approx(3600 / 15)
    assert row["by_episode"]["control_change"][0] == pytest.approx(1 / 20 / 4)
    assert row["interventions"]["range"] == row["intervention_ticks"] == 60


def test_a_result_from_fallback_says_so_plainly(study):
    broken, console = study["broken"], Console(file=io.StringIO(), width=500)
    assert (broken["fallback_ticks"], broken["fallback_share"]) == (60, 1)
    assert broken["weighted_reward"] == study["baseline"]["weighted_reward"]
    assert study.rows()[3]["significance"]["peak_k"]["paired_p"]["baseline"] == 1
    assert [row["mostly_fallback"] for row in study.rows()] == [False, False, False, True, False]
    print_study(study, console)
    assert "broken's result came mostly from fallback" in console.file.getvalue()
    assert "[/bold]" in console.file.getvalue()
    assert "\x1b" not in console.file.getvalue()


def test_the_bound_brings_fixed_with_it_and_beats_it_at_no_higher_peak(study):
    fixed, bound = study["fixed"], study["bound"]
    assert (bound.by_episode("weighted_reward") > fixed.by_episode("weighted_reward")).all()
    assert (bound.by_episode("peak_k") <= fixed.by_episode("peak_k") + 0.01).all()
    assert (study.gap_closed(fixed), study.gap_closed(bound)) == (0, 1)
    assert bound.outcomes[0]["steps"] == fixed.outcomes[0]["steps"]


def test_a_narrow_terminal_gets_more_tables_and_every_figure_whole(study):
    console = Console(file=io.StringIO(), width=80, force_terminal=True, color_system=None)
    print_study(study, console)
    printed = console.file.getvalue().partition("Warning:")[0]
    assert max(map(len, printed.splitlines())) <= 80
    for result in study.columns:
        spread = result.deviation("weighted_reward")
        assert f"{result['weighted_reward']:.4f} ± {spread:.4f}" in printed


def test_the_report_draws_its_plots_offline_and_keeps_text_as_text(study, page, tmp_path):
    (tmp_path / "report.html").write_text(render(study), encoding="utf-8")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    drawn = page.locator(".js-plotly-plot").count()
    assert (
        page.locator(".js-plotly-plot:has-text('Hottest branch') .scatterlayer .js-line").count()
        == 5
    )
    page.click("summary:text('Episode 2')")
    until(lambda: page.locator(".js-plotly-plot").count() > drawn)
    assert "kWh for cooling" in page.inner_text(".sentence")
    assert f"{study['fixed']['weighted_reward']:.4f}" in page.inner_text("table")
    assert "counts fans only" in page.inner_text("body")
    assert "0.1 USD" in page.inner_text("body")
    assert "<img src=x" in page.inner_text(".warning")
    assert (page.title(), len(asked)) == ("Coldloop evaluation", 1)


def test_both_clocks_and_the_language_models_metrics(config):
    clocks = ("--clock", "both", "--latency", "40s", "--set", "controllers.talker.deadline_s=60")
    found = rows("--controller", "talker", config, "--duration", "10m", "--warmup", "0", *clocks)
    paused, running = found["talker (paused)"], found["talker (running)"]
    assert (paused["llm_latency_s"], paused["llm_max_latency_s"]) == (3, 9)
    assert (paused["llm_influence"], paused["llm_valid_share"]) == (0.25, 0.5)
    assert running["clock"] == "running"
    assert running["fallback_ticks"] == 3  # Until the first answer, 40 s in.
    assert paused["fallback_ticks"] == 0


def test_a_hybrid_that_had_no_advice_says_so(config):
    study = evaluate(load(config), ["unadvised"], Plan(duration_s=120))
    assert study["unadvised"]["llm_influence"] == 0
    assert "no advice" in study.warnings[0]


def test_a_local_ray_gives_the_same_results_and_stays_on_loopback(config, tmp_path, monkeypatch):
    line = (config, *SHORT, "--set", "loop.period_s=30")
    local = rows(*line, "--controller", "baseline", "--controller", "fixed", "--out", "rows.json")
    (tmp_path / "sitecustomize.py").write_text(LOOPBACK_ONLY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert rows(*line, "--controller", "baseline", "fixed", "--ray", "local") == local
    contacted = set((tmp_path / "contacted").read_text().split())
    assert contacted <= {"None", "localhost", "127.0.0.1", "::1"}
    assert json.loads((tmp_path / "rows.json").read_text()) == list(local.values())
    assert local["fixed"]["step_s"] == 30


def test_a_ray_cluster_that_is_not_there_is_reported_at_once(config):
    line = ("--controller", "fixed", "--ray", f"127.0.0.1:{free_port()}")
    assert "nothing answers" in coldloop("evaluate", config, *line, status=1).stderr


def test_a_misspelt_controller_is_bad_usage(config):
    done = coldloop("evaluate", config, "--controller", "fixd", "--jobs", "1", status=2)
    assert "fixed" in done.stderr


def test_the_bound_is_refused_on_an_fmu_before_anything_runs():
    sets = ["plant.kind=fmu", "plant.path=plant.fmu"]
    config = load(None, [*sets, 'plant.read.branch_temperature={at = "t/{cdu}/{branch}"}'])
    with pytest.raises(InputError, match="--bound needs the twin"):
        evaluate(config, ["fixed"], bound=True)


@pytest.fixture(scope="module")
def real_hall(tmp_path_factory):
    path = tmp_path_factory.mktemp("real") / "config.toml"
    path.write_text(REAL_HALL)
    return evaluate(load(path), ["fixed", "warm", "hot"], Plan(duration_s=1800, episodes=2))


def test_a_real_plants_config_runs_on_its_model_with_the_new_points(real_hall):
    fixed = real_hall["fixed"]
    parts_w = fixed["tower_power_w"] + fixed["pump_power_w"] + fixed["chiller_power_w"]
    assert fixed["cooling_power_w"] == pytest.approx(parts_w)
    assert fixed["chiller_power_w"] > 0
    assert fixed["chip_peak_k"] > fixed["peak_k"] > 300
    assert any("coldloop fit" in warning for warning in real_hall.warnings)


def test_the_report_leads_with_the_best_saving_that_kept_the_ceiling(real_hall):
    ceiling_k = real_hall["warm"].highest_peak_k
    assert real_hall["hot"].highest_peak_k > max(ceiling_k, real_hall["fixed"].highest_peak_k) + 1
    objective = real_hall.settings.objective.model_copy(update={"ceiling_k": ceiling_k})
    settings = real_hall.settings.model_copy(update={"objective": objective})
    real_hall = replace(real_hall, settings=settings)
    powers_w = [real_hall[name]["cooling_power_w"] for name in ("fixed", "warm", "hot")]
    assert powers_w == sorted(powers_w, reverse=True)
    report = report_of(real_hall)
    assert report.sentence.startswith("warm used")
    assert f"{1 - powers_w[1] / powers_w[0]:.0%} less than fixed" in report.sentence
    assert report.sections[0].plots[0].y_title == "Cooling power, kW"
    assert "°F" in report.sections[0].plots[1].x_title


def test_a_script_needs_no_guard_around_evaluate(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True)
    assert done.stdout == "1\n"

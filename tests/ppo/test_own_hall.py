"""Training on the site's own model and loads, and what the policy then does there."""

import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from coldloop import InputError
from coldloop.cli.main import app
from coldloop.config.load import load
from coldloop_plugins.ppo import Ppo
from coldloop_plugins.ppo.training.loads import of_trends
from coldloop_plugins.ppo.training.scheduled import Scheduled
from coldloop_plugins.ppo.training.twins import Twins
from tests.ppo.scenes import AI_HALL, SITE, C, on_its_model
from tests.support import ROOT


def test_it_saves_power_and_keeps_both_ceilings_even_untrained(scheduled):
    sets = [f"controllers.ppo.policy={json.dumps(scheduled)}", "workload.speed=3"]
    settings = load(AI_HALL, sets)
    fixed, ppo = (on_its_model(settings, name, 2) for name in ("fixed", "ppo"))
    used_w = [sum(r.reading.cooling_power_w(settings.layout) for r in run) for run in (ppo, fixed)]
    assert used_w[0] < 0.85 * used_w[1]
    for record in ppo:
        assert record.reading.branch_temperature_k.max() < settings.objective.ceiling_k + 0.5
        assert record.reading.chip_temperature_k.max() < settings.objective.chip_ceiling_k + 0.5
        assert not record.fallback
        assert not record.alarms


def test_it_refuses_a_hall_with_other_cdus(scheduled):
    site = load(AI_HALL).layout
    other = type(site)(("A", "E"), site.branches[:2], site.actuators, site.sensors)
    with pytest.raises(InputError, match="a hall that has no CDU E"):
        Ppo(other, {"policy": scheduled})
    with pytest.raises(InputError, match="coldloop train"):
        Ppo(SITE, {"policy": scheduled})


def test_the_halls_of_training_are_drawn_from_the_models_uncertainty():
    twins = Twins(load(AI_HALL), scenarios=16, varied=True, loads=lambda _, t: steady(len(t)))
    twins.reset(np.random.default_rng(0), 1)
    true, _ = twins.read()
    plate_k = (true["chip_temperature_k"] - true["branch_temperature_k"])[:, 0]
    assert 0.001 < plate_k.std() / plate_k.mean() < 0.3


def steady(rows):
    return np.full((rows, 4), 3e5), np.full(rows, C + 12), np.full(rows, C + 17)


def test_a_real_plants_config_trains_on_its_trends_and_says_what_training_added(monkeypatch):
    for name, size in {"scenarios": 2, "batch_steps": 80, "episode_steps": 10}.items():
        monkeypatch.setattr(Scheduled, name, size)
    config = (ROOT / "examples/modbus.toml").read_text(encoding="utf-8")
    config += '[trends.read]\nbranch_power = { at = "{cdu} kW", unit = "kW" }\n'
    config += 'branch_temperature = { at = "{cdu} C", unit = "degC" }\n'
    Path("site.toml").write_text(config, encoding="utf-8")
    rows = (f"2025-06-01 00:{minute:02},{200 + minute},150,38,37" for minute in range(60))
    Path("trends.csv").write_text("\n".join(["Time,A kW,B kW,A C,B C", *rows]))
    power_w, *_ = of_trends([Path("trends.csv")], load(Path("site.toml")))(0, np.array([0.0, 60.0]))
    assert power_w.tolist() == [[200e3, 150e3], [201e3, 150e3]]

    arguments = ["train", "site.toml", "--trends", "trends.csv", "--steps", "80", "--json"]
    made = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    assert made["recipe"] == "scheduled"
    assert 0 < made["trained"]["cooling_power_w"] != made["untrained"]["cooling_power_w"]
    sets = [f"controllers.ppo.policy={json.dumps(made['policy'])}"]
    run = on_its_model(load(Path("site.toml"), sets).simulated(), "ppo", 0.05)
    assert not any(record.fallback for record in run)

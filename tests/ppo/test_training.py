import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from stable_baselines3.common.logger import Logger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

from coldloop import InputError
from coldloop.cli.main import app
from coldloop.config.load import load
from coldloop.model import hall_of
from coldloop_plugins.ppo import Ppo
from coldloop_plugins.ppo.policy import Policy
from coldloop_plugins.ppo.training.export import OUTPUTS
from coldloop_plugins.ppo.training.hall import Halls
from coldloop_plugins.ppo.training.learner import Learner
from coldloop_plugins.ppo.training.paper import Paper
from coldloop_plugins.ppo.training.trainer import Run, train
from coldloop_plugins.ppo.training.tuned import Tuned
from coldloop_plugins.ppo.training.twins import Twins
from tests.ppo.scenes import ENERGY, RELEASED, SITE, C, observation
from tests.support import ROOT


@pytest.fixture(autouse=True)
def _short_batches(monkeypatch):
    for recipe in (Tuned, Paper):
        monkeypatch.setattr(recipe, "scenarios", 2)
        monkeypatch.setattr(recipe, "batch_steps", 20 * recipe.copies)
        monkeypatch.setattr(recipe, "episode_steps", 20)


@pytest.mark.parametrize(
    ("recipe", "kind", "branches"),
    [("tuned", "track", "[1, 2, 6]"), ("tuned", "energy", "[4, 4, 2]"), ("paper", "track", "3")],
)
def test_onnxruntime_matches_torch_on_another_site(tmp_path, recipe, kind, branches):
    run = Run(recipe=recipe, seed=7, steps=160, folder=tmp_path)
    hierarchy = train(load(None, [f"objective.kind={kind}"]), run)
    other = load(None, ["site.cdus=3", f"site.branches={branches}"])
    halls = Halls(other, Twins(other, scenarios=20, varied=True))
    halls.reset(np.random.default_rng(0), 1)
    inputs, policy = halls.inputs(), Policy(tmp_path / "policy.onnx")
    answers = policy.meta(inputs) | policy.cabinet(inputs)
    expected = hierarchy(*(torch.from_numpy(inputs[name]) for name in hierarchy.names))
    for name, tensor in zip(OUTPUTS, expected, strict=True):
        assert answers[name] == pytest.approx(tensor.detach().numpy(), abs=1e-3), name
    about = policy.metadata
    assert (about.recipe, about.objective, about.seed, about.steps) == (recipe, kind, 7, 160)
    assert about.inputs["branch_power_w"] == "W"


def test_a_run_that_is_stopped_and_resumed_ends_as_an_unbroken_one_with_that_seed():
    def weights(name, report=lambda *_: None, **more):
        hierarchy = train(load(), Run(steps=480, folder=Path(name), **more), report)
        return torch.nn.utils.parameters_to_vector(hierarchy.parameters())

    def stop(done, reward):
        if done > 200:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        weights("broken", stop)
    reported = []
    resumed = weights("broken", lambda done, _: reported.append(done), resume=True)
    assert reported == [240, 320, 400, 480]
    assert torch.equal(resumed, weights("whole"))
    assert not torch.equal(resumed, weights("other", seed=1))


def test_the_command_shows_progress_and_leaves_a_policy_and_curves():
    arguments = ["train", "--steps", "160", "--set", "workload.path=never-read.csv", "--json"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "160 steps, reward" in result.stderr
    assert "generated workloads" in result.stderr
    assert Ppo(SITE, {"policy": json.loads(result.stdout)["policy"]}).decide(observation())
    for level in ("meta", "cabinet"):
        curves = EventAccumulator(f"runs/tuned-track-0/tensorboard/{level}").Reload()
        assert [point.step for point in curves.Scalars("rollout/reward")] == [80, 160]


def test_it_trains_on_a_users_fmu(tmp_path, other_fmu):
    overrides = [f"plant.path={other_fmu}", "plant.settle_s=0"]
    settings = load(ROOT / "examples/other-plant/config.toml", overrides)
    assert train(settings, Run(steps=20, folder=tmp_path)).steps == 20
    ppo = Ppo(settings.layout, {"policy": str(tmp_path / "policy.onnx")})
    assert np.isfinite(ppo.decide(observation(settings.layout)).supply_k).all()


def test_a_run_is_never_overwritten_or_resumed_as_another(tmp_path):
    def refusal(*overrides, **run):
        with pytest.raises(InputError) as error:
            train(load(None, overrides), Run(steps=0, folder=tmp_path, **run))
        return str(error.value)

    assert "there is no" in refusal(resume=True)
    assert "Did you mean tuned?" in refusal(recipe="tunde")
    assert "site.branches = 3" in refusal("site.branches=4", recipe="paper")
    train(load(), Run(steps=0, folder=tmp_path))
    assert "holds a run already" in refusal()
    assert "--seed 0, not 5" in refusal(resume=True, seed=5)
    assert "objective.kind track, not energy" in refusal("objective.kind=energy", resume=True)
    (tmp_path / "checkpoint.pt").write_bytes(b"PK")
    assert "damaged" in refusal(resume=True)


def test_a_learner_finds_a_small_gain_under_a_large_disturbance_that_copies_share():
    features, random = torch.zeros(256, 3), np.random.default_rng(0)
    learner = Learner(Tuned(load()).meta, features, 1, 4, 0, Logger(None, []))
    for batch in range(30):
        action = learner.act(features).numpy()
        learner.earn(action[:, 0] - action[:, 1] + random.normal(0, 100, 64).repeat(4))
        learner.improve(features, 1.0, batch)
    likeliest, _ = learner.predict(np.zeros(3, np.float32), deterministic=True)
    assert likeliest[0] > 0.2
    assert likeliest[1] < -0.2


def test_the_papers_rewards_are_equations_1_to_8():
    halls = SimpleNamespace(
        site=SITE,
        model=hall_of(load()),
        command=SimpleNamespace(valves=np.tile([0.5, 0.3, 0.2], (1, 5))),
        true={
            "branch_power_w": np.tile([6e4, 2e4, 2e4], (1, 5)),
            "branch_temperature_k": C + np.tile([33.0, 30.0, 29.0], (1, 5)),
            "fan_power_w": np.array([82_027.0]),
        },
    )
    meta, cabinet = Paper(load()).rewards(halls, np.full((1, 5), C + 30))
    expected = 0.7 * (6 - 0.2) + 0.3 * (1 - 1 / 3) - 1.5 * 4 / 20
    assert cabinet == pytest.approx(expected)
    assert meta == pytest.approx(expected + 0.6 * (1 - (0.5 + 0.5 + 1) / 2) - 0.4 * 4 / 20)


def test_the_papers_entropy_bonus_does_not_widen_exploration_without_end():
    features, level = torch.zeros(64, 7), Paper(load()).cabinet
    learner = Learner(level, features, 1, 1, 0, Logger(None, []))
    for batch in range(20):
        learner.act(features)
        learner.earn(np.zeros(64))
        learner.improve(features, 1.0, batch)
    assert learner.policy.log_std.max().item() <= level.most_log_std + 1e-6


def test_a_run_that_the_release_began_goes_on(tmp_path):
    shutil.copy(RELEASED / "checkpoint.pt", tmp_path)
    settings = load(None, ["objective.kind=energy"])
    train(settings, Run(steps=0, folder=tmp_path, resume=True))
    seen = observation(celsius=40.0, objective=ENERGY)
    new, old = (
        Ppo(SITE, {"policy": str(f / "policy.onnx")}).decide(seen) for f in (tmp_path, RELEASED)
    )
    for name in ("supply_k", "dp_kpa", "valves", "tower_k"):
        assert getattr(new, name) == pytest.approx(getattr(old, name), abs=1e-3)

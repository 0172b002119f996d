"""The training loop: episodes in a batch of halls, from which both policies learn at once."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from coldloop.config.settings import Settings
from coldloop.errors import InputError
from coldloop.model import Origin, hall_of
from coldloop.signals import Setpoints
from coldloop.site import Floats
from coldloop.text import did_you_mean, some
from coldloop_plugins.ppo.training import checkpoint
from coldloop_plugins.ppo.training.export import Hierarchy, export, likeliest
from coldloop_plugins.ppo.training.hall import Halls
from coldloop_plugins.ppo.training.learner import Learner
from coldloop_plugins.ppo.training.loads import of_trends, of_workload
from coldloop_plugins.ppo.training.paper import Paper
from coldloop_plugins.ppo.training.plants import on_fmu, open_plants
from coldloop_plugins.ppo.training.recipe import META_STEPS, Inputs, Recipe
from coldloop_plugins.ppo.training.scheduled import Scheduled
from coldloop_plugins.ppo.training.scores import Score, objective_reward
from coldloop_plugins.ppo.training.tuned import Tuned

RECIPES: dict[str, Callable[[Settings], Recipe]] = {
    "tuned": Tuned,
    "scheduled": Scheduled,
    "paper": Paper,
}
POLICY_FILE = "policy.onnx"


@dataclass(frozen=True, kw_only=True)
class Run:
    recipe: str = "tuned"
    seed: int = 0
    #: Steps of one hall, each with all of its CDUs. The last batch is finished.
    steps: int = 2_000_000
    folder: Path
    resume: bool = False
    #: The site's own loads and weather, in place of generated ones.
    workload: Path | None = None
    trends: Sequence[Path] = ()


def default_recipe(settings: Settings) -> str:
    own_model = hall_of(settings).origin is not Origin.FRONTIER
    return "scheduled" if own_model and settings.objective.kind == "energy" else "tuned"


def train(
    settings: Settings, run: Run, report: Callable[[int, float], None] = lambda *_: None
) -> Hierarchy:
    """Leaves a policy, a checkpoint and TensorBoard curves in the run's folder.

    After each batch, `report` is given the steps done and the objective's mean reward in it.
    """
    settings = settings.simulated()
    recipe = _recipe(run.recipe, settings)
    # The config's file is kept for evaluation, so that no policy is scored on what it learned from.
    workload = settings.workload.model_copy(update={"path": run.workload})
    settings = settings.model_copy(update={"workload": workload})
    if run.trends and on_fmu(settings):
        raise InputError("--trends needs the hall's model. Fit one, and set model.path.")
    loads = of_trends(run.trends, settings) if run.trends else of_workload(settings)
    identity = checkpoint.identity(settings, recipe.name, run.seed)
    saved = checkpoint.prepare(run.folder, run.resume, identity)
    torch.set_num_threads(1)  # These networks are too small to gain from more.
    torch.distributions.Distribution.set_default_validate_args(False)
    with ExitStack() as stack:
        plants = open_plants(settings, recipe.scenarios, recipe.copies, recipe.varied, loads)
        stack.enter_context(closing(plants))
        trainer = _Trainer(recipe, Halls(settings, plants, recipe.sizes), run, stack)
        untrained = deepcopy(trainer.meta.policy), deepcopy(trainer.cabinet.policy)
        if saved:
            trainer.done = saved["steps"]
            trainer.meta.restore(saved["meta"])
            trainer.cabinet.restore(saved["cabinet"])
        while True:
            state = {"meta": trainer.meta.saved(), "cabinet": trainer.cabinet.saved()}
            checkpoint.save(run.folder, identity, {"steps": trainer.done, **state})
            if trainer.done >= run.steps:
                break
            trainer.episode(report)
        hierarchy = Hierarchy(recipe, trainer.meta.policy, trainer.cabinet.policy, trainer.done)
        export(hierarchy, trainer.halls, run.seed, run.folder / POLICY_FILE)
        if trainer.done:
            hierarchy.scores["untrained"] = trainer.score(*untrained)
            hierarchy.scores["trained"] = trainer.score(hierarchy.meta, hierarchy.cabinet)
    return hierarchy


def _recipe(name: str, settings: Settings) -> Recipe:
    if name not in RECIPES:
        hint = did_you_mean(name, RECIPES) or f" Write {' or '.join(RECIPES)}."
        raise InputError(f"--recipe {name[:40]!r} is not a recipe.{hint}")
    recipe, site = RECIPES[name](settings), settings.layout
    lacking = [f"plant.read.{each}" for each in sorted(recipe.sensors - site.sensors)]
    lacking += [f"plant.write.{each}" for each in recipe.actuators if each not in site.actuators]
    if lacking:
        raise InputError(f"The {name} recipe needs {some(lacking, 9)}. Add what is missing.")
    return recipe


class _Trainer:
    def __init__(self, recipe: Recipe, halls: Halls, run: Run, stack: ExitStack) -> None:
        self.recipe, self.halls, self.run, self.done = recipe, halls, run, 0
        count, copies = halls.plants.count, halls.plants.copies
        # A lone FMU is slow, so it learns from shorter batches than the recipe's.
        longest = min(recipe.batch_steps / count, recipe.episode_steps, max(run.steps, 10))
        self._meta_steps = math.ceil(longest / META_STEPS)
        halls.reset(np.random.default_rng(run.seed), META_STEPS)
        x = self._inputs()

        def logger(name: str) -> Logger:
            curves = TensorBoardOutputFormat(str(run.folder / "tensorboard" / name))
            return stack.enter_context(closing(Logger(None, [curves])))

        meta = recipe.meta, recipe.meta_features(x), self._meta_steps
        self.meta = Learner(*meta, copies, run.seed, logger("meta"))
        cabinet = recipe.cabinet, recipe.cabinet_features(x), self._meta_steps * META_STEPS
        self.cabinet = Learner(*cabinet, copies, run.seed + 1, logger("cabinet"))

    def episode(self, report: Callable[[int, float], None]) -> None:
        # Seeded by where it stands, so a resumed run goes on exactly as an unbroken one.
        random = np.random.default_rng([self.run.seed, self.done])
        torch.manual_seed(int(random.integers(2**32)))
        np.random.seed(random.integers(2**32))  # noqa: NPY002  The library's minibatches use it.
        recipe, halls, steps = self.recipe, self.halls, self._meta_steps * META_STEPS
        batches = math.ceil(recipe.episode_steps / steps)
        halls.reset(random, batches * steps)
        scatter_k = recipe.begin(halls, random)
        for _ in range(batches):
            scores = [self._meta_step(scatter_k) for _ in range(self._meta_steps)]
            remaining = 1 - self.done / self.run.steps
            self.done += steps * halls.plants.count
            x, score = self._inputs(), float(np.mean(scores))
            self.meta.logger.record("rollout/objective_reward", score)
            self.meta.improve(recipe.meta_features(x), remaining, self.done)
            x["goal_k"] = self._goals_k
            self.cabinet.improve(recipe.cabinet_features(x), remaining, self.done)
            report(self.done, score)
            if self.done >= self.run.steps:
                return

    def _meta_step(self, scatter_k: Floats) -> float:
        recipe, halls, x = self.recipe, self.halls, self._inputs()
        goals_k, tower_k = recipe.meta_outputs(x, self.meta.act(recipe.meta_features(x)))
        self._goals_k = goals_k + torch.from_numpy(scatter_k).float()
        earned, score = np.zeros(halls.plants.count), 0.0
        for _ in range(META_STEPS):
            x["goal_k"] = self._goals_k
            action = self.cabinet.act(recipe.cabinet_features(x))
            self._step(*recipe.cabinet_outputs(x, action), tower_k)
            meta_reward, cabinet_reward = recipe.rewards(halls, self._goals_k.double().numpy())
            self.cabinet.earn(cabinet_reward)
            earned += meta_reward
            score += objective_reward(halls).mean()
            x = self._inputs()
        self.meta.earn(earned / META_STEPS)
        return score / META_STEPS

    @torch.no_grad()
    def score(self, meta: ActorCriticPolicy, cabinet: ActorCriticPolicy) -> Score:
        """With no exploration, on scenarios that are the same each time and never trained on."""
        recipe, halls, rows = self.recipe, self.halls, []
        steps = min(recipe.episode_steps, self.done)
        halls.reset(np.random.default_rng([self.run.seed, 0, 1]), steps)
        halls.target_k[:], halls.ceiling_k[:] = halls.objective.target_k, halls.objective.ceiling_k
        for step in range(steps):
            x = self._inputs()
            if step % META_STEPS == 0:
                goals_k, tower_k = recipe.meta_outputs(x, likeliest(meta, recipe.meta_features(x)))
            x["goal_k"] = goals_k
            action = likeliest(cabinet, recipe.cabinet_features(x))
            self._step(*recipe.cabinet_outputs(x, action), tower_k)
            over_k = halls.over_k(halls.ceiling_k[:, None]).max(-1)
            rows.append((objective_reward(halls), halls.true["cooling_power_w"], over_k))
        # A scenario starts at setpoints that no policy chose.
        reward, power_w, over_k = np.nan_to_num(np.stack(rows[steps // 6 :], axis=1))
        return Score(
            reward=float(reward.mean()),
            cooling_power_w=float(power_w.mean()),
            peak_over_k=float(over_k.max(axis=0).mean()),
        )

    def _step(self, *outputs: Tensor) -> None:
        supply_k, dp_kpa, valves, tower_k = (each.double().numpy() for each in outputs)
        self.halls.step(Setpoints(supply_k, dp_kpa, self.halls.grid.flat(valves), tower_k))

    def _inputs(self) -> Inputs:
        return {name: torch.from_numpy(value) for name, value in self.halls.inputs().items()}

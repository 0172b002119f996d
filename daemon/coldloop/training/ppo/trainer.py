"""The training loop: episodes in a batch of halls, from which both policies learn at once."""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat

from coldloop.config.settings import Settings
from coldloop.errors import InputError
from coldloop.signals import Setpoints
from coldloop.site import Floats
from coldloop.text import did_you_mean, some
from coldloop.training.ppo import checkpoint
from coldloop.training.ppo.export import Hierarchy, export
from coldloop.training.ppo.hall import Halls
from coldloop.training.ppo.learner import Learner
from coldloop.training.ppo.paper import Paper
from coldloop.training.ppo.plants import open_plants
from coldloop.training.ppo.recipe import META_STEPS, Inputs, Recipe
from coldloop.training.ppo.scores import objective_reward
from coldloop.training.ppo.tuned import Tuned

RECIPES: dict[str, Callable[[Settings], Recipe]] = {"tuned": Tuned, "paper": Paper}
POLICY_FILE = "policy.onnx"


@dataclass(frozen=True, kw_only=True)
class Run:
    recipe: str = "tuned"
    seed: int = 0
    #: Steps of one hall, each with all of its CDUs. The last batch is finished.
    steps: int = 2_000_000
    folder: Path
    resume: bool = False


def train(
    settings: Settings, run: Run, report: Callable[[int, float], None] = lambda *_: None
) -> Hierarchy:
    """Leaves a policy, a checkpoint and TensorBoard curves in the run's folder.

    After each batch, `report` is given the steps done and the objective's mean reward in it.
    """
    recipe = _recipe(run.recipe, settings)
    # Files are kept for evaluation, so that no policy is scored on what it learned from.
    workload = settings.workload.model_copy(update={"path": None})
    settings = settings.model_copy(update={"workload": workload})
    identity = checkpoint.identity(settings, recipe.name, run.seed)
    saved = checkpoint.prepare(run.folder, run.resume, identity)
    torch.set_num_threads(1)  # These networks are too small to gain from more.
    torch.distributions.Distribution.set_default_validate_args(False)
    with ExitStack() as stack:
        plants = open_plants(settings, recipe.scenarios, recipe.copies, recipe.varied)
        stack.enter_context(closing(plants))
        trainer = _Trainer(recipe, Halls(settings, plants), run, stack)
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
        export(hierarchy, trainer.halls.inputs(), run.seed, run.folder / POLICY_FILE)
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
            outputs = *recipe.cabinet_outputs(x, action), tower_k, self._goals_k
            supply_k, dp_kpa, valves, tower, goals = (each.double().numpy() for each in outputs)
            halls.step(Setpoints(supply_k, dp_kpa, halls.grid.flat(valves), tower))
            meta_reward, cabinet_reward = recipe.rewards(halls, goals)
            self.cabinet.earn(cabinet_reward)
            earned += meta_reward
            score += objective_reward(halls).mean()
            x = self._inputs()
        self.meta.earn(earned / META_STEPS)
        return score / META_STEPS

    def _inputs(self) -> Inputs:
        return {name: torch.from_numpy(value) for name, value in self.halls.inputs().items()}

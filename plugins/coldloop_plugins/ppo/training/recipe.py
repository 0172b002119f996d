"""What a recipe must say: what each policy sees, what its actions mean, and what they earn.

Features and actions are torch functions of the contract's inputs, so the code that trains is the
code that is exported, and a policy file holds its own scaling.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from coldloop.site import Floats
from coldloop_plugins.ppo.contract import Sizes
from coldloop_plugins.ppo.training.hall import Halls

META_STEPS = 5

Inputs = dict[str, Tensor]


@dataclass(frozen=True, kw_only=True)
class Level:
    """How one of the two policies learns. From `ppo` on, they are Stable-Baselines3's arguments."""

    actions: spaces.Space[Any]
    #: A cap on the logarithm of its exploration's standard deviation.
    most_log_std: float | None = None
    ppo: dict[str, Any]
    policy: Any = "MlpPolicy"
    policy_kwargs: dict[str, Any] = field(default_factory=dict)


def corrections(
    actions: int, minibatch: int, *, gamma: float, gae: float, epochs: int, log_std: float
) -> Level:
    """A level whose actions are added to a controller that already works."""
    return Level(
        actions=spaces.Box(-4.0, 4.0, (actions,)),
        policy_kwargs={"net_arch": [48, 48], "log_std_init": log_std},
        ppo={
            "learning_rate": lambda remaining: 1e-3 * (0.03 + remaining),
            "gamma": gamma,
            "gae_lambda": gae,
            "batch_size": minibatch,
            "n_epochs": epochs,
        },
    )


def features(*columns: Tensor) -> Tensor:
    """Bounded, so that a plant unlike any in training gets the action of the nearest one."""
    return torch.stack(columns, dim=-1).clamp(-3.0, 3.0)


class Recipe(Protocol):
    name: str
    objective: Literal["track", "energy"]
    #: The sensors that it trains on, and the actuators that its policy is of no use without.
    sensors: frozenset[str]
    actuators: tuple[Literal["supply", "dp", "valve", "tower"], ...]
    #: Whether its policy takes any number of branches.
    any_branches: bool
    #: What it knows of each CDU, if it serves only these, and whether it keeps room for a job.
    sizes: Sizes | None
    keeps_reserve: bool
    #: On the twin: how many scenarios run at once, in how many copies, and on varied plants or not.
    scenarios: int
    copies: int
    varied: bool
    #: Steps in a batch, over all halls, and in one hall's episode.
    batch_steps: int
    episode_steps: int
    meta: Level
    cabinet: Level

    def begin(self, halls: Halls, random: np.random.Generator) -> Floats:
        """Readies an episode. Returns what to add to each CDU's goal for the length of it."""

    def meta_features(self, x: Inputs) -> Tensor:
        """[halls, features]."""

    def meta_outputs(self, x: Inputs, action: Tensor) -> tuple[Tensor, Tensor]:
        """The goals and the tower's setpoint."""

    def cabinet_features(self, x: Inputs) -> Tensor:
        """[halls, CDUs, features]."""

    def cabinet_outputs(self, x: Inputs, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Supply, pressure and valves."""

    def rewards(self, halls: Halls, goals_k: Floats) -> tuple[Floats, Floats]:
        """For the step just taken: the meta policy's by hall, and the cabinet's by hall and CDU."""

"""One level of the hierarchy, learning by Stable-Baselines3's PPO.

Both levels act on the same halls at different rates, which `PPO.learn` cannot arrange. So the
trainer fills each one's rollout buffer, and the library does the learning.
"""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from torch import Tensor

from coldloop.site import Floats
from coldloop_plugins.ppo.training.recipe import Level


class Learner(PPO):
    def __init__(
        self, level: Level, features: Tensor, steps: int, copies: int, seed: int, logger: Logger
    ) -> None:
        """`features` is like what `act` is given: [halls, features], or with CDUs between."""
        rows = features.shape[:-1].numel()
        super().__init__(
            level.policy,
            env=None,  # type: ignore[arg-type]
            n_steps=steps,
            policy_kwargs=level.policy_kwargs,
            seed=seed,
            device="cpu",
            _init_setup_model=False,
            **level.ppo,
        )
        self.observation_space = spaces.Box(-np.inf, np.inf, features.shape[-1:])
        self.action_space, self.n_envs = level.actions, rows
        self._setup_model()
        self.set_logger(logger)
        self._most_log_std = level.most_log_std
        self._by_scenario = (steps, len(features) // copies, copies, -1)
        self._taken: list[tuple[Tensor, Tensor]] = []
        self._earned: list[Floats] = []

    @torch.no_grad()
    def act(self, features: Tensor) -> Tensor:
        rows = features.reshape(self.n_envs, -1)
        action = self.policy.get_distribution(rows).sample()
        self._taken.append((rows, action))
        if isinstance(self.action_space, spaces.Box):
            action = action.clamp(self.action_space.low.min(), self.action_space.high.max())
        return action.reshape(*features.shape[:-1], -1)

    def earn(self, reward: Floats) -> None:
        self._earned.append(reward.ravel())

    def improve(self, features: Tensor, remaining: float, step: int) -> None:
        """Learns from a full buffer. Episodes are only ever cut short, and only between buffers."""
        buffer = self.rollout_buffer
        self._fill(features.reshape(self.n_envs, -1))
        if self._by_scenario[2] > 1:
            # Load and weather move the reward far more than an action does. What the copies of a
            # scenario have in common is their doing, and taking it out leaves the action's.
            advantages = buffer.advantages.reshape(self._by_scenario)
            advantages -= advantages.mean(axis=2, keepdims=True)
        self.logger.record("rollout/reward", buffer.rewards.mean())
        self._current_progress_remaining = remaining
        self.train()
        if self._most_log_std is not None:
            self.policy.log_std.data.clamp_(max=self._most_log_std)
        self.logger.dump(step)
        buffer.reset()

    @torch.no_grad()
    def _fill(self, last_rows: Tensor) -> None:
        """Values and probabilities for all steps at once, which costs less than step by step."""
        rows, actions = (torch.stack(each) for each in zip(*self._taken, strict=True))
        values, logs, _ = self.policy.evaluate_actions(rows.flatten(0, 1), actions.flatten(0, 1))
        values, logs = (each.reshape(-1, self.n_envs) for each in (values, logs))
        buffer, going_on = self.rollout_buffer, np.zeros(self.n_envs)
        steps = zip(rows.numpy(), actions.numpy(), self._earned, values, logs, strict=True)
        for row, action, reward, value, log_probability in steps:
            buffer.add(row, action, reward, going_on, value, log_probability)
        buffer.compute_returns_and_advantage(self.policy.predict_values(last_rows), going_on)
        self._taken, self._earned = [], []

    def saved(self) -> dict[str, Any]:
        return {"policy": self.policy.state_dict(), "adam": self.policy.optimizer.state_dict()}

    def restore(self, saved: dict[str, Any]) -> None:
        self.policy.load_state_dict(saved["policy"])
        self.policy.optimizer.load_state_dict(saved["adam"])

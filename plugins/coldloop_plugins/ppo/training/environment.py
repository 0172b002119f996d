"""One hall as a Gymnasium environment: the site's model or FMU, behind the guard that serves."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium import spaces

from coldloop.config.load import load
from coldloop.model import warnings_for
from coldloop_plugins.ppo.training.hall import Halls
from coldloop_plugins.ppo.training.plants import open_plants
from coldloop_plugins.ppo.training.scores import objective_reward
from coldloop_plugins.ppo.vectors import BOUND, Vector, Vectors, size


class CoolingEnv(gymnasium.Env[Vector, Vector]):
    """Observations and actions are those of `Vectors`."""

    def __init__(
        self,
        config: str | Path | None = None,
        overrides: Sequence[str] = (),
        episode_steps: int = 1000,
    ) -> None:
        """`config` and `overrides` are as a command's CONFIG and `--set`."""
        settings = load(None if config is None else Path(config), overrides).simulated()
        self._episode_steps = episode_steps
        self._halls = Halls(settings, open_plants(settings))
        for warning in warnings_for(self._halls.model, settings.limits, unit=settings.web.unit):
            warnings.warn(warning, stacklevel=2)
        self._vectors = Vectors(self._halls.model, settings.limits)
        self.observed, self.actuated = self._vectors.observed, self._vectors.actuated
        self.observation_space = spaces.Box(-BOUND, BOUND, (size(self.observed),))
        self.action_space = spaces.Box(-1.0, 1.0, (size(self.actuated),))
        self._steps_left = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        self._halls.reset(self.np_random, self._episode_steps)
        self._steps_left = self._episode_steps
        return self._observe()

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        if self._steps_left <= 0:
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset() first.")
        halls = self._halls
        halls.step(self._vectors.setpoints(action, halls.command))
        self._steps_left -= 1
        observation, info = self._observe()
        reward = float(objective_reward(halls)[0])
        return observation, reward, False, self._steps_left == 0, info

    def close(self) -> None:
        self._halls.plants.close()

    def _observe(self) -> tuple[Vector, dict[str, Any]]:
        """The observation, and beside it the same in its own units, and what the guard did."""
        values = self._halls.values()
        raw = {name: values[name][0] for name in self.observed}
        return self._vectors.scaled(raw), raw | {"limited": self._halls.limited}

"""One hall as a Gymnasium environment: the config's twin or FMU, behind the guard that serves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from coldloop.config.load import load
from coldloop.signals import Setpoints
from coldloop.site import Floats
from coldloop.training.ppo.hall import Halls
from coldloop.training.ppo.plants import open_plants
from coldloop.training.ppo.scores import objective_reward
from coldloop_plugins.ppo.contract import INPUTS

Vector = NDArray[np.float32]

#: For each unit, the value that is observed as 0, and how far from it is observed as 1.
_SCALES = {
    "K": (303.15, 10.0),
    "K/s": (0.0, 0.05),
    "W": (0.0, 5e4),
    "kPa": (0.0, 40.0),
    "1": (0.0, 1.0),
}
_BOUND = 10.0
_CONSTANT = {"branch_present", "goal_k", "trip_k", "dp_min_kpa", "dp_max_kpa"}


class CoolingEnv(gymnasium.Env[Vector, Vector]):
    """Observations and actions are flat. `observed` and `actuated` say which slice is what.

    An action of -1 is an actuator's lower limit and 1 its upper. Valves go through a softmax.
    """

    def __init__(
        self,
        config: str | Path | None = None,
        overrides: Sequence[str] = (),
        episode_steps: int = 1000,
    ) -> None:
        """`config` and `overrides` are as a command's CONFIG and `--set`."""
        settings = load(None if config is None else Path(config), overrides)
        self._episode_steps = episode_steps
        self._halls, site = Halls(settings, open_plants(settings)), settings.layout
        sizes = (1, site.n_cdus, site.n_branches)
        self.observed = _slices(
            {
                name: sizes[each.rank - 1]
                for name, each in INPUTS.items()
                if name not in _CONSTANT and each.sensor in {None, *site.sensors}
            }
        )
        actuators = {"supply": site.n_cdus, "dp": site.n_cdus, "valve": site.n_branches, "tower": 1}
        self.actuated = _slices({a: size for a, size in actuators.items() if a in site.actuators})
        self.observation_space = spaces.Box(-_BOUND, _BOUND, (_size(self.observed),))
        self.action_space = spaces.Box(-1.0, 1.0, (_size(self.actuated),))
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
        if np.shape(action) != self.action_space.shape:
            raise ValueError(
                f"The action has shape {np.shape(action)}. Give one of {self.action_space.shape}."
            )
        halls, limits = self._halls, self._halls.limits
        parts = {name: np.asarray(action, float)[None, at] for name, at in self.actuated.items()}

        def within(name: str, bounds: tuple[float, float]) -> Floats:
            part: Floats = parts.get(name, np.zeros((1, 1)))
            return bounds[0] + (bounds[1] - bounds[0]) * (part + 1) / 2

        halls.step(
            Setpoints(
                within("supply", limits.supply_k),
                within("dp", limits.dp_kpa),
                halls.site.shares(np.exp(parts.get("valve", halls.command.valves).clip(-1, 1))),
                within("tower", limits.tower_k)[:, 0],
            )
        )
        self._steps_left -= 1
        observation, info = self._observe()
        reward = float(objective_reward(halls)[0])
        return observation, reward, False, self._steps_left == 0, info

    def close(self) -> None:
        self._halls.plants.close()

    def _observe(self) -> tuple[Vector, dict[str, Any]]:
        """The observation, and beside it the same in its own units, and what the guard did."""
        values = self._halls.values()
        raw = {name: np.array(values[name])[0] for name in self.observed}
        scales = [_SCALES[INPUTS[name].unit] for name in raw]
        scaled = [(v - zero) / one for v, (zero, one) in zip(raw.values(), scales, strict=True)]
        observation = np.concatenate(scaled, axis=None).clip(-_BOUND, _BOUND).astype(np.float32)
        return observation, raw | {"limited": self._halls.limited}


def _slices(sizes: dict[str, int]) -> dict[str, slice]:
    ends = np.cumsum(list(sizes.values()), dtype=int).tolist()
    return {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}


def _size(slices: dict[str, slice]) -> int:
    return sum(at.stop - at.start for at in slices.values())

"""The `paper` recipe: equations 1 to 8 and table 1 of Ghorbanpour et al. (2025), appendix D.

Where the paper is silent, the choice is marked as ours.
"""

from typing import Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from coldloop.config.settings import Settings
from coldloop.errors import InputError
from coldloop.model import hall_of
from coldloop.signals import RESTING_APPROACH_K
from coldloop.site import Floats
from coldloop_plugins.ppo.contract import Sizes
from coldloop_plugins.ppo.training.hall import Halls
from coldloop_plugins.ppo.training.recipe import Inputs, Level
from coldloop_plugins.ppo.training.scores import power_share

_BRANCHES, _CABINET_INPUTS, _TOWER_INPUTS, _WIDTH = 3, 6, 4, 64
#: Nine tower offsets from -0.20 to +0.20 K. Ours: nine goals too, over the target's ±2 K range.
_LEVELS, _TOWER_LEVEL_K, _GOAL_LEVEL_K = 9, 0.05, 0.5
_SUPPLY_MIDDLE_K, _SUPPLY_REACH_K = 303.15, 10.0
_TABLE_1 = {"gae_lambda": 0.95, "batch_size": 1024, "n_epochs": 10, "clip_range": 0.2}
#: Table 1 makes 100,000 small updates, so the optimiser's own overhead counts.
_ADAM = {"optimizer_kwargs": {"eps": 1e-5, "fused": True}}
#: Ours. Actions are clipped, so table 1's entropy bonus would widen exploration for nothing, until
#: every action is at one limit or the other.
_LOG_STD = -0.7
_CABINET_NETWORK = {
    "net_arch": [_WIDTH, _WIDTH],
    "activation_fn": nn.ReLU,
    "log_std_init": _LOG_STD,
}


class _Heads(nn.Module):
    """A trunk on the global state, a head for the tower, and one for each CDU's goal.

    The CDUs share their weights and are pooled, so the policy serves any number of them.
    """

    def __init__(self, choices: int) -> None:
        super().__init__()
        self.latent_dim_pi, self.latent_dim_vf = choices, _WIDTH
        self.cdu = nn.Sequential(nn.Linear(_CABINET_INPUTS, _WIDTH), nn.Tanh())
        self.trunk = nn.Sequential(nn.Linear(_WIDTH + _TOWER_INPUTS, _WIDTH), nn.Tanh())
        self.tower, self.goal = nn.Linear(_WIDTH, _LEVELS), nn.Linear(_WIDTH, _LEVELS)

    def _encode(self, features: Tensor) -> tuple[Tensor, Tensor]:
        cdus = self.cdu(features[:, _TOWER_INPUTS:].reshape(features.shape[0], -1, _CABINET_INPUTS))
        return cdus, self.trunk(torch.cat([features[:, :_TOWER_INPUTS], cdus.mean(1)], dim=1))

    def forward_actor(self, features: Tensor) -> Tensor:
        return self.forward(features)[0]

    def forward_critic(self, features: Tensor) -> Tensor:
        return self._encode(features)[1]

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        cdus, hall = self._encode(features)
        goals = self.goal(cdus + hall[:, None]).flatten(1)
        return torch.cat([self.tower(hall), goals], dim=1), hall


class _MetaPolicy(ActorCriticPolicy):
    def _build_mlp_extractor(self) -> None:
        assert isinstance(self.action_space, spaces.MultiDiscrete)
        self.mlp_extractor = _Heads(int(self.action_space.nvec.sum()))  # type: ignore[assignment]

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        self.action_net = nn.Identity()  # The heads give the logits themselves.


def _scaled(temperature_k: Tensor) -> Tensor:
    return (temperature_k - _SUPPLY_MIDDLE_K) / 10


class Paper:
    name = "paper"
    objective: Literal["track", "energy"] = "track"
    sensors = frozenset({"branch_temperature", "branch_power", "wet_bulb", "fan_power"})
    actuators: tuple[Literal["supply", "dp", "valve", "tower"], ...] = ("supply",)
    any_branches = varied = keeps_reserve = False
    sizes: Sizes | None = None
    #: Table 1's 8 workers with 2 environments each, and its batch.
    scenarios, copies = 16, 1
    batch_steps, episode_steps = 8000, 1000

    def __init__(self, settings: Settings) -> None:
        site = settings.layout
        if set(site.branch_counts) != {_BRANCHES} or settings.objective.kind != "track":
            raise InputError(
                'The paper recipe needs site.branches = 3 and objective.kind = "track". '
                "Use --recipe tuned for any other."
            )
        # The nominal power is that of four cells, and the two that are observed run alike.
        self._cell_w_per_cdu = hall_of(settings).nominal_power_w / 2 / site.n_cdus
        meta: dict[str, Any] = {"learning_rate": 1e-4, "gamma": 0.95, "ent_coef": 0.02}
        self.meta = Level(
            actions=spaces.MultiDiscrete([_LEVELS] * (1 + site.n_cdus)),
            policy=_MetaPolicy,
            policy_kwargs={"ortho_init": False, **_ADAM},
            ppo=_TABLE_1 | meta,
        )
        self.cabinet = Level(
            actions=spaces.Box(-1.0, 1.0, (2 + _BRANCHES,)),
            most_log_std=_LOG_STD,
            policy_kwargs=_CABINET_NETWORK | _ADAM,
            ppo=_TABLE_1 | {"learning_rate": 3e-4, "gamma": 0.9, "ent_coef": 0.05},
        )

    def begin(self, halls: Halls, random: np.random.Generator) -> Floats:
        return np.zeros((halls.plants.count, halls.site.n_cdus))

    def _observed(self, x: Inputs) -> Tensor:
        return torch.cat([_scaled(x["branch_temperature_k"]), x["branch_power_w"] / 35e3 - 1], -1)

    def meta_features(self, x: Inputs) -> Tensor:
        fan = 2 * x["fan_power_per_cdu_w"] / self._cell_w_per_cdu - 1
        tower = [fan, fan, _scaled(x["tower_in_force_k"]), _scaled(x["wet_bulb_k"])]
        return torch.cat([torch.stack(tower, dim=1), self._observed(x).flatten(1)], dim=1)

    def meta_outputs(self, x: Inputs, action: Tensor) -> tuple[Tensor, Tensor]:
        level = action.float() - _LEVELS // 2
        return (
            x["target_k"][:, None] + _GOAL_LEVEL_K * level[:, 1:],
            x["wet_bulb_k"] + RESTING_APPROACH_K + _TOWER_LEVEL_K * level[:, 0],
        )

    def cabinet_features(self, x: Inputs) -> Tensor:
        return torch.cat([self._observed(x), _scaled(x["goal_k"])[..., None]], dim=-1)

    def cabinet_outputs(self, x: Inputs, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        least_kpa, most_kpa = x["dp_min_kpa"][:, None], x["dp_max_kpa"][:, None]
        return (
            _SUPPLY_MIDDLE_K + _SUPPLY_REACH_K * action[..., 0],
            least_kpa + (most_kpa - least_kpa) * (action[..., 1] + 1) / 2,
            torch.softmax(action[..., 2:], dim=-1),
        )

    def rewards(self, halls: Halls, goals_k: Floats) -> tuple[Floats, Floats]:
        site, true, valves = halls.site, halls.true, halls.command.valves
        # Ours: a branch's power is its share of the CDU's, and a fan's its share of its rating.
        alignment = 6.0 - site.sum_by_cdu(np.abs(valves - site.shares(true["branch_power_w"])))
        efficiency = 1.0 - site.sum_by_cdu(valves) / 3  # Always 2/3: softmaxed valves sum to 1.
        error_k = np.abs(true["branch_temperature_k"] - site.per_branch(goals_k))
        deviation = site.sum_by_cdu(error_k) / 20.0
        cabinet = 0.7 * alignment + 0.3 * efficiency - 1.5 * deviation  # Equations 1 to 4.
        both_fans = 4 * power_share(halls, "fan_power_w")
        cooling = 0.6 * (1.0 - (both_fans + 1) / 2) - 0.4 * deviation.mean(-1)  # 5 to 7.
        return cabinet.mean(-1) + cooling, cabinet  # 8.

"""The configured objective as a reward, for each hall."""

from typing import TypedDict

import numpy as np

from coldloop.model.reward import (
    STABILITY_SCALE_K,
    STABILITY_WEIGHT,
    efficiency,
    stability,
    weighted,
)
from coldloop.site import Floats
from coldloop_plugins.ppo.training.hall import Halls

#: The weighted reward's price of a kelvin of deviation, and of the nominal power.
PER_K, PER_NOMINAL = STABILITY_WEIGHT / STABILITY_SCALE_K, 1 - STABILITY_WEIGHT
#: A ceiling nearer than this to the trip is held here instead.
UNDER_TRIP_K = 1.0


class Score(TypedDict):
    """Means over some episodes."""

    reward: float
    cooling_power_w: float
    #: Of each episode's peak, over the nearer of the ceilings.
    peak_over_k: float


def power_share(halls: Halls, name: str) -> Floats:
    """A power over the nominal power. It is 0 where the plant has no such meter."""
    return np.nan_to_num(halls.true[name]) / halls.model.nominal_power_w


def pump_share(halls: Halls) -> Floats:
    """What each CDU's pump draws, over a CDU's part of the nominal power."""
    pump_w = halls.true["cdu_pump_power_w"]
    if pump_w.shape != halls.command.dp_kpa.shape or np.isnan(pump_w).any():
        pump_w = halls.model.physics.cdu_pump_w(halls.command.dp_kpa)
    return pump_w * halls.site.n_cdus / halls.model.nominal_power_w


def heat_cost(over_k: Floats) -> Floats:
    """What a policy pays in training, in nominal powers, to be so far over its goal."""
    return 0.25 * np.maximum(over_k, 0.0) * np.clip(over_k, 0.0, 1.0)


def objective_reward(halls: Halls) -> Floats:
    """To track, the paper's weighted reward. To save, power and 0.1 a kelvin over a ceiling."""
    if halls.kind == "track":
        deviation_k = np.abs(halls.true["branch_temperature_k"] - halls.target_k[:, None]).mean(-1)
        fans = power_share(halls, "fan_power_w")
        return weighted(stability(deviation_k), efficiency(fans, nominal_w=1.0))
    over_k = np.maximum(halls.over_k(halls.ceiling_k[:, None]).max(-1), 0.0)
    return np.asarray(1 - power_share(halls, "cooling_power_w") - 0.1 * over_k)

"""The configured objective as a reward, for each hall."""

import numpy as np

from coldloop.site import Floats
from coldloop.study.metrics import (
    STABILITY_SCALE_K,
    STABILITY_WEIGHT,
    efficiency,
    stability,
    weighted,
)
from coldloop.training.ppo.hall import Halls
from coldloop.twin import nominal_power_w

#: The weighted reward's price of a kelvin of deviation, and of the nominal power.
PER_K, PER_NOMINAL = STABILITY_WEIGHT / STABILITY_SCALE_K, 1 - STABILITY_WEIGHT
#: A ceiling nearer than this to the trip is held here instead.
UNDER_TRIP_K = 1.0


def power_share(halls: Halls, name: str) -> Floats:
    """Fan or pump power over the nominal power. It is 0 where the plant has no such meter."""
    return np.nan_to_num(halls.true[name]) / nominal_power_w(halls.site)


def objective_reward(halls: Halls) -> Floats:
    """To track, the paper's weighted reward. To save, power and 0.1 a kelvin over the ceiling."""
    temperature_k, fans = halls.true["branch_temperature_k"], power_share(halls, "fan_power_w")
    if halls.kind == "track":
        deviation_k = np.abs(temperature_k - halls.target_k[:, None]).mean(-1)
        return weighted(stability(deviation_k), efficiency(fans, nominal_w=1.0))
    over_k = np.maximum(temperature_k.max(-1) - halls.ceiling_k, 0.0)
    return np.asarray(1 - fans - power_share(halls, "pump_power_w") - 0.1 * over_k)

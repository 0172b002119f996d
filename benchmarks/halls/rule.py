"""The best rule that an engineer could tune with hindsight, on a plant that is slow to run.

Supply and pressure are constant, and the facility water is reset on the outdoor temperature. The
peak moves with all of a rule's temperatures together, so each candidate is slid onto the ceiling.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from coldloop import Floats, Limits

_NEAR_K, _SLIDES, _CANDIDATES = 0.02, 6, 60
#: About what a kelvin is worth, as a part of the power. It prices what sliding leaves.
_PER_K = 0.08


@dataclass(frozen=True)
class Rule:
    """Constant supply and pressure, and facility water reset on the outdoor temperature."""

    supply_k: Floats
    dp_kpa: Floats
    approach_k: Floats
    coldest_k: Floats
    warmest_k: Floats

    def tower_k(self, outdoor_k: Floats | float) -> Floats:
        return np.clip(outdoor_k + self.approach_k, self.coldest_k, self.warmest_k)


def tuned(run: Callable[[Rule], tuple[float, float]], limits: Limits) -> Rule:
    """`run` gives the mean power, and the peak less the ceiling."""
    warmest_k, (low_kpa, high_kpa) = float(np.mean(limits.tower_k)), limits.dp_kpa
    kept: list[tuple[float, int, Rule]] = []

    def cost(x: Floats, near_k: float = 0.3) -> float:
        """Of the pressure, the supply's gap over the warmest water, and the water's approach."""
        nonlocal warmest_k
        for _ in range(_SLIDES):
            supply_k = np.clip(warmest_k + x[1], *limits.supply_k)
            rule = Rule(*np.array([supply_k, x[0], x[2], limits.tower_k[0], warmest_k]))
            power_w, over_k = run(rule)
            if over_k <= _NEAR_K:
                kept.append((power_w, len(kept), rule))
            warmest_k = float(np.clip(warmest_k - over_k, *limits.tower_k))
            if abs(over_k) < near_k:
                break
        return float(np.log(power_w) + _PER_K * over_k)

    start = np.array([(low_kpa + high_kpa) / 2, 4.0, 9.0])
    simplex = start + np.vstack([np.zeros(3), np.diag([(low_kpa - high_kpa) / 4, -2.0, 4.0])])
    bounds = [limits.dp_kpa, (-10.0, 20.0), (0.0, 25.0)]
    options: Any = {
        "initial_simplex": simplex,
        "maxfev": _CANDIDATES,
        "fatol": 1e-3,
        "xatol": np.inf,
    }
    best = minimize(cost, start, method="Nelder-Mead", bounds=bounds, options=options).x
    cost(best, _NEAR_K)
    return min(kept)[2]

"""The search for the cheapest constant setpoints that keep a ceiling."""

from collections.abc import Callable

import numpy as np

from coldloop.config.rules import Limits
from coldloop.site import Floats

# A kelvin over the ceiling costs this part of the power, which is more than it could save.
_OVER_PER_K = 1.0
_CANDIDATES_PER_NUMBER, _ROUNDS = 6, 50


def cheapest(run: Callable[[Floats], tuple[Floats, Floats]], limits: Limits) -> Floats:
    """Supply, pressure and facility water. If none keep the ceiling, those that come nearest.

    `run` takes a column for each candidate, and gives their power, and their peak less the ceiling.
    """
    from scipy.optimize import Bounds, differential_evolution

    tried: list[tuple[float, float, list[float]]] = []

    def cost(candidates: Floats) -> Floats:
        power_w, over_k = run(candidates)
        over_k = np.maximum(over_k, 0.0)
        tried.extend(zip(over_k.tolist(), power_w.tolist(), candidates.T.tolist(), strict=True))
        result: Floats = np.log(np.maximum(power_w, 1.0)) + _OVER_PER_K * over_k
        return result

    differential_evolution(
        cost,  # type: ignore[arg-type]
        Bounds(*np.transpose([limits.supply_k, limits.dp_kpa, limits.tower_k])),
        popsize=_CANDIDATES_PER_NUMBER,
        maxiter=_ROUNDS - 1,
        recombination=0.9,
        tol=1e-4,
        polish=False,
        updating="deferred",
        vectorized=True,
        rng=0,
    )
    return np.array(min(tried)[2])

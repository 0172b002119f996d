"""The paper's reward, from its appendix F. Scores, training and the bound all use this one."""

import numpy as np

from coldloop.site import Floats

STABILITY_WEIGHT = 0.7
#: The mean deviation at which stability reaches 0.
STABILITY_SCALE_K = 10.0


def stability(deviation_k: Floats) -> Floats:
    return np.maximum(0.0, 1 - deviation_k / STABILITY_SCALE_K)


def efficiency(fan_power_w: Floats, nominal_w: float) -> Floats:
    """It counts fans only."""
    return np.maximum(0.0, 1 - fan_power_w / nominal_w)


def weighted(stability: Floats, efficiency: Floats) -> Floats:
    return STABILITY_WEIGHT * stability + (1 - STABILITY_WEIGHT) * efficiency

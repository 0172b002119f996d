"""How far a saving that was only modelled may be from the one that a plant would show."""

import math

#: Standard deviations. As a share of the cooling energy: what no model and no short run gets right.
_LEAST = 0.01
#: As a share of the saving that comes from outside the data, where the model rests on physics.
_BEYOND = 0.15


def model_interval(
    fraction: float, *, beyond: float, error: float, others: float = 0.0
) -> tuple[float, float]:
    """The 95% range. `error` is the model's hourly CV(RMSE), and `others` a further deviation."""
    half = 1.96 * math.hypot(_LEAST, error * fraction, _BEYOND * beyond, others)
    return fraction - half, min(fraction + half, 1.0)

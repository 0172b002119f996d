"""A cooling tower on the York correlation, as an effectiveness for each fan demand.

Effectiveness is the part of the way from the entering water to the wet bulb that the water is
cooled. Demand is the fan's speed from 0.3 to 1. From 0 to 0.3 the fan cycles between off and its
least speed, and below 0 a bypass opens, so that the water does not freeze in an idle hall.
"""

import numpy as np

from coldloop.model.hall import Hall, Value
from coldloop.signals import ZERO_C_K
from coldloop.site import Floats, clip

_LEAST_SPEED = 0.3
_FULL_BYPASS = -0.1
_FREE_CONVECTION = 0.125

# The published approach, in K. Axes: powers of liquid/gas, of the range, and of the wet bulb in °C.
_YORK = np.array(
    [
        [
            [-0.359741205, -0.055053608, 0.0023850432],
            [0.173926877, -0.0248473764, 0.00048430224],
            [-0.005589849456, 0.0005770079712, -1.342427256e-05],
        ],
        [
            [2.84765801111111, -0.121765149, 0.0014599242],
            [1.680428651, -0.0166920786, -0.0007190532],
            [-0.025485194448, 4.87491696e-05, 2.719234152e-05],
        ],
        [
            [-0.0653766255555556, -0.002278167, 0.0002500254],
            [-0.0910565458, 0.00318176316, 3.8621772e-05],
            [-0.0034285382352, 8.56589904e-06, -1.516821552e-06],
        ],
    ]
)
# The polynomial turns over outside these, so its inputs are held at their edges. It is published
# up to a wet bulb of 26.7 °C, and Frontier's workloads reach 28.
_WET_BULB_C = (-30.0, 30.0)
_RANGE_K = (1.1, 22.2)
_MOST_LIQUID_GAS = 3.5


def york(wet_bulb_c: Value, range_k: Value) -> tuple[Floats, Floats, Floats]:
    """The approach as a quadratic in the liquid/gas ratio: its coefficients, lowest first."""
    by_wet_bulb = 1.0, wet_bulb_c, wet_bulb_c * wet_bulb_c
    terms = np.empty((3, 3, *np.broadcast(wet_bulb_c, range_k).shape))
    terms[0, 0], terms[0, 1], terms[0, 2] = by_wet_bulb
    terms[1] = terms[0] * range_k
    terms[2] = terms[1] * range_k
    a, b, c = (_YORK.reshape(3, 9) @ terms.reshape(9, -1)).reshape(terms.shape[1:])
    return a, b, c


def _liquid_gas(curve: tuple[Floats, Floats, Floats], approach_k: Value) -> Floats:
    a, b, c = curve
    rise_k = approach_k - a
    result: Floats = 2 * rise_k / (b + np.sqrt(np.maximum(b * b + 4 * c * rise_k, 0.0)))
    return result


# A Frontier cell's design point: a wet bulb of 25.55 °C, a range of 5.56 K, an approach of 3.89 K.
_DESIGN_LIQUID_GAS = float(_liquid_gas(york(25.55, 5.56), 3.89))


class Tower:
    """The tower in one weather and at one load. `range_k` is what the load warms its water by."""

    least_speed = _LEAST_SPEED

    def __init__(self, hall: Hall, kg_per_s: Value, wet_bulb_k: Value, range_k: Value) -> None:
        water = kg_per_s / hall.tower_design_kg_per_s
        self._at_full_speed = _DESIGN_LIQUID_GAS * water / hall.tower_air
        self._range_k = clip(range_k, *_RANGE_K)
        self._curve = york(clip(wet_bulb_k - ZERO_C_K, *_WET_BULB_C), self._range_k)
        self.best = self._running(1.0)
        self._least = self._running(_LEAST_SPEED)
        self._free = np.minimum(_FREE_CONVECTION * self.best, self._least / 2)

    def effectiveness(self, demand: Value) -> Floats:
        running = self._running(np.maximum(demand, _LEAST_SPEED))
        fan_off = clip(1 - demand / _LEAST_SPEED, 0.0, 1.0)
        bypassed = np.maximum(demand / _FULL_BYPASS, 0.0)
        result: Floats = running - fan_off * (self._least - self._free) - bypassed * self._free
        return result

    def demand(self, effectiveness: Value) -> Floats:
        """The demand that comes nearest to an effectiveness."""
        running = clip(effectiveness, self._least, self.best)
        ratio = _liquid_gas(self._curve, self._range_k * (1 / running - 1))
        speed = clip(self._at_full_speed / ratio, _LEAST_SPEED, 1.0)
        duty = clip((effectiveness - self._free) / (self._least - self._free), 0.0, 1.0)
        bypassed = clip(1 - effectiveness / self._free, 0.0, 1.0)
        return speed * duty + _FULL_BYPASS * bypassed

    def _running(self, speed: Value) -> Floats:
        a, b, c = self._curve
        ratio = np.minimum(self._at_full_speed / speed, _MOST_LIQUID_GAS)
        approach_k = np.maximum(a + ratio * (b + ratio * c), 0.05 * ratio * self._range_k)
        effectiveness: Floats = self._range_k / (self._range_k + approach_k)
        return effectiveness

"""Heat exchangers. A flow is a rate of heat capacity, in W/K, and a resistance is in K/W."""

import numpy as np

from coldloop.model.hall import Value
from coldloop.site import Floats

#: A turbulent film's resistance goes with the flow to this power.
FILM_LAW = -0.8


def counterflow(ua: Value, one: Value, other: Value) -> Floats:
    """An exchanger's heat for each kelvin between its two inlets, by the ε-NTU method."""
    gap = np.abs(1 / one - 1 / other) + 1e-15
    result: Floats = 1 / (1 / np.minimum(one, other) + gap / np.expm1(np.minimum(ua * gap, 50.0)))
    return result


class Throttled:
    """An exchanger of which one flow is throttled, to a `share` of `most`. `other` is the other.

    `wall` is its resistance at the full flow, of which the part `film` grows as the flow falls.
    Taking the geometric mean of the two ends' differences for their logarithmic mean changes the
    heat by 4% at most, and lets the flow that passes a given heat be had in closed form.
    """

    def __init__(self, wall: Value, film: Value, most: Value, other: Value) -> None:
        self._fixed, self._film = wall - film, film
        self._own, self._other = 1 / most, 1 / other

    def resistance(self, share: Value) -> Floats:
        """Between the two inlets."""
        own, wall = self._own / share, self._fixed + self._film / share
        gap = (own - self._other) / 2
        result: Floats = own - gap + np.sqrt(wall * wall + gap * gap)
        return result

    def share(self, resistance: Value) -> Floats:
        spare = resistance - self._other
        b = 2 * self._fixed * self._film + self._own * spare
        c = resistance * spare - self._fixed * self._fixed
        result: Floats = (b + np.sqrt(b * b + 4 * self._film * self._film * c)) / (2 * c)
        return result

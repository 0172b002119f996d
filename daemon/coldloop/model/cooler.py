"""A dry cooler, with or without pads. It is used as `tower.Tower` is."""

import numpy as np

from coldloop.model.exchangers import FILM_LAW, Throttled
from coldloop.model.hall import Hall, Value
from coldloop.site import Floats, clip

_TRICKLE = 1e-6


def entering_air_k(hall: Hall, wet_bulb_k: Value, dry_bulb_k: Value) -> Floats:
    """The air behind the pads, which are wetted more and more as the day warms."""
    wetted = clip((dry_bulb_k - hall.pads_from_k) / hall.pads_span_k + 0.5, 0.0, 1.0)
    return dry_bulb_k - wetted * hall.pad_effectiveness * np.maximum(dry_bulb_k - wet_bulb_k, 0.0)


class Cooler:
    """The cooler at one flow of water, which is `share` of its most. Demand is the fans' speed."""

    least_speed = 0.1

    def __init__(self, hall: Hall, flow: Value, share: Value) -> None:
        wall = (1 + hall.water_film * (share**FILM_LAW - 1)) / hall.cooler_w_per_k
        film = hall.air_film / hall.cooler_w_per_k
        self._coil, self._flow = Throttled(wall, film, hall.cooler_air_w_per_k, flow), flow
        self.best = self.effectiveness(1.0)

    def effectiveness(self, demand: Value) -> Floats:
        return 1 / (self._flow * self._coil.resistance(np.maximum(demand, _TRICKLE)))

    def demand(self, effectiveness: Value) -> Floats:
        """The demand that comes nearest to an effectiveness."""
        return self._coil.share(1 / (self._flow * clip(effectiveness, 1e-9, self.best)))

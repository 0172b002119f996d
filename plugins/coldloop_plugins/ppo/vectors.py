"""The flat observation and action of `Coldloop-v0`, for a plugin that runs what learned there."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coldloop import Floats, Limits, Observation, Proposal, Setpoints
from coldloop.model import Hall, Origin
from coldloop.points import ACTUATORS
from coldloop_plugins.ppo.contract import INPUTS, Sight

Vector = NDArray[np.float32]

BOUND = 10.0
#: In their order. Add at the end, so that a vector keeps its meaning.
_OBSERVED = (
    *("branch_temperature_k", "branch_trend_k_per_s", "branch_power_w", "valves_in_force"),
    *("supply_temperature_k", "supply_in_force_k", "dp_in_force_kpa", "wet_bulb_k"),
    *("tower_temperature_k", "tower_in_force_k", "fan_power_per_cdu_w", "target_k", "ceiling_k"),
    *("dry_bulb_k", "chip_temperature_k"),
)


class Vectors:
    """`observed` and `actuated` say which slice is what."""

    def __init__(self, hall: Hall, limits: Limits) -> None:
        self._site = site = hall.site
        bounds = limits.of(site)
        self._ranges: dict[str, Any] = {
            "supply": bounds.supply_k,
            "dp": bounds.dp_kpa,
            "tower": limits.tower_k,
        }
        frontier = hall.origin is Origin.FRONTIER
        #: For each unit, the value that is observed as 0, and how far from it is observed as 1.
        self._scales = {
            "K": (303.15, 10.0),
            "K/s": (0.0, 0.05),
            "W": (0.0, 5e4 if frontier else float(hall.full_load_w.max()) / 2),
            "kPa": (0.0, 40.0 if frontier else limits.dp_kpa[1]),
            "1": (0.0, 1.0),
        }
        sizes = 1, site.n_cdus, site.n_branches
        known = (name for name in _OBSERVED if INPUTS[name].sensor in {None, *site.sensors})
        self.observed = _slices({name: sizes[INPUTS[name].rank - 1] for name in known})
        self.actuated = _slices(
            {n: site.size(point.scope) for n, point in ACTUATORS.items() if n in site.actuators}
        )

    def observe(self, observation: Observation) -> Vector:
        """An unknown reading stays NaN."""
        return self.scaled(Sight(self._site, observation).values(self.observed))

    def scaled(self, values: Mapping[str, Floats]) -> Vector:
        parts = []
        for name in self.observed:
            zero, one = self._scales[INPUTS[name].unit]
            parts.append((values[name] - zero) / one)
        return np.concatenate(parts, axis=None).clip(-BOUND, BOUND).astype(np.float32)

    def propose(self, action: ArrayLike) -> Proposal:
        """-1 is an actuator's lower limit and 1 its upper. Valves go through a softmax."""
        action = np.asarray(action, float)
        if action.shape != (size(self.actuated),):
            raise ValueError(
                f"The action has shape {action.shape}. Give one of {(size(self.actuated),)}."
            )
        asked: dict[str, Any] = {}
        for name, at in self.actuated.items():
            if name == "valve":
                value = self._site.shares(np.exp(action[at].clip(-1, 1)))
            else:
                low, high = self._ranges[name]
                value = low + (high - low) * (action[at] + 1) / 2
            asked[ACTUATORS[name].field] = value[0] if name == "tower" else value
        return Proposal(**asked)

    def setpoints(self, action: ArrayLike, in_force: Setpoints) -> Setpoints:
        """In the shapes of `in_force`, which stands for the actuators that the site lacks."""
        asked = self.propose(action)
        given = (getattr(asked, point.field) for point in ACTUATORS.values())
        pairs = zip(given, in_force.arrays(), strict=True)
        return Setpoints(*(old if new is None else new + 0 * old for new, old in pairs))


def size(slices: dict[str, slice]) -> int:
    return sum(at.stop - at.start for at in slices.values())


def _slices(sizes: dict[str, int]) -> dict[str, slice]:
    ends = np.cumsum(list(sizes.values()), dtype=int).tolist()
    return {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}

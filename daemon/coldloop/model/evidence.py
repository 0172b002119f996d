"""How well a hall's numbers are known, and what they were fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from coldloop.site import Floats

#: After the name of a CDU's or a branch's number, it stands for one factor on all of them.
EVERY = ".all"
_MOST_DEVIATIONS = 2.5


@dataclass(frozen=True, eq=False)
class Doubt:
    #: The standard deviation of a number's logarithm: one for all, or for each CDU or branch.
    sd: Mapping[str, float | Floats] = field(default_factory=dict)
    #: Numbers that were fitted together, and their correlations: a matrix, or one for each CDU.
    together: Mapping[tuple[str, ...], Floats] = field(default_factory=dict)

    def draw(
        self, random: np.random.Generator, shapes: Mapping[str, tuple[int, ...]]
    ) -> dict[str, Floats]:
        """The logarithm of a factor on each number."""
        normal = {
            name: random.standard_normal(shape).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
            for name, shape in shapes.items()
        }
        for names, correlation in self.together.items():
            # Rounded in a file, a matrix may not be quite positive, which Cholesky would refuse.
            weights, axes = np.linalg.eigh(correlation)
            root = axes * np.sqrt(np.maximum(weights, 0.0))[..., None, :]
            apart = np.stack([normal[name] for name in names], axis=-1)
            joined = (root @ apart[..., None])[..., 0]
            normal |= dict(zip(names, np.moveaxis(joined, -1, 0), strict=True))
        return {name: self.sd[name] * values for name, values in normal.items()}


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence:
    #: The first and the last day of the data.
    period: tuple[str, str]
    #: The lowest and highest seen of each setpoint, of the hall's load and of the weather.
    ranges: Mapping[str, tuple[float, float]]
    #: The errors on days that were not fitted.
    held_out: Mapping[str, float]
    #: What each branch's sensor reads over the model. The model's outputs leave it out.
    branch_bias_k: Floats
    undetermined: tuple[str, ...] = ()

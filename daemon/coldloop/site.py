"""The shape of a site: its CDUs, their branches, and what can be read and written."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.intp]

#: Each actuator's name in a point map, and its field in a Command or a Proposal.
ACTUATORS = {"supply": "supply_k", "dp": "dp_kpa", "valve": "valves", "tower": "tower_k"}

#: Each sensor's name in a point map, and its field in a Reading or an Observation.
SENSORS = {
    "branch_temperature": "branch_temperature_k",
    "branch_power": "branch_power_w",
    "supply_temperature": "supply_temperature_k",
    "wet_bulb": "wet_bulb_k",
    "tower_temperature": "tower_temperature_k",
    "fan_power": "fan_power_w",
    "pump_power": "pump_power_w",
    "dew_point": "dew_point_k",
    "leak": "leak",
    "enable": "enable",
}

TWIN_SENSORS = frozenset(SENSORS) - {"dew_point", "leak", "enable"}


@dataclass(frozen=True)
class Site:
    """Branch arrays are flat, CDU after CDU, so CDUs may have different numbers of branches.

    The `*_by_cdu` and `per_branch` methods work on the last axis, so they take a batch too.
    """

    cdus: tuple[str, ...]
    branches: tuple[tuple[str, ...], ...]
    actuators: frozenset[str] = frozenset(ACTUATORS)
    sensors: frozenset[str] = TWIN_SENSORS

    @classmethod
    def uniform(cls, cdus: int = 5, branches: int = 3) -> Self:
        """A site like the twin's, with its CDUs and branches named 1, 2, and so on."""
        return cls(numbered(cdus), (numbered(branches),) * cdus)

    @property
    def n_cdus(self) -> int:
        return len(self.cdus)

    @property
    def n_branches(self) -> int:
        return len(self.cdu_of_branch)

    @cached_property
    def branch_counts(self) -> Ints:
        return np.array([len(names) for names in self.branches], dtype=np.intp)

    @cached_property
    def cdu_of_branch(self) -> Ints:
        return np.repeat(np.arange(self.n_cdus), self.branch_counts)

    @cached_property
    def first_branch(self) -> Ints:
        """The flat index of each CDU's first branch."""
        return np.cumsum(self.branch_counts) - self.branch_counts

    @cached_property
    def equal_shares(self) -> Floats:
        shares = 1.0 / self.branch_counts[self.cdu_of_branch]
        shares.flags.writeable = False
        return shares

    @cached_property
    def branch_names(self) -> tuple[tuple[str, str], ...]:
        """The CDU's name and the branch's, for each flat index."""
        pairs = zip(self.cdus, self.branches, strict=True)
        return tuple((cdu, branch) for cdu, names in pairs for branch in names)

    def name_cdus(self, indices: Ints) -> str:
        """`CDU 2`, `CDUs 2 and 3`, or `CDUs 2, 3, 5 and 40 more`."""
        if len(indices) == 1:
            return f"CDU {self.cdus[indices[0]]}"
        names = [self.cdus[index] for index in indices[:5]]
        if len(indices) > 5:
            names[3:] = [f"{len(indices) - 3} more"]
        return f"CDUs {', '.join(names[:-1])} and {names[-1]}"

    def sum_by_cdu(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.first_branch, axis=-1)

    def mean_by_cdu(self, values: Floats) -> Floats:
        return self.sum_by_cdu(values) / self.branch_counts

    def max_by_cdu(self, values: Floats) -> Floats:
        """The largest known value of each CDU: NaN only where all are unknown."""
        return np.fmax.reduceat(values, self.first_branch, axis=-1)

    def any_by_cdu(self, flags: Bools) -> Bools:
        result: Bools = np.logical_or.reduceat(flags, self.first_branch, axis=-1)
        return result

    def per_branch(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each CDU's value, repeated for each of its branches."""
        return values.take(self.cdu_of_branch, axis=-1)

    def siblings(self, flags: Bools) -> Bools:
        """Every branch of each CDU that has a flagged one."""
        return self.per_branch(self.any_by_cdu(flags))

    def shares(self, weights: Floats) -> Floats:
        """Scales each CDU's weights to sum to 1. Unknown or all-zero ones give equal shares."""
        total = self.per_branch(self.sum_by_cdu(weights))
        if total.min() > 0 and total.max() < np.inf:
            shares: Floats = weights / total
            return shares
        usable = np.isfinite(total) & (total > 0)
        return np.where(usable, weights / np.where(usable, total, 1.0), self.equal_shares)

    def lift(self, shares: Floats, floor: Floats) -> Floats:
        """Lifts shares to their floors, at the cost of the others' surplus, so the sum stays 1."""
        short = shares < floor
        if not short.any():
            return shares
        spare = np.maximum(1.0 - self.per_branch(self.sum_by_cdu(floor)), 0.0)
        lifted = floor + spare * self.shares(np.maximum(shares - floor, 0.0))
        return np.where(self.siblings(short), lifted, shares)


def clip(value: Floats | float, low: Floats | float, high: Floats | float) -> Floats:
    result: Floats = np.minimum(np.maximum(value, low), high)  # A third of np.clip's cost.
    return result


def numbered(count: int) -> tuple[str, ...]:
    return tuple(str(number + 1) for number in range(count))

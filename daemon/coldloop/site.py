"""The shape of a site: its CDUs, their branches, and what can be read and written."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from coldloop.points import ACTUATORS, Scope

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.intp]

#: What a site measures, unless its plant says otherwise.
TWIN_SENSORS = frozenset(
    ("branch_temperature", "branch_power", "supply_temperature", "tower_temperature")
) | {"wet_bulb", "fan_power", "pump_power"}


@dataclass(frozen=True)
class Site:
    """Branch arrays are flat, CDU after CDU, so CDUs may have different numbers of branches.

    The `*_by_cdu` and `per_branch` methods work on the last axis, so they take a batch too.
    """

    cdus: tuple[str, ...]
    branches: tuple[tuple[str, ...], ...]
    actuators: frozenset[str] = frozenset(ACTUATORS)
    sensors: frozenset[str] = TWIN_SENSORS
    #: For a site with N+1 groups: the names of each CDU's units. A lone CDU is its own unit.
    units: tuple[tuple[str, ...], ...] = ()

    def __hash__(self) -> int:
        return hash((self.cdus[:3], len(self.cdus)))  # Caches ask in every tick, at any size.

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

    @cached_property
    def unit_names(self) -> tuple[tuple[str, str], ...]:
        """The CDU's name and the unit's, for each unit."""
        pairs = zip(self.cdus, self.units or [(cdu,) for cdu in self.cdus], strict=True)
        return tuple((cdu, unit) for cdu, names in pairs for unit in names)

    @cached_property
    def cdu_of_unit(self) -> Ints:
        return np.repeat(np.arange(self.n_cdus), [len(names) for names in self.units] or 1)

    def cdu_of(self, scope: Scope) -> Ints:
        """The CDU of each value of a point that is not the site's."""
        owners = {Scope.BRANCH: self.cdu_of_branch, Scope.UNIT: self.cdu_of_unit}
        return owners[scope] if scope in owners else np.arange(self.n_cdus)

    def size(self, scope: Scope) -> int:
        """How many values a point of that scope has."""
        places = {Scope.BRANCH: self.branch_names, Scope.UNIT: self.unit_names}
        return 1 if scope is Scope.SITE else len(places.get(scope, self.cdus))

    def name_cdus(self, indices: Ints) -> str:
        """`CDU 2`, `CDUs 2 and 3`, or `CDUs 2, 3, 5 and 40 more`."""
        if len(indices) == 1:
            return f"CDU {self.cdus[indices[0]]}"
        names = [self.cdus[index] for index in indices[:5]]
        if len(indices) > 5:
            names[3:] = [f"{len(indices) - 3} more"]
        return f"CDUs {', '.join(names[:-1])} and {names[-1]}"

    @cached_property
    def _columns(self) -> tuple[slice, ...]:
        """Each CDU's first branch, its second, and so on; where that is the faster way to them."""
        width = len(self.branches[0])
        worth_it = width <= 8 and self.n_cdus >= 40 * width and (self.branch_counts == width).all()
        return tuple(slice(at, None, width) for at in range(width)) if worth_it else ()

    def _by_cdu(self, join: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        # Flags are summed as numbers only by `reduceat`.
        if not self._columns or (join is np.add and values.dtype == bool):
            return join.reduceat(values, self.first_branch, axis=-1)
        first, *rest = (values[..., column] for column in self._columns)
        # In the order in which `reduceat` adds, so that a sum rounds alike either way.
        joined: NDArray[Any] = join(first, reduce(join, rest)) if rest else first.copy()
        return joined

    def sum_by_cdu(self, values: Floats) -> Floats:
        return self._by_cdu(np.add, values)

    def mean_by_cdu(self, values: Floats) -> Floats:
        return self.sum_by_cdu(values) / self.branch_counts

    def max_by_cdu(self, values: Floats) -> Floats:
        """The largest known value of each CDU: NaN only where all are unknown."""
        return self._by_cdu(np.fmax, values)

    def any_by_cdu(self, flags: Bools) -> Bools:
        return self._by_cdu(np.logical_or, flags)

    def per_branch(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each CDU's value, repeated for each of its branches."""
        return values.take(self.cdu_of_branch, axis=-1)

    def siblings(self, flags: Bools) -> Bools:
        """Every branch of each CDU that has a flagged one."""
        return self.per_branch(self.any_by_cdu(flags))

    def shares(self, weights: Floats) -> Floats:
        """Scales each CDU's weights to sum to 1. Unknown or all-zero ones give equal shares."""
        total = self.per_branch(self.sum_by_cdu(weights))
        if np.count_nonzero((total > 0) & (total < np.inf)) == total.size:
            shares: Floats = weights / total
            return shares
        usable = np.isfinite(total) & (total > 0)
        return np.where(usable, weights / np.where(usable, total, 1.0), self.equal_shares)

    def lift(self, shares: Floats, floor: Floats) -> Floats:
        """Lifts shares to their floors, at the cost of the others' surplus, so the sum stays 1."""
        short = shares < floor
        if not np.count_nonzero(short):
            return shares
        spare = np.maximum(1.0 - self.per_branch(self.sum_by_cdu(floor)), 0.0)
        lifted = floor + spare * self.shares(np.maximum(shares - floor, 0.0))
        return np.where(self.siblings(short), lifted, shares)


def clip(value: Floats | float, low: Floats | float, high: Floats | float) -> Floats:
    result: Floats = np.minimum(np.maximum(value, low), high)  # A third of np.clip's cost.
    return result


def numbered(count: int) -> tuple[str, ...]:
    return tuple(str(number + 1) for number in range(count))

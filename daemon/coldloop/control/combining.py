"""A point may be in several places, such as each unit of a group. This makes one value of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coldloop.points import Combine, Point
from coldloop.site import Bools, Floats, Ints, Site


@dataclass(frozen=True, eq=False)
class Places:
    """Where one point is. Each list and array has an entry for each place."""

    #: A topic, a variable, a register or a column.
    at: list[str]
    #: What tells the values at one address apart, such as a payload's field, or "".
    within: list[str]
    #: The index of the value that it belongs to, in the point's array.
    owner: Ints
    #: The index of its CDU, or -1.
    cdu: Ints
    #: The index of its unit, or -1. None where no place is a unit's.
    unit: Ints | None
    #: What {cdu}, {unit} and {branch} stand for, or "".
    names: list[tuple[str, str, str]]

    def __len__(self) -> int:
        return len(self.at)

    @cached_property
    def is_one_each(self) -> bool:
        return np.array_equal(self.owner, np.arange(len(self)))

    @cached_property
    def _groups(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.owner, kind="stable")
        return order, np.flatnonzero(np.diff(self.owner[order], prepend=-1))

    def reduce(self, function: np.ufunc, values: Floats) -> Floats:
        order, starts = self._groups
        result: Floats = function.reduceat(values[..., order], starts, axis=-1)
        return result

    def label(self, index: int) -> str:
        shared = self.within[index] and self.at.count(self.at[index]) > 1
        return f"{self.at[index]} ({self.within[index]})" if shared else self.at[index]


def fill(text: str, names: tuple[str, str, str]) -> str:
    cdu, unit, branch = names
    return text.replace("{cdu}", cdu).replace("{unit}", unit).replace("{branch}", branch)


def combine(
    values: Floats, places: Places, point: Point, site: Site, counted: Bools | None = None
) -> Floats:
    """The point's array, from a value for each place. A place that is not counted is left out.

    It works on the last axis. A point of the site gives an array of one.
    """
    if counted is not None:
        neutral = {Combine.SUM: 0.0, Combine.ANY: 0.0, Combine.ALL: 1.0}.get(point.combine, np.nan)
        values = np.where(counted, values, neutral)
    if places.is_one_each:
        return values
    match point.combine:
        case Combine.SUM:
            return places.reduce(np.add, values)
        case Combine.MAX:
            return places.reduce(np.fmax, values)
        case Combine.ANY:
            highest = places.reduce(np.maximum, values)
            return np.where(places.reduce(np.fmax, values) == 1, 1.0, highest)
        case Combine.ALL:
            lowest = places.reduce(np.minimum, values)
            return np.where(places.reduce(np.fmin, values) == 0, 0.0, lowest)
    known = np.isfinite(values)
    count = places.reduce(np.add, known.astype(float))
    return places.reduce(np.add, np.where(known, values, 0.0)) / np.where(count, count, np.nan)

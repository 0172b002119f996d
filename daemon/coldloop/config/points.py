"""The point map: where a site's sensors and actuators are, for every kind of plant."""

from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, Self, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, create_model, model_validator

from coldloop.config.table import NotNegative, Number, Positive, Table
from coldloop.control.combining import Places, fill
from coldloop.errors import InputError
from coldloop.points import ACTUATORS, POINTS, SENSORS, Scope
from coldloop.site import Site

#: The points that `scope = "cdu"` turns into others.
BY_CDU = {"leak": "cdu_leak", "enable": "cdu_enable"}


def _listed(at: Any) -> Any:
    return (at,) if isinstance(at, str) else at


def _a_pair(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("is not a range. Write [lowest, highest].")
    return value


#: A number in the point's unit, or text with a unit of its own.
Amount = Number | str


class Point(Table):
    """Text or a list, in place of the table, stands for its `at`."""

    #: An address, with `{cdu}`, `{unit}` and `{branch}` for the site's names; or a list of them.
    at: Annotated[tuple[str, ...], BeforeValidator(_listed)]
    #: By default Coldloop's own unit: K, W, kPa or L/s.
    unit: str | None = None
    #: What one count at the plant is worth, in that unit.
    scale: Positive | None = None

    @model_validator(mode="before")
    @classmethod
    def _only_an_address(cls, value: Any) -> Any:
        return {"at": value} if isinstance(value, str | list | tuple) else value

    @property
    def within(self) -> tuple[str, ...]:
        """What tells the values at one address apart: one for all of `at`, or one for each."""
        return ()

    def filled(self, **defaults: Any) -> Self:
        """With these values for the keys that have none."""
        return self.model_copy(
            update={k: v for k, v in defaults.items() if getattr(self, k) is None}
        )


class ReadPoint(Point):
    #: A value outside it is bad.
    plausible: Annotated[tuple[Amount, Amount], BeforeValidator(_a_pair)] | None = None
    max_age_s: Positive | None = None
    #: It is sent only when it changes. By default, true where a heartbeat is mapped.
    on_change: bool | None = None
    #: For a leak or an enable: whether it hands back the site, or its own CDU alone.
    scope: Literal["site", "cdu"] | None = None
    #: Makes `at` an air temperature, from which the wet bulb or the dew point is derived.
    humidity: Self | None = None


R = TypeVar("R", bound=ReadPoint)
P = TypeVar("P", bound=Point)


class WritePoint(Point, Generic[R]):
    """A setpoint of a real plant."""

    readback: R | None = None
    #: True while somebody holds it in hand at the BMS.
    in_hand: R | None = None
    deadband: Amount | None = None
    #: The device takes only multiples of this.
    step: Amount | None = None
    min_interval_s: NotNegative = 5.0
    #: 0 writes on change only.
    refresh_s: NotNegative = 60.0
    #: How far the read-back may stay from what was written, and for how long.
    tolerance: Amount | None = None
    confirm_s: Positive | None = None
    #: Valves only: scale each CDU's shares so that the largest is fully open.
    positions: bool = False


class _Map(Table, Generic[P]):
    def mapped(self) -> dict[str, P]:
        return {name: point for name, point in self if point is not None}

    def names(self) -> frozenset[str]:
        """Its points, as the table of points calls them."""
        return frozenset(POINTS.keys() & {point_name(*item) for item in self.mapped().items()})


if TYPE_CHECKING:

    class ReadMap(_Map[P]): ...

    class LiveReadMap(_Map[P]): ...

    class WriteMap(_Map[P]): ...

else:

    def _map(title, names):
        keys = {name: (P | None, Field(None)) for name in names if name not in BY_CDU.values()}
        return create_model(title, __base__=(_Map[P], Generic[P]), __module__=__name__, **keys)

    ReadMap = _map("ReadMap", SENSORS)
    #: A real plant may have a heartbeat, which vouches for the points that are sent on change.
    LiveReadMap = _map("LiveReadMap", [*SENSORS, "heartbeat"])
    WriteMap = _map("WriteMap", ACTUATORS)


def point_name(key: str, point: Point) -> str:
    return BY_CDU.get(key, key) if getattr(point, "scope", None) == "cdu" else key


#: The indices of a CDU, a unit and a branch, or -1.
_Spot = tuple[int, int, int]
_NOWHERE = (-1, -1, -1)
_MARKS = ("{cdu}", "{unit}", "{branch}")


def locate(
    at: tuple[str, ...], name: str, site: Site, key: str, within: tuple[str, ...] = ()
) -> Places:
    """The places of the point `name`, in the site's order. `key` names it in an error."""
    scope = POINTS[name].scope if name in POINTS else Scope.SITE
    within = within or ("",)
    at = at * len(within) if len(at) == 1 else at
    if len(within) not in (1, len(at)):
        raise InputError(f"{key} has {len(at)} entries for {len(within)} fields. Give one each.")
    within *= len(at) // len(within)
    listed = not _marked(*at) and (scope is not Scope.SITE or _marked(*within))
    starts = _in_order(site, scope, len(at)) if listed else [_NOWHERE] * len(at)
    found = [
        (address, part, spot)
        for address, part, start in zip(at, within, starts, strict=True)
        for spot in _spots(site, address + part, start)
    ]
    spots = [spot for _, _, spot in found]
    size, owners = site.size(scope), [_owner(site, scope, spot) for spot in spots]
    names = [_names(site, spot) for spot in spots]
    addresses = [fill(each[0], name) for each, name in zip(found, names, strict=True)]
    parts = [fill(each[1], name) for each, name in zip(found, names, strict=True)]
    if set(owners) != set(range(size)) and len(spots) == size:
        spots, owners = _in_order(site, scope, size), list(range(size))
        names = [_names(site, spot) for spot in spots]
    distinct = len(set(zip(addresses, parts, strict=True)))
    if set(owners) != set(range(size)) or (scope is not Scope.SITE and distinct < len(spots)):
        marks = {Scope.BRANCH: "{cdu} and {branch}", Scope.UNIT: "{cdu} and {unit}"}
        raise InputError(
            f"{key} names {distinct} place(s), but the site needs {max(size, len(spots))}. "
            f"Put {marks.get(scope, '{cdu}')} in it, or list them one by one."
        )
    cdus, units, _ = np.array(spots, dtype=np.intp).T
    by_unit = units if units.max() >= 0 else None
    return Places(addresses, parts, np.array(owners, dtype=np.intp), cdus, by_unit, names)


def _marked(*texts: str) -> bool:
    return any(mark in text for text in texts for mark in _MARKS)


def _in_order(site: Site, scope: Scope, count: int) -> list[_Spot]:
    """What a list of so many addresses is taken to run over."""
    if scope is Scope.BRANCH and count == site.n_branches:
        return [(cdu, -1, branch) for branch, cdu in enumerate(site.cdu_of_branch.tolist())]
    if count == site.n_cdus:
        return [(cdu, -1, -1) for cdu in range(count)]
    if count == len(site.unit_names):
        return [(cdu, unit, -1) for unit, cdu in enumerate(site.cdu_of_unit.tolist())]
    return [_NOWHERE] * count


def _units(site: Site, cdu: int) -> range:
    return range(*site.cdu_of_unit.searchsorted([cdu, cdu + 1]))


def _branches(site: Site, cdu: int) -> range:
    return range(site.first_branch[cdu], site.first_branch[cdu] + site.branch_counts[cdu])


def _spots(site: Site, pattern: str, start: _Spot) -> list[_Spot]:
    """All that a pattern stands for, inside `start`."""
    if not _marked(pattern):
        return [start]
    _, unit, branch = start
    return [
        (cdu, *inner)
        for cdu in (range(site.n_cdus) if start == _NOWHERE else start[:1])
        for inner in product(
            _units(site, cdu) if "{unit}" in pattern and unit < 0 else [unit],
            _branches(site, cdu) if "{branch}" in pattern and branch < 0 else [branch],
        )
    ]


def _owner(site: Site, scope: Scope, spot: _Spot) -> int:
    """-1 where the spot does not say. A CDU's only branch, or only unit, needs no name."""
    cdu, unit, branch = spot
    if scope is Scope.SITE:
        return 0
    if scope is Scope.CDU or cdu < 0:
        return cdu
    named, among = (branch, _branches) if scope is Scope.BRANCH else (unit, _units)
    if named >= 0:
        return named
    return among(site, cdu)[0] if len(among(site, cdu)) == 1 else -1


def _names(site: Site, spot: _Spot) -> tuple[str, str, str]:
    cdu, unit, branch = spot
    return (
        site.cdus[cdu] if cdu >= 0 else "",
        site.unit_names[unit][1] if unit >= 0 else "",
        site.branch_names[branch][1] if branch >= 0 else "",
    )

"""The point map: where a plant's sensors and actuators are, for FMUs and MQTT alike."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BeforeValidator

from coldloop.config.table import Positive, Range, Table
from coldloop.errors import InputError
from coldloop.site import Site

#: What a point has one value for. Any other has one for the site, made from any number of places.
SCOPE: dict[str, Literal["branch", "cdu"]] = {
    "branch_temperature": "branch",
    "branch_power": "branch",
    "valve": "branch",
    "supply_temperature": "cdu",
    "supply": "cdu",
    "dp": "cdu",
}


def _listed(at: Any) -> Any:
    return (at,) if isinstance(at, str) else at


#: A variable or a topic, with `{cdu}` and `{branch}` for the site's names; or a list of them.
Places = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Point(Table):
    at: Places
    #: By default Coldloop's own unit: K, W or kPa.
    unit: str | None = None


class ReadPoint(Point):
    #: In the point's own unit. A value outside it is bad.
    plausible: Range | None = None
    max_age_s: Positive | None = None


R = TypeVar("R", bound=ReadPoint)
W = TypeVar("W", bound=Point)


class ReadMap(Table, Generic[R]):
    branch_temperature: R | None = None
    branch_power: R | None = None
    supply_temperature: R | None = None
    wet_bulb: R | None = None
    tower_temperature: R | None = None
    fan_power: R | None = None
    pump_power: R | None = None
    dew_point: R | None = None
    leak: R | None = None
    enable: R | None = None

    def mapped(self) -> dict[str, R]:
        return {name: point for name, point in self if point is not None}


class WriteMap(Table, Generic[W]):
    supply: W | None = None
    dp: W | None = None
    valve: W | None = None
    tower: W | None = None

    def mapped(self) -> dict[str, W]:
        return {name: point for name, point in self if point is not None}


def expand(at: tuple[str, ...], name: str, site: Site, key: str) -> list[str]:
    """The places of the point `name`, in the site's order. `key` names it in an error."""
    places: list[str] = []
    for pattern in at:
        if "{branch}" in pattern:
            names = site.branch_names
        elif "{cdu}" in pattern:
            names = tuple((cdu, "") for cdu in site.cdus)
        else:
            names = (("", ""),)
        places += [pattern.replace("{cdu}", c).replace("{branch}", b) for c, b in names]
    scope = SCOPE.get(name)
    wanted = {"branch": site.n_branches, "cdu": site.n_cdus, None: max(len(places), 1)}[scope]
    if len(places) != wanted or (scope and len(set(places)) != wanted):
        marks = "{cdu} and {branch}" if scope == "branch" else "{cdu}"
        raise InputError(
            f"{key} names {len(set(places))} place(s), but the site needs {wanted}. "
            f"Put {marks} in it, or list them one by one."
        )
    return places

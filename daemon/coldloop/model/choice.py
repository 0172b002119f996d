"""Which hall a config means, and when that model should not be trusted."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from coldloop.config.model import ModelSettings
from coldloop.config.rules import Limits
from coldloop.config.site import SiteSettings
from coldloop.config.table import parse_table
from coldloop.errors import InputError
from coldloop.model.file import frontier, load_hall
from coldloop.model.hall import Hall, Origin
from coldloop.model.priors import described, points_of
from coldloop.model.state import Outputs
from coldloop.points import ACTUATORS
from coldloop.signals import ZERO_C_K, Setpoints
from coldloop.site import Site

if TYPE_CHECKING:
    from coldloop.config.settings import Settings

#: For each range: what it is called, its unit, that unit's size and zero, and how far beyond the
#: range the model is still taken to hold, in that unit or as a share of the range's top.
RANGES = {
    "supply_k": ("supply setpoint", "°C", 1.0, ZERO_C_K, 2.0),
    "dp_kpa": ("pressure setpoint", "kPa", 1.0, 0.0, 0.15),
    "tower_k": ("facility water setpoint", "°C", 1.0, ZERO_C_K, 2.0),
    "load_w": ("load", "kW", 1e3, 0.0, 0.15),
    "dry_bulb_k": ("outdoor air", "°C", 1.0, ZERO_C_K, 3.0),
    "wet_bulb_k": ("wet bulb", "°C", 1.0, ZERO_C_K, 3.0),
}
_FIT_IT = "Describe the hall under [model], or fit it to its trends with `coldloop fit`."
_ONE = frontier(Site.uniform(1))
_ANY_HALLS = {"branch_power", "wet_bulb", "dry_bulb", "running", *Outputs.points(), *ACTUATORS}
_FRONTIER_POINTS = frozenset({"chiller_power", "chip_temperature"})


def hall_for(
    site: Site,
    model: ModelSettings | Mapping[str, Any] | None = None,
    limits: Limits | Mapping[str, Any] | None = None,
) -> Hall:
    """The fitted file; with none, a hall sized from the description; with none, Frontier's."""
    if not isinstance(model, ModelSettings):
        model = parse_table(ModelSettings, model or {}, "model")
    if model.path:
        return load_hall(model.path, site)
    if model.is_frontier:
        return frontier(site)
    return described(site, model, _limits(limits))


def hall_of(settings: "Settings") -> Hall:
    """The site's model. A simulated plant applies its own `mismatch`."""
    return hall_for(settings.layout, settings.model, settings.limits)


def offered(
    site: SiteSettings, model: ModelSettings, wanted: Collection[str] | None = None
) -> frozenset[str]:
    """The points of the site's twin: its model's own, or those of `wanted` that it can give."""
    own, chips = points_of(model, max(map(len, site.branches)) > 1), {"chip_temperature"}
    if model.path:
        # A file that is missing or wrong is reported by what needs it, and `fit` does not.
        with suppress(OSError, InputError):
            own = _points_in(model.path, model.path.stat().st_mtime_ns, site.cdus, site.branches)
    elif model.is_frontier:
        own = _ONE.sensors | _ONE.actuators
    elif wanted:
        own |= chips
    if wanted is None:
        return own | {"running"} if site.units else own
    return (own | (_ANY_HALLS - chips)).intersection(wanted)


@lru_cache(maxsize=4)
def _points_in(path: Path, _changed_ns: int, *names: Any) -> frozenset[str]:
    hall = load_hall(path, Site(*names))
    return hall.sensors | hall.actuators


def _limits(limits: Limits | Mapping[str, Any] | None) -> Limits:
    return limits if isinstance(limits, Limits) else parse_table(Limits, limits or {}, "limits")


def span(name: str, low: float, high: float, degrees: str = "C") -> str:
    """Such as `21 to 25 °C`."""
    _, unit, size, zero, _ = RANGES[name]
    if zero and degrees == "F":
        unit, size, zero = "°F", 1 / 1.8, zero - 32 / 1.8
    ends = dict.fromkeys(f"{(value - zero) / size:z,.0f}" for value in (low, high))
    return f"{' to '.join(ends)} {unit}"


def warnings_for(
    hall: Hall,
    limits: Limits | Mapping[str, Any] | None = None,
    *,
    setpoints: Setpoints | None = None,
    branch_power_w: ArrayLike | None = None,
    wet_bulb_k: ArrayLike | None = None,
    dry_bulb_k: ArrayLike | None = None,
    unit: str = "C",
) -> list[str]:
    """Why the model may be wrong for this run. With no setpoints, the limits stand for them.

    `unit` is `web.unit`.
    """
    met: dict[str, Any] = {"wet_bulb_k": wet_bulb_k, "dry_bulb_k": dry_bulb_k}
    if limits is not None and setpoints is None:
        given = _limits(limits)
        each = given.of(hall.site)
        met |= {"supply_k": each.supply_k, "dp_kpa": each.dp_kpa, "tower_k": given.tower_k}
    if setpoints is not None:
        met |= {name: getattr(setpoints, name) for name in ("supply_k", "dp_kpa", "tower_k")}
    if branch_power_w is not None:
        branch_power_w = np.asarray(branch_power_w) * np.ones(hall.site.n_branches)
        met["load_w"] = branch_power_w.sum(-1)
    known = {name: np.asarray(values, float) for name, values in met.items() if values is not None}
    seen = {
        name: (float(np.nanmin(values)), float(np.nanmax(values)))
        for name, values in known.items()
        if np.isfinite(values).any()
    }
    if hall.origin is Origin.FRONTIER:
        return _unlike_frontier(hall, seen)
    if hall.origin is Origin.DESCRIBED:
        return [
            "The model is sized from the config's description, and is only a guide. "
            "Fit it to the hall's trends with `coldloop fit`."
        ]
    beyond = []
    for name, (low, high) in (hall.evidence.ranges if hall.evidence else {}).items():
        if name in seen and name in RANGES:
            label, _, _, zero, margin = RANGES[name]
            margin *= 1 if zero else high
            if seen[name][0] < low - margin or seen[name][1] > high + margin:
                now, then = (span(name, *ends, unit) for ends in (seen[name], (low, high)))
                beyond.append(f"{label} {now} ({then})")
    told = "This is outside what the model was fitted to (in brackets), so it rests on physics: "
    if not beyond:
        return []
    mend = ""
    if seen.get("dp_kpa", (0, np.inf))[1] < 0.5 * np.min(hall.rated_dp_kpa):
        mend = " That pressure is far too low: set limits.dp_kpa, whose default is Frontier's."
    return [f"{told}{'; '.join(beyond)}.{mend}"]


def _unlike_frontier(hall: Hall, seen: dict[str, tuple[float, float]]) -> list[str]:
    signs = []
    if seen.get("dp_kpa", (0, 0))[1] > 2 * np.max(hall.rated_dp_kpa):
        signs.append(f"its pressure is {span('dp_kpa', *seen['dp_kpa'])}, against 25 to 38")
    if seen.get("load_w", (0, 0))[1] > 1.5 * hall.peak_load_w:
        most_w = hall.peak_load_w
        signs.append(
            f"its load reaches {seen['load_w'][1] / most_w:.1f} times what Frontier's does"
        )
    if points := sorted(hall.site.sensors & _FRONTIER_POINTS):
        signs.append(f"it has {' and '.join(points)}")
    if not signs:
        return []
    return [f"The model is Frontier's, and this hall is not like it: {'; '.join(signs)}. {_FIT_IT}"]

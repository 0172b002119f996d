"""The journal's trends, as lines in the reader's units. Each setpoint's line names its stage."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coldloop.config.units import conversion
from coldloop.control.record import Rules
from coldloop.explain import Units
from coldloop.journal.reader import Reader
from coldloop.points import SENSORS
from coldloop.site import Floats

_POINTS = 600
#: A limit is drawn once the hottest branch has come this near to it.
_NEAR_K = 6.0


@dataclass(frozen=True)
class _Line:
    #: Its column in the journal's trend.
    column: str
    name: str
    own: str
    colour: int
    asked: bool = False


def _sensor(name: str, colour: int) -> _Line:
    point = SENSORS[name]
    return _Line(point.field, point.label, str(point.quantity.unit), colour)


def _setpoint(name: str, field: str, own: str, colour: int, prefix: str = "") -> list[_Line]:
    stage = "asked" if prefix else "after the guard"
    return [
        _Line(f"in_force_{field}", f"{name} in force", own, colour),
        _Line(f"{prefix}{field}", f"{name} {stage}", own, colour, asked=True),
    ]


_PEAKS = [_Line("peak_k", "hottest branch", "K", 0), _Line("mean_k", "mean", "K", 1)]
_HALL = {
    "temperatures": [*_PEAKS, _sensor("wet_bulb", 2), _sensor("dry_bulb", 4)],
    "setpoints": [
        *_setpoint("supply", "supply_k", "K", 0),
        *_setpoint("facility water", "tower_k", "K", 2),
        *_setpoint("pressure", "dp_kpa", "kPa", 3),
    ],
    "power": [
        *map(_sensor, ("fan_power", "pump_power", "cdu_pump_power", "chiller_power"), range(4)),
        _Line("it_power_w", "load", "W", 4),
    ],
}
_CDU = {
    "temperatures": [*_PEAKS, _sensor("supply_temperature", 0)],
    "setpoints": [
        *_setpoint("supply", "supply_k", "K", 0, "asked_"),
        *_setpoint("pressure", "dp_kpa", "kPa", 3, "asked_"),
    ],
    "power": [_Line("load_w", "load", "W", 4)],
}
#: These have the right-hand axis, unless they are alone.
_RIGHT = ("dp_kpa", "it_power_w")


def trend_view(
    reader: Reader, rules: Rules, since: float, until: float, cdu: int | None, units: Units
) -> dict[str, Any]:
    site, trip_k = rules.site, rules.limits.branch_trip_k
    if cdu is None:
        found = reader.trend(since, until, _POINTS)
    else:
        found = reader.cdu_trend(site.cdus[cdu], since, until, _POINTS)
        trip_k = rules.limits.of(site).branch_trip_k[site.first_branch[cdu]]
    table = {name: np.array(values, float) for name, values in found.items()}
    charts = {
        name: _chart(name, lines, table, units)
        for name, lines in (_HALL if cdu is None else _CDU).items()
    }
    peak_k = np.fmax.reduce(table["peak_k"], initial=0.0)
    charts["temperatures"]["levels"] = [
        {"y": _converted(np.array(kelvin), "K", units), "text": name}
        for name, kelvin in (("ceiling", rules.objective.ceiling_k), ("trip", trip_k))
        if peak_k > kelvin - _NEAR_K
    ]
    times, ends = table["time"], table["last_time"] + rules.period_s
    usual_s = np.median(np.diff(times)) if len(times) > 1 else 0.0
    broken = np.r_[False, times[1:] - ends[:-1] > max(2 * rules.period_s, 1.5 * usual_s)]
    broken = broken[: len(times)]
    theirs = table["bms"] > 0 if site.actuators else np.ones(len(times), bool)
    return {
        **{name: found[name] for name in ("tick", "time", "peak_tick", "peak_time")},
        "range": [since, until],
        "breaks": np.flatnonzero(broken),
        "with_bms": _spans(theirs, broken, times, ends),
        "marks": _marks(table),
        "charts": charts,
    }


def _chart(name: str, lines: list[_Line], table: dict[str, Floats], units: Units) -> dict[str, Any]:
    known = [line for line in lines if np.isfinite(table[line.column]).any()]
    left = [line for line in known if not line.column.endswith(_RIGHT)] or known
    return {
        "title": f"{name.capitalize()}, {units.symbol(left[0].own)}" if left else "",
        "from_zero": name == "power",
        "lines": [
            {
                "name": line.name,
                "values": _converted(table[line.column], line.own, units),
                "unit": units.symbol(line.own),
                "right": line not in left,
                "colour": line.colour,
                "asked": line.asked,
                "is_peak": line.column == "peak_k",
            }
            for line in known
        ],
    }


def _converted(values: Floats, own: str, units: Units) -> Floats:
    """Not rounded to what is shown, or the chart's own rounding would be a second one."""
    return conversion(units.symbol(own), own, "").from_own(values).round(5)


def _spans(flags: Any, broken: Any, times: Floats, ends: Floats) -> list[tuple[float, float]]:
    """From the start of each run of flagged rows to its end. An outage ends a run."""
    follows = flags & np.r_[False, flags[:-1]][: len(flags)] & ~broken
    firsts, lasts = flags & ~follows, flags & ~np.r_[follows[1:], False][: len(flags)]
    return list(zip(times[firsts].tolist(), ends[lasts].tolist(), strict=True))


def _marks(table: dict[str, Floats]) -> dict[str, Any]:
    marks = {"trip": table["tripped"] > 0}
    if "interventions" in table:
        # Format 1 kept only how many rules stepped in.
        changed = table["interventions"] > 0
        guarded = np.where(np.isnan(table["guarded"]), changed, table["guarded"] > 0)
        marks |= {"guard": guarded, "slew etc.": changed & ~guarded}
        marks["fallback"] = table["fallback"] > 0
    return marks

"""What to add to a config, to use a fitted model. The defaults suit only Frontier."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from coldloop.explain.units import Units
from coldloop.model.fitting.procedure import Fit
from coldloop.points import ACTUATORS
from coldloop.signals import ZERO_C_K

if TYPE_CHECKING:
    from coldloop.config.settings import Settings

_DP_ROOM = 0.1
_WATER = {"tower_k", "approach_k"}
_TRIP_OVER_CEILING_K = 5.0


def config_for(found: Fit, settings: "Settings", path: Path) -> str:
    """TOML, with only those keys that the config has not set."""
    hall, units, limits = found.hall, Units(settings.web.unit), settings.limits
    assert hall.evidence

    def written(value: float, own: str | None = "K") -> str | float:
        if own != "K":
            return round(value, 1)
        degrees = (value - ZERO_C_K) * units.scale("K") + 32 * (units.unit == "F")
        return f"{round(degrees, 1):g} deg{units.unit}"

    def peak_k(name: str) -> float:
        return math.ceil(np.nanquantile(found.history.measured[name], 0.9999) - ZERO_C_K) + ZERO_C_K

    ranges: dict[str, object] = {}
    held: dict[str, object] = {}
    for name, point in ACTUATORS.items():
        if seen := hall.evidence.ranges.get(point.field):
            own, (lowest, highest) = point.quantity.unit, getattr(limits, point.field)
            held[point.field] = written(float(np.median(found.history.given[name])), own)
            if seen[0] < lowest - 0.1 or seen[1] > highest + 0.1:
                ends = min(lowest, seen[0]), max(highest, seen[1])
                ends = (
                    ((1 - _DP_ROOM) * seen[0], (1 + _DP_ROOM) * seen[1]) if name == "dp" else ends
                )
                ranges[point.field] = [written(end, own) for end in ends]
    air_k = np.fmin(*(found.history.given[bulb] for bulb in ("wet_bulb", "dry_bulb")))
    over_k = found.history.given["tower"] - air_k
    if "tower_k" in held and np.std(over_k) < np.std(found.history.given["tower"]):
        del held["tower_k"]  # The BMS follows the weather.
        held["approach_k"] = max(round(float(np.median(over_k)), 1), 0.0)
    ceiling_k = peak_k("branch_temperature")
    aims = {"kind": "energy", "ceiling_k": written(ceiling_k)}
    if "chip_temperature" in found.history.measured:
        aims["chip_ceiling_k"] = written(peak_k("chip_temperature"))
    if ceiling_k + _TRIP_OVER_CEILING_K > limits.branch_trip_k:
        ranges["branch_trip_k"] = written(ceiling_k + _TRIP_OVER_CEILING_K)

    is_named = settings.model.path and settings.model.path.resolve() == path.resolve()
    where = {} if is_named else {"path": os.path.relpath(path, settings.base)}
    tables: list[tuple[str, Mapping[str, object], set[str]]] = [
        ("[model]", where, set()),
        (
            "[limits]   # from the trends: write what the hall allows",
            ranges,
            limits.model_fields_set,
        ),
        ("[objective]   # no hotter than it has run", aims, settings.objective.model_fields_set),
    ]
    if name := settings.simulated().plant.stand_in or "":
        given = settings.controller_table(name).model_fields_set
        given = given | _WATER if given & _WATER else given
        tables.append((f"[controllers.{name}]   # what the BMS held", held, given))
    parts = []
    for title, keys, given in tables:
        lines = [
            f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in keys.items() if k not in given
        ]
        parts += ["\n".join([title, *lines])] * bool(lines)
    return "\n\n".join(parts)

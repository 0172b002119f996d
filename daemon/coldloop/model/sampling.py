"""Trends that a model makes of itself, with the noise and the gaps of a real export."""

from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from coldloop.config.rules import Limits
from coldloop.errors import InputError
from coldloop.model.choice import hall_of
from coldloop.model.fitting.history import History, Table
from coldloop.model.fitting.replay import replay
from coldloop.model.hall import Hall
from coldloop.model.trends.reading import sources_of
from coldloop.model.workload import Workload, open_workload
from coldloop.model.workload.weather import humidity
from coldloop.points import ACTUATORS, POINTS, Combine
from coldloop.site import Floats, clip

if TYPE_CHECKING:
    from coldloop.config.settings import Settings

_ROW_S, _STEP_S, _DAY_S = 60.0, 30.0, 86_400.0
_START = datetime(2025, 6, 2)
_NOISE_K, _NOISE_SHARE, _LOST = 0.06, 0.006, 0.001


def sample(hall: Hall, workload: Workload, limits: Limits, days: float, seed: int) -> Table:
    """Every point by the minute, as [rows, places]. Each day somebody nudges one setpoint."""
    random, times_s = np.random.default_rng(seed), np.arange(0.0, days * _DAY_S, _STEP_S)
    power_w, wet_k = workload.sample(times_s)
    given = {"branch_power": power_w, "wet_bulb": wet_k, "dry_bulb": workload.dry_bulb_k(times_s)}
    usual, bounds = hall.starting(limits, np.fmin(wet_k, given["dry_bulb"])), limits.of(hall.site)
    day = ((times_s + _DAY_S / 2) // _DAY_S).astype(int)

    def nudges(turn: int, name: str, shape: tuple[int, ...]) -> Floats:
        drawn = random.integers(-2, 3, (day[-1] // 3 + 2, *shape)) * (name in hall.actuators)
        return np.asarray(drawn[(day + turn) // 3], float)

    cdus = (hall.site.n_cdus,)
    given["tower"] = clip(usual.tower_k + nudges(2, "tower", ()), *limits.tower_k)
    given["dp"] = clip(usual.dp_kpa * (1 + nudges(1, "dp", cdus) / 18), *bounds.dp_kpa)
    given["supply"] = clip(usual.supply_k + nudges(0, "supply", cdus) / 2, *bounds.supply_k)
    given["valve"] = usual.valves
    true = given | replay(hall, History(hall.site, _STEP_S, given, {}))
    table = {}
    for name, values in true.items():
        values = values.reshape(len(times_s), -1)[:: round(_ROW_S / _STEP_S)]
        if name not in ACTUATORS:
            error = random.normal(size=values.shape) + random.normal(size=values.shape[1])
            size = _NOISE_K if POINTS[name].quantity.unit == "K" else _NOISE_SHARE * values
            values = clip(values + size * error, *POINTS[name].quantity.plausible)
            values[random.uniform(size=values.shape) < _LOST] = np.nan
        table[name] = values
    return table


def export(settings: "Settings", days: float) -> pd.DataFrame:
    """With the columns and the units of the config's `[trends]`."""
    mapped = settings.trends.mapped() if settings.trends else {}
    if not mapped:
        raise InputError(
            "The config has no [trends] table to name the columns by. "
            "`coldloop init --plant ai-hall` writes one that has."
        )
    hall = hall_of(settings)
    site = replace(hall.site, sensors=frozenset(mapped))
    workload = open_workload(settings.workload, site, hall=hall, zone=settings.site.zone)
    table = sample(
        replace(hall, site=site), workload, settings.limits, days, settings.workload.seed
    )
    table["running"] = np.ones((len(table["tower"]), len(site.unit_names)))
    columns: dict[str, Floats] = {}
    sources = sources_of(mapped, site)
    if "humidity" in sources:  # The wet bulb's column is then the dry bulb's.
        table["humidity"] = humidity(table["dry_bulb"], table["wet_bulb"])
        table["wet_bulb"] = table["dry_bulb"]
    for name, source in sources.items():
        if name not in table:
            raise InputError(f"{source.key} is not a point that the model has. Take it out.")
        owner = source.places.owner
        shares = np.bincount(owner)[owner] if source.point.combine is Combine.SUM else 1
        for at, own in zip(source.places.at, (table[name][:, owner] / shares).T, strict=True):
            values = source.conversion(at).from_own(own) / (source.column.scale or 1)
            columns[at] = values.round(3 if np.fmax.reduce(values) < 10 else 1)
    times = pd.date_range(_START, periods=len(table["tower"]), freq="min", name="Time")
    return pd.DataFrame(columns, times)

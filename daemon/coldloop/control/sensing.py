"""From a plant's reading to values that can be trusted. What cannot be is NaN, never 0."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from coldloop.alarms import Alarm, AlarmCode
from coldloop.points import SENSORS, Scope
from coldloop.signals import Reading, Setpoints, unknown
from coldloop.site import Bools, Floats, Site
from coldloop.text import some

TREND_S = 60.0

_CHECKS = [
    (
        point.field,
        point.scope is Scope.SITE,
        *point.quantity.plausible,
        10.0**point.quantity.decimals,
    )
    for point in SENSORS.values()
]


def sense(reading: Reading) -> Reading:
    """The same reading, rounded, with each implausible value unknown."""
    values: dict[str, Any] = {}
    for field, is_one, low, high, scale in _CHECKS:
        value = getattr(reading, field)
        if is_one:
            values[field] = (
                round(float(value) * scale) / scale if low <= value <= high else math.nan
            )
        elif value is not unknown(len(value)):
            plausible = np.where((value >= low) & (value <= high), value, np.nan)
            values[field] = np.rint(plausible * scale) / scale
    return replace(reading, **values)


def smooth(smoothed_k: Floats, temperature_k: Floats, dt_s: float) -> tuple[Floats, Floats]:
    """A low-pass filter's next value and its slope. It starts afresh after an unknown value."""
    start_k = np.where(np.isnan(smoothed_k), temperature_k, smoothed_k)
    trend_k_per_s = (temperature_k - start_k) / (TREND_S + dt_s)
    return start_k + trend_k_per_s * dt_s, trend_k_per_s


def overlay(ours: Setpoints, in_force: Setpoints | None) -> Setpoints:
    """Our setpoints, except where the plant says that it holds others."""
    return ours if in_force is None else in_force.over(ours)


def sensor_alarm(site: Site, reading: Reading, out: Bools | None = None) -> tuple[Alarm, ...]:
    """Names the sensors that the site has but that say nothing usable, on CDUs in service."""
    missing, cdus = [], set[int]()
    for name in filter(site.sensors.__contains__, SENSORS):
        value = getattr(reading, (point := SENSORS[name]).field)
        if not (
            math.isnan(value) if isinstance(value, float) else np.count_nonzero(np.isnan(value))
        ):
            continue
        label = name.replace("_", " ")
        if point.scope is Scope.SITE:
            missing.append(label)
        else:
            lacking = np.zeros(site.n_cdus, bool)
            lacking[site.cdu_of(point.scope)[np.flatnonzero(np.isnan(value))]] = True
            where = np.flatnonzero(lacking if out is None else lacking & ~out)
            cdus.update(where.tolist())
            missing += [f"{label} on {site.name_cdus(where)}"] if where.size else []
    if not missing:
        return ()
    text = f"No usable reading of {some(missing, 10)}."
    return (Alarm(AlarmCode.SENSOR, text, tuple(sorted(cdus))),)

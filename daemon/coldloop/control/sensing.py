"""From a plant's reading to values that can be trusted. What cannot be is NaN, never 0."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from coldloop.signals import Alarm, Reading, Setpoints
from coldloop.site import SENSORS, Floats, Site
from coldloop.text import some

TREND_S = 60.0

# Lowest, highest, and the decimals kept. Rounding here, before anything is decided, lets the
# journal store small integers and still replay exactly.
_WATER = (273.15, 423.15, 3)
_AIR = (203.15, 323.15, 3)
_POWER = (0.0, 1e10, 1)
PLAUSIBLE = {
    "branch_temperature_k": _WATER,
    "branch_power_w": _POWER,
    "supply_temperature_k": _WATER,
    "wet_bulb_k": _AIR,
    "tower_temperature_k": (253.15, 373.15, 3),
    "fan_power_w": _POWER,
    "pump_power_w": _POWER,
    "dew_point_k": _AIR,
    "leak": (0.0, 1.0, 3),
    "enable": (0.0, 1.0, 3),
}


def sense(reading: Reading) -> Reading:
    """The same reading, rounded, with each implausible value unknown."""
    values: dict[str, Any] = {}
    for name, (low, high, decimals) in PLAUSIBLE.items():
        value, scale = getattr(reading, name), 10.0**decimals
        if isinstance(value, np.ndarray) and value.ndim:
            plausible = np.where((value >= low) & (value <= high), value, np.nan)
            values[name] = np.rint(plausible * scale) / scale
        else:
            values[name] = round(float(value) * scale) / scale if low <= value <= high else math.nan
    return replace(reading, **values)


def smooth(smoothed_k: Floats, temperature_k: Floats, dt_s: float) -> tuple[Floats, Floats]:
    """A low-pass filter's next value and its slope. It starts afresh after an unknown value."""
    start_k = np.where(np.isnan(smoothed_k), temperature_k, smoothed_k)
    trend_k_per_s = (temperature_k - start_k) / (TREND_S + dt_s)
    return start_k + trend_k_per_s * dt_s, trend_k_per_s


def overlay(ours: Setpoints, in_force: Setpoints | None) -> Setpoints:
    """Our setpoints, except where the plant says that it holds others."""
    if in_force is None:
        return ours
    pairs = zip(in_force.arrays(), ours.arrays(), strict=True)
    return Setpoints(*(np.where(np.isfinite(theirs), theirs, mine) for theirs, mine in pairs))


def sensor_alarm(site: Site, reading: Reading) -> tuple[Alarm, ...]:
    """Names the sensors that the site has but that say nothing usable."""
    missing = []
    for sensor, name in SENSORS.items():
        if sensor not in site.sensors:
            continue
        value, label = getattr(reading, name), sensor.replace("_", " ")
        if isinstance(value, float):
            missing += [label] * math.isnan(value)
        elif math.isnan(value.sum()):
            unknown = np.isnan(value)
            cdus = site.any_by_cdu(unknown) if sensor.startswith("branch") else unknown
            missing.append(f"{label} on {site.name_cdus(np.flatnonzero(cdus))}")
    return (Alarm("sensor", f"No usable reading of {some(missing, 10)}."),) if missing else ()

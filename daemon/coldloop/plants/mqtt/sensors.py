"""From the table of latest values to measurements, and to alarms about the missing ones."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import psychrolib

from coldloop.config.points import SCOPE
from coldloop.plants.mqtt.table import Channel, PointTable
from coldloop.signals import ZERO_C_K, Alarm
from coldloop.site import SENSORS, Bools, Floats, Site
from coldloop.text import some

_SEA_LEVEL_PA = 101_325.0
_NAMED = 3

psychrolib.SetUnitSystem(psychrolib.SI)


def measure(table: PointTable, site: Site, now_s: float) -> dict[str, Any]:
    """The fields of a Reading that sensors give."""
    fields: dict[str, Any] = {}
    for name, field in SENSORS.items():
        channel, scope = table.channels.get(f"read.{name}"), SCOPE.get(name)
        if channel is None:
            if scope:
                fields[field] = np.full(site.n_cdus if scope == "cdu" else site.n_branches, np.nan)
        elif scope:
            fields[field] = channel.known(now_s)
        elif humidity := table.channels.get(f"read.{name}.humidity"):
            fields[field] = _derived_k(name, channel.known(now_s), humidity.known(now_s))
        else:
            fields[field] = _combined(name, channel.known(now_s))
    return fields


def _combined(name: str, values: Floats) -> float:
    """One value for the site. An unknown flag is never taken for the harmless answer."""
    if name == "leak":
        return 1.0 if (values == 1).any() else float(values.max())
    if name == "enable":
        return 0.0 if (values == 0).any() else float(values.min())
    if name.endswith("_power"):
        return float(values.sum())
    known = values[np.isfinite(values)]
    if not known.size:
        return np.nan
    return float(known.max() if name == "dew_point" else known.mean())


def _derived_k(name: str, air_k: Floats, humidity: Floats) -> float:
    known = np.isfinite(air_k + humidity)
    if not known.any():
        return np.nan
    air_c, humidity = air_k[known] - ZERO_C_K, humidity[known]
    try:
        if name == "wet_bulb":
            means = float(air_c.mean()), float(humidity.mean())
            return float(psychrolib.GetTWetBulbFromRelHum(*means, _SEA_LEVEL_PA)) + ZERO_C_K
        # Magnus's formula only ranks the sensors, so that the slow, exact one is solved once.
        wettest = np.argmax(humidity * np.exp(17.62 * air_c / (243.12 + air_c)))
        return (
            float(psychrolib.GetTDewPointFromRelHum(air_c[wettest], humidity[wettest])) + ZERO_C_K
        )
    except ValueError:  # A plausible range may be wider than the formulas'.
        return np.nan


def point_alarms(table: PointTable, now_s: float, listened_s: float) -> list[Alarm]:
    """At most three, whatever the size of the site. `listened_s` is the time since the start."""
    bad, stale, waiting = [], [], []
    for channel in table.channels.values():
        fresh = channel.fresh(now_s)
        bad.append((channel, fresh & np.isnan(channel.values)))
        # A point that is not yet overdue may just be a quiet one.
        excused = (channel.born_s == -np.inf) & (listened_s <= channel.source.max_age_s)
        stale.append((channel, ~fresh & ~excused))
        waiting.append((channel, ~fresh & excused))
    texts = {
        "bad_value": ("Bad values", list_topics(bad, lambda c, i: f" {c.faults[i]}")),
        "stale": ("No fresh value", list_topics(stale, _overdue)),
        "waiting": ("Not heard live yet", list_topics(waiting)),
    }
    return [Alarm(code, f"{head}: {listed}.") for code, (head, listed) in texts.items() if listed]


def _overdue(channel: Channel, index: int) -> str:
    if channel.born_s[index] == -np.inf and channel.heard_s[index] > -np.inf:
        return " (retained, of unknown age)"
    return f" (over {channel.source.max_age_s:g} s)"


def list_topics(
    flagged: Iterable[tuple[Channel, Bools]],
    note: Callable[[Channel, int], str] = lambda channel, index: "",
) -> str:
    """The first few flagged topics, and a count of the rest."""
    names: list[str] = []
    total = 0
    for channel, flags in flagged:
        if flags.any():
            indices = np.flatnonzero(flags)
            total += len(indices)
            first = indices[: _NAMED - len(names)].tolist()
            names += [channel.source.topics[index] + note(channel, index) for index in first]
    return some([*names, f"{total - len(names)} more"] if total > len(names) else names)

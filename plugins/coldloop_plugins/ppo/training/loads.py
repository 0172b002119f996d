"""The heat and the weather of an episode: generated, or the site's own."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from coldloop import Floats, InputError
from coldloop.config.settings import Settings
from coldloop.model import hall_of
from coldloop.model.workload import open_workload

#: From a seed and some times: each branch's power, the wet bulb and the dry bulb.
Loads = Callable[[int, Floats], tuple[Floats, Floats, Floats]]


def of_workload(settings: Settings, anywhere: bool = True) -> Loads:
    """A file is played from `anywhere` in it, or else from its start."""
    table, site, hall = settings.workload, settings.layout, hall_of(settings)
    recorded = table.path and open_workload(table, site, hall=hall, zone=settings.site.zone)

    def loads(seed: int, times_s: Floats) -> tuple[Floats, Floats, Floats]:
        if recorded:
            workload, start_s = recorded, anywhere * seed % max(int(recorded.duration_s), 1)
        else:
            # A seed's first hours all change load at one moment. A weather file holds a year.
            workload = open_workload(table.model_copy(update={"seed": seed}), site, hall=hall)
            start_s = seed % (86_400 * (365 if table.weather else 1))
        return *workload.sample(times_s + start_s), workload.dry_bulb_k(times_s + start_s)

    return loads


def of_trends(paths: Sequence[Path], settings: Settings) -> Loads:
    """Rows in which a load or the weather is unknown are left out."""
    from coldloop.model.trends import read_trends

    trends = read_trends(paths, settings)
    columns = [trends[name] for name in ("branch_power", "wet_bulb", "dry_bulb")]
    known = np.isfinite(columns[0]).all(axis=1)
    for name in {"wet_bulb", "dry_bulb"} & trends.site.sensors:
        known &= np.isfinite(trends[name])
    if not known.any():
        raise InputError(
            "--trends: no row has every branch's load, and the weather. "
            "Map trends.read.branch_power, or leave --trends out."
        )
    power_w, wet_bulb_k, dry_bulb_k = (column[known] for column in columns)
    generated = of_workload(settings)

    def loads(seed: int, times_s: Floats) -> tuple[Floats, Floats, Floats]:
        rows = (seed % len(power_w) + times_s // trends.step_s).astype(int) % len(power_w)
        if np.isnan(wet_bulb_k[0]) and np.isnan(dry_bulb_k[0]):
            return power_w[rows], *generated(seed, times_s)[1:]
        return power_w[rows], wet_bulb_k[rows], dry_bulb_k[rows]

    return loads

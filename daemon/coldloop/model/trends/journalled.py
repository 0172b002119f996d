"""A hall's past from Coldloop's own journal, such as a spell in shadow mode."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from coldloop.errors import InputError
from coldloop.model.trends.trends import MIN_STEP_S, Trends
from coldloop.points import ACTUATORS, POINTS
from coldloop.site import Floats, Site

if TYPE_CHECKING:
    from coldloop.config.settings import Settings

_MAX_S = 366 * 86_400.0


def from_journal(state_dir: Path, settings: "Settings") -> Trends:
    """The journal's minutes, as far back as a year, for the CDUs that the newest run had."""
    from coldloop.journal.reader import Reader

    with Reader(state_dir) as reader:
        last = reader.latest()
        if last is None:
            raise InputError(f"{state_dir} has an empty journal. Run in shadow mode first.")
        site, others = last.rules.site, 0
        times, seconds = [], []
        columns: dict[str, list[Floats]] = {n: [] for n in site.sensors | site.actuators}
        for minute in reader.minute_details(last.time - _MAX_S, last.time):
            if not minute.arrays or _shape(minute.rules.site) != _shape(site):
                others += 1
                continue
            times.append(minute.time)
            seconds.append(minute.seconds)
            for name, column in columns.items():
                column.append(minute.arrays["in_force." * (name in ACTUATORS) + POINTS[name].field])
        zone = settings.site.zone if settings.site.timezone else reader.zone
    if not times:
        raise InputError(f"{state_dir} has no minutes with their readings. Run for longer.")
    step_s = MIN_STEP_S * max(round(np.median(seconds) / MIN_STEP_S), 1)
    start = min(times) // step_s * step_s
    rows = ((np.array(times) - start) // step_s).astype(np.intp)
    values = {}
    for name in sorted(columns):
        recorded = np.array(columns.pop(name))
        if np.isfinite(recorded).any():
            values[name] = np.full((rows.max() + 1, *recorded.shape[1:]), np.nan)
            values[name][rows] = recorded
    notes = [f"{others:,} minute(s) were left out: they lack detail, or had other points."]
    return Trends.of(site, start, step_s, values, notes if others else [], zone)


def _shape(site: Site) -> object:
    return site.branch_names, site.unit_names, site.sensors, site.actuators

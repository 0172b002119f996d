"""A workload from a CSV file. Each row holds until the next, and the file repeats at its end."""

from dataclasses import dataclass
from datetime import UTC, tzinfo
from pathlib import Path

import numpy as np

from coldloop.config.units import conversion
from coldloop.errors import InputError
from coldloop.model.tables import Numbers, TableFile, Times, is_time, open_table
from coldloop.model.tables.times import MEND
from coldloop.model.workload.columns import Column, Kind, classify, find, only, power_columns
from coldloop.signals import ZERO_C_K
from coldloop.site import Floats, Ints, Site

MAX_BYTES = 256 * 2**20
MAX_BRANCH_POWER_W = 1e8
#: An idle meter may read this far below zero, or this share of its highest.
_IDLE_W, _IDLE_SHARE = 100.0, 0.02
_HIGHEST_C = {Kind.WET_BULB: 40.0, Kind.DRY_BULB: 60.0}
_LOWEST_C = -60.0
_LONE_ROW_S = 3600.0
#: Sums of periods such as 0.1 s can fall a hair short of a row's time.
_SLACK_S = 1e-6
_EXAMPLE = "time_s,cdu1_branch1_w,cdu1_branch2_w,wet_bulb_c or time_s,power[1],wet_bulb_c"


@dataclass(frozen=True)
class Recorded:
    times_s: Floats
    branch_power_w: Floats
    wet_bulbs_k: Floats
    dry_bulbs_k: Floats
    duration_s: float

    def _rows(self, times_s: Floats | float) -> Ints:
        return self.times_s.searchsorted((times_s + _SLACK_S) % self.duration_s, "right") - 1

    def at(self, time_s: float) -> tuple[Floats, float]:
        row = self._rows(time_s)
        return self.branch_power_w[row], float(self.wet_bulbs_k[row])

    def sample(self, times_s: Floats) -> tuple[Floats, Floats]:
        rows = self._rows(times_s)
        return self.branch_power_w[rows], self.wet_bulbs_k[rows]

    def dry_bulb_k(self, times_s: Floats) -> Floats:
        return self.dry_bulbs_k[self._rows(times_s)]


def read_csv(
    path: Path, site: Site, cabinets: int, zone: tzinfo | None, has_weather: bool
) -> Recorded:
    """With `has_weather`, that comes from elsewhere, and the file needs none."""
    file = open_table(
        path,
        lambda name: is_time(name) or classify(name) is not None,
        max_bytes=MAX_BYTES,
        example=_EXAMPLE,
    )
    wet, dry = ([] if has_weather else find(file, kind) for kind in _HIGHEST_C)
    if not (wet or dry or has_weather):
        raise InputError(f"{path} has no wet-bulb column. Add one named wet_bulb_c or dry_bulb_c.")
    needed = [only(file, wet or dry)] if wet or dry else []
    bulbs = needed + dry[:1] * bool(wet)
    powers, factors = power_columns(file, site, cabinets)
    clock, places = Times(file), [column.index for column in (*powers, *bulbs)]
    numbers = Numbers(file, places, [column.index for column in needed])
    units = [column.unit or "w" for column in powers] + [column.unit or "c" for column in bulbs]

    values, lines, count = np.empty((file.n_lines, len(places))), np.empty(file.n_lines, np.intp), 0
    for numbered, cells in file.chunks():
        rows = slice(count, count := count + len(cells))
        values[rows], lines[rows] = numbers.read(cells[:, places], units), numbered
        clock.add(cells)
        for row, column in np.argwhere(~np.isfinite(values[rows, : len(powers + needed)]))[:1]:
            text = cells[row, places[column]]
            raise file.error(numbered[row], places[column], numbers.complaint(text))
    values, times_s = values[:count], clock.seconds(zone or UTC, numbers.decimal)
    for row in np.flatnonzero(np.isnan(times_s))[:1]:
        raise file.error(lines[row], clock.column, MEND)

    power_w = values[:, : len(powers)]
    power_w *= factors
    idle_w = np.maximum(_IDLE_W, _IDLE_SHARE * power_w.max(axis=0))
    for row, branch in np.argwhere((power_w < -idle_w) | (power_w > MAX_BRANCH_POWER_W))[:1]:
        complaint = "is not a heat load. Write 0 to 100 MW a branch."
        raise file.error(lines[row], places[branch], complaint)
    np.maximum(power_w, 0.0, out=power_w)
    weather_k = dict.fromkeys(_HIGHEST_C, np.full(count, np.nan))
    for column, written in zip(bulbs, values[:, len(powers) :].T, strict=True):
        weather_k[column.kind] = _in_kelvin(file, lines, column, written, column in needed)

    times_s, first, same = np.unique(
        np.round(times_s - times_s.min(), 3), return_index=True, return_inverse=True
    )
    again, strict = (
        np.flatnonzero(first[same] != np.arange(count)),
        values[:, : len(powers + needed)],
    )
    for row in again[(strict[again] != strict[first[same[again]]]).any(axis=1)][:1]:
        raise file.error(
            lines[row],
            clock.column,
            f"is also the time of line {lines[first[same[row]]]}, which has other values. "
            "Give each row its own time: keep the seconds, and across a clock change set "
            "site.timezone.",
        )
    last_s = times_s[-1] - times_s[-2] if len(times_s) > 1 else _LONE_ROW_S
    wet_k, dry_k = (each[first] for each in weather_k.values())
    return Recorded(times_s, power_w[first], wet_k, dry_k, float(times_s[-1] + last_s))


def _in_kelvin(
    file: TableFile, lines: Ints, column: Column, values: Floats, needed: bool
) -> Floats:
    """A dry bulb beside a wet one is not needed, so where it is no weather it is just unknown."""
    unit = column.unit or ("k" if values[0] > 200 else "c")
    kelvin = conversion(unit, "K", str(file.path)).to_own(values)
    good = (kelvin >= ZERO_C_K + _LOWEST_C) & (kelvin <= ZERO_C_K + _HIGHEST_C[column.kind])
    for row in np.flatnonzero(~good & needed)[:1]:
        raise file.error(
            lines[row],
            column.index,
            f"is {kelvin[row] - ZERO_C_K:.4g} °C, which no weather is. Mend the value, or give the "
            f"unit in the column's name: {column.kind}_c, {column.kind}_f or {column.kind}_k.",
        )
    return np.where(good, kelvin, np.nan)

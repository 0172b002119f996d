"""A workload from a CSV file. Each row holds until the next, and the file repeats at its end."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coldloop.config.units import conversion
from coldloop.errors import InputError
from coldloop.signals import ZERO_C_K
from coldloop.site import Floats, Site
from coldloop.twin.workload.columns import Column, classify, find, only, power_columns
from coldloop.twin.workload.sheet import Sheet, read_sheet
from coldloop.twin.workload.times import read_times

MAX_BRANCH_POWER_W = 1e8
_WET_BULB_C = (-60.0, 40.0)
_LONE_ROW_S = 3600.0
#: Sums of periods such as 0.1 s can fall a hair short of a row's time.
_SLACK_S = 1e-6


@dataclass(frozen=True)
class Recorded:
    times_s: Floats
    branch_power_w: Floats
    wet_bulb_k: Floats
    duration_s: float

    def at(self, time_s: float) -> tuple[Floats, float]:
        row = self.times_s.searchsorted((time_s + _SLACK_S) % self.duration_s, "right") - 1
        return self.branch_power_w[row], float(self.wet_bulb_k[row])

    def sample(self, times_s: Floats) -> tuple[Floats, Floats]:
        rows = self.times_s.searchsorted((times_s + _SLACK_S) % self.duration_s, "right") - 1
        return self.branch_power_w[rows], self.wet_bulb_k[rows]


def read_csv(path: Path, site: Site, cabinets: int) -> Recorded:
    sheet = read_sheet(path, lambda name: classify(name) is not None)
    wet_bulbs = find(sheet, "wet bulb")
    if not wet_bulbs:
        raise InputError(f"{path} has no wet-bulb column. Add one named wet_bulb_c.")
    wet_bulb = only(sheet, wet_bulbs)
    columns, factors = power_columns(sheet, site, cabinets)
    times_s, time_column = read_times(sheet, wet_bulb.index)
    values = sheet.numbers([*columns, wet_bulb.index], wet_bulb.index)
    power_w = values[:, :-1] * factors
    for row, branch in np.argwhere((power_w < 0) | (power_w > MAX_BRANCH_POWER_W))[:1]:
        raise sheet.error(row, columns[branch], "is not a heat load. Write 0 to 100 MW a branch.")
    wet_bulb_k = _in_kelvin(sheet, wet_bulb, values[:, -1])

    times_s, first, same = np.unique(
        np.round(times_s - times_s.min(), 3), return_index=True, return_inverse=True
    )
    for row in np.flatnonzero((values != values[first[same]]).any(axis=1))[:1]:
        raise sheet.error(
            row,
            time_column,
            f"is also the time of line {sheet.lines[first[same[row]]]}, which has other values. "
            "Give each row its own time: keep the seconds, and use UTC across a clock change.",
        )
    last_s = times_s[-1] - times_s[-2] if len(times_s) > 1 else _LONE_ROW_S
    return Recorded(times_s, power_w[first], wet_bulb_k[first], float(times_s[-1] + last_s))


def _in_kelvin(sheet: Sheet, column: Column, values: Floats) -> Floats:
    unit = column.unit or ("k" if values[0] > 200 else "c")
    if unit == "c":
        kelvin = values + ZERO_C_K  # The usual case is spared loading the library of units.
    else:
        kelvin = conversion(unit.upper(), "K", str(sheet.path)).to_own(values)
    lowest, highest = (ZERO_C_K + bound for bound in _WET_BULB_C)
    for row in np.flatnonzero((kelvin < lowest) | (kelvin > highest))[:1]:
        raise sheet.error(
            row,
            column.index,
            f"is {kelvin[row] - ZERO_C_K:.4g} °C, which no weather is. Mend the value, or give "
            "the unit in the column's name: wet_bulb_c, wet_bulb_f or wet_bulb_k.",
        )
    return kelvin

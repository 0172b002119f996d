"""The time that an estimate is for: the trends' own, or a typical year at the trends' loads."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from coldloop.config.rules import Limits
from coldloop.model import Hall, Outputs, steady_state
from coldloop.model.trends import Trends
from coldloop.model.workload.weather import HOUR_S, Weather
from coldloop.points import ACTUATORS
from coldloop.signals import Setpoints
from coldloop.site import Floats, Ints

_DAY_S = 86_400.0
#: A setpoint that goes this closely with the outdoor air is taken to be reset on it.
_RESET_CORRELATION = 0.8


@dataclass(frozen=True)
class Conditions:
    """A row for each of some times. One bulb may be NaN."""

    power_w: Floats
    dry_bulb_k: Floats
    wet_bulb_k: Floats
    #: The setpoints that were in force.
    bms: Setpoints

    def __len__(self) -> int:
        return len(self.power_w)

    def __getitem__(self, rows: Any) -> "Conditions":
        bms = Setpoints(*(values[rows] for values in self.bms.arrays()))
        return Conditions(self.power_w[rows], self.dry_bulb_k[rows], self.wet_bulb_k[rows], bms)

    @property
    def outdoor_k(self) -> Floats:
        return np.where(np.isnan(self.dry_bulb_k), self.wet_bulb_k, self.dry_bulb_k)

    def at_rest(self, hall: Hall, setpoints: Setpoints) -> Outputs:
        weather = self.wet_bulb_k, self.dry_bulb_k
        return steady_state(
            hall.site, hall, setpoints, self.power_w, weather[0], dry_bulb_k=weather[1]
        )


@dataclass(frozen=True)
class Period:
    """Rows of the trends' own length. Long gaps are closed up, so times may leap."""

    rows: Conditions
    step_s: float
    #: Each row's month, as an index into `months`.
    month: Ints
    months: list[str]
    #: Each row's time. None for a typical year.
    times: Floats | None
    notes: list[str]

    @classmethod
    def of(cls, trends: Trends, hall: Hall, limits: Limits, weather: Weather | None) -> Self:
        wet_k, dry_k = trends.filled("wet_bulb"), trends.filled("dry_bulb")
        usual = hall.resting(np.where(np.isnan(wet_k), dry_k, wet_k))
        held = Setpoints(*map(trends.filled, ACTUATORS)).over(usual)
        known = np.isfinite(trends["branch_power"]).mean(axis=1) > 0.5
        width = 2 * round(900 / trends.step_s) + 1
        near = np.flatnonzero(np.convolve(known, np.ones(width))[width // 2 :][: len(known)])
        rows = Conditions(trends.filled("branch_power"), dry_k, wet_k, held)[near]
        if weather is None:
            times = trends.times[near]
            hours, index = np.unique(times // HOUR_S, return_inverse=True)
            names = [f"{datetime.fromtimestamp(h * HOUR_S, trends.zone):%Y-%m}" for h in hours]
            months, month = np.unique(names, return_inverse=True)
            return cls(rows, trends.step_s, month[index], months.tolist(), times, [])

        times_s = np.arange(0.0, len(weather.month) * HOUR_S, trends.step_s)
        year = rows[_repeated(trends, near, times_s)]
        dry_k, wet_k = weather.sample(times_s)
        # The model is shown only the bulbs that it was fitted with.
        dry_k, wet_k = dry_k + 0 * year.dry_bulb_k, wet_k + 0 * year.wet_bulb_k
        tower_k, notes = _reset(rows, dry_k, wet_k, limits) or (year.bms.tower_k, [])
        bms = Setpoints(year.bms.supply_k, year.bms.dp_kpa, year.bms.valves, tower_k)
        numbers, month = np.unique(
            weather.month[(times_s // HOUR_S).astype(int)], return_inverse=True
        )
        names = [f"{datetime(2001, number, 1):%b}" for number in numbers]
        return cls(
            Conditions(year.power_w, dry_k, wet_k, bms), trends.step_s, month, names, None, notes
        )


def _repeated(trends: Trends, near: Ints, times_s: Floats) -> NDArray[Any]:
    """For each time of a year, one of the `near` rows: at that time of day, in whole days."""
    start = datetime.fromtimestamp(trends.start, trends.zone)
    into_s = (start - start.replace(month=1, day=1, hour=0, minute=0)).total_seconds()
    span_s = len(trends) * trends.step_s
    cycle_s = min(span_s // _DAY_S, 365) * _DAY_S or span_s
    wanted = ((times_s - into_s) % cycle_s) // trends.step_s
    return near.searchsorted(wanted).clip(max=len(near) - 1)


def _reset(
    past: Conditions, dry_k: Floats, wet_k: Floats, limits: Limits
) -> tuple[Floats, list[str]] | None:
    """The BMS's facility setpoint in other weather, if it follows the weather."""
    tower_k = past.bms.tower_k
    bulbs = [(past.dry_bulb_k, dry_k), (past.wet_bulb_k, wet_k)]
    links = [
        (np.corrcoef(was_k, tower_k)[0, 1], was_k, now_k)
        for was_k, now_k in bulbs
        if np.ptp(was_k) > 1 and np.ptp(tower_k) > 1
    ]
    link, was_k, now_k = max(links, key=lambda each: each[0], default=(0.0, dry_k, dry_k))
    if link < _RESET_CORRELATION:
        return None
    note = "The BMS resets its facility water on the weather, and is taken to do so all year."
    return np.polyval(np.polyfit(was_k, tower_k, 1), now_k).clip(*limits.tower_k), [note]

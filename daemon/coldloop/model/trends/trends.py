"""A hall's past on a regular grid of times."""

from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from typing import Self

import numpy as np
import pandas as pd

from coldloop.points import ACTUATORS, COOLING_POWER, POINTS, Scope
from coldloop.signals import Setpoints
from coldloop.site import Floats, Site

MIN_STEP_S = 60.0


@dataclass(frozen=True)
class Trends:
    #: Its sensors and actuators are those that were recorded.
    site: Site
    #: The first row's time, in seconds since the Unix epoch.
    start: float
    step_s: float
    #: By the point's name, in Coldloop's units: [rows] for the site, or else [rows, places].
    #: NaN is unknown. An actuator's are the setpoints that were in force.
    values: dict[str, Floats]
    #: What was left out, and why.
    notes: tuple[str, ...] = ()
    zone: tzinfo = UTC

    @classmethod
    def of(
        cls,
        site: Site,
        start: float,
        step_s: float,
        values: dict[str, Floats],
        notes: list[str],
        zone: tzinfo,
    ) -> Self:
        """With the site's points cut down to those in `values`."""
        actuators = frozenset(values.keys() & ACTUATORS.keys())
        site = replace(site, actuators=actuators, sensors=frozenset(values) - actuators)
        return cls(site, start, step_s, values, tuple(notes), zone)

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def __getitem__(self, name: str) -> Floats:
        """A point that was not recorded is unknown throughout."""
        if name in self.values:
            return self.values[name]
        scope = POINTS[name].scope
        places = () if scope is Scope.SITE else (self.site.size(scope),)
        return np.broadcast_to(np.nan, (len(self), *places))

    @property
    def times(self) -> Floats:
        return self.start + self.step_s * np.arange(len(self), dtype=float)

    @property
    def cooling_power_w(self) -> Floats:
        """Fans, all pumps and chillers. NaN where a meter is unknown, or if there is none."""
        meters = [self[n].reshape(len(self), -1).sum(axis=1) for n in COOLING_POWER if n in self]
        return np.sum(meters, axis=0) if meters else np.full(len(self), np.nan)

    @property
    def in_force(self) -> Setpoints:
        equal = np.broadcast_to(self.site.equal_shares, self["valve"].shape)
        valves = self.site.shares(self["valve"]) if "valve" in self else equal
        return Setpoints(self["supply"], self["dp"], valves, self["tower"])

    def rows(self, chosen: slice) -> Self:
        first, _, stride = chosen.indices(len(self))
        values = {name: array[chosen] for name, array in self.values.items()}
        start = self.start + first * self.step_s
        return replace(self, start=start, step_s=self.step_s * stride, values=values)

    def coarser(self, step_s: float) -> Self:
        """The means of what is known, over the nearest whole number of rows."""
        count = max(round(step_s / self.step_s), 1)
        firsts = np.arange(0, len(self), count)
        with np.errstate(invalid="ignore"):
            values = {
                name: np.add.reduceat(np.nan_to_num(array), firsts)
                / np.add.reduceat(np.isfinite(array), firsts, dtype=float)
                for name, array in self.values.items()
            }
        return replace(self, step_s=self.step_s * count, values=values)

    def filled(self, name: str) -> Floats:
        """Without gaps, to drive a simulation: readings are interpolated, and setpoints held."""
        frame = pd.DataFrame(self[name])
        frame = frame.ffill() if name in ACTUATORS else frame.interpolate()
        return frame.bfill().to_numpy(float, copy=True).reshape(self[name].shape)

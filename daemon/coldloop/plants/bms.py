"""The site's model as a BMS sees it: sensors, local setpoints, and a watchdog."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import psychrolib

from coldloop.control.channels import Input
from coldloop.control.writing import as_setpoint, as_written
from coldloop.plants.pointmap import PointMap
from coldloop.points import POINTS, Combine
from coldloop.signals import ZERO_C_K
from coldloop.site import Floats

ROOM_DEW_POINT_K = 283.15
_ROOM_K = 295.15
_HUMIDITY = 0.5
#: How far a chip is over its water, where the model knows no chips.
_CHIP_K = 20.0
#: In each N+1 group, another unit rests after this long.
_ROTATION_S = 600.0


class Bms:
    """Its times are `time.monotonic()`'s, but for the plant's own."""

    def __init__(self, points: PointMap) -> None:
        from coldloop.model import Twin, hall_of  # The plant API must be quick to import.
        from coldloop.model.workload import open_workload

        self.points, self._site, settings = points, points.site, points.settings
        self.model = hall_of(settings)
        self._workload = open_workload(
            settings.workload, self._site, hall=self.model, zone=settings.site.zone
        )
        self._twin = Twin(self._site, self.model)
        #: What has been written to each actuator, NaN where the BMS's own setpoint holds.
        self.remote = {n: np.full(len(o.places), np.nan) for n, o in points.outputs.items()}
        #: Values that an operator has put in hand, which no write moves.
        self.in_hand: dict[str, float] = {}
        self.leak = False
        self._fed_s = -math.inf
        self._go_to(0.0)
        self._twin.settle(self._local, self._power_w, self._wet_k, dry_bulb_k=self._dry_k)
        self.outputs = self._twin.outputs()

    @property
    def is_remote(self) -> bool:
        return any(np.isfinite(values).any() for values in self.remote.values())

    def write(self, name: str, index: int, value: float, now_s: float) -> None:
        """A first write starts the watchdog, but only `feed` keeps it from running out."""
        if self._fed_s == -math.inf:
            self.feed(now_s)
        self.remote[name][index] = value

    def feed(self, now_s: float) -> None:
        self._fed_s = now_s

    def revert(self, cdu: int | None = None) -> None:
        """Goes back to its own setpoints, on that CDU or everywhere."""
        for name, values in self.remote.items():
            if cdu is None or name != "tower":
                values[... if cdu is None else self.points.outputs[name].places.cdu == cdu] = np.nan
        self._fed_s = -math.inf if cdu is None else self._fed_s

    def step(self, dt_s: float, now_s: float) -> None:
        """`dt_s` is the plant's time, and `now_s` the watchdog's."""
        if now_s - self._fed_s > self.points.watchdog_s:
            self.revert()
        self._go_to(self._time_s + dt_s)
        held = {POINTS[n].field: as_setpoint(n, self._site, self._held(n)) for n in self.remote}
        setpoints = replace(self._local, **held).over(self._local)
        self.outputs = self._twin.step(
            setpoints, self._power_w, self._wet_k, dt_s, dry_bulb_k=self._dry_k
        )

    async def run(self, speed: float, say: Callable[[str], None]) -> None:
        """The plant and its watchdog go on in real time, whatever becomes of the protocol."""
        last_s, remote = time.monotonic(), False
        while True:
            await asyncio.sleep(min(self.points.settings.loop.period_s, 0.25))
            now_s = time.monotonic()
            self.step((now_s - last_s) * speed, now_s)
            last_s = now_s
            if remote != self.is_remote:
                remote = not remote
                say(f"The BMS follows {'Coldloop' if remote else 'its own setpoints'}.")

    def in_force(self, name: str) -> Floats:
        """For each of an actuator's places."""
        local = as_written(self.points.outputs[name], self._site, self._local)
        if name in self.in_hand:
            return np.full_like(local, self.in_hand[name])
        return np.where(np.isnan(self.remote[name]), local, self.remote[name])

    def values(self, source: Input) -> Floats:
        """What each of an input's places should say, in Coldloop's unit."""
        name, places, size = source.name, source.places, len(source.places)
        if source.key.endswith(".readback"):
            paired = len(self.remote[name]) == size
            return self.in_force(name) if paired else self._held(name)[places.owner]
        flags = {"in_hand": name in self.in_hand, "humidity": _HUMIDITY, "leak": self.leak}
        flags |= {"heartbeat": 1.0, "enable": 1.0}
        if (word := source.key.rpartition(".")[2]) in flags:
            return np.full(size, float(flags[word]))
        others: dict[str, Floats | float] = {
            "branch_power": self._power_w,
            "wet_bulb": self._wet_k if math.isfinite(self._wet_k) else self._dry_k - 6.0,
            "dry_bulb": self._dry_k if math.isfinite(self._dry_k) else self._wet_k + 6.0,
            "dew_point": ROOM_DEW_POINT_K,
            "running": self._running(),
        }
        unknown = np.full(self._site.size(POINTS[name].scope), np.nan)
        value = others.get(name, getattr(self.outputs, POINTS[name].field, unknown))
        if name == "chip_temperature":
            value = np.where(np.isnan(value), self.outputs.branch_temperature_k + _CHIP_K, value)
        if f"{source.key}.humidity" in self.points.inputs:
            value = _air_k(name, float(value))
        values: Floats = np.atleast_1d(value)[places.owner]
        runs = np.ones(size) if places.unit is None else np.append(self._running(), 1)[places.unit]
        if POINTS[name].combine is Combine.SUM:
            return values * runs / np.maximum(places.reduce(np.add, runs), 1)[places.owner]
        return np.where(runs, values, _ROOM_K if source.quantity.unit == "K" else 0.0)

    def _held(self, name: str) -> Floats:
        places = self.points.outputs[name].places
        counts = places.reduce(np.add, np.ones(len(places)))
        return places.reduce(np.add, self.in_force(name)) / counts

    def _running(self) -> Floats:
        """Where nothing says which units run, all do."""
        cdus = self._site.cdu_of_unit
        counts, ranks = np.bincount(cdus)[cdus], np.arange(len(cdus)) - cdus.searchsorted(cdus)
        rests = (counts > 1) & (ranks == (self._time_s // _ROTATION_S - 1) % counts)
        return np.where(rests & ("running" in self._site.sensors), 0.0, 1.0)

    def _go_to(self, time_s: float) -> None:
        self._time_s = time_s
        self._power_w, self._wet_k = self._workload.at(time_s)
        self._dry_k = float(self._workload.dry_bulb_k(time_s))
        self._local = self.model.starting(self.points.settings.limits, self._wet_k)


@lru_cache(maxsize=4)
def _air_k(name: str, wanted_k: float) -> float:
    """The air temperature that has this wet bulb or dew point, at the hall's humidity."""
    air_c = wanted_c = wanted_k - ZERO_C_K
    for _ in range(8):
        if name == "wet_bulb":
            air_c += wanted_c - psychrolib.GetTWetBulbFromRelHum(air_c, _HUMIDITY, 101_325.0)
        else:
            air_c += wanted_c - psychrolib.GetTDewPointFromRelHum(air_c, _HUMIDITY)
    return air_c + ZERO_C_K

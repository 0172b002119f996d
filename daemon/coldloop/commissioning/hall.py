"""The twin as a BMS sees it: sensors, local setpoints, and a watchdog on remote ones. No I/O."""

import math

import numpy as np
import psychrolib

from coldloop.config.settings import Settings
from coldloop.plants.mqtt.pointmap import Input, PointMap
from coldloop.plants.mqtt.setpoints import as_setpoint, as_written
from coldloop.signals import ZERO_C_K, Setpoints
from coldloop.site import ACTUATORS, SENSORS, Floats
from coldloop.twin import Parameters, Twin
from coldloop.twin.workload import open_workload

ROOM_DEW_POINT_K = 283.15
_HUMIDITY = 0.5


class Hall:
    def __init__(self, settings: Settings, points: PointMap) -> None:
        self._points, self._site, self._limits = points, points.site, settings.limits
        self._workload = open_workload(settings.workload, self._site)
        self._twin = Twin(self._site, Parameters())
        self._time_s = 0.0
        self._power_w, self._wet_bulb_k = self._workload.at(0.0)
        self._local = self._local_setpoints()
        #: What has been written to each actuator, NaN where the BMS's own setpoint holds.
        self.remote = {n: np.full(len(o.topics), np.nan) for n, o in points.outputs.items()}
        #: Values that an operator has put in hand, which no write moves.
        self.in_hand: dict[str, float] = {}
        self.leak = False
        self._fed_s = -math.inf
        self._twin.settle(self._local, self._power_w, self._wet_bulb_k)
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

    def revert(self) -> None:
        self._fed_s = -math.inf
        for values in self.remote.values():
            values.fill(np.nan)

    def step(self, dt_s: float, now_s: float) -> None:
        """`dt_s` is the plant's time, and `now_s` the watchdog's."""
        if now_s - self._fed_s > self._points.watchdog_s:
            self.revert()
        self._time_s += dt_s
        self._power_w, self._wet_bulb_k = self._workload.at(self._time_s)
        self._local = self._local_setpoints()
        fields = {field: getattr(self._local, field) for field in ACTUATORS.values()}
        for name in self.remote:
            fields[ACTUATORS[name]] = as_setpoint(name, self._site, self.in_force(name))
        self.outputs = self._twin.step(Setpoints(**fields), self._power_w, self._wet_bulb_k, dt_s)

    def in_force(self, name: str) -> Floats:
        local = as_written(self._points.outputs[name], self._site, self._local)
        if name in self.in_hand:
            return np.full_like(local, self.in_hand[name])
        return np.where(np.isnan(self.remote[name]), local, self.remote[name])

    def values(self, source: Input) -> Floats:
        """What each of an input's topics should say, in Coldloop's unit."""
        name, size = source.name, len(source.topics)
        if source.key.startswith("write."):
            return self.in_force(name)
        if source.key.endswith(".humidity"):
            return np.full(size, _HUMIDITY)
        others: dict[str, Floats | float] = {
            "branch_power": self._power_w,
            "wet_bulb": self._wet_bulb_k,
            "dew_point": ROOM_DEW_POINT_K,
            "leak": float(self.leak),
            "enable": 1.0,
        }
        value = others[name] if name in others else getattr(self.outputs, SENSORS[name])
        if f"{source.key}.humidity" in self._points.inputs:
            value = _air_k(name, float(value))
        elif name in ("fan_power", "pump_power"):
            value = value / size
        return np.broadcast_to(np.asarray(value, dtype=float), size)

    def _local_setpoints(self) -> Setpoints:
        return Setpoints.resting(self._site, self._wet_bulb_k).within(self._limits)


def _air_k(name: str, wanted_k: float) -> float:
    """The air temperature that has this wet bulb or dew point, at the hall's humidity."""
    air_c = wanted_c = wanted_k - ZERO_C_K
    for _ in range(8):
        if name == "wet_bulb":
            air_c += wanted_c - psychrolib.GetTWetBulbFromRelHum(air_c, _HUMIDITY, 101_325.0)
        else:
            air_c += wanted_c - psychrolib.GetTDewPointFromRelHum(air_c, _HUMIDITY)
    return air_c + ZERO_C_K

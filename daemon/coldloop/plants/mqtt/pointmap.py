"""The point map with nothing left implicit: every topic spelt out, every default filled in."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, TypeVar

from coldloop.config.mqtt import Actuator, MqttSettings, Sensor, Source, is_topic
from coldloop.config.points import SCOPE, Point, expand
from coldloop.config.rules import Limits
from coldloop.config.settings import Settings
from coldloop.config.units import OWN_UNIT, Conversion, conversion
from coldloop.errors import InputError
from coldloop.site import Site
from coldloop.text import plain

FLAGS = ("leak", "enable")
#: DSX repeats a quiet value every 100 s. This lets one repeat be lost.
DSX_MAX_AGE_S = 210.0
_DSX_VALUE = {"field": "value", "quality_field": "quality", "timestamp_field": "timestamp"}
_DSX_WRITE = {
    "template": '{"value":{value},"timestamp":{timestamp_ms},"quality":1}',
    "release": '{"value":null,"timestamp":{timestamp_ms},"quality":0}',
}

# By Coldloop's own unit. A coolant at exactly 0 °C is a failed sensor's usual answer.
PLAUSIBLE = {"K": (274.15, 393.15), "W": (0.0, 1e9), "kPa": (0.0, 2000.0), "1": (0.0, 1.0)}
_PLAUSIBLE_AIR_K = (213.15, 333.15)
_PLAUSIBLE_HUMIDITY = (0.005, 1.0)
_DEADBAND = {"K": 0.1, "kPa": 0.25, "1": 0.01}
_TOLERANCE = {"K": 0.3, "kPa": 1.0, "1": 0.03}
_OWN_TOPICS = ("status", "heartbeat", "in_control", "alarm", "explanation", "command", "owner")
_WEATHER = ("wet_bulb", "dew_point")

P = TypeVar("P", bound=Point)


@dataclass(frozen=True)
class Input:
    """One quantity that the BMS publishes. `key` is its place under `[plant]`."""

    key: str
    name: str
    point: Source
    topics: list[str]
    #: Coldloop's unit, or None for a flag.
    own: str | None
    conversion: Conversion
    plausible: tuple[float, float]
    max_age_s: float

    @property
    def unit(self) -> str:
        return self.point.unit or self.own or ""


@dataclass(frozen=True)
class Output:
    """One actuator. The deadband and the tolerance are in Coldloop's unit."""

    name: str
    point: Actuator
    topics: list[str]
    conversion: Conversion
    template: str
    deadband: float
    tolerance: float
    confirm_s: float
    readback: Input | None

    @property
    def unit(self) -> str:
        return self.point.unit or OWN_UNIT[self.name]

    @property
    def leash(self) -> float:
        """How far a request may stray from a read-back that does not follow it.

        Asking for the read-back itself would clear the alarm, and hide when the BMS obeys again.
        """
        return 1.5 * self.tolerance + self.deadband


def bounds_and_slew(name: str, limits: Limits) -> tuple[tuple[float, float], float]:
    """What the guard allows an actuator, in Coldloop's unit."""
    return {
        "supply": (limits.supply_k, limits.supply_slew_k_per_s),
        "dp": (limits.dp_kpa, limits.dp_slew_kpa_per_s),
        "valve": ((0.0, 1.0), limits.valve_slew_per_s),
        "tower": (limits.tower_k, limits.tower_slew_k_per_s),
    }[name]


class PointMap:
    def __init__(self, settings: Settings) -> None:
        if not isinstance(settings.plant, MqttSettings):
            raise InputError(
                f'plant.kind = "{settings.plant.kind}" has no broker. Give a config with kind = '
                '"mqtt", as `coldloop init --plant mqtt` and `coldloop discover` write.'
            )
        self.plant = settings.plant
        self.site: Site = settings.layout
        self.dsx = self.plant.profile == "dsx"
        period_s = settings.loop.period_s
        # DSX's heartbeat is every 10 s, and ours is every tick.
        beat_s = max(period_s, 10.0) if self.dsx else period_s
        self.watchdog_s = self.plant.watchdog_s or max(10.0, 3 * beat_s)
        if self.watchdog_s < 2 * beat_s:
            raise InputError(
                f"plant.watchdog_s = {self.watchdog_s:g} would run out between two heartbeats. "
                f"Write {2 * beat_s:g} or more."
            )
        self.inputs: dict[str, Input] = {}
        for name, sensor in self.plant.read.mapped().items():
            self._add_sensor(name, sensor)
        self.outputs = {n: self._output(n, point) for n, point in self.plant.write.mapped().items()}
        self._check_overlaps()

    def own_topic(self, name: str) -> str:
        return f"{self.plant.prefix}/{name}"

    def _add_sensor(self, name: str, sensor: Sensor) -> None:
        key, weather = f"read.{name}", name in _WEATHER
        if sensor.humidity and not weather:
            raise InputError(f"plant.{key} has humidity, which is for wet_bulb and dew_point.")
        if (sensor.when_true or sensor.when_false) and name not in FLAGS:
            raise InputError(f"plant.{key} has when_true or when_false, which are for flags.")
        if (sensor.when_true is None) != (sensor.when_false is None):
            raise InputError(f"plant.{key} needs both when_true and when_false. Add the other.")
        if set(sensor.when_true or ()) & set(sensor.when_false or ()):
            raise InputError(f"plant.{key} has a value that is both true and false. Remove one.")
        if name in FLAGS and (sensor.unit or sensor.plausible):
            raise InputError(f"plant.{key} is true or false. Remove its unit or plausible range.")
        max_age_s = 900.0 if weather else 60.0
        plausible = _PLAUSIBLE_AIR_K if weather else None
        air = self._input(key, name, sensor, OWN_UNIT.get(name), max_age_s, plausible)
        if sensor.humidity:
            point = _filled(sensor.humidity, unit="%")
            key += ".humidity"
            humidity = self._input(key, name, point, "1", air.max_age_s, _PLAUSIBLE_HUMIDITY)
            _check_paired(humidity, air.topics)

    def _input(
        self,
        key: str,
        name: str,
        point: Source,
        own: str | None,
        max_age_s: float,
        plausible: tuple[float, float] | None = None,
    ) -> Input:
        if self.dsx:
            unit = {"K": "degC", "W": "kW", "1": "%"}.get(own or "")
            point = _filled(point, **_DSX_VALUE, good=(1,), unit=unit)
            max_age_s = DSX_MAX_AGE_S
        if (point.quality_field or point.timestamp_field) and not point.field:
            raise InputError(f"plant.{key} has JSON fields but none for the value. Add field.")
        if (point.quality_field is None) != (point.good is None):
            raise InputError(f"plant.{key} needs both quality_field and good. Add the other.")
        convert = conversion(point.unit, own, f"plant.{key}.unit") if own else Conversion()
        if point.plausible:
            plausible = convert.to_own(point.plausible[0]), convert.to_own(point.plausible[1])
        self.inputs[key] = Input(
            key,
            name,
            point,
            self._topics(key, name, point),
            own,
            convert,
            plausible or PLAUSIBLE[own or "1"],
            point.max_age_s or max_age_s,
        )
        return self.inputs[key]

    def _output(self, name: str, point: Actuator) -> Output:
        key, own = f"write.{name}", OWN_UNIT[name]
        if point.positions and name != "valve":
            raise InputError(f"plant.{key} has positions, which is for valves. Remove it.")
        if self.dsx:
            if point.template is not None:
                raise InputError(f"plant.{key} has a template, but DSX fixes that. Remove it.")
            point = _filled(point, **_DSX_WRITE, unit={"K": "degC", "1": "%"}.get(own))
        convert = conversion(point.unit, own, f"plant.{key}.unit")
        topics, readback = self._topics(key, name, point), None
        if point.readback:
            # Many a BMS publishes a setpoint only when it changes, so it holds until the next.
            source = _filled(point.readback, unit=point.unit)
            readback = self._input(f"{key}.readback", name, source, own, math.inf)
            _check_paired(readback, topics)
        return Output(
            name,
            point,
            topics,
            convert,
            point.template or "{value}",
            _DEADBAND[own] if point.deadband is None else point.deadband * convert.scale,
            _TOLERANCE[own] if point.tolerance is None else point.tolerance * convert.scale,
            point.confirm_s or (30.0 if self.dsx else 10.0),
            readback,
        )

    def _topics(self, key: str, name: str, point: Point) -> list[str]:
        topics = expand(point.at, name, self.site, f"plant.{key}.at")
        for topic in topics:
            if not is_topic(topic) or "{" in topic:
                raise InputError(
                    f"plant.{key}.at = {plain(topic, 200)!r} is not one topic. "
                    "Write {cdu} and {branch} where the names go, and no + or #."
                )
        return topics

    def _check_overlaps(self) -> None:
        written = Counter(topic for output in self.outputs.values() for topic in output.topics)
        read = {topic for each in self.inputs.values() for topic in each.topics}
        if ours := {self.own_topic(name) for name in _OWN_TOPICS} & (read | written.keys()):
            raise InputError(f"{min(ours)} is one of Coldloop's own topics. Change plant.prefix.")
        if both := read & written.keys():
            raise InputError(
                f"{min(both)} is both read and written, so Coldloop would only hear itself. "
                "Read the topic on which the BMS reports, or leave the point out."
            )
        for output in self.outputs.values():
            if output.template == "{value}" and any(written[t] > 1 for t in output.topics):
                raise InputError(
                    f"plant.write.{output.name}.at shares a topic with another setpoint. Give "
                    "each its own, or a template that tells them apart."
                )


def names_at(site: Site, name: str, index: int) -> tuple[str, str]:
    """The CDU and the branch that a point's topic belongs to, or "" for either."""
    if SCOPE.get(name) == "branch":
        return site.branch_names[index]
    return (site.cdus[index] if name in SCOPE else ""), ""


def _filled(point: P, **defaults: Any) -> P:
    unset = {key: value for key, value in defaults.items() if getattr(point, key) is None}
    return point.model_copy(update=unset)


def _check_paired(source: Input, topics: list[str]) -> None:
    if len(source.topics) != len(topics):
        raise InputError(
            f"plant.{source.key} names {len(source.topics)} topic(s) for {len(topics)}. "
            "List one for each, in the same order."
        )

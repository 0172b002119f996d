"""The point map of an MQTT plant: what a profile implies, and what topics must be like."""

import math
import re
from collections import Counter
from typing import Any

from coldloop import InputError
from coldloop.plant import POINTS, Input, Output, PointMap, Settings, plain
from coldloop_plugins.mqtt.settings import Actuator, MqttSettings, Profile, Sensor, is_topic

#: DSX repeats a quiet value every 100 s. This lets one repeat be lost.
DSX_MAX_AGE_S = 210.0
DSX_BEAT_S = 10.0
_DSX_VALUE: dict[str, Any] = {
    "field": ("value",),
    "quality_field": "quality",
    "good": (1,),
    "timestamp_field": "timestamp",
    "max_age_s": DSX_MAX_AGE_S,
    "on_change": True,
}
_DSX_WRITE: dict[str, Any] = {
    "template": '{"value":{value},"timestamp":{timestamp_ms},"quality":1}',
    "release": '{"value":null,"timestamp":{timestamp_ms},"quality":0}',
    "confirm_s": 30.0,
}
_DSX_UNITS: dict[str | None, str] = {"K": "degC", "W": "kW", "1": "%"}
_OWN_TOPICS = "status heartbeat in_control alarm explanation command owner orders"


class TopicMap(PointMap):
    def __init__(self, settings: Settings) -> None:
        if not isinstance(plant := settings.plant, MqttSettings):
            raise InputError(
                f'plant.kind = "{plant.kind}" has no broker. Give a config with kind = '
                '"mqtt", as `coldloop init --plant mqtt` and `coldloop discover` write.'
            )
        self.plant, self.dsx = plant, plant.profile is Profile.DSX
        read, write = plant.read.mapped(), plant.write.mapped()
        if self.dsx:
            read = {name: _dsx_sensor(name, point) for name, point in read.items()}
            write = {name: _dsx_actuator(name, point) for name, point in write.items()}
        if sparkplug := plant.profile is Profile.SPARKPLUG:
            # A node's life vouches for its metrics, unless a heartbeat must too.
            lasting = {} if "heartbeat" in read else {"max_age_s": math.inf}
            read = {name: point.filled(**lasting) for name, point in read.items()}
            write = {name: _commanded(name, point) for name, point in write.items()}
        super().__init__(settings, read, write, DSX_BEAT_S if self.dsx else 0.0)
        check = _check_metrics if sparkplug else _check_topics
        for source in self.inputs.values():
            _check_input(source)
            check(f"{source.key}.at", source.places.at)
            if sparkplug and source.point.field:
                raise InputError(f"plant.{source.key} has a field. Put the metric's name in at.")
        for name, output in self.outputs.items():
            check(f"write.{name}.at", output.places.at)
        check("watchdog", [plant.watchdog] if plant.watchdog else [])
        self._check_overlaps()

    def own_topic(self, name: str) -> str:
        return f"{self.plant.prefix}/{name}"

    def cdu_topic(self, cdu: int) -> str:
        """Where Coldloop says whether it has that CDU."""
        return self.own_topic(f"cdu/{self.site.cdus[cdu].replace(' ', '_').replace('.', '_')}")

    def _check_overlaps(self) -> None:
        written = Counter(topic for output in self.outputs.values() for topic in output.places.at)
        read = {topic for each in self.inputs.values() for topic in each.places.at}
        if ours := {self.own_topic(name) for name in _OWN_TOPICS.split()} & (read | written.keys()):
            raise InputError(f"{min(ours)} is one of Coldloop's own topics. Change plant.prefix.")
        if self.plant.profile is Profile.SPARKPLUG:  # A command and a value have topics apart.
            return
        if both := read & written.keys():
            raise InputError(
                f"{min(both)} is both read and written, so Coldloop would only hear itself. "
                "Read the topic on which the BMS reports, or leave the point out."
            )
        for output in self.outputs.values():
            if template(output) == "{value}" and any(written[t] > 1 for t in output.places.at):
                raise InputError(
                    f"plant.write.{output.name}.at shares a topic with another setpoint. Give "
                    "each its own, or a template that tells them apart."
                )


def template(output: Output) -> str:
    return str(output.point.template or "{value}")


def _dsx_sensor(name: str, point: Sensor, unit: str | None = None) -> Sensor:
    own = POINTS[name].quantity.unit if name in POINTS else None
    humidity = point.humidity and _dsx_sensor(name, point.humidity, "%")
    point = point.model_copy(update={"humidity": humidity})
    return point.filled(**_DSX_VALUE, unit=unit or _DSX_UNITS.get(own))


def _dsx_actuator(name: str, point: Actuator) -> Actuator:
    if point.template is not None:
        raise InputError(f"plant.write.{name} has a template, but DSX fixes that. Remove it.")
    point = point.filled(**_DSX_WRITE, unit=_DSX_UNITS.get(POINTS[name].quantity.unit))
    readback = point.readback and _dsx_sensor(name, point.readback, point.unit)
    in_hand = point.in_hand and _dsx_sensor("in_hand", point.in_hand)
    return point.model_copy(update={"readback": readback, "in_hand": in_hand})


def _commanded(name: str, point: Actuator) -> Actuator:
    """A node reports a metric that it was commanded, so that is its own read-back."""
    if point.template or not re.fullmatch(r"null|-?\d+(\.\d+)?", point.release or "null"):
        raise InputError(
            f"plant.write.{name} has a payload, but Sparkplug fixes that. Remove its template. "
            'Its release is "null", or a number.'
        )
    return point.filled(readback=Sensor(at=point.at))


def _check_metrics(key: str, addresses: list[str]) -> None:
    for address in addresses:
        if not re.fullmatch(r"(?!spBv1\.0/)([^/+#{]+/){2}[^/+#{]*/[^{]+", address):
            raise InputError(
                f"plant.{key} = {plain(address, 200)!r} is not a metric. Write "
                "GROUP/NODE/DEVICE/METRIC, or GROUP/NODE//METRIC for a node's own."
            )


def _check_input(source: Input) -> None:
    key, point = f"plant.{source.key}", source.point
    if (point.quality_field or point.timestamp_field) and not point.field:
        raise InputError(f"{key} has JSON fields but none for the value. Add field.")
    if (point.quality_field is None) != (point.good is None):
        raise InputError(f"{key} needs both quality_field and good. Add the other.")
    if (point.when_true or point.when_false) and source.quantity.unit:
        raise InputError(f"{key} has when_true or when_false, which are for flags.")
    if (point.when_true is None) != (point.when_false is None):
        raise InputError(f"{key} needs both when_true and when_false. Add the other.")
    if set(point.when_true or ()) & set(point.when_false or ()):
        raise InputError(f"{key} has a value that is both true and false. Remove one.")


def _check_topics(key: str, topics: list[str]) -> None:
    for topic in topics:
        if not is_topic(topic) or "{" in topic:
            raise InputError(
                f"plant.{key} = {plain(topic, 200)!r} is not one topic. "
                "Write {cdu} and {branch}, or {unit}, where the names go, and no + or #."
            )

"""From a payload to a number, or to the reason why it is not one."""

import json
import math
import re
from datetime import UTC, datetime
from functools import cache
from typing import Any

from coldloop.config.mqtt import Sensor
from coldloop.config.units import Conversion, conversion
from coldloop.plants.mqtt.pointmap import Input

NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_QUANTITY = re.compile(rf"({NUMBER})\s*([^\s0-9.,].{{0,15}})?")
_JSON = json.JSONDecoder(parse_int=float)

_TRUE = (1, "true", "on", "active", "yes")
_FALSE = (0, "false", "off", "inactive", "no")
#: The words for true and for false, where the config gives none.
FLAG_WORDS = {
    "leak": ((*_TRUE, "leak", "wet"), (*_FALSE, "noleak", "dry")),
    "enable": ((*_TRUE, "enabled"), (*_FALSE, "disabled")),
}
#: The units that a payload may name, in lower case, for each of Coldloop's.
UNITS = {
    "K": {"k": "K"}
    | dict.fromkeys(["c", "°c", "degc"], "degC")
    | dict.fromkeys(["f", "°f", "degf"], "degF"),
    "W": {"w": "W", "kw": "kW"},
    "kPa": {"kpa": "kPa", "pa": "Pa", "bar": "bar", "psi": "psi"},
    "1": {"%": "%", "%rh": "%"},
}


class Bad(Exception):
    """Continues the sentence `the topic …`. It holds no part of the payload, so it is stable."""


def parse(payload: bytes) -> Any:
    """The JSON document in a payload, or else its text."""
    try:
        text = payload.decode().strip("\ufeff\0 \t\r\n")
        return _JSON.decode(text) if text.startswith(("{", "[", '"')) else text
    except UnicodeDecodeError:
        raise Bad("is not text") from None
    except (ValueError, RecursionError):
        raise Bad("is not valid JSON") from None


def parse_object(payload: bytes) -> dict[str, Any]:
    """The JSON object in a payload, or an empty one."""
    try:
        document = parse(payload)
    except Bad:
        return {}
    return document if isinstance(document, dict) else {}


def quantity(value: Any) -> tuple[float, str | None]:
    """A finite number, and the unit that was written after it."""
    unit = None
    if isinstance(value, str) and (match := _QUANTITY.fullmatch(value.strip())):
        value, unit = float(match[1]), match[2]
    if type(value) is not float or not math.isfinite(value):
        raise Bad("is not a number")
    return value, unit


@cache
def conversions(own: str) -> dict[str, Conversion]:
    return {said: conversion(unit, own, "unit") for said, unit in UNITS[own].items()}


def flag_words(source: Input) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    point = source.point
    if isinstance(point, Sensor) and point.when_true and point.when_false:
        return point.when_true, point.when_false
    return FLAG_WORDS[source.name]


class Decoder:
    def __init__(self, source: Input) -> None:
        self._source, self._point = source, source.point
        self._good = {_word(value) for value in source.point.good or ()}
        self._flags: dict[float | str, float] = {}
        self._units: dict[str, Conversion] = {}
        if source.own is None:
            true, false = flag_words(source)
            self._flags = {_word(w): 0.0 for w in false} | {_word(w): 1.0 for w in true}
        else:
            self._units = conversions(source.own) | {source.unit.lower(): source.conversion}

    def value(self, document: Any, unit: str | None = None) -> float:
        """The value in Coldloop's unit. A unit that comes with it overrides the config's."""
        point, value = self._point, document
        if point.field:
            value = _field(document, point.field)
            if (
                point.quality_field
                and _word(_field(document, point.quality_field)) not in self._good
            ):
                raise Bad("has bad quality")
            if point.field == "value" and isinstance(document.get("unit"), str):
                unit = document["unit"]
        elif isinstance(document, dict):
            raise Bad("is a JSON object, but the point has no field")
        if self._flags:
            if (flag := self._flags.get(_word(value))) is None:
                raise Bad("is neither true nor false")
            return flag
        number, suffix = quantity(value)
        unit = suffix or unit
        convert = self._units.get(unit.lower()) if unit else self._source.conversion
        if convert is None:
            raise Bad("has a unit that does not fit the point")
        number = convert.to_own(number)
        low, high = self._source.plausible
        if not low <= number <= high:
            raise Bad("is outside its plausible range")
        return number

    def timestamp(self, document: Any) -> float | None:
        """Seconds since the epoch, from those, from milliseconds, or from ISO 8601."""
        if not self._point.timestamp_field:
            return None
        stamp = _word(_field(document, self._point.timestamp_field))
        if isinstance(stamp, float) and math.isfinite(stamp):
            return stamp / 1000 if stamp > 1e11 else stamp
        try:
            moment = datetime.fromisoformat(str(stamp).upper())
        except ValueError:
            raise Bad("has a timestamp that cannot be read") from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _field(document: Any, name: str) -> Any:
    if isinstance(document, dict) and name in document:
        return document[name]
    for part in name.split("."):
        if not isinstance(document, dict) or part not in document:
            raise Bad(f"has no JSON field {name!r}")
        document = document[part]
    return document


def _word(value: Any) -> float | str:
    """Makes 1, 1.0 and "1" one word, and true, "True" and "TRUE" another."""
    if type(value) in (int, float):
        return float(value)
    text = str(value).strip().lower() if isinstance(value, str | bool) else ""
    return float(text) if re.fullmatch(NUMBER, text) else text

"""From a payload to a number, or to the reason why it is not one."""

import json
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import Any

from coldloop.plant import Conversion, Input, conversion, fill
from coldloop_plugins.mqtt.paths import ABSENT, Document

NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NUMBER = re.compile(NUMBER)
_QUANTITY = re.compile(rf"({NUMBER})\s*([^\s0-9.,].{{0,31}})?")
#: As Niagara writes it, `30.0 °C {ok} @ 10`: a value, its status, and the priority that holds it.
_STATUS = re.compile(r"([^{]{1,100})\{([\w, ]{0,100})\}(?:\s*@\s*\w+)?")
_HARMLESS = {"ok", "alarm", "unackedalarm", "overridden"}
_JSON = json.JSONDecoder(parse_int=float)

_TRUE = (1, "true", "on", "active", "yes")
_FALSE = (0, "false", "off", "inactive", "no")
_FLAG_WORDS = {
    "leak": (("leak", "wet"), ("noleak", "dry")),
    "enable": (("enabled", "available"), ("disabled", "notavailable")),
    "running": (("running", "run"), ("stopped", "stop", "standby")),
    "in_hand": (("hand", "manual", "overridden"), ("auto", "automatic", "remote")),
}
#: Any other heartbeat is a sign of life, since many count from 0, or go back and forth.
_GONE = ("offline", "dead", "lost", "down", "disconnected")
#: The units that a payload may name, for each of Coldloop's, as `unit_word` spells them.
UNITS = {
    own: {word: unit for unit, words in units.items() for word in words.split()}
    for own, units in {
        "K": {
            "K": "k kelvin degreeskelvin",
            "degC": "c ℃ cel degc celsius degreesc degreecelsius degreescelsius",
            "degF": "f ℉ degf fahrenheit degreesf degreefahrenheit degreesfahrenheit",
        },
        "W": {"W": "w watt watts", "kW": "kw kilowatt kilowatts"},
        "kPa": {
            "kPa": "kpa kilopascals",
            "Pa": "pa pascals",
            "bar": "bar bars",
            "psi": "psi psid psig poundsforcepersquareinch",
        },
        "L/s": {
            "L/s": "l/s lps literspersecond",
            "L/min": "l/min lpm litersperminute",
            "m3/h": "m3/h m³/h cubicmetersperhour",
            "gpm": "gpm gal/min usgallonsperminute",
        },
        "1": {"%": "% %rh percent percentrelativehumidity"},
    }.items()
}
UNIT_KEYS = ("unit", "units", "u", "engUnit")
#: A unit beside a field of such a name is that field's. Beside any other, it may be another's.
VALUE_KEYS = ("value", "v", "val", "presentValue", "present_value")


class Bad(Exception):
    """Continues the sentence `the topic …`. It holds no part of the payload, so it is stable."""


class Absent(Bad):
    """This payload says nothing of the point, which keeps its value."""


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


def without_status(value: Any) -> Any:
    if type(value) is not str or "{" not in value or not (match := _STATUS.fullmatch(value)):
        return value
    if not _HARMLESS.issuperset(match[2].lower().replace(",", " ").split()):
        raise Bad("has bad quality")
    return match[1].strip()


def quantity(value: Any) -> tuple[float, str | None]:
    """A finite number, and the unit that was written after it."""
    unit = None
    if isinstance(value, str) and (match := _QUANTITY.fullmatch(value.strip())):
        value, unit = float(match[1]), match[2]
    if type(value) is not float or not math.isfinite(value):
        raise Bad("is not a number")
    return value, unit


def unit_word(unit: object) -> str:
    return re.sub(r"[°º\s_-]", "", str(unit)[:50].lower())


@cache
def conversions(own: str) -> dict[str, Conversion]:
    return {said: conversion(unit, own, "unit") for said, unit in UNITS[own].items()}


def flag_words(source: Input) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The words for true and for false."""
    if source.point.when_true and source.point.when_false:
        return source.point.when_true, source.point.when_false
    if source.is_heartbeat:
        return _TRUE[:1], _GONE
    true, false = _FLAG_WORDS[source.key.rpartition(".")[2]]
    return (*_TRUE, *true), (*_FALSE, *false)


class Decoder:
    def __init__(self, source: Input, zones: tuple[tzinfo, ...] = (UTC,)) -> None:
        """A time with no zone is in whichever of `zones` brings it nearest to ours."""
        self.source, self._point, self._zones = source, source.point, zones
        self._good = {_word(value) for value in source.point.good or ()}
        self._flags: dict[float | str, float] = {}
        self._units: dict[str, Conversion] = {}
        if source.quantity.unit is None:
            true, false = flag_words(source)
            self._flags = {_word(w): 0.0 for w in false} | {_word(w): 1.0 for w in true}
        else:
            own = {unit_word(source.unit): source.conversion}
            self._units = conversions(source.quantity.unit) | own
        self._scale = source.scale

    def value(
        self,
        document: Document,
        index: int = 0,
        unit: str | None = None,
        states: Mapping[float, str] | None = None,
    ) -> float:
        """That place's value, in Coldloop's unit. A unit that comes with it outranks the config's,
        and so do the names that its `states` have."""
        value = document.root
        if field := self.source.places.within[index]:
            if not isinstance(value, dict | list):
                raise Bad(f"has no JSON field {field!r}")
            parent, value = document.find(field)
            if value is ABSENT:
                raise Absent(f"has no JSON field {field!r}")
            self._check_quality(document, index)
            if type(parent) is dict and field.rpartition(".")[2] in VALUE_KEYS:
                unit = self._unit_beside(parent, strict=field == "value") or unit
        elif isinstance(value, dict) and not self.source.is_heartbeat:
            raise Bad("is a JSON object, but the point has no field")
        return self.convert(value, unit, states)

    def convert(
        self, value: Any, unit: str | None = None, states: Mapping[float, str] | None = None
    ) -> float:
        value = without_status(value)
        if self._flags:
            return self._flag(_word(value), states)
        number, suffix = quantity(value)
        convert: Conversion | None = self.source.conversion
        if unit := suffix or unit:
            convert = self._units.get(unit) or self._units.get(unit_word(unit))
        if convert is None:
            raise Bad("has a unit that does not fit the point")
        return convert.to_own(number * self._scale)

    def timestamp(self, document: Document, index: int, wall: float) -> float | None:
        """Seconds since the epoch, from any count of time since then, or from ISO 8601."""
        if not self._point.timestamp_field:
            return None
        stamp = _word(self._beside(document, self._point.timestamp_field, index))
        if isinstance(stamp, float) and math.isfinite(stamp):
            return stamp / next((10.0**n for n in (0, 3, 6) if stamp < 10.0 ** (n + 11)), 1e9)
        try:
            moment = datetime.fromisoformat(str(stamp).upper())
            zones = (moment.tzinfo,) if moment.tzinfo else self._zones
            times = [moment.replace(tzinfo=z, fold=f).timestamp() for z in zones for f in (0, 1)]
        except (ValueError, OverflowError, OSError):
            raise Bad("has a timestamp that cannot be read") from None
        return min(times, key=lambda time: abs(time - wall))

    def _flag(self, word: float | str, states: Mapping[float, str] | None) -> float:
        if states and isinstance(word, float) and not self._point.when_true:
            named = unit_word(states.get(word, ""))
            word = named if named in self._flags else word
        if (flag := self._flags.get(word)) is not None:
            return flag
        if self.source.is_heartbeat and not self._point.when_true:
            return 1.0
        raise Bad("is neither true nor false")

    def _check_quality(self, document: Document, index: int) -> None:
        field = self._point.quality_field
        if field and _word(self._beside(document, field, index)) not in self._good:
            raise Bad("has bad quality")

    def _beside(self, document: Document, field: str, index: int) -> Any:
        field = fill(field, self.source.places.names[index]) if "{" in field else field
        if (value := document.get(field)) is ABSENT:
            raise Bad(f"has no JSON field {field!r}")
        return value

    def _unit_beside(self, parent: dict[str, Any], *, strict: bool) -> str | None:
        for key in UNIT_KEYS:
            if isinstance(unit := parent.get(key), str) and unit_word(unit) != "nounits":
                return (
                    unit if (strict and key == "unit") or unit_word(unit) in self._units else None
                )
        return None


def _word(value: Any) -> float | str:
    """Makes 1, 1.0 and "1" one word, and true, "True" and "TRUE" another."""
    if type(value) in (int, float):
        return float(value)
    text = str(value).strip().lower() if isinstance(value, str | bool) else ""
    return float(text) if _NUMBER.fullmatch(text) else text

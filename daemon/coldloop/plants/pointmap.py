"""Checks a plant's point map, and spells it out."""

import math
from collections.abc import Mapping
from typing import Any

from coldloop.config.points import BY_CDU, Amount, Point, ReadPoint, WritePoint, locate, point_name
from coldloop.config.settings import Settings
from coldloop.config.units import Conversion, conversion, quantity
from coldloop.control.channels import HEARTBEAT, Input, Output
from coldloop.control.combining import Places
from coldloop.control.writing import bounds_of
from coldloop.errors import InputError
from coldloop.points import AIR, FLAG, POINTS, Quantity

_HUMIDITY = Quantity("1", (0.005, 1.0), 3, rate_per_s=0.001, max_age_s=AIR.max_age_s)
#: A real sensor that says exactly 0 °C, or that the coolant boils, has failed.
_REAL_WATER_K = (274.15, 393.15)
#: How far past what is possible an idle meter may read.
_SLACK = {"W": 1000.0, "kPa": 5.0, "L/s": 0.5, "1": 0.02}
_CONFIRM_S = 10.0


class PointMap:
    """`inputs` is by key, such as "read.leak" or "write.dp.readback", and `outputs` by name."""

    def __init__(
        self,
        settings: Settings,
        read: Mapping[str, ReadPoint],
        write: Mapping[str, WritePoint[Any]],
        beat_s: float = 0.0,
    ) -> None:
        """`beat_s` is the time between two signs of life to the BMS, if longer than a tick."""
        self.settings, self.site = settings, settings.layout
        beat_s, given_s = (
            max(beat_s, settings.loop.period_s),
            getattr(settings.plant, "watchdog_s", 0),
        )
        self.watchdog_s: float = given_s or max(10.0, 3 * beat_s)
        if self.watchdog_s < 2 * beat_s:
            raise InputError(
                f"plant.watchdog_s = {self.watchdog_s:g} would run out between two heartbeats. "
                f"Write {2 * beat_s:g} or more."
            )
        self.inputs: dict[str, Input] = {}
        self._has_heartbeat = "heartbeat" in read
        for name, point in read.items():
            self._add_sensor(name, point)
        self.outputs = {name: self._output(name, point) for name, point in write.items()}

    def _add_sensor(self, mapped: str, point: ReadPoint) -> None:
        key, name = f"read.{mapped}", point_name(mapped, point)
        if key == HEARTBEAT:
            self._input(key, name, point.filled(on_change=False), FLAG)
            return
        air = self._input(key, name, point, POINTS[name].quantity)
        if point.humidity:
            ages = {"max_age_s": air.max_age_s, "on_change": air.on_change}
            humidity = point.humidity.filled(unit="%", **ages)
            places = self._input(f"{key}.humidity", name, humidity, _HUMIDITY).places
            if len(places) != len(air.places):
                raise InputError(
                    f"plant.{key}.humidity names {len(places)} place(s) for {len(air.places)}. "
                    "List one for each, in the same order."
                )

    def _input(self, key: str, name: str, point: ReadPoint, kind: Quantity) -> Input:
        if point.humidity and key not in ("read.wet_bulb", "read.dew_point"):
            raise InputError(f"plant.{key} has humidity, which is for wet_bulb and dew_point.")
        if point.scope and key.removeprefix("read.") not in BY_CDU:
            raise InputError(f"plant.{key} has a scope, which is for leak and enable. Remove it.")
        if kind.unit is None and (point.unit or point.plausible or point.scale):
            raise InputError(f"plant.{key} is true or false. Remove its unit or plausible range.")
        convert = _conversion(key, point, kind)
        # Many a BMS publishes a setpoint only when it changes, so it holds until the next.
        max_age_s = point.max_age_s or (math.inf if key.startswith("write.") else kind.max_age_s)
        quiet = self._has_heartbeat or max_age_s == math.inf
        self.inputs[key] = source = Input(
            name,
            point,
            self._places(key, name, point),
            convert,
            key,
            kind,
            self._plausible(key, point, kind, convert),
            max_age_s,
            on_change=quiet if point.on_change is None else point.on_change,
            first=sum(len(each.places) for each in self.inputs.values()),
        )
        return source

    def _plausible(
        self, key: str, point: ReadPoint, kind: Quantity, convert: Conversion
    ) -> tuple[float, float]:
        (lowest, highest), own = kind.plausible, kind.unit or ""
        if point.plausible is None:
            if own == "K" and kind is not AIR and self.settings.plant.is_real:
                return _REAL_WATER_K[0], min(_REAL_WATER_K[1], highest)
            slack = 0.0 if kind is _HUMIDITY else _SLACK.get(own, 0.0)
            return lowest - slack, highest + slack
        low, high = (
            quantity(bound, own, f"plant.{key}.plausible")
            if isinstance(bound, str)
            else convert.to_own(bound)
            for bound in point.plausible
        )
        if low > high:
            raise InputError(f"plant.{key}.plausible is backwards. Write the lower bound first.")
        # No temperature is made up: one that cannot be is unknown.
        return (max(low, lowest), min(high, highest)) if own == "K" else (low, high)

    def _output(self, name: str, point: WritePoint[Any]) -> Output:
        key, kind = f"write.{name}", POINTS[name].quantity
        if point.positions and name != "valve":
            raise InputError(f"plant.{key} has positions, which is for valves. Remove it.")
        if point.in_hand and not point.readback:
            raise InputError(f"plant.{key} has in_hand but no readback of what is held. Add one.")
        convert, readback, in_hand = _conversion(key, point, kind), point.readback, point.in_hand
        if readback:
            readback = (
                readback if readback.unit else readback.filled(unit=point.unit, scale=point.scale)
            )
            readback = self._input(f"{key}.readback", name, readback, kind)
        if in_hand:
            in_hand = self._input(f"{key}.in_hand", name, in_hand, FLAG)

        def amount(word: str, default: float) -> float:
            given: Amount | None = getattr(point, word)
            if given is None:
                return default
            place = f"plant.{key}.{word}"
            if isinstance(given, str):
                value = quantity(given, kind.unit or "", place, difference=True)
            else:
                value = given * convert.scale
            if value < 0 or (value == 0 and word != "deadband"):
                raise InputError(f"{place} = {given!r} is too small. Write more than 0.")
            return value

        low, high = self.settings.limits.dp_kpa
        deadband, tolerance = {
            "dp": (max(0.25, (high - low) / 100), max(1.0, (high - low) / 50)),
            "valve": (0.01, 0.03),
        }.get(name, (0.1, 0.3))
        output = Output(
            name,
            point,
            self._places(key, name, point),
            convert,
            amount("deadband", deadband),
            amount("step", (point.scale or 0.0) * convert.scale),
            amount("tolerance", tolerance),
            point.confirm_s or _CONFIRM_S,
            readback,
            in_hand,
        )
        lowest, highest = bounds_of(name, self.settings.limits, self.site)
        if output.step and (output.step > highest - lowest + 1e-9).any():
            raise InputError(f"plant.{key}.step is wider than its limits. Widen those, or mend it.")
        return output

    def _places(self, key: str, name: str, point: Point) -> Places:
        return locate(point.at, name, self.site, f"plant.{key}.at", point.within)


def _conversion(key: str, point: Point, kind: Quantity) -> Conversion:
    return conversion(point.unit, kind.unit, f"plant.{key}.unit") if kind.unit else Conversion()

"""What the child steps: an FMU seen through its point map, or the twin itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from coldloop.config.points import SCOPE, Point, expand
from coldloop.config.simulated import FmuSettings
from coldloop.config.units import OWN_UNIT, Conversion, conversion
from coldloop.errors import InputError
from coldloop.plants.fmu.instance import Instance, Place
from coldloop.signals import Setpoints
from coldloop.site import ACTUATORS, SENSORS, Floats, Site
from coldloop.twin import Parameters, Twin

#: How several variables make one value for the site. The safe side wins where there is one.
_COMBINED: dict[str, Callable[[Floats], Any]] = {
    "fan_power": np.ndarray.sum,
    "pump_power": np.ndarray.sum,
    "wet_bulb": np.ndarray.mean,
    "tower_temperature": np.ndarray.mean,
    "dew_point": np.ndarray.max,
    "leak": lambda flags: np.sign(np.abs(flags)).max(),
    "enable": lambda flags: np.sign(np.abs(flags)).min(),
}


class Model(Protocol):
    def start(self, setpoints: Setpoints, power_w: Floats, wet_bulb_k: float) -> None: ...

    def step(
        self, setpoints: Setpoints, power_w: Floats, wet_bulb_k: float, dt_s: float
    ) -> None: ...

    def measure(self) -> dict[str, Any]:
        """Values in Coldloop's units, by their names in a point map."""

    def close(self) -> None: ...


class DirectTwin:
    def __init__(self, site: Site, parameters: Parameters) -> None:
        self._twin = Twin(site, parameters)

    def start(self, setpoints: Setpoints, power_w: Floats, wet_bulb_k: float) -> None:
        self._twin.settle(setpoints, power_w, wet_bulb_k)

    def step(self, setpoints: Setpoints, power_w: Floats, wet_bulb_k: float, dt_s: float) -> None:
        self._twin.step(setpoints, power_w, wet_bulb_k, dt_s)

    def measure(self) -> dict[str, Any]:
        outputs = self._twin.outputs()
        return {
            name: getattr(outputs, key) for name, key in SENSORS.items() if hasattr(outputs, key)
        }

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class _Bound:
    """Some points, resolved. The arrays run along `places`, and `slices` says whose is which."""

    places: list[Place]
    slices: dict[str, slice]
    scale: Floats
    offset: Floats


class MappedFmu:
    def __init__(self, plant: FmuSettings, site: Site, folder: Path) -> None:
        self._site, self._instance = site, Instance(plant.path, folder)
        driven = {name: point for name, point in plant.workload if point is not None}
        self._mistakes: list[str] = []
        self._read = self._bind({"read": plant.read.mapped()})
        self._written = self._bind({"write": plant.write.mapped(), "workload": driven})
        if self._mistakes:
            raise InputError("\n".join(self._mistakes))
        self._plausible = {
            name: point.plausible for name, point in plant.read.mapped().items() if point.plausible
        }
        self._set_parameters(plant.parameters)
        self._outputs = self._instance.port(self._read.places)
        self._inputs = self._instance.port(self._written.places)
        self._time_s = 0.0

    def _bind(self, tables: Mapping[str, Mapping[str, Point]]) -> _Bound:
        places: list[Place] = []
        units: list[Conversion] = []
        slices, writers = {}, dict[tuple[str, int, int], str]()
        for table, points in tables.items():
            for name, point in points.items():
                key = f"plant.{table}.{name}"
                try:
                    names = expand(point.at, name, self._site, f"{key}.at")
                    found = [self._instance.find(each, f"{key}.at") for each in names]
                    if table != "read":
                        _claim(found, f"{key}.at", writers)
                    units += _conversions(found, name, point, key)
                except InputError as error:
                    self._mistakes.append(str(error))
                    continue
                slices[name] = slice(len(places), len(places) + len(found))
                places += found
        scale, offset = np.array([(u.scale, u.offset) for u in units]).reshape(-1, 2).T.copy()
        return _Bound(places, slices, scale, offset)

    def _set_parameters(self, parameters: Mapping[str, float]) -> None:
        places = [self._instance.find(name, "plant.parameters") for name in parameters]
        for variable in (place.variable for place in places):
            if variable.start is None or variable.variability == "constant":
                raise InputError(
                    f"plant.parameters: the FMU does not let {variable.name!r} be set. "
                    "Name a parameter, or a variable with a start value."
                )
        self._instance.port(places).set(np.array(list(parameters.values()), dtype=float))

    def _write(self, setpoints: Setpoints, power_w: Floats, wet_bulb_k: float) -> None:
        given = {name: getattr(setpoints, field) for name, field in ACTUATORS.items()}
        given |= {"branch_power": power_w, "wet_bulb": wet_bulb_k}
        bound = self._written
        values = np.empty(len(bound.places))
        for name, where in bound.slices.items():
            values[where] = given[name]
        self._inputs.set((values - bound.offset) / bound.scale)

    def start(self, setpoints: Setpoints, power_w: Floats, wet_bulb_k: float) -> None:
        self._instance.initialise(lambda: self._write(setpoints, power_w, wet_bulb_k))

    def step(self, setpoints: Setpoints, power_w: Floats, wet_bulb_k: float, dt_s: float) -> None:
        self._write(setpoints, power_w, wet_bulb_k)
        self._instance.step(self._time_s, dt_s)
        self._time_s += dt_s

    def measure(self) -> dict[str, Any]:
        bound, raw = self._read, self._outputs.get()
        raw[np.isinf(raw)] = np.nan
        for name, (lowest, highest) in self._plausible.items():
            part = raw[bound.slices[name]]
            part[(part < lowest) | (part > highest)] = np.nan
        values = raw * bound.scale + bound.offset
        return {
            name: values[where] if name in SCOPE else _COMBINED[name](values[where])
            for name, where in bound.slices.items()
        }

    def close(self) -> None:
        self._instance.terminate()


def _claim(places: list[Place], key: str, writers: dict[tuple[str, int, int], str]) -> None:
    """Checks that each place can be written while the FMU runs, and by this point alone."""
    for place in places:
        variable = place.variable
        kind = variable.causality, variable.variability
        if variable.causality != "input" and kind != ("parameter", "tunable"):
            raise InputError(
                f"{key}: {variable.name!r} cannot be written, as its causality is "
                f"{variable.causality}. Name an input or a tunable parameter."
            )
        other = writers.setdefault((variable.type, variable.valueReference, place.offset), key)
        if other != key:
            raise InputError(f"{key}: {other} writes {variable.name!r} too. Give each its own.")


def _conversions(places: list[Place], name: str, point: Point, key: str) -> list[Conversion]:
    """From the map's unit, or else from the one that the FMU declares."""
    if name not in OWN_UNIT:
        return [Conversion()] * len(places)
    units = [point.unit or place.unit for place in places]
    key = f"{key}.unit" if point.unit else f"{key} has no unit, and the FMU's own unit"
    known = {unit: conversion(unit, OWN_UNIT[name], key) for unit in set(units)}
    return [known[unit] for unit in units]

"""Anybody's FMU, seen through its point map."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from fmpy.fmi1 import FMICallException

from coldloop import Floats, InputError, Setpoints, Site
from coldloop.config.points import Point, locate, point_name
from coldloop.config.units import Conversion, conversion
from coldloop.control.combining import Places, combine
from coldloop.points import ACTUATORS, POINTS
from coldloop_plugins.fmu.instance import Instance, Place
from coldloop_plugins.fmu.models import Load
from coldloop_plugins.fmu.settings import FmuSettings

#: A whole number of days, and no more than a weather file holds, as EnergyPlus demands.
_YEAR_S = 365 * 86_400.0
# A leak counts whether or not its unit runs.
_ALWAYS_COUNTED = "running", "leak", "cdu_leak"


@dataclass(frozen=True)
class _Bound:
    """Some points, resolved. The arrays run along `variables`, and `slices` says whose is which."""

    variables: list[Place]
    places: dict[str, Places]
    slices: dict[str, slice]
    scale: Floats
    offset: Floats


class MappedFmu:
    def __init__(self, plant: FmuSettings, site: Site, folder: Path) -> None:
        self._site, self._instance = site, Instance(plant.path, folder, plant.parameters)
        self._mistakes: list[str] = []
        self._read = self._bind({"read": plant.read.mapped()})
        self._written = self._bind({"write": plant.write.mapped(), "workload": plant.driven})
        if self._mistakes:
            raise InputError("\n".join(self._mistakes))
        points = plant.read.mapped().items()
        self._plausible = {point_name(n, p): p.plausible for n, p in points if p.plausible}
        self._ways = _ways(plant, self._instance.own_step_s)
        self._stop_s, self._fixed_s = next(self._ways)
        #: What it took to make the FMU run, beyond what the config says.
        self.note = ""
        self._time_s = self._owed_s = 0.0

    def _bind(self, tables: Mapping[str, Mapping[str, Point]]) -> _Bound:
        variables: list[Place] = []
        units: list[Conversion] = []
        located, slices, writers = {}, {}, dict[tuple[str, int, int], str]()
        for table, points in tables.items():
            for mapped, point in points.items():
                key, name = f"plant.{table}.{mapped}", point_name(mapped, point)
                try:
                    places = locate(point.at, name, self._site, f"{key}.at")
                    found = [self._instance.find(each, f"{key}.at") for each in places.at]
                    if table != "read":
                        _claim(found, f"{key}.at", writers)
                    units += _conversions(found, name, point, key)
                except InputError as error:
                    self._mistakes.append(str(error))
                    continue
                located[name] = places
                slices[name] = slice(len(variables), len(variables) + len(found))
                variables += found
        scale, offset = np.array([(u.scale, u.offset) for u in units]).reshape(-1, 2).T.copy()
        return _Bound(variables, located, slices, scale, offset)

    def _write(self, setpoints: Setpoints, load: Load) -> None:
        given = {name: getattr(setpoints, point.field) for name, point in ACTUATORS.items()}
        given |= load._asdict()
        bound = self._written
        values = np.empty(len(bound.variables))
        for name, where in bound.slices.items():
            owner = bound.places[name].owner
            values[where] = np.ravel(given[name])[owner]
            if name == "branch_power" and len(owner) > self._site.n_branches:
                values[where] /= np.bincount(owner)[owner]
        self._inputs.set((values - bound.offset) / bound.scale)

    def start(self, setpoints: Setpoints, load: Load) -> None:
        for name in self._written.slices.keys() & {"wet_bulb", "dry_bulb"}:
            if np.isnan(getattr(load, name)):
                raise InputError(
                    f"plant.workload.{name} is mapped, and the workload has none. "
                    f"Give it a column {name}_c, or set workload.weather."
                )
        self._first = setpoints, load
        self._try_each_way(self._begin)

    def _begin(self) -> None:
        self._instance.instantiate()
        self._outputs = self._instance.port(self._read.variables)
        self._inputs = self._instance.port(self._written.variables)
        self._instance.initialise(lambda: self._write(*self._first), self._stop_s)

    def _try_each_way(self, attempt: Callable[[], None]) -> None:
        """Few FMUs declare that they need a stop time or a fixed step. They refuse to start."""
        try:
            attempt()
        except FMICallException as refusal:
            for self._stop_s, self._fixed_s in self._ways:  # noqa: B020
                try:
                    self._begin()
                    if attempt != self._begin:
                        attempt()
                except FMICallException:
                    continue
                given = {"plant.stop_s": self._stop_s, "plant.fixed_step_s": self._fixed_s}
                self.note = " and ".join(f"{k} = {v:.0f}" for k, v in given.items() if v)
                return
            raise RuntimeError(
                f"{str(refusal).rstrip('.')}. If it needs a stop time or steps of one length, "
                "set plant.stop_s or plant.fixed_step_s"
            ) from None

    def step(self, setpoints: Setpoints, load: Load, dt_s: float) -> None:
        def advance() -> None:
            # A fixed step is taken when its time begins, so that a refusal shows at once.
            while self._owed_s > 1e-9:
                step_s = self._fixed_s or dt_s
                self._write(setpoints, load)
                self._instance.step(self._time_s, step_s)
                self._time_s, self._owed_s = self._time_s + step_s, self._owed_s - step_s

        self._owed_s += dt_s
        if self._time_s:
            advance()
        else:
            self._try_each_way(advance)

    def measure(self) -> dict[str, Any]:
        bound, raw = self._read, self._outputs.get()
        raw[np.isinf(raw)] = np.nan
        for name, (lowest, highest) in self._plausible.items():
            part = raw[bound.slices[name]]
            part[(part < lowest) | (part > highest)] = np.nan
        values = raw * bound.scale + bound.offset

        def combined(name: str, runs: Any = None) -> Floats:
            part, places, point = values[bound.slices[name]], bound.places[name], POINTS[name]
            part = part if point.quantity.unit else np.sign(np.abs(part))
            by_unit = runs is not None and places.unit is not None and name not in _ALWAYS_COUNTED
            return combine(part, places, point, self._site, runs[places.unit] if by_unit else None)

        runs = np.append(combined("running") != 0, True) if "running" in bound.slices else None
        return {name: combined(name, runs) for name in bound.slices}

    def close(self) -> None:
        self._instance.terminate()


def _ways(
    plant: FmuSettings, own_step_s: float | None
) -> Iterator[tuple[float | None, float | None]]:
    """Stop times and fixed steps to try, in order, starting with what the config says."""
    steps_s = [plant.fixed_step_s]
    if not plant.fixed_step_s:
        steps_s += [step_s for step_s in (own_step_s, plant.step_s) if step_s]
    stops_s = dict.fromkeys([plant.stop_s, plant.stop_s or _YEAR_S])
    return ((stop_s, step_s) for step_s in dict.fromkeys(steps_s) for stop_s in stops_s)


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
    own = POINTS[name].quantity.unit
    if own is None:
        return [Conversion()] * len(places)
    units = [point.unit or place.unit for place in places]
    key = f"{key}.unit" if point.unit else f"{key} has no unit, and the FMU's own unit"
    known = {unit: conversion(unit, own, key) for unit in set(units)}
    return [Conversion(known[u].scale * (point.scale or 1.0), known[u].offset) for u in units]

"""One FMI 2 or 3 co-simulation instance, whose variables are read and written as arrays."""

import ctypes
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import fmpy
import numpy as np
from fmpy import fmi2, fmi3
from numpy.typing import NDArray

from coldloop.errors import InputError, PlantError
from coldloop.site import Floats, Ints
from coldloop.text import did_you_mean, plain, some

MAX_UNPACKED_BYTES = 8 * 2**30
_SHORTLIST = 100
_MOST_ELEMENTS = 1_000_000


@dataclass(frozen=True, slots=True)
class Place:
    """A scalar variable, or one element of an FMI 3 array."""

    variable: Any
    offset: int

    @property
    def unit(self) -> str | None:
        """The unit that the FMU declares for it."""
        unit: str | None = self.variable.unit or getattr(self.variable.declaredType, "unit", None)
        return unit


@dataclass(frozen=True, slots=True)
class _Batch:
    """The places of one type, which one call moves."""

    get: Callable[[], int]
    set: Callable[[], int]
    buffer: NDArray[Any]
    in_buffer: Ints
    in_values: Ints


class Port:
    """Moves a fixed list of places, through buffers that are made once."""

    def __init__(self, batches: list[_Batch], size: int) -> None:
        self._batches, self._size = batches, size

    def get(self) -> Floats:
        values = np.empty(self._size)
        for batch in self._batches:
            batch.get()
            values[batch.in_values] = batch.buffer[batch.in_buffer]
        return values

    def set(self, values: Floats) -> None:
        for batch in self._batches:
            part = values[batch.in_values]
            batch.buffer[batch.in_buffer] = part if batch.buffer.dtype.kind == "f" else part.round()
            batch.set()


class Instance:
    """`instantiate` comes before `port`, and may come again, to start afresh."""

    def __init__(self, path: Path, folder: Path, parameters: Mapping[str, float]) -> None:
        self._path, self._folder = path, folder / "fmu"
        self._description = _unpack(path, self._folder)
        self._is_fmi3: bool = self._description.fmiVersion.startswith("3")
        self._fmu: Any = None
        self._index({})
        # A structural parameter may give an array its size, and so decide which names there are.
        self._structure = {
            place: value
            for name, value in parameters.items()
            if (place := self._places.get(name.replace(" ", "")))
            and place.variable.causality == "structuralParameter"
        }
        if self._structure:
            self._index({place.variable: value for place, value in self._structure.items()})
        given = {self.find(name, "plant.parameters"): value for name, value in parameters.items()}
        for variable in (place.variable for place in given):
            if variable.start is None or variable.variability == "constant":
                raise InputError(
                    f"plant.parameters: the FMU does not let {variable.name!r} be set. "
                    "Name a parameter, or a variable with a start value."
                )
        self._given = given

    @property
    def own_step_s(self) -> float | None:
        """The step that it declares, if any."""
        usual = getattr(self._description.defaultExperiment, "stepSize", None)
        step_s = usual or getattr(self._description.coSimulation, "fixedInternalStepSize", None)
        return float(step_s) if step_s else None

    def _index(self, sizes: Mapping[Any, float]) -> None:
        self._places: dict[str, Place] = {}
        for variable in self._description.modelVariables:
            if sizes and variable.shape:
                pairs = zip(variable.dimensions, variable.shape, strict=True)
                variable.shape = tuple(int(sizes.get(d.variable, size)) for d, size in pairs)
                if not all(
                    0 <= size <= _MOST_ELEMENTS
                    for size in (*variable.shape, math.prod(variable.shape))
                ):
                    raise InputError(
                        f"plant.parameters gives {variable.name!r} the size {variable.shape}. "
                        f"Write one from 0 to {_MOST_ELEMENTS:,}."
                    )
            # Tools differ on the space in `a[1, 2]`.
            name = variable.name.replace(" ", "")
            indices = itertools.product(*(range(1, size + 1) for size in variable.shape or ()))
            for offset, index in enumerate(indices):
                suffix = f"[{','.join(map(str, index))}]" if index else ""
                self._places[name + suffix] = Place(variable, offset)

    def instantiate(self) -> None:
        if self._fmu is not None:
            self._free()
        self._fmu = fmpy.instantiate_fmu(
            str(self._folder), self._description, "CoSimulation", require_functions=False
        )
        if self._structure:
            self._fmu.enterConfigurationMode()
            self._set(self._structure)
            self._fmu.exitConfigurationMode()
        self._set({p: value for p, value in self._given.items() if p not in self._structure})

    def _set(self, values: Mapping[Place, float]) -> None:
        self.port(list(values)).set(np.array(list(values.values()), dtype=float))

    def find(self, name: str, key: str) -> Place:
        """`key` is the part of the config that names it."""
        place = self._places.get(name.replace(" ", ""))
        if place is None:
            hint = did_you_mean(name[:500], self._nearest(name[:500]))
            hint = hint or f" Its variables are {some(self._places, 9)}."
            raise InputError(plain(f"{key}: {self._path.name} has no variable {name!r}.{hint}"))
        if place.variable.type in ("String", "Binary", "Clock"):
            raise InputError(f"{key}: {name!r} is a {place.variable.type}. Name a number instead.")
        return place

    def _nearest(self, name: str) -> list[str]:
        """A shortlist by shared letter triples. Comparing long names in full would take minutes."""
        triples = {name[start : start + 3].lower() for start in range(len(name))}

        def distance(known: str) -> tuple[int, int]:
            return -sum(map(known.lower().__contains__, triples)), abs(len(known) - len(name))

        return sorted(self._places, key=distance)[:_SHORTLIST]

    def port(self, places: Sequence[Place]) -> Port:
        by_type: dict[str, list[int]] = {}
        enumeration = "Int64" if self._is_fmi3 else "Integer"
        for position, place in enumerate(places):
            kind = place.variable.type.replace("Enumeration", enumeration)
            by_type.setdefault(kind, []).append(position)
        return Port([self._batch(*each, places) for each in by_type.items()], len(places))

    def _batch(self, kind: str, positions: list[int], places: Sequence[Place]) -> _Batch:
        first: dict[int, int] = {}
        starts: list[float] = []
        for position in positions:
            variable = places[position].variable
            if variable.valueReference not in first:
                first[variable.valueReference] = len(starts)
                starts += self._starts(variable)
        module, prefix = (fmi3, "fmi3") if self._is_fmi3 else (fmi2, "fmi2")
        buffer = (getattr(module, prefix + kind) * len(starts))()
        view = np.ctypeslib.as_array(buffer)
        view[:] = starts
        arguments = [self._fmu.component, (ctypes.c_uint * len(first))(*first), len(first), buffer]
        arguments += [len(starts)] * self._is_fmi3
        chosen = (places[position] for position in positions)
        return _Batch(
            partial(getattr(self._fmu, f"{prefix}Get{kind}"), *arguments),
            partial(getattr(self._fmu, f"{prefix}Set{kind}"), *arguments),
            view,
            np.array([first[place.variable.valueReference] + place.offset for place in chosen]),
            np.array(positions),
        )

    def _starts(self, variable: Any) -> list[float]:
        """An array is written whole, so the elements that a port leaves out keep these."""
        size = math.prod(variable.shape or ())
        if size == 1:
            return [0.0]
        words = (variable.start or "0").replace("true", "1").replace("false", "0").split()
        values = np.resize(np.array(words, dtype=float), size)
        for place, value in self._given.items():
            if place.variable is variable:
                values[place.offset] = value
        return list(values if variable.type.startswith("Float") else values.round())

    def initialise(self, set_inputs: Callable[[], None], stop_s: float | None = None) -> None:
        """An FMU may refuse to go past a stop time, so it gets none unless it needs one."""
        if self._is_fmi3:
            self._fmu.enterInitializationMode(stopTime=stop_s)
        else:
            self._fmu.setupExperiment(startTime=0.0, stopTime=stop_s)
            self._fmu.enterInitializationMode()
        set_inputs()
        self._fmu.exitInitializationMode()

    def step(self, time_s: float, dt_s: float) -> None:
        result = self._fmu.doStep(time_s, dt_s)
        if self._is_fmi3 and result[1]:
            raise PlantError("it asked for the simulation to end")

    def terminate(self) -> None:
        self._fmu.terminate()
        self._free()

    def _free(self) -> None:
        # The library stays loaded: unloading one that embeds Python can crash.
        getattr(self._fmu, "fmi3FreeInstance" if self._is_fmi3 else "fmi2FreeInstance")(
            self._fmu.component
        )


def _unpack(path: Path, folder: Path) -> Any:
    """Extracts the FMU, and returns its model description."""
    where = f"plant.path: {path}"
    try:
        with ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise BadZipFile(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GB")
        description = fmpy.read_model_description(path, validate=False)
        platforms = fmpy.supported_platforms(path)
    except OSError as error:
        raise InputError(f"{where}: {error.strerror or error}. Name an .fmu file.") from None
    except Exception as error:  # FMPy raises plain Exceptions, and lets its parsers' through.
        raise InputError(
            f"{where} is not an FMU ({plain(str(error), 300)}). Export it again. If it is a few "
            "lines of text from a Git repository, fetch the real file with `git lfs pull`."
        ) from None
    if description.fmiVersion.startswith("1") or description.coSimulation is None:
        raise InputError(f"{where} is not for FMI 2 or 3 co-simulation. Export it as that.")
    fmpy.extract(path, folder)
    here = fmpy.platform_tuple if description.fmiVersion.startswith("3") else fmpy.platform
    if not (folder / "binaries" / here).is_dir():
        raise InputError(
            f"{where} has no binary for {here}. It has: {some(platforms) or 'none'}. "
            "Export it for this platform, or build its sources with `fmpy compile`."
        )
    return description

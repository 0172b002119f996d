"""What the child steps: the twin itself, the twin in its FMU, or anybody's FMU."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from coldloop import Floats, InputError, Setpoints
from coldloop.model import Hall, Twin
from coldloop.points import SENSORS
from coldloop_plugins.fmu.instance import Instance
from coldloop_plugins.fmu.twin_fmu import twin_fmu
from coldloop_plugins.fmu.twin_slave import FACTOR, variables


class Load(NamedTuple):
    """What the workload drives, named as the points are."""

    branch_power: Floats
    wet_bulb: float
    dry_bulb: float


class Model(Protocol):
    def start(self, setpoints: Setpoints, load: Load) -> None: ...

    def step(self, setpoints: Setpoints, load: Load, dt_s: float) -> None: ...

    def measure(self) -> dict[str, Any]:
        """Values in Coldloop's units, by their names in the table of points."""

    def close(self) -> None: ...


class DirectTwin:
    def __init__(self, hall: Hall, mismatch: Mapping[str, float]) -> None:
        self._twin = Twin(hall.site, hall.scaled(mismatch))

    def start(self, setpoints: Setpoints, load: Load) -> None:
        self._twin.settle(setpoints, *load[:2], dry_bulb_k=load.dry_bulb)

    def step(self, setpoints: Setpoints, load: Load, dt_s: float) -> None:
        self._twin.step(setpoints, *load[:2], dt_s, dry_bulb_k=load.dry_bulb)

    def measure(self) -> dict[str, Any]:
        return self._twin.outputs().by_point(self._twin.site)

    def close(self) -> None:
        pass


class TwinInFmu:
    def __init__(self, hall: Hall, mismatch: Mapping[str, float], folder: Path) -> None:
        hall.scaled(mismatch)  # A wrong name is the user's mistake, and is told as such.
        names = variables(hall.site)
        try:
            factors = {FACTOR + name: factor for name, factor in mismatch.items()}
            self._instance = instance = Instance(twin_fmu(hall), folder, factors)
        except InputError as error:  # Such as no binary for this platform.
            raise RuntimeError(str(error)) from None
        instance.instantiate()
        self._inputs, self._outputs = (
            instance.port([instance.find(n, "") for each in names[kind].values() for n in each])
            for kind in ("input", "output")
        )
        self._points = [name for name, point in SENSORS.items() if point.field in names["output"]]
        self._ends = np.cumsum([len(each) for each in names["output"].values()])[:-1]
        self._time_s = 0.0

    def _write(self, setpoints: Setpoints, load: Load) -> None:
        self._inputs.set(np.concatenate((*setpoints.arrays(), *load), None))

    def start(self, setpoints: Setpoints, load: Load) -> None:
        self._instance.initialise(lambda: self._write(setpoints, load))

    def step(self, setpoints: Setpoints, load: Load, dt_s: float) -> None:
        self._write(setpoints, load)
        self._instance.step(self._time_s, dt_s)
        self._time_s += dt_s

    def measure(self) -> dict[str, Any]:
        return dict(zip(self._points, np.split(self._outputs.get(), self._ends), strict=True))

    def close(self) -> None:
        self._instance.terminate()

"""The child process of a simulated plant. It owns the model and the workload.

It answers its first message with `setpoints` and `values`, and each `(periods, setpoints)` with
`reached` and `values`. `refused` tells of bad input, and `failed` of anything else.
"""

import math
import time
from collections import deque
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from coldloop.child import Parent
from coldloop.config.rules import Limits
from coldloop.config.simulated import FmuSettings, TwinSettings, WorkloadSettings
from coldloop.errors import InputError
from coldloop.plants.fmu.layout import sensor_slices
from coldloop.plants.fmu.models import DirectTwin, MappedFmu, Model
from coldloop.signals import Setpoints
from coldloop.site import Floats, Site
from coldloop.twin import Parameters
from coldloop.twin.fmu import as_plant
from coldloop.twin.workload import open_workload

_NOISY = ("branch_temperature", "supply_temperature", "tower_temperature")
#: A model that is catching up reports this often, so that it is not taken to have hung.
_REPORT_S = 1.0


class Simulation:
    def __init__(
        self,
        plant: dict[str, Any],
        workload: WorkloadSettings,
        site: Site,
        limits: Limits,
        period_s: float,
        folder: Path | None,
    ) -> None:
        """Without a folder to unpack its FMU in, the twin is stepped directly."""
        self._site, self._period_s = site, period_s
        self._slices = sensor_slices(site)
        self._random = np.random.default_rng(workload.seed)
        self._noise_k = delay_s = settle_s = 0.0
        self.model: Model
        if plant["kind"] == "twin":
            twin = TwinSettings.model_validate(plant)
            self._noise_k, delay_s = twin.noise_k, twin.delay_s
            self._workload = open_workload(workload, site)
            parameters = Parameters().scaled(twin.mismatch)
            if folder is None:
                self.model = DirectTwin(site, parameters)
            else:
                self.model = _twin_in_fmu(site, parameters, folder)
        else:
            assert folder is not None
            fmu = FmuSettings.model_validate(plant)
            settle_s = fmu.settle_s
            self._workload = open_workload(workload, site, fmu.cabinets)
            self.model = MappedFmu(fmu, site, folder)
        self._steps = math.ceil(period_s / plant["step_s"] - 1e-9)
        self._dt_s = period_s / self._steps
        self._delayed: deque[Floats] = deque(maxlen=1 + math.ceil(delay_s / period_s - 1e-9))
        self.reached = 0

        self._load = self._workload.at(0.0)
        # The limits may be all that an FMU bears.
        self.first_setpoints = Setpoints.resting(site, self._load[1]).within(limits)
        self.model.start(self.first_setpoints, *self._load)
        for _ in range(math.ceil(settle_s / self._dt_s)):
            self.model.step(self.first_setpoints, *self._load, self._dt_s)
        self._measure()

    @property
    def values(self) -> Floats:
        return self._delayed[0]

    def advance(self, periods: int, packed: bytes) -> None:
        """Runs towards that many periods from the start, and by one at least."""
        flat, cdus = np.frombuffer(packed), self._site.n_cdus
        setpoints = Setpoints(flat[:cdus], flat[cdus : 2 * cdus], flat[2 * cdus : -1], flat[-1])
        report_s = time.monotonic() + _REPORT_S
        while True:
            for step in range(1, self._steps + 1):
                self.model.step(setpoints, *self._load, self._dt_s)
                self._load = self._workload.at(self.reached * self._period_s + step * self._dt_s)
            self.reached += 1
            self._measure()
            if self.reached >= periods or time.monotonic() > report_s:
                return

    def _measure(self) -> None:
        slices = self._slices
        values = np.full(max(where.stop for where in slices.values()), np.nan)
        # The workload stands in for a meter that the model lacks, where it drives the model.
        driven = zip(("branch_power", "wet_bulb"), self._load, strict=True)
        measured = {name: value for name, value in driven if name in self._site.sensors}
        for name, value in (measured | self.model.measure()).items():
            values[slices[name]] = value
        if self._noise_k:
            for part in (values[slices[name]] for name in _NOISY):
                part += self._random.normal(0.0, self._noise_k, len(part))
        self._delayed.append(values)


def _twin_in_fmu(site: Site, parameters: Parameters, folder: Path) -> MappedFmu:
    try:
        return MappedFmu(as_plant(site, parameters), site, folder)
    except InputError as error:  # Such as no binary for this platform: not the user's mistake.
        raise RuntimeError(str(error)) from None


def main() -> None:
    parent = Parent()
    try:
        simulation = Simulation(**parent.receive())
        parent.send({"setpoints": astuple(simulation.first_setpoints), "values": simulation.values})
        while request := parent.receive():
            simulation.advance(*request)
            parent.send({"reached": simulation.reached, "values": simulation.values})
        simulation.model.close()
        parent.send({})
    except InputError as error:
        parent.send({"refused": str(error)})
    except Exception as error:
        parent.send({"failed": str(error) or type(error).__name__})
    # The parent ends this process. An FMU that embeds Python can crash in an ordinary exit.
    while True:
        parent.receive()


if __name__ == "__main__":
    main()

"""The child process of a simulated plant. It owns the model and the workload."""

import math
import time
from collections import deque

import numpy as np

from coldloop import Floats, InputError, Setpoints
from coldloop.child import Parent
from coldloop.model import Origin, hall_for
from coldloop.model.workload import open_workload
from coldloop_plugins.fmu.mapped import MappedFmu
from coldloop_plugins.fmu.messages import (
    Advance,
    Failed,
    Measured,
    Start,
    Stop,
    packed,
    sensor_slices,
    unpacked,
)
from coldloop_plugins.fmu.models import DirectTwin, Load, Model, TwinInFmu
from coldloop_plugins.fmu.settings import FmuSettings, TwinSettings

_NOISY = ("branch_temperature", "supply_temperature", "tower_temperature")
#: A model that is catching up reports this often, so that it is not taken to have hung.
_REPORT_S = 1.0
#: In an N+1 group of the twin, the spare is another unit after this long.
_ROTATION_S = 86_400.0


class Simulation:
    def __init__(self, start: Start) -> None:
        site, tables, folder = start.site, start.tables, start.folder
        self._site, self._period_s, self._slices = site, start.period_s, sensor_slices(site)
        self._random = np.random.default_rng(tables["workload"].seed)
        self._noise_k = delay_s = settle_s = 0.0
        self.model: Model
        hall, zone = hall_for(site, tables["model"], tables["limits"]), tables["site"].zone
        if start.plant["kind"] == "twin":
            twin = TwinSettings.model_validate(start.plant)
            self._noise_k, delay_s = twin.noise_k, twin.delay_s
            self._workload = open_workload(tables["workload"], site, hall=hall, zone=zone)
            if folder is None:
                self.model = DirectTwin(hall, twin.mismatch)
            else:
                self.model = TwinInFmu(hall, twin.mismatch, folder)
        else:
            assert folder is not None
            fmu = FmuSettings.model_validate(start.plant)
            settle_s = fmu.settle_s
            self._workload = open_workload(
                tables["workload"], site, fmu.cabinets, hall=hall, zone=zone
            )
            self.model = MappedFmu(fmu, site, folder)
        self._steps = math.ceil(start.period_s / start.plant["step_s"] - 1e-9)
        self._dt_s = start.period_s / self._steps
        late = math.ceil(delay_s / start.period_s - 1e-9)
        self._delayed: deque[Floats] = deque(maxlen=1 + late)
        self._reached = 0

        self._load = self._load_at(0.0)
        air_k = float(np.fmin(self._load.wet_bulb, self._load.dry_bulb))
        # The limits may be all that an FMU bears.
        usual = Setpoints.starting(site, tables["limits"], air_k)
        if hall.origin is not Origin.FRONTIER or start.plant["kind"] == "twin":
            usual = hall.starting(tables["limits"], air_k)
        self.first_setpoints = usual
        self.model.start(usual, self._load)
        for _ in range(math.ceil(settle_s / self._dt_s)):
            self.model.step(usual, self._load, self._dt_s)
        self._measure()

    def _load_at(self, time_s: float) -> Load:
        return Load(*self._workload.at(time_s), float(self._workload.dry_bulb_k(time_s)))

    def measured(self, setpoints: bytes = b"") -> Measured:
        return Measured(self._reached, self._delayed[0], setpoints, getattr(self.model, "note", ""))

    def advance(self, request: Advance) -> None:
        setpoints = unpacked(request.setpoints, self._site)
        report_s = time.monotonic() + _REPORT_S
        while True:
            for step in range(1, self._steps + 1):
                self.model.step(setpoints, self._load, self._dt_s)
                self._load = self._load_at(self._reached * self._period_s + step * self._dt_s)
            self._reached += 1
            self._measure()
            if self._reached >= request.periods or time.monotonic() > report_s:
                return

    def _measure(self) -> None:
        slices = self._slices
        values = np.full(max(where.stop for where in slices.values()), np.nan)
        # The workload stands in for a meter that the model lacks, where it drives the model.
        measured = self._load._asdict() | (
            {"running": self._running()} if "running" in slices else {}
        )
        measured |= self.model.measure()
        for name in measured.keys() & slices.keys():
            values[slices[name]] = measured[name]
        if self._noise_k:
            for part in (values[slices[name]] for name in _NOISY if name in slices):
                part += self._random.normal(0.0, self._noise_k, len(part))
        self._delayed.append(values)

    def _running(self) -> Floats:
        """All but one unit of each group."""
        cdus, turn = self._site.cdu_of_unit, self._reached * self._period_s // _ROTATION_S
        size, place = np.bincount(cdus)[cdus], np.arange(len(cdus)) - cdus.searchsorted(cdus)
        return np.where((size > 1) & ((place + 1 - turn) % size == 0), 0.0, 1.0)


def _serve(parent: Parent) -> None:
    simulation = Simulation(parent.receive())
    parent.send(simulation.measured(packed(simulation.first_setpoints)))
    while isinstance(request := parent.receive(), Advance):
        simulation.advance(request)
        parent.send(simulation.measured())
    simulation.model.close()
    parent.send(Stop())


def main() -> None:
    with Parent() as parent:
        try:
            _serve(parent)
        except InputError:
            raise
        except Exception as error:
            parent.send(Failed(str(error) or type(error).__name__))


if __name__ == "__main__":
    main()

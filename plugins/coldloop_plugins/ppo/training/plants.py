"""The plants to train on: a batch of twins, or the user's FMU as the daemon itself runs it."""

import asyncio
from dataclasses import replace

import numpy as np

from coldloop.config.settings import Settings
from coldloop.control.record import BASELINE, Offer, Rules
from coldloop.control.sensing import sense, sensor_alarm
from coldloop.control.step import observe, step
from coldloop.errors import PlantError
from coldloop.plants.base import Link
from coldloop.points import SENSORS
from coldloop.signals import Command, Setpoints
from coldloop_plugins.fmu.plant import SimulatedPlant
from coldloop_plugins.fmu.settings import FmuSettings
from coldloop_plugins.ppo.training.hall import STEP_S, Plants, Readings
from coldloop_plugins.ppo.training.loads import Loads
from coldloop_plugins.ppo.training.twins import Twins

_FIELDS = [point.field for point in SENSORS.values()]


def on_fmu(settings: Settings) -> bool:
    """A fitted model is far quicker than its FMU."""
    return isinstance(settings.plant, FmuSettings) and settings.model.path is None


def open_plants(
    settings: Settings,
    scenarios: int = 1,
    copies: int = 1,
    varied: bool = False,
    loads: Loads | None = None,
) -> Plants:
    return Fmu(settings) if on_fmu(settings) else Twins(settings, scenarios, copies, varied, loads)


class Fmu:
    """One instance, in a child process that starts afresh with each episode."""

    count = copies = 1

    def __init__(self, settings: Settings) -> None:
        loop = settings.loop.model_copy(update={"period_s": STEP_S})
        self._settings = settings.model_copy(update={"loop": loop})
        self._link = Link.without_loop()
        self._runner = asyncio.Runner()
        self._plant: SimulatedPlant | None = None

    def reset(self, random: np.random.Generator, steps: int) -> Setpoints:
        self._stop()
        settings = self._settings
        workload = settings.workload.model_copy(update={"seed": int(random.integers(2**62))})
        self._plant = SimulatedPlant(settings.model_copy(update={"workload": workload}), self._link)
        self._runner.run(self._plant.start())
        self._time_s = 0.0
        self._reading = self._runner.run(self._plant.read(self._time_s))
        rules = Rules(settings.layout, settings.limits, settings.objective, STEP_S)
        # A plant takes its commands in a tick's record, so this one is the envelope for them all.
        sensed = observe(self._reading, None, rules, 0, self._time_s)
        self._record = step(sensed, Offer(controller=BASELINE), time=0.0)
        return Setpoints(*(np.asarray(each)[None] for each in self._record.previous.arrays()))

    def step(self, command: Setpoints) -> None:
        assert self._plant is not None
        sent = Command(*(each[0] for each in command.arrays()))
        self._plant.send(replace(self._record, time_s=self._time_s, command=sent))
        self._time_s += STEP_S
        self._reading = self._runner.run(self._plant.read(self._time_s))

    def read(self) -> tuple[Readings, Readings]:
        reading = sense(self._reading)
        for alarm in sensor_alarm(self._settings.layout, reading):
            raise PlantError(
                f"The FMU cannot be trained on, {self._time_s:g} s into an episode. {alarm.text} "
                "Check the units in plant.read, raise plant.settle_s, or narrow [limits]."
            )
        readings = {name: np.asarray(getattr(reading, name))[None] for name in _FIELDS}
        readings["cooling_power_w"] = np.array([reading.cooling_power_w(self._settings.layout)])
        return readings, readings

    def close(self) -> None:
        self._stop()
        self._runner.close()

    def _stop(self) -> None:
        if self._plant is not None:
            self._runner.run(self._plant.close())
            self._plant = None

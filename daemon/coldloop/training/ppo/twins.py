"""A batch of twins, each with its workload and, if asked, its own mismatch, noise and delay."""

import math
from collections import deque

import numpy as np

from coldloop.config.settings import Settings
from coldloop.config.simulated import TwinSettings
from coldloop.signals import Setpoints
from coldloop.site import Floats
from coldloop.training.ppo.hall import STEP_S, Readings
from coldloop.twin import Parameters, Twin
from coldloop.twin.workload import open_workload

#: How far each group of parameters strays either way in a varied plant.
_MISMATCH = {"exchanger": 0.3, "tower": 0.3, "lags": 0.3, "flow": 0.2, "fans": 0.1}
_MOST_NOISE_K = 0.2
_MOST_DELAY_STEPS = 3
_NOISY = ("branch_temperature_k", "supply_temperature_k", "tower_temperature_k")


class Twins:
    """Each scenario is run in `copies` neighbouring halls, which only their commands set apart."""

    def __init__(
        self, settings: Settings, scenarios: int = 1, copies: int = 1, varied: bool = False
    ) -> None:
        assert isinstance(settings.plant, TwinSettings)
        self._settings, self._plant = settings, settings.plant
        self._scenarios, self.copies, self._varied = scenarios, copies, varied
        self.count = scenarios * copies
        self._parameters = Parameters().scaled(self._plant.mismatch)
        self._twin = Twin(settings.layout, self._parameters, (self.count,))

    def reset(self, random: np.random.Generator, steps: int) -> Setpoints:
        self._random, self._step = random, 0
        self._power_w, self._wet_bulb_k = self._workloads(steps)
        site, limits = self._settings.layout, self._settings.limits
        start = Setpoints.resting(site, self._wet_bulb_k[0].repeat(self.copies))
        supply_k, dp_kpa, valves, tower_k = start.arrays()
        self._noise_k = np.full(self.count, self._plant.noise_k)
        self._delay = np.full(self.count, math.ceil(self._plant.delay_s / STEP_S))
        if self._varied:
            factors = {name: 1 + most * self._draw(-1, 1) for name, most in _MISMATCH.items()}
            # The twin's pumps take a quarter of an hour to answer, and most real ones far less.
            factors["pump_lag_s"] = 0.1 ** self._draw(0, 1)
            self._twin.parameters = self._parameters.scaled(factors)
            self._noise_k += _MOST_NOISE_K * self._draw(0, 1) ** 2
            self._delay += ((_MOST_DELAY_STEPS + 1) * self._draw(0, 1) ** 2).astype(int)
            # The pumps take most of an episode to cross their range, so they start all over it.
            dp_kpa = np.tile(self._draw(*limits.dp_kpa)[:, None], site.n_cdus)
            tower_k = tower_k + self._draw(-2, 4)
        start = Setpoints(supply_k, dp_kpa, valves, tower_k).within(limits)
        self._twin.settle(start, *self._load())
        self._past: deque[Readings] = deque(maxlen=int(self._delay.max()) + 1)
        return start

    def step(self, command: Setpoints) -> None:
        self._twin.step(command, *self._load(), STEP_S)
        self._step += 1

    def read(self) -> tuple[Readings, Readings]:
        outputs, (power_w, wet_bulb_k) = self._twin.outputs(), self._load()
        true = {name: getattr(outputs, name) for name in (*_NOISY, "fan_power_w", "pump_power_w")}
        true |= {"branch_power_w": power_w, "wet_bulb_k": wet_bulb_k}
        true["dp_kpa"] = self._twin.state.dp_kpa
        self._past.appendleft(true)
        late = np.minimum(self._delay, len(self._past) - 1), np.arange(self.count)
        seen = {name: np.stack([then[name] for then in self._past])[late] for name in true}
        for name in _NOISY:
            noise = self._random.standard_normal((self._scenarios, *seen[name].shape[1:]))
            seen[name] += (noise.repeat(self.copies, axis=0).T * self._noise_k).T
        return true, seen

    def close(self) -> None:
        pass

    def _draw(self, low: float, high: float) -> Floats:
        return self._random.uniform(low, high, self._scenarios).repeat(self.copies)

    def _load(self) -> tuple[Floats, Floats]:
        power_w, wet_bulb_k = self._power_w[self._step], self._wet_bulb_k[self._step]
        return power_w.repeat(self.copies, axis=0), wet_bulb_k.repeat(self.copies)

    def _workloads(self, steps: int) -> tuple[Floats, Floats]:
        """Arrays of [steps, scenarios, branches] and [steps, scenarios]."""
        times_s, sampled = STEP_S * np.arange(steps + 1), []
        table, site = self._settings.workload, self._settings.layout
        recorded = open_workload(table, site) if table.path else None
        for seed in self._random.integers(2**62, size=self._scenarios).tolist():
            workload = recorded or open_workload(table.model_copy(update={"seed": seed}), site)
            # A file is played from its start. A seed's first hours all change load at one moment.
            sampled.append(workload.sample(times_s + (0 if recorded else seed % 86_400)))
        power_w, wet_bulb_k = zip(*sampled, strict=True)
        return np.stack(power_w, axis=1), np.stack(wet_bulb_k, axis=1)

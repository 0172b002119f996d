"""A batch of the site's model, each with its loads and, if asked, its own errors and delay."""

import math
from collections import deque
from dataclasses import fields

import numpy as np

from coldloop import Floats, Setpoints
from coldloop.config.settings import Settings
from coldloop.model import Hall, Origin, Twin, hall_of
from coldloop.points import SENSORS
from coldloop_plugins.fmu.settings import TwinSettings
from coldloop_plugins.ppo.contract import INPUTS
from coldloop_plugins.ppo.training.hall import STEP_S, Readings
from coldloop_plugins.ppo.training.loads import Loads, of_workload

#: How far each group of Frontier's numbers strays either way. Its policies are shipped, and meet
#: other halls than the one that its uncertainty describes.
_MISMATCH = {"exchanger": 0.3, "tower": 0.3, "lags": 0.3, "flow": 0.2, "fans": 0.1}
_MOST_NOISE_K = 0.2
_MOST_DELAY_STEPS = 3
_NOISY = ("branch_temperature_k", "supply_temperature_k", "tower_temperature_k")
_SEEN = [SENSORS[each.sensor].field for each in INPUTS.values() if each.sensor]


class Twins:
    """Each scenario is run in `copies` neighbouring halls, which only their commands set apart."""

    def __init__(
        self,
        settings: Settings,
        scenarios: int = 1,
        copies: int = 1,
        varied: bool = False,
        loads: Loads | None = None,
    ) -> None:
        plant = settings.plant
        self._plant = plant if isinstance(plant, TwinSettings) else TwinSettings()
        self._limits, self._loads = settings.limits, loads or of_workload(settings, anywhere=False)
        self._scenarios, self.copies, self._varied = scenarios, copies, varied
        self.count = scenarios * copies
        self._hall = hall_of(settings).scaled(self._plant.mismatch)
        self._twin = Twin(settings.layout, self._hall, (self.count,))

    def reset(self, random: np.random.Generator, steps: int) -> Setpoints:
        self._random, self._step = random, 0
        seeds = random.integers(2**62, size=self._scenarios).tolist()
        times_s = STEP_S * np.arange(steps + 1, dtype=np.float64)
        played = (self._loads(seed, times_s) for seed in seeds)
        self._played = [np.stack(each, axis=1) for each in zip(*played, strict=True)]
        power_w, wet_bulb_k, dry_bulb_k = self._load()
        supply_k, dp_kpa, valves, tower_k = self._hall.starting(self._limits, wet_bulb_k).arrays()
        self._noise_k = np.full(self.count, self._plant.noise_k)
        self._delay = np.full(self.count, math.ceil(self._plant.delay_s / STEP_S))
        if self._varied:
            self._twin.parameters = self._plausible()
            self._noise_k += _MOST_NOISE_K * self._draw(0, 1) ** 2
            self._delay += ((_MOST_DELAY_STEPS + 1) * self._draw(0, 1) ** 2).astype(int)
            # Slow pumps take most of an episode to cross their range, so they start all over it.
            low_kpa, high_kpa = self._limits.of(self._hall.site).dp_kpa
            dp_kpa = low_kpa + (high_kpa - low_kpa) * self._draw(0, 1)[:, None]
            tower_k = (tower_k + self._draw(-2, 4)).clip(*self._limits.tower_k)
        start = Setpoints(supply_k, dp_kpa, valves, tower_k)
        self._twin.settle(start, power_w, wet_bulb_k, dry_bulb_k=dry_bulb_k)
        self._past: deque[Readings] = deque(maxlen=int(self._delay.max()) + 1)
        return start

    def step(self, command: Setpoints) -> None:
        power_w, wet_bulb_k, dry_bulb_k = self._load()
        self._outputs = self._twin.step(command, power_w, wet_bulb_k, STEP_S, dry_bulb_k=dry_bulb_k)
        self._step += 1

    def read(self) -> tuple[Readings, Readings]:
        outputs = self._outputs if self._step else self._twin.outputs()
        true = {field.name: getattr(outputs, field.name) for field in fields(outputs)}
        true |= zip(("branch_power_w", "wet_bulb_k", "dry_bulb_k"), self._load(), strict=True)
        self._past.appendleft(true)
        late = np.minimum(self._delay, len(self._past) - 1), np.arange(self.count)
        seen = {name: np.stack([then[name] for then in self._past])[late] for name in _SEEN}
        for name in _NOISY:
            noise = self._random.standard_normal((self._scenarios, *seen[name].shape[1:]))
            seen[name] += (noise.repeat(self.copies, axis=0).T * self._noise_k).T
        return true, seen

    def close(self) -> None:
        pass

    def _plausible(self) -> Hall:
        if self._hall.origin is not Origin.FRONTIER:
            drawn = self._hall.draw(self._random, self._scenarios)
            return drawn.take(np.arange(self._scenarios).repeat(self.copies))
        factors = {name: 1 + most * self._draw(-1, 1) for name, most in _MISMATCH.items()}
        # Frontier's pumps take a quarter of an hour to answer, and most others far less.
        return self._hall.scaled(factors | {"pump_lag_s": 0.1 ** self._draw(0, 1)})

    def _draw(self, low: float, high: float) -> Floats:
        return self._random.uniform(low, high, self._scenarios).repeat(self.copies)

    def _load(self) -> list[Floats]:
        power_w, wet_bulb_k, dry_bulb_k = (
            each[self._step].repeat(self.copies, axis=0) for each in self._played
        )
        # A site may have a sensor for the bulb that its loads leave out.
        apart_k = self._hall.wet_depression_k
        wet_bulb_k = np.where(np.isnan(wet_bulb_k), dry_bulb_k - apart_k, wet_bulb_k)
        return [
            power_w,
            wet_bulb_k,
            np.where(np.isnan(dry_bulb_k), wet_bulb_k + apart_k, dry_bulb_k),
        ]

"""Simulated halls behind the guard that serves, seen through the inputs that a policy is given."""

from typing import Any, Protocol

import numpy as np

from coldloop.config.settings import Settings
from coldloop.control.guard import guard
from coldloop.control.sensing import smooth
from coldloop.model import hall_of
from coldloop.points import ACTUATORS, SENSORS
from coldloop.signals import Observation, Setpoints
from coldloop.site import Floats
from coldloop_plugins.ppo.contract import INPUTS, Grid, Sight, Size, Sizes, Tensors

STEP_S = 15.0

#: Arrays by their names in a Reading, with a leading axis of halls.
Readings = dict[str, Floats]


class Plants(Protocol):
    count: int
    #: So many neighbouring halls share a scenario.
    copies: int

    def reset(self, random: np.random.Generator, steps: int) -> Setpoints:
        """Begins an episode of at most `steps`, and returns the setpoints in force."""

    def step(self, command: Setpoints) -> None: ...

    def read(self) -> tuple[Readings, Readings]:
        """What is true, and what the sensors say. It is called once after each reset or step."""

    def close(self) -> None: ...


class Halls:
    """`true` and `seen` are the readings after the last step, and `command` is what was sent."""

    def __init__(self, settings: Settings, plants: Plants, sizes: Sizes | None = None) -> None:
        self.model, self._sizes = hall_of(settings), sizes or {}
        self.site, self.limits, self.plants = settings.layout, settings.limits, plants
        self.grid, self.kind = Grid(self.site), settings.objective.kind
        self.objective, sensors = settings.objective, {None, *self.site.sensors}
        lacking = Size.model_fields.keys() - self._sizes.keys()
        #: The inputs of the policy contract that this site can give.
        self.offered = [
            n for n, each in INPUTS.items() if each.sensor in sensors and n not in lacking
        ]
        #: Each hall's own, so that training can vary them.
        self.target_k = np.full(plants.count, settings.objective.target_k)
        self.ceiling_k = np.full(plants.count, settings.objective.ceiling_k)

    def reset(self, random: np.random.Generator, steps: int) -> None:
        self.command = self.previous = self.plants.reset(random, steps)
        self.tripped = np.zeros(self.command.valves.shape, dtype=bool)
        self.limited: tuple[str, ...] = ()
        self._smoothed_k = np.full(self.tripped.shape, np.nan)
        self._read()

    def step(self, asked: Setpoints) -> None:
        """An actuator that the site lacks stays as it is, whatever is asked."""
        offered = {
            point.field: getattr(
                asked if name in self.site.actuators else self.command, point.field
            )
            for name, point in ACTUATORS.items()
        }
        verdict = guard(
            self.site,
            self.limits,
            Setpoints(**offered),
            previous=self.command,
            tripped=self.tripped,
            branch_temperature_k=self.seen["branch_temperature_k"],
            branch_power_w=self.seen["branch_power_w"],
            dew_point_k=self.seen.get("dew_point_k", np.nan),
            dt_s=STEP_S,
        )
        self.previous, self.command, self.tripped = self.command, verdict.command, verdict.tripped
        self.limited = tuple(dict.fromkeys(each.rule for each in verdict.interventions))
        self.plants.step(self.command)
        self._read()

    def sight(self) -> Sight:
        """What a controller would be shown, with a leading axis of halls."""
        aims = {"target_k": self.target_k, "ceiling_k": self.ceiling_k}
        fields = (point.field for point in SENSORS.values())
        measured: dict[str, Any] = {name: self.seen[name] for name in fields if name in self.seen}
        observation = Observation(
            **measured,
            tick=0,
            time_s=0.0,
            branch_trend_k_per_s=self._trend_k_per_s,
            command=self.command,
            baseline=self.command,
            tripped=self.site.any_by_cdu(self.tripped),
            limited=self.limited,
            limits=self.limits,
            objective=self.objective.model_copy(update=aims),
        )
        return Sight(self.site, observation, self._sizes)

    def values(self) -> dict[str, Floats]:
        return self.sight().values(self.offered, self.plants.count)

    def over_k(self, goals_k: Floats) -> Floats:
        """How far each CDU truly is over its goal, or over the chips' ceiling if that is more."""
        over_k = self.site.max_by_cdu(self.true["branch_temperature_k"]) - goals_k
        if self.objective.chip_ceiling_k and "chip_temperature" in self.site.sensors:
            chip_k = self.site.max_by_cdu(self.true["chip_temperature_k"])
            over_k = np.fmax(over_k, chip_k - self.objective.chip_ceiling_k)
        return over_k

    def inputs(self) -> Tensors:
        return self.grid.tensors(self.values())

    def _read(self) -> None:
        self.true, self.seen = self.plants.read()
        self._smoothed_k, self._trend_k_per_s = smooth(
            self._smoothed_k, self.seen["branch_temperature_k"], STEP_S
        )

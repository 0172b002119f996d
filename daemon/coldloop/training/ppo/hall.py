"""Simulated halls behind the guard that serves, seen through the inputs that a policy is given."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from coldloop.config.settings import Settings
from coldloop.control.guard import guard
from coldloop.control.sensing import smooth
from coldloop.signals import Setpoints
from coldloop.site import ACTUATORS, Floats
from coldloop_plugins.ppo.contract import Grid, Tensors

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

    def __init__(self, settings: Settings, plants: Plants) -> None:
        self.site, self.limits, self.plants = settings.layout, settings.limits, plants
        self.grid, self.kind = Grid(self.site), settings.objective.kind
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
            field: getattr(asked if name in self.site.actuators else self.command, field)
            for name, field in ACTUATORS.items()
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

    def values(self) -> dict[str, ArrayLike]:
        """All the inputs of the policy contract, with flat branch arrays."""
        seen, command, ones = self.seen, self.command, np.ones(self.plants.count)
        aim_k = self.target_k if self.kind == "track" else self.ceiling_k
        measured = ("branch_temperature_k", "branch_power_w", "supply_temperature_k", "wet_bulb_k")
        return {name: seen[name] for name in (*measured, "tower_temperature_k")} | {
            "branch_trend_k_per_s": self._trend_k_per_s,
            "branch_present": np.ones(self.tripped.shape),
            "valves_in_force": command.valves,
            "supply_in_force_k": command.supply_k,
            "dp_in_force_kpa": command.dp_kpa,
            "goal_k": aim_k[:, None].repeat(self.site.n_cdus, axis=1),
            "tower_in_force_k": command.tower_k,
            "fan_power_per_cdu_w": seen["fan_power_w"] / self.site.n_cdus,
            "target_k": self.target_k,
            "ceiling_k": self.ceiling_k,
            "trip_k": self.limits.branch_trip_k * ones,
            "dp_min_kpa": self.limits.dp_kpa[0] * ones,
            "dp_max_kpa": self.limits.dp_kpa[1] * ones,
        }

    def inputs(self) -> Tensors:
        return self.grid.tensors(self.values())

    def _read(self) -> None:
        self.true, self.seen = self.plants.read()
        self._smoothed_k, self._trend_k_per_s = smooth(
            self._smoothed_k, self.seen["branch_temperature_k"], STEP_S
        )

"""The `scheduled` recipe, to save power on one hall: PPO corrects a schedule from its model.

The meta policy sets the facility water, and the cabinet policy how far over that a CDU's supply
is. The pressure is then what the heaviest job would need at that supply, so no action can spend
the room for it.
"""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from coldloop import Floats, InputError
from coldloop.config.settings import Settings
from coldloop.model import Origin, hall_of
from coldloop_plugins.ppo.contract import Sizes
from coldloop_plugins.ppo.training import schedule
from coldloop_plugins.ppo.training.hall import Halls
from coldloop_plugins.ppo.training.recipe import Inputs, corrections, features
from coldloop_plugins.ppo.training.scores import UNDER_TRIP_K, heat_cost, power_share, pump_share

#: The part of the way that the water goes in a meta step; and that, in a step, a supply goes, or
#: a pressure that is falling. A checkpoint's dip in load is over before they have moved far.
_WATER_EASE, _SUPPLY_EASE, _DP_EASE = 0.3, 0.15, 0.1


class Scheduled:
    name = "scheduled"
    objective: Literal["track", "energy"] = "energy"
    actuators: tuple[Literal["supply", "dp", "valve", "tower"], ...] = ()
    any_branches = varied = True
    scenarios, copies = 48, 4
    batch_steps, episode_steps = 96 * 120, 360

    def __init__(self, settings: Settings) -> None:
        if settings.objective.kind != "energy":
            raise InputError(
                'The scheduled recipe needs objective.kind = "energy". Use --recipe tuned to track.'
            )
        hall, site = hall_of(settings), settings.layout
        self._hall = hall
        self.sizes: Sizes | None = (sizes := schedule.sizes_of(hall, settings))
        found = schedule.search(hall, settings, sizes)
        self._water_k, self._gap_k = (torch.tensor(k).float() for k in (found.water_k, found.gap_k))
        self._ceiling_k = schedule.ceiling_k(settings)
        #: A model that was only sized from a description may be far out.
        self.keeps_reserve = hall.origin is not Origin.DESCRIBED
        chips = {"chip_temperature"} if settings.objective.chip_ceiling_k else set()
        water = set() if "tower" in site.actuators else {"tower_temperature"}
        self.sensors = frozenset({"branch_temperature", "branch_power", "supply_temperature"})
        self.sensors |= site.sensors & {"wet_bulb", "dry_bulb", *chips, *water}
        self.meta = corrections(1, 576, gamma=0.92, gae=0.97, epochs=4, log_std=-0.9)
        self.cabinet = corrections(2, 3600, gamma=0.98, gae=0.97, epochs=2, log_std=-0.7)

    def begin(self, halls: Halls, random: np.random.Generator) -> Floats:
        """Some goals are lower than the ceiling, as an advisor's may be."""
        copies, cdus = halls.plants.copies, halls.site.n_cdus
        scatter_k = np.abs(random.normal(0, 1.0, (halls.plants.count // copies, cdus)))
        return (-scatter_k * (random.random((len(scatter_k), 1)) < 0.1)).repeat(copies, axis=0)

    def meta_features(self, x: Inputs) -> Tensor:
        load, over_k = _hall_load(x), self._over_k(x, _aim_k(x)[:, None]).amax(-1)
        return features(
            *self._weather(x),
            load * 2 - 1,
            _load(x).amax(-1) * 2 - 1,
            over_k / 5 + 1,
            (x["tower_in_force_k"] - self._planned_k(x, load)) / 3,
            (x["supply_temperature_k"] - x["supply_in_force_k"]).amax(-1),
            _pumping(x).mean(-1) * 2 - 1,
        )

    def meta_outputs(self, x: Inputs, action: Tensor) -> tuple[Tensor, Tensor]:
        water_k = self._planned_k(x, _hall_load(x)) + action[:, 0]
        # A CDU that is over its goal with its pump flat out has only the water left.
        stuck_k = self._over_k(x, _aim_k(x)[:, None]).clamp(0.0, 3.0) * _pumping(x).clamp(0, 1) ** 4
        water_k = torch.lerp(x["tower_in_force_k"], water_k - 2 * stuck_k.amax(-1), _WATER_EASE)
        return _aim_k(x)[:, None].expand_as(x["supply_in_force_k"]), water_k

    def cabinet_features(self, x: Inputs) -> Tensor:
        supply_k, over_k = x["supply_temperature_k"], self._over_k(x, x["goal_k"])
        return features(
            *(each[:, None].expand_as(over_k) for each in self._weather(x)),
            _load(x) * 2 - 1,
            over_k / 5 + 1,
            torch.tanh(over_k),
            supply_k - x["supply_in_force_k"],
            (supply_k - self._water(x)[:, None]) / 4 - 1,
            _pumping(x) * 2 - 1,
            x["full_rise_k"] / 5 - 3,
            x["full_load_w"] / float(self._hall.peak_load_w) * self._hall.site.n_cdus - 1,
        )

    def cabinet_outputs(self, x: Inputs, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        load, was_k, was_kpa = _load(x), x["supply_in_force_k"], x["dp_in_force_kpa"]
        # Heat that the model did not foresee widens the margin, and an action can only add to it.
        unforeseen_k = 2 * self._over_k(x, x["goal_k"]).clamp(0.0, 3.0)
        margin_k = schedule.MARGIN_K + unforeseen_k + action[..., 1].clamp(min=0.0)
        heavier = load.clamp(min=1.0)
        tops = [(x["goal_k"] - margin_k, heavier * x["full_rise_k"], x["rise_law"])]
        if "chip_temperature" in self.sensors:
            chips_k = x["chip_ceiling_k"][:, None] - margin_k
            tops.append((chips_k, heavier * x["full_chip_rise_k"], x["chip_rise_law"]))

        supply_k = self._water(x)[:, None] + self._look_up(self._gap_k, x, load) + action[..., 0]
        supply_k = torch.lerp(was_k, supply_k, _SUPPLY_EASE)
        for top_k, rise_k, law in tops:
            supply_k = torch.minimum(supply_k, top_k - rise_k * (x["dp_most_kpa"] / 100) ** -law)
        supply_k = supply_k.clamp(x["supply_least_k"], x["supply_most_k"])

        warmest_k = torch.maximum(supply_k, x["supply_temperature_k"])
        needed_kpa = x["dp_least_kpa"]
        for top_k, rise_k, law in tops:
            power = torch.log(rise_k / (top_k - warmest_k).clamp(min=0.1)) / law
            needed_kpa = torch.maximum(needed_kpa, 100 * torch.exp(power.clamp(max=5.0)))
        needed_kpa = torch.minimum(needed_kpa, x["dp_most_kpa"])
        dp_kpa = torch.maximum(needed_kpa, torch.lerp(was_kpa, needed_kpa, _DP_EASE))
        # A branch that is starved while it idles would have no room for its own next job.
        return supply_k, dp_kpa, x["branch_present"] / x["branch_present"].sum(-1, keepdim=True)

    def rewards(self, halls: Halls, goals_k: Floats) -> tuple[Floats, Floats]:
        now, was, pump = halls.command, halls.previous, pump_share(halls)
        heat, power = heat_cost(halls.over_k(goals_k)), power_share(halls, "cooling_power_w")
        # A colder supply spares a CDU's own pump, and is paid for at the facility's.
        cost = pump + (power - pump.mean(-1))[:, None] + heat
        cost += 0.004 * (now.supply_k - was.supply_k) ** 2
        hall_cost = power + heat.max(-1) + 0.004 * (now.tower_k - was.tower_k) ** 2
        return -0.3 * hall_cost, -0.1 * cost

    def _water(self, x: Inputs) -> Tensor:
        return x[
            "tower_temperature_k" if "tower_temperature" in self.sensors else "tower_in_force_k"
        ]

    def _over_k(self, x: Inputs, goal_k: Tensor) -> Tensor:
        over_k = x["branch_temperature_k"].amax(-1) - goal_k
        if "chip_temperature" in self.sensors:
            chip_k = x["chip_temperature_k"].amax(-1) - x["chip_ceiling_k"][:, None]
            return torch.maximum(over_k, chip_k)
        return over_k

    def _air_k(self, x: Inputs) -> tuple[Tensor, Tensor]:
        """The dry bulb, and the wet bulb's depression. A ceiling that is higher than the
        schedule's counts as air that is so much colder."""
        usual_k = torch.full_like(x["ceiling_k"], float(np.mean(self._hall.wet_depression_k)))
        wet, dry = ("wet_bulb" in self.sensors), ("dry_bulb" in self.sensors)
        dry_k = x["dry_bulb_k"] if dry else usual_k + (x["wet_bulb_k"] if wet else 288.15)
        apart_k = dry_k - x["wet_bulb_k"] if wet and dry else usual_k
        return dry_k - (_aim_k(x) - self._ceiling_k), apart_k

    def _weather(self, x: Inputs) -> tuple[Tensor, Tensor]:
        dry_k, apart_k = self._air_k(x)
        return (dry_k - 293.15) / 8, apart_k / 5 - 1

    def _planned_k(self, x: Inputs, load: Tensor) -> Tensor:
        return self._look_up(self._water_k, x, load[:, None])[:, 0] + _aim_k(x) - self._ceiling_k

    def _look_up(self, table: Tensor, x: Inputs, load: Tensor) -> Tensor:
        """Linear between the knots, and level past the last."""
        loads, airs, aparts = map(_weights, (load, *self._air_k(x)), schedule.KNOTS)
        weather = (airs[:, :, None] * aparts[:, None]).flatten(1)
        return (loads * (weather @ table.flatten(1).T)[:, None]).sum(-1)


def _weights(values: Tensor, knots: Floats) -> Tensor:
    apart = values.clamp(knots[0], knots[-1])[..., None] - torch.tensor(knots.tolist())
    return (1 - apart.abs() / float(knots[1] - knots[0])).clamp(min=0.0)


def _aim_k(x: Inputs) -> Tensor:
    return torch.minimum(x["ceiling_k"], x["trip_k"] - UNDER_TRIP_K)


def _load(x: Inputs) -> Tensor:
    return (x["branch_power_w"] * x["branch_present"]).sum(-1) / x["full_load_w"]


def _hall_load(x: Inputs) -> Tensor:
    return (_load(x) * x["full_load_w"]).sum(-1) / x["full_load_w"].sum(-1)


def _pumping(x: Inputs) -> Tensor:
    """From 0 to 1, which is also that of a pump that cannot be moved."""
    span_kpa = x["dp_most_kpa"] - x["dp_least_kpa"] + 1e-3
    return 1 - (x["dp_most_kpa"] - x["dp_in_force_kpa"]) / span_kpa

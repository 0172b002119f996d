"""What a policy file may ask for and must give. Training writes to this, and the plugin reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

import coldloop
from coldloop import Floats, Observation

FORMAT_VERSION = 1
#: The key of the ONNX metadata whose value is `Metadata`, as JSON.
METADATA_KEY = "coldloop"

#: A tensor's axes are the first so many of halls, CDUs and branches.
HALL, CDU, BRANCH = 1, 2, 3

Tensors = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Input:
    rank: int
    unit: str
    read: Callable[[Observation], ArrayLike]
    #: The sensor that a site must have to give it.
    sensor: str | None = None


def _aims_k(observation: Observation) -> Floats:
    objective = observation.objective
    aim_k = objective.target_k if objective.kind == "track" else objective.ceiling_k
    return np.full(len(observation.tripped), aim_k)


INPUTS = {
    "branch_temperature_k": Input(
        BRANCH, "K", lambda o: o.branch_temperature_k, "branch_temperature"
    ),
    "branch_trend_k_per_s": Input(BRANCH, "K/s", lambda o: o.branch_trend_k_per_s),
    "branch_power_w": Input(BRANCH, "W", lambda o: o.branch_power_w, "branch_power"),
    "branch_present": Input(BRANCH, "1", lambda o: np.ones_like(o.branch_temperature_k)),
    "valves_in_force": Input(BRANCH, "1", lambda o: o.command.valves),
    "supply_temperature_k": Input(CDU, "K", lambda o: o.supply_temperature_k, "supply_temperature"),
    "supply_in_force_k": Input(CDU, "K", lambda o: o.command.supply_k),
    "dp_in_force_kpa": Input(CDU, "kPa", lambda o: o.command.dp_kpa),
    # The meta policy's answer takes its place before the cabinet policy is asked.
    "goal_k": Input(CDU, "K", _aims_k),
    "wet_bulb_k": Input(HALL, "K", lambda o: o.wet_bulb_k, "wet_bulb"),
    "tower_temperature_k": Input(HALL, "K", lambda o: o.tower_temperature_k, "tower_temperature"),
    "tower_in_force_k": Input(HALL, "K", lambda o: o.command.tower_k),
    "fan_power_per_cdu_w": Input(
        HALL, "W", lambda o: o.fan_power_w / len(o.command.supply_k), "fan_power"
    ),
    "target_k": Input(HALL, "K", lambda o: o.objective.target_k),
    "ceiling_k": Input(HALL, "K", lambda o: o.objective.ceiling_k),
    "trip_k": Input(HALL, "K", lambda o: o.limits.branch_trip_k),
    "dp_min_kpa": Input(HALL, "kPa", lambda o: o.limits.dp_kpa[0]),
    "dp_max_kpa": Input(HALL, "kPa", lambda o: o.limits.dp_kpa[1]),
}

META_OUTPUTS = {"meta_goal_k": CDU, "tower_k": HALL}
CABINET_OUTPUTS = {"supply_k": CDU, "dp_kpa": CDU, "valves": BRANCH}


class Metadata(coldloop.Options):
    format_version: int
    #: Each input's name, and its unit.
    inputs: dict[str, str]
    step_s: Annotated[coldloop.Number, Field(ge=0.01, le=3600)]
    #: The meta policy is asked once in so many steps.
    meta_steps: Annotated[int, Field(ge=1, le=10_000)]
    objective: Literal["track", "energy"]
    #: Those that it is of no use without.
    actuators: tuple[Literal["supply", "dp", "valve", "tower"], ...] = ()
    recipe: Annotated[str, Field(max_length=100)]
    seed: int
    steps: int = 0


class Grid:
    """Lays a site's flat branch arrays out as [CDUs, the most branches of any], and back."""

    def __init__(self, site: coldloop.Site) -> None:
        column = np.arange(site.branch_counts.max())
        self.present = column < site.branch_counts[:, None]
        # Padding repeats a CDU's first branch, so that a largest or smallest value needs no mask.
        self._index = site.first_branch[:, None] + np.where(self.present, column, 0)

    def tensors(self, values: Mapping[str, ArrayLike]) -> Tensors:
        """Inputs as a policy takes them, from arrays that have their halls axis already."""
        tensors = {name: np.asarray(value, dtype=np.float32) for name, value in values.items()}
        for name, tensor in tensors.items():
            if INPUTS[name].rank == BRANCH:
                tensors[name] = tensor.take(self._index, axis=-1)
        if "branch_present" in tensors:
            tensors["branch_present"] *= self.present
        return tensors

    def flat(self, padded: NDArray[np.floating]) -> Floats:
        return padded[..., self.present].astype(float)

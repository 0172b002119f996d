"""What a policy file may ask for and must give. Training writes to this, and the plugin reads."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

import coldloop
from coldloop import Floats, Observation
from coldloop.points import ACTUATORS, CHIP, SENSORS, Scope

FORMAT_VERSION = 1
#: The key of the ONNX metadata whose value is `Metadata`, as JSON.
METADATA_KEY = "coldloop"

#: A tensor's axes are the first so many of halls, CDUs and branches.
HALL, CDU, BRANCH = 1, 2, 3

Tensors = dict[str, NDArray[np.float32]]
#: By the fields of `Size`, a value for each CDU.
Sizes = Mapping[str, Floats]
#: A job counts as announced from this long before its start.
NOTICE_LEAD_S = 600.0


class Sight:
    """An observation as a policy is shown it. In training, its arrays lead with the halls."""

    def __init__(
        self, site: coldloop.Site, observation: Observation, sizes: Sizes | None = None
    ) -> None:
        self.site, self.seen, self.sizes = site, observation, sizes or {}

    @cached_property
    def ranges(self) -> dict[str, tuple[Any, Any]]:
        """How far each setpoint can go, by its field. One that is held or absent goes nowhere."""
        seen, limits, ranges = self.seen, self.seen.limits.of(self.site), {}
        ends: dict[str, Any] = {
            "supply": limits.supply_k,
            "dp": limits.dp_kpa,
            "tower": seen.limits.tower_k,
        }
        for name, (low, high) in ends.items():
            field = ACTUATORS[name].field
            if held := seen.held if name in self.site.actuators else seen.command:
                at = getattr(held, field)
                low, high = np.where(np.isnan(at), low, at), np.where(np.isnan(at), high, at)
            ranges[field] = low, high
        return ranges

    @property
    def aim_k(self) -> Floats:
        objective = self.seen.objective
        aim_k = objective.target_k if objective.kind == "track" else objective.ceiling_k
        return np.asarray(aim_k)[..., None]

    @property
    def announced_w(self) -> Floats:
        counts, load_w = self.site.branch_counts, np.zeros(self.site.n_cdus)
        for notice in self.seen.notices:
            if notice.start_s - NOTICE_LEAD_S <= self.seen.time_s < notice.end_s:
                cdus = list(notice.cdus) or slice(None)
                load_w[cdus] += notice.load_w * counts[cdus] / counts[cdus].sum()
        return load_w

    def values(self, names: Iterable[str], halls: int = 1) -> dict[str, Floats]:
        """Inputs by name, each with its axis of halls, and with flat branch arrays."""
        shapes = (halls,), (halls, self.site.n_cdus), (halls, self.site.n_branches)
        return {n: np.full(shapes[INPUTS[n].rank - 1], INPUTS[n].read(self), float) for n in names}


@dataclass(frozen=True)
class Input:
    rank: int
    unit: str
    read: Callable[[Sight], ArrayLike]
    #: The sensor that a site must have to give it.
    sensor: str | None = None


def _measured(sensor: str) -> tuple[str, Input]:
    point = SENSORS[sensor]
    rank = {Scope.SITE: HALL, Scope.CDU: CDU, Scope.BRANCH: BRANCH}[point.scope]
    read = attrgetter(f"seen.{point.field}")
    return point.field, Input(rank, point.quantity.unit or "1", read, sensor)


def _given(name: str, rank: int, unit: str, path: str) -> tuple[str, Input]:
    return name, Input(rank, unit, attrgetter(path))


def _bound(name: str, rank: int, unit: str, field: str, end: int) -> tuple[str, Input]:
    return name, Input(rank, unit, lambda sight: sight.ranges[field][end])


def _sized(name: str, unit: str) -> tuple[str, Input]:
    return name, Input(CDU, unit, lambda sight: sight.sizes[name])


def _chip_ceiling_k(sight: Sight) -> ArrayLike:
    ceiling_k = sight.seen.objective.chip_ceiling_k
    return CHIP.plausible[1] if ceiling_k is None else ceiling_k


INPUTS = dict(
    [
        _measured("branch_temperature"),
        _given("branch_trend_k_per_s", BRANCH, "K/s", "seen.branch_trend_k_per_s"),
        _measured("branch_power"),
        ("branch_present", Input(BRANCH, "1", lambda _: 1.0)),
        _given("valves_in_force", BRANCH, "1", "seen.command.valves"),
        _measured("supply_temperature"),
        _given("supply_in_force_k", CDU, "K", "seen.command.supply_k"),
        _given("dp_in_force_kpa", CDU, "kPa", "seen.command.dp_kpa"),
        # The meta policy's answer takes its place before the cabinet policy is asked.
        _given("goal_k", CDU, "K", "aim_k"),
        _measured("wet_bulb"),
        _measured("tower_temperature"),
        _given("tower_in_force_k", HALL, "K", "seen.command.tower_k"),
        (
            "fan_power_per_cdu_w",
            Input(HALL, "W", lambda sight: sight.seen.fan_power_w / sight.site.n_cdus, "fan_power"),
        ),
        _given("target_k", HALL, "K", "seen.objective.target_k"),
        _given("ceiling_k", HALL, "K", "seen.objective.ceiling_k"),
        ("trip_k", Input(HALL, "K", lambda s: s.seen.limits.of(s.site).branch_trip_k.min())),
        ("dp_min_kpa", Input(HALL, "kPa", lambda sight: sight.seen.limits.dp_kpa[0])),
        ("dp_max_kpa", Input(HALL, "kPa", lambda sight: sight.seen.limits.dp_kpa[1])),
        _measured("dry_bulb"),
        _measured("chip_temperature"),
        ("chip_ceiling_k", Input(HALL, "K", _chip_ceiling_k)),
        _given("announced_w", CDU, "W", "announced_w"),
        _bound("supply_least_k", CDU, "K", "supply_k", 0),
        _bound("supply_most_k", CDU, "K", "supply_k", 1),
        _bound("dp_least_kpa", CDU, "kPa", "dp_kpa", 0),
        _bound("dp_most_kpa", CDU, "kPa", "dp_kpa", 1),
        _bound("tower_least_k", HALL, "K", "tower_k", 0),
        _bound("tower_most_k", HALL, "K", "tower_k", 1),
        _sized("full_load_w", "W"),
        _sized("full_rise_k", "K"),
        _sized("rise_law", "1"),
        _sized("full_chip_rise_k", "K"),
        _sized("chip_rise_law", "1"),
    ]
)

META_OUTPUTS = {"meta_goal_k": CDU, "tower_k": HALL}
CABINET_OUTPUTS = {"supply_k": CDU, "dp_kpa": CDU, "valves": BRANCH}


class Size(coldloop.Options):
    """One CDU at full load. A rise is over the supply at 100 kPa, and goes as pressure^-law."""

    full_load_w: coldloop.Positive
    full_rise_k: coldloop.Positive
    rise_law: coldloop.Positive
    full_chip_rise_k: coldloop.Positive
    chip_rise_law: coldloop.Positive


class Hall(coldloop.Options):
    """What a policy was trained on."""

    rejection: str = "tower"
    chiller: bool
    dp_kpa: tuple[coldloop.Number, coldloop.Number]
    #: The most that any CDU carried.
    cdu_load_w: coldloop.Positive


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
    hall: Hall | None = None
    #: By name. A policy that has them serves no other CDUs.
    cdus: dict[str, Size] = Field(default_factory=dict)
    #: Whether it keeps room for a sudden job itself, so that Coldloop need not.
    keeps_reserve: bool = False

    def sizes(self, site: coldloop.Site) -> Sizes:
        fields = Size.model_fields if self.cdus else ()
        return {f: np.array([getattr(self.cdus[cdu], f) for cdu in site.cdus]) for f in fields}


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


def some_cdus(inputs: Tensors, which: NDArray[Any] | slice) -> Tensors:
    return {name: t if t.ndim == HALL else t[:, which] for name, t in inputs.items()}

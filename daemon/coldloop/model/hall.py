"""One hall as numbers, part by part. docs/twin.md says what each means."""

# ruff: noqa: RUF009 (`_number` returns a dataclass field)

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from coldloop.config.model import Rejection
from coldloop.config.rules import Limits
from coldloop.errors import InputError
from coldloop.model.evidence import EVERY, Doubt, Evidence
from coldloop.points import Scope
from coldloop.signals import RESTING_APPROACH_K, Setpoints
from coldloop.site import Bools, Floats, Site, clip

if TYPE_CHECKING:
    from coldloop.model.physics import Physics

Value = float | Floats
WATER_J_PER_KG_K = 4180.0


class Origin(StrEnum):
    FRONTIER = "frontier"
    #: Sized from the config's description, by what is usual.
    DESCRIBED = "described"
    #: A file that somebody wrote.
    WRITTEN = "written"
    FITTED = "fitted"


class Part(StrEnum):
    """The sections of a model file."""

    BRANCHES = "branches"
    CDUS = "cdus"
    LOOP = "facility_loop"
    FANS = "fans"
    TOWER = "tower"
    COOLER = "dry_cooler"
    CHILLER = "chiller"


@dataclass(frozen=True, slots=True)
class Number:
    part: Part
    #: The power of the part's size that it goes with: 1 for a flow, 0 for a lag.
    grows: int
    #: Whether the equations divide by it.
    positive: bool
    most: float

    @property
    def scope(self) -> Scope:
        return {Part.BRANCHES: Scope.BRANCH, Part.CDUS: Scope.CDU}.get(self.part, Scope.SITE)


def _number(
    part: Part, default: float, grows: int = 0, most: float = 1e15, zero: bool = False
) -> Any:
    """The default is that of a part that is absent or ideal. Only a `zero` may otherwise be 0."""
    number = Number(part, grows, default > 0 and not zero, most)
    return field(default=default, metadata={"number": number})


_BRANCH, _CDU, _LOOP, _FANS, _TOWER, _COOLER, _CHILLER = Part

#: Names that scale several numbers at once.
GROUPS = {
    "exchanger": ("exchanger_w_per_k", "primary_kg_per_s"),
    "tower": ("tower_air", "cooler_w_per_k", "cooler_air_w_per_k"),
    "lags": (
        *("cabinet_kg", "supply_kg", "loop_kg", "basin_kg", "pipe_kg"),
        *("pump_lag_s", "valve_lag_s", "fan_lag_s", "chiller_lag_s", "chip_lag_s"),
    ),
    "flow": ("flow_kg_per_s",),
    "fans": ("fan_w", "fan_idle_w"),
    "pumps": ("plant_pump_w", "plant_pump_idle_w", "cdu_pump_w", "cdu_pump_idle_w"),
    "chiller": ("chiller_efficiency",),
    "chips": ("chip_k_per_w",),
    # As `Parameters` calls them.
    "flow_kg_per_s_kpa": ("flow_kg_per_s",),
    "cdu_pump_w_per_kpa2": ("cdu_pump_w",),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Hall:
    """A number is a float or an array. Batch axes lead; a CDU's or a branch's has that axis last.

    Those of the central plant are the whole site's.
    """

    site: Site
    origin: Origin
    #: The points that a twin of it offers.
    sensors: frozenset[str]
    actuators: frozenset[str]
    rejection: Rejection
    has_chiller: bool = False
    #: Whether the primary valves throttle the facility's flow. Otherwise they bypass it.
    throttled: bool = True
    #: Whether a plate exchanger parts the CDUs' water from the tower's.
    isolated: bool = False
    #: Like cabinets in parallel. A branch's power is that of one.
    cabinets: int = 1
    doubt: Doubt = field(default_factory=Doubt)
    evidence: Evidence | None = None

    heaviest_w: Value = _number(_BRANCH, 1.0, grows=1)
    lightest_w: Value = _number(_BRANCH, 0.0, grows=1)
    branch_flow: Value = _number(_BRANCH, 1.0)
    chip_k_per_w: Value = _number(_BRANCH, 0.0, grows=-1)
    chip_lag_s: Value = _number(_BRANCH, 10.0)

    usual_supply_k: Value = _number(_CDU, 301.15, most=373.15)
    rated_dp_kpa: Value = _number(_CDU, 1.0)
    flow_kg_per_s: Value = _number(_CDU, 1.0, grows=1)
    dp_law: Value = _number(_CDU, 1.0, most=3.0)
    coolant_j_per_kg_k: Value = _number(_CDU, WATER_J_PER_KG_K)
    captured: Value = _number(_CDU, 1.0, most=10.0)
    shared_heat: Value = _number(_CDU, 0.0, most=10.0)
    valve_law: Value = _number(_CDU, 1.0, most=5.0)
    chip_law: Value = _number(_CDU, 0.0, most=3.0)
    cabinet_kg: Value = _number(_CDU, 1.0, grows=1)
    supply_kg: Value = _number(_CDU, 1.0, grows=1)
    cdu_pump_w: Value = _number(_CDU, 0.0, grows=1)
    cdu_pump_idle_w: Value = _number(_CDU, 0.0, grows=1)
    cdu_pump_law: Value = _number(_CDU, 2.0, most=5.0)
    pump_heat: Value = _number(_CDU, 0.0, most=1.0)
    pump_lag_s: Value = _number(_CDU, 60.0)
    exchanger_w_per_k: Value = _number(_CDU, 1.0, grows=1)
    secondary_film: Value = _number(_CDU, 0.0, most=0.5)
    primary_film: Value = _number(_CDU, 0.0, most=0.5)
    primary_kg_per_s: Value = _number(_CDU, 1.0, grows=1)
    least_duty: Value = _number(_CDU, 0.05, most=0.9)
    valve_span: Value = _number(_CDU, 3.9)
    valve_authority: Value = _number(_CDU, 1.0, most=1.0)
    valve_lag_s: Value = _number(_CDU, 60.0)

    #: The heaviest load of the whole hall, over the sum of its branches' heaviest.
    coincidence: Value = _number(_LOOP, 1.0, most=1.0)
    #: 0 where the facility water follows the wet bulb.
    usual_tower_k: Value = _number(_LOOP, 0.0, most=373.15)
    plant_pump_w: Value = _number(_LOOP, 0.0, grows=1)
    plant_pump_idle_w: Value = _number(_LOOP, 0.0, grows=1)
    plant_pump_law: Value = _number(_LOOP, 1.0, most=5.0)
    loop_kg: Value = _number(_LOOP, 1.0, grows=1)
    pipe_kg: Value = _number(_LOOP, 0.0, grows=1)
    basin_kg: Value = _number(_LOOP, 1.0, grows=1)
    #: How far the wet bulb is under the dry bulb, for when only one is known.
    wet_depression_k: Value = _number(_LOOP, 5.0, most=50.0, zero=True)

    fan_w: Value = _number(_FANS, 0.0, grows=1)
    fan_idle_w: Value = _number(_FANS, 0.0, grows=1)
    fan_law: Value = _number(_FANS, 3.0, most=5.0)
    fan_lag_s: Value = _number(_FANS, 60.0)

    tower_design_kg_per_s: Value = _number(_TOWER, 1.0, grows=1)
    tower_air: Value = _number(_TOWER, 1.0)
    #: These two only where the tower is `isolated`.
    tower_kg_per_s: Value = _number(_TOWER, 1.0, grows=1)
    plant_exchanger_w_per_k: Value = _number(_TOWER, 1.0, grows=1)

    cooler_w_per_k: Value = _number(_COOLER, 1.0, grows=1)
    cooler_air_w_per_k: Value = _number(_COOLER, 1.0, grows=1)
    air_film: Value = _number(_COOLER, 0.0, most=0.7)
    water_film: Value = _number(_COOLER, 0.0, most=0.3)
    pad_effectiveness: Value = _number(_COOLER, 0.0, most=1.0)
    pads_from_k: Value = _number(_COOLER, 297.15)
    pads_span_k: Value = _number(_COOLER, 2.0)

    chiller_capacity_w: Value = _number(_CHILLER, 0.0, grows=1)
    chiller_efficiency: Value = _number(_CHILLER, 0.4)
    chiller_lift_k: Value = _number(_CHILLER, 15.0)
    chiller_idle_w: Value = _number(_CHILLER, 0.0, grows=1)
    chiller_offset_k: Value = _number(_CHILLER, 0.0, most=10.0)
    chiller_lag_s: Value = _number(_CHILLER, 60.0)

    @property
    def fitted(self) -> bool:
        return self.origin is Origin.FITTED

    @cached_property
    def physics(self) -> "Physics":
        from coldloop.model.physics import Physics

        return Physics(self)

    @cached_property
    def batch(self) -> tuple[int, ...]:
        return np.broadcast_shapes(
            *(
                value.shape[: None if NUMBERS[name].scope is Scope.SITE else -1]
                for name, value in self._arrays().items()
            )
        )

    @property
    def full_load_w(self) -> Floats:
        """Each branch's, as metered."""
        return self.heaviest_w * np.ones(self.site.n_branches)

    @property
    def idle_load_w(self) -> Floats:
        return self.lightest_w * np.ones(self.site.n_branches)

    @property
    def peak_load_w(self) -> float:
        return float(np.max(self.coincidence * self.full_load_w.sum(-1)))

    @cached_property
    def nominal_power_w(self) -> float:
        """What the energy score divides by: twice the fans' rating, or with none the pumps'."""
        pumps_w = self.plant_pump_w + (self.cdu_pump_w * np.ones(self.site.n_cdus)).sum(-1)
        return 2 * float(np.mean(self.fan_w) or np.mean(pumps_w) or 1.0)

    @cached_property
    def fingerprint(self) -> str:
        numbers = (np.ravel(getattr(self, name)).tolist() for name in NUMBERS)
        kind = self.rejection, self.has_chiller, self.throttled, self.isolated, self.cabinets
        return sha256(repr((kind, *numbers)).encode()).hexdigest()[:12]

    def resting(self, wet_bulb_k: ArrayLike = np.nan) -> Setpoints:
        """The setpoints that the hall usually runs at."""
        follows_k = np.nan_to_num(wet_bulb_k, nan=293.15) + RESTING_APPROACH_K
        tower_k = np.where(np.asarray(self.usual_tower_k) > 0, self.usual_tower_k, follows_k)
        ones = np.ones((*tower_k.shape, self.site.n_cdus))
        valves = np.tile(self.site.equal_shares, (*tower_k.shape, 1))
        return Setpoints(self.usual_supply_k * ones, self.rated_dp_kpa * ones, valves, tower_k)

    def starting(self, limits: Limits, wet_bulb_k: ArrayLike = np.nan) -> Setpoints:
        """The usual setpoints, brought within each CDU's limits."""
        usual, each = self.resting(wet_bulb_k), limits.of(self.site)
        return Setpoints(
            clip(usual.supply_k, *each.supply_k),
            clip(usual.dp_kpa, *each.dp_kpa),
            usual.valves,
            np.asarray(clip(usual.tower_k, *limits.tower_k)),
        )

    def scaled(self, factors: Mapping[str, ArrayLike], each: bool = False) -> Self:
        """A hall that differs from this one, by factors on groups or on single numbers.

        With `each`, the factor on a CDU's or a branch's number has that axis last.
        """
        changed: dict[str, Any] = {}
        for name, given in factors.items():
            factor = np.asarray(given, float) if each else checked(name, given, SCALABLE)
            for key in GROUPS.get(name, (name,)):
                number = NUMBERS[key]
                whole = each or number.scope is Scope.SITE or not factor.ndim
                value = changed.get(key, getattr(self, key))
                changed[key] = np.minimum(
                    value * (factor if whole else factor[..., None]), number.most
                )
        return replace(self, **changed)

    def resized(self, rated_w: ArrayLike) -> Self:
        """With each CDU, and so the central plant, sized for another full load, as metered."""
        was_w = self.site.sum_by_cdu(self.full_load_w)
        size = np.asarray(rated_w, float) / was_w
        sizes = {
            Scope.BRANCH: self.site.per_branch(size),
            Scope.CDU: size,
            Scope.SITE: (size * was_w).sum(-1) / was_w.sum(-1),
        }
        grown = {name: sizes[n.scope] ** n.grows for name, n in NUMBERS.items() if n.grows}
        return self.scaled(grown, each=True)

    def draw(self, random: np.random.Generator, count: int, spread: float = 1.0) -> Self:
        """A batch of halls, each as plausible as the next. `spread` widens the doubt."""
        sizes = {name: scope_of(name) or Scope.SITE for name in self.doubt.sd}
        shapes = {
            name: (count,) if scope is Scope.SITE else (count, self.site.size(scope))
            for name, scope in sizes.items()
        }
        logs = self.doubt.draw(random, shapes)
        for key in [key for key in logs if key.endswith(EVERY)]:
            name = key.removesuffix(EVERY)
            logs[name] = logs.get(name, 0.0) + logs.pop(key)[:, None]
        return self.scaled({name: np.exp(spread * log) for name, log in logs.items()}, each=True)

    def take(self, index: Any) -> Self:
        """One hall of a batch, or several."""
        return replace(self, **{name: self._full(name)[index] for name in self._batched()})

    def where(self, mask: Bools, other: "Hall") -> Self:
        """This batch where `mask` is true, and the other elsewhere."""
        merged: dict[str, Any] = {}
        for name, number in NUMBERS.items():
            mine, theirs = getattr(self, name), getattr(other, name)
            if not np.array_equal(mine, theirs):
                chosen = mask if number.scope is Scope.SITE else mask[..., None]
                merged[name] = np.where(chosen, mine, theirs)
        return replace(self, **merged)

    def _arrays(self) -> dict[str, Floats]:
        values = ((name, getattr(self, name)) for name in NUMBERS)
        return {name: value for name, value in values if getattr(value, "ndim", 0)}

    def _batched(self) -> list[str]:
        arrays = self._arrays().items()
        return [name for name, a in arrays if a.ndim > (NUMBERS[name].scope is not Scope.SITE)]

    def _full(self, name: str) -> Any:
        value = getattr(self, name)
        last = () if NUMBERS[name].scope is Scope.SITE else value.shape[-1:]
        return np.broadcast_to(value, (*self.batch, *last))


NUMBERS: dict[str, Number] = {f.name: f.metadata["number"] for f in fields(Hall) if f.metadata}
#: The names that `Hall.scaled` takes.
SCALABLE = [*GROUPS, *NUMBERS]


def scope_of(key: str) -> Scope | None:
    """What a key of a hall's doubt has one value for. None if it is no such key."""
    number = NUMBERS.get(key.removesuffix(EVERY))
    if number and key.endswith(EVERY):
        return None if number.scope is Scope.SITE else Scope.SITE
    return number.scope if number else None


def checked(name: str, given: ArrayLike, known: list[str]) -> Floats:
    """A factor of `plant.mismatch`."""
    if name not in known:
        raise InputError(
            f"plant.mismatch: the twin has no parameter {name!r}. Use one of {', '.join(known)}."
        )
    factor = np.asarray(given, dtype=float)
    if not ((factor >= 0.1) & (factor <= 10)).all():
        raise InputError(
            f"plant.mismatch.{name} = {factor} is not between 0.1 and 10. "
            "Write a factor, such as 0.75 for a quarter less."
        )
    return factor

"""What a model is shown and what it answers, in SI units, before either is put into words."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, Self

import numpy as np

import coldloop
from coldloop import Floats
from coldloop_plugins.llm.options import LlmOptions

Side = Literal["above", "near", "below", "unknown"]

#: A CDU that moves by less than 0.2 K a minute is steady.
_STEADY_K_PER_S = 0.2 / 60
#: The range of a CDU's goal, about the target.
GOALS_K = (-5.0, 4.0)
_PAPERS_APPROACH_K = (5.356, 5.756)
#: A job is mentioned from this long before its start.
_NOTICE_LEAD_S = 900.0


@dataclass(frozen=True)
class Cdu:
    """None is unknown."""

    name: str
    temperatures_k: tuple[float | None, ...]
    powers_w: tuple[float | None, ...]
    trend_k_per_s: float | None
    supply_k: float
    dp_kpa: float
    mode: coldloop.Mode = coldloop.Mode.CONTROL
    chip_k: float | None = None
    #: What announced jobs will add to its load, and how soon the first starts.
    announced_w: float = 0.0
    announced_in_s: float = 0.0
    #: The top of the scale on which the fine form shows a branch's load.
    most_w: float = 1.0
    #: Where it stands in `site.cdus`, from 0 for the first to 1 for the last.
    place: float = 0.0

    @property
    def known_k(self) -> list[float]:
        return [value for value in self.temperatures_k if value is not None]

    @property
    def load(self) -> float:
        """Its mean branch's, with announced jobs, over `most_w`. NaN if none is known."""
        known_w = [value for value in self.powers_w if value is not None] or [math.nan]
        return (fmean(known_w) + self.announced_w / len(self.powers_w)) / self.most_w

    @property
    def trend(self) -> str:
        if self.trend_k_per_s is None:
            return "unknown"
        if abs(self.trend_k_per_s) < _STEADY_K_PER_S:
            return "steady"
        return "rising" if self.trend_k_per_s > 0 else "falling"


@dataclass(frozen=True)
class Whole:
    """The CDUs in service, of every group. Loads are on their scales, with announced jobs."""

    load: float
    heaviest: float
    hottest_k: float


@dataclass(frozen=True)
class View:
    """One group of CDUs: the subject of one request."""

    cdus: tuple[Cdu, ...]
    wet_bulb_k: float | None
    tower_temperature_k: float | None
    dry_bulb_k: float | None = None
    whole: Whole | None = None


@dataclass(frozen=True)
class Setting:
    """What one CDU is to do. None is for an actuator that the site lacks."""

    goal_k: float
    supply_k: float | None
    dp_kpa: float | None
    valves: tuple[float, ...] | None


@dataclass(frozen=True)
class Action:
    cdus: tuple[Setting, ...]
    #: The facility water's setpoint, over `Frame.datum_k`.
    approach_k: float | None
    reasoning: str = ""


@dataclass(frozen=True)
class Frame:
    """All that stays the same from one request to the next."""

    actuators: tuple[str, ...]
    #: True where the aim is the least power under a ceiling.
    saving: bool
    target_k: float
    band_k: float
    supply_k: tuple[float, float]
    dp_kpa: tuple[float, float]
    approach_k: tuple[float, float]
    valve_floor: float
    #: True where the facility water's levels are temperatures, and do not follow the wet bulb.
    absolute: bool = False
    chiller: bool = False
    chip_ceiling_k: float | None = None
    #: The site's sensors of the weather, as fields of a View.
    bulbs: tuple[str, ...] = ()
    #: The least and the greatest `Cdu.most_w`.
    most_w: tuple[float, float] = (1.0, 1.0)
    #: The CDUs' names in their order, as a digest.
    order: str = ""

    @classmethod
    def of(
        cls,
        site: coldloop.Site,
        limits: coldloop.Limits,
        objective: coldloop.Objective,
        options: LlmOptions,
    ) -> Self:
        saving = objective.kind == "energy"
        chiller = "chiller_power" in site.sensors
        absolute = chiller or "wet_bulb" not in site.sensors or options.form == "fine"
        absolute &= options.approach_k is None
        span_k = celsius(limits.tower_k[0]), celsius(limits.tower_k[1])
        return cls(
            tuple(sorted(site.actuators)),
            saving,
            objective.ceiling_k - options.band_k if saving else objective.target_k,
            options.band_k,
            limits.supply_k,
            limits.dp_kpa,
            span_k if absolute else options.approach_k or _PAPERS_APPROACH_K,
            limits.valve_floor,
            absolute,
            chiller,
            objective.chip_ceiling_k if "chip_temperature" in site.sensors else None,
            tuple(f"{name}_k" for name in ("wet_bulb", "dry_bulb") if name in site.sensors),
            (float(np.min(options.most_load_w)), float(np.max(options.most_load_w))),
            hashlib.sha256("\n".join(site.cdus).encode()).hexdigest()[:8],
        )

    @property
    def aim_k(self) -> float:
        """The objective's own number."""
        return self.target_k + self.band_k * self.saving

    def datum_k(self, wet_bulb_k: float | None) -> float:
        """What the facility water's levels are counted from. NaN if that is unknown."""
        return coldloop.ZERO_C_K if self.absolute else wet_bulb_k or math.nan

    def level_k(self, cdus: Sequence[Cdu]) -> float:
        """The temperature that is held to the target. NaN if none is known."""
        known_k = [value for cdu in cdus for value in cdu.known_k]
        if not known_k:
            return math.nan
        if not self.saving:
            return fmean(known_k)
        if self.chip_ceiling_k:
            # A chip counts as a branch that is as near to its own ceiling.
            shift_k = self.target_k + self.band_k - self.chip_ceiling_k
            known_k += [cdu.chip_k + shift_k for cdu in cdus if cdu.chip_k]
        return max(known_k)

    def side(self, *cdus: Cdu) -> Side:
        """Which side of the target they are on."""
        excess_k = self.level_k(cdus) - self.target_k
        if math.isnan(excess_k):
            return "unknown"
        if excess_k > self.band_k:
            return "above"
        # Cool branches beside a hot one are no reason to cool less.
        all_cool = max(k for cdu in cdus for k in cdu.known_k) <= self.target_k + self.band_k
        return "below" if excess_k < -self.band_k and all_cool else "near"


def groups(site: coldloop.Site, size: int) -> list[range]:
    return [range(first, min(first + size, site.n_cdus)) for first in range(0, site.n_cdus, size)]


def branches(site: coldloop.Site, cdu: int) -> slice:
    first = site.first_branch[cdu]
    return slice(first, first + site.branch_counts[cdu])


def scales_w(site: coldloop.Site, options: LlmOptions) -> Floats:
    """Each CDU's `most_w`."""
    if np.size(options.most_load_w) not in (1, site.n_cdus):
        raise coldloop.InputError(
            f"controllers.llm.most_load_w has {np.size(options.most_load_w)} values, and the site "
            f"{site.n_cdus} CDUs. Give one for all, or one for each."
        )
    return np.full(site.n_cdus, options.most_load_w)


def views(
    site: coldloop.Site, seen: coldloop.Observation, groups: Sequence[range], most_w: Floats
) -> list[View]:
    announced_w, start_s = np.zeros(site.n_cdus), np.full(site.n_cdus, np.inf)
    for job in (each for each in seen.notices if _is_soon(each, seen.time_s)):
        cdus = list(job.cdus) or slice(None)
        announced_w[cdus] += job.load_w * site.branch_counts[cdus] / site.branch_counts[cdus].sum()
        start_s[cdus] = np.minimum(start_s[cdus], job.start_s)
    in_s = np.nan_to_num(start_s - seen.time_s, posinf=0.0).clip(0.0)
    trends, chips_k = (
        _known_mean(site, seen.branch_trend_k_per_s),
        site.max_by_cdu(seen.chip_temperature_k),
    )

    def one(cdu: int) -> Cdu:
        at = branches(site, cdu)
        return Cdu(
            site.cdus[cdu],
            tuple(map(_known, seen.branch_temperature_k[at])),
            tuple(map(_known, seen.branch_power_w[at])),
            _known(trends[cdu]),
            float(seen.command.supply_k[cdu]),
            float(seen.command.dp_kpa[cdu]),
            seen.modes[cdu] if seen.modes else coldloop.Mode.CONTROL,
            _known(chips_k[cdu]),
            float(announced_w[cdu]),
            float(in_s[cdu]),
            float(most_w[cdu]),
            cdu / max(site.n_cdus - 1, 1),
        )

    counts, whole = site.branch_counts, None
    loads = (_known_mean(site, seen.branch_power_w) + announced_w / counts) / most_w
    peaks_k = site.max_by_cdu(seen.branch_temperature_k)
    if (known := seen.in_service & np.isfinite(loads + peaks_k)).any():
        load = np.average(loads[known], weights=(most_w * counts)[known])
        whole = Whole(float(load), float(loads[known].max()), float(peaks_k[known].max()))
    wet_k, water_k, dry_k = map(
        _known, (seen.wet_bulb_k, seen.tower_temperature_k, seen.dry_bulb_k)
    )
    return [View(tuple(map(one, group)), wet_k, water_k, dry_k, whole) for group in groups]


def celsius(kelvin: float) -> float:
    return round(kelvin - coldloop.ZERO_C_K, 6)


def _is_soon(notice: coldloop.Notice, time_s: float) -> bool:
    return notice.start_s - _NOTICE_LEAD_S <= time_s < notice.end_s


def _known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _known_mean(site: coldloop.Site, values: Floats) -> Floats:
    counts = site.sum_by_cdu(np.isfinite(values).astype(float))
    return site.sum_by_cdu(np.nan_to_num(values)) / np.where(counts > 0, counts, np.nan)

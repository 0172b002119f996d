"""Some days of one hall, and what a controller is judged against on them.

The model is fitted to a week of other days under the BMS. The ceilings are the peaks under the BMS.
What takes long to find is kept in a folder.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import NonlinearConstraint, minimize

from benchmarks.halls.days import Days
from benchmarks.halls.dry_hall import CDUS, VARIANTS, DryHall, Variant
from benchmarks.halls.loop import Run, cooling_power_w, drive
from benchmarks.halls.rule import Rule, tuned
from benchmarks.halls.trends import write_trends
from coldloop import Controller, Floats, Limits, Setpoints
from coldloop.config.settings import Settings
from coldloop.model import fitting, save_hall
from coldloop.model.trends import read_trends

_PEAKS = "branch_temperature_k", "chip_temperature_k"
_TREND_DAYS, _TREND_SEED = 7, 0
#: The bound is found for a moment in every so many seconds, each held until it has settled.
_BOUND_EVERY_S, _SETTLE_S = 1700.0, 600.0
_SEARCH: Any = {"initial_tr_radius": 0.15, "final_tr_radius": 0.005, "maxfev": 60}


@dataclass(frozen=True)
class Case:
    hall: str
    seed: int
    kept: Path
    length_days: float = 1.0
    #: Whether the chips have a ceiling too.
    chips: bool = False

    @property
    def variant(self) -> Variant:
        return VARIANTS[self.hall]

    @cached_property
    def days(self) -> Days:
        return self.variant.days(self.length_days, self.seed)

    @cached_property
    def bms(self) -> dict[str, Floats]:
        return self._played(self.variant.bms)

    @cached_property
    def ceilings_k(self) -> Floats:
        """For the branches and for the chips."""
        return np.array([self.bms[name].max() for name in _PEAKS])

    def over_k(self, true: dict[str, Floats]) -> float:
        over_k = np.array([true[name].max() for name in _PEAKS]) - self.ceilings_k
        return float(over_k[: 1 + self.chips].max())

    @cached_property
    def model(self) -> Path:
        path, trends = (self.kept / f"{self.hall}.{kind}" for kind in ("json", "csv"))
        if not path.exists():
            self.kept.mkdir(parents=True, exist_ok=True)
            write_trends(trends, self.variant, self.variant.days(_TREND_DAYS, _TREND_SEED))
            settings = self.variant.settings()
            save_hall(fitting.fit(read_trends([trends], settings), settings).hall, path)
        return path

    def settings(self, sets: Sequence[str] = (), fitted: bool = True) -> Settings:
        own = [f"objective.ceiling_k={self.ceilings_k[0]}"]
        own += [f"objective.chip_ceiling_k={self.ceilings_k[1]}"] * self.chips
        if fitted:
            own.append(f"model.path={json.dumps(str(self.model.absolute()))}")
        return self.variant.settings([*own, *sets])

    def run(
        self,
        controller: str | Controller,
        sets: Sequence[str] = (),
        fitted: bool = True,
        step_s: float = 15.0,
        **more: Any,
    ) -> Run:
        plant, days = DryHall(self.variant), self.days.every(step_s)
        return drive(self.settings(sets, fitted), controller, plant, days, self.variant.bms, **more)

    @property
    def bms_w(self) -> float:
        return float(cooling_power_w(self.bms).mean())

    @property
    def rule_w(self) -> float:
        """Under the best rule that keeps the ceilings, tuned on the true hall and these days."""
        return float(self._kept("rule", self._rule)["power_w"])

    @property
    def bound_w(self) -> float:
        """If the true hall were always at rest, at the best setpoints for the moment."""
        return float(self._kept("bound", self._bound)["power_w"])

    def _kept(self, what: str, find: Callable[[], dict[str, float]]) -> dict[str, float]:
        name = f"{self.hall}-{self.seed}-{self.length_days:g}d{'-chips' * self.chips}-{what}.json"
        if not (path := self.kept / name).exists():
            self.kept.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(find()))
        found: dict[str, float] = json.loads(path.read_text())
        return found

    def _played(self, held: Setpoints) -> dict[str, Floats]:
        days = self.days
        air_k = days.dry_bulb_k, days.wet_bulb_k
        return DryHall(self.variant).play(held, days.power_w, *air_k, days.step_s)

    def _rule(self) -> dict[str, float]:
        def run(rule: Rule) -> tuple[float, float]:
            tower_k = rule.tower_k(self.days.dry_bulb_k)
            true = self._played(Setpoints(rule.supply_k, rule.dp_kpa, np.ones(CDUS), tower_k))
            return float(cooling_power_w(true).mean()), self.over_k(true)

        rule = tuned(run, self._limits)
        found = asdict(rule) | dict(zip(("power_w", "over_k"), run(rule), strict=True))
        return {name: float(value) for name, value in found.items()}

    def _bound(self) -> dict[str, float]:
        days, part, powers_w = self.days.every(_BOUND_EVERY_S), np.full(1 + CDUS, 0.3), []
        for met in zip(days.power_w, days.dry_bulb_k, days.wet_bulb_k, strict=True):
            part, power_w = self._best_at_rest(part, *met)
            powers_w.append(power_w)
        # The moments are a sample, whose error is taken to be that of the BMS's on the same ones.
        sampled_w = cooling_power_w(self.bms)[:: round(_BOUND_EVERY_S / self.days.step_s)].mean()
        return {"power_w": float(np.mean(powers_w) * self.bms_w / sampled_w)}

    def _best_at_rest(
        self, start: Floats, load_w: Floats, dry_k: float, wet_k: float
    ) -> tuple[Floats, float]:
        """The water and the pressures, as parts of their ranges, and the power that they take."""
        limits, plant, supply_k = self._limits, DryHall(self.variant), self.variant.bms.supply_k
        low, high = np.transpose([limits.tower_k, *[limits.dp_kpa] * CDUS])

        @cache
        def settled(*part: float) -> tuple[float, Floats]:
            """With each supply the warmest that the ceilings allow, and the valves that takes."""
            nonlocal supply_k
            tower_k, *dp_kpa = low + np.clip(part, 0, 1) * (high - low)
            for span_s in (_SETTLE_S, 3 * _SETTLE_S):
                held = Setpoints(supply_k, np.array(dp_kpa), np.ones(CDUS), tower_k)
                rest = plant.step(held, load_w, dry_k, wet_k, span_s)
                peaks_k = np.array([rest[name] for name in _PEAKS]) - self.ceilings_k[:, None]
                over_k = peaks_k[: 1 + self.chips].max(axis=0)
                supply_k = np.clip(rest["supply_temperature_k"] - over_k, *limits.supply_k)
            power_w = sum(np.sum(value) for name, value in rest.items() if "power" in name)
            return float(np.log(power_w)), rest["primary_valve"] + 0.05 * over_k.clip(0)

        found = minimize(  # type: ignore[call-overload]
            lambda part: settled(*part)[0],
            start,
            method="COBYQA",
            bounds=[(0, 1)] * len(start),
            constraints=NonlinearConstraint(lambda part: settled(*part)[1], -np.inf, 1.002),
            options=_SEARCH,
        )
        return found.x, float(np.exp(found.fun))

    @cached_property
    def _limits(self) -> Limits:
        return self.variant.settings().limits

"""What an evaluation found, and its JSON form."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coldloop.config.settings import Settings
from coldloop.journal.document import jsonable
from coldloop.site import Floats
from coldloop.text import plain
from coldloop.tools.report.saving import SAME_PEAK_K, Basis, Saving
from coldloop.tools.study.episode import Outcome
from coldloop.tools.study.metrics import BY_KEY, TOWER_ACTIONS, mean
from coldloop.tools.study.plan import ClockName, Plan
from coldloop.tools.study.significance import Significance, saving_interval, significance

FORMAT_VERSION = 1
BOUND = "bound"
TESTED = (
    "weighted_reward",
    "temperature_stability",
    "energy_efficiency",
    "peak_k",
    "cooling_power_w",
)


@dataclass(frozen=True)
class Result:
    """One controller on one clock. `result["peak_k"]` is a metric's mean over the episodes."""

    controller: str
    clock: ClockName
    #: The controller's name, with the clock if both were run.
    label: str
    outcomes: list[Outcome]

    def __getitem__(self, key: str) -> float:
        return mean(self.by_episode(key))

    def by_episode(self, key: str) -> Floats:
        return np.array([outcome["scores"][key] for outcome in self.outcomes])

    def deviation(self, key: str) -> float:
        """The sample standard deviation over the episodes: NaN if there is only one."""
        known = self.by_episode(key)[np.isfinite(self.by_episode(key))]
        return float(known.std(ddof=1)) if known.size > 1 else math.nan

    @property
    def highest_peak_k(self) -> float:
        return float(np.fmax.reduce(self.by_episode("peak_k")))

    @property
    def tower_actions(self) -> dict[str, float]:
        """The share of steps at each of the paper's nine tower offsets, and beyond them."""
        counts = np.sum([outcome["tower_actions"] for outcome in self.outcomes], axis=0)
        return dict(zip(TOWER_ACTIONS, (counts / max(counts.sum(), 1)).tolist(), strict=True))

    @property
    def interventions(self) -> dict[str, float]:
        """In how many steps of an episode each rule of the guard changed the command."""
        total = sum((Counter(outcome["rules"]) for outcome in self.outcomes), Counter[str]())
        return {rule: count / len(self.outcomes) for rule, count in sorted(total.items())}

    @property
    def mostly_fallback(self) -> bool:
        return self["baseline_share"] > 0.5

    @property
    def warnings(self) -> list[str]:
        name, found = self.label, []
        fault = next((o["fault"] for o in reversed(self.outcomes) if o["fault"]), "")
        cause = f" When last asked, it {plain(fault, 300)}." if fault else ""
        if self.mostly_fallback:
            found.append(
                f"{name}'s result came mostly from fallback: the baseline acted in its place "
                f"{self['baseline_share']:.0%} of the time, so these figures say little about "
                f"{self.controller}.{cause}"
            )
        if self["unadvised_share"] > 0.5:
            found.append(
                f"{name}'s result came mostly from fallback to its policy alone: it had no advice "
                f"from the language model {self['unadvised_share']:.0%} of the time."
            )
        if self["trip_ticks"] > 0:
            found.append(
                f"{name} reached the trip temperature, and the guard cooled for it in "
                f"{self.by_episode('trip_ticks').sum():,.0f} steps."
            )
        if blind := sum(outcome["blind_steps"] for outcome in self.outcomes):
            found.append(
                f"{name} had an unknown or implausible branch temperature in {blind:,} steps. "
                "Its scores leave those values out."
            )
        return found


@dataclass(frozen=True)
class Study:
    """`study["ppo"]` is a result by its label, and `study["bound"]` the bound's."""

    settings: Settings
    plan: Plan
    results: list[Result]
    bound: Result | None
    notes: list[str]

    def __getitem__(self, label: str) -> Result:
        return {result.label: result for result in self.columns}[label]

    @property
    def columns(self) -> list[Result]:
        return self.results if self.bound is None else [*self.results, self.bound]

    @property
    def warnings(self) -> list[str]:
        return [*(text for result in self.results for text in result.warnings), *self.notes]

    @property
    def aim(self) -> str:
        """The metric that the configured objective, and so the bound, is about."""
        return "weighted_reward" if self.settings.objective.kind == "track" else "cooling_power_w"

    @property
    def scored_h(self) -> float:
        return sum(each["steps"] for each in self.results[0].outcomes) * self.plan.step_s / 3600

    @property
    def yardstick(self) -> Result:
        """What the others are compared with: the stand-in for a BMS, or else the first."""
        stand_in = self.settings.plant.stand_in
        return next((each for each in self.results if each.controller == stand_in), self.results[0])

    def saved(self, result: Result) -> Saving:
        other, key = self.yardstick, "cooling_power_w"
        return Saving(
            basis=Basis.MODEL,
            name=plain(result.label, 60),
            other=plain(other.label, 60),
            other_kwh=other[key] * self.scored_h / 1000,
            fraction=1 - result[key] / other[key] if other[key] else math.nan,
            interval=saving_interval(result.by_episode(key), other.by_episode(key)),
            peak_change_k=result.highest_peak_k - other.highest_peak_k,
        )

    @cached_property
    def saving(self) -> Saving | None:
        """That of the best controller. One that ran hot or mostly fell back comes last."""
        rivals = [each for each in self.results if each is not self.yardstick]
        if not rivals or not self.yardstick["cooling_power_w"] > 0:
            return None
        hot_k = max(self.settings.objective.ceiling_k, self.yardstick.highest_peak_k) + SAME_PEAK_K
        sign = 1 if self.aim == "cooling_power_w" else -1
        return self.saved(
            min(
                rivals,
                key=lambda r: (r.mostly_fallback, r.highest_peak_k > hot_k, sign * r[self.aim]),
            )
        )

    def gap_closed(self, result: Result) -> float:
        """How much of the way from the yardstick to the bound a result has come."""
        if self.bound is None:
            return math.nan
        start = self.yardstick[self.aim]
        gap = self.bound[self.aim] - start
        return (result[self.aim] - start) / gap + 0.0 if gap else math.nan

    @cached_property
    def tests(self) -> dict[str, Significance]:
        """Empty unless there are two controllers and two episodes."""
        if len(self.results) < 2 or self.plan.episode_count < 2:
            return {}
        return {
            key: significance(np.array([result.by_episode(key) for result in self.results]))
            for key in TESTED
        }

    def rows(self) -> list[dict[str, Any]]:
        """What `evaluate --json` prints. An unknown value is None."""
        return [jsonable(self._row(place)) for place in range(len(self.columns))]

    def _row(self, place: int) -> dict[str, Any]:
        result = self.columns[place]
        return {
            "controller": result.controller,
            "label": result.label,
            "clock": result.clock,
            **{key: result[key] for key in BY_KEY},
            "highest_peak_k": result.highest_peak_k,
            "saved_fraction": self.saved(result).fraction,
            "gap_closed": self.gap_closed(result),
            "mostly_fallback": result.mostly_fallback,
            "warnings": [*result.warnings, *self.notes],
            "interventions": result.interventions,
            "tower_actions": result.tower_actions,
            "std": {key: result.deviation(key) for key in BY_KEY},
            "by_episode": {key: result.by_episode(key).tolist() for key in BY_KEY},
            "significance": {} if result is self.bound else self._significance(place),
            "episodes": len(result.outcomes),
            "steps": result.outcomes[0]["steps"],
            "step_s": self.plan.step_s,
            "warmup_s": self.plan.unscored_s,
            "format_version": FORMAT_VERSION,
        }

    def _significance(self, place: int) -> dict[str, Any]:
        return {
            key: {
                "anova_p": test.anova_p,
                "blocked_anova_p": test.blocked_anova_p,
                "paired_p": {
                    self.results[sum(pair) - place].label: p_value
                    for pair, p_value in test.pair_p.items()
                    if place in pair
                },
            }
            for key, test in self.tests.items()
        }

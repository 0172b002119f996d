"""An episode's scores: appendix F of the paper, and what an operator would also ask."""

import math
from dataclasses import dataclass, replace

import numpy as np

from coldloop.config.settings import Settings
from coldloop.model import hall_of
from coldloop.model.reward import STABILITY_SCALE_K as STABILITY_SCALE_K
from coldloop.model.reward import STABILITY_WEIGHT as STABILITY_WEIGHT
from coldloop.model.reward import efficiency as efficiency
from coldloop.model.reward import stability as stability
from coldloop.model.reward import weighted as weighted
from coldloop.signals import RESTING_APPROACH_K, ZERO_C_K
from coldloop.site import Floats
from coldloop.tools.study.trace import Trace, spans

TARGET_RANGE_K = 2.0
#: The paper's nine tower actions are offsets from the resting approach, this far apart.
_LEVEL_K = 0.05
TOWER_ACTIONS = ("below", *(f"{level * _LEVEL_K:+.2f}" for level in range(-4, 5)), "above")


@dataclass(frozen=True)
class Metric:
    """How a score is shown to a person. JSON has it in SI units, under its key."""

    label: str
    digits: int
    scale: float = 1.0
    offset: float = 0.0

    def shown(self, value: float) -> float:
        return value * self.scale + self.offset

    def in_unit(self, unit: str) -> "Metric":
        if unit == "C" or "°C" not in self.label:
            return self
        offset = 1.8 * self.offset + 32 if self.offset else 0.0
        return replace(self, label=self.label.replace("°C", "°F"), scale=1.8, offset=offset)


METRICS: dict[str, dict[str, Metric]] = {
    "Scores": {
        "weighted_reward": Metric("Weighted reward", 4),
        "temperature_stability": Metric("Temperature stability", 4),
        "energy_efficiency": Metric("Energy efficiency, fans only", 4),
        "peak_k": Metric("Peak temperature, °C", 2, offset=-ZERO_C_K),
    },
    "Temperature": {
        "mean_temperature_k": Metric("Mean temperature, °C", 2, offset=-ZERO_C_K),
        "chip_peak_k": Metric("Hottest chip, °C", 2, offset=-ZERO_C_K),
        "mean_deviation_k": Metric("Mean deviation, °C", 2),
        "max_deviation_k": Metric("Largest deviation, °C", 2),
        "in_range_share": Metric("Time in target range, %", 1, 100),
        "over_ceiling_kh": Metric("Over the ceiling, °C·h", 2),
    },
    "Energy": {
        "tower_power_w": Metric("Fans, kW", 1, 1e-3),
        "pump_power_w": Metric("Pumps, kW", 1, 1e-3),
        "chiller_power_w": Metric("Chillers, kW", 1, 1e-3),
        "cooling_power_w": Metric("Cooling power, kW", 1, 1e-3),
        "pue": Metric("PUE, cooling only", 4),
        "cost_usd_per_h": Metric("Cost, USD/h", 2),
        "carbon_kg_per_h": Metric("CO₂, kg/h", 1),
    },
    "Control": {
        "control_change": Metric("Change a step, % of range", 2, 100),
        "recovery_steps": Metric("Recovery time, steps", 1),
        "supply_travel_k_per_h": Metric("Supply travel, °C/h", 1),
        "dp_travel_kpa_per_h": Metric("Pressure travel, kPa/h", 1),
        "valve_travel_per_h": Metric("Valve travel, shares/h", 2),
        "tower_travel_k_per_h": Metric("Tower travel, °C/h", 1),
    },
    "Guard and fallback": {
        "intervention_ticks": Metric("Guard stepped in, steps", 1),
        "trip_ticks": Metric("Tripped, steps", 1),
        "fallback_ticks": Metric("In fallback, steps", 1),
        "fallback_share": Metric("In fallback, %", 1, 100),
        "baseline_share": Metric("Left to the baseline, %", 1, 100),
    },
    "Language model": {
        "llm_latency_s": Metric("Inference time, s", 2),
        "llm_max_latency_s": Metric("Longest inference, s", 2),
        "llm_influence": Metric("LLM influence, %", 1, 100),
        "llm_valid_share": Metric("Valid replies, %", 1, 100),
        "unadvised_share": Metric("Without advice, %", 1, 100),
    },
}
BY_KEY = {key: metric for group in METRICS.values() for key, metric in group.items()}


def score(trace: Trace, settings: Settings) -> dict[str, float]:
    """Every metric of one episode. One that the trace cannot tell is NaN."""
    scores = dict.fromkeys(BY_KEY, math.nan) | _plant(trace, settings)
    if "fallback" in trace:
        scores |= _control(trace, settings) | _language_model(trace)
    return scores


def _plant(trace: Trace, settings: Settings) -> dict[str, float]:
    # Each step is scored and then averaged. In the paper's tables, stability is always a little
    # over 1 − mean deviation / 10, which only this order gives.
    deviation_k, fan_w = trace["deviation_k"], trace["fan_power_w"]
    stable = stability(deviation_k)
    efficient = efficiency(fan_w, hall_of(settings).nominal_power_w)
    cooling_w, it_w = mean(trace["cooling_power_w"]), mean(trace["it_power_w"])
    over_k = np.maximum(trace["peak_k"] - settings.objective.ceiling_k, 0.0)
    inside = deviation_k <= TARGET_RANGE_K
    return {
        "weighted_reward": mean(weighted(stable, efficient)),
        "temperature_stability": mean(stable),
        "energy_efficiency": mean(efficient),
        "peak_k": _largest(trace["peak_k"]),
        "chip_peak_k": _largest(trace["chip_peak_k"]),
        "mean_temperature_k": mean(trace["mean_k"]),
        "mean_deviation_k": mean(deviation_k),
        "max_deviation_k": _largest(trace["max_deviation_k"]),
        "in_range_share": float(inside.mean()),
        "over_ceiling_kh": float(np.nansum(over_k)) * settings.loop.period_s / 3600,
        "tower_power_w": mean(fan_w),
        "pump_power_w": mean(trace["pump_power_w"]),
        "chiller_power_w": mean(trace["chiller_power_w"]),
        "cooling_power_w": cooling_w,
        "pue": 1 + cooling_w / it_w if it_w > 0 else math.nan,
        "cost_usd_per_h": cooling_w / 1000 * settings.metrics.tariff_usd_per_kwh,
        "carbon_kg_per_h": cooling_w / 1000 * settings.metrics.carbon_kg_per_kwh,
    }


def _control(trace: Trace, settings: Settings) -> dict[str, float]:
    span = spans(settings.limits)
    moves = {name: mean(trace[f"move_{name}"]) for name in span if f"move_{name}" in trace}
    hourly = {name: moves.get(name, math.nan) * 3600 / settings.loop.period_s for name in span}
    outside = ~(trace["deviation_k"] <= TARGET_RANGE_K)
    spells = np.count_nonzero(np.diff(outside.astype(int), prepend=0) == 1)
    return {
        "control_change": mean(np.array([move / span[name] for name, move in moves.items()])),
        "recovery_steps": float(outside.sum() / max(spells, 1)),
        "supply_travel_k_per_h": hourly["supply_k"],
        "dp_travel_kpa_per_h": hourly["dp_kpa"],
        "valve_travel_per_h": hourly["valves"],
        "tower_travel_k_per_h": hourly["tower_k"],
        "intervention_ticks": float(trace["intervened"].sum()),
        "trip_ticks": float(trace["tripped"].sum()),
        "fallback_ticks": float(trace["fallback"].sum()),
        "fallback_share": mean(trace["fallback"]),
        "baseline_share": mean(trace["left_to_baseline"]),
    }


def _language_model(trace: Trace) -> dict[str, float]:
    if np.isnan(trace["influenced"]).all():
        return {}
    requests = float(np.nansum(trace["requests"]))
    valid = float(np.nansum(trace["valid_replies"]))
    return {
        "llm_latency_s": mean(trace["llm_latency_s"]),
        "llm_max_latency_s": _largest(trace["llm_latency_s"]),
        "llm_influence": mean(np.nan_to_num(trace["influenced"])),
        "llm_valid_share": valid / requests if requests else math.nan,
        "unadvised_share": mean(trace["unadvised"]),
    }


def tower_actions(trace: Trace) -> list[int]:
    """How many steps were nearest to each of TOWER_ACTIONS."""
    approach_k = trace["approach_k"][np.isfinite(trace["approach_k"])]
    levels = np.clip(np.rint((approach_k - RESTING_APPROACH_K) / _LEVEL_K), -5, 5).astype(int)
    return [int(count) for count in np.bincount(levels + 5, minlength=len(TOWER_ACTIONS))]


def mean(values: Floats) -> float:
    """Of the known values: NaN if there are none."""
    known = values[np.isfinite(values)]
    return float(known.mean()) if known.size else math.nan


def _largest(values: Floats) -> float:
    return float(np.fmax.reduce(values))

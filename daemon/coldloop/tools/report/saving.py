"""A saving, in the words and the JSON that every report of one shares."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from coldloop.config.metrics import MetricSettings
from coldloop.explain import Units
from coldloop.text import plain

#: A peak that moves by less than this is the same, as far as a sensor can tell.
SAME_PEAK_K = 0.25


class Basis(StrEnum):
    MODEL = "model"
    TRIAL = "trial"


@dataclass(frozen=True, kw_only=True)
class Saving:
    """A figure that is not known is NaN."""

    basis: Basis
    #: Who is compared with whom, as a sentence calls them.
    name: str
    other: str
    #: What the other uses in the same time.
    other_kwh: float
    fraction: float
    #: The fraction's 95% range.
    interval: tuple[float, float] = (math.nan, math.nan)
    peak_change_k: float = math.nan

    @property
    def kwh(self) -> float:
        return self.other_kwh * self.fraction

    @property
    def has_interval(self) -> bool:
        return all(map(math.isfinite, self.interval))

    def sentence(self, units: Units, verb: str = "used", when: str = "") -> str:
        """Such as: X used 900 kWh for cooling, 12% less than Y, at the same peak temperature."""
        amount = f"{percent(abs(self.fraction))} {'less' if self.fraction >= 0 else 'more'} than"
        amount = "the same as" if abs(self.fraction) < 0.0005 else amount
        change_k, peak = self.peak_change_k, ""
        if abs(change_k) < SAME_PEAK_K:
            peak = ", at the same peak temperature"
        elif math.isfinite(change_k):
            way = "higher" if change_k > 0 else "lower"
            peak = f", at a peak temperature {units.difference(change_k, 'K')} {way}"
        doubt = ""
        if self.has_interval and self.interval[0] <= 0 < self.interval[1]:
            doubt = " That is within the uncertainty, so no saving is shown."
        used = f"{amount_of(self.other_kwh - self.kwh)} kWh for cooling{when}"
        return plain(f"{self.name} {verb} {used}, {amount} {self.other}{peak}.{doubt}")

    def span(self) -> str:
        return " to ".join(map(percent, self.interval)) if self.has_interval else "not known"

    def figures(self, rates: MetricSettings) -> list[tuple[str, str]]:
        """Each with its caption."""
        kwh, tariff, carbon = self.kwh, rates.tariff_usd_per_kwh, rates.carbon_kg_per_kwh
        doubt = f"; 95% interval {self.span()}" if self.has_interval else ""
        return [
            (percent(self.fraction), f"of cooling energy saved{doubt}"),
            (f"{amount_of(kwh)} kWh", f"saved, of {amount_of(self.other_kwh)} kWh"),
            (f"{amount_of(kwh * tariff)} USD", f"saved, at {tariff:g} USD/kWh"),
            (f"{amount_of(kwh * carbon)} kg", f"of CO₂ avoided, at {carbon:g} kg/kWh"),
        ]

    def document(self, rates: MetricSettings) -> dict[str, Any]:
        return {
            "basis": str(self.basis),
            "saved_fraction": self.fraction,
            "interval": list(self.interval) if self.has_interval else None,
            "saved_kwh": self.kwh,
            "baseline_kwh": self.other_kwh,
            "saved_usd": self.kwh * rates.tariff_usd_per_kwh,
            "saved_co2_kg": self.kwh * rates.carbon_kg_per_kwh,
            "tariff_usd_per_kwh": rates.tariff_usd_per_kwh,
            "carbon_kg_per_kwh": rates.carbon_kg_per_kwh,
            "peak_change_k": self.peak_change_k,
        }


def percent(fraction: float) -> str:
    if not math.isfinite(fraction):
        return "–"
    return f"{fraction:z.{0 if abs(fraction) >= 0.0995 else 1}%}".replace("-", "−")


def amount_of(value: float) -> str:
    if not math.isfinite(value):
        return "–"
    return f"{value:z,.{0 if abs(value) >= 99.95 else 1}f}".replace("-", "−")

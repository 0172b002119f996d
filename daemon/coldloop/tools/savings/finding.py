"""What a saving is worked out from, and what comes of it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coldloop.config.metrics import MetricSettings
from coldloop.explain import Units
from coldloop.journal.document import jsonable
from coldloop.site import Floats
from coldloop.tools.report import Report
from coldloop.tools.report.saving import Saving

#: The journal's minutes, as columns.
Minutes = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Run:
    """What the daemon's config said."""

    rates: MetricSettings = field(default_factory=MetricSettings)
    units: Units = field(default_factory=Units)
    zone: tzinfo = UTC

    def clock(self, time: float) -> str:
        return f"{datetime.fromtimestamp(time, self.zone):%Y-%m-%d %H:%M}"


@dataclass(frozen=True)
class Finding:
    saving: Saving
    report: Report
    rates: MetricSettings
    #: More keys for the JSON.
    facts: dict[str, Any]

    def document(self) -> dict[str, Any]:
        words = {"sentence": self.report.sentence, "warnings": list(self.report.warnings)}
        document: dict[str, Any] = jsonable(self.saving.document(self.rates) | words | self.facts)
        return document


def rows_of(minutes: Minutes, chosen: NDArray[Any]) -> Minutes:
    return {name: column[chosen] for name, column in minutes.items()}


def means(groups: NDArray[Any], values: Floats, weights: Floats, count: int = 0) -> Floats:
    """The weighted mean of what is known in each group, which are numbered from 0."""
    weights = np.where(np.isfinite(values), weights, 0.0)
    total = np.bincount(groups, weights, count)
    return np.bincount(groups, np.nan_to_num(values) * weights, count) / np.where(
        total, total, np.nan
    )


def highest(values: Floats) -> float:
    return float(np.fmax.reduce(values, axis=None, initial=np.nan))

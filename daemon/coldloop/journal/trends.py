"""Rows of figures, thinned for a chart: each bucket's peak, and the means of the rest."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from coldloop.journal.minutes import Minute

#: What every trend's rows begin with.
HEAD = ("tick", "time", "last_time", "peak_tick", "peak_time", "peak_k")
_SETPOINTS = [(stage, name) for name in ("supply_k", "dp_kpa") for stage in ("asked", "in_force")]
CDU_TREND = (
    *HEAD,
    *("mean_k", "load_w", "supply_temperature_k", "bms", "tripped"),
    *(f"{stage}_{name}" for stage, name in _SETPOINTS),
)
_TICK, _TIME, _LAST_TIME, _PEAK_TICK, _, _PEAK_K = range(len(HEAD))


def cdu_row(minute: Minute, cdu: int) -> list[float]:
    site, arrays, period_s = minute.rules.site, minute.arrays, minute.rules.period_s

    def value(name: str, default: float = math.nan) -> float:
        return float(arrays[name][cdu]) if name in arrays else default

    def branches(name: str) -> Any:
        first = site.first_branch[cdu]
        return arrays[name][first : first + site.branch_counts[cdu]] if name in arrays else [np.nan]

    offset = value("peak_offset", 0.0)
    return [
        *(minute.tick, minute.time, minute.time + minute.seconds - period_s),
        *(minute.tick + offset, minute.time + offset * period_s, value("peak_k")),
        *(np.mean(branches("branch_temperature_k")), np.sum(branches("branch_power_w"))),
        *(value("supply_temperature_k"), 1 - value("sent"), value("tripped")),
        *(value(f"{stage}.{name}") for stage, name in _SETPOINTS),
    ]


def current(rows: Sequence[Any], width: int) -> Any:
    """As a table. A fast run leaves ticks in the future, which the runs after it supersede."""
    table = np.array(rows, dtype=float).reshape(-1, width)
    return table[table[:, _TIME] <= np.minimum.accumulate(table[::-1, _TIME])[::-1]]


def thinned(table: Any, names: Sequence[str], points: int) -> dict[str, list[Any]]:
    if not len(table):
        return {name: [] for name in names}
    size = math.ceil(len(table) / max(points, 1))
    starts = np.arange(0, len(table), size)
    known = np.add.reduceat(np.isfinite(table).astype(float), starts)
    thin = np.add.reduceat(np.nan_to_num(table), starts) / np.where(known, known, np.nan)
    peaks_k = np.full(len(starts) * size, -np.inf)
    peaks_k[: len(table)] = np.nan_to_num(table[:, _PEAK_K], nan=-np.inf)
    peaks = starts + peaks_k.reshape(-1, size).argmax(axis=1)
    thin[:, :_LAST_TIME] = table[starts, :_LAST_TIME]
    thin[:, _LAST_TIME] = np.maximum.reduceat(table[:, _LAST_TIME], starts)
    thin[:, _PEAK_TICK : _PEAK_K + 1] = table[peaks, _PEAK_TICK : _PEAK_K + 1]
    columns = dict(zip(names, np.where(np.isnan(thin), None, thin).T.tolist(), strict=True))  # type: ignore[call-overload]
    return columns | {name: [int(tick) for tick in columns[name]] for name in ("tick", "peak_tick")}

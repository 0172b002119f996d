"""Trends as a fit needs them: what drove the hall, with no gaps, and what the hall then did."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.ndimage import binary_opening

from coldloop.config.rules import Limits
from coldloop.model.state import Outputs
from coldloop.model.trends import Trends
from coldloop.points import COOLING_POWER, POINTS, Scope
from coldloop.signals import Setpoints
from coldloop.site import Bools, Floats, Site

#: Arrays by the names of their points. Rows of time come before the places.
Table = dict[str, Floats]

# An input that is unknown for longer than this cannot be made up, so those rows judge nothing.
_LONGEST_GAP_S = {"branch_power": 600.0, "wet_bulb": 10_800.0, "dry_bulb": 10_800.0}
#: Where a setpoint was not recorded, its loop is taken to have held it.
STANDS_FOR = {"supply": "supply_temperature", "dp": "pressure", "tower": "tower_temperature"}
_USUAL_APPROACH_K = 8.0
_STOPPED = 0.08


@dataclass(frozen=True)
class History:
    site: Site
    step_s: float
    #: Loads, weather and all four setpoints. Only a bulb that was never recorded is NaN.
    given: Table
    #: Each has a last axis of places, also those of the site. NaN is unknown.
    measured: Table
    #: When a change came: 0 at any time between two rows, 1 just after the row before the one
    #: that shows it, and -1 just before that one.
    lead: int = 0

    def __len__(self) -> int:
        return len(self.given["tower"])

    @classmethod
    def of(cls, trends: Trends, site: Site, limits: Limits) -> Self:
        given = {name: trends.filled(name) for name in _LONGEST_GAP_S}
        given["valve"] = site.shares(np.nan_to_num(trends.filled("valve"), nan=1.0))
        for name, sensor in STANDS_FOR.items():
            given[name] = trends.filled(name)
            if np.isnan(given[name]).any():
                calm = _smoothed(trends.filled(sensor), round(600 / trends.step_s))
                given[name] = np.where(np.isnan(given[name]), calm, given[name])
        usual_kpa = np.mean(limits.of(site).dp_kpa, axis=0)
        if np.isnan(given["dp"]).any():
            flow = _smoothed(trends.filled("flow"), round(600 / trends.step_s))
            share = np.nan_to_num(flow / np.maximum(np.median(flow, axis=0), 1e-9), nan=1.0)
            given["dp"] = np.where(np.isnan(given["dp"]), usual_kpa * share**2, given["dp"])
        water_k = np.median(given["supply"].min(-1)) - _USUAL_APPROACH_K
        given["tower"] = np.nan_to_num(given["tower"], nan=water_k)

        blind = site.any_by_cdu(_long_gaps(trends, "branch_power"))
        blind_site = blind.mean(-1, keepdims=True) > 0.05
        if bulbs := [_long_gaps(trends, n) for n in ("wet_bulb", "dry_bulb") if n in trends]:
            blind_site |= np.any(bulbs, axis=0)[:, None]
        blind |= _stopped(trends)
        masks = {Scope.SITE: blind_site, Scope.CDU: blind, Scope.BRANCH: site.per_branch(blind)}
        measured = {
            name: np.where(masks[POINTS[name].scope], np.nan, columns(trends[name], name))
            for name in Outputs.points(trends.site)
        }
        return cls(site, trends.step_s, given, measured)

    def only(self, rows: Bools) -> "History":
        """With nothing measured in the other rows."""
        kept = {n: np.where(rows[:, None], values, np.nan) for n, values in self.measured.items()}
        return replace(self, measured=kept)


def columns(values: Floats, name: str) -> Floats:
    return values[..., None] if POINTS[name].scope is Scope.SITE else values


def asked(given: Table) -> Setpoints:
    return Setpoints(given["supply"], given["dp"], given["valve"], given["tower"])


def cooling_w(table: Table, meters: Table | None = None) -> Floats:
    """The sum of the power meters, in the rows and the places in which `meters` knows them.

    A large hall seldom has every CDU's pump at once, so up to half of those may be left out.
    """
    total_w = np.zeros(1)
    for name in (name for name in COOLING_POWER if name in (meters or table)):
        known = np.isfinite((meters or table)[name])
        total_w = total_w + np.where(
            known.mean(-1) >= 0.5, table[name].sum(-1, where=known), np.nan
        )
    return total_w


def means(values: Floats, count: int, least: float = 0.5) -> Floats:
    """Over each `count` rows. NaN where less than the share `least` of them is known."""
    firsts, known = np.arange(0, len(values), count), np.isfinite(values)
    counts = np.add.reduceat(known, firsts, dtype=float)
    sums: Floats = np.add.reduceat(np.where(known, values, 0.0), firsts)
    return sums / np.where(counts >= least * count, counts, np.nan)


def _smoothed(values: Floats, rows: int) -> Floats:
    frame = pd.DataFrame(values).rolling(max(rows, 1) | 1, center=True, min_periods=1)
    smooth: Floats = frame.median().to_numpy().reshape(values.shape)
    return smooth


def _stopped(trends: Trends) -> Bools:
    """For each row and CDU. A spare that stands still has stale water, and tells of no pump."""
    site = trends.site
    stopped = np.zeros((len(trends), site.n_cdus), bool)
    if "running" in trends:
        firsts = site.cdu_of_unit.searchsorted(np.arange(site.n_cdus))
        stopped |= np.logical_and.reduceat(trends["running"] < 0.5, firsts, axis=-1)
    for name in ("flow", "cdu_pump_power", "pressure"):
        if name in trends:
            usual = np.nan_to_num(np.nanquantile(trends[name], 0.9))
            own = np.quantile(np.nan_to_num(trends[name]), 0.9, axis=0)
            stopped |= trends[name] <= _STOPPED * np.where(own > 0.01 * usual, own, usual)
    return stopped


def _long_gaps(trends: Trends, name: str) -> Bools:
    unknown = np.isnan(trends[name])
    rows = int(_LONGEST_GAP_S[name] / trends.step_s) + 1
    gaps: Bools = binary_opening(unknown, np.ones((rows, *[1] * (unknown.ndim - 1)), bool))
    return gaps

"""Whether controllers really differ: the paper's ANOVA and post-hoc t-tests."""

import math
import warnings
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from coldloop.site import Floats

#: Differences within this share of the values are rounding, which a t-test would take for real.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Significance:
    """The p-values for one metric. NaN where the episodes cannot tell."""

    #: One-way, as in the paper: it takes the spread between episodes for noise.
    anova_p: float
    #: With each episode as a block, which uses the fact that all controllers met the same ones.
    blocked_anova_p: float
    #: Paired t-tests by controllers' places, with Holm's correction for their number.
    pair_p: dict[tuple[int, int], float]


def significance(scores: Floats) -> Significance:
    """`scores` has a row for each of two or more controllers, and two or more episodes."""
    from scipy import stats  # Slow to import, and every episode's process imports us.

    def alike(rows: Floats) -> bool:
        return bool(np.ptp(rows, axis=0).max() <= _ROUNDING * np.abs(rows).max())

    controllers, episodes = scores.shape
    pairs = list(combinations(range(controllers), 2))
    if alike(scores):
        return Significance(1.0, 1.0, dict.fromkeys(pairs, 1.0))
    with warnings.catch_warnings(action="ignore"):  # A lead that never varies has a p-value of 0.
        anova_p = float(stats.f_oneway(*scores).pvalue)
        paired = [
            1.0 if alike(scores[[a, b]]) else stats.ttest_rel(*scores[[a, b]])[1] for a, b in pairs
        ]
        # Taking out each episode's mean uses up one row's degrees of freedom.
        ratio = stats.f_oneway(*(scores - scores.mean(0))).statistic * (1 - 1 / controllers)
    blocked_p = float(stats.f.sf(ratio, controllers - 1, (controllers - 1) * (episodes - 1)))
    corrected = _holm(np.array(paired, float)).tolist()
    return Significance(anova_p, blocked_p, dict(zip(pairs, corrected, strict=True)))


def saving_interval(ours: Floats, theirs: Floats) -> tuple[float, float]:
    """The 95% range of 1 − mean(ours) / mean(theirs), from paired episodes."""
    from scipy import stats

    if len(ours) < 2 or not np.isfinite(ours + theirs).all() or not theirs.mean() > 0:
        return math.nan, math.nan
    ratio = float(ours.mean() / theirs.mean())
    half = float(
        stats.t.ppf(0.975, len(ours) - 1) * stats.sem(ours - ratio * theirs) / theirs.mean()
    )
    return 1 - ratio - half, 1 - ratio + half


def _holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values)
    corrected = np.empty_like(p_values)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1.0)

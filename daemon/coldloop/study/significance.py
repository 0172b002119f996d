"""Whether controllers really differ: the paper's ANOVA and post-hoc t-tests."""

import math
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
    from scipy.special import fdtrc  # Slow to import, and every episode's process imports us.

    controllers, episodes = scores.shape
    floor = (_ROUNDING * np.abs(scores).max()) ** 2 * scores.size
    between = episodes * np.square(scores.mean(1) - scores.mean()).sum()
    within = scores - scores.mean(1, keepdims=True)
    residual = within - within.mean(0)

    def p_value(effect: float, effect_df: int, error: float, error_df: int) -> float:
        if not effect > floor:
            return 1.0 if math.isfinite(effect) else math.nan
        ratio = effect / effect_df / (max(error, floor) / error_df)
        return float(fdtrc(effect_df, error_df, ratio))

    def paired(gaps: Floats) -> float:
        # F with one degree of freedom is t squared.
        spread = np.square(gaps - gaps.mean()).sum()
        return p_value(episodes * gaps.mean() ** 2, 1, spread, episodes - 1)

    pairs = list(combinations(range(controllers), 2))
    corrected = _holm(np.array([paired(scores[a] - scores[b]) for a, b in pairs]))
    effect_df = controllers - 1
    return Significance(
        p_value(between, effect_df, np.square(within).sum(), controllers * (episodes - 1)),
        p_value(between, effect_df, np.square(residual).sum(), effect_df * (episodes - 1)),
        dict(zip(pairs, corrected.tolist(), strict=True)),
    )


def _holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values)
    corrected = np.empty_like(p_values)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1.0)

"""The statistics of a randomised trial. The unit of chance is the block, never the minute.

Power is predicted from load and weather, on each side, by a curve that never saw the block that
it predicts. The measured power then corrects those predictions, so a poor curve widens the
interval and does not bias it. This is augmented inverse-probability weighting, cross-fitted.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from coldloop.config.trial import TrialSettings
from coldloop.site import Bools, Floats, Ints
from coldloop.tools.savings.finding import Minutes, means

#: On each side, for an interval.
LEAST_BLOCKS = 3
_BIN_S = 600.0
#: The knots of each grid, in load and in one measure of the weather.
_KNOTS = {"outdoor": (4, 7), "wet_bulb_k": (3, 5)}
#: In bins' worth of evidence: how firmly a curve is held straight, and alike on the two sides.
_RIDGE = 0.3


@dataclass(frozen=True)
class Blocks:
    """Those that are compared. Powers are means, after the washout."""

    number: Ints
    start: Floats
    is_bms: Bools
    #: The chance that its side had of being drawn, which changes with `bms_share`.
    chance: Floats
    power_w: Floats
    #: As [blocks, 2]: what Coldloop and the BMS would use, by the other blocks.
    predicted_w: Floats
    outdoor_k: Floats
    #: How many of Coldloop's blocks, and of the BMS's, had too little metered.
    lost: tuple[int, int]

    @property
    def counts(self) -> tuple[int, int]:
        return int((~self.is_bms).sum()), int(self.is_bms.sum())


@dataclass(frozen=True)
class Difference:
    fraction: float = math.nan
    interval: tuple[float, float] = (math.nan, math.nan)
    #: Coldloop's mean power and the BMS's, both at the whole trial's loads and weather.
    power_w: tuple[float, float] = (math.nan, math.nan)


def blocks_of(minutes: Minutes, trial: TrialSettings) -> Blocks:
    """A block is the side's that it was drawn for, whatever then happened in it."""
    time, power_w = minutes["time"], minutes["cooling_power_w"]
    numbers, first, block = np.unique(minutes["block"], return_index=True, return_inverse=True)
    is_bms = minutes["bms_block"][first] > 0.5
    share = minutes["bms_share"][first] if "bms_share" in minutes else trial.bms_share
    into_s = time - numbers[block] * trial.block_s
    seconds = np.clip(into_s + minutes["seconds"] - trial.washout_s, 0, minutes["seconds"])
    seconds = np.where(np.isfinite(power_w), seconds, 0.0)
    kept = np.bincount(block, seconds) >= (trial.block_s - trial.washout_s) / 2
    # The first block and the last are cut short by the calendar, and not by a fault.
    lost = (~kept)[1:-1], is_bms[1:-1]

    rows = kept[block] & (seconds > 0)
    keys = np.stack([(np.cumsum(kept) - 1)[block[rows]], into_s[rows] // _BIN_S])
    (owner, _), bins = np.unique(keys.astype(np.intp), axis=1, return_inverse=True)
    weights = np.bincount(bins, seconds[rows]).astype(float)
    binned = {
        name: means(bins, minutes[name][rows], seconds[rows])
        for name in ("cooling_power_w", "it_power_w", "dry_bulb_k", "wet_bulb_k")
    }
    has_dry = np.isfinite(binned["dry_bulb_k"]).any()
    binned["outdoor"] = binned["dry_bulb_k" if has_dry else "wet_bulb_k"]
    predicted_w = np.empty((0, 2))
    if kept.any():
        each = _predicted(binned, is_bms[kept][owner], owner, weights / weights.mean())
        predicted_w = np.stack([means(owner, side, weights) for side in each.T], axis=1)
    return Blocks(
        numbers[kept].astype(np.intp),
        numbers[kept] * trial.block_s,
        is_bms[kept],
        np.where(is_bms, share, 1 - share)[kept],
        means(owner, binned["cooling_power_w"], weights),
        predicted_w,
        means(owner, binned["outdoor"], weights),
        (int((lost[0] & ~lost[1]).sum()), int((lost[0] & lost[1]).sum())),
    )


def difference(blocks: Blocks) -> Difference:
    counts = np.array(blocks.counts)
    if counts.min() < 1:
        return Difference()
    sides = ~blocks.is_bms, blocks.is_bms
    # A handful of blocks cannot both draw a curve and test it.
    predicted_w = blocks.predicted_w * (counts.min() >= 2 * LEAST_BLOCKS)
    means_w, pulls_w = [], np.zeros((2, len(blocks.is_bms)))
    for side, curve_w, count, pull_w in zip(sides, predicted_w.T, counts, pulls_w, strict=True):
        misses_w, weights = (blocks.power_w - curve_w)[side], 1 / blocks.chance[side]
        weights /= weights.sum()
        means_w.append(float(curve_w.mean() + misses_w @ weights))
        unbiased = math.sqrt(count / max(count - 1, 1))
        pull_w[side] = unbiased * weights * (misses_w - misses_w @ weights)
    ours_w, theirs_w = means_w
    if not theirs_w > 0:
        return Difference()
    ratio, half = ours_w / theirs_w, math.nan
    if counts.min() >= LEAST_BLOCKS:
        # Neighbours are drawn together, and what they share cancels, so a pair counts as one.
        _, pair = np.unique(blocks.number // 2, return_inverse=True)
        pulls = np.bincount(pair, pulls_w[0] - ratio * pulls_w[1]) / theirs_w
        half = float(stdtrit(counts.min() - 1, 0.975) * max(np.linalg.norm(pulls), 1e-6))
    # A block of Coldloop's that was lost is taken to have saved nothing.
    share = counts[0] / (counts[0] + blocks.lost[0])
    low, middle, high = (min(x, float(x * share)) for x in 1 - ratio + np.array([-half, 0, half]))
    return Difference(float(middle), (float(low), float(high)), (ours_w, theirs_w))


def _predicted(binned: dict[str, Floats], is_bms: Bools, block: Ints, weights: Floats) -> Floats:
    """Each bin's power on both sides, from a ridge regression on all the other blocks."""
    power_w, shared = binned["cooling_power_w"], _curves(binned)
    # The roots, since a side differs from the other partly by a factor and partly by an amount.
    roots = np.sqrt(np.maximum(power_w, 0.0))
    ours, theirs = (np.hstack([shared, sign * shared]) for sign in (-0.5, 0.5))
    seen = np.where(is_bms[:, None], theirs, ours)
    ridge = np.full(seen.shape[1], _RIDGE)
    ridge[[0, shared.shape[1]]] = 1e-6
    weighed = seen * weights[:, None]
    gram, moments = weighed.T @ seen + np.diag(ridge), weighed.T @ roots
    predicted = np.empty((len(block), 2))
    for rows in np.split(np.arange(len(block)), np.flatnonzero(np.diff(block)) + 1):
        own = weighed[rows].T
        fitted = np.linalg.solve(gram - own @ seen[rows], moments - own @ roots[rows])
        predicted[rows] = np.stack([ours[rows] @ fitted, theirs[rows] @ fitted], axis=1)
    return np.asarray(np.square(predicted.clip(0.6 * roots.min(), 1.5 * roots.max())))


def _curves(binned: dict[str, Floats]) -> Floats:
    """A constant, straight lines, and a bump at each crossing of grids over load and weather."""

    def scaled(values: Floats) -> Floats:
        known = values[np.isfinite(values)]
        if not len(known) or np.ptp(known) < 1e-6 * abs(known.mean()):
            return np.zeros(len(values))
        return np.asarray((np.nan_to_num(values, nan=known.mean()) - known.min()) / np.ptp(known))

    def bumps(name: str, count: int) -> Floats:
        apart = scaled(binned[name])[:, None] * (count - 1) - np.arange(count)
        return np.asarray(np.exp(-np.square(apart) / 1.5))

    lines = [3 * scaled(binned[name]) for name in ("it_power_w", *_KNOTS)]
    grids = [
        bumps("it_power_w", loads)[:, :, None] * bumps(name, airs)[:, None, :]
        for name, (loads, airs) in _KNOTS.items()
    ]
    count = len(lines[0])
    return np.column_stack([np.ones(count), *lines, *(grid.reshape(count, -1) for grid in grids)])

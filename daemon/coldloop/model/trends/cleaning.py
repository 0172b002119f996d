"""One exported point's samples on the grid, less what a failed sensor or gateway wrote."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from coldloop.config.points import ReadPoint
from coldloop.config.units import Conversion
from coldloop.model.trends.export import Samples
from coldloop.points import ACTUATORS, AIR, CHIP, FLAG, POWER, Point, Scope
from coldloop.site import Bools, Floats, Ints

#: A meter that reads this share of its usual level below zero is idle, and not broken.
_IDLE_SHARE = 0.02
_IDLE_W = 100.0
_DROPOUT_S = 300.0
_STUCK_S = 1800.0


class Flaw(StrEnum):
    JUNK = "junk, or marked bad"
    ZERO = "false zeros"
    IMPLAUSIBLE = "implausible"
    SPIKE = "lone spikes"


@dataclass(frozen=True)
class Grid:
    start: float
    step_s: float
    count: int

    def rows(self, times: Floats) -> Ints:
        return np.floor((times - self.start) / self.step_s + 0.5).astype(np.intp)

    def has(self, rows: Ints) -> Bools:
        return (rows >= 0) & (rows < self.count)


@dataclass
class Series:
    """One column, in Coldloop's unit."""

    values: Floats
    flaws: Counter[Flaw]
    #: The rows in which it wrote a zero that cannot be true.
    false_zeros: Ints


def _runs(values: Floats | Bools) -> tuple[Ints, Ints]:
    """Where each run of equal values begins, and where it ends."""
    edges = np.flatnonzero(values[1:] != values[:-1]) + 1
    return np.append(0, edges), np.append(edges, len(values))


def _false_zeros(point: Point, times: Floats, written: Floats, own: Floats) -> Bools:
    """A temperature cannot leap to zero. Anything else can, but not for a moment and back."""
    zero = written == 0
    if point.quantity is FLAG or point.name == "valve" or not zero.any():
        return np.zeros(len(zero), bool)
    if point.name in ACTUATORS or zero.all():
        return np.asarray(zero & (point.name in ACTUATORS or point.quantity.unit == "K"))
    first, end = _runs(zero)
    before, after = np.maximum(first - 1, 0), np.minimum(end, len(zero) - 1)
    leaps = np.abs([own[before] - own[first], own[after] - own[first]])
    if point.quantity.unit == "K":
        false = leaps.max(axis=0) > 4
    else:
        brief = times[after] - times[first] <= max(_DROPOUT_S, np.median(np.diff(times)))
        false = brief & (leaps.min(axis=0) > 0.25 * np.median(own[~zero]))
    return np.asarray(zero & np.repeat(false, end - first))


def _spikes(point: Point, own: Floats) -> Bools:
    """Far from both neighbours; or, like 65535, far above all that the meter otherwise reads."""
    if len(own) < 3 or point.quantity is FLAG:
        return np.zeros(len(own), bool)
    if point.quantity.unit != "K":
        usual = np.quantile(own[own > 0], 0.99) if (own > 0).sum() > 100 else np.inf
        return np.asarray(own > 8 * usual)
    up, down = own[1:-1] - own[:-2], own[1:-1] - own[2:]
    far = (up * down > 0) & (
        np.minimum(abs(up), abs(down)) > (50 if point.quantity is CHIP else 20)
    )
    return np.pad(far, 1)


def _holds_s(point: Point, times: Floats, written: Floats, step_s: float) -> float:
    """What is logged at a steady rate holds until it is overdue. What is logged on change lasts."""
    gaps = np.diff(times)
    if point.name in ACTUATORS or point.quantity is FLAG or len(gaps) < 2:
        return np.inf
    usual_s = float(np.median(gaps))
    steady = (np.abs(gaps - usual_s) <= 0.2 * usual_s).mean() > 0.8
    repeats = (written[1:] == written[:-1]).mean() > 0.01
    return 1.5 * max(usual_s, step_s) if steady and repeats else np.inf


def on_grid(
    samples: Samples,
    point: Point,
    column: ReadPoint,
    unit: Conversion,
    plausible: tuple[float, float] | None,
    grid: Grid,
) -> Series:
    """The mean of each row's samples. A row with none holds the last, for as long as that lasts."""
    times, written = samples.times, samples.values.astype(float) * (column.scale or 1.0)
    own = np.round(unit.to_own(written), point.quantity.decimals)
    good, flaws = np.ones(len(own), bool), Counter[Flaw]()

    def leave_out(flaw: Flaw, bad: Bools) -> Floats:
        places = np.flatnonzero(good)[bad]
        good[places], flaws[flaw] = False, len(places)
        return times[places]

    leave_out(Flaw.JUNK, ~np.isfinite(own))
    zeros = leave_out(Flaw.ZERO, _false_zeros(point, times[good], written[good], own[good]))
    low, high = plausible or point.quantity.plausible
    if not plausible and low == 0 and point.quantity is not FLAG and good.any():
        slack = _IDLE_SHARE * np.quantile(own[good], 0.99)
        low, high = -max(slack, _IDLE_W * (point.quantity is POWER)), high + slack
    leave_out(Flaw.IMPLAUSIBLE, (own[good] < low) | (own[good] > high))
    own = own.clip(*point.quantity.plausible)
    leave_out(Flaw.SPIKE, _spikes(point, own[good]))

    holds_s = np.inf if column.on_change else _holds_s(point, times, written, grid.step_s)
    holds_s = column.max_age_s or holds_s
    # A setpoint or a state outlives a bad sample. A reading is unknown until the next good one.
    lasting = point.name in ACTUATORS or point.quantity is FLAG
    kept = good if lasting else np.ones(len(own), bool)
    times, own = times[kept], np.where(good, own, np.nan)[kept]
    rows, values = grid.rows(times), np.full(grid.count, np.nan)
    if len(rows):
        last = np.searchsorted(rows, np.arange(grid.count), "right") - 1
        held = (last >= 0) & ((np.arange(grid.count) - rows[last]) * grid.step_s <= holds_s)
        values[held] = own[last[held]]
    if not lasting:
        known = np.isfinite(own) & grid.has(rows)
        counts = np.bincount(rows[known], minlength=grid.count)
        np.divide(
            np.bincount(rows[known], own[known], grid.count), counts, values, where=counts > 0
        )
    zero_rows = grid.rows(zeros)
    return Series(values, flaws, zero_rows[grid.has(zero_rows)])


def outages(times: list[Floats], grid: Grid) -> Bools:
    """The rows in which nothing at all was logged, for far longer than is usual."""
    heard = np.zeros(grid.count, bool)
    for each in times:
        rows = grid.rows(each)
        heard[rows[grid.has(rows)]] = True
    first, end = _runs(heard)
    usual = np.quantile(np.diff(np.flatnonzero(heard), prepend=-1), 0.99)
    long = (end - first) > max(5 * usual, _DROPOUT_S / grid.step_s)
    return ~heard & np.repeat(long, end - first)


def stuck(point: Point, values: Floats, step_s: float, load_w: Floats | None) -> Bools:
    """Flat for far longer than this sensor ever is, when it had reason to move.

    A noisy sensor always has. So has the weather, and so has a branch whose load has changed.
    """
    found = np.zeros(len(values), bool)
    rows = np.flatnonzero(np.isfinite(values))
    if point.name in ACTUATORS or point.quantity is FLAG or len(rows) < 2:
        return found
    known = values[rows]
    first, end = _runs(known)
    lengths = end - first
    usual = np.quantile(lengths, 0.95, method="lower") if len(lengths) > 1 else 0
    long = lengths > max(_STUCK_S / step_s, 10 * usual, 10)
    if point.quantity is AIR:
        long &= lengths * step_s > 4 * _STUCK_S
    if point.quantity.unit != "K":  # Off, idle, or flat out.
        long &= (known[first] > known.min() + 0.1 * np.ptp(known)) & (known[first] < known.max())
    noisy = lengths[long].sum() < len(rows) / 2 and lengths[~long].mean() < 3
    for begin, stop in zip(rows[first[long]], rows[end[long] - 1] + 1, strict=True):
        if point.scope is Scope.BRANCH and point.quantity.unit == "K" and load_w is not None:
            seen_w = load_w[begin:stop][np.isfinite(load_w[begin:stop])]
            moved = len(seen_w) > 0 and np.ptp(seen_w) > 0.3 * seen_w.max()
        else:
            moved = point.quantity is AIR and len(lengths) > 1
        found[begin + 1 : stop] = noisy or moved
    return found & np.isfinite(values)

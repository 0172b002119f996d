"""Samples that are plausible, and still not to be believed: a spike, and a sensor that is stuck."""

import math

import numpy as np

from coldloop.control.channels import Input
from coldloop.control.samples import Samples
from coldloop.site import Bools, Floats, clip

#: A move is measured against the time since the last sample, but never against less or more than
#: these parts of the quantity's usual age: 1 to 5 s for coolant, and 15 to 75 s for air.
_SHORTEST, _LONGEST = 1 / 60, 1 / 12

_CHECK_S = 5.0
_LOAD_LAG_S = 45.0
#: A controller can hold a temperature against a load that drifts as slowly as this.
_DRIFT_S = 1800.0
#: A load must move by this part of its peak, and by this much, for this long.
_MOVED, _MOVED_W, _MOVED_S = 0.25, 3000.0, 120.0
#: The least rise over the supply at the peak load: where the supply is measured, and where not.
_LEAST_RISE_K, _USUAL_RISE_K = 0.3, 2.0
#: A sensor is stuck once it has missed this many of its own steps.
_STEPS = 4
_COARSEST_K = 1.0
_LEARNT_AFTER = 3


class Jumps:
    """An impossible jump waits for a second sample. Until then the last value holds."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._rate = samples.column(lambda source: source.quantity.rate_per_s)
        self._age_s = samples.column(lambda source: source.quantity.max_age_s)
        self._least = self._rate * self._age_s * _SHORTEST
        self._believed = self._shown = np.full(len(self._rate), np.nan)

    def screen(self, values: Floats, now_s: float) -> Floats:
        move = values - self._believed
        if (np.abs(move) > self._least).any():
            samples, age_s = self._samples, self._age_s
            allowed = self._rate * clip(samples.interval_s, age_s * _SHORTEST, age_s * _LONGEST)
            # A point that is sent on change confirms its value by saying no more.
            next_s = np.where(samples.on_change, 0.0, 2 * samples.interval_s)
            waiting = now_s - samples.heard_s < clip(next_s, age_s * _LONGEST, age_s)
            before = samples.good(samples.before)
            earlier = (before - self._believed) * np.sign(move)
            nearer = np.where(earlier < np.abs(move), before, values)
            instead = np.where(earlier > allowed, nearer, self._shown)
            values = np.where((np.abs(move) > allowed) & waiting, instead, values)
        self._believed, self._shown = np.where(np.isnan(values), self._believed, values), values
        return values


class Frozen:
    """A temperature that stays exactly where it is, while its load says that it must have moved.

    Each sensor is judged by the smallest step that it has been seen to take, so one that is
    coarse, or that is sent only on a large change, gets the benefit of the doubt.
    """

    def __init__(self, source: Input) -> None:
        self._source, size = source, len(source.places)
        self.stuck = np.zeros(size, dtype=bool)
        self._checked_s = -math.inf
        self._value_k, self._load_w, self._peak_w, self._then_w, self._then_k = np.full(
            (5, size), np.nan
        )
        self._step_k, self._steps = np.full(size, _COARSEST_K), np.zeros(size)
        self._since_s = np.full(size, np.inf)

    def is_due(self, now_s: float) -> bool:
        return now_s - self._checked_s >= _CHECK_S or bool(self.stuck.any())

    def check(
        self, value_k: Floats, true_s: Floats, load_w: Floats, supply_k: Floats, now_s: float
    ) -> Bools:
        """`true_s` is the last time at which each sensor is known to have said its value."""
        dt_s, self._checked_s = now_s - self._checked_s, now_s
        step_k = np.abs(value_k - self._value_k)
        moved = step_k > 0
        self._steps += moved
        self._step_k = np.where(moved, np.fmin(self._step_k, step_k), self._step_k)
        self._value_k = np.where(np.isnan(value_k), self._value_k, value_k)
        self._load_w = _follow(self._load_w, load_w, dt_s / _LOAD_LAG_S)
        self._peak_w = np.fmax(self._peak_w, self._load_w)
        drift = dt_s / _DRIFT_S
        self._then_w = np.where(moved, self._load_w, _follow(self._then_w, self._load_w, drift))
        self._then_k = np.where(moved, supply_k, _follow(self._then_k, supply_k, drift))

        change_w = self._load_w - self._then_w
        overdue = np.abs(change_w) > np.maximum(_MOVED * self._peak_w, _MOVED_W)
        if overdue.any():
            rise_k = np.maximum(np.abs(value_k - self._then_k), _LEAST_RISE_K)
            share = np.abs(change_w) / np.maximum(self._peak_w, _MOVED_W)
            expected_k = share * np.where(np.isnan(rise_k), _USUAL_RISE_K, rise_k)
            # A supply that went the other way may have hidden the move from a coarse sensor.
            against_k = np.fmax((self._then_k - supply_k) * np.sign(change_w), 0.0)
            step_k = self._resolution_k()
            overdue &= expected_k > _STEPS * step_k + np.minimum(against_k, 5 * _STEPS * step_k)
        self._since_s = np.where(overdue, np.minimum(self._since_s, now_s), np.inf)
        stuck: Bools = ~moved & (self.stuck | (true_s - self._since_s >= _MOVED_S))
        self.stuck = stuck
        return stuck

    def _resolution_k(self) -> Floats:
        """Until a sensor has shown its step, its last digit has to do."""
        source = self._source
        said, guess = source.conversion.from_own(self._value_k), np.full_like(self._step_k, 0.001)
        for digit in (0.01, 0.1, 0.5, 1.0):
            guess[np.abs(said / digit - np.rint(said / digit)) < 1e-4] = digit
        guess = np.maximum(guess * source.conversion.scale, source.on_change * _COARSEST_K / 2)
        return np.where(self._steps >= _LEARNT_AFTER, self._step_k, guess)


def _follow(slow: Floats, value: Floats, lags: float) -> Floats:
    """A low-pass filter, which starts afresh after an unknown value."""
    return np.where(np.isnan(slow), value, slow + (value - slow) * -math.expm1(-lags))

"""Two Kalman filters: one for the factors that the site shares, one for each branch's rest."""

import numpy as np

from coldloop import Bools, Floats
from coldloop_plugins.predictive.plant import FACTORS

_DOUBT = np.array([factor.doubt for factor in FACTORS.values()])
_BOUNDS = np.log([(factor.least, factor.most) for factor in FACTORS.values()]).T
_NUDGE = 0.05
# An error lasts for about this long, so readings closer together than this say little more.
_INDEPENDENT_S = 300.0
_FACTORS_DRIFT_S = 2 * 86_400.0

_OFFSET_K, _MOST_OFFSET_K, _OFFSET_FADES_S = 0.7, 5.0, 7200.0
_GAIN_DOUBT, _GAIN_DRIFT_S = 0.3, 4 * 86_400.0
_GAIN_RANGE = (0.2, 5.0)
# A prediction is judged with the corrections of this long ago, not with those that it just led to.
_JUDGED_S = 600.0


def fade(dt_s: float, time_constant_s: float) -> float:
    """How much of its way a first-order filter goes in `dt_s`."""
    return float(-np.expm1(-dt_s / time_constant_s))


class SharedFactors:
    """An extended Kalman filter on the factors' logarithms, with slopes from nudged twins."""

    def __init__(self) -> None:
        self._logs = np.zeros(len(FACTORS))
        self._covariance = np.diag(_DOUBT**2)

    def best(self) -> Floats:
        return np.exp(self._logs)

    def with_neighbours(self) -> Floats:
        """The best factors, then a row for each with that one nudged."""
        return np.exp(self._logs + _NUDGE * np.eye(len(FACTORS) + 1, len(FACTORS), -1))

    def learn(self, predicted: Floats, measured: Floats, spread: Floats, dt_s: float) -> None:
        """`predicted` has a row for each of `with_neighbours`. Unknown measurements are NaN."""
        known = np.isfinite(measured)
        slopes = (predicted[1:, known] - predicted[0, known]) / (_NUDGE * spread[known])
        errors = np.clip((measured - predicted[0])[known] / spread[known], -4, 4)
        drifted = self._covariance + fade(dt_s, _FACTORS_DRIFT_S) * (
            np.diag(_DOUBT**2) - self._covariance
        )
        weight = fade(dt_s, _INDEPENDENT_S)
        self._covariance = np.linalg.inv(np.linalg.inv(drifted) + weight * slopes @ slopes.T)
        step = weight * self._covariance @ (slopes @ errors)
        self._logs = np.clip(
            self._logs + np.clip(step, -weight * _DOUBT, weight * _DOUBT), *_BOUNDS
        )


class BranchCorrections:
    """A branch's temperature is the twin's supply, plus `offset_k`, plus `gain` times its rise."""

    def __init__(self, n_branches: int) -> None:
        self.offset_k, self.gain = np.zeros(n_branches), np.ones(n_branches)
        self._old_offset_k, self._old_gain = self.offset_k, self.gain
        self._offsets = np.full(n_branches, _OFFSET_K**2)
        self._gains = np.full(n_branches, _GAIN_DOUBT**2)
        self._cross = np.zeros(n_branches)

    def above_supply_k(self, rise_k: Floats) -> Floats:
        return self.offset_k + self.gain * rise_k

    def as_predicted_k(self, rise_k: Floats) -> Floats:
        return self._old_offset_k + self._old_gain * rise_k

    def hand_over(self, gain: Floats) -> None:
        """The twin's rise has grown by this factor, so the correction shrinks by it."""
        self.gain, self._old_gain = self.gain / gain, self._old_gain / gain

    def learn(
        self, rise_k: Floats, above_supply_k: Floats, spread_k: Floats, lost: Bools, dt_s: float
    ) -> None:
        """`lost` marks branches that have been predicted badly, which are learned afresh."""
        kept = 1 - fade(dt_s, _OFFSET_FADES_S)
        drift = np.where(lost, fade(dt_s, _JUDGED_S), fade(dt_s, _GAIN_DRIFT_S))
        self.offset_k = kept * self.offset_k
        offsets = _OFFSET_K**2 + kept**2 * (self._offsets - _OFFSET_K**2)
        gains = self._gains + drift * (_GAIN_DOUBT**2 - self._gains)
        cross = kept * np.sqrt(1 - drift) * self._cross

        error_k = above_supply_k - self.above_supply_k(rise_k)
        by_offset, by_gain = offsets + cross * rise_k, cross + gains * rise_k
        weight = np.isfinite(error_k) / (by_offset + by_gain * rise_k + spread_k**2)
        pull = weight * np.nan_to_num(error_k)
        self.offset_k = np.clip(self.offset_k + by_offset * pull, -_MOST_OFFSET_K, _MOST_OFFSET_K)
        self.gain = np.clip(self.gain + by_gain * pull, *_GAIN_RANGE)
        self._offsets = offsets - weight * by_offset**2
        self._gains = gains - weight * by_gain**2
        self._cross = cross - weight * by_offset * by_gain

        aged = fade(dt_s, _JUDGED_S)
        self._old_offset_k = self._old_offset_k + aged * (self.offset_k - self._old_offset_k)
        self._old_gain = self._old_gain + aged * (self.gain - self._old_gain)

"""Kalman filters in a batch, and the corrections that they make to a hall."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coldloop import Bools, Floats
from coldloop.model import Hall

_HOUR_S, _DAY_S = 3600.0, 86_400.0
_NUDGE, _TELLING_K = 0.03, 0.1


def fade(dt_s: float, time_constant_s: float) -> float:
    """How much of its way a first-order filter goes in `dt_s`."""
    return float(-np.expm1(-dt_s / time_constant_s))


def like(old: Floats, saved: ArrayLike) -> Floats:
    """A saved array, which must be finite and as large as the one that it replaces."""
    return np.asarray_chkfinite(saved, float).reshape(old.shape).copy()


class Unknown(NamedTuple):
    """The logarithm of a factor on the hall's number of that name; or else an offset, in K."""

    #: Its standard deviation before anything has been seen: with a fitted model, and without.
    fitted: float
    unfitted: float
    most: float
    #: The time over which what was learned of it goes stale. An offset fades with it.
    stale_s: float = 3 * _DAY_S


OFFSET = "offset_k"
#: For each branch, from its rise over the supply.
BRANCH = {
    OFFSET: Unknown(0.2, 0.4, 5.0, 4 * _HOUR_S),
    "flow": Unknown(0.03, 0.2, 2.5),
    "dp_law": Unknown(0.08, 0.3, 1.0),
    "valve_law": Unknown(0.1, 0.3, 0.9),
    "shared_heat": Unknown(0.2, 0.7, 2.0),
}
#: For each branch, from its hottest chip.
CHIP = {
    OFFSET: Unknown(0.4, 1.0, 10.0, 4 * _HOUR_S),
    "chips": Unknown(0.02, 0.3, 3.0),
    "chip_law": Unknown(0.3, 0.7, 1.2),
}
#: For each CDU, from its supply while its primary valve is wide open.
CDU = {"exchanger": Unknown(0.1, 0.25, 1.5)}
#: For the site, from its power meters and its facility water. The offset is the air's.
CENTRAL = {
    OFFSET: Unknown(0.5, 1.0, 6.0, 2 * _HOUR_S),
    "tower": Unknown(0.05, 0.3, 1.2),
    "fans": Unknown(0.05, 0.7, 5.0),
    "chiller": Unknown(0.15, 0.4, 1.0),
    "plant_pump_w": Unknown(0.1, 0.7, 5.0),
    "plant_pump_idle_w": Unknown(0.1, 0.7, 5.0),
    "cdu_pump_w": Unknown(0.05, 0.7, 5.0),
    "cdu_pump_law": Unknown(0.08, 0.15, 0.7),
}
_FACTORS = [name for table in (BRANCH, CHIP, CDU, CENTRAL) for name in table if name != OFFSET]
_OF_THE_SITE = {"tower", "fans", "chiller", "plant_pump_w", "plant_pump_idle_w"}
_NUDGES = np.exp(_NUDGE * np.eye(len(_FACTORS) + 1, len(_FACTORS), -1))


def nudged(hall: Hall) -> Hall:
    """A batch: the hall; then for each factor, the hall with that one a little larger."""
    columns = zip(_FACTORS, _NUDGES.T, strict=True)
    factors = {name: by if name in _OF_THE_SITE else by[:, None] for name, by in columns}
    return hall.scaled(factors, each=True)


class Kalman:
    """A filter for each of `shape`, on the unknowns of one table."""

    def __init__(self, table: dict[str, Unknown], shape: tuple[int, ...], fitted: bool) -> None:
        self.names = list(table)
        narrow, wide, self._most, self._stale_s = np.array(list(table.values())).T
        self._usual, self._widest = narrow**2, np.diag(wide**2)
        self._fades = np.array([name == OFFSET for name in table])
        self._rows = [0 if name == OFFSET else _FACTORS.index(name) + 1 for name in table]
        self.mean = np.zeros((*shape, len(table)))
        self.covariance = np.tile(np.diag(self._usual) if fitted else self._widest, (*shape, 1, 1))
        self._terms = np.zeros((2, 2, *shape))

    def narrowed(self, spread: Floats) -> None:
        """Starts from these standard deviations of its only unknown, in place of the table's."""
        self._usual, self.covariance = spread[..., None] ** 2, spread[..., None, None] ** 2

    def __getitem__(self, name: str) -> Floats:
        return self.mean[..., self.names.index(name)]

    def slopes(self, predicted: Floats) -> Floats:
        """Of what the `nudged` halls predict, by each unknown. An offset adds to it."""
        result: Floats = (predicted[self._rows] - predicted[0]).T / _NUDGE + self._fades
        return result

    def age(self, dt_s: float) -> None:
        """However little was known at first, a hall changes by no more than a fit is doubted."""
        kept = np.exp(-dt_s / self._stale_s)
        faded = np.where(self._fades, kept, 1.0)
        self.mean, covariance = faded * self.mean, faded[:, None] * faded * self.covariance
        lacking = self._usual - ~self._fades * np.diagonal(covariance, axis1=-2, axis2=-1)
        grown = (1 - kept**2) * np.maximum(lacking, 0.0)
        self.covariance = covariance + grown[..., None] * np.eye(len(kept))

    def doubt(self, changed: Bools, share: float) -> None:
        """Opens the filters again where the hall seems to have changed."""
        self.covariance += share * changed[..., None, None] * (self._widest - self.covariance)

    def learn(
        self, slopes: Floats, error: Floats, variance: Floats | float, narrows: bool = True
    ) -> None:
        """An error that is NaN teaches nothing, and a wild one no more than a large one."""
        towards = np.vecdot(self.covariance, slopes[..., None, :])
        expected = np.vecdot(towards, slopes) + variance
        known = np.isfinite(error + expected)
        most = 4 * np.sqrt(expected)
        towards = np.where(known[..., None], towards, 0.0)
        gain = towards / np.where(known, expected, 1.0)[..., None]
        error = np.where(known, np.minimum(np.maximum(error, -most), most), 0.0)
        self.mean = np.clip(self.mean + gain * error[..., None], -self._most, self._most)
        if narrows:
            self.covariance = self.covariance - gain[..., None] * towards[..., None, :]

    def weigh(self, slopes: Floats, predicted: Floats) -> None:
        """Works out `spread` from the way that the hall now runs, and from the first factor alone.

        The lesser counts, since a light load says little of how the factors act at a heavy one.
        """
        first = np.sign(slopes) * np.eye(len(self.names))[1]
        telling = (predicted > _TELLING_K)[..., None]
        now = slopes * ~self._fades / np.maximum(predicted, _TELLING_K)[..., None]
        each = np.array([first, np.where(telling, now, first)])
        towards = np.vecdot(self.covariance, each[..., None, :])
        self._terms = np.stack([2 * towards[..., 0], np.vecdot(towards, each)], axis=1)

    def spread(self, predicted: Floats) -> Floats:
        """The standard deviation of such a prediction, offset included."""
        least = np.minimum(*((both + own * predicted) * predicted for both, own in self._terms))
        result: Floats = np.sqrt(np.maximum(self.covariance[..., 0, 0] + least, 0.0))
        return result

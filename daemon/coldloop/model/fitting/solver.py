"""Robust least squares with priors, for many small problems at once: one for each CDU, or one.

SciPy's solvers take one problem and one trial at a time. Here a whole Jacobian is one call of the
batched model, and its cost grows only in step with the CDUs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coldloop.site import Floats, Ints, clip

_NUDGE = -2e-3
_DAMPING = np.array([0.0, 0.003, 0.05, 1.0])
#: A miss of more than so many deviations counts by its size, and not by its square.
_KNEE = 2.0
_ENOUGH = 0.05


class Misses(NamedTuple):
    """One kind of measurement against the model."""

    #: In standard deviations, as [trials, rows, places].
    size: Floats
    #: How much of an independent sample each is, as [rows, places].
    weight: Floats
    #: The problem that each place belongs to.
    owner: Ints


@dataclass(frozen=True)
class Problem:
    """Unknowns are [problems, count], and their prior is normal around 0."""

    #: Of unknowns with a leading axis of trials.
    misses: Callable[[Floats], list[Misses]]
    prior_sd: Floats
    lowest: Floats
    highest: Floats

    def best(self, trials: Floats) -> Floats:
        """For each problem, the best of some unknowns."""
        trials = clip(trials, self.lowest, self.highest)
        costs = np.nan_to_num(self._cost(trials, self.misses(trials)), nan=np.inf)
        return np.asarray(trials[costs.argmin(0), np.arange(trials.shape[1])])

    def solve(self, start: Floats, rounds: int) -> tuple[Floats, Floats]:
        """The best unknowns, by Levenberg and Marquardt's method, and their covariances."""
        x, (problems, count) = clip(start, self.lowest, self.highest), start.shape
        prior, boldness = np.diag(self.prior_sd**-2.0), np.ones(problems)
        for _ in range(rounds):
            nudged = x + _NUDGE * self.prior_sd * np.eye(count + 1, count, -1)[:, None]
            misses = self.misses(nudged)
            cost = self._cost(x[None], [m._replace(size=m.size[:1]) for m in misses])[0]
            curvature, slope = self._normal_equations(misses, problems)
            curvature, slope = curvature + prior, slope + x @ prior
            stopped = ((x <= self.lowest) & (slope > 0)) | ((x >= self.highest) & (slope < 0))
            # Damping in the prior's own measure holds back most what the data says least about.
            stiffest = np.sqrt((curvature @ np.diag(self.prior_sd**2)).trace(axis1=1, axis2=2))
            damping = (_DAMPING[:, None] * stiffest * 10 / boldness)[..., None, None] * prior
            walls = 1e12 * stopped[..., None] * np.eye(count)
            steps = np.linalg.solve(curvature + damping + walls, -slope[..., None])[..., 0]
            steps /= np.maximum(np.abs(steps / self.prior_sd).max(-1, keepdims=True) / 1.5, 1.0)
            trials = clip(x + np.concatenate([steps, 2 * steps[:1]]), self.lowest, self.highest)
            costs = np.nan_to_num(self._cost(trials, self.misses(trials)), nan=np.inf)
            gain = cost - costs.min(0)
            x = np.where(gain[:, None] > 0, trials[costs.argmin(0), np.arange(problems)], x)
            boldness = np.where(gain > 0, np.minimum(3 * boldness, 1.0), boldness / 30)
            if ((gain < _ENOUGH) & ((gain > 0) | (boldness < 1e-2))).mean() > 0.95:
                break
        return x, np.asarray(np.linalg.inv(curvature), float)

    def _cost(self, x: Floats, misses: list[Misses]) -> Floats:
        cost: Floats = ((x / self.prior_sd) ** 2).sum(-1) / 2
        for size, weight, owner in misses:
            loss = weight * _KNEE**2 * (np.sqrt(1 + (size / _KNEE) ** 2) - 1)
            np.add.at(cost.T, owner, loss.sum(1).T)
        return cost

    def _normal_equations(self, misses: list[Misses], problems: int) -> tuple[Floats, Floats]:
        count = len(self.prior_sd)
        curvature, slope = np.zeros((problems, count, count)), np.zeros((problems, count))
        for size, weight, owner in misses:
            root = np.sqrt(weight / np.sqrt(1 + (size[0] / _KNEE) ** 2))
            change = (size[1:] - size[0]) * root / (_NUDGE * self.prior_sd[:, None, None])
            jacobian = np.ascontiguousarray(np.nan_to_num(change).transpose(2, 0, 1))
            np.add.at(curvature, owner, jacobian @ jacobian.mT)
            np.add.at(slope, owner, (jacobian @ (size[0] * root).T[..., None])[..., 0])
        return curvature, slope

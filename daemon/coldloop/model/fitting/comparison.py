"""How far a model is from the measurements, in deviations that are learnt from its own misses."""

from dataclasses import dataclass

import numpy as np

from coldloop.model.fitting.history import Table, cooling_w
from coldloop.model.fitting.solver import Misses
from coldloop.points import COOLING_POWER, POINTS, Scope
from coldloop.site import Floats, Site

#: No model is taken to be closer than this: in K, or as a share of the scale of the point.
_LEAST_MISS = {
    "branch_temperature": 0.05,
    "supply_temperature": 0.05,
    "tower_temperature": 0.1,
    "chip_temperature": 0.2,
    "primary_valve": 0.01,
}
_LEAST_SHARE = 0.006
#: How far off a sensor of water may be, for good.
_BIASED = {"branch_temperature": 0.3, "supply_temperature": 0.3, "tower_temperature": 0.3}


@dataclass
class Comparison:
    site: Site
    measured: Table
    #: How much of an independent sample each row is.
    weight: Floats

    def __post_init__(self) -> None:
        self.measured = {n: a for n, a in self.measured.items() if np.isfinite(a).any()}
        self._weights = {n: np.isfinite(a) * self.weight[:, None] for n, a in self.measured.items()}
        self._known = {name: np.nan_to_num(values) for name, values in self.measured.items()}
        self._scales = {name: self._scale(name) for name in self.measured}
        self._sd = {name: _LEAST_MISS.get(name, _LEAST_SHARE) for name in self.measured}

    def _scale(self, name: str) -> Floats:
        """A meter of the site is judged beside all the cooling power, so cool hours count too."""
        if name in _LEAST_MISS:
            return np.ones(())
        if name in COOLING_POWER and POINTS[name].scope is Scope.SITE:
            total_w = cooling_w(self._known)
            return np.asarray(total_w + 0.5 * total_w[total_w > 0].mean() + 1.0)[:, None]
        counts = np.isfinite(self.measured[name]).sum(0)
        typical = np.abs(self._known[name]).sum(0) / np.maximum(counts, 1)
        return np.asarray(np.maximum(typical, 0.05 * typical.mean() + 1e-9))

    def bias(self, name: str, modelled: Floats) -> Floats:
        """What each sensor reads over the model."""
        if name not in _BIASED or name not in self.measured:
            return np.zeros(modelled.shape[-1])
        weight, doubt = self._weights[name], (self._sd[name] / _BIASED[name]) ** 2
        bias: Floats = ((self._known[name] - modelled) * weight).sum(-2) / (weight.sum(0) + doubt)
        return bias

    def _apart(self, name: str, modelled: Floats) -> Floats:
        bias = self.bias(name, modelled)[..., None, :]
        return (modelled + bias - self._known[name]) / self._scales[name]

    def calibrate(self, modelled: Table) -> float:
        """Learns the deviations, and returns how unlikely the measurements are, as a logarithm."""
        surprise = 0.0
        for name, weight in self._weights.items():
            typical = (np.abs(self._apart(name, modelled[name])) * weight).sum() / weight.sum()
            self._sd[name] = float(np.hypot(1.25 * typical, _LEAST_MISS.get(name, _LEAST_SHARE)))
            surprise += weight.sum() * np.log(self._sd[name])
        return surprise

    def misses(self, modelled: Table, trials: int, by_cdu: bool) -> list[Misses]:
        found = []
        for name, weight in self._weights.items():
            scope = POINTS[name].scope
            if by_cdu and scope is Scope.SITE:
                continue
            owner = self.site.cdu_of(scope) if by_cdu else np.zeros(weight.shape[1], np.intp)
            values = np.broadcast_to(modelled[name], (trials, *weight.shape))
            found.append(Misses(self._apart(name, values) / self._sd[name], weight, owner))
            if name in _BIASED:
                size = self.bias(name, values)[:, None] / _BIASED[name]
                found.append(Misses(size, np.ones(size.shape[1:]), owner))
        return found

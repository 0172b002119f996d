"""Room that is kept beyond the model's, and widened wherever a job has run hotter than planned."""

import numpy as np

from coldloop import Bools, Floats, Observation
from coldloop.model import Hall
from coldloop_plugins.predictive.estimator import Estimator
from coldloop_plugins.predictive.learning import fade
from coldloop_plugins.predictive.reserve import Loads
from coldloop_plugins.predictive.scope import Scope

_LEAST_K = {"fitted": 0.5, "written": 0.5, "described": 1.0, "frontier": 0.0}
_MOST_K, _FADES_S = 8.0, 7 * 86_400.0
#: A surge is over within about this long, and a smaller job than this has none to learn from.
_SURGE_S, _LEAST_JOB = 300.0, 0.15


class Caution:
    """`extra_k` is for a job from nothing to the heaviest. A smaller one has its part of that."""

    def __init__(self, hall: Hall) -> None:
        self._least_k = _LEAST_K[hall.origin]
        self.extra_k: Floats = np.full(hall.site.n_cdus, self._least_k)
        self._job = self._counted_k = np.zeros(hall.site.n_cdus)

    def update(
        self,
        seen: Observation,
        model: Estimator,
        scope: Scope,
        loads: Loads,
        ready: Bools,
        dt_s: float,
    ) -> None:
        """`ready` marks the CDUs for which the plan had room."""
        site, kept = model.site, 1 - fade(dt_s, _SURGE_S)
        added_w = site.sum_by_cdu(model.readings.power_w - loads.usual_w)
        foreseen = site.sum_by_cdu(model.readings.power_w - loads.firm_w) <= 0
        job = ready * foreseen * added_w / (site.sum_by_cdu(loads.heaviest_w) + 1.0)
        self._job = np.maximum(kept * self._job, job)
        chip_k = seen.chip_temperature_k - scope.chip_ceiling_k
        over_k = site.max_by_cdu(np.fmax(seen.branch_temperature_k - scope.ceiling_k, chip_k))
        over_k = np.where(scope.planned & (self._job > _LEAST_JOB), np.fmax(over_k, 0.0), 0.0)
        more_k = np.maximum(over_k - self._counted_k, 0.0) / np.maximum(self._job, 0.3)
        self._counted_k = np.maximum(self._counted_k * (self._job > _LEAST_JOB), over_k)
        faded_k = self.extra_k + fade(min(dt_s, _SURGE_S), _FADES_S) * (
            self._least_k - self.extra_k
        )
        self.extra_k = np.minimum(faded_k + more_k, _MOST_K)

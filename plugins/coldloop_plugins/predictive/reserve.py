"""The loads that a plan must be ready for, from the loads that have been seen."""

from dataclasses import dataclass

import numpy as np

from coldloop import Bools, Floats, Site
from coldloop_plugins.predictive.learning import fade
from coldloop_plugins.predictive.plant import DESIGN_W, Plant

#: The rows of a `Loads`: the present load, the heaviest seen, and a job heavier than any seen.
NOW, HEAVIEST, UNSEEN = range(3)

_HEADROOM = 1.04
# Frontier idles at about a quarter of its full load.
_JOB_OVER_IDLE = 4.0
_MEMORY_S = 14 * 86_400.0
_DOUBTED_MEMORY_S = 200.0
_USUAL_S = 900.0
_DOUBT_FADES_S = 3 * 86_400.0


@dataclass(frozen=True)
class Loads:
    """Branches reach their peaks at different times, so they may sum to more than their CDU."""

    cdu_w: Floats
    branch_w: Floats
    #: How much the unseen job still counts: from 1, fading as the days pass without one.
    doubt: float


class Reserve:
    def __init__(self, site: Site, full_load_w: float | None) -> None:
        self._site = site
        self._rated_w = None if full_load_w is None else np.full(site.n_branches, full_load_w)
        self._now_w, self._usual_w, self._branch_peak_w = np.zeros((3, site.n_branches))
        self._cdu_peak_w = np.zeros(site.n_cdus)
        self._lightest_w = np.full(site.n_cdus, np.inf)
        self._doubt = 1.0

    def update(self, heat_w: Floats, blind: Bools, lost: Bools, dt_s: float) -> None:
        """A `dt_s` of 0 marks a first reading, or the first after a gap."""
        site = self._site
        # A peak must last for two readings. Where predictions fail, the meter may be to blame.
        lasting_w, self._now_w = np.minimum(heat_w, self._now_w), heat_w
        kept = 1 - np.where(lost, fade(dt_s, _DOUBTED_MEMORY_S), fade(dt_s, _MEMORY_S))
        self._branch_peak_w = np.maximum(site.per_branch(kept) * self._branch_peak_w, lasting_w)
        self._cdu_peak_w = np.maximum(kept * self._cdu_peak_w, site.sum_by_cdu(lasting_w))
        total_w = np.where(blind, np.inf, site.sum_by_cdu(heat_w))
        self._lightest_w = np.minimum(self._lightest_w, total_w)
        self._usual_w = self._usual_w + (fade(dt_s, _USUAL_S) or 1.0) * (heat_w - self._usual_w)
        self._doubt *= 1 - fade(dt_s, _DOUBT_FADES_S)

    def loads(self, plant: Plant, *, usual: bool, valves_follow: bool) -> Loads:
        """`usual` takes the last quarter of an hour for the present."""
        site = self._site
        cdu_w = _HEADROOM * np.maximum(self._cdu_peak_w, site.sum_by_cdu(self._now_w))
        branch_w = _HEADROOM * np.maximum(self._branch_peak_w, self._now_w)
        if self._rated_w is not None:
            branch_w = np.maximum(branch_w, self._rated_w)
            job_w = cdu_w = np.maximum(cdu_w, site.sum_by_cdu(self._rated_w))
        else:
            design_w = DESIGN_W / plant.size
            idle_w = np.where(self._lightest_w < design_w / 2, self._lightest_w, 0.0)
            job_w = np.maximum(cdu_w, _HEADROOM * np.maximum(design_w, _JOB_OVER_IDLE * idle_w))
        if valves_follow:
            branch_w = np.minimum(branch_w, site.shares(self._now_w) * site.per_branch(cdu_w))
        job_branch_w = np.maximum(branch_w, site.shares(branch_w) * site.per_branch(job_w))
        now_w = self._usual_w if usual else self._now_w
        return Loads(
            np.array([site.sum_by_cdu(now_w), cdu_w, job_w]),
            np.array([now_w, branch_w, job_branch_w]),
            self._doubt,
        )

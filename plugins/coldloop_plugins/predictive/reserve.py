"""The loads that a plan must be ready for, from those that have been seen and announced."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from coldloop import Bools, Floats, Observation
from coldloop.model import Hall
from coldloop_plugins.predictive.estimator import Estimator
from coldloop_plugins.predictive.learning import fade, like
from coldloop_plugins.predictive.prior import is_the_sites

#: What is added to the heaviest load, while it is only the heaviest of a few hours.
_HEADROOM = 0.01
_MEMORY_S, _DOUBTED_MEMORY_S = 14 * 86_400.0, 200.0
#: A job comes back from a checkpoint unannounced, so its load is remembered for this long.
_JOB_S = 1500.0
_USUAL_S, _SWING_S, _SWINGS_S = 150.0, 60.0, 1200.0
#: A checkpoint is over before the facility water could follow it.
_DIP_S = 240.0
#: A hall idles at about a quarter of its full load.
_JOB_OVER_IDLE = 4.0
_DOUBT_FADES_S = 3 * 86_400.0
#: A notice counts for no more than this many times the heaviest load.
_WILD = 1.5
_STILL, _SURGE = 0.05, 0.2


@dataclass(frozen=True)
class Loads:
    """By branch, as metered."""

    #: The mean of the last minutes, and the least and the most that the load swings between.
    usual_w: Floats
    low_w: Floats
    high_w: Floats
    #: The most that may come at once. Branches peak at different times, so a CDU's have their own
    #: peaks, and between them carry no more than `firm_w`.
    firm_w: Floats
    peak_w: Floats
    #: The heaviest that is known of, and a guess at what the hall was built for.
    heaviest_w: Floats
    guess_w: Floats
    #: What notices add.
    announced_w: Floats
    #: The CDUs on which a job has just started.
    surging: Bools


class Reserve:
    """`share` is how much of the way to the heaviest load may come with no notice."""

    def __init__(self, hall: Hall, full_load_w: float | None, share: float) -> None:
        self._site = site = hall.site
        self._share = share
        self._known_w = hall.full_load_w * is_the_sites(hall)
        if full_load_w is not None:
            self._known_w = np.full(site.n_branches, full_load_w)
        #: How much a job heavier than any seen still counts: from 1, fading as the days pass.
        self.doubt = float(not self._known_w.any())
        self.branch_peak_w, self.cdu_peak_w = np.zeros(site.n_branches), np.zeros(site.n_cdus)
        self._now_w = self._usual_w = self._low_w = self._high_w = self.branch_peak_w
        self._job_w = self._base_w = self._dipped_s = self.branch_peak_w
        self._lightest_w = np.full(site.n_cdus, np.inf)
        self._swung = np.zeros((2, site.n_branches))
        #: How far each CDU's load is from where it last stood still, if that is worth telling.
        self.changed_w = self._stood_w = np.zeros(site.n_cdus)

    def save(self) -> dict[str, Any]:
        return {"branch_w": self.branch_peak_w, "cdu_w": self.cdu_peak_w, "doubt": self.doubt}

    def restore(self, state: dict[str, Any]) -> None:
        self.branch_peak_w = like(self.branch_peak_w, state["branch_w"])
        self.cdu_peak_w = like(self.cdu_peak_w, state["cdu_w"])
        self.doubt = min(self.doubt, max(0.0, float(state["doubt"])))

    def update(self, model: Estimator, dt_s: float) -> None:
        """A `dt_s` of infinity marks a first reading, or the first after a gap."""
        site, now_w, lost = self._site, model.readings.power_w, model.lost
        # A peak must last for two readings, or come twice.
        lasting_w, self._now_w = np.minimum(now_w, self._high_w), now_w
        self._follow(now_w, dt_s)
        cdu_w = np.where(model.readings.blind, np.inf, site.sum_by_cdu(now_w))
        self._lightest_w = np.minimum(self._lightest_w, cdu_w)
        if dt_s == math.inf:
            return
        # Where predictions fail, the meter may be to blame.
        kept = 1 - np.where(lost, fade(dt_s, _DOUBTED_MEMORY_S), fade(dt_s, _MEMORY_S))
        self.branch_peak_w = np.maximum(site.per_branch(kept) * self.branch_peak_w, lasting_w)
        self.cdu_peak_w = np.maximum(kept * self.cdu_peak_w, site.sum_by_cdu(lasting_w))
        self._job_w = np.minimum(self._job_w, self.branch_peak_w)
        self.doubt *= 1 - fade(dt_s, _DOUBT_FADES_S)

    def _follow(self, now_w: Floats, dt_s: float) -> None:
        """The bounds of the swing close in the more slowly, the more they have been pushed out."""
        dipped = now_w < (1 - _STILL) * self._usual_w
        self._dipped_s = np.where(dipped, self._dipped_s + dt_s, 0.0)
        brief = dipped & (self._dipped_s < _DIP_S)
        share = np.where(brief, fade(dt_s, _SWINGS_S), fade(dt_s, _USUAL_S))
        self._usual_w = self._usual_w + share * (now_w - self._usual_w)
        self._job_w = np.maximum(now_w, self._job_w * (1 - fade(dt_s, _JOB_S)))
        cdu_w, usual_w, job_w = self._site.sum_by_cdu(np.array([now_w, self._usual_w, self._job_w]))
        self._stood_w = np.where(np.abs(cdu_w - usual_w) <= _STILL * job_w, usual_w, self._stood_w)
        self.changed_w = (cdu_w - self._stood_w) * (np.abs(cdu_w - self._stood_w) > _STILL * job_w)
        scale_w = np.maximum(self._job_w, 1.0)
        pushed = np.maximum([now_w - self._high_w, self._low_w - now_w], 0.0) / scale_w
        self._swung = (self._swung + pushed * (dt_s < math.inf)) * (1 - fade(dt_s, _SWINGS_S))
        kept = np.exp(-dt_s / (_SWING_S * (1 + (self._swung.min(axis=0) / 0.2) ** 2)))
        self._high_w = now_w + kept * np.maximum(self._high_w - now_w, 0.0)
        self._low_w = now_w - kept * np.maximum(now_w - self._low_w, 0.0)

    def loads(self, seen: Observation, model: Estimator, delay_s: float) -> Loads:
        site, high_w, design_w = self._site, self._high_w, model.design_w
        headroom = 1 + _HEADROOM * self.doubt
        peak_w = np.maximum(headroom * np.maximum(self._known_w, self.branch_peak_w), high_w)
        cdu_w = headroom * np.maximum(site.sum_by_cdu(self._known_w), self.cdu_peak_w)
        firm_w = heaviest_w = self._filled(self._usual_w, peak_w, cdu_w)
        guess_w = firm_w
        if self.doubt:
            idle_w = np.where(self._lightest_w < design_w / 2, self._lightest_w, 0.0)
            built_w = np.maximum(design_w, _JOB_OVER_IDLE * idle_w)
            lacking_w = np.maximum(built_w - site.sum_by_cdu(firm_w), 0.0)
            guess_w = firm_w + self.doubt * site.per_branch(lacking_w) * site.equal_shares
        if self._share < 1:
            job_w = np.maximum(self._job_w, high_w)
            firm_w, peak_w, guess_w = (
                np.minimum(each, job_w + self._share * (each - job_w))
                for each in (firm_w, peak_w, guess_w)
            )
        soon_w, later_w = self._announced(seen, model, delay_s)
        if later_w.any():
            most_w = _WILD * np.maximum(heaviest_w, site.per_branch(design_w) * site.equal_shares)
            coming_w = np.minimum(self._base_w + later_w, most_w) * (later_w > 0)
            high_w = np.maximum(high_w, np.minimum(coming_w, self._base_w + soon_w))
            firm_w, peak_w, guess_w = (np.maximum(a, coming_w) for a in (firm_w, peak_w, guess_w))
        surging = site.sum_by_cdu(self._now_w - self._usual_w - _SURGE * heaviest_w) > 0
        return Loads(
            self._usual_w,
            self._low_w,
            high_w,
            firm_w,
            peak_w,
            heaviest_w,
            guess_w,
            later_w,
            surging,
        )

    def _filled(self, start_w: Floats, peak_w: Floats, cdu_w: Floats) -> Floats:
        """Each branch goes the same part of the way to its peak, until its CDU carries `cdu_w`."""
        site = self._site
        start_w = np.minimum(start_w, peak_w)
        lacking_w = np.maximum(cdu_w, site.sum_by_cdu(self._now_w)) - site.sum_by_cdu(start_w)
        part = np.clip(lacking_w / (site.sum_by_cdu(peak_w - start_w) + 1e-9), 0.0, 1.0)
        result: Floats = start_w + site.per_branch(part) * (peak_w - start_w)
        return result

    def _announced(self, seen: Observation, model: Estimator, delay_s: float) -> Floats:
        """What the pumps must be asked for by now, and what the facility water must."""
        site, lags = self._site, model.lags_s
        pumps_s = 3 * float(lags.pump.max()) + 2 * delay_s
        lead_s = pumps_s, max(pumps_s, 3 * float(lags.water) + 2 * delay_s)
        each_w, begun = np.zeros((2, site.n_cdus)), np.zeros(site.n_cdus, bool)
        for notice in seen.notices:
            wait_s = notice.start_s - seen.time_s
            if seen.time_s < notice.end_s and wait_s <= max(lead_s):
                cdus = list(notice.cdus) or np.flatnonzero(seen.in_service)
                added_w = max(notice.load_w, 0.0) / max(site.branch_counts[cdus].sum(), 1)
                each_w[int(wait_s > lead_s[0]) :, cdus] += added_w
                begun[cdus] |= wait_s <= lead_s[0]
        # A job that has begun is in the load already, and is not added to it again.
        self._base_w = np.where(site.per_branch(begun), self._base_w, self._high_w)
        result: Floats = site.per_branch(each_w)
        return result

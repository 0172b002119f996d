"""The best constant setpoints, which a site could adopt today with no daemon."""

from dataclasses import dataclass

import numpy as np

from coldloop.config.settings import Settings
from coldloop.control.headroom import ceilings_k
from coldloop.model import Hall
from coldloop.signals import Setpoints
from coldloop.site import Floats, Ints, clip
from coldloop.tools.estimate.peaks import peaks_k
from coldloop.tools.estimate.period import Period
from coldloop.tools.estimate.sampling import Bins, resting_w
from coldloop.tools.estimate.search import cheapest

_USUAL, _WATCHED, _MOST_SEARCHES = 120, 6, 3
_NEAR_K = 0.05


@dataclass(frozen=True)
class Constant:
    setpoints: Setpoints
    #: The hottest branch and the hottest chip, in the period's hard bins.
    peak_k: Floats
    #: In each bin, at rest.
    power_w: Floats


def best_constant(settings: Settings, hall: Hall, period: Period, bins: Bins) -> Constant:
    """The least mean power that keeps the ceilings, with the model's own error to spare.

    A search watches a few bins. Its answer is tried on all the hard ones, and those in which it
    runs hottest are watched by the next.
    """
    site, bounds, size = hall.site, settings.limits.of(hall.site), bins.rows_per_bin
    count = min(_USUAL, len(bins))
    ranks = ((np.arange(count) + 0.5) * len(bins) / count).astype(int)
    usual = period.rows[bins.middle[np.argsort(bins.power_w)[ranks]][:, None]]
    spare_k = hall.evidence.held_out.get("branch_rmse_k", 0.0) if hall.evidence else 0.0
    most_k = np.array(np.broadcast_arrays(*ceilings_k(settings.rules))) - spare_k

    def setpoints(chosen: Floats) -> Setpoints:
        supply_k = clip(chosen[0, ..., None], *bounds.supply_k)
        dp_kpa = clip(chosen[1, ..., None], *bounds.dp_kpa)
        return Setpoints(supply_k, dp_kpa, site.equal_shares, chosen[2, ...])

    def over_k(highest_k: Floats) -> Floats:
        """By bin and candidate."""
        return np.asarray(np.fmax.reduce(highest_k - most_k, axis=(-2, -1)))

    def search(watched: Ints) -> Setpoints:
        def run(tried: Floats) -> tuple[Floats, Floats]:
            power_w = usual.at_rest(hall, held := setpoints(tried)).cooling_power_w.mean(axis=0)
            return power_w, over_k(peaks_k(hall, period, watched * size, size, held)).max(axis=0)

        return setpoints(cheapest(run, settings.limits))

    # Warm supply shows where a job's start overshoots, and warm water where the plant runs out.
    warm = Setpoints(
        np.array([bounds.supply_k[1], period.rows.bms.supply_k.mean(axis=0)]),
        bounds.dp_kpa[0],
        site.equal_shares,
        np.array([period.rows.bms.tower_k.mean(), settings.limits.tower_k[1]]),
    )
    excess_k = over_k(peaks_k(hall, period, bins.hard * size, size, warm))
    watched = np.union1d(bins.hottest, bins.hard[excess_k.argsort(axis=0)[-_WATCHED // 2 :]])
    for _ in range(_MOST_SEARCHES):
        highest_k = peaks_k(hall, period, bins.hard * size, size, best := search(watched))
        excess_k = over_k(highest_k)[:, 0]
        if excess_k.max() <= max(excess_k[np.isin(bins.hard, watched)].max(), 0.0) + _NEAR_K:
            break
        watched = np.union1d(watched, bins.hard[excess_k.argsort()[-_WATCHED:]])
    return Constant(best, highest_k.max(axis=(0, 1, 3)), resting_w(period, hall, size, best))

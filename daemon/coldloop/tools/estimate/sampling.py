"""A year is too long to simulate whole. Stretches of it are, and speak for hours like them."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from coldloop.model import Hall
from coldloop.signals import Setpoints
from coldloop.site import Floats, Ints
from coldloop.tools.estimate.peaks import peaks_k, readings_k
from coldloop.tools.estimate.period import Period

_BIN_S, _STRETCH_S, _LEAD_S = 600.0, 2 * 3600.0, 1800.0
#: A fixed number, so that the result does not depend on the machine.
_CHAINS = 2
_NEIGHBOURS = 12
#: Branch values in one batch of steady states.
_BATCH = 200_000
#: The hard bins, times the branches.
_HARD = 6000


def _batches(count: int, hall: Hall) -> list[Ints]:
    return np.array_split(np.arange(count), count * hall.site.n_branches // _BATCH + 1)


def resting_w(period: Period, hall: Hall, size: int, held: Setpoints | None = None) -> Floats:
    """The cooling power at rest in each bin of `size` rows. By default it is the BMS's."""
    powers_w = []
    for bins in _batches(len(period.rows) // size, hall):
        loads_w = period.rows.power_w[bins[:, None] * size + np.arange(size)]
        usual = replace(period.rows[bins * size + size // 2], power_w=loads_w.mean(1))
        powers_w.append(usual.at_rest(hall, held or usual.bms).cooling_power_w)
    return np.maximum(np.concatenate(powers_w), 1.0)


@dataclass(frozen=True)
class Bins:
    """The period under the BMS, in bins of about ten minutes."""

    rows_per_bin: int
    hours: float
    #: At rest.
    power_w: Floats
    #: The row of the period in the bin's middle.
    middle: Ints
    load_w: Floats
    outdoor_k: Floats
    #: Those in which some setpoints might peak: hot, heavy, dear, or with a job's start.
    hard: Ints
    #: The hottest branch and the hottest chip, and the bins in which they came.
    peak_k: Floats
    hottest: Ints

    @classmethod
    def of(cls, period: Period, hall: Hall) -> Self:
        size = max(round(_BIN_S / period.step_s), 1)
        count, full_w = len(period.rows) // size, np.maximum(hall.full_load_w, 1.0)
        loads_w = period.rows.power_w[: count * size].reshape(count, size, -1)
        first = np.arange(count) * size
        middle, parts = first + size // 2, []
        for bins in _batches(count, hall):
            most = replace(period.rows[middle[bins]], power_w=loads_w[bins].max(1))
            before_w = np.minimum(loads_w[bins].min(1), loads_w[np.maximum(bins - 1, 0)].min(1))
            rise = ((most.power_w - before_w) / full_w).max(-1)
            parts.append([rise, *readings_k(hall, most.at_rest(hall, most.bms)).max(-1).T])
        (rise, *resting_k), power_w = np.hstack(parts), resting_w(period, hall, size)
        load_w = loads_w.mean(1).sum(-1)
        strains = [*np.nan_to_num(resting_k), load_w, power_w, rise, rise * power_w]
        rank = np.argsort(-np.array(strains)).argsort().min(axis=0)
        hard = np.sort(rank.argsort()[: max(_HARD // hall.site.n_branches, 30)])
        highest_k = peaks_k(hall, period, first[hard], size).max(axis=(1, 3))
        peak_k = highest_k.max(axis=0)
        return cls(
            rows_per_bin=size,
            hours=size * period.step_s / 3600,
            power_w=power_w,
            middle=middle,
            load_w=load_w,
            outdoor_k=np.nan_to_num(period.rows.outdoor_k[middle]),
            hard=hard,
            peak_k=peak_k,
            hottest=hard[highest_k.argmax(axis=0)[np.isfinite(peak_k)]],
        )

    def __len__(self) -> int:
        return len(self.power_w)


@dataclass(frozen=True)
class Sample:
    #: For each run of the controller, the bins in the order that it meets them.
    chains: list[Ints]
    #: For all of those in turn: the stretch that the bin counts for, or -1 in a lead-in.
    stretch: Ints

    @classmethod
    def of(cls, bins: Bins, budget_s: float) -> Self:
        length, lead = (max(round(s / 3600 / bins.hours), 1) for s in (_STRETCH_S, _LEAD_S))
        firsts = np.arange(0, len(bins), length)
        count = max(int(budget_s / 3600 / bins.hours / (length + lead)), 2 * _CHAINS)
        if len(bins) * bins.hours * 3600 <= budget_s or len(firsts) <= count:
            parts = np.array_split(firsts, min(_CHAINS, len(firsts)))
        else:
            # Evenly from the cheapest stretch to the dearest, and those in which the hall peaked.
            by_power = firsts[np.argsort(np.add.reduceat(bins.power_w, firsts))]
            picked = by_power[np.linspace(0, len(firsts) - 1, count).round().astype(int)]
            picked = np.union1d(picked, bins.hottest // length * length)
            picked = picked[np.argsort(bins.outdoor_k[picked])]  # The weather never leaps far.
            parts = [picked[n::_CHAINS] for n in range(_CHAINS)]
        chains, stretches = [], []
        for part in parts:
            # A controller that has been in service has met the hall's heaviest job.
            chain = [int(bins.load_w.argmax())] * lead
            stretch = [-1] * lead
            for first in part.tolist():
                before = [] if chain[-1] == first - 1 else range(first - lead, first)
                own = range(first, min(first + length, len(bins)))
                chain += [*(max(n, 0) for n in before), *own]
                stretch += [-1] * len(before) + [first // length] * len(own)
            chains.append(np.array(chain))
            stretches += stretch
        return cls(chains, np.array(stretches))

    @property
    def counted(self) -> Ints:
        """The bins that were simulated and count."""
        return np.concatenate(self.chains)[self.stretch >= 0]

    def spread(self, bins: Bins, values: Floats, guide_w: Floats) -> Floats:
        """A row for every bin, from those of the counted ones: its own, or else its neighbours',
        scaled by a power that is known for all."""
        features, counted = _features(bins), self.counted
        near = _nearest(features[counted], features)
        scale = guide_w / guide_w[counted][near].sum(axis=1)
        spread = scale[:, None] * sum(values[column] for column in near.T)
        spread[counted] = values
        return np.asarray(spread)

    def error_w(self, bins: Bins, values_w: Floats, guide_w: Floats) -> float:
        """The standard error of the mean of `spread`, by how well the others foretell a stretch."""
        features, stretch = _features(bins)[self.counted], self.stretch[self.stretch >= 0]
        unseen, guide_w, misses_w = 1 - len(stretch) / len(bins), guide_w[self.counted], []
        for own in (stretch == n for n in np.unique(stretch) if unseen > 0):
            near = _nearest(features[~own], features[own])
            ratio = values_w[~own][near].sum(axis=1) / guide_w[~own][near].sum(axis=1)
            misses_w.append(np.mean(values_w[own] - ratio * guide_w[own]))
        return math.sqrt(unseen * np.mean(np.square(misses_w)) / len(misses_w)) if misses_w else 0.0


def _nearest(known: Floats, wanted: Floats) -> Ints:
    """A row of neighbours for each of `wanted`."""
    near = KDTree(known).query(wanted, min(_NEIGHBOURS, len(known)))[1]
    return np.reshape(near, (len(wanted), -1))


def _features(bins: Bins) -> Floats:
    features = np.column_stack([bins.load_w, bins.outdoor_k, bins.power_w])
    return np.asarray(
        features / np.maximum(features.std(axis=0), 1e-3 * features.mean(axis=0) + 1e-9)
    )

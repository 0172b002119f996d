"""Endless jobs and weather. Every draw is a hash of the seed and the time, so nothing is stored.

The levels follow Frontier's: a branch idles at about a quarter of its full load, which is 70 kW
in the paper's warm-weather runs and 115 kW on the cool day that ORNL published. For another hall
they are scaled to its own full load, whatever the weather.
"""

import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coldloop.model import Hall
from coldloop.signals import ZERO_C_K
from coldloop.site import Floats, Site

_KNOT_S = 15.0
_AN_HOUR = np.arange(3600 / _KNOT_S + 1)
_SLOT_S = 1800.0
_SLOTS_PER_SPELL = 6
_DAY_S = 86_400.0
#: So that somebody who watches a new run sees the load change.
_FIRST_CHANGE_S = 45.0

#: The levels are for a CDU with this many branches.
_BRANCHES = 3
_WARM_FULL_W, _COOL_FULL_W = 70e3, 115e3
_IDLE = 0.26
#: What the machine runs in a slot: nothing; one job on all of it; a job for each CDU; a job for
#: each branch; or a light load that wanders between branches and leaves others switched off.
_IDLING, _WHOLE, _BY_CDU, _BY_BRANCH, _WANDERING = range(5)
_KIND_EDGES = np.cumsum([0.2, 0.3, 0.15, 0.13])

# Picks the stream that seed 0 gets: a mild day that opens with a job on the whole machine.
_SALT = 761


def _mix(bits: NDArray[Any]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)), np.uint64)


def _ease(fraction: Floats) -> Floats:
    fraction = np.clip(fraction, 0.0, 1.0)
    return fraction * fraction * (3 - 2 * fraction)


class Generated:
    duration_s = math.inf

    def __init__(self, site: Site, seed: int, hall: Hall | None = None) -> None:
        self._site = site
        # A CDU is the same size however many branches share its load.
        self._sizes, self._cool_full_w = _BRANCHES * site.equal_shares, _COOL_FULL_W
        self._idle = _IDLE
        if hall is not None:
            # A job on every branch at once is no heavier than the hall's peak.
            full_w = hall.full_load_w * hall.peak_load_w / hall.full_load_w.sum()
            self._sizes, self._cool_full_w = full_w / _WARM_FULL_W, _WARM_FULL_W
            self._idle = float(np.clip(hall.idle_load_w.sum() / full_w.sum(), 0.1, 0.9))
        self._cached_dry: tuple[float, Floats] | None = None
        self._key = int(np.random.SeedSequence([seed, _SALT]).generate_state(1, np.uint64)[0])
        self._first_s = float(self._start_s(np.ones(1))[0, 0]) - _FIRST_CHANGE_S
        # A block of knots spreads NumPy's overhead on a small site, and stays brief on a large one.
        self._block = int(np.clip(2000 // site.n_branches, 1, 64))
        self._cached: tuple[int, Floats, Floats] | None = None

    def at(self, time_s: float) -> tuple[Floats, float]:
        knot, fraction = divmod(time_s / _KNOT_S, 1.0)
        block, row = divmod(int(knot), self._block)
        if self._cached is None or self._cached[0] != block:
            knots = block * self._block + np.arange(self._block + 1.0)
            self._cached = (block, *self._knots(knots * _KNOT_S))
        _, power_w, wet_bulb_k = self._cached
        return (
            power_w[row] + fraction * (power_w[row + 1] - power_w[row]),
            float(wet_bulb_k[row] + fraction * (wet_bulb_k[row + 1] - wet_bulb_k[row])),
        )

    def sample(self, times_s: Floats) -> tuple[Floats, Floats]:
        knot, fraction = np.divmod(times_s / _KNOT_S, 1.0)
        knots = np.union1d(knot, knot + 1)
        power_w, wet_bulb_k = self._knots(knots * _KNOT_S)
        row = np.searchsorted(knots, knot)
        return (
            power_w[row] + fraction[:, None] * (power_w[row + 1] - power_w[row]),
            wet_bulb_k[row] + fraction * (wet_bulb_k[row + 1] - wet_bulb_k[row]),
        )

    def dry_bulb_k(self, times_s: Floats) -> Floats:
        if times_s.ndim:
            knots, fraction = np.divmod(times_s / _KNOT_S, 1.0)
            before_k, after_k = (self._dry_knots_k(knots + ahead) for ahead in (0, 1))
            return before_k + fraction * (after_k - before_k)
        block, knot = divmod(float(times_s) / _KNOT_S, len(_AN_HOUR) - 1)
        if self._cached_dry is None or self._cached_dry[0] != block:
            self._cached_dry = block, self._dry_knots_k(block * _AN_HOUR[-1] + _AN_HOUR)
        return np.asarray(np.interp(knot, _AN_HOUR, self._cached_dry[1]))

    def _dry_knots_k(self, knots: Floats) -> Floats:
        """The air is driest when it is warmest."""
        times_s = knots * _KNOT_S
        dryness_k = 4.0 + 2.0 * self._drift("dryness", times_s, 2 * _DAY_S)
        return self._wet_bulb_k(times_s) + (dryness_k * (1 + 0.6 * self._sun(times_s)))[:, 0]

    def _sun(self, times_s: Floats) -> Floats:
        return np.sin(2 * np.pi * (times_s[:, None] / _DAY_S + self._draw("hour", np.zeros(1))))

    def _draw(self, stream: str, index: NDArray[Any], lanes: int = 1) -> Floats:
        """Uniform numbers of shape [index, lanes], the same whenever they are asked for."""
        key = np.uint64(self._key ^ (zlib.crc32(stream.encode()) << 32))
        rows = _mix(index.astype(np.int64).view(np.uint64) + key)
        bits = _mix(rows[:, None] + np.arange(1, lanes + 1, dtype=np.uint64))
        return (bits >> np.uint64(11)) * 2.0**-53

    def _drift(self, stream: str, times_s: Floats, period_s: float, lanes: int = 1) -> Floats:
        """Smooth noise from -1 to 1."""
        index, fraction = np.divmod(times_s / period_s, 1.0)
        before, after = (self._draw(stream, index + ahead, lanes) for ahead in (0, 1))
        return 2 * (before + _ease(fraction)[:, None] * (after - before)) - 1

    def _season_c(self, times_s: Floats) -> Floats:
        """The day's mean wet bulb. Warm days are commoner, since they are the hard ones."""
        return 26.0 - 23.0 * ((1 + self._drift("season", times_s, 4 * _DAY_S)) / 2) ** 1.6

    def _wet_bulb_k(self, times_s: Floats) -> Floats:
        fronts = 1.5 * self._drift("front", times_s, 10_800) + 0.2 * self._drift(
            "gust", times_s, 600
        )
        celsius = self._season_c(times_s) + 3.0 * self._sun(times_s) + fronts
        return ZERO_C_K + np.clip(celsius[:, 0], 1.0, 28.5)

    def _start_s(self, slots: Floats) -> Floats:
        return (slots[:, None] + 0.8 * self._draw("start", slots)) * _SLOT_S

    def _jobs(self, slots: Floats) -> tuple[Floats, Floats]:
        """For each slot: every branch's steady power, and the power that wanders between them."""
        site = self._site
        # Half of the slots go on with their spell's job, which makes for runs of hours.
        spell = slots // _SLOTS_PER_SPELL
        job = np.where(self._draw("goes on", slots)[:, 0] < 0.5, 2 * spell, 2 * slots + 1)
        kind = np.searchsorted(_KIND_EDGES, self._draw("kind", job))
        most_w = np.interp(self._season_c(spell * _SLOTS_PER_SPELL * _SLOT_S), [9, 19], [1, 0])
        size = np.clip(3 * self._draw("size", spell // 4) - 1, 0, 1)
        full_w = _WARM_FULL_W + (self._cool_full_w - _WARM_FULL_W) * most_w * size
        by_cdu = site.per_branch(self._draw("cdu", job, site.n_cdus))
        by_branch = self._draw("branch", job, site.n_branches)
        level = np.select(
            [kind == _IDLING, kind == _WHOLE, kind == _BY_CDU, kind == _BY_BRANCH],
            [
                self._idle * (0.85 + 0.3 * by_cdu),
                (1 - 0.4 * self._draw("effort", job) ** 4) * (0.94 + 0.06 * by_cdu),
                np.clip(1.2 * by_cdu, self._idle, 1),
                np.clip(1.4 * by_branch - 0.2, 0, 1),
            ],
        )
        light_w = _WARM_FULL_W * (0.55 + 0.3 * self._draw("effort", job))
        return level * full_w, np.where(kind == _WANDERING, light_w, 0.0)

    def _knots(self, times_s: Floats) -> tuple[Floats, Floats]:
        site = self._site
        queue_s = times_s + self._first_s
        slot = queue_s // _SLOT_S
        slots = np.union1d(slot - 1, slot)
        row = np.searchsorted(slots, slot)
        ramp_s = 45 + 75 * self._draw("ramp", slot)
        begun = _ease((queue_s[:, None] - self._start_s(slot)) / ramp_s)
        steady_w, light_w = (
            power_w[row - 1] + begun * (power_w[row] - power_w[row - 1])
            for power_w in self._jobs(slots)
        )
        wander = np.clip(0.3 + 1.2 * self._drift("wander", times_s, 1200, site.n_branches), 0, 1)
        # Jobs pause for checkpoints, and meters jitter.
        pause = np.clip(self._drift("pause", times_s, 90, site.n_cdus) - 0.75, 0, 1)
        jitter = 0.02 * (self._draw("jitter", times_s // _KNOT_S, site.n_branches) - 0.5)
        power_w = (steady_w + light_w * wander) * (1 - site.per_branch(pause) + jitter)
        return power_w * self._sizes, self._wet_bulb_k(times_s)

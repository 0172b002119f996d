"""Training jobs and weather from a seed. Jobs start in seconds, and dip at every checkpoint."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coldloop import ZERO_C_K, Floats, Notice

STEP_S = 5.0
DAY_S = 86_400.0
_JOB_S, _CHECKPOINT_S, _DIP_S, _IDLE = 8000.0, 1900.0, 110.0, 0.22
_LAPSES_S = 300.0


@dataclass(frozen=True)
class Days:
    """A row for each `step_s`, which holds until the next."""

    power_w: Floats
    dry_bulb_k: Floats
    wet_bulb_k: Floats
    #: What a scheduler could announce: each rise in a CDU's load when a job starts.
    jobs: tuple[Notice, ...] = ()
    step_s: float = STEP_S

    @classmethod
    def generate(
        cls, rated_w: ArrayLike, mean_c: float, dryness_k: float, days: float, seed: int
    ) -> Self:
        """`dryness_k` is the mean of the dry bulb over the wet."""
        times_s = np.arange(0.0, days * DAY_S, STEP_S)
        queue, sky = np.random.default_rng(seed).spawn(2)
        rated_w = np.asarray(rated_w, float)
        level, jobs = _levels(queue, times_s, rated_w)

        def drift(period_s: float) -> Floats:
            knots_s = np.arange(0.0, times_s[-1] + 2 * period_s, period_s)
            knots = sky.spawn(1)[0].uniform(-1, 1, len(knots_s))
            return np.asarray(np.interp(times_s, knots_s, knots))

        level = level * (1 + 0.02 * np.column_stack([drift(120.0) for _ in rated_w]))
        sun = -np.cos(2 * np.pi * (times_s / DAY_S - 0.15))
        dry_c = mean_c + 5.5 * sun + 5 * drift(1.5 * DAY_S) + drift(7200.0) + 0.2 * drift(600.0)
        wet_c = dry_c - dryness_k * (1 + 0.6 * sun) * (1 + 0.4 * drift(DAY_S))
        return cls(level * rated_w, dry_c + ZERO_C_K, wet_c + ZERO_C_K, jobs)

    def every(self, step_s: float) -> Self:
        """The same days at a longer step."""
        rows = slice(None, None, round(step_s / self.step_s))
        return replace(
            self,
            power_w=self.power_w[rows],
            dry_bulb_k=self.dry_bulb_k[rows],
            wet_bulb_k=self.wet_bulb_k[rows],
            step_s=step_s,
        )

    def write(self, path: Path, cdus: tuple[str, ...]) -> None:
        """As a workload, for `workload.path`."""
        columns = {"time_s": self.step_s * np.arange(len(self.power_w))}
        columns |= {f"cdu_{cdu}_kw": self.power_w[:, i] / 1e3 for i, cdu in enumerate(cdus)}
        columns["dry_bulb_c"] = self.dry_bulb_k - ZERO_C_K
        columns["wet_bulb_c"] = self.wet_bulb_k - ZERO_C_K
        pd.DataFrame(columns).round(2).to_csv(path, index=False)


def _levels(
    random: np.random.Generator, times_s: Floats, rated_w: Floats
) -> tuple[Floats, tuple[Notice, ...]]:
    level = np.empty((len(times_s), len(rated_w)))
    jobs: list[Notice] = []
    start_s, before = 0.0, np.ones(len(rated_w))
    while start_s <= times_s[-1]:
        # The hall idles, or runs one job, or a job on each CDU.
        kind = random.choice(3, p=[0.22, 0.55, 0.23])
        draws = random.uniform(size=len(rated_w))
        one_job = (0.97 - 0.3 * random.uniform() ** 2) * (0.97 + 0.03 * draws)
        now = [_IDLE * (0.9 + 0.4 * draws), one_job, np.clip(1.15 * draws, _IDLE, 0.97)][kind]
        end_s = start_s + 600 + random.exponential(_JOB_S)
        rows = slice(*np.searchsorted(times_s, [start_s, end_s]))
        since_s = (times_s[rows] - start_s)[:, None]
        dip = (since_s % _CHECKPOINT_S > _CHECKPOINT_S - _DIP_S) * (now > 0.5)
        begun = np.minimum((since_s + STEP_S) / random.uniform(5, 30), 1.0) if start_s else 1.0
        level[rows] = (before + begun * (now - before)) * (1 - 0.4 * dip)
        rises_w = (now - before) * rated_w
        jobs += [
            Notice(float(rises_w[i]), (int(i),), start_s, start_s + _LAPSES_S)
            for i in np.flatnonzero(rises_w > 0)
        ]
        start_s, before = end_s, now
    return level, tuple(jobs)

"""From the trends to the figures: read, fit, simulate, and carry over to the whole period."""

import math
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from pathlib import Path

import numpy as np

from coldloop.config.settings import Settings
from coldloop.errors import InputError
from coldloop.model import hall_of, save_hall
from coldloop.model.fitting import fit
from coldloop.model.trends import read_trends
from coldloop.model.workload.weather import read_epw
from coldloop.tools.estimate.assuming import Assumptions
from coldloop.tools.estimate.constant import best_constant
from coldloop.tools.estimate.figures import Estimate
from coldloop.tools.estimate.loop import Job, Played, play
from coldloop.tools.estimate.peaks import STEP_S
from coldloop.tools.estimate.period import Period
from coldloop.tools.estimate.sampling import Bins, Sample
from coldloop.tools.estimate.telling import told
from coldloop.tools.pool import Progress, on_cores
from coldloop.tools.savings import Finding

#: A small hall is simulated for so long, at the least and at the most. A larger one gets less.
_BUDGET_DAYS = 0.5, 6.0
_SMALL_HALL_BRANCHES = 30


def estimate(
    settings: Settings,
    paths: Sequence[Path],
    weather: Path | None = None,
    controller: str | None = None,
    *,
    stage: Callable[[str], AbstractContextManager[Progress]] = lambda _: nullcontext(
        lambda _: None
    ),
) -> Finding:
    """`stage` is told the title of each long step, and gives a function for its progress."""
    year, assumed = read_epw(weather) if weather else None, Assumptions(settings)
    assumed.columns(paths)
    with stage("Reading the trends") as progress:
        trends = read_trends(paths, assumed.settings, progress)
    assumed.plant(trends)
    with stage("Fitting the hall") as progress:
        fitted = fit(trends, assumed.settings, progress)
    ticks_per_row = math.ceil(trends.step_s / STEP_S)
    assumed.set("loop", period_s=trends.step_s / ticks_per_row)

    with tempfile.TemporaryDirectory(prefix="coldloop-") as folder:
        save_hall(fitted.hall, path := Path(folder, "model.json"))
        assumed.set("model", path=path)
        hall = hall_of(settings := assumed.settings)
        period = Period.of(trends, hall, settings.limits, year)
        if len(period.rows) * period.step_s < 3600:
            raise InputError("The trends have under an hour of loads. Export a week or more.")
        with stage("Running the controller") as progress:
            bins = Bins.of(period, hall)
            assumed.objective(bins.peak_k)
            settings = assumed.settings
            name = controller or settings.loop.controller or settings.plant.planner
            constant = best_constant(settings, hall, period, bins)
            sample = Sample.of(bins, _budget_s(bins, hall.site.n_branches))
            size, held = bins.rows_per_bin, constant.setpoints
            jobs = [
                Job(assumed.config, settings.base, name, rows, ticks_per_row, size, held)
                for chain in sample.chains
                for rows in [period.rows[(chain[:, None] * size + np.arange(size)).ravel()]]
            ]
            runs, faults = zip(*on_cores(play, jobs, progress), strict=True)
        columns = (np.concatenate([getattr(run, f.name) for run in runs]) for f in fields(Played))
        played = Played(*(column[sample.stretch >= 0] for column in columns))
        found = Estimate(name, hall, period, bins, sample, played, constant)
        doubts = [*assumed.notes, *period.notes, *fitted.warnings]
        return told(found, settings, trends, doubts, max(faults), year)


def _budget_s(bins: Bins, branches: int) -> float:
    """A third of a short period, and of a long one the root of its days."""
    days = len(bins) * bins.hours / 24
    days = float(np.clip(min(days / 3, math.sqrt(days)), *_BUDGET_DAYS))
    return 86_400 * days / math.sqrt(max(branches / _SMALL_HALL_BRANCHES, 1))

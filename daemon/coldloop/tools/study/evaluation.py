"""Runs every controller on every episode, and then the bound."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from coldloop.config.plant import TWIN
from coldloop.config.settings import Settings
from coldloop.control.record import BASELINE
from coldloop.errors import InputError
from coldloop.explain import Units
from coldloop.model import hall_of, warnings_for
from coldloop.signals import Setpoints
from coldloop.tools.pool import on_cores
from coldloop.tools.study.cluster import ray_cluster
from coldloop.tools.study.episode import Job, Outcome, play
from coldloop.tools.study.plan import Plan, lay_out
from coldloop.tools.study.results import BOUND, Result, Study

MAX_CONTROLLERS = 64
_PEAK_TOLERANCE_K = 0.05


def evaluate(
    settings: Settings,
    controllers: Sequence[str],
    plan: Plan | None = None,
    *,
    bound: bool = False,
    jobs: int | None = None,
    ray: str | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Study:
    """Blocks until all is done. A real plant's config runs on its model.

    `bound` also runs the stand-in for a BMS, whose peak the bound must not pass.
    Episodes run in `jobs` processes (by default, one for each core), or on the cluster at `ray`.
    """
    plan, settings = plan or Plan(), settings.simulated()
    yardstick = settings.plant.stand_in or BASELINE
    names = list(dict.fromkeys(controllers))
    _refuse_what_cannot_run(settings, names, bound)
    if bound and yardstick not in names:
        names.insert(0, yardstick)
    episodes, notes = lay_out(settings, plan)
    entries = [(name, clock) for name in names for clock in plan.clocks]
    config = settings.model_dump(exclude_unset=True)
    # Episode by episode, so that a controller that cannot start is found out at once.
    work = [
        Job(config=config, base=settings.base, plan=plan, episode=e, controller=name, clock=clock)
        for e in episodes
        for name, clock in entries
    ]
    share = len(work) / (len(work) + bound * len(episodes))
    here = nullcontext(partial(on_cores, play, cores=jobs))
    with here if ray is None else ray_cluster(ray) as run:
        outcomes = run(work, lambda done: progress(share * done))
        notes += _doubts(settings, outcomes)
        results = [
            Result(name, clock, label, outcomes[place :: len(entries)])
            for place, (name, clock) in enumerate(entries)
            for label in [f"{name} ({clock})" if len(plan.clocks) > 1 else name]
        ]
        if not bound:
            return Study(settings, plan, results, None, notes)
        place = entries.index((yardstick, plan.clocks[0]))
        caps_k = [_cap_k(settings, outcome) for outcome in results[place].outcomes]
        capped = zip(work[place :: len(entries)], caps_k, strict=True)
        bounds = [replace(job, controller=BOUND, bound_peak_k=cap_k) for job, cap_k in capped]
        found = run(bounds, lambda done: progress(share + (1 - share) * done))
    best = Result(BOUND, "paused", BOUND, found)
    if (over_k := (best.by_episode("peak_k") - caps_k).max()) > _PEAK_TOLERANCE_K:
        notes.append(
            f"In some steps no steady state is cool enough, so the bound takes the coolest, and "
            f"peaks up to {Units(settings.web.unit).difference(over_k, 'K')} over its cap."
        )
    return Study(settings, plan, results, best, notes)


def _doubts(settings: Settings, outcomes: list[Outcome]) -> list[str]:
    """Why the model may be wrong about what these episodes met."""
    if settings.plant.kind != TWIN:
        return []
    hall, series = hall_of(settings), [outcome["series"] for outcome in outcomes]
    met = {name: np.concatenate([each[name] for each in series]) for name in series[0]}
    return warnings_for(
        hall,
        setpoints=Setpoints(met["supply_k"], met["dp_kpa"], hall.site.equal_shares, met["tower_k"]),
        branch_power_w=met["it_power_w"][:, None] / (hall.cabinets * hall.site.n_branches),
        wet_bulb_k=met["wet_bulb_k"],
        dry_bulb_k=met["dry_bulb_k"],
        unit=settings.web.unit,
    )


def _cap_k(settings: Settings, yardstick: Outcome) -> float:
    """The guard lets nothing stay above the trip, and the energy objective has its ceiling."""
    cap_k = min(yardstick["scores"]["peak_k"], settings.limits.branch_trip_k)
    return cap_k if settings.objective.kind == "track" else min(cap_k, settings.objective.ceiling_k)


def _refuse_what_cannot_run(settings: Settings, names: list[str], bound: bool) -> None:
    if not 1 <= len(names) <= MAX_CONTROLLERS:
        raise InputError(
            f"Name 1 to {MAX_CONTROLLERS} controllers, as in --controller fixed baseline. "
            "`coldloop controllers` lists them."
        )
    if bound and settings.plant.kind != TWIN:
        kind = f'plant.kind = "{settings.plant.kind}"'
        raise InputError(f"--bound needs the twin's equations, but {kind}. Leave it out.")
    if bound and BOUND in names:
        raise InputError(f"--bound takes the name {BOUND!r}. Give that controller another.")

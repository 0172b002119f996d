"""Runs every controller on every episode, and then the bound."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from coldloop.config.settings import Settings
from coldloop.errors import InputError
from coldloop.study.cluster import ray_cluster
from coldloop.study.episode import Job, Outcome
from coldloop.study.plan import Plan, lay_out
from coldloop.study.results import BOUND, YARDSTICK, Result, Study
from coldloop.study.runners import local_cores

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
    """Blocks until all is done. `bound` also runs `fixed`, whose peak the bound must not pass.

    Episodes run in `jobs` processes (by default, one for each core), or on the cluster at `ray`.
    """
    plan = plan or Plan()
    names = list(dict.fromkeys(controllers))
    _refuse_what_cannot_run(settings, names, bound)
    if bound and YARDSTICK not in names:
        names.insert(0, YARDSTICK)
    episodes, notes = lay_out(settings, plan)
    entries = [(name, clock) for name in names for clock in plan.clocks]
    config = settings.model_dump(exclude_unset=True)
    # Episode by episode, so that a controller that cannot start is found out at once.
    work = [
        Job(config=config, base=settings.base, plan=plan, episode=e, controller=name, clock=clock)
        for e in episodes
        for name, clock in entries
    ]
    done = [0.0] * (len(work) + bound * len(episodes))

    def advance(place: int, share: float) -> None:
        done[place] = share
        progress(sum(done) / len(done))

    with local_cores(jobs) if ray is None else ray_cluster(ray) as run:
        outcomes = run(work, advance)
        results = [
            Result(name, clock, label, outcomes[place :: len(entries)])
            for place, (name, clock) in enumerate(entries)
            for label in [f"{name} ({clock})" if len(plan.clocks) > 1 else name]
        ]
        if not bound:
            return Study(settings, plan, results, None, notes)
        place = entries.index((YARDSTICK, plan.clocks[0]))
        caps_k = [_cap_k(settings, outcome) for outcome in results[place].outcomes]
        capped = zip(work[place :: len(entries)], caps_k, strict=True)
        bounds = [replace(job, controller=BOUND, bound_peak_k=cap_k) for job, cap_k in capped]
        found = run(bounds, lambda place, share: advance(len(work) + place, share))
    best = Result(BOUND, "paused", BOUND, found)
    if (over_k := (best.by_episode("peak_k") - caps_k).max()) > _PEAK_TOLERANCE_K:
        notes.append(
            f"In some steps no steady state is cool enough, so the bound takes the coolest, and "
            f"peaks up to {over_k:.2f} K over its cap."
        )
    return Study(settings, plan, results, best, notes)


def _cap_k(settings: Settings, yardstick: Outcome) -> float:
    """The guard lets nothing stay above the trip, and the energy objective has its ceiling."""
    cap_k = min(yardstick["scores"]["peak_k"], settings.limits.branch_trip_k)
    return cap_k if settings.objective.kind == "track" else min(cap_k, settings.objective.ceiling_k)


def _refuse_what_cannot_run(settings: Settings, names: list[str], bound: bool) -> None:
    if settings.plant.kind == "mqtt":
        raise InputError(
            'plant.kind = "mqtt" is a real plant, which cannot meet the same episode twice. '
            'Evaluate with a config whose plant is "twin" or "fmu".'
        )
    if not 1 <= len(names) <= MAX_CONTROLLERS:
        raise InputError(
            f"Name 1 to {MAX_CONTROLLERS} controllers, as in --controller fixed baseline. "
            "`coldloop controllers` lists them."
        )
    if bound and settings.plant.kind != "twin":
        raise InputError(
            '--bound needs the twin\'s equations, but plant.kind = "fmu". Leave it out.'
        )
    if bound and BOUND in names:
        raise InputError(f"--bound takes the name {BOUND!r}. Give that controller another.")

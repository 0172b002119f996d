"""One controller on one episode: the unit of work that goes to a core, or to a Ray cluster."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from coldloop.config.settings import Settings
from coldloop.config.table import parse_table
from coldloop.control.record import TickRecord
from coldloop.errors import ColdloopError, InputError
from coldloop.service.assembly import run_episode
from coldloop.site import Floats
from coldloop.tools.study.bound import bound_trace
from coldloop.tools.study.metrics import score, tower_actions
from coldloop.tools.study.plan import ClockName, Episode, Plan
from coldloop.tools.study.trace import Recorder, Trace

_MEANS = (
    "time_s",
    "mean_k",
    "supply_k",
    "dp_kpa",
    "tower_k",
    "approach_k",
    "wet_bulb_k",
    "dry_bulb_k",
)
_POWERS = ("it_power_w", "fan_power_w", "pump_power_w", "cooling_power_w")
_PLOT_POINTS = 600
_PROGRESS_REPORTS = 50


@dataclass(frozen=True, kw_only=True)
class Job:
    #: The config as plain data, since pydantic's generic models cannot be pickled.
    config: dict[str, Any]
    base: Path
    plan: Plan
    episode: Episode
    controller: str
    clock: ClockName = "paused"
    #: If given, no controller runs: the job is the steady-state bound under this peak.
    bound_peak_k: float | None = None

    def settings(self) -> Settings:
        where = {"seed": self.episode.seed, "start_s": self.episode.start_s}
        changed = {
            "loop": self.config.get("loop", {}) | {"period_s": self.plan.step_s},
            "workload": self.config.get("workload", {}) | where,
        }
        return parse_table(Settings, self.config | changed, base=self.base)


class Outcome(TypedDict):
    scores: dict[str, float]
    steps: int
    blind_steps: int
    rules: dict[str, int]
    fault: str
    tower_actions: list[int]
    #: Thinned for plotting.
    series: dict[str, Floats]


def play(job: Job, progress: Callable[[float], None] = lambda share: None) -> Outcome:
    settings = job.settings()
    recorder = Recorder(settings, job.plan.unscored_s)
    if job.bound_peak_k is None:
        _run(job, settings, recorder, progress)
        trace = recorder.trace()
    else:
        trace = bound_trace(settings, job.plan, job.bound_peak_k)
    return Outcome(
        scores=score(trace, settings),
        steps=len(trace["time_s"]),
        blind_steps=int(trace["blind"].sum()),
        rules=dict(recorder.rules),
        fault=recorder.fault,
        tower_actions=tower_actions(trace),
        series=_thinned(trace),
    )


def _run(
    job: Job, settings: Settings, recorder: Recorder, progress: Callable[[float], None]
) -> None:
    plan = job.plan
    reported = 0

    def sink(record: TickRecord) -> None:
        nonlocal reported
        recorder(record)
        if record.time_s / plan.length_s * _PROGRESS_REPORTS > reported:
            reported += 1
            progress(record.time_s / plan.length_s)

    latency_s = 0.0 if job.clock == "paused" else plan.latency_s
    try:
        asyncio.run(run_episode(settings, job.controller, plan.length_s, sink, latency_s))
    except InputError:
        raise
    except ColdloopError as error:
        where = f"workload.seed={job.episode.seed} and workload.start_s={job.episode.start_s:g}"
        raise ColdloopError(f"{job.controller}, in the episode with {where}: {error}") from None


def _thinned(trace: Trace) -> dict[str, Floats]:
    """Means over equal stretches of the episode, but the highest peak of each."""
    steps = len(trace["time_s"])
    starts = np.unique(np.linspace(0, steps, _PLOT_POINTS, endpoint=False).astype(int))
    counts = np.diff(starts, append=steps)
    series = {n: np.add.reduceat(trace[n], starts) / counts for n in (*_MEANS, *_POWERS)}
    return series | {n: np.fmax.reduceat(trace[n], starts) for n in ("peak_k", "chip_peak_k")}

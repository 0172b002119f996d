"""What to run: how many episodes, how long, on which clocks, and from where in the workload."""

import math
from dataclasses import dataclass
from typing import Literal

from coldloop.config.settings import Settings
from coldloop.errors import InputError
from coldloop.tools.study.trace import workload_of

PAPER_EPISODES = 10
PAPER_STEPS = 1000
DEFAULT_STEP_S = 15.0
DEFAULT_WARMUP_S = 1800.0
MAX_EPISODES = 1000
MAX_STEPS = 2_000_000

ClockName = Literal["paused", "running"]


@dataclass(frozen=True)
class Episode:
    seed: int
    start_s: float


@dataclass(frozen=True, kw_only=True)
class Plan:
    """By default, the paper's 10 episodes of 1,000 scored steps, each after a warm-up."""

    #: The length of an episode, warm-up included. Given alone, it means one episode.
    duration_s: float | None = None
    #: By default 30 minutes, or a quarter of an episode if that is less.
    warmup_s: float | None = None
    episodes: int | None = None
    step_s: float = DEFAULT_STEP_S
    #: "paused": the plant waits for each answer. "running": it runs on meanwhile.
    clocks: tuple[ClockName, ...] = ("paused",)
    #: On the running clock, how long every answer takes. By default, as long as it really took.
    latency_s: float | None = None

    def __post_init__(self) -> None:
        if not 0.01 <= self.step_s <= 300:
            raise InputError(f"--step {self.step_s:g} s will not do. Write from 0.01s to 5m.")
        if not 1 <= self.episode_count <= MAX_EPISODES:
            raise InputError(f"--episodes {self.episodes} will not do. Write 1 to {MAX_EPISODES}.")
        if self.length_s / self.step_s > MAX_STEPS:
            raise InputError(
                f"An episode of {self.length_s:g} s is over {MAX_STEPS:,} steps. "
                "Shorten --duration or --warmup, or lengthen --step."
            )
        if self.length_s - self.unscored_s < 2 * self.step_s:
            raise InputError(
                f"--duration {self.length_s:g} s less a warm-up of {self.unscored_s:g} s leaves "
                f"fewer than two steps of {self.step_s:g} s to score. Lengthen --duration, "
                "or shorten --warmup."
            )
        if self.latency_s is not None and "running" not in self.clocks:
            raise InputError("--latency means nothing to a paused plant. Add --clock running.")

    @property
    def episode_count(self) -> int:
        if self.episodes is not None:
            return self.episodes
        return PAPER_EPISODES if self.duration_s is None else 1

    @property
    def unscored_s(self) -> float:
        if self.warmup_s is not None:
            return self.warmup_s
        return min(DEFAULT_WARMUP_S, math.inf if self.duration_s is None else self.duration_s / 4)

    @property
    def length_s(self) -> float:
        if self.duration_s is not None:
            return self.duration_s
        return (math.ceil(self.unscored_s / self.step_s) + PAPER_STEPS) * self.step_s


def lay_out(settings: Settings, plan: Plan) -> tuple[list[Episode], list[str]]:
    """The episodes, and what a reader should know about how they fall on the workload.

    Each has a seed of its own. On a file, their starts are spread evenly over it.
    """
    table, count = settings.workload, plan.episode_count
    span_s = workload_of(settings).duration_s
    stride_s = 0.0 if math.isinf(span_s) else span_s / count // plan.step_s * plan.step_s
    episodes = [
        Episode(table.seed + n, table.start_s + n * stride_s * table.speed) for n in range(count)
    ]
    notes = []
    if plan.length_s > span_s + plan.step_s:
        notes.append(f"The workload lasts {span_s / 3600:.3g} h, so it repeats within an episode.")
    if count > 1 and count * (plan.length_s - plan.unscored_s) > span_s:
        notes.append(
            f"{count} episodes overlap on a workload of {span_s / 3600:.3g} h. They are not "
            "independent, so the p-values are too small. Use fewer episodes, or shorter ones."
        )
    return episodes, notes

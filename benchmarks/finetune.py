"""The tuned model against its targets, as `llm-tuned` of study.toml. See docs/finetune.md."""

import asyncio
from statistics import median

import typer

from benchmarks.study import CONFIG
from coldloop.cli import options
from coldloop.config.settings import Settings
from coldloop.control.record import TickRecord
from coldloop.service.assembly import run_episode
from coldloop.study import Plan, evaluate

TUNED, TEACHER = "llm-tuned", "ppo"
DURATION_S = 6 * 3600

app = typer.Typer()


def asked_every(period: str, overrides: options.Set, workload: options.Workload) -> Settings:
    period_s = options.seconds(period, "--period")
    timing = ["loop.period_s=15", f"controllers.{TUNED}.period_s={period_s}"]
    return options.settings(CONFIG, [*timing, *(overrides or ())], workload)


@app.command()
def reward(
    workload: options.Workload = None, period: str = "1m", overrides: options.Set = None
) -> None:
    """Valid replies, and the share of the way from `fixed` to the teacher, over six hours."""
    settings = asked_every(period, overrides, workload)
    study = evaluate(settings, ["fixed", TEACHER, TUNED], Plan(duration_s=DURATION_S), jobs=1)
    for result in study.results:
        print(
            f"{result.controller}: weighted reward {result['weighted_reward']:.4f}, "
            f"peak {result['peak_k']:.2f} K, in fallback {result['fallback_share']:.1%}"
        )
    start, end, reached = (result["weighted_reward"] for result in study.results)
    print(f"Distance closed: {(reached - start) / (end - start):.1%} (target: 80%)")
    print(f"Valid replies: {study[TUNED]['llm_valid_share']:.1%} (target: 99%)")
    print(*study.warnings, sep="\n")


@app.command()
def latency(
    workload: options.Workload = None, period: str = "6m", overrides: options.Set = None
) -> None:
    """From observation to proposal, on states far apart, so that no whole prompt is cached."""
    latencies_s: list[float] = []

    def sink(record: TickRecord) -> None:
        if record.offer.latency_s is not None and record.offer.fault is None:
            latencies_s.append(record.offer.latency_s)

    asyncio.run(run_episode(asked_every(period, overrides, workload), TUNED, DURATION_S, sink))
    if not latencies_s:
        raise SystemExit("The model never answered. Is its server running?")
    print(
        f"{len(latencies_s)} decisions for five CDUs: median {median(latencies_s):.2f} s "
        f"(target: under 1 s), longest {max(latencies_s):.2f} s"
    )


if __name__ == "__main__":
    app()

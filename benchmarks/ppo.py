"""What the PPO policies save, score and cost. See docs/ppo.md."""

import itertools
import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.halls import VARIANTS
from benchmarks.halls.case import Case
from coldloop import ZERO_C_K, Reading, Setpoints
from coldloop.cli import options
from coldloop.config.load import load
from coldloop.config.settings import Settings
from coldloop.control.record import Rules
from coldloop.control.step import observe
from coldloop.model import Parameters, steady_state
from coldloop.model.workload import open_workload
from coldloop.tools.study.metrics import score
from coldloop.tools.study.trace import Recorder
from coldloop_plugins.llm.training.rehearsal import rehearse
from coldloop_plugins.ppo import Ppo
from coldloop_plugins.ppo.policy import SHIPPED

app = typer.Typer(add_completion=False)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _scored(settings: Settings, controller: str, duration_s: float) -> dict[str, float]:
    recorder = Recorder(settings, 1800.0)
    for record, _ in rehearse(settings, controller, duration_s):
        recorder(record)
    return score(recorder.trace(), settings)


@app.command()
def scores(
    policies: Annotated[list[str], typer.Argument(help="Shipped policies, files, or `fixed`.")],
    workload: options.Workload = None,
    duration: str = "24h",
    episodes: int = 1,
    overrides: options.Set = None,
) -> None:
    """On Frontier's twin. `--episodes 10 --duration 280m` are those of `coldloop evaluate`."""
    row("Policy", "Reward", "kW", "Highest peak, °C", "Tripped steps", "Supply, tower travel, K/h")
    duration_s = options.seconds(duration, "--duration")
    for policy in policies:
        where = policy if policy in SHIPPED else str(Path(policy).absolute())
        sets = [
            "loop.period_s=15",
            f"controllers.ppo.policy={json.dumps(where)}",
            *(overrides or ()),
        ]
        seeded = ([*sets, f"workload.seed={seed}"] for seed in range(episodes))
        name = policy if policy == "fixed" else "ppo"
        runs = [_scored(options.settings(None, s, workload), name, duration_s) for s in seeded]
        found = {key: np.array([run[key] for run in runs]) for key in runs[0]}
        row(
            policy,
            f"{found['weighted_reward'].mean():.3f}",
            f"{found['cooling_power_w'].mean() / 1e3:.1f}",
            f"{found['peak_k'].max() - ZERO_C_K:.2f}",
            f"{found['trip_ticks'].sum():.0f}",
            ", ".join(f"{found[f'{a}_travel_k_per_h'].mean():.1f}" for a in ("supply", "tower")),
        )


@app.command()
def halls(
    kept: Annotated[Path, typer.Argument(help="A folder for the fits, rules and policies.")],
    hall: Annotated[list[str] | None, typer.Option(help="By default, all.")] = None,
    steps: Annotated[list[int] | None, typer.Option(help="By default 0 and 300,000.")] = None,
    day: Annotated[int, typer.Option(help="The seed of the day's loads and weather.")] = 1,
) -> None:
    """Trained on a fit to a week of each hall's trends, and run on the hall itself."""
    from coldloop_plugins.ppo.training import trainer

    row("Hall", "BMS, kW", "Rule, kW", "Steps", "ppo, kW", "Against the rule", "Over, K")
    for name, count in itertools.product(hall or VARIANTS, steps or (0, 300_000)):
        case, folder = Case(name, day, kept), kept.absolute() / f"ppo-{name}-{count}"
        if not (policy := folder / trainer.POLICY_FILE).exists():
            run = trainer.Run(
                recipe="scheduled", steps=count, folder=folder, resume=folder.exists()
            )
            trainer.train(case.settings(), run)
        ran = case.run("ppo", [f"controllers.ppo.policy={json.dumps(str(policy))}"])
        power_w = ran.power_w.mean()
        row(
            name,
            *(f"{watts / 1e3:.1f}" for watts in (case.bms_w, case.rule_w)),
            f"{count:,}",
            f"{power_w / 1e3:.1f}",
            f"{power_w / case.rule_w - 1:+.1%}",
            f"{case.over_k(ran.true):+.2f}",
        )


def _decision_ms(settings: Settings) -> list[float]:
    site = settings.layout
    power_w, wet_bulb_k = open_workload(settings.workload, site).at(3600.0)
    rest = steady_state(
        site, Parameters(), Setpoints.resting(site, wet_bulb_k), power_w, wet_bulb_k
    )
    reading = Reading(
        branch_temperature_k=rest.branch_temperature_k,
        branch_power_w=power_w,
        supply_temperature_k=rest.supply_temperature_k,
        wet_bulb_k=wet_bulb_k,
    )
    rules = Rules(site, settings.limits, settings.objective, 1.0)
    seen, ppo, took_ms = observe(reading, None, rules, 0, 0.0).observation, Ppo(site, {}), []
    for step in range(200):
        began = time.perf_counter()
        assert ppo.decide(replace(seen, time_s=step * ppo.period_s))
        took_ms.append(1e3 * (time.perf_counter() - began))
    return took_ms


@app.command()
def decision() -> None:
    """One decision with its explanation. Every fifth, which sets the p99, asks the meta policy."""
    row("CDUs", "Median, ms", "p99, ms")
    for cdus in (5, 100, 1000):
        took_ms = _decision_ms(load(None, [f"site.cdus={cdus}"]))
        row(cdus, *(f"{ms:.2f}" for ms in np.percentile(took_ms, [50, 99])))


if __name__ == "__main__":
    app()

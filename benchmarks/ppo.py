"""The PPO policies against their targets. See docs/ppo.md."""

import itertools
import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from coldloop import ZERO_C_K, Reading, Setpoints
from coldloop.cli import options
from coldloop.config.load import load
from coldloop.config.settings import Settings
from coldloop.control.record import Rules
from coldloop.control.step import observe
from coldloop.study import Plan, Study, evaluate
from coldloop.twin import Parameters, steady_state
from coldloop.twin.workload import open_workload
from coldloop_plugins.ppo import Ppo
from coldloop_plugins.ppo.policy import SHIPPED

Csv = Annotated[Path, typer.Argument(help="A workload file, which is run from its start.")]
Policies = Annotated[list[str], typer.Argument(help="Names of shipped policies, or files.")]

DAY_S = 86_400.0
_GROUPS = ("exchanger", "tower", "flow", "lags")

app = typer.Typer(add_completion=False)


def study(
    workload: Path,
    others: list[str],
    policies: list[str],
    *sets: str,
    bound: bool,
    duration_s: float = DAY_S,
) -> Study:
    """The policies are run as p0, p1 and so on, after the `others`."""
    names, tables = [f"p{place}" for place in range(len(policies))], ["plant.engine=direct"]
    for name, policy in zip(names, policies, strict=True):
        where = policy if policy in SHIPPED else str(Path(policy).absolute())
        tables.append(f'controllers.{name}={{use="ppo", policy={json.dumps(where)}}}')
    settings = options.settings(None, [*tables, *sets], workload)
    return evaluate(settings, [*others, *names], Plan(duration_s=duration_s), bound=bound, jobs=1)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


@app.command()
def scores(
    workload: Csv, policies: Policies, duration: str = "24h", overrides: options.Set = None
) -> None:
    """The share of the way from `fixed` to the bound. When tracking, the target is 70%."""
    sets, duration_s = overrides or (), options.seconds(duration, "--duration")
    found = study(
        workload, ["fixed", "baseline"], policies, *sets, bound=True, duration_s=duration_s
    )
    row("Controller", "Weighted reward", "Closed", "Peak, °C", "Fans and pumps, kW", "Fallback")
    for name, result in zip(["fixed", "baseline", *policies, "bound"], found.columns, strict=True):
        row(
            name,
            f"{result['weighted_reward']:.3f}",
            f"{found.gap_closed(result):.1%}",
            f"{result['peak_k'] - ZERO_C_K:.2f}",
            f"{result['cooling_power_w'] / 1e3:.1f}",
            f"{result['fallback_share']:.1%}" if name != "bound" else "",
        )


@app.command()
def mismatch(workload: Csv, policies: Policies, overrides: options.Set = None) -> None:
    """A day's peak at each corner of ±25%. Where a policy trips, `baseline` should trip too."""
    row(*_GROUPS, "baseline", *policies)
    worse = 0
    for factors in itertools.product((0.75, 1.25), repeat=len(_GROUPS)):
        off = [f"plant.mismatch.{name}={f}" for name, f in zip(_GROUPS, factors, strict=True)]
        found = study(workload, ["baseline"], policies, *(overrides or ()), *off, bound=False)
        tripped = [result["trip_ticks"] > 0 for result in found.results]
        worse += any(tripped) and not tripped[0]
        row(*factors, *(f"{result['peak_k'] - ZERO_C_K:.2f} °C" for result in found.results))
    print(f"A policy tripped where the baseline did not on {worse} plants (target: 0).")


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

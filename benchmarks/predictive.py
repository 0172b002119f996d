"""The predictive controller against its targets, through `evaluate`'s loop and guard.

    python -m benchmarks.predictive speed
    python -m benchmarks.predictive mismatch workload_even.csv
    python -m benchmarks.predictive other workload_even.csv

benchmarks/choosing.py has the fitted twin.
"""

import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import typer

from coldloop import Limits, Objective, Reading, Site
from coldloop.config.load import load
from coldloop.control.record import Rules
from coldloop.control.step import observe
from coldloop.study import Plan, evaluate
from coldloop.study.results import Result
from coldloop_plugins.predictive import Predictive

OTHER_PLANT = Path(__file__).parent.parent / "examples" / "other-plant"
DIRECT = "plant.engine=direct"
#: Factors on the exchanger, the tower and the lags: each pair of them is tried at all four corners.
MISMATCHES = ((0.75, 0.75, 1.25), (0.75, 1.25, 0.75), (1.25, 0.75, 0.75), (1.25, 1.25, 1.25))

app = typer.Typer()


def day(controller: str, workload: Path, sets: Sequence[str], config: Path | None = None) -> Result:
    settings = load(config, [f"workload.path={workload.absolute()}", *sets])
    return evaluate(settings, [controller], Plan(duration_s=86_400), jobs=1)[controller]


def under(ceiling_k: float) -> list[str]:
    return ["objective.kind=energy", f"objective.ceiling_k={ceiling_k}"]


def against(fixed: Result, result: Result) -> str:
    saved = 1 - result["cooling_power_w"] / fixed["cooling_power_w"]
    return (
        f"fixed {fixed['cooling_power_w'] / 1e3:.1f} kW, peak {fixed['peak_k']:.2f} K; "
        f"{result['cooling_power_w'] / 1e3:.1f} kW, {saved:.1%} less, "
        f"{result['peak_k'] - fixed['peak_k']:+.2f} K against the ceiling; the tower moves "
        f"{result['tower_travel_k_per_h']:.1f} K/h, the pumps {result['dp_travel_kpa_per_h']:.1f} "
        f"kPa/h; {result['baseline_share']:.1%} left to the baseline"
    )


@app.command()
def speed() -> None:
    """Target: 100 ms at 5 CDUs, and growth no faster than the site's."""
    for cdus in (5, 50, 200, 1000):
        site, costs_s = Site.uniform(cdus), []
        rules, controller = Rules(site, Limits(), Objective(), 1.0), Predictive(site, {})
        power_w = np.random.default_rng(0).uniform(40e3, 60e3, site.n_branches)
        reading = Reading(
            branch_temperature_k=301.15 + power_w / 5700,
            branch_power_w=power_w,
            supply_temperature_k=np.full(cdus, 301.15),
            wet_bulb_k=293.0,
        )
        for tick in range(0, 300, 30):
            seen = observe(reading, None, rules, tick, tick).observation
            started = time.perf_counter()
            planned = controller.decide(seen).tower_k is not None
            costs_s.append(time.perf_counter() - started)
            assert planned
        median_ms, most_ms = 1e3 * np.median(costs_s), 1e3 * max(costs_s)
        print(f"{cdus} CDUs: median {median_ms:.0f} ms, longest {most_ms:.0f} ms")


@app.command()
def mismatch(workload: Path) -> None:
    """Target: 15% less than `fixed`, and at most 1 K over. The peaks include the sensors' noise."""
    for factors in MISMATCHES:
        off = "exchanger={},tower={},lags={}".format(*factors)
        plant = [DIRECT, f"plant.mismatch={{{off}}}"]
        fixed = day("fixed", workload, plant)
        sensors = ["plant.noise_k=0.2", "plant.delay_s=30"]
        result = day("predictive", workload, [*plant, *sensors, *under(fixed["peak_k"])])
        print(f"{off}: {against(fixed, result)}", flush=True)


@app.command()
def other(workload: Path) -> None:
    """The same target, on an FMU that shares no equations with the twin."""
    subprocess.run([sys.executable, OTHER_PLANT / "build.py"], check=True)
    config = OTHER_PLANT / "config.toml"
    fixed = day("fixed", workload, [], config)
    print(against(fixed, day("predictive", workload, under(fixed["peak_k"]), config)))


if __name__ == "__main__":
    app()

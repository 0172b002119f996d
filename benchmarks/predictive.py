"""`predictive` with no fitted model on halls with a tower, through `evaluate`; and its speed.

python -m benchmarks.predictive frontier [workload_even.csv] [--controller NAME] [--bound]
python -m benchmarks.predictive mismatch workload_even.csv
python -m benchmarks.predictive other workload_even.csv
python -m benchmarks.predictive speed
"""

import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from benchmarks.halls.dry_hall import FOLDER
from coldloop import Reading, Setpoints
from coldloop.config.load import load
from coldloop.control.step import observe
from coldloop.host.loading import make
from coldloop.host.spec import spec_for
from coldloop.model import Twin, hall_of
from coldloop.points import SENSORS
from coldloop.tools.study import Plan, evaluate
from coldloop.tools.study.bound import bound_trace
from coldloop.tools.study.results import Result
from coldloop.tools.study.trace import workload_of

DAY = Plan(duration_s=86_400)
DIRECT = "plant.engine=direct"
#: Factors on the exchanger, the tower and the lags.
MISMATCHES = ((0.75, 1.25, 0.75), (1.25, 0.75, 1.25))
AI_HALL = [
    *("site.branches=1", "limits.dp_kpa=[100,250]", "limits.tower_k=[285,308]"),
    *("model.rejection=dry_cooler", "model.chiller=true", "model.chips=true"),
]

app = typer.Typer()


def day(controller: str, sets: Sequence[str], config: Path | None = None) -> Result:
    return evaluate(load(config, sets), [controller], DAY, jobs=1)[controller]


def compare(controllers: Sequence[str], sets: list[str], config: Path | None = None) -> list[str]:
    """Returns the settings with the ceiling, which is the peak that `fixed` reaches."""
    fixed = day("fixed", sets, config)
    sets = [*sets, "objective.kind=energy", f"objective.ceiling_k={fixed['peak_k']}"]
    print(f"fixed: {fixed['cooling_power_w'] / 1e3:.1f} kW, peak {fixed['peak_k']:.2f} K")
    for name in controllers:
        result = day(name, sets, config)
        print(
            f"{name}: {result['cooling_power_w'] / 1e3:.1f} kW, "
            f"{1 - result['cooling_power_w'] / fixed['cooling_power_w']:.1%} less, "
            f"{result['peak_k'] - fixed['peak_k']:+.2f} K against the ceiling; the tower moves "
            f"{result['tower_travel_k_per_h']:.1f} K/h; "
            f"{result['baseline_share']:.1%} left to the baseline",
            flush=True,
        )
    return sets


def rule_w(sets: Sequence[str]) -> float:
    """The best constant pressure, with water reset on the wet bulb, tuned on the twin and the day.

    Cold supply costs nothing there. All candidates run in one batch, and the warmest water that
    keeps the ceiling is found between two of them.
    """
    settings = load(None, sets)
    site, limits, workload = settings.layout, settings.limits, workload_of(settings)
    hall = hall_of(settings).scaled(getattr(settings.plant, "mismatch", {}))
    warmest_k, dp_kpa, approach_k = np.meshgrid(
        np.linspace(*limits.tower_k, 21), np.linspace(*limits.dp_kpa, 4), [8, 99], indexing="ij"
    )
    twin, powers_w, peak_k = Twin(site, hall, warmest_k.shape, DAY.step_s), [], 0 * warmest_k
    supply_k, dp_kpa = np.full(site.n_cdus, limits.supply_k[0]), dp_kpa[..., None]
    for time_s in np.arange(0.0, DAY.length_s, DAY.step_s):
        power_w, wet_k = workload.at(time_s)
        tower_k = np.clip(wet_k + approach_k, limits.tower_k[0], warmest_k)
        held = Setpoints(supply_k, dp_kpa, site.equal_shares, tower_k)
        if not time_s:
            twin.settle(held, power_w, wet_k)
        outputs = twin.step(held, power_w, wet_k, DAY.step_s)
        if time_s >= DAY.unscored_s:
            powers_w.append(outputs.cooling_power_w)
            peak_k = np.maximum(peak_k, outputs.branch_temperature_k.max(-1))
    rows = (each.reshape(len(each), -1).T for each in (peak_k, np.mean(powers_w, axis=0)))
    ceiling_k = settings.objective.ceiling_k
    return min(float(np.interp(ceiling_k, k, w, np.inf)) for k, w in zip(*rows, strict=True))


@app.command()
def frontier(
    workload: Annotated[Path | None, typer.Argument(help="By default, generated jobs.")] = None,
    controller: list[str] | None = None,
    bound: bool = False,
) -> None:
    sets = [DIRECT, f"workload.path={workload.absolute()}"] if workload else [DIRECT]
    sets = compare(controller or ["predictive"], sets)
    print(f"the rule: {rule_w(sets) / 1e3:.1f} kW")
    if bound:
        settings = load(None, sets)
        trace = bound_trace(settings, DAY, settings.objective.ceiling_k)
        print(f"the bound: {trace['cooling_power_w'].mean() / 1e3:.1f} kW")


@app.command()
def mismatch(workload: Path) -> None:
    """On twins that differ from its model."""
    for factors in MISMATCHES:
        print(off := "plant.mismatch={{exchanger={},tower={},lags={}}}".format(*factors))
        sets = [DIRECT, off, "limits.branch_trip_k=333", f"workload.path={workload.absolute()}"]
        print(f"the rule: {rule_w(compare(['predictive'], sets)) / 1e3:.1f} kW")


@app.command()
def other(workload: Path) -> None:
    """On an FMU that shares no equations with the twin."""
    subprocess.run([sys.executable, FOLDER / "build.py"], check=True)
    compare(["predictive"], [f"workload.path={workload.absolute()}"], FOLDER / "config.toml")


@app.command()
def speed() -> None:
    """In CPU time, over the first five minutes of a hall in which a job starts."""
    for name, sets in (("Frontier's, 3 branches", []), ("AI hall's, 1 branch", AI_HALL)):
        for cdus in (5, 100, 1000):
            settings = load(None, [*sets, f"site.cdus={cdus}", "objective.kind=energy"])
            controller, hall = make(spec_for("predictive", settings))[0], hall_of(settings)
            full_w = hall.full_load_w * np.linspace(0.7, 1.0, hall.site.n_branches)
            twin, held, costs_s = Twin(hall.site, hall), hall.resting(293.0), []
            twin.settle(held, 0.3 * full_w, 293.0)
            for time_s in range(0, 300, 5):
                power_w = full_w * (1.0 if time_s > 60 else 0.3)
                shown = twin.step(held, power_w, 293.0, 5.0).by_point(hall.site).items()
                values: dict[str, Any] = {SENSORS[key].field: value[()] for key, value in shown}
                reading = Reading(**values, branch_power_w=power_w, wet_bulb_k=293.0, in_force=held)
                seen = observe(reading, None, settings.rules, time_s, time_s).observation
                started_s = time.process_time()
                proposal = controller.decide(seen)
                costs_s.append(time.process_time() - started_s)
                assert proposal is not None
                assert proposal.tower_k is not None
            median_ms, most_ms = 1e3 * np.median(costs_s), 1e3 * max(costs_s)
            print(f"{cdus} CDUs like {name}: median {median_ms:.0f} ms, longest {most_ms:.0f} ms")


if __name__ == "__main__":
    app()

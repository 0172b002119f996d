"""Sudden jobs on Frontier's twin: each controller's peak and travel, against `fixed`'s.

python -m benchmarks.stress [CONTROLLER...] [--case NAME] [--trace KW.csv] [--step 5]
"""

import argparse
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.halls import Days, Run, drive
from coldloop import ZERO_C_K, Floats, Setpoints, Site
from coldloop.config.load import load
from coldloop.twin import Parameters, Twin

SITE = Site.uniform()
HOUR_S = 3600.0
#: From a column of times: each branch's load in kW, and the wet bulb in °C.
Case = Callable[[Floats], tuple[Any, Any]]


def _wave(period_s: float) -> Case:
    return lambda t: (np.where(t % period_s < period_s / 2, 70.0, 17.5), 20.0)


CASES: dict[str, Case] = {
    "idle-to-full": lambda t: (np.where(t < HOUR_S, 5.0, 70.0), 22.0),
    "cool-day": lambda t: (np.where(t < HOUR_S, 17.5, 100.0), 8.0),
    **{f"wave-{period_s}s": _wave(period_s) for period_s in (10, 60, 180, 600)},
    "hot-branch": lambda t: (np.where((t >= HOUR_S) & (np.arange(15) == 4), 110.0, 25.0), 18.0),
    "heat-wave": lambda t: (65.0, 16.0 + 12.0 * np.clip(t / HOUR_S - 0.5, 0.0, 1.0)),
}


def recorded(path: Path) -> Case:
    """A training run's power, as seconds and kW, scaled to full load after an idle hour."""
    time_s, power_kw = pd.read_csv(path).to_numpy(float).T
    return lambda t: (np.interp(t - HOUR_S, time_s, 70 * power_kw / power_kw.max(), 17.5), 20.0)


class Frontier:
    def __init__(self) -> None:
        self._twin, self._started = Twin(SITE, Parameters()), False

    def step(
        self, setpoints: Setpoints, power_w: Floats, dry_k: float, wet_k: float, step_s: float
    ) -> dict[str, Any]:
        if not self._started:
            self._started = True
            self._twin.settle(setpoints, power_w, wet_k)
        self._twin.step(setpoints, power_w, wet_k, step_s)
        outputs = self._twin.outputs()
        return {field.name: getattr(outputs, field.name) for field in fields(outputs)}


def stressed(controller: Any, objective: str, case: Case, step_s: float, hours: float = 2) -> Run:
    times_s = np.arange(0.0, hours * HOUR_S, step_s)[:, None]
    power_kw, wet_c = case(times_s)
    wet_k = (wet_c + ZERO_C_K + 0 * times_s)[:, 0]
    power_w = 1e3 * power_kw * np.ones((len(times_s), SITE.n_branches))
    settings = load(None, [f"objective.kind={objective}"])
    start = Setpoints.resting(SITE, wet_k[0]).within(settings.limits)
    return drive(settings, controller, Frontier(), Days(power_w, wet_k, wet_k, (), step_s), start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("controllers", nargs="*", default=["baseline", "predictive", "ppo"])
    parser.add_argument("--case", action="append", help="by default, all")
    parser.add_argument("--trace", type=Path, help="one more case: a CSV of seconds and kW")
    parser.add_argument("--step", type=float, default=5.0, help="seconds in a tick")
    given = parser.parse_args()
    cases = CASES | ({"trace": recorded(given.trace)} if given.trace else {})
    ceiling_k = load(None, []).objective.ceiling_k
    print("Case          Objective Controller   Peak °C  Over K  Trip s  Supply, tower K/h   kW")
    for name in given.case or cases:
        fixed = stressed("fixed", "track", cases[name], given.step)
        allowed_k = max(ceiling_k, fixed.peak_k)
        print(_row(name, "", "fixed", fixed, allowed_k))
        for objective in ("track", "energy"):
            for controller in given.controllers:
                run = stressed(controller, objective, cases[name], given.step)
                print(_row(name, objective, controller, run, allowed_k), flush=True)


def _row(case: str, objective: str, controller: str, run: Run, allowed_k: float) -> str:
    tripped_s = sum(record.rules.period_s for record in run.records if record.tripped.any())
    return (
        f"{case:14}{objective:10}{controller:12}{run.peak_k - ZERO_C_K:8.1f}"
        f"{run.peak_k - allowed_k:8.1f}{tripped_s:8.0f}{run.travel_per_h('supply_k'):9.1f}"
        f"{run.travel_per_h('tower_k'):7.1f}{run.power_w.mean() / 1e3:8.1f}"
    )


if __name__ == "__main__":
    main()

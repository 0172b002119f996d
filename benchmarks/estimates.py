"""Whether `estimate` is right, and what it costs.

python -m benchmarks.estimates truth FOLDER [--hall temperate]... [--days 3]
python -m benchmarks.estimates year [--weather EPW]
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from benchmarks.halls.case import Case
from benchmarks.halls.dry_hall import CDUS, VARIANTS, DryHall
from benchmarks.halls.loop import cooling_power_w
from benchmarks.halls.trends import write_trends
from coldloop import Setpoints
from coldloop.config.load import load
from coldloop.model import described, save_hall
from coldloop.model.sampling import export
from coldloop.model.trends import read_trends
from coldloop.points import ACTUATORS
from coldloop.tools.estimate import estimate

EXAMPLE = Path(__file__).parents[1] / "examples" / "ai-hall.toml"

app = typer.Typer()


def compare(case: Case) -> None:
    days, settings = case.days, case.settings(fitted=False)
    with tempfile.TemporaryDirectory() as folder:
        write_trends(path := Path(folder, "trends.csv"), case.variant, days, case.seed)
        trends = read_trends([path], settings)
        found = estimate(settings, [path], controller="predictive").document()

    def played(held: Setpoints) -> tuple[float, float]:
        met = days.power_w, days.dry_bulb_k, days.wet_bulb_k, days.step_s
        true = DryHall(case.variant).play(held, *met)
        return float(cooling_power_w(true).mean()), case.over_k(true)

    rows = np.arange(len(days.power_w)) * len(trends) // len(days.power_w)
    bms_w, _ = played(Setpoints(*(trends.filled(name)[rows] for name in ACTUATORS)))
    best, run = found["best_constant"], case.run("predictive")
    supply_k, dp_kpa, tower_k = (np.array(best[key]) for key in ("supply_k", "dp_kpa", "tower_k"))
    sides = {
        "predictive": (found, float(run.power_w.mean()), case.over_k(run.true)),
        "constants": (best, *played(Setpoints(supply_k, dp_kpa, np.ones(CDUS), tower_k))),
    }
    for name, (told, power_w, over_k) in sides.items():
        low, high = told["interval"]
        print(
            f"| {case.hall} | {name} | {told['saved_fraction']:.1%} | {low:.1%} to {high:.1%} "
            f"| {1 - power_w / bms_w:.1%} | {over_k:+.1f} |",
            flush=True,
        )


@app.command()
def truth(folder: Path, hall: list[str] | None = None, days: float = 3, seed: int = 1) -> None:
    """The estimate is given only the BMS's export of a hall that shares no equations with it.

    The controller and the best constants then run the true hall through the same days, with the
    BMS's peak as the ceiling. FOLDER keeps the controller's models, fitted to another week.
    """
    print("| Hall | | Estimate | 95% interval | True | True peak over the ceiling, °C |")
    print("|---|---|---|---|---|---|")
    for name in hall or VARIANTS:
        compare(Case(name, seed, folder, days))


@app.command()
def year(weather: Path | None = None, cdus: int = 5) -> None:
    """On a year's export by the minute, which is one week of a described hall over and over."""
    with tempfile.TemporaryDirectory() as folder:
        true, trends = Path(folder, "true.json"), Path(folder, "trends.csv")
        sets = [f"site.cdus={cdus}", f"model.path='{true}'", "model.chips=true"]
        settings = load(EXAMPLE, [*sets, "model.rated_w=600e3"])
        save_hall(described(settings.layout, settings.model, settings.limits), true)
        table = pd.concat([export(load(EXAMPLE, sets), 7)] * 53)[: 365 * 1440]
        table.index = pd.date_range("2025-01-01", periods=len(table), freq="min", name="Time")
        table.to_csv(trends)
        before = os.times()
        found = estimate(load(EXAMPLE, sets), [trends], weather)
        own_s, _, pool_s, _, wall_s = np.subtract(os.times(), before)
    print(found.report.sentence, found.saving.span(), *found.report.warnings, sep="\n")
    print(f"CPU: {own_s:.0f} s on one core, then {pool_s:.0f} s on two. Clock: {wall_s:.0f} s.")


if __name__ == "__main__":
    app()

"""Power against peak temperature for each controller, with the table and plot of docs/choosing.md.

    python -m benchmarks.choosing workload_even.csv [LABEL...]

Each is run with the ceiling at the peak that `fixed` reaches, and 1.5 K either side of it.
With labels, only those are run again, and the rest come from the last run's file.
"""

import json
from pathlib import Path
from typing import Annotated

import typer
from matplotlib.figure import Figure

from benchmarks.predictive import DIRECT, day, under
from coldloop import ZERO_C_K

IMAGES = Path(__file__).parent.parent / "docs" / "images"
POINTS, PLOT = IMAGES / "choosing.json", IMAGES / "choosing.png"
FIXED = "fixed"
SWEEP_K = (-1.5, 0.0, 1.5)
#: Found by trials on this very workload, for the least power within 0.3 K of the ceiling.
HINDSIGHT = ("reserve_k=10.65", "margin_k=0", "lookahead_s=60", "approach_k=[3,15]")
#: Each label's controller and settings.
ENTRANTS = {
    "baseline": ("baseline", []),
    "baseline, tuned with hindsight": (
        "baseline",
        [f"controllers.baseline.{h}" for h in HINDSIGHT],
    ),
    "ppo": ("ppo", []),
    "predictive": ("predictive", []),
}

Points = dict[str, list[dict[str, float]]]


def measure(controller: str, workload: Path, sets: list[str], offset_k: float) -> dict[str, float]:
    result = day(controller, workload, [DIRECT, *sets])
    keys = ("cooling_power_w", "peak_k", "tower_travel_k_per_h")
    return {"offset_k": offset_k} | {key: round(result[key], 2) for key in keys}


def draw(points: Points) -> None:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for (label, runs), marker in zip(points.items(), "Xs^Do", strict=False):
        peaks_c = [run["peak_k"] - ZERO_C_K for run in runs]
        powers_kw = [run["cooling_power_w"] / 1e3 for run in runs]
        axes.plot(peaks_c, powers_kw, marker=marker, label=label)
    axes.axvline(points[FIXED][0]["peak_k"] - ZERO_C_K, color="grey", linestyle=":", zorder=0)
    axes.set(xlabel="Peak branch temperature, °C", ylabel="Mean power of fans and pumps, kW")
    axes.set_title("A Frontier day on the twin: lower and further left is better")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(PLOT, dpi=110)


def tabulate(points: Points) -> None:
    fixed = points[FIXED][0]
    print("| Controller | Power, kW | Saved | Peak over the ceiling, K | Tower travel, K/h |")
    print("|---" * 5 + "|")
    for label, runs in points.items():
        run = next(run for run in runs if run["offset_k"] == 0)
        power_w, over_k = run["cooling_power_w"], run["peak_k"] - fixed["peak_k"]
        print(
            f"| {label} | {power_w / 1e3:.1f} | {1 - power_w / fixed['cooling_power_w']:.1%} "
            f"| {over_k:+.2f} | {run['tower_travel_k_per_h']:.1f} |"
        )


def main(workload: Path, labels: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    points: Points = json.loads(POINTS.read_text()) if labels else {}
    if not labels:
        points[FIXED] = [measure(FIXED, workload, [], 0.0)]
    peak_k = points[FIXED][0]["peak_k"]
    for label in labels or ENTRANTS:
        (controller, sets), points[label] = ENTRANTS[label], []
        for offset_k in SWEEP_K:
            all_sets = [*sets, *under(peak_k + offset_k)]
            points[label].append(measure(controller, workload, all_sets, offset_k))
        POINTS.write_text(json.dumps(points, indent=1) + "\n")
    tabulate(points)
    draw(points)


if __name__ == "__main__":
    typer.run(main)

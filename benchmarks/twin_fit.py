"""Fits the twin to the logged runs of the Frontier FMU, and prints how well it matches them.

    python -m benchmarks.twin_fit FOLDER [--fit]

FOLDER holds fmu_runs.csv and the workloads that it names. docs/twin.md says where they are from.
"""

import csv
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import typer
from scipy.optimize import least_squares

from coldloop import ZERO_C_K, Floats, Setpoints, Site
from coldloop.model import Parameters, Twin

FITTED = (
    "exchanger_w_per_k",
    "primary_kg_per_s",
    "tower_kg_per_s",
    "plant_pump_w",
    "cdu_pump_w_per_kpa2",
    "shared_heat",
)
POWER_TOLERANCE, PEAK_TOLERANCE_K = 0.05, 1.0
STEP_S = 15.0
# A workload is cut into pieces that run side by side, each after a lead-in that is not scored.
PIECE_STEPS, LEAD_STEPS = 480, 120


@dataclass(frozen=True)
class Runs:
    """The logged runs on one workload, with a value for each run in each array."""

    workload: str
    power_w: Floats
    wet_bulb_k: Floats
    logged: dict[str, Floats]


def read_runs(folder: Path) -> list[Runs]:
    rows = list(csv.DictReader((folder / "fmu_runs.csv").read_text().splitlines()))
    found = []
    for name in dict.fromkeys(row["workload"] for row in rows):
        table = np.loadtxt(folder / name, delimiter=",", skiprows=1)
        mine = [row for row in rows if row["workload"] == name]
        logged = {key: np.array([float(row[key]) for row in mine]) for key in list(rows[0])[1:]}
        found.append(Runs(name, table[:, 1:-1], table[:, -1] + ZERO_C_K, logged))
    return found


def simulate(runs: Runs, parameters: Parameters) -> tuple[Floats, Floats]:
    """Each run's mean cooling power, and its peak after the first 30 minutes."""
    site, starts = Site.uniform(), np.arange(0, len(runs.power_w), PIECE_STEPS)
    supply_k, dp, approach_k = (runs.logged[key] for key in ("supply_k", "dp", "approach_k"))
    twin = Twin(site, parameters, (len(starts), len(dp)))
    powers_w, peaks_k = [], []
    for offset in range(-LEAD_STEPS, PIECE_STEPS):
        rows = np.maximum(starts + offset, 0)[:, None]
        power_w, wet_bulb_k = runs.power_w[rows], runs.wet_bulb_k[rows]
        held = Setpoints(supply_k[:, None], dp[:, None], site.equal_shares, wet_bulb_k + approach_k)
        if offset == -LEAD_STEPS:
            twin.settle(held, power_w, wet_bulb_k)
        out = twin.step(held, power_w, wet_bulb_k, STEP_S)
        if offset >= 0:
            powers_w.append(out.fan_power_w + out.pump_power_w)
            peaks_k.append(np.where(rows >= LEAD_STEPS, out.branch_temperature_k.max(-1), 0.0))
    return np.mean(powers_w, axis=(0, 1)), np.max(peaks_k, axis=(0, 1))


def misses(runs: Runs, power_w: Floats, peak_k: Floats) -> tuple[Floats, Floats]:
    return power_w / runs.logged["cooling_power_w"] - 1, peak_k - runs.logged["peak_k"]


def fit(every: list[Runs]) -> Parameters:
    start = Parameters()

    def tried(logs: Floats) -> Parameters:
        pairs = zip(FITTED, np.exp(logs), strict=True)
        return replace(start, **{name: getattr(start, name) * factor for name, factor in pairs})

    def residuals(logs: Floats) -> Floats:
        both = [misses(runs, *simulate(runs, tried(logs))) for runs in every]
        return np.ravel(
            [(power / POWER_TOLERANCE, peak / PEAK_TOLERANCE_K) for power, peak in both]
        )

    # One logged run is 2 K cooler than its neighbours: a robust loss keeps it from bending the fit.
    best = least_squares(
        residuals, np.zeros(len(FITTED)), bounds=(-1, 1), loss="cauchy", f_scale=0.5, max_nfev=4
    )
    return tried(best.x)


def main(folder: Path, refit: bool = typer.Option(False, "--fit")) -> None:
    every = read_runs(folder)
    parameters = fit(every) if refit else Parameters()
    for name in FITTED:
        print(f"{name} = {getattr(parameters, name):.4g}")
    print("\n| Workload | Supply, K | dp | Approach, K | Power, kW: FMU | twin | off by |", end="")
    print(" Peak, K: FMU | twin | off by |\n" + "|---" * 10 + "|")
    good = []
    for runs in every:
        power_w, peak_k = simulate(runs, parameters)
        power, peak = misses(runs, power_w, peak_k)
        good += list((np.abs(power) <= POWER_TOLERANCE) & (np.abs(peak) <= PEAK_TOLERANCE_K))
        for i in range(len(power)):
            log = {key: values[i] for key, values in runs.logged.items()}
            print(
                f"| {runs.workload} | {log['supply_k']} | {log['dp']} | {log['approach_k']} "
                f"| {log['cooling_power_w'] / 1e3:.1f} | {power_w[i] / 1e3:.1f} | {power[i]:+.1%} "
                f"| {log['peak_k']:.2f} | {peak_k[i]:.2f} | {peak[i]:+.2f} |"
            )
    print(f"\n{sum(good)} of {len(good)} runs are within 5% and 1 K.")


if __name__ == "__main__":
    typer.run(main)

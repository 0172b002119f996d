"""Whether a trial's statistics are honest, over many simulated trials of the example hall.

Each trial has its own jobs, weather and schedule. Its true saving comes from running the same days
twice more, wholly under each side. The meters are noisy, and the plant drifts in a way that
neither load nor weather explains.
"""

from pathlib import Path

import numpy as np
import typer

from coldloop import ZERO_C_K, Floats, Setpoints
from coldloop.config.load import load
from coldloop.config.trial import TrialSettings
from coldloop.model import Twin, hall_of
from coldloop.model.workload import open_workload
from coldloop.tools.savings.blocks import Difference, blocks_of, difference
from coldloop.tools.trial import block_at

CONFIG = Path(__file__).parents[1] / "examples" / "ai-hall.toml"
STEP_S = 60.0
_NOISE, _DRIFT, _DRIFT_S = 0.01, 0.03, 6 * 3600.0


def simulate(
    trials: list[TrialSettings], days: float
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """By minute and trial: the power in the trial, under Coldloop and under the BMS, as one array;
    and the load, the two bulbs, and whose turn it is."""
    settings = load(CONFIG)
    hall, site, times_s = hall_of(settings), settings.layout, np.arange(0, days * 86_400, STEP_S)
    tables = [settings.workload.model_copy(update={"seed": trial.seed}) for trial in trials]
    workloads = [open_workload(table, site, hall=hall) for table in tables]
    load_w, wet_k = (
        np.stack(x, 1) for x in zip(*(w.sample(times_s) for w in workloads), strict=True)
    )
    dry_k = np.stack([workload.dry_bulb_k(times_s) for workload in workloads], 1)
    starts_s, block = np.unique(
        times_s // trials[0].block_s * trials[0].block_s, return_inverse=True
    )
    is_bms = np.array([[block_at(t, s).is_bms for t in trials] for s in starts_s])[block]

    twin = Twin(site, hall, (3, len(trials)), resolution_s=STEP_S)
    power_w = np.empty((len(times_s), 3, len(trials)))
    for row, turn in enumerate(is_bms):
        bms = np.array([turn, np.zeros_like(turn), np.ones_like(turn)])
        reset_c = np.clip(dry_k[row] - ZERO_C_K + 5, 20, 26)
        asked = Setpoints(
            ZERO_C_K + np.where(bms, 30.0, 31.0)[..., None] * np.ones(site.n_cdus),
            np.where(bms, 180.0, 160.0)[..., None] * np.ones(site.n_cdus),
            site.equal_shares,
            ZERO_C_K + np.where(bms, 22.0, reset_c),
        )
        if not row:
            twin.settle(asked, load_w[0], wet_k[0], dry_bulb_k=dry_k[0])
        outputs = twin.step(asked, load_w[row], wet_k[row], STEP_S, dry_bulb_k=dry_k[row])
        power_w[row] = outputs.cooling_power_w
    return power_w, load_w.sum(-1), dry_k, wet_k, is_bms.astype(float)


def analyse(trial: TrialSettings, power_w: Floats, *met: Floats) -> Difference:
    random, time = np.random.default_rng(trial.seed), STEP_S * np.arange(len(power_w))
    knots_s = np.arange(0, time[-1] + _DRIFT_S, _DRIFT_S) - random.uniform(0, _DRIFT_S)
    drift = np.interp(time, knots_s, random.normal(0, _DRIFT, len(knots_s)))
    minutes = dict(zip(("it_power_w", "dry_bulb_k", "wet_bulb_k", "bms_block"), met, strict=True))
    minutes["cooling_power_w"] = power_w * (1 + drift + random.normal(0, _NOISE, len(time)))
    minutes |= {"time": time, "seconds": np.full(len(time), STEP_S), "block": time // trial.block_s}
    return difference(blocks_of(minutes, trial))


def main(trials: int = 300, days: float = 14, bms_share: float = 0.5, seed: int = 0) -> None:
    plans = [TrialSettings(seed=seed + n, bms_share=bms_share) for n in range(trials)]
    power_w, *met = simulate(plans, days)
    print("| Days | True saving | Error: mean, SD | Covered | Half-width | False claims |")
    print("|---|---|---|---|---|---|")
    for length in sorted({min(d, days) for d in (2, 4, 7, days)}):
        rows = slice(round(length * 86_400 / STEP_S))
        true = 1 - power_w[rows, 1].sum(0) / power_w[rows, 2].sum(0)
        real, alike = (
            [
                analyse(plan, power_w[rows, side, n], *(x[rows, n] for x in met))
                for n, plan in enumerate(plans)
            ]
            for side in (0, 2)
        )
        error = 100 * (np.array([each.fraction for each in real]) - true)
        low, high = np.array([each.interval for each in real]).T
        claims = np.mean([each.interval[0] > 0 for each in alike])
        print(
            f"| {length:g} | {true.mean():.1%} | {error.mean():+.1f}, {error.std():.1f} "
            f"| {((low <= true) & (true <= high)).mean():.1%} "
            f"| ±{50 * np.median(high - low):.1f} | {claims:.1%} |"
        )


if __name__ == "__main__":
    typer.run(main)

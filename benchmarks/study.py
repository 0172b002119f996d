"""The paper's comparison on the twin, on both clocks, as a Markdown table. See docs/study.md."""

import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from coldloop import ColdloopError
from coldloop.cli import options
from coldloop.study import Plan, Study, evaluate
from coldloop.study.metrics import BY_KEY

CONFIG = Path(__file__).with_name("study.toml")
COLUMNS = (
    "weighted_reward",
    "temperature_stability",
    "energy_efficiency",
    "peak_k",
    "cooling_power_w",
    "llm_latency_s",
    "llm_valid_share",
    "llm_influence",
    "fallback_share",
)


def table(study: Study) -> str:
    rows = [["Controller", "Clock", *(BY_KEY[key].label for key in COLUMNS)]]
    rows.append(["---"] * len(rows[0]))
    for result in study.results:
        shown = ((BY_KEY[key], result[key]) for key in COLUMNS)
        cells = ["" if math.isnan(v) else f"{m.shown(v):.{m.digits}f}" for m, v in shown]
        rows.append([f"`{result.controller}`", result.clock, *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main(
    config: Annotated[Path, typer.Argument(help="Every controller in it is run.")] = CONFIG,
    workload: options.Workload = None,
    duration: str = "6h",
    warmup: str = "15m",
    episodes: int = 1,
    overrides: options.Set = None,
) -> None:
    try:
        settings = options.settings(config, overrides, workload)
        plan = Plan(
            duration_s=options.seconds(duration, "--duration"),
            warmup_s=options.seconds(warmup, "--warmup"),
            episodes=episodes,
            # The daemon's own period: a longer one would hide a slow answer on the running clock.
            step_s=1.0,
            clocks=("paused", "running"),
        )
        # One at a time, so that no controller's latency includes another's requests.
        study = evaluate(settings, list(settings.controllers), plan, jobs=1)
    except ColdloopError as error:
        sys.exit(str(error))
    print(f"{episodes} × {duration} in steps of 1 s, the first {warmup} not scored.\n")
    print(table(study), *study.warnings, sep="\n\n")


if __name__ == "__main__":
    typer.run(main)

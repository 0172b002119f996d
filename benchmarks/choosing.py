"""Controllers on halls that they did not start from, against the BMS and the best simple rule.

    python -m benchmarks.choosing [CONTROLLER...] [--hall NAME] [--seed 1] [--set KEY=VALUE]
        [--notice 300] [--no-fitted] [--chips] [--bound] [--kept runs/halls]

Each hall's model is fitted to a week of its trends, and each seed is another day. The ceiling is
that day's peak under the BMS. Models, rules and bounds are kept, so empty `--kept` for new ones.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.halls import VARIANTS
from benchmarks.halls.case import Case


def main(
    controllers: Annotated[list[str] | None, typer.Argument()] = None,
    hall: Annotated[list[str] | None, typer.Option(help=", ".join(VARIANTS))] = None,
    seed: Annotated[list[int] | None, typer.Option(help="By default 1, 2 and 3.")] = None,
    sets: Annotated[list[str] | None, typer.Option("--set", help="{hall} is its name.")] = None,
    notice: Annotated[float, typer.Option(help="Announce each job so many seconds ahead.")] = 0,
    fitted: bool = True,
    chips: Annotated[bool, typer.Option(help="Give the chips a ceiling too.")] = False,
    bound: bool = False,
    kept: Path = Path("runs/halls"),
) -> None:
    print(
        "Hall       Day  Controller      kW  BMS, kW  Rule, kW  vs BMS  vs rule  Over, K  Bound, kW"
    )
    for name in hall or VARIANTS:
        cases = [Case(name, each, kept, chips=chips) for each in seed or (1, 2, 3)]
        own = [each.replace("{hall}", name) for each in sets or ()]
        for controller in controllers or ("predictive", "baseline", "ppo"):
            rows = []
            for case in cases:
                run = case.run(controller, own, fitted, notice_s=notice)
                bound_w = case.bound_w if bound else np.nan
                rows.append([run.power_w.mean(), case.bms_w, case.rule_w, bound_w])
                rows[-1].append(case.over_k(run.true))
                _show(name, str(case.seed), controller, *rows[-1])
            if len(rows) > 1:
                _show(name, "all", controller, *np.mean(rows, axis=0)[:-1], np.max(rows, 0)[-1])


def _show(hall: str, day: str, controller: str, *figures: float) -> None:
    ours_kw, bms_kw, rule_kw, bound_kw = np.array(figures[:-1]) / 1e3
    print(
        f"{hall:11}{day:5}{controller:12}{ours_kw:6.1f}{bms_kw:9.1f}{rule_kw:10.1f}"
        f"{ours_kw / bms_kw - 1:+8.1%}{ours_kw / rule_kw - 1:+9.1%}{figures[-1]:+9.2f}"
        + f"{bound_kw:11.1f}"
        * bool(np.isfinite(bound_kw)),
        flush=True,
    )


if __name__ == "__main__":
    typer.run(main)

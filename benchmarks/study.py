"""Controllers on the same episodes, with 95% intervals, as Markdown. See docs/study.md."""

import contextlib
import json
import math
import sys
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy import stats

from coldloop import ZERO_C_K, ColdloopError, Floats
from coldloop.cli import options
from coldloop.study import Plan, Study, evaluate
from coldloop_plugins.llm.training import serving

WITH_A_STUDENT = ("fixed", "ppo", "predictive", "student", "hybrid")
ADVICE_EVERY_S = 60.0


@contextlib.contextmanager
def student_in(folder: Path) -> Iterator[list[str]]:
    """Serves what `coldloop distil` made, and gives the `--set`s for it and its hybrid."""
    port, text = serving.free_port(), (folder / serving.TABLE).read_text(encoding="utf-8")
    table = tomllib.loads(text)["controllers"]["student"]
    table |= {"base_url": serving.url(port), "model_file": str(folder.absolute())}
    with serving.served(serving.find("llama-server"), folder / serving.MODEL, port, 1):
        tables = {"student": table, "advisor": table | {"period_s": ADVICE_EVERY_S}}
        tables["hybrid"] = {"advisor": "advisor"}
        yield [
            f"controllers.{name}.{key}={json.dumps(value)}"
            for name, each in tables.items()
            for key, value in each.items()
        ]


def half_interval(values: Floats) -> float:
    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def shown(values: Floats, form: str) -> str:
    return f"{values.mean():{form}} ± {half_interval(values):{form.lstrip('+')}}"


def table(study: Study) -> Iterator[Sequence[str]]:
    """Differences are by episode, so that the spread between episodes drops out."""
    tracks = study.aim == "weighted_reward"
    title, scale, form = ("Weighted reward", 1.0, ".3f") if tracks else ("Power, kW", 1e-3, ".1f")
    others = [each for each in study.results if each.controller in ("fixed", "ppo")]
    head = ["Controller", title, *(f"Less `{other.label}`" for other in others)]
    head += ["Highest peak, °C", "Tripped steps", "Supply travel, K/h", "Valid replies"]
    yield from (head, ["---"] * len(head))
    for result in study.results:
        own, valid = scale * result.by_episode(study.aim), result["llm_valid_share"]
        gains = (own - scale * other.by_episode(study.aim) for other in others)
        yield [
            f"`{result.label}`",
            shown(own, form),
            *(shown(gain, f"+{form}") if gain.any() else "" for gain in gains),
            f"{result.highest_peak_k - ZERO_C_K:.1f}",
            f"{result.by_episode('trip_ticks').sum():.0f}",
            f"{result['supply_travel_k_per_h']:.1f}",
            "" if math.isnan(valid) else f"{valid:.1%}",
        ]


def share_of_gain(study: Study, teacher: str, student: str) -> str:
    theirs, ours = (
        study[name].by_episode(study.aim) - study["fixed"].by_episode(study.aim)
        for name in (teacher, student)
    )
    share = ours.mean() / theirs.mean()
    half = half_interval(ours - share * theirs) / abs(theirs.mean())
    hotter_k = study[student].by_episode("peak_k") - study[teacher].by_episode("peak_k")
    return (
        f"{student} gets {share:.1%} ± {half:.1%} of {teacher}'s gain over fixed. Its peak is "
        f"{shown(hotter_k, '+.2f')} K from {teacher}'s, and at most {np.max(hotter_k):+.2f} K. "
        f"A decision takes {study[student]['llm_latency_s']:.2f} s."
    )


def main(
    config: options.Config = None,
    student: Annotated[Path | None, typer.Option(help="A folder from `coldloop distil`.")] = None,
    controller: Annotated[
        list[str] | None, typer.Option(help="By default those around a student, or the config's.")
    ] = None,
    teacher: str = "predictive",
    workload: options.Workload = None,
    duration: str = "2h",
    episodes: Annotated[int, typer.Option(min=2)] = 5,
    running: Annotated[bool, typer.Option(help="The plant does not wait for answers.")] = False,
    overrides: options.Set = None,
) -> None:
    try:
        with contextlib.ExitStack() as stack:
            sets = stack.enter_context(student_in(student)) if student else []
            settings = options.settings(config, [*sets, *(overrides or ())], workload)
            names = controller or list(WITH_A_STUDENT if student else settings.controllers)
            plan = Plan(
                duration_s=options.seconds(duration, "--duration"),
                warmup_s=900.0,
                episodes=episodes,
                # The daemon's own period: a longer one would hide a slow answer.
                step_s=1.0 if running else 15.0,
                clocks=("running" if running else "paused",),
            )
            # One at a time, so that no controller's latency includes another's requests.
            study = evaluate(settings, names, plan, jobs=1)
    except ColdloopError as error:
        sys.exit(str(error))
    print(*(f"| {' | '.join(row)} |" for row in table(study)), "", *study.warnings, sep="\n")
    if {"fixed", teacher, "student"} <= set(names):
        print(share_of_gain(study, teacher, "student"))


if __name__ == "__main__":
    typer.run(main)

"""`coldloop evaluate`: compares controllers on identical episodes."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from coldloop.cli import options
from coldloop.cli.progress import ManyValues, bar, writable
from coldloop.text import plain

if TYPE_CHECKING:
    from coldloop.tools.study import Study

app = typer.Typer()


@app.command(cls=ManyValues, rich_help_panel="Compare and train")
def evaluate(
    config: options.Config = None,
    controller: Annotated[
        list[str] | None, typer.Option(metavar="NAME...", help="The controllers to compare.")
    ] = None,
    workload: options.Workload = None,
    duration: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="One episode of this length, warm-up included, in place of 10 of 1,000 steps.",
        ),
    ] = None,
    warmup: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Not scored. By default 30m, or a quarter of a short episode."
        ),
    ] = None,
    episodes: Annotated[int | None, typer.Option(metavar="N", help="How many episodes.")] = None,
    step: Annotated[
        str | None, typer.Option(metavar="TIME", help="The loop's period. By default 15s.")
    ] = None,
    clock: Annotated[
        Literal["paused", "running", "both"],
        typer.Option(help="Whether the plant waits for each answer, or runs on meanwhile."),
    ] = "paused",
    latency: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="On the running clock, take every answer to need this long."
        ),
    ] = None,
    bound: Annotated[
        bool, typer.Option("--bound", help="Add the twin's steady-state bound, and its yardstick.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="HTML", help="Write an offline report with plots.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="JSON", help="Write what --json prints to a file.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Episodes at a time. By default, one for each core."),
    ] = None,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run the episodes on Ray: HOST:PORT, auto or local."),
    ] = None,
    overrides: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Compare controllers on identical episodes, through the real loop and guard."""
    from coldloop import study
    from coldloop.tools.report.page import write_text

    settings = options.settings(config, overrides, workload)
    # The config's own period is the service's, so only one given on this line counts.
    asked = any(each.partition("=")[0].strip() == "loop.period_s" for each in overrides or ())
    step_s = _seconds(step, "--step")
    if step_s is None:
        step_s = settings.loop.period_s if asked else study.Plan.step_s
    plan = study.Plan(
        duration_s=_seconds(duration, "--duration"),
        warmup_s=_seconds(warmup, "--warmup"),
        episodes=episodes,
        step_s=step_s,
        clocks=("paused", "running") if clock == "both" else (clock,),
        latency_s=_seconds(latency, "--latency"),
    )
    names = [name.strip() for each in controller or () for name in each.split(",") if name.strip()]
    writable("--report", report)
    writable("--out", out)
    with bar("Evaluating") as progress:
        found = study.evaluate(
            settings, names, plan, bound=bound, jobs=jobs, ray=ray, progress=progress
        )
    _show(found, as_json)
    if out is not None:
        write_text(out, json.dumps(found.rows(), indent=2) + "\n")
    if report is not None:
        from coldloop.tools.study.report import render

        write_text(report, render(found))


def _seconds(text: str | None, option: str) -> float | None:
    return None if text is None else options.seconds(text, option)


def _show(found: "Study", as_json: bool) -> None:
    from rich.console import Console

    from coldloop.tools.study.table import print_study

    if as_json:
        options.print_json(found.rows())
        for warning in found.warnings:
            print(f"Warning: {plain(warning)}", file=sys.stderr)
    else:
        print_study(found, Console())

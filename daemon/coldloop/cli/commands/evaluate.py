"""`coldloop evaluate`: compares controllers on identical episodes."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from coldloop.cli import options
from coldloop.errors import InputError
from coldloop.text import plain

if TYPE_CHECKING:
    from coldloop.study import Study

app = typer.Typer()


class _ManyControllers(TyperCommand):
    """Reads `--controller a b` as `--controller a --controller b`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt: list[str] = []
        for word in args:
            in_list = spelt[-2:-1] == ["--controller"] or "".join(spelt[-1:]).startswith(
                "--controller="
            )
            a_name = not word.startswith("-") and not word.lower().endswith(".toml")
            spelt += ["--controller", word] if in_list and a_name and "/" not in word else [word]
        return super().parse_args(ctx, spelt)


@app.command(cls=_ManyControllers, rich_help_panel="Compare and train")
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
        bool, typer.Option("--bound", help="Add the twin's steady-state bound, and `fixed`.")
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
    from rich.console import Console
    from rich.progress import Progress

    from coldloop import study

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
    for option, path in (("--report", report), ("--out", out)):
        if path is not None and (path.is_dir() or not path.absolute().parent.is_dir()):
            raise InputError(f"{option} {path}: name a file, in a folder that exists.")

    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Evaluating", total=1.0)
        found = study.evaluate(
            settings,
            names,
            plan,
            bound=bound,
            jobs=jobs,
            ray=ray,
            progress=lambda share: bar.update(task, completed=share),
        )
    _show(found, as_json)
    if out is not None:
        _write(out, json.dumps(found.rows(), indent=2) + "\n")
    if report is not None:
        from coldloop.study.report import render

        _write(report, render(found))


def _seconds(text: str | None, option: str) -> float | None:
    return None if text is None else options.seconds(text, option)


def _show(found: "Study", as_json: bool) -> None:
    from rich.console import Console

    from coldloop.study.table import print_study

    if as_json:
        options.print_json(found.rows())
        for warning in found.warnings:
            print(f"Warning: {plain(warning)}", file=sys.stderr)
    else:
        print_study(found, Console())


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Write it somewhere else.") from None
    print(f"Wrote {plain(str(path))}.", file=sys.stderr)

"""`coldloop estimate` and `coldloop savings`: the saving before connecting, and after."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coldloop.cli import options
from coldloop.cli.progress import ManyValues, bar, writable
from coldloop.text import plain

if TYPE_CHECKING:
    from coldloop.tools.savings import Finding

app = typer.Typer()

_PANEL = "Prove the saving"
_Report = Annotated[
    Path | None, typer.Option(metavar="HTML", help="Write an offline report with plots.")
]


@app.command(cls=ManyValues, rich_help_panel=_PANEL)
def estimate(
    trends: Annotated[list[Path], typer.Option(metavar="CSV...", help="The BMS's trend exports.")],
    config: options.Config = None,
    weather: Annotated[
        Path | None, typer.Option(metavar="EPW", help="A typical year, for a saving by month.")
    ] = None,
    controller: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="By default loop.controller, or the one that plans."),
    ] = None,
    report: _Report = None,
    overrides: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Estimate the saving from a trend export alone, on a model fitted to it."""
    from coldloop.tools.estimate import estimate

    settings = options.settings(config, overrides)
    writable("--report", report, [*trends, config, weather])
    _show(estimate(settings, trends, weather, controller, stage=bar), report, as_json)


@app.command(rich_help_panel=_PANEL)
def savings(
    since: options.Since = None,
    until: options.Until = None,
    report: _Report = None,
    state_dir: options.StateDir = options.STATE_DIR,
    as_json: options.Json = False,
) -> None:
    """Report the saving from the journal: measured in a trial, or modelled in shadow mode."""
    from coldloop.config.metrics import MetricSettings
    from coldloop.journal.moments import window
    from coldloop.journal.reader import Reader
    from coldloop.service.changes import last_config
    from coldloop.tools.savings import savings

    writable("--report", report)
    config = last_config(state_dir)
    rates = {key: config.get(f"metrics.{key}") for key in MetricSettings.model_fields}
    rates = {key: value for key, value in rates.items() if value is not None}
    with Reader(state_dir) as reader:
        found = savings(reader, *window(reader, since, until), MetricSettings(**rates))
    _show(found, report, as_json)


def _show(found: "Finding", report: Path | None, as_json: bool) -> None:
    from rich.console import Console

    from coldloop.tools.report import write_report
    from coldloop.tools.report.terminal import print_report

    if as_json:
        options.print_json(found.document())
        for warning in found.report.warnings:
            print(f"Warning: {plain(warning)}", file=sys.stderr)
    else:
        print_report(found.report, Console())
    if report is not None:
        write_report(report, found.report)

"""The commands for a hall's daily work: modes, overrides and notices of load."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from coldloop.admin import Action
from coldloop.cli import options
from coldloop.cli.options import STATE_DIR, Json, StateDir
from coldloop.cli.ordering import PANEL, Reason, ask, order, timed
from coldloop.errors import InputError
from coldloop.text import plain

app = typer.Typer()

List = Annotated[bool, typer.Option("--list", help="List those in force, as no argument does.")]
Cancel = Annotated[str | None, typer.Option(metavar="ID", help="End one now.")]
Cdus = Annotated[
    list[str] | None, typer.Option("--cdu", metavar="NAME", help="By default, every CDU.")
]


@app.command(rich_help_panel=PANEL)
def mode(
    mode: Annotated[str | None, typer.Argument(metavar="control|observe|out")] = None,
    cdus: Annotated[list[str] | None, typer.Argument(metavar="CDU...", help="Or all.")] = None,
    reason: Reason = "",
    state_dir: StateDir = STATE_DIR,
    as_json: Json = False,
) -> None:
    """Control some CDUs, leave them to the BMS, or take them out of service."""
    if mode is not None:
        order(state_dir, as_json, Action.MODE, reason, {"mode": mode, "cdus": cdus})
        return
    modes = ask(state_dir, Action.ORDERS, {})["modes"]
    if as_json:
        options.print_json(modes)
        return
    for cdu, given in modes.items():
        print(f"CDU {cdu}: {given}")
    print(f"Every {'other ' * bool(modes)}CDU is in control mode.")


@app.command(rich_help_panel=PANEL)
def override(
    actuator: Annotated[str | None, typer.Argument(help="supply, dp or tower.")] = None,
    value: Annotated[str | None, typer.Argument(help='With its unit, as in "82 degF".')] = None,
    cdu: Cdus = None,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="TIME", help="Such as 2h.")
    ] = None,
    reason: Reason = "",
    listing: List = False,
    cancel: Cancel = None,
    state_dir: StateDir = STATE_DIR,
    as_json: Json = False,
) -> None:
    """Hold one setpoint for a time. It still passes through the guard."""
    fields = {"actuator": actuator, "value": value, "cdu": cdu, "for": duration}
    if not _listed_or_cancelled("overrides", fields, listing, cancel, reason, state_dir, as_json):
        order(state_dir, as_json, Action.OVERRIDE, reason, fields)


@app.command(rich_help_panel=PANEL)
def expect(
    load: Annotated[str | None, typer.Argument(help='What the job adds, as in "4 MW".')] = None,
    cdu: Cdus = None,
    wait: Annotated[str | None, typer.Option("--in", metavar="TIME", help="Such as 5m.")] = None,
    duration: Annotated[
        str | None,
        typer.Option("--for", metavar="TIME", help="When it lapses, after that. By default 10m."),
    ] = None,
    reason: Reason = "",
    listing: List = False,
    cancel: Cancel = None,
    state_dir: StateDir = STATE_DIR,
    as_json: Json = False,
) -> None:
    """Tell the controllers of a coming job, so that they can cool ahead of it."""
    fields = {"load": load, "cdus": cdu, "in": wait, "for": duration}
    if not _listed_or_cancelled("notices", fields, listing, cancel, reason, state_dir, as_json):
        order(state_dir, as_json, Action.EXPECT, reason, fields)


def _listed_or_cancelled(
    kind: str,
    fields: Mapping[str, object],
    listing: bool,
    cancel: str | None,
    reason: str,
    state_dir: Path,
    as_json: bool,
) -> bool:
    new = any(fields.values())
    if new + listing + (cancel is not None) > 1:
        raise InputError("Give a new order, --list or --cancel, and only one of them.")
    if cancel is not None:
        order(state_dir, as_json, Action.CANCEL, reason, {"id": cancel})
    elif not new:
        rows = ask(state_dir, Action.ORDERS, {})[kind]
        if as_json:
            options.print_json(rows)
        else:
            print("\n".join(plain(timed(row)) for row in rows) or f"No {kind} are in force.")
    return not new

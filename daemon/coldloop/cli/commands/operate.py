"""The commands that talk to a running daemon."""

from pathlib import Path
from typing import Annotated, Any

import typer

from coldloop import admin
from coldloop.cli import options
from coldloop.errors import ColdloopError, InputError
from coldloop.text import plain

app = typer.Typer()
PANEL = "Operate"
_NOT_WRITING = "in shadow mode, or waiting to take the plant"

Name = Annotated[str, typer.Argument(metavar="NAME", help="As `coldloop controllers` lists it.")]


def _request(state_dir: Path, timeout_s: float | None = 10.0, **request: Any) -> None:
    reply = admin.ask(state_dir, request, timeout_s)
    if not reply["ok"]:
        raise ColdloopError(reply["message"])
    print(plain(reply["message"]))


@app.command(rich_help_panel=PANEL)
def status(state_dir: options.StateDir = options.STATE_DIR, as_json: options.Json = False) -> None:
    """Show who is in control, how the ticks are going, and any alarms."""
    now = admin.ask(state_dir, {"action": "status"})["status"]
    if as_json:
        options.print_json(now)
        return
    build = ", ".join(
        filter(None, [now["standing"].replace("_", " "), now["version"], now["hash"]])
    )
    rows = [
        ("In charge", f"{now['controller']} ({build})"),
        ("Acting", f"{now['acting']}{', paused' if now['paused'] else ''}"),
        ("Writing", "yes" if now["in_control"] else f"no: {now['hand_back'] or _NOT_WRITING}"),
        *(("Shadow", name) for name in now["shadows"]),
        ("Ticks", "{ticks:,}: {missed_ticks} missed, {fallback_ticks} in fallback".format(**now)),
        ("Tick time", "median {tick_ms_p50:.2f} ms, p99 {tick_ms_p99:.2f} ms".format(**now)),
        *([("Fault", now["fault"]["text"])] if now["fault"] else []),
        *([("Page", now["page"])] if now.get("page") else []),
        *(("Alarm", alarm["text"]) for alarm in now["alarms"]),
    ]
    for label, text in rows:
        print(f"{label:<10} {plain(text)}")


@app.command(rich_help_panel=PANEL)
def swap(name: Name, state_dir: options.StateDir = options.STATE_DIR) -> None:
    """Try a controller beside the one in charge, and switch to it once it answers well."""
    # The daemon bounds the trial, by the candidate's own deadline.
    _request(state_dir, None, action="swap", controller=name)


@app.command(rich_help_panel=PANEL)
def shadow(
    name: Annotated[str | None, typer.Argument(metavar="NAME")] = None,
    stop: Annotated[bool, typer.Option("--stop", help="End the shadow.")] = False,
    state_dir: options.StateDir = options.STATE_DIR,
) -> None:
    """Run a controller beside the one in charge, and record what it would have done."""
    if stop == (name is not None):
        raise InputError("Give either a controller's name, or --stop.")
    _request(state_dir, None, action="shadow", controller=name)


@app.command(rich_help_panel=PANEL)
def pause(state_dir: options.StateDir = options.STATE_DIR) -> None:
    """Give control up: to its BMS for a real plant, and to the baseline for a simulated one."""
    _request(state_dir, action="pause")


@app.command(rich_help_panel=PANEL)
def resume(state_dir: options.StateDir = options.STATE_DIR) -> None:
    """Take control again, and lift any lock-out."""
    _request(state_dir, action="resume")


@app.command(rich_help_panel=PANEL)
def reload(state_dir: options.StateDir = options.STATE_DIR) -> None:
    """Read the config again, as SIGHUP does, and say what came of it."""
    _request(state_dir, None, action="reload")

"""The commands that choose who controls."""

from typing import Annotated, Any

import typer

from coldloop.admin import Action
from coldloop.cli import options
from coldloop.cli.options import STATE_DIR, Json, StateDir
from coldloop.cli.ordering import PANEL, Reason, answer_to, ask, order, timed, when
from coldloop.errors import InputError
from coldloop.text import plain, some

app = typer.Typer()
_MOST_ALARMS = 10

Name = Annotated[str, typer.Argument(metavar="NAME", help="As `coldloop controllers` lists it.")]


@app.command(rich_help_panel=PANEL)
def status(state_dir: StateDir = STATE_DIR, as_json: Json = False) -> None:
    """Show who has the plant and why, the orders in force, and any alarms."""
    now = ask(state_dir, Action.STATUS, {})["status"]
    if as_json:
        options.print_json(now)
        return
    build = ", ".join(
        filter(None, [now["standing"].replace("_", " "), now["version"], now["hash"]])
    )
    acting = f"{now['acting']}{', paused' if now['paused'] else ''}"
    trial, alarms = now["trial"], now["alarms"][:_MOST_ALARMS]
    more = now["alarm_count"] - len(alarms)
    rows = [
        ("Plant", now["plant_state"]),
        ("Writing", "yes" if now["in_control"] else f"no: {now['custody'].replace('_', ' ')}"),
        ("In charge", f"{now['controller']} ({build})"),
        ("Acting" if now["in_control"] else "Would act", acting),
        *(("Shadow", name) for name in now["shadows"]),
        *_modes(now["modes"]),
        *(("Override", timed(row)) for row in now["overrides"]),
        *(("Notice", timed(row)) for row in now["notices"]),
        ("Trial", trial and _turn(trial)),
        ("Ticks", "{ticks:,}: {missed_ticks} missed, {fallback_ticks} in fallback".format(**now)),
        ("Tick time", "median {tick_ms_p50:.2f} ms, p99 {tick_ms_p99:.2f} ms".format(**now)),
        ("Fault", now["fault"] and now["fault"]["text"]),
        ("Page", now.get("page")),
        *(("Alarm", f"{a['id']}, {a['priority']}{answer_to(a)}: {a['text']}") for a in alarms),
        ("Alarm", more and f"and {more:,} more, which `coldloop alarms` lists"),
    ]
    for label, text in rows:
        if text:
            print(f"{label:<10} {plain(text)}")


def _modes(modes: dict[str, str]) -> list[tuple[str, str]]:
    return [
        (mode.title(), some((cdu for cdu in modes if modes[cdu] == mode), 20))
        for mode in sorted(set(modes.values()))
    ]


def _turn(trial: dict[str, Any]) -> str:
    whose = "the BMS" if trial["bms"] else "Coldloop"
    return f"{whose}'s turn, until {when(trial['until'])}"


@app.command(rich_help_panel=PANEL)
def swap(
    name: Name, reason: Reason = "", state_dir: StateDir = STATE_DIR, as_json: Json = False
) -> None:
    """Try a controller beside the one in charge, and switch to it once it answers well."""
    order(state_dir, as_json, Action.SWAP, reason, {"controller": name})


@app.command(rich_help_panel=PANEL)
def shadow(
    name: Annotated[str | None, typer.Argument(metavar="NAME")] = None,
    stop: Annotated[bool, typer.Option("--stop", help="End the challenger.")] = False,
    reason: Reason = "",
    state_dir: StateDir = STATE_DIR,
    as_json: Json = False,
) -> None:
    """Run a challenger beside the controller in charge, and record what it would have done."""
    if stop == (name is not None):
        raise InputError("Give either a controller's name, or --stop.")
    order(state_dir, as_json, Action.SHADOW, reason, {"controller": name})


@app.command(rich_help_panel=PANEL)
def pause(reason: Reason = "", state_dir: StateDir = STATE_DIR, as_json: Json = False) -> None:
    """Give control up: to its BMS for a real plant, and to the baseline for a simulated one."""
    order(state_dir, as_json, Action.PAUSE, reason, {})


@app.command(rich_help_panel=PANEL)
def resume(reason: Reason = "", state_dir: StateDir = STATE_DIR, as_json: Json = False) -> None:
    """Lift a pause and any lock-out, and say whether control was taken."""
    order(state_dir, as_json, Action.RESUME, reason, {})


@app.command(rich_help_panel=PANEL)
def reload(reason: Reason = "", state_dir: StateDir = STATE_DIR, as_json: Json = False) -> None:
    """Read the config again, as SIGHUP does, and say what changed."""
    order(state_dir, as_json, Action.RELOAD, reason, {})


@app.command(rich_help_panel=PANEL)
def handover(reason: Reason = "", state_dir: StateDir = STATE_DIR, as_json: Json = False) -> None:
    """Pass the plant to the standby, with no release between."""
    order(state_dir, as_json, Action.HANDOVER, reason, {})

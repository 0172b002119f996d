"""The commands for alarms, and the audit trail."""

import contextlib
from datetime import tzinfo
from pathlib import Path
from typing import Annotated

import typer

from coldloop.admin import Action
from coldloop.cli import options
from coldloop.cli.options import STATE_DIR, Json, StateDir
from coldloop.cli.ordering import PANEL, Reason, answer_to, ask, order, when
from coldloop.errors import ColdloopError
from coldloop.text import plain

app = typer.Typer()
#: Without --since, a person is shown so many of what is past.
_LATEST = 20

Id = Annotated[
    str, typer.Argument(help="An alarm's number; or a code, as in trip or trip:2; or all.")
]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="Such as 06:00, a date, or '2d ago'.")
]


def _span(state_dir: Path, since: str | None) -> tuple[float | None, tzinfo]:
    from coldloop.journal.moments import window
    from coldloop.journal.reader import Reader

    with Reader(state_dir) as reader:
        return None if since is None else window(reader, since, None)[0], reader.zone


@app.command(rich_help_panel=PANEL)
def alarms(since: Since = None, state_dir: StateDir = STATE_DIR, as_json: Json = False) -> None:
    """List the alarms that stand, the most urgent first, and then those that have cleared."""
    from coldloop.service.history import alarm_rows

    live, zone = None, None
    with contextlib.suppress(ColdloopError):
        live = ask(state_dir, Action.ALARMS, {}).get("alarms")
    try:
        first, zone = _span(state_dir, since)
        rows = alarm_rows(state_dir, first)
    except ColdloopError as error:
        # What stands is known without the journal.
        if live is None or since is not None:
            raise
        rows = []
        typer.echo(plain(f"Only what stands is listed. {error}"), err=True)
    active = [row for row in rows if row["cleared"] is None] if live is None else live
    standing = {(row["id"], row["raised"]) for row in active}
    past = [row for row in rows if (row["id"], row["raised"]) not in standing]
    if as_json:
        options.print_json(active + past)
        return
    if live is None:
        print("No daemon is running, so this is as it was left.")
    print(f"Alarms that stand: {len(active) or 'none'}.")
    told = set()
    shown = past if since else past[:_LATEST]
    for row in active + shown:
        place = f" on CDU {row['cdu']}" if row["cdu"] else ""
        cleared = f", cleared {when(row['cleared'], zone)}" if row["cleared"] else ""
        head = f"{row['id']}. {row['code']}{place}, {row['priority']}: raised"
        print(plain(f"{head} {when(row['raised'], zone)}{cleared}{answer_to(row, zone)}"))
        print(f"    {plain(row['text'])}")
        if not cleared and row["code"] not in told:
            told.add(row["code"])
            print(f"    {row['doing']}\n    To do: {row['advice']}")
    if len(past) > len(shown):
        print(f"--since lists the {len(past) - len(shown):,} before those.")


@app.command(rich_help_panel=PANEL)
def ack(
    id: Id, reason: Reason = "", state_dir: StateDir = STATE_DIR, as_json: Json = False
) -> None:
    """Acknowledge an alarm. It stands until its cause has gone."""
    order(state_dir, as_json, Action.ACK, reason, {"id": id})


@app.command(rich_help_panel=PANEL)
def shelve(
    id: Id,
    duration: Annotated[str, typer.Option("--for", metavar="TIME", help="Such as 2h.")],
    reason: Reason = "",
    state_dir: StateDir = STATE_DIR,
    as_json: Json = False,
) -> None:
    """Keep an alarm quiet for a time, also if it clears and returns."""
    order(state_dir, as_json, Action.SHELVE, reason, {"id": id, "for": duration})


@app.command(rich_help_panel=PANEL)
def unshelve(
    id: Id, reason: Reason = "", state_dir: StateDir = STATE_DIR, as_json: Json = False
) -> None:
    """Let a shelved alarm count again."""
    order(state_dir, as_json, Action.UNSHELVE, reason, {"id": id})


@app.command(rich_help_panel=PANEL)
def audit(since: Since = None, state_dir: StateDir = STATE_DIR, as_json: Json = False) -> None:
    """List who did what, when, through which channel and why, the oldest first."""
    from coldloop.service.history import audit_rows

    first, zone = _span(state_dir, since)
    rows = audit_rows(state_dir, first)[::-1]
    if as_json:
        options.print_json(rows)
        return
    for row in rows:
        who = f"{row['user']} ({row['channel']})" if row["user"] else row["channel"]
        asked = f" {row['action']}" if row["action"] in tuple(Action) else ""
        refused = "" if row["ok"] or row["text"].startswith("Refused") else f"Refused{asked}: "
        why = f" Reason: {row['reason']}" if row["reason"] else ""
        print(plain(f"{when(row['time'], zone)}  {who}  {refused}{row['text']}{why}", 4000))

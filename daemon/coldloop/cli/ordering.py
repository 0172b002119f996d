"""What the commands that talk to a running daemon share."""

import os
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Annotated, Any

import typer

from coldloop import admin
from coldloop.cli import options
from coldloop.errors import ColdloopError, InputError
from coldloop.text import plain

PANEL = "Operate"
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit trail.")]
_PATIENCE_S = 20.0
#: The daemon bounds these itself, by the candidate's own deadline.
_SLOW = (admin.Action.SWAP, admin.Action.SHADOW, admin.Action.RELOAD, admin.Action.HANDOVER)


def ask(state_dir: Path, action: admin.Action, fields: dict[str, Any]) -> dict[str, Any]:
    given = fields | {"action": action, "user": os.environ.get("SUDO_USER")}
    request = {key: value for key, value in given.items() if value is not None}
    return admin.ask(state_dir, request, None if action in _SLOW else _PATIENCE_S)


def order(
    state_dir: Path, as_json: bool, action: admin.Action, reason: str, fields: dict[str, Any]
) -> None:
    reply = ask(state_dir, action, fields | {"reason": reason})
    if as_json:
        options.print_json(reply)
    if not reply["ok"]:
        raise (InputError if reply.get("invalid") else ColdloopError)(reply["message"])
    if not as_json:
        print(plain(reply["message"]))


def when(time: float, zone: tzinfo | None = None) -> str:
    return f"{datetime.fromtimestamp(time, zone):%Y-%m-%d %H:%M:%S}"


def timed(row: dict[str, Any]) -> str:
    """An override or a notice."""
    span = f"from {when(row['start'])}" if "start" in row else f"until {when(row['until'])}"
    return f"{row['id']}: {row['text']}, {span}, by {row['by']}" + (
        f": {row['reason']}" if row["reason"] else ""
    )


def answer_to(alarm: dict[str, Any], zone: tzinfo | None = None) -> str:
    answers = [
        alarm["acknowledged_by"] and f"acknowledged by {alarm['acknowledged_by']}",
        alarm["shelved_until"] and f"shelved until {when(alarm['shelved_until'], zone)}",
    ]
    return "".join(f", {each}" for each in answers if each)

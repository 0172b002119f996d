"""The arguments that many commands share."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coldloop.text import seconds as seconds

if TYPE_CHECKING:
    from coldloop.config.settings import Settings

Config = Annotated[
    Path | None,
    typer.Argument(help="A config file. By default ./config.toml, if it exists.", metavar="CONFIG"),
]
ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="By default ./config.toml, if it exists."),
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="TABLE.KEY=VALUE", help="Override one key. Repeatable."),
]
Controller = Annotated[
    str | None, typer.Option(metavar="NAME", help="In place of loop.controller.")
]
Workload = Annotated[
    Path | None, typer.Option(metavar="CSV", help="A workload file, in place of generated jobs.")
]
StateDir = Annotated[
    Path,
    typer.Option(
        metavar="DIR",
        envvar=["COLDLOOP_STATE_DIR"],
        readable=False,  # Each command says for itself what to do about a folder it cannot read.
        help="Where the journal, the saved state and the admin socket are.",
    ),
]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="The first tick, as for `why`.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="The last tick.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]

STATE_DIR = Path(".coldloop")


def settings(
    config: Path | None, overrides: Sequence[str] | None, workload: Path | None = None
) -> "Settings":
    """Loads the config. `--workload` starts from the current folder, not from the config's."""
    from coldloop.config.load import load

    extra = []
    if workload is not None:
        extra = [f"workload.path={json.dumps(os.fspath(workload.absolute()), ensure_ascii=False)}"]
    return load(config, [*(overrides or ()), *extra])


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))

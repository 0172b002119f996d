"""The arguments that many commands share."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coldloop.errors import InputError

if TYPE_CHECKING:
    from coldloop.config.settings import Settings

Config = Annotated[
    Path | None,
    typer.Argument(help="A config file. By default ./config.toml, if it exists.", metavar="CONFIG"),
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="TABLE.KEY=VALUE", help="Override one key. Repeatable."),
]
Workload = Annotated[
    Path | None, typer.Option(metavar="CSV", help="A workload file, in place of generated jobs.")
]
StateDir = Annotated[
    Path,
    typer.Option(
        metavar="DIR",
        envvar=["COLDLOOP_STATE_DIR"],
        help="Where the journal, the saved state and the admin socket are.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]

STATE_DIR = Path(".coldloop")

_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d*)?|\.\d+)\s*(ms|sec|min|[smhdw])\s*"


def seconds(text: str, option: str) -> float:
    """A duration such as 90, 90s, 30m, 1h30m or 7d."""
    spelt = text.strip().lower()
    spelt += "s" if re.fullmatch(r"[\d.]+", spelt) else ""
    if len(spelt) > 40 or not re.fullmatch(f"(?:{_PART})+", spelt):
        raise InputError(f"{option} {text[:40]!r} is not a duration. Write 90s, 30m, 1h30m or 7d.")
    return float(sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, spelt)))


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

"""Gathers the commands, and turns errors into messages and exit statuses.

A command's module imports what it needs inside the command, so that every other starts quickly.
"""

import importlib
import os
import pkgutil
import sys
from typing import Annotated

import typer

import coldloop
from coldloop.cli import commands
from coldloop.errors import ColdloopError
from coldloop.text import plain

app = typer.Typer(
    name="coldloop",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_MODULES = [module.name for module in pkgutil.iter_modules(commands.__path__)]
# The help lists commands in this order, which starts with what a newcomer needs.
for name in dict.fromkeys(["run", "init", "check", "operate", "why", "evaluate", *_MODULES]):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{name}").app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"coldloop {coldloop.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Controls the liquid cooling of a data centre, through a guard, and records why."""


def main() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        app(prog_name="coldloop")
    except ColdloopError as error:
        for line in str(error).splitlines():
            print(plain(line), file=sys.stderr)
        raise SystemExit(error.exit_status) from None

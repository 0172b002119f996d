"""Gathers the commands, and turns errors into messages and exit statuses.

A command's module imports what it needs inside the command, so that every other starts quickly.
"""

import importlib
import os
import pkgutil
import sys
from importlib.metadata import entry_points
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import coldloop
from coldloop.cli import commands
from coldloop.errors import ColdloopError
from coldloop.text import plain

#: Each entry point of this group names a command, and is a Typer app with that one command.
COMMANDS_GROUP = "coldloop.commands"


class _WithPlugins(TyperGroup):
    """A plugin's command is imported only to run it or to list it, so never by the daemon."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [*super().list_commands(ctx), *sorted(entry_points(group=COMMANDS_GROUP).names)]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.commands:
            for point in entry_points(group=COMMANDS_GROUP, name=cmd_name):
                self.commands[cmd_name] = typer.main.get_group(point.load()).commands[cmd_name]
        return self.commands.get(cmd_name)


app = typer.Typer(
    name="coldloop",
    cls=_WithPlugins,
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

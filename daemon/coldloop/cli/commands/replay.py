from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from coldloop.cli import options
from coldloop.errors import ColdloopError, InputError

app = typer.Typer()


@app.command(rich_help_panel="Look back")
def replay(
    config: Annotated[
        Path | None,
        typer.Argument(metavar="CONFIG", help="Replay under this file's limits and objective."),
    ] = None,
    controller: Annotated[
        str | None, typer.Option(metavar="NAME", help="Ask this one, not the recorded proposals.")
    ] = None,
    state_dir: options.StateDir = options.STATE_DIR,
    since: options.Since = None,
    until: options.Until = None,
    overrides: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Run the journal through the control step again, and show any difference in the commands."""
    import asyncio

    from coldloop.explain import Units
    from coldloop.journal.moments import span
    from coldloop.journal.reader import Reader
    from coldloop.service.replay import changes_in, describe, replay

    settings = options.settings(config, overrides)
    # The journal's own rules hold, except where this command line asks for others.
    changes = changes_in(settings, None if config else overrides or [])
    with Reader(state_dir) as reader:
        other, units = (controller, settings) if controller else None, Units(reader.unit)
        found = asyncio.run(replay(reader, *span(reader, since, until), changes, other))
    if not found.ticks:
        raise InputError("The journal holds no tick yet.")
    if as_json:
        options.print_json({"identical": not found.different_ticks, **asdict(found)})
    else:
        print(describe(found, units))
    if found.different_ticks and not (controller or changes):
        raise ColdloopError("The same rules gave other commands: this is not the code that ran.")

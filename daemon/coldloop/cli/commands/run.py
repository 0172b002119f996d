import math
import sys
from typing import Annotated

import typer

from coldloop.cli import options
from coldloop.errors import InputError

app = typer.Typer()


@app.command(rich_help_panel="Run")
def run(
    config: options.Config = None,
    controller: options.Controller = None,
    workload: options.Workload = None,
    duration: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop after so long, such as 2h.")
    ] = None,
    fast: Annotated[
        bool, typer.Option("--fast", help="Run a simulated plant in virtual time.")
    ] = False,
    latency: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="With --fast: how long each answer takes. By default, as long as it really does.",
        ),
    ] = None,
    log_every: Annotated[
        str,
        typer.Option(
            metavar="TIME",
            help="The least time between two ticks in the log, which tells only of changes. "
            "0 tells every tick.",
        ),
    ] = "1s",
    state_dir: options.StateDir = options.STATE_DIR,
    overrides: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Control the plant, until Ctrl-C or SIGTERM."""
    import asyncio

    from coldloop.clock import RealClock, VirtualClock
    from coldloop.service.daemon import serve

    settings = options.settings(config, overrides, workload)
    if settings.plant.is_real and (fast or workload):
        raise InputError("--fast and --workload are for simulated plants, and this one is real.")
    if latency is not None and not fast:
        raise InputError("--latency needs --fast: in real time, answers take as long as they do.")
    latency_s = None if latency is None else options.seconds(latency, "--latency")
    status = asyncio.run(
        serve(
            settings,
            VirtualClock(latency_s=latency_s) if fast else RealClock(),
            state_dir,
            controller=controller,
            reread=lambda: options.settings(config, overrides, workload),
            duration_s=math.inf if duration is None else options.seconds(duration, "--duration"),
            log_every_s=options.seconds(log_every, "--log-every"),
        )
    )
    if as_json:
        options.print_json(status)
    elif sys.stdout.isatty():
        where = "" if state_dir == options.STATE_DIR else f" --state-dir {state_dir}"
        print(f"`coldloop why [TIME]{where}` explains any tick of this run.")

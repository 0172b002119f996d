"""`coldloop simulate`: the twin, served as a BMS."""

from typing import Annotated

import typer

from coldloop.cli import options

app = typer.Typer()


@app.command(rich_help_panel="Commission")
def simulate(
    config: options.Config = None,
    broker: Annotated[
        bool, typer.Option("--broker", help="Start a private Mosquitto on loopback, and use it.")
    ] = False,
    daemon: Annotated[
        bool, typer.Option("--daemon", help="Run the daemon too, on a private broker.")
    ] = False,
    remote: Annotated[
        bool, typer.Option("--remote", help="Allow a test broker on another machine.")
    ] = False,
    speed: Annotated[
        float, typer.Option(min=0.01, max=1000, help="Plant seconds for each real second.")
    ] = 1.0,
    duration: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop after this long, such as 10m.")
    ] = None,
    workload: options.Workload = None,
    state_dir: options.StateDir = options.STATE_DIR,
    overrides: options.Set = None,
) -> None:
    """Serve the twin over MQTT as the BMS that a config describes, plain or DSX."""
    import asyncio
    import contextlib
    import math
    import sys

    from coldloop.commissioning.processes import Broker, start_daemon, stop_daemon
    from coldloop.commissioning.simulator import Simulator, serve
    from coldloop.errors import InputError
    from coldloop.plants.mqtt.pointmap import PointMap

    duration_s = math.inf if duration is None else options.seconds(duration, "--duration")
    if math.isnan(speed):
        raise InputError("--speed is not a number. Write one from 0.01 to 1000.")
    sets = list(overrides or ())
    address = PointMap(options.settings(config, sets)).plant.address
    if not (address.is_loopback or remote or broker or daemon):
        raise InputError(
            f"plant.url is on {address.host}, where simulated values could reach a real plant. "
            "Add --broker for a private one, or --remote if that broker is for tests."
        )
    with contextlib.ExitStack() as stack:
        if broker or daemon:
            sets += stack.enter_context(
                Broker(address.port if address.is_loopback else 0)
            ).overrides()
        settings = options.settings(config, sets, workload)
        simulator = Simulator(settings, speed, lambda text: print(text, file=sys.stderr))
        if not (broker or daemon):
            asyncio.run(simulator.check_alone())
        plant = simulator.points.plant
        print(f"Serving a {plant.profile} BMS on {plant.url}. Ctrl-C stops it.", file=sys.stderr)
        child = start_daemon(config, sets, state_dir) if daemon else None
        if child:
            stack.callback(stop_daemon, child)
        asyncio.run(serve(simulator, duration_s, child))
    if child and child.returncode > 0:
        raise typer.Exit(child.returncode)

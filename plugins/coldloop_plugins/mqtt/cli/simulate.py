"""`coldloop simulate`: the site's model, served as a BMS."""

from typing import Annotated

import typer

from coldloop.cli import options
from coldloop_plugins.mqtt.commissioning.habits import Habit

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
    habit: Annotated[
        list[Habit] | None, typer.Option(help="Do as some real gateways do. Repeatable.")
    ] = None,
    workload: options.Workload = None,
    state_dir: options.StateDir = options.STATE_DIR,
    overrides: options.Set = None,
) -> None:
    """Serve the site's model as the BMS that a real plant's config describes."""
    import asyncio
    import math

    from coldloop.errors import InputError
    from coldloop.plant import LiveTable
    from coldloop_plugins.mqtt.commissioning import serving
    from coldloop_plugins.mqtt.settings import MqttSettings

    duration_s = math.inf if duration is None else options.seconds(duration, "--duration")
    if math.isnan(speed):
        raise InputError("--speed is not a number. Write one from 0.01 to 1000.")
    settings = options.settings(config, overrides, workload)
    if isinstance(settings.plant, MqttSettings) or not isinstance(settings.plant, LiveTable):
        site = serving.over_mqtt(settings, speed, habit or (), broker or daemon, remote)
    elif habit or broker or remote:
        raise InputError("--habit, --broker and --remote are for MQTT. Leave them out.")
    else:
        site = serving.over_its_own(settings, speed)
    run = serving.Run(config, overrides or (), state_dir) if daemon else None
    raise typer.Exit(asyncio.run(serving.serve(site, duration_s, run)))

"""`coldloop points`: the point map, against the live broker or as a sheet."""

from typing import Annotated

import typer

from coldloop.cli import options

app = typer.Typer()


@app.command(rich_help_panel="Commission")
def points(
    config: options.Config = None,
    spec: Annotated[
        bool, typer.Option("--spec", help="Write the BMS contractor's sheet. Needs no broker.")
    ] = False,
    duration: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The longest to listen: 10s, or 110s on DSX."),
    ] = None,
    as_json: options.Json = False,
    overrides: options.Set = None,
) -> None:
    """Show each point's value, unit, age and quality. No setpoint is published."""
    import asyncio
    import sys
    from dataclasses import asdict

    from coldloop.errors import InputError
    from coldloop.plant import LiveTable
    from coldloop_plugins.mqtt.commissioning.spec import spec as write_spec
    from coldloop_plugins.mqtt.commissioning.survey import Survey, listen_to_any
    from coldloop_plugins.mqtt.pointmap import TopicMap
    from coldloop_plugins.mqtt.settings import MqttSettings

    settings = options.settings(config, overrides)
    if spec and as_json:
        raise InputError("--spec writes Markdown. Leave out --json.")
    if spec:
        print(write_spec(TopicMap(settings), settings.limits, settings.loop.period_s), end="")
        return
    if isinstance(settings.plant, LiveTable) and not isinstance(settings.plant, MqttSettings):
        duration_s = options.seconds(duration or "10s", "--duration")
        rows, warnings = asyncio.run(listen_to_any(settings, duration_s))
    else:
        mapped = TopicMap(settings)
        duration_s = options.seconds(duration or ("110s" if mapped.dsx else "10s"), "--duration")
        print(f"Listening to {mapped.plant.url} for up to {duration_s:g} s.", file=sys.stderr)
        rows, warnings = asyncio.run(Survey(mapped).listen(duration_s))
    if as_json:
        options.print_json([asdict(row) for row in rows])
    else:
        print(f"{'point':<19}{'value':>10} {'unit':<6}{'age':>8}  {'quality':<9}topic")
        for row in rows:
            value = "-" if row.value is None else f"{row.value:.6g}"
            age = "-" if row.age_s is None else f"{row.age_s:.1f} s"
            line = f"{row.point:<19}{value:>10} {row.unit:<6}{age:>8}  {row.quality:<9}{row.topic}"
            print(f"{line}  {row.note}".rstrip())
    good = sum(row.quality == "good" for row in rows)
    print(*warnings, f"{good} of {len(rows)} points are good.", sep="\n", file=sys.stderr)

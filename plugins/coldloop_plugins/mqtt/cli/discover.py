"""`coldloop discover`: a draft config, from listening."""

from pathlib import Path
from typing import Annotated

import typer

from coldloop.cli import options

app = typer.Typer()


@app.command(rich_help_panel="Commission")
def discover(
    config: options.Config = None,
    url: Annotated[
        str | None, typer.Option(help="The broker, in place of the config's plant.url.")
    ] = None,
    topic: Annotated[
        list[str] | None,
        typer.Option(metavar="FILTER", help="What to listen to. Repeatable. By default, #."),
    ] = None,
    duration: Annotated[
        str, typer.Option(metavar="TIME", help="How long to listen. Ctrl-C ends it sooner.")
    ] = "110s",
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file, in place of standard output.")
    ] = None,
    overrides: options.Set = None,
) -> None:
    """Listen to a broker, draft a config, and list what a person must decide."""
    import asyncio
    import json
    import sys

    from coldloop.errors import ColdloopError, InputError
    from coldloop_plugins.mqtt.commissioning import discovery
    from coldloop_plugins.mqtt.pointmap import TopicMap

    duration_s = options.seconds(duration, "--duration")
    if output and (output.exists() or not output.absolute().parent.is_dir()):
        raise InputError(f"--output {output} exists, or its folder does not. Name a new file.")
    # Only the way to the broker matters, so a config need not have a map yet.
    bare = ["plant.kind=mqtt", "plant.mode=shadow", "plant.write={}", "site.cdus=1"]
    bare += ["site.branches=1", "site.units={}", "site.observe=[]", "limits.cdu={}"]
    bare += ['plant.read={branch_temperature.at="any/of/the/points"}']
    sets = [*(overrides or ()), *bare, *([f"plant.url={json.dumps(url)}"] if url else [])]
    plant = TopicMap(options.settings(config, sets)).plant
    print(f"Listening to {plant.url} for {duration}. No setpoint is published.", file=sys.stderr)
    draft = asyncio.run(discovery.listen(plant, topic or ["#"], duration_s))
    if not draft.cdus:
        mend = "No CDU with rack temperatures was found. Listen for longer, or map them by hand."
        raise ColdloopError("\n".join([*draft.decisions, mend]))
    try:
        if output:
            output.write_text(draft.toml(plant), encoding="utf-8")
        else:
            print(draft.toml(plant), end="")
    except OSError as error:
        raise InputError(f"--output {output}: {error.strerror}. Name another file.") from None
    print(draft.summary(), "A person must decide:", *draft.to_do(), sep="\n", file=sys.stderr)

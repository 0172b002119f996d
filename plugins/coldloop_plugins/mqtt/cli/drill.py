"""`coldloop drill`: failures, rehearsed away from the plant."""

from typing import Annotated

import typer

from coldloop.cli import options

app = typer.Typer()


@app.command(rich_help_panel="Commission")
def drill(
    config: options.Config = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="DRILL", help="Such as lost-broker. Repeatable.")
    ] = None,
    as_json: options.Json = False,
    overrides: options.Set = None,
) -> None:
    """Rehearse failures with this config, on the simulator and a private broker."""
    import asyncio
    import sys
    from dataclasses import asdict

    from coldloop.errors import InputError
    from coldloop_plugins.mqtt.commissioning.drills import Result, run_drills
    from coldloop_plugins.mqtt.pointmap import TopicMap

    settings = options.settings(config, overrides)
    if not TopicMap(settings).outputs:
        raise InputError("plant.write is empty, so there is no control to drill. Map a setpoint.")

    async def run() -> list[Result]:
        results, sheet = [], sys.stderr if as_json else sys.stdout
        print(
            f"Drilling {settings.controller} on the simulator, with a private broker.", file=sheet
        )
        print(
            f"{'drill':<16}{'result':<7}{'reaction':>9}{'limit':>9}  seen", file=sheet, flush=True
        )
        async for each in run_drills(config, overrides or (), only or ()):
            times = ("-" if t is None else f"{t:.1f} s" for t in (each.reaction_s, each.limit_s))
            line = f"{each.drill:<16}{each.result.upper():<7}{''.join(f'{t:>9}' for t in times)}"
            print(f"{line}  {each.detail}", file=sheet, flush=True)
            results.append(each)
        return results

    results = asyncio.run(run())
    if as_json:
        options.print_json([asdict(each) for each in results])
    if any(each.result == "fail" for each in results):
        raise typer.Exit(1)

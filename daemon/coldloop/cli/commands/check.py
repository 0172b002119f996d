import typer

from coldloop.cli import options
from coldloop.text import plain

app = typer.Typer()


@app.command(rich_help_panel="Set up")
def check(
    config: options.Config = None,
    controller: options.Controller = None,
    workload: options.Workload = None,
    overrides: options.Set = None,
) -> None:
    """Check the config, the plant and the controller, without controlling anything."""
    import asyncio

    from coldloop.service import checkup

    settings = options.settings(config, overrides, workload)

    async def report() -> None:
        async for line in checkup.check(settings, controller):
            print(plain(line), flush=True)

    asyncio.run(report())
    print("The config is valid.")

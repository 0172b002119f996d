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
    as_json: options.Json = False,
) -> None:
    """Check the config, the plant and the controller, without controlling anything."""
    import asyncio

    from coldloop.service import checkup

    settings = options.settings(config, overrides, workload)

    lines = []

    async def report() -> None:
        async for line in checkup.check(settings, controller):
            lines.append(plain(line))
            if not as_json:
                print(lines[-1], flush=True)

    asyncio.run(report())
    if as_json:
        options.print_json({"ok": True, "lines": lines})
    else:
        print("The config is valid.")

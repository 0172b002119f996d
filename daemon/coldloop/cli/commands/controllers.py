import typer

from coldloop.cli import options
from coldloop.text import plain

app = typer.Typer()


@app.command(rich_help_panel="Set up")
def controllers(
    config: options.Config = None, overrides: options.Set = None, as_json: options.Json = False
) -> None:
    """List the controllers, what each needs, and why any failed to load."""
    import asyncio

    from coldloop.host.catalogue import list_controllers

    rows = asyncio.run(list_controllers(options.settings(config, overrides)))
    if as_json:
        options.print_json(rows)
        return
    for row in rows:
        lines = [
            f"Failed to load: {row['error']}" if row["error"] else row["about"],
            f"Needs: {', '.join(row['needs']) or 'nothing in particular'}" * (not row["error"]),
            f"This site lacks: {', '.join(row['lacks'])}" * bool(row["lacks"]),
        ]
        print(plain(f"{row['name']} {row['version']}".rstrip() + f"  ({row['source']})"))
        for line in filter(None, lines):
            print(f"    {plain(line)}")

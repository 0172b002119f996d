"""`coldloop dataset`: an expert's decisions, as chats to fine-tune on."""

from pathlib import Path
from typing import Annotated

import typer

from coldloop.cli import options
from coldloop.errors import InputError
from coldloop.text import plain

app = typer.Typer()


@app.command(rich_help_panel="Compare and train")
def dataset(
    config: options.Config = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")] = Path("dataset"),
    controller: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The expert. By default the config's, or all in the journal."
        ),
    ] = None,
    student: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Let this one drive, while the expert only labels."),
    ] = None,
    journal: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Read this state folder's journal, and run nothing."),
    ] = None,
    served_by: Annotated[
        str,
        typer.Option(
            "--for", metavar="NAME", help="The controller whose table sets the form of the prompt."
        ),
    ] = "llm",
    samples: Annotated[
        int, typer.Option(metavar="N", min=1, max=100_000, help="The most to train on.")
    ] = 2000,
    episodes: Annotated[
        int, typer.Option(metavar="N", min=2, max=10_000, help="One in ten is held out.")
    ] = 40,
    duration: Annotated[str, typer.Option(metavar="TIME", help="An episode's length.")] = "6h",
    every: Annotated[
        str, typer.Option(metavar="TIME", help="The least time between two samples.")
    ] = "2m",
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, help="The first episode's. The others count on.")
    ] = 0,
    overrides: options.Set = None,
) -> None:
    """Turn a controller's runs, or a site's journal, into chat-format JSONL."""
    from rich.console import Console
    from rich.progress import Progress

    from coldloop.config.table import parse_table
    from coldloop_plugins.llm.options import LlmOptions
    from coldloop_plugins.llm.training import dataset as making
    from coldloop_plugins.llm.training.harvest import Harvest

    settings = options.settings(config, overrides)
    table = settings.controller_table(served_by)
    if (table.use or served_by) != "llm":
        raise InputError(f'--for {served_by} needs a [controllers.{served_by}] with use = "llm".')
    chosen = parse_table(LlmOptions, table.model_extra or {}, f"controllers.{served_by}")
    duration_s = options.seconds(duration, "--duration")
    if duration_s < making.STEP_S:
        raise InputError(f"--duration {duration} is under one step. Write 15s or more.")
    if journal and student:
        raise InputError("--student needs a run of its own. Leave out either it or --journal.")
    teacher = controller or settings.controller
    every_s = options.seconds(every, "--every")
    harvest = Harvest(chosen, controller if journal else teacher, samples, every_s, seed)
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):
            raise InputError(f"--out {out} is not empty. Name a new folder.")
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror}. Name a new folder.") from None
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Gathering", total=None if journal else episodes)
        if journal:
            making.read_journal(journal, harvest, duration_s)
        else:
            seeds, drivers = range(seed, seed + episodes), [student or teacher]
            making.run_twin(
                settings, harvest, teacher, drivers, seeds, duration_s, lambda: bar.advance(task)
            )
    for line in making.write(harvest, out):
        print(plain(line))

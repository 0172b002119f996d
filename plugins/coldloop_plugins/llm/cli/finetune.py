"""`coldloop finetune`: trains a LoRA adapter on what `coldloop dataset` wrote."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from coldloop.cli import options
from coldloop.errors import ColdloopError, InputError, missing_extra
from coldloop.text import plain

app = typer.Typer()

_UNITS = {
    "supply_k": "Supply, K",
    "dp_kpa": "Pressure, kPa",
    "valve_share": "Valves, share of flow",
    "tower_k": "Tower, K",
    "goal_k": "Goal, K",
}


@app.command(rich_help_panel="Compare and train")
def finetune(
    data: Annotated[
        list[Path], typer.Argument(metavar="DATASET...", help="Folders from `coldloop dataset`.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the adapter.")] = Path("adapter"),
    preset: Annotated[
        str,
        typer.Option(metavar="NAME", help="small or tiny (for a CPU), qwen3-8b or llama-3.1-8b."),
    ] = "small",
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A folder or a Hugging Face name, for the preset's."),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="In place of the preset's.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Train so many steps, not whole epochs.")
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="RATE", help="The peak, in place of the preset's.")
    ] = None,
    start_from: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Build on this adapter.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run that was stopped in --out.")
    ] = False,
    held_out: Annotated[
        int, typer.Option(metavar="N", min=0, help="The most held-out samples to score.")
    ] = 32,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**31)] = 0,
    as_json: options.Json = False,
) -> None:
    """Fine-tune a language model with LoRA. Needs the `finetune` extra."""
    from coldloop_plugins.llm.training.presets import PRESETS

    if preset.lower() not in PRESETS:
        raise InputError(f"--preset {preset} is not known. Write one of {', '.join(PRESETS)}.")
    chosen = PRESETS[preset.lower()]
    if model and not chosen.model:
        raise InputError("--preset tiny starts from nothing. Leave out either it or --model.")
    chosen = replace(chosen, model=model or chosen.model, epochs=epochs or chosen.epochs)
    if learning_rate is not None:
        if not 0 < learning_rate < 1:
            raise InputError(f"--learning-rate {learning_rate} will not do. Write one like 3e-4.")
        chosen = replace(chosen, learning_rate=learning_rate)
    try:
        from coldloop_plugins.llm.training import finetune as tuning
    except ModuleNotFoundError as error:
        raise missing_extra("Fine-tuning", error, "finetune") from None
    run = tuning.Run(
        preset=chosen,
        data=data,
        out=out,
        steps=steps,
        start_from=start_from,
        resume=resume,
        held_out=held_out,
        seed=seed,
    )
    try:
        report = tuning.finetune(run)
    except KeyboardInterrupt:
        raise ColdloopError("Stopped. The same command with --resume goes on.") from None
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror}. Name a folder with room.") from None
    if as_json:
        options.print_json(report)
    else:
        _show(report, out)


def _show(report: dict[str, Any], out: Path) -> None:
    from rich.console import Console
    from rich.table import Table

    print(f"Wrote the adapter to {plain(str(out))}, after {report['steps']} steps.")
    keys = f'form = "{report["form"]}", tuned = true and model_file = "{plain(str(out))}"'
    print(f"Serve it to a controller with {keys}.")
    unseen = report["held_out"]
    if unseen["samples"]:
        print(f"With no schema, {unseen['valid']} of {unseen['samples']} replies were valid.")
        table = Table("Mean held-out error", "This model", "The best constant", box=None)
        for name, error in unseen["error"].items():
            shown = "no valid reply" if error is None else f"{error:.3f}"
            table.add_row(_UNITS[name], shown, f"{unseen['constant_error'][name]:.3f}")
        Console().print(table)

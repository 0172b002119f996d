"""`coldloop train`: trains a PPO policy on the config's twin or FMU, and exports it."""

import json
import time
from pathlib import Path
from typing import Annotated

import typer

from coldloop.cli import options
from coldloop.errors import ColdloopError, missing_extra
from coldloop.text import plain

app = typer.Typer()

_LINES_EVERY_S = 15.0


@app.command(rich_help_panel="Compare and train")
def train(
    config: options.Config = None,
    recipe: Annotated[str, typer.Option(metavar="NAME", help="tuned or paper.")] = "tuned",
    steps: Annotated[
        int, typer.Option(metavar="N", min=0, max=10**10, help="Plant steps of 15 s, in all.")
    ] = 2_000_000,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**31)] = 0,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="For the policy, checkpoint and curves. By default runs/RECIPE-OBJECTIVE-SEED.",
        ),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the checkpoint in --out.")
    ] = False,
    overrides: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Train a PPO policy and export it as ONNX. Needs the `train` extra."""
    from rich.console import Console
    from rich.progress import Progress

    settings, recipe = options.settings(config, overrides), recipe.lower()
    try:
        from coldloop.training.ppo import trainer
    except ModuleNotFoundError as error:
        raise missing_extra("Training", error, "train") from None
    folder = out or Path("runs", f"{recipe}-{settings.objective.kind}-{seed}")
    run = trainer.Run(recipe=recipe, seed=seed, steps=steps, folder=folder, resume=resume)
    console = Console(stderr=True, markup=False, highlight=False)
    if settings.workload.path:
        console.print("Training uses generated workloads. workload.path is left for evaluation.")
    began = time.monotonic()
    line_due = began

    with Progress(console=console, disable=not console.is_terminal) as progress:
        task = progress.add_task("Starting", total=steps)

        def report(done: int, reward: float) -> None:
            nonlocal line_due
            text = f"{done:,} steps, reward {reward:.3f}"
            progress.update(task, completed=done, description=text)
            if not console.is_terminal and (time.monotonic() >= line_due or done >= steps):
                line_due = time.monotonic() + _LINES_EVERY_S
                console.print(f"{min(done / steps, 1):4.0%}  {text}")

        try:
            done = trainer.train(settings, run, report).steps
        except KeyboardInterrupt:
            raise ColdloopError("Stopped. The same command with --resume goes on.") from None
        except OSError as error:
            raise ColdloopError(f"--out {folder}: {error.strerror}. Free some room.") from None

    policy, took_s = (folder / trainer.POLICY_FILE).absolute(), time.monotonic() - began
    if as_json:
        options.print_json({"policy": str(policy), "steps": done, "seconds": round(took_s, 1)})
        return
    setting = plain(f"controllers.ppo.policy={json.dumps(str(policy), ensure_ascii=False)}")
    print(f"Wrote {plain(str(policy))}, after {done:,} steps. This run took {took_s:.0f} s.")
    print(f"Score it: coldloop evaluate --controller baseline --controller ppo --set '{setting}'")
    print(f"See its curves: tensorboard --logdir {plain(str(folder))}")

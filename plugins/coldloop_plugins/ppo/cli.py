"""`coldloop train`: trains a PPO policy on the site's model or FMU, and exports it."""

import json
import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from coldloop.cli import options
from coldloop.errors import ColdloopError, InputError, missing_extra
from coldloop.text import plain

app = typer.Typer()

_LINES_EVERY_S = 15.0


@app.command(rich_help_panel="Compare and train")
def train(
    config: options.Config = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="tuned, scheduled or paper. By default scheduled, to save power on a hall with a "
            "model of its own, and otherwise tuned.",
        ),
    ] = None,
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
    workload: options.Workload = None,
    trends: Annotated[
        list[Path] | None,
        typer.Option(metavar="CSV", help="Take loads and weather from this export. Repeatable."),
    ] = None,
    overrides: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Train a PPO policy and export it as ONNX. Needs the `train` extra."""
    from rich.console import Console
    from rich.progress import Progress

    from coldloop.model import hall_of, warnings_for

    settings = options.settings(config, overrides)
    if workload and trends:
        raise InputError("--workload and --trends both give loads. Leave one out.")
    try:
        from coldloop_plugins.ppo.training import trainer
    except ModuleNotFoundError as error:
        raise missing_extra("Training", error, "train") from None
    recipe = (recipe or trainer.default_recipe(settings)).lower()
    folder = out or Path("runs", f"{recipe}-{settings.objective.kind}-{seed}")
    run = trainer.Run(
        recipe=recipe,
        seed=seed,
        steps=steps,
        folder=folder,
        resume=resume,
        workload=workload,
        trends=trends or (),
    )
    console = Console(stderr=True, markup=False, highlight=False)
    for warning in warnings_for(hall_of(settings), settings.limits, unit=settings.web.unit):
        console.print(f"Warning: {warning}")
    if settings.workload.path and not (workload or trends):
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
            trained = trainer.train(settings, run, report)
        except KeyboardInterrupt:
            raise ColdloopError("Stopped. The same command with --resume goes on.") from None
        except OSError as error:
            raise ColdloopError(f"--out {folder}: {error.strerror}. Free some room.") from None

    policy, took_s = (folder / trainer.POLICY_FILE).absolute(), time.monotonic() - began
    done, scores = trained.steps, trained.scores
    if as_json:
        made = {"policy": str(policy), "recipe": recipe, "steps": done, "seconds": round(took_s, 1)}
        options.print_json(made | scores)
        return
    setting = plain(f"controllers.ppo.policy={json.dumps(str(policy), ensure_ascii=False)}")
    print(f"Wrote {plain(str(policy))}, after {done:,} steps. This run took {took_s:.0f} s.")
    for name, score in scores.items():
        print(
            f"{name.capitalize():9} on new scenarios: reward {score['reward']:.4f}, "
            f"{score['cooling_power_w'] / 1e3:,.1f} kW, "
            f"mean peak {score['peak_over_k']:+.1f} °C from the ceiling."
        )
    if scores and scores["trained"]["reward"] <= scores["untrained"]["reward"]:
        print("Training added nothing here. --steps 0 exports the recipe as it starts.")
    where = (
        f"coldloop evaluate {plain(shlex.quote(str(config)))}" if config else "coldloop evaluate"
    )
    print(f"Score it: {where} --controller baseline --controller ppo --set '{setting}'")
    print(f"See its curves: tensorboard --logdir {plain(str(folder))}")

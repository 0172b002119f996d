"""`coldloop distil`: from a site's config to a served language model that does as its teacher."""

import contextlib
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated, Any

import typer

from coldloop import ZERO_C_K
from coldloop.cli import options
from coldloop.errors import ColdloopError, InputError, missing_extra
from coldloop.text import plain

app = typer.Typer()

_SAME_PEAK_K = 0.5


@app.command(rich_help_panel="Compare and train")
def distil(
    config: options.Config = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")] = Path("student"),
    teacher: Annotated[str, typer.Option(metavar="NAME", help="Any controller.")] = "predictive",
    preset: Annotated[
        str,
        typer.Option(metavar="NAME", help="tiny, made from nothing; or small, a pretrained model."),
    ] = "tiny",
    rounds: Annotated[
        int, typer.Option(metavar="N", min=1, max=20, help="After the first, the student drives.")
    ] = 2,
    episodes: Annotated[
        int, typer.Option(metavar="N", min=2, max=10_000, help="Later rounds have a third as many.")
    ] = 60,
    duration: Annotated[str, typer.Option(metavar="TIME", help="An episode's length.")] = "2h",
    steps: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Of tuning, in each round.")
    ] = None,
    scored: Annotated[
        int, typer.Option(metavar="N", min=0, max=1000, help="Episodes to score it on, at the end.")
    ] = 5,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**20)] = 0,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")] = False,
    serve: Annotated[bool, typer.Option("--serve", help="Serve it until Ctrl-C.")] = False,
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65_535)] = 8002,
    llama_server: Annotated[str, typer.Option(metavar="PROGRAM")] = "llama-server",
    overrides: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Teach a small language model to control as another controller does. Needs `finetune`."""
    settings, duration_s = (
        options.settings(config, overrides),
        options.seconds(duration, "--duration"),
    )
    if duration_s < 120:
        raise InputError(f"--duration {duration} is too short to learn from. Write 2m or more.")
    try:
        from coldloop_plugins.llm.training import serving
        from coldloop_plugins.llm.training.distil import STUDENT, Course, Distiller
    except ModuleNotFoundError as error:
        raise missing_extra("Distilling", error, "finetune") from None
    sizes: dict[str, Any] = {"episodes": episodes, "duration_s": duration_s, "steps": steps}
    course = Course(teacher=teacher, preset=preset.lower(), seed=seed, **sizes)
    distiller = Distiller(settings, course, out, llama_server, _tell)
    serving.free_port(port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its server stops too.
    with contextlib.ExitStack() as stack:
        try:
            distiller.begin(resume)
            distiller.teach(rounds)
            text = distiller.write_table(port)
            settings = stack.enter_context(distiller.served(port))
            distiller.check(settings)
            score = distiller.score(settings, scored) if scored else None
        except KeyboardInterrupt:
            raise ColdloopError("Stopped. The same command with --resume goes on.") from None
        except OSError as error:
            raise InputError(f"--out {out}: {error.strerror}. Name a folder with room.") from None
        model = str((out / serving.MODEL).absolute())
        if as_json:
            served = {"serve": distiller.command(port), "table": distiller.table(port)}
            options.print_json({"model": model, **served, "score": score})
        else:
            print(f"Wrote {plain(model)}, which passes the check.")
            trusted = distiller.table(port)["keeps_reserve"]
            print(*_scores(score, teacher, trusted) if score else (), sep="\n")
            print(f"Add its {serving.TABLE} to the config, and run with --controller {STUDENT}:")
            print("", *map(plain, text.splitlines()), sep="\n")
        sys.stdout.flush()
        if serve:
            _tell(f"Serving at {serving.url(port)}. Ctrl-C stops it.")
            with contextlib.suppress(KeyboardInterrupt):
                threading.Event().wait()


def _tell(line: str) -> None:
    print(plain(line), file=sys.stderr, flush=True)


def _scores(score: dict[str, Any], teacher: str, trusted: bool) -> list[str]:
    lines = []
    for role, name in {"fixed": "fixed", "teacher": teacher, "student": "student"}.items():
        mean, peak_c = score[role]["mean"], score[role]["peak_k"] - ZERO_C_K
        shown = f"reward {mean:.4f}" if "reward" in score["metric"] else f"{mean / 1e3:,.1f} kW"
        lines.append(f"  {plain(name):12} {shown}, peak {peak_c:.1f} °C")
    if score["share_of_gain"] is not None:
        lines.append(f"It gets {score['share_of_gain']:.0%} of its teacher's gain over fixed.")
    hotter_k = score["student"]["peak_k"] - score["teacher"]["peak_k"]
    if hotter_k > _SAME_PEAK_K:
        mend = "Teach it with more --rounds and --resume"
        mend += ", or set keeps_reserve = false, which is cooler and saves less" if trusted else ""
        lines.append(f"Warning: it peaks {hotter_k:.1f} °C over its teacher. {mend}.")
    return lines

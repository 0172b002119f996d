"""What the commands that work for minutes share."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from coldloop.errors import InputError


class ManyValues(TyperCommand):
    """Reads `--trends a b` as `--trends a --trends b`, and so for any option whose metavar ends
    in three dots. A config ends the list."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = {p.opts[0]: p.metavar for p in self.params if (p.metavar or "").endswith("...")}
        spelt: list[str] = []
        option = ""
        for word in args:
            is_config = word.lower().endswith(".toml") or (
                "/" in word and lists.get(option) == "NAME..."
            )
            if word.startswith("-") or is_config:
                option = word.partition("=")[0]
            elif option in lists and spelt[-1] != option:
                spelt.append(option)
            spelt.append(word)
        return super().parse_args(ctx, spelt)


@contextlib.contextmanager
def bar(title: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share that is done. A log gets the title alone."""
    from rich.console import Console
    from rich.progress import Progress

    errors = Console(stderr=True)
    if not errors.is_terminal:
        print(f"{title}…", file=sys.stderr, flush=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as shown:
        task = shown.add_task(title, total=1.0)
        yield lambda share: shown.update(task, completed=share)


def writable(option: str, path: Path | None, read: Iterable[Path | None] = ()) -> None:
    """Found out before the work, and not after it."""
    if path is not None and (path.is_dir() or not path.absolute().parent.is_dir()):
        raise InputError(f"{option} {path}: name a file, in a folder that exists.")
    if path is not None and path.resolve() in {each.resolve() for each in read if each}:
        raise InputError(f"{option} {path} would overwrite a file that this command reads.")

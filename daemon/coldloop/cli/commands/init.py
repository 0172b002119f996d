import sys
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from coldloop.errors import InputError

app = typer.Typer()

_USUAL_PROGRAM = "/opt/coldloop/bin/coldloop"


@app.command(rich_help_panel="Set up")
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write them.")] = Path(),
) -> None:
    """Write a config and a systemd unit to start from. A file that is there already is kept."""
    program = str(Path(sys.executable).with_name("coldloop")).replace("%", "%%")
    program = f'"{program}"' if " " in program else program
    for name in ("config.toml", "coldloop.service"):
        text = files("coldloop.cli").joinpath("templates", name).read_text(encoding="utf-8")
        path = folder / name
        if path.exists():
            print(f"Kept {path}, which was there already.")
            continue
        try:
            folder.mkdir(parents=True, exist_ok=True)
            path.write_text(text.replace(_USUAL_PROGRAM, program), encoding="utf-8")
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Choose another folder.") from None
        print(f"Wrote {path}.")

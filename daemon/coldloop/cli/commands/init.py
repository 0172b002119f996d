import sys
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

import typer

from coldloop.errors import InputError

app = typer.Typer()

_USUAL_PROGRAM = "/opt/coldloop/bin/coldloop"
_UNIT = "coldloop.service"


@app.command(rich_help_panel="Set up")
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write them.")] = Path(),
    plant: Annotated[
        Literal["twin", "ai-hall", "practice", "mqtt", "dsx", "sparkplug", "modbus"],
        typer.Option(
            case_sensitive=False, help="Two simulated halls, one to practise on, or a real plant."
        ),
    ] = "twin",
) -> None:
    """Write a config and a systemd unit to start from. A file that is there already is kept."""
    program = str(Path(sys.executable).with_name("coldloop")).replace("%", "%%")
    program = f'"{program}"' if " " in program else program
    templates, model = files("coldloop.cli") / "templates", f"{plant}.json"
    for name, template in (("config.toml", f"{plant}.toml"), (model, model), (_UNIT, _UNIT)):
        if not (templates / template).is_file():
            continue
        text = (templates / template).read_text(encoding="utf-8")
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

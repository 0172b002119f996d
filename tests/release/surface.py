"""What a program can see of Coldloop, as plain data. It uses nothing but public surfaces.

Run under a release, it writes that release's facts: `python -m tests.release.surface FOLDER`.
"""

import dataclasses
import gzip
import importlib
import inspect
import json
import sys
from pathlib import Path

import pydantic
import typer.main

from tests.release import live
from tests.support import coldloop, exported

RELEASE = Path(__file__).with_name("0.1.0")
#: None stands for all that the module exports.
MODULES = {
    "coldloop": None,
    "coldloop.twin": None,
    "coldloop.chat": None,
    "coldloop.study": None,
    "coldloop.config.load": ["load"],
    "coldloop.journal.reader": ["Reader"],
}
#: The docs never named these, and nothing that they did name needs them.
UNDOCUMENTED = {"coldloop.twin.State", "coldloop.study.Study", "coldloop.study.Result"}


def python():
    found = {}
    for module, names in MODULES.items():
        imported = importlib.import_module(module)
        for name in names or imported.__all__:
            found[f"{module}.{name}"] = _described(getattr(imported, name), f"{module}.{name}")
    return found


def _described(thing, name):
    if inspect.isfunction(thing):
        return {"arguments": _arguments(thing)}
    if not inspect.isclass(thing) or issubclass(thing, BaseException):
        return {"value": thing} if isinstance(thing, str | float | int) else {}
    members = {}
    for ancestor in reversed(thing.__mro__):
        if ancestor.__module__.startswith("coldloop"):
            members |= {each: getattr(thing, each, None) for each in vars(ancestor)}
    if dataclasses.is_dataclass(thing):
        members |= dict.fromkeys(field.name for field in dataclasses.fields(thing))
    if issubclass(thing, pydantic.BaseModel):
        members = dict.fromkeys(thing.model_fields)
    described = {
        each: {"arguments": _arguments(member)} if callable(member) else {}
        for each, member in members.items()
        if not each.startswith("_")
    }
    made = name not in UNDOCUMENTED and not issubclass(thing, pydantic.BaseModel)
    return {"members": described} | ({"arguments": _arguments(thing)} if made else {})


def _arguments(function):
    """As in a signature: `*` comes before those that need their names, and `=` after a default."""
    words = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            words.append(each.name + "=" * (each.default is not each.empty))
    return " ".join(words)


def commands():
    """Each command's flags and arguments: whether it takes a value, and whether it is required."""
    from coldloop.cli.main import app

    def described(command):
        plain = [each for each in command.params if not each.opts[0].startswith("-")]
        return {
            f"argument {plain.index(each) + 1}" if each in plain else flag: (
                ("switch" if getattr(each, "is_flag", False) else "value")
                + ", required" * each.required
            )
            for each in command.params
            for flag in (*each.opts, *each.secondary_opts)
        }

    root = typer.main.get_command(app)
    names = root.list_commands(None)
    return {"": described(root)} | {name: described(root.get_command(None, name)) for name in names}


def config(path):
    """The values that a config loads to. A key that is unset has none."""
    from coldloop.config.load import load

    text = load(path).model_dump_json(exclude_none=True)
    return json.loads(text.replace(f"{path.absolute().parent}/", ""))


def journal(state_dir):
    """Every tick and event. An explanation is made when it is asked for, so it may be reworded."""
    events = coldloop("export", "--events", "--state-dir", state_dir).stdout.splitlines()
    table = coldloop("export", "--format", "csv", "--until", "1", "--state-dir", state_dir).stdout
    return {
        "ticks": [
            tick | {"explanation": bool(tick["explanation"])} for tick in exported(state_dir)
        ],
        "events": [json.loads(line) for line in events],
        "columns": dict.fromkeys(table.splitlines()[0].split(","), True),
    }


def keys(document):
    """A document's keys, without their values. A list stands for its first item."""
    if isinstance(document, list):
        return [keys(item) for item in document[:1] if isinstance(item, dict)] or None
    return {key: keys(value) for key, value in document.items()} if type(document) is dict else None


def evaluation():
    short = ["--controller", "fixed", "baseline", "--duration", "2m", "--jobs", "1"]
    return keys(
        json.loads(coldloop("evaluate", *short, "--json", "--set=plant.engine=direct").stdout)
    )


def facts(name):
    path = RELEASE / name
    return json.loads(
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_text()
    )


def _write(path, table):
    rows = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
    path.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    _write(folder / "python.json", python())
    _write(folder / "commands.json", commands())
    _write(folder / "configs.json", {p.name: config(p) for p in sorted(folder.glob("configs/*"))})
    with live.hall(folder / "configs" / "mqtt.toml") as hall:
        _write(
            folder / "outputs.json",
            {
                "status": keys(hall.status()),
                "mqtt_status": keys(json.loads(hall.heard("status"))),
                "metrics": hall.metrics(),
                "evaluate": evaluation(),
            },
        )
        hall.leave_a_history()
    stored = json.dumps(journal(".coldloop")).encode()
    (folder / "journal.json.gz").write_bytes(gzip.compress(stored, mtime=0))

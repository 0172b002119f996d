"""The `[plant]` table. Each kind of plant is a plugin, which brings its own."""

import importlib.util
import sys
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, ClassVar

import pluggy

from coldloop.config.table import Table
from coldloop.control.record import BASELINE
from coldloop.errors import InputError
from coldloop.text import did_you_mean, plain

if TYPE_CHECKING:
    from coldloop.config.settings import Settings
    from coldloop.plants.base import Link, Plant

#: The kind that runs the site's model, and so the plant of a config that names none.
TWIN = "twin"


class PlantTable(Table):
    """What `coldloop_plants()` returns for each kind: its keys, and the way to open it."""

    #: A real plant runs in real time only, and has a BMS to go back to.
    is_real: ClassVar[bool] = True
    default_controller: ClassVar[str] = BASELINE
    #: The controller that `estimate` tries, unless one is named.
    planner: ClassVar[str] = BASELINE
    #: The controller that stands for the BMS of a plant that has none.
    stand_in: ClassVar[str | None] = None

    kind: str

    @property
    def label(self) -> str:
        """What a sentence calls it."""
        return self.kind

    @property
    def secrets(self) -> tuple[str, ...]:
        """The environment variables that no controller may see."""
        return ()

    def sensors(self, settings: "Settings") -> frozenset[str]:
        raise NotImplementedError

    def actuators(self, settings: "Settings") -> frozenset[str]:
        raise NotImplementedError

    def open(self, settings: "Settings", link: "Link") -> "Plant":
        """Checks all that can be checked without starting it."""
        raise NotImplementedError


class _Hooks:
    @pluggy.HookspecMarker("coldloop")
    def coldloop_plants(self) -> Mapping[str, type[PlantTable]] | None:
        """Returns the class of the `[plant]` table, for each kind."""


@cache
def plant_table(kind: str, folder: Path | None = None) -> type[PlantTable]:
    """Imports only the entry point, or the file in `folder`, that is named after the kind."""
    shown = f"plant.kind = {plain(kind, 80)!r}"
    installed = {point.name: point for point in entry_points(group="coldloop")}
    files = {path.stem: path for path in folder.glob("[!_.]*.py")} if folder else {}
    if kind not in installed and kind not in files:
        mend = " Write the name of an installed plant's plugin, or of its file in plugins.dir."
        raise InputError(
            f"{shown} is not a kind of plant.{did_you_mean(kind, [*installed, *files]) or mend}"
        )
    manager = pluggy.PluginManager("coldloop")
    manager.add_hookspecs(_Hooks)
    try:
        manager.register(installed[kind].load() if kind in installed else _run(files[kind]))
        offered = manager.hook.coldloop_plants()
    except Exception as error:
        raise InputError(f"{shown} cannot be loaded: {plain(repr(error), 300)}.") from None
    table = offered[0].get(kind) if offered and isinstance(offered[0], Mapping) else None
    if not (isinstance(table, type) and issubclass(table, PlantTable)):
        raise InputError(
            f"{shown} is a plugin, but not a plant. That needs a coldloop_plants() that is marked "
            "@coldloop.hookimpl, and returns a PlantTable class under that name."
        )
    return table


def _run(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"coldloop_plant_{path.stem}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module

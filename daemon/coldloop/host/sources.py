"""Where controllers come from: entry points and drop-in files. Only child processes load them."""

import importlib.util
import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

import coldloop
from coldloop.child import die_with
from coldloop.text import plain

IMPORT_TIMEOUT_S = 20.0
#: The parts of a controller's package that have no say in its decisions.
_OFF_LINE = ("training", "cli", "cli.py")


class _Hooks:
    @pluggy.HookspecMarker("coldloop")
    def coldloop_controllers(self) -> Mapping[str, coldloop.Factory] | None:
        """Returns a factory, such as a class, for each controller's name."""


@dataclass(frozen=True)
class Source:
    name: str
    place: EntryPoint | Path

    @property
    def label(self) -> str:
        return str(self.place) if isinstance(self.place, Path) else self.place.value

    @property
    def version(self) -> str:
        return (
            "" if isinstance(self.place, Path) or not self.place.dist else self.place.dist.version
        )

    def load(self) -> dict[str, coldloop.Factory]:
        manager = pluggy.PluginManager("coldloop")
        manager.add_hookspecs(_Hooks)
        module = _run(self.place) if isinstance(self.place, Path) else self.place.load()
        manager.register(module)
        results = manager.hook.coldloop_controllers()
        if not results and hasattr(module, "coldloop_plants"):
            return {}
        if not results or not isinstance(results[0], Mapping):
            raise LookupError(
                "it needs a coldloop_controllers() that is marked @coldloop.hookimpl and returns "
                "a dict of names and classes"
            )
        return {str(name): factory for name, factory in results[0].items()}

    def code(self) -> list[Path]:
        """The source files that it decides with, once it is loaded."""
        if isinstance(self.place, Path):
            modules = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
            beside = {Path(file) for file in modules if file and file.startswith(self._folder())}
            return sorted({self.place, *beside})
        file = Path(sys.modules[self.place.module].__file__ or "")
        if file.stem != "__init__":
            return [file]
        files = sorted(file.parent.rglob("*.py"))
        return [each for each in files if each.relative_to(file.parent).parts[0] not in _OFF_LINE]

    def _folder(self) -> str:
        return str(Path(self.label).with_name("_"))


def sources(folder: Path) -> list[Source]:
    """Installed ones first. A file whose name starts with `_` is a helper for the others."""
    installed = sorted({each.value: each for each in entry_points(group="coldloop")}.items())
    files = sorted(path for path in folder.glob("*.py") if not path.name.startswith(("_", ".")))
    return [Source(point.name, point) for _, point in installed] + [
        Source(f.stem, f) for f in files
    ]


def _run(path: Path) -> ModuleType:
    # Cached bytecode goes by size and whole seconds, so it could hide an edit from a swap.
    sys.dont_write_bytecode = True
    sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"coldloop_drop_in_{path.stem}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module


def describe_error(error: BaseException) -> str:
    """The exception on one line, with where in the plugin it came from."""
    if isinstance(error, coldloop.ColdloopError):
        return str(error)[:2000]
    ours = (str(Path(coldloop.__file__).parent), "<")
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)
    ]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return plain(f"{type(error).__name__}: {error}", 500) + where


def survey(
    candidates: list[Source], look: Callable[[Source], Any]
) -> Generator[tuple[Source, Any, str]]:
    """Looks at each source in a fork of its own, so that a broken one hides no others.

    Yields, as each is done, the source, what `look` returned, and why it failed if it did.
    """
    context = multiprocessing.get_context("fork")
    running = {}
    for source in candidates:
        ours, theirs = context.Pipe(duplex=False)
        process = context.Process(target=_look, args=(look, source, theirs, os.getpid()))
        process.start()
        theirs.close()
        running[ours] = source, process
    deadline_s = time.monotonic() + IMPORT_TIMEOUT_S
    try:
        while ready := running and multiprocessing.connection.wait(
            running, deadline_s - time.monotonic()
        ):
            pipe = next(pipe for pipe in running if pipe in ready)
            source, process = running[pipe]
            try:
                seen, problem = pipe.recv()
            except EOFError:
                process.join(1)
                seen, problem = None, f"its import ended with exit status {process.exitcode}"
            process.kill()
            process.join()
            del running[pipe]
            yield source, seen, problem
        for source, _ in running.values():
            yield source, None, f"its import took more than {IMPORT_TIMEOUT_S:.0f} s"
    finally:
        for _, process in running.values():
            process.kill()
            process.join()


def _look(look: Callable[[Source], Any], source: Source, pipe: Connection, parent: int) -> None:
    die_with(parent)
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    try:
        pipe.send((look(source), ""))
    except BaseException as error:
        pipe.send((None, describe_error(error)))

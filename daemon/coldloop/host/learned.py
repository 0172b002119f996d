"""What controllers have learned. Workers make and read it, and to the daemon it is only bytes."""

import asyncio
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import numpy as np

from coldloop import durable, wire
from coldloop.host.spec import Spec

FOLDER = "learned"
FORMAT = 1
MAX_BYTES = 16 * 2**20
MAX_DEPTH = 16


class Misfit(Exception):
    """Saved state that is not for this controller here. The text follows "its saved state"."""


class _File(msgspec.Struct):
    format: int
    plugin: str
    state_version: int
    site: str
    state: dict[Any, Any]


def saves(controller: object) -> bool:
    return all(callable(getattr(controller, name, None)) for name in ("save", "restore")) and (
        isinstance(getattr(controller, "state_version", None), int)
    )


def dump(controller: Any, spec: Spec) -> bytes:
    state = controller.save()
    if not isinstance(state, Mapping):
        raise TypeError(f"save() returned a {type(state).__name__}, not a dict")
    plain = wire.plain_data(state, MAX_DEPTH)
    data = wire.pack(_File(FORMAT, spec.plugin, controller.state_version, _site(spec), plain))
    if len(data) > MAX_BYTES:
        raise ValueError(f"save() gave {len(data):,} bytes, over the limit of 16 MB")
    return data


def restore(controller: Any, spec: Spec, kept: bytes | Path) -> bool:
    """Returns whether there was anything to restore. Raises Misfit, or what `restore` does."""
    try:
        saved = wire.reader(_File)(kept if isinstance(kept, bytes) else kept.read_bytes())
    except FileNotFoundError:
        return False
    except (OSError, ValueError, TypeError):
        raise Misfit("cannot be read") from None
    wanted = FORMAT, spec.plugin, controller.state_version
    if (saved.format, saved.plugin, saved.state_version) != wanted:
        raise Misfit("is of another version")
    if saved.site != _site(spec):
        raise Misfit("is of another site")
    controller.restore(wire.plain_data(saved.state, MAX_DEPTH, _writable))
    return True


def _writable(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def _site(spec: Spec) -> str:
    """What was learned on a simulated hall is not of the real one that it stands for."""
    site = spec.site
    shape = site.cdus, site.branches, site.units, sorted(site.actuators), sorted(site.sensors)
    return hashlib.sha256(wire.pack((shape, spec.real_plant))).hexdigest()[:16]


class Memory:
    """The latest of each controller, by its name. With a state folder, it is kept there too."""

    def __init__(self, state_dir: Path | None = None) -> None:
        self.folder = state_dir and state_dir.absolute() / FOLDER
        self._latest: dict[str, bytes] = {}
        self._writing = asyncio.Lock()

    def recall(self, name: str) -> bytes | Path | None:
        """A file is for the worker to read, since this is called in a tick."""
        return self._latest.get(name) or self._path(name)

    async def keep(self, name: str, data: bytes) -> None:
        self._latest[name] = data
        if path := self._path(name):
            async with self._writing:
                await asyncio.to_thread(_write, path, self._latest[name])

    def _path(self, name: str) -> Path | None:
        return self.folder and self.folder / f"{quote(name, safe='')}.msgpack"


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    durable.write(path, data)

"""The state folder: its lock, and the small files that outlive a restart."""

import asyncio
import contextlib
import errno
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from coldloop import durable
from coldloop.alarms import Alarm, AlarmCode
from coldloop.codes import Mode
from coldloop.errors import ColdloopError, InputError

FILE_NAME = "state.json"
ALARMS_FILE = "alarms.json"
CONFIG_FILE = "last-config.json"
_RETRY_S = 1.0
_PATIENCE_S = 3.0

T = TypeVar("T")


class SavedOverride(msgspec.Struct, frozen=True, kw_only=True):
    """Here CDUs go by name and times by the calendar, so that they hold in another run."""

    id: int
    actuator: Literal["supply", "dp", "tower"]
    cdu: str | None
    value: float
    until: float
    by: str
    reason: str


class SavedNotice(msgspec.Struct, frozen=True, kw_only=True):
    id: int
    load_w: float
    cdus: tuple[str, ...]
    start: float
    until: float
    by: str
    reason: str


class Saved(msgspec.Struct, frozen=True, kw_only=True):
    """`state.json`. Format 1 ends at `locked_out`."""

    format: Literal[1, 2] = 2
    paused: bool = False
    #: The controller that an operator swapped in.
    swapped: str | None = None
    #: `loop.controller` and `--controller` at the time. A new choice in either outranks the swap.
    configured: str | None = None
    flagged: str | None = None
    locked_out: str | None = None
    #: Of the CDUs that are not in control.
    modes: dict[str, Mode] = {}
    #: `site.observe` at the time. A CDU that is added to it or taken from it follows the config.
    observe: tuple[str, ...] = ()
    overrides: tuple[SavedOverride, ...] = ()
    notices: tuple[SavedNotice, ...] = ()
    next_id: int = 1
    #: When a person last gave an order. Of a pair's two sets of orders, the newer counts.
    changed: float = 0.0
    #: True while the pause stands for orders that could not be read.
    lost: bool = False

    def swap_in_force(self, configured: str | None, flagged: str | None) -> str | None:
        unchanged = configured == self.configured and flagged in (None, self.flagged)
        return self.swapped if unchanged else None


class SavedConfig(msgspec.Struct, frozen=True, kw_only=True):
    """`last-config.json`: the config that was last in force, without its secrets."""

    format: Literal[1] = 1
    #: Every key with its value, defaults too, by its whole name.
    values: dict[str, Any]


@contextlib.contextmanager
def claim(state_dir: Path) -> Iterator[None]:
    """Makes the folder, and holds it against any other daemon. The kernel frees it if we die."""
    try:
        state_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
        folder = os.open(state_dir, os.O_RDONLY)
    except OSError as error:
        # A disk that is full, or not yet mounted, may be mended by the next start.
        wrong = error.errno in (errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG)
        text = f"--state-dir {state_dir}: {error.strerror}. Mend that, or choose another."
        raise (InputError if wrong else ColdloopError)(text) from None
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ColdloopError(
                f"Another daemon is already running on {state_dir}. Stop it, or give this one "
                "another --state-dir."
            ) from None
        yield
    finally:
        os.close(folder)


def read(state_dir: Path | None, name: str, kind: type[T]) -> T | None:
    """None for a file that is missing, damaged or too new."""
    with contextlib.suppress(OSError, ValueError, RecursionError):
        if state_dir is not None:
            return msgspec.json.decode((state_dir / name).read_bytes(), type=kind)
    return None


def load(state_dir: Path) -> Saved:
    """Orders that cannot be read may have been a pause, so they are set aside for one."""
    path = state_dir / FILE_NAME
    found = read(state_dir, FILE_NAME, Saved)
    if found is None and os.path.lexists(path):
        with contextlib.suppress(OSError):
            # A link, so that no crash can leave the folder with no orders, and so unpaused.
            path.with_name(f"{FILE_NAME}.damaged-{int(time.time())}").hardlink_to(path)
        return Saved(paused=True, lost=True)
    return msgspec.structs.replace(found or Saved(), format=2)


class Store:
    """Writes files off the event loop, and goes on trying, under an alarm, until it has."""

    def __init__(self, state_dir: Path | None) -> None:
        self.folder = state_dir
        self._latest: dict[str, msgspec.Struct] = {}
        self._unsaved: dict[str, msgspec.Struct] = {}
        self._problems: dict[str, str] = {}
        self._tried = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def put(self, name: str, content: msgspec.Struct) -> None:
        """`content` must not be changed afterwards."""
        if self.folder is not None:
            self._latest[name] = self._unsaved[name] = content
            self._tried.clear()
            if self._task is None or self._task.done():
                self._task = asyncio.create_task(self._work(self.folder))

    def put_again(self) -> None:
        for name, content in self._latest.items():
            self.put(name, content)

    async def problem(self, name: str) -> str:
        """Why that file is not saved, after a bounded wait for it. Empty if it is."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_S):
                while name in self._unsaved and not self._tried.is_set():
                    await self._tried.wait()
        return self._problems.get(name, "the disk is slow") if name in self._unsaved else ""

    def alarms(self) -> list[Alarm]:
        # A disk that only lacks room for the others has the journal's alarm.
        if problem := self._problems.get(FILE_NAME):
            text = f"Orders cannot be saved: {problem}. A restart would undo the latest."
            return [Alarm(AlarmCode.STATE, text)]
        return []

    async def close(self) -> None:
        if self._task is not None:
            self._tried.clear()
            for name in list(self._unsaved):
                if await self.problem(name):
                    break
            self._task.cancel()

    async def _work(self, folder: Path) -> None:
        while self._unsaved:
            batch = dict(self._unsaved)
            self._problems = await asyncio.to_thread(_write, folder, batch)
            for name, content in batch.items():
                if name not in self._problems and self._unsaved[name] is content:
                    del self._unsaved[name]
            if all(batch.get(name) is content for name, content in self._unsaved.items()):
                self._tried.set()
                await asyncio.sleep(_RETRY_S if self._unsaved else 0)


def _write(folder: Path, files: dict[str, msgspec.Struct]) -> dict[str, str]:
    problems = {}
    for name, content in files.items():
        data = msgspec.json.format(msgspec.json.encode(content)) + b"\n"
        try:
            durable.write(folder / name, data, keep_room=name != CONFIG_FILE)
        except OSError as error:
            problems[name] = (error.strerror or str(error)).lower()
    return problems

"""The state folder: its lock, and the operator's choices that outlive a restart."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from coldloop.errors import ColdloopError, InputError

FILE_NAME = "state.json"


class Saved(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format: Literal[1] = 1
    paused: bool = False
    #: The controller that an operator swapped in.
    swapped: str | None = None
    #: `loop.controller` and `--controller` at the time. A new choice in either outranks the swap.
    configured: str | None = None
    flagged: str | None = None
    locked_out: str | None = None

    def standing_swap(self, configured: str | None, flagged: str | None) -> str | None:
        unchanged = configured == self.configured and flagged in (None, self.flagged)
        return self.swapped if unchanged else None


@contextlib.contextmanager
def claim(state_dir: Path) -> Iterator[None]:
    """Makes the folder, and holds it against any other daemon. The kernel frees it if we die."""
    try:
        state_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
        folder = os.open(state_dir, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"--state-dir {state_dir}: {error.strerror}. Choose another.") from None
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


def load(state_dir: Path) -> Saved:
    path = state_dir / FILE_NAME
    try:
        return Saved.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return Saved()
    except (OSError, ValidationError):
        raise InputError(
            f"{path} is unreadable, or comes from a newer Coldloop. It says whether control was "
            "paused, so look at it before you remove it."
        ) from None


def save(state_dir: Path, saved: Saved) -> None:
    """All or nothing, even across a power cut. It blocks, so call it off the event loop."""
    fresh = state_dir / f"{FILE_NAME}.new"
    with fresh.open("w") as file:
        file.write(saved.model_dump_json(indent=2) + "\n")
        file.flush()
        os.fsync(file.fileno())
    fresh.replace(state_dir / FILE_NAME)

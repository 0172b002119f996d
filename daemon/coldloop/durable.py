"""Files that must outlast a power cut, and a full disk."""

import contextlib
import os
from pathlib import Path


def write(path: Path, data: bytes, *, keep_room: bool = False) -> None:
    """All or nothing. It blocks, so call it off the event loop.

    With `keep_room`, a spare copy stays beside the file. The next write goes into the spare's
    blocks, and so needs none from the disk.
    """
    spare, replaced = (path.with_name(f"{path.name}.{end}") for end in ("new", "old"))
    _overwrite(spare, data)
    if keep_room:
        with contextlib.suppress(OSError):
            replaced.unlink(missing_ok=True)
            replaced.hardlink_to(path)
    spare.replace(path)
    if keep_room:
        with contextlib.suppress(OSError):
            replaced.replace(spare) if replaced.exists() else _overwrite(spare, data)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _overwrite(path: Path, data: bytes) -> None:
    if path.exists() and path.stat().st_nlink > 1:
        path.unlink()  # Its blocks are also a copy that somebody keeps.
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())

"""How commands and the page reach a running daemon: one line of JSON each way, on a Unix socket."""

import contextlib
import json
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from coldloop.errors import ColdloopError

SOCKET_NAME = "admin.sock"
_LONGEST_ADDRESS = 100


@contextlib.contextmanager
def address(state_dir: Path) -> Iterator[str]:
    """A socket's path has a small length limit, so a deep folder goes by its descriptor."""
    path = state_dir / SOCKET_NAME
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield str(path)
        return
    folder = os.open(state_dir, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET_NAME}"
    finally:
        os.close(folder)


def ask(state_dir: Path, request: dict[str, Any], timeout_s: float | None = 10.0) -> dict[str, Any]:
    """Returns the daemon's reply, which has `ok` and `message`."""
    try:
        with socket.socket(socket.AF_UNIX) as connection, address(Path(state_dir)) as path:
            connection.settimeout(timeout_s)
            connection.connect(path)
            connection.sendall(json.dumps(request).encode() + b"\n")
            with connection.makefile("rb") as replies:
                reply: dict[str, Any] = json.loads(replies.readline())
    except (FileNotFoundError, ConnectionRefusedError, NotADirectoryError):
        raise ColdloopError(
            f"No daemon is running on {state_dir}. Start one, or give its --state-dir."
        ) from None
    except PermissionError:
        raise ColdloopError(
            f"{state_dir / SOCKET_NAME} is only for the service's user and group. Join that group."
        ) from None
    except (OSError, ValueError):
        raise ColdloopError(f"The daemon on {state_dir} did not answer.") from None
    return reply

"""How commands and the page reach a running daemon: one line of JSON each way, on a Unix socket."""

import base64
import contextlib
import hashlib
import json
import os
import pickle
import socket
import struct
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coldloop.errors import ColdloopError

if TYPE_CHECKING:
    from coldloop.control.record import TickRecord

SOCKET_NAME = "admin.sock"
_LONGEST_ADDRESS = 100


class Action(StrEnum):
    PAUSE = "pause"
    RESUME = "resume"
    SWAP = "swap"
    MODE = "mode"
    OVERRIDE = "override"
    EXPECT = "expect"
    CANCEL = "cancel"
    ACK = "ack"
    SHELVE = "shelve"
    UNSHELVE = "unshelve"
    HANDOVER = "handover"
    # Questions, which change nothing.
    STATUS = "status"
    ALARMS = "alarms"
    ORDERS = "orders"
    # The rest are for this machine alone.
    SHADOW = "shadow"
    RELOAD = "reload"
    CONTROLLERS = "controllers"
    LIVE = "live"
    #: A channel reports an order that it refused itself.
    REFUSED = "refused"


#: What MQTT and HTTP may pass on.
ACTIONS = tuple(Action)[: tuple(Action).index(Action.SHADOW)]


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


def spare_address(state_dir: Path) -> str:
    """In Linux's abstract namespace, for while the folder cannot hold a socket. No file guards
    it, so each end looks at who the other is."""
    return f"\0coldloop-{hashlib.sha256(os.fsencode(state_dir.resolve())).hexdigest()[:32]}"


def peer(connection: socket.socket) -> int | None:
    """The user at the other end, where the system tells."""
    if not hasattr(socket, "SO_PEERCRED"):
        return None
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int(struct.unpack("3I", credentials)[1])


def ask(state_dir: Path, request: dict[str, Any], timeout_s: float | None = 10.0) -> dict[str, Any]:
    """Returns the daemon's reply, which has `ok` and `message`."""
    return _ask(Path(state_dir), request, timeout_s)[0]


def live(state_dir: Path, timeout_s: float) -> tuple[dict[str, Any], "TickRecord | None"]:
    """The status with every alarm, and the latest tick, from the daemon's memory."""
    reply, user = _ask(Path(state_dir), {"action": Action.LIVE}, timeout_s)
    # Reading a pickle runs its sender's code.
    if user not in (os.geteuid(), None) or not reply["ok"]:
        raise ColdloopError(f"The daemon on {state_dir} shows its ticks only to its own user.")
    return reply["status"], pickle.loads(base64.b64decode(reply["record"]))


def _ask(
    state_dir: Path, request: dict[str, Any], timeout_s: float | None
) -> tuple[dict[str, Any], int | None]:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout_s)
            _connect(connection, state_dir)
            connection.sendall(json.dumps(request).encode() + b"\n")
            with connection.makefile("rb") as replies:
                return json.loads(replies.readline()), peer(connection)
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


def _connect(connection: socket.socket, state_dir: Path) -> None:
    try:
        with address(state_dir) as path:
            connection.connect(path)
    except (FileNotFoundError, ConnectionRefusedError):
        connection.connect(spare_address(state_dir))
        if (user := peer(connection)) not in (0, os.geteuid()) and user != state_dir.stat().st_uid:
            raise

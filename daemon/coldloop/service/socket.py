"""The admin socket, which only the daemon's user and group can open."""

import asyncio
import contextlib
import json
import socket
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

from coldloop import admin
from coldloop.errors import InputError

MAX_REQUEST_BYTES = 4096
MAX_CLIENTS = 64
_READ_S = 5.0

Handler = Callable[[dict[str, Any], str], Awaitable[dict[str, Any]]]


@contextlib.asynccontextmanager
async def serve(state_dir: Path, handle: Handler) -> AsyncIterator[None]:
    """The caller holds the folder's lock, so a socket that is already there is a dead one's."""
    clients: set[asyncio.StreamWriter] = set()

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients.add(writer)
        try:
            if len(clients) <= MAX_CLIENTS:
                writer.write(json.dumps(await _reply(reader, writer, handle)).encode() + b"\n")
        except (OSError, TimeoutError, asyncio.CancelledError):
            pass
        finally:
            clients.discard(writer)
            writer.close()

    path = state_dir / admin.SOCKET_NAME
    listener = socket.socket(socket.AF_UNIX)
    try:
        path.unlink(missing_ok=True)
        with admin.address(state_dir) as address:
            listener.bind(address)
        path.chmod(0o660)  # Nobody can connect before it listens.
    except OSError as error:
        listener.close()
        raise InputError(f"{path} cannot be made: {error}. Choose another --state-dir.") from None
    server = await asyncio.start_unix_server(converse, sock=listener, limit=MAX_REQUEST_BYTES)
    try:
        yield
    finally:
        server.close()
        path.unlink(missing_ok=True)


async def _reply(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, handle: Handler
) -> dict[str, Any]:
    try:
        request = json.loads(await asyncio.wait_for(reader.readline(), _READ_S))
    except (ValueError, RecursionError):
        request = None
    if not isinstance(request, dict):
        return {"ok": False, "message": f"Send a JSON object of at most {MAX_REQUEST_BYTES} bytes."}
    who = _peer(writer.get_extra_info("socket"))
    return await handle(request, f"{who}, through {request['by']}" if "by" in request else who)


def _peer(connection: socket.socket) -> str:
    if not hasattr(socket, "SO_PEERCRED"):
        return "An operator"
    _, user, _ = struct.unpack(
        "3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    )
    return f"User {user}"

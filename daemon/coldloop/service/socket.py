"""The admin socket, which only the daemon's user and group can open."""

import asyncio
import contextlib
import json
import os
import pwd
import socket
from collections.abc import Awaitable, Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from coldloop import admin
from coldloop.alarms import Alarm, AlarmCode
from coldloop.codes import Channel

#: Room for an order that names every CDU of a large site.
MAX_REQUEST_BYTES = 2**18
MAX_CLIENTS = 64
_READ_S = 5.0
_LOOK_EVERY_S = 1.0

#: Takes a request, its channel, and the user whom that channel vouches for.
Handler = Callable[[dict[str, Any], str, str], Awaitable[dict[str, Any]]]


class AdminSocket:
    """The caller holds the folder's lock, so a socket that is already there is a dead one's.

    While the folder cannot hold it, the daemon's own user and root are served at a spare address.
    """

    def __init__(self, state_dir: Path, handle: Handler, remade: Callable[[], None]) -> None:
        """`remade` is called when the socket had gone, as it does with a folder that is deleted."""
        self._remade = remade
        self._state_dir, self._path, self._handle = state_dir, state_dir / admin.SOCKET_NAME, handle
        self._server: asyncio.Server | None = None
        self._spare: asyncio.Server | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._clients = 0
        self._problem = ""

    async def start(self) -> None:
        await self._listen()
        self._keeper = asyncio.create_task(self._keep())

    def alarms(self) -> list[Alarm]:
        text = f"{self._path} cannot be made: {self._problem}. Only root can give commands."
        return [Alarm(AlarmCode.STATE, text)] if self._problem else []

    def close(self) -> None:
        if self._keeper is not None:
            self._keeper.cancel()
        for server in filter(None, (self._server, self._spare)):
            server.close()
        with contextlib.suppress(OSError):
            self._path.unlink()

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_EVERY_S)
            if self._problem or not await asyncio.to_thread(os.path.exists, self._path):
                await self._listen()
                if not self._problem:
                    self._remade()

    async def _listen(self) -> None:
        if self._server is not None:
            self._server.close()
        try:
            self._server, self._problem = await self._serve(await asyncio.to_thread(self._bind)), ""
        except OSError as error:
            self._server, self._problem = None, (error.strerror or str(error)).lower()
            if self._spare is None:
                with contextlib.suppress(OSError):
                    self._spare = await self._serve(_bound(admin.spare_address(self._state_dir)))

    def _bind(self) -> socket.socket:
        self._state_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
        self._path.unlink(missing_ok=True)
        with admin.address(self._state_dir) as address:
            listener = _bound(address)
        self._path.chmod(0o660)  # Nobody can connect before it listens.
        return listener

    async def _serve(self, listener: socket.socket) -> asyncio.Server:
        return await asyncio.start_unix_server(
            self._converse, sock=listener, limit=MAX_REQUEST_BYTES
        )

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients += 1
        try:
            connection = writer.get_extra_info("socket")
            user = admin.peer(connection)
            guarded = isinstance(connection.getsockname(), str)
            if self._clients <= MAX_CLIENTS and (guarded or user in (0, os.geteuid())):
                writer.write(json.dumps(await self._reply(reader, user)).encode() + b"\n")
        except (OSError, TimeoutError, asyncio.CancelledError):
            pass
        finally:
            self._clients -= 1
            writer.close()

    async def _reply(self, reader: asyncio.StreamReader, user: int | None) -> dict[str, Any]:
        try:
            async with asyncio.timeout(_READ_S):
                request = json.loads(await reader.readline())
        except (ValueError, RecursionError):
            request = None
        if not isinstance(request, dict):
            message = f"Send a JSON object of at most {MAX_REQUEST_BYTES:,} bytes."
            return {"ok": False, "invalid": True, "message": message}
        # The page runs as the daemon's own user, and has checked a token.
        if request.get("channel") == Channel.PAGE and user in (os.geteuid(), None):
            return await self._handle(request, Channel.PAGE, "")
        return await self._handle(request, Channel.CLI, await asyncio.to_thread(_login, user))


def _bound(address: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(address)
    except OSError:
        listener.close()
        raise
    return listener


@lru_cache(maxsize=256)
def _login(user: int | None) -> str:
    """It may ask a directory server, so call it off the event loop."""
    try:
        return "" if user is None else pwd.getpwuid(user).pw_name
    except KeyError:
        return f"user {user}"

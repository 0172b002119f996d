"""Keeps room for whoever asks next: when the server is full, the longest silent client goes."""

import asyncio
from typing import Any, ClassVar

from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 200


class Connection(H11Protocol):
    #: The one that was heard from longest ago comes first.
    _open: ClassVar[dict["Connection", asyncio.Transport]] = {}

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if len(self._open) >= MAX_CONNECTIONS:
            self._open.pop(next(iter(self._open))).abort()
        self._open[self] = transport

    def data_received(self, data: bytes) -> None:
        if self in self._open:
            self._open[self] = self._open.pop(self)
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._open.pop(self, None)
        super().connection_lost(exc)

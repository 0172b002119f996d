"""The daemon's side of the page: it keeps the page's process running, and never waits for it."""

import asyncio
import math
import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path

from coldloop.child import Child, Gone
from coldloop.codes import EventKind
from coldloop.config.model import ModelSettings
from coldloop.config.settings import Settings
from coldloop.config.web import WebSettings
from coldloop.signals import EventSink

_FIRST_WAIT_S = 0.5
_LONGEST_WAIT_S = 60.0


@dataclass(frozen=True)
class Setup:
    """All that the page's process is told of the config."""

    web: WebSettings
    model: ModelSettings
    timezone: str | None
    state_dir: Path
    port: int


def listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family)


class Page:
    """`event(kind, text, facts)` is told where the page is, and what goes wrong with it."""

    def __init__(self, settings: Settings, state_dir: Path, event: EventSink) -> None:
        self._web, self._state_dir, self._event = settings.web, state_dir.absolute(), event
        self._model, self._timezone = settings.model, settings.site.timezone
        self._task: asyncio.Task[None] | None = None
        self._port = 0
        self._warned = False
        #: The URL. None while there is no page, or while its port is taken.
        self.address: str | None = None

    def start(self) -> None:
        if self._web.listen:
            self._claim()
            self._task = asyncio.create_task(self._supervise())

    async def close(self) -> None:
        self.address = None
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _claim(self) -> None:
        """Tries the port, so that the address is known before the page's process is up."""
        host, port = self._web.address
        try:
            with listener(host, self._port or port) as probe:
                self._port = probe.getsockname()[1]
        except OSError as error:
            self.address = None
            if not self._warned:
                self._event(
                    EventKind.PAGE_FAILED,
                    f"The page cannot listen on {self._web.listen}: "
                    f"{os.strerror(error.errno or 0).lower()}. Cooling goes on. "
                    "Free the port, or change web.listen.",
                    {"listen": self._web.listen},
                )
            self._warned = True
            return
        if self.address is None:
            name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
            self.address = f"http://{f'[{name}]' if ':' in name else name}:{self._port}/"
            self._event(EventKind.PAGE, f"The page is at {self.address}", {"address": self.address})
        self._warned = False

    async def _supervise(self) -> None:
        wait_s = _FIRST_WAIT_S
        while True:
            if self.address is not None:
                began_s = time.monotonic()
                ending = await self._serve()
                if time.monotonic() - began_s > _LONGEST_WAIT_S:
                    wait_s = _FIRST_WAIT_S
                text = f"The page's process {ending}. It starts again in {wait_s:g} s."
                self._event(EventKind.PAGE_FAILED, text, {"wait_s": wait_s})
            await asyncio.sleep(wait_s)
            wait_s = min(2 * wait_s, _LONGEST_WAIT_S)
            self._claim()

    async def _serve(self) -> str:
        """Runs the process until it ends, and says how it did."""
        try:
            child = Child("coldloop.web.server")
        except OSError as error:
            return f"could not start: {error.strerror}"
        try:
            child.send(Setup(self._web, self._model, self._timezone, self._state_dir, self._port))
            while True:
                if (warning := await child.receive(math.inf)) is not None:
                    self._event(EventKind.PAGE_FAILED, warning, {})
        except Gone as gone:
            printed = child.take_output()[-300:]
            return f"{gone} ({printed})" if printed else str(gone)
        finally:
            await child.close()

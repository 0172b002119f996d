"""A real daemon, the simulator and a private broker, watched as a BMS would watch them."""

import asyncio
import contextlib
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Any

from coldloop import admin
from coldloop.commissioning.processes import Broker, start_daemon, stop_daemon
from coldloop.commissioning.simulator import Simulator
from coldloop.config.load import load
from coldloop.config.settings import Settings
from coldloop.errors import ColdloopError, InputError
from coldloop.plants.mqtt.connection import Connection, Session
from coldloop.plants.mqtt.payloads import parse_object
from coldloop.text import plain


class Missed(ColdloopError):
    """Something that should have happened did not, or not in time."""


class Rehearsal:
    def __init__(
        self,
        settings: Settings,
        broker: Broker,
        daemon: "subprocess.Popen[bytes]",
        folder: Path,
    ) -> None:
        self.settings, self.broker, self.daemon, self._folder = settings, broker, daemon, folder
        self.simulator = Simulator(settings)
        self.points, self.hall = self.simulator.points, self.simulator.hall
        #: The last that the daemon published.
        self.status: dict[str, Any] = {}

    def has_alarm(self, code: str) -> bool:
        return any(alarm["code"] == code for alarm in self.status.get("alarms", ()))

    def is_in_control(self) -> bool:
        return bool(self.status.get("in_control")) and self.hall.is_remote

    async def ask(self, **request: str) -> dict[str, Any]:
        """Through the admin socket, which needs no broker."""
        timeout_s = self.settings.plugins.start_timeout_s
        return await asyncio.to_thread(admin.ask, self._folder / "state", request, timeout_s)

    async def until(self, what: str, condition: Callable[[], bool], limit_s: float) -> float:
        """How long it took. `what` continues the sentence "No sign that …"."""
        began_s = time.monotonic()
        while not condition():
            if (status := self.daemon.poll() or 0) > 0:
                said = (self._folder / "log").read_bytes()[-600:].decode(errors="replace")
                error = InputError if status == InputError.exit_status else ColdloopError
                raise error(f"The daemon ended: {plain(said)}")
            if time.monotonic() - began_s > limit_s:
                alarms = " ".join(alarm["text"] for alarm in self.status.get("alarms", ()))
                raise Missed(plain(f"No sign within {limit_s:.0f} s that {what}. {alarms}", 400))
            await asyncio.sleep(0.02)
        return time.monotonic() - began_s

    async def watch(self) -> None:
        def receive(topic: str, payload: bytes, retained: bool) -> None:
            self.status = parse_object(payload)

        async def serve(session: Session) -> None:
            await session.subscribe([self.points.own_topic("status")])
            await asyncio.Event().wait()

        await Connection(self.points.plant, receive).keep(serve)


@contextlib.asynccontextmanager
async def rehearse(config: Path | None, overrides: Sequence[str]) -> AsyncIterator[Rehearsal]:
    """The user's config in control mode, with its broker, journal and page replaced."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="coldloop-")))
        broker = stack.enter_context(Broker())
        sets = [*overrides, *broker.overrides(), "plant.mode=control", 'web.listen=""']
        settings = load(config, sets)
        log = stack.enter_context((folder / "log").open("wb"))
        daemon = start_daemon(config, sets, folder / "state", log)
        stack.callback(stop_daemon, daemon)
        rehearsal = Rehearsal(settings, broker, daemon, folder)
        tasks = [asyncio.create_task(job) for job in (rehearsal.simulator.run(), rehearsal.watch())]
        try:
            yield rehearsal
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

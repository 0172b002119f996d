"""A real daemon, the simulator and a private broker, watched as a BMS would watch them."""

import asyncio
import contextlib
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coldloop import AlarmCode, admin
from coldloop.config.load import load
from coldloop.config.settings import Settings
from coldloop.errors import ColdloopError, InputError
from coldloop.plant import ALARMS, plain
from coldloop_plugins.mqtt.commissioning.processes import Broker, start_daemon, stop_daemon
from coldloop_plugins.mqtt.commissioning.simulator import open_simulator
from coldloop_plugins.mqtt.connection import Connection, Session
from coldloop_plugins.mqtt.payloads import parse_object


class Missed(ColdloopError):
    """Something that should have happened did not, or not in time."""


@dataclass
class Daemon:
    process: "subprocess.Popen[bytes]"
    folder: Path

    def has_alarm(self, code: str) -> bool:
        """Through its admin socket, since it may publish nothing."""
        with contextlib.suppress(ColdloopError):
            status = admin.ask(self.folder / "state", {"action": "status"}, 1.0)["status"]
            return any(alarm["code"] == code for alarm in status["alarms"])
        return False


class Rehearsal:
    def __init__(
        self,
        settings: Settings,
        broker: Broker,
        start: Callable[[], Daemon],
    ) -> None:
        self.settings, self.broker, self._start = settings, broker, start
        self.simulator = open_simulator(settings)
        self.points, self.hall = self.simulator.points, self.simulator.hall
        self.adopt(start())
        #: The last that the daemon published.
        self.status: dict[str, Any] = {}
        #: The alarm bits that it published.
        self._bits = 0

    def adopt(self, daemon: Daemon) -> None:
        self.daemon, self._folder = daemon.process, daemon.folder
        self.state_dir = daemon.folder / "state"

    @contextlib.contextmanager
    def another(self) -> Iterator[Daemon]:
        """A second daemon with the same config, which is stopped unless it is adopted."""
        other = self._start()
        try:
            yield other
        finally:
            if other.process is not self.daemon:
                stop_daemon(other.process)

    def has_alarm(self, code: str) -> bool:
        """As the BMS sees it."""
        return bool(self._bits >> ALARMS[AlarmCode(code)].bit & 1)

    def alarm_texts(self) -> str:
        return " ".join(alarm["text"] for alarm in self.status.get("alarms", ()))

    def is_in_control(self) -> bool:
        return bool(self.status.get("in_control")) and self.hall.is_remote

    async def ask(self, **request: str) -> dict[str, Any]:
        """Through the admin socket, which needs no broker."""
        timeout_s = self.settings.plugins.start_timeout_s
        return await asyncio.to_thread(admin.ask, self.state_dir, request, timeout_s)

    async def until(self, what: str, condition: Callable[[], bool], limit_s: float) -> float:
        """How long it took. `what` continues the sentence "No sign that …"."""
        began_s = time.monotonic()
        while not condition():
            if (status := self.daemon.poll() or 0) > 0:
                said = (self._folder / "log").read_bytes()[-600:].decode(errors="replace")
                error = InputError if status == InputError.exit_status else ColdloopError
                raise error(f"The daemon ended: {plain(said)}")
            if time.monotonic() - began_s > limit_s:
                alarms = self.alarm_texts()
                raise Missed(plain(f"No sign within {limit_s:.0f} s that {what}. {alarms}", 400))
            await asyncio.sleep(0.02)
        return time.monotonic() - began_s

    async def watch(self) -> None:
        def receive(topic: str, payload: bytes, retained: bool) -> None:
            if topic.endswith("/status"):
                self.status = parse_object(payload)
            else:
                self._bits = int(payload)

        async def serve(session: Session) -> None:
            await session.subscribe([self.points.own_topic(name) for name in ("status", "alarm")])
            await asyncio.Event().wait()

        await Connection(self.points.plant, receive).keep(serve)


@contextlib.asynccontextmanager
async def rehearse(config: Path | None, overrides: Sequence[str]) -> AsyncIterator[Rehearsal]:
    """The user's config in control mode, with its broker, journal and page replaced."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="coldloop-")))
        broker = stack.enter_context(Broker())
        sets = [*overrides, *broker.overrides(), "plant.mode=control", 'web.listen=""']

        def start() -> Daemon:
            own = Path(tempfile.mkdtemp(dir=folder))
            with (own / "log").open("wb") as log:
                process = start_daemon(config, sets, own / "state", log)
            stack.callback(stop_daemon, process)
            return Daemon(process, own)

        rehearsal = Rehearsal(load(config, sets), broker, start)
        tasks = [asyncio.create_task(job) for job in (rehearsal.simulator.run(), rehearsal.watch())]
        try:
            yield rehearsal
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

"""Serves the twin on a broker, as the BMS that a config describes."""

import asyncio
import contextlib
import math
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from coldloop.commissioning import dialect
from coldloop.commissioning.hall import Hall
from coldloop.config.settings import Settings
from coldloop.config.units import OWN_UNIT
from coldloop.errors import InputError
from coldloop.plants.mqtt import dsx
from coldloop.plants.mqtt.connection import Connection, Message, Session
from coldloop.plants.mqtt.payloads import parse_object
from coldloop.plants.mqtt.pointmap import PLAUSIBLE, Input, Output, PointMap

_DSX_REPEAT_S = 100.0
_LISTEN_S = 2.5


class Simulator:
    """`await run()` serves until it is cancelled, through any restart of the broker."""

    def __init__(
        self, settings: Settings, speed: float = 1.0, say: Callable[[str], None] = lambda _: None
    ) -> None:
        self.points = points = PointMap(settings)
        if points.dsx:
            dsx.check(points)
        self.hall = Hall(settings, points)
        #: Values to publish in place of the true ones, by an input's key and a topic's index.
        self.faults: dict[tuple[str, int], Any] = {}
        #: The last value written to each topic, in Coldloop's unit.
        self.written: dict[str, float] = {}
        self._speed, self._say = speed, say
        ages_s = [source.max_age_s / 3 for source in points.inputs.values()]
        self.period_s = min(1.0, settings.loop.period_s, *ages_s)
        self._carried: dict[str, list[tuple[Input, int]]] = defaultdict(list)
        for source in points.inputs.values():
            for index, topic in enumerate(source.topics):
                self._carried[topic].append((source, index))
        self._targets: dict[str, list[tuple[Output, int]]] = defaultdict(list)
        for output in points.outputs.values():
            for index, topic in enumerate(output.topics):
                self._targets[topic].append((output, index))
        self._patterns = {n: dialect.pattern(o.template) for n, o in points.outputs.items()}
        self._releases = {
            name: dialect.pattern(output.point.release)
            for name, output in points.outputs.items()
            if output.point.release is not None
        }
        system = dialect.system_points(points.plant.integration) if points.dsx else {}
        self._system = {kind: point for kind, (point, _) in system.items()}
        self._ours = {
            dsx.value_topic(self._system[kind], str(points.plant.integration)): kind
            for kind in ("HeartbeatTimestampIntegration", "Status")
            if kind in system
        }
        self._sent: dict[str, tuple[list[Any], float]] = {}
        self._beat_s = -math.inf
        self._connection = Connection(points.plant, self._receive)

    async def check_alone(self) -> None:
        """Refuses a broker on which these points are live: it may be a real plant's."""
        heard: list[str] = []

        def receive(topic: str, payload: bytes, retained: bool) -> None:
            if not retained and not heard:
                heard.append(topic)

        async with Connection(self.points.plant, receive).open() as session:
            await session.subscribe(list(self._carried))
            await session.during(asyncio.sleep(_LISTEN_S))
        if heard:
            raise InputError(
                f"Something already publishes {heard[0]} on {self.points.plant.url}. Simulated "
                "values must not mix with a plant's: add --broker for a private one."
            )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._connection.keep(self._serve))
            await self._advance()

    async def _advance(self) -> None:
        """The plant and its watchdog go on without a broker."""
        last_s, remote = time.monotonic(), False
        while True:
            await asyncio.sleep(min(self.period_s, 0.25))
            now_s = time.monotonic()
            self.hall.step((now_s - last_s) * self._speed, now_s)
            last_s = now_s
            if remote != self.hall.is_remote:
                remote = not remote
                self._say(f"The BMS follows {'Coldloop' if remote else 'its own setpoints'}.")

    async def _serve(self, session: Session) -> None:
        self._sent.clear()
        await session.subscribe([self.points.own_topic("in_control"), *self._ours, *self._targets])
        if self.points.dsx:
            await session.put_all(dialect.metadata(self.points))
        while True:
            began_s = time.monotonic()
            await session.put_all(self._messages(began_s))
            # Waiting for the broker keeps unsent values from piling up.
            await session.confirm(Message(self.points.own_topic("simulator"), "1"))
            await asyncio.sleep(began_s + self.period_s - time.monotonic())

    def _messages(self, now_s: float) -> Iterator[Message]:
        wall, is_dsx = time.time(), self.points.dsx
        true = {key: self.hall.values(each).tolist() for key, each in self.points.inputs.items()}
        for topic, carried in self._carried.items():
            values = [
                (s, self.faults.get((s.key, index), dialect.wire_value(s, true[s.key][index])))
                for s, index in carried
            ]
            if is_dsx:
                said = [value for _, value in values]
                last, sent_s = self._sent.get(topic, (None, -math.inf))
                repeat_s = min(_DSX_REPEAT_S, carried[0][0].max_age_s / 2)
                if said == last and now_s - sent_s < repeat_s:
                    continue
                self._sent[topic] = (said, now_s)
            # DSX values carry their time, so retaining them spares a newcomer a 100 s wait.
            yield Message(topic, dialect.payload(values, wall), retain=is_dsx)
        if is_dsx and now_s - self._beat_s >= dsx.BEAT_S:
            self._beat_s = now_s
            topic = dsx.value_topic(self._system["HeartbeatTimestampBms"])
            yield Message(topic, dsx.envelope(round(wall * 1000), wall))

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        now_s = time.monotonic()
        if retained:
            return
        if topic in self._targets:
            for output, index in self._targets[topic]:
                self._write(output, index, payload, now_s)
        elif self._ours.get(topic) == "HeartbeatTimestampIntegration":
            self.hall.feed(now_s)
            stamp, session = parse_object(payload).get("value"), self._connection.session
            if session and isinstance(stamp, float) and math.isfinite(stamp):
                echo = dsx.value_topic(self._system["HeartbeatEchoBms"])
                session.put(Message(echo, dsx.envelope(int(stamp), time.time())))
        elif topic in self._ours:
            if parse_object(payload).get("value") == 0:
                self.hall.revert()
        elif not self.points.dsx:
            if payload == b"0":
                self.hall.revert()
            else:
                self.hall.feed(now_s)

    def _write(self, output: Output, index: int, payload: bytes, now_s: float) -> None:
        name = output.name
        if name in self._releases and self._releases[name].fullmatch(payload):
            self.hall.remote[name][index] = np.nan
        elif match := self._patterns[name].fullmatch(payload.strip()):
            value = output.conversion.to_own(float(match[1]))
            low, high = PLAUSIBLE[OWN_UNIT[name]]
            if low <= value <= high:
                self.written[output.topics[index]] = value
                self.hall.write(name, index, value, now_s)


async def serve(
    simulator: Simulator, duration_s: float, daemon: "subprocess.Popen[bytes] | None"
) -> None:
    """Runs until the time is up, a signal comes, or the daemon ends."""
    task = asyncio.create_task(simulator.run())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    end_s = time.monotonic() + duration_s
    while (
        not task.done() and time.monotonic() < end_s and not (daemon and daemon.poll() is not None)
    ):
        await asyncio.wait([task], timeout=0.1)
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task

"""Serves the site's model on a broker, as the BMS that a config describes."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from typing import Any

import numpy as np

from coldloop import ZERO_C_K, InputError
from coldloop.plant import HEARTBEAT, POINTS, Bms, Input, Output, Settings
from coldloop_plugins.mqtt import dsx
from coldloop_plugins.mqtt.commissioning import dialect
from coldloop_plugins.mqtt.commissioning.habits import Habit
from coldloop_plugins.mqtt.connection import Connection, Message, Session
from coldloop_plugins.mqtt.payloads import parse_object
from coldloop_plugins.mqtt.pointmap import DSX_BEAT_S, TopicMap, template
from coldloop_plugins.mqtt.settings import Profile

FALSE_K = ZERO_C_K + 85.0
_DSX_REPEAT_S = 100.0
_LISTEN_S = 2.5
_BOOT_S, _POLL_S, _BACKLOG_S = 3.0, 60.0, 1200.0


class Simulator:
    """`await run()` serves until it is cancelled, through any restart of the broker."""

    def __init__(
        self,
        settings: Settings,
        speed: float = 1.0,
        say: Callable[[str], None] = lambda _: None,
        habits: Collection[Habit] = (),
    ) -> None:
        self.points = points = TopicMap(settings)
        if points.dsx:
            dsx.check(points)
        self.hall, self.habits = Bms(points), set(habits)
        #: Values to publish in place of the true ones, by an input's key and a place's index:
        #: for as long as they are here, and for one sample.
        self.faults: dict[tuple[str, int], Any] = {}
        self.once: dict[tuple[str, int], Any] = {}
        #: The gateway has died, though its connection stands.
        self.silent = False
        #: The last value written to each topic, in Coldloop's unit.
        self.written: dict[str, float] = {}
        self._speed, self._say = speed, say
        ages_s = [source.max_age_s / 3 for source in points.inputs.values()]
        self.period_s = min(1.0, settings.loop.period_s, *ages_s)
        self._carried: dict[str, list[tuple[Input, int]]] = defaultdict(list)
        for source in points.inputs.values():
            for index, topic in enumerate(source.places.at):
                self._carried[topic].append((source, index))
        self._targets: dict[str, list[tuple[Output, int]]] = defaultdict(list)
        for output in points.outputs.values():
            for index, topic in enumerate(output.places.at):
                self._targets[topic].append((output, index))
        self._cdus = {points.cdu_topic(cdu): cdu for cdu in range(points.site.n_cdus)}
        system = dialect.system_points(points.plant.integration) if points.dsx else {}
        self._system = {kind: point for kind, (point, _) in system.items()}
        self._ours = {
            dsx.value_topic(self._system[kind], str(points.plant.integration)): kind
            for kind in ("HeartbeatTimestampIntegration", "Status")
            if kind in system
        }
        self._sent: dict[str, tuple[list[Any], float]] = {}
        self._beat_s = self._booted_s = self._spiked_s = -math.inf
        self._connection = Connection(points.plant, self._receive)

    async def check_alone(self) -> None:
        """Refuses a broker on which these points are live: it may be a real plant's."""
        heard: list[str] = []

        def receive(topic: str, payload: bytes, retained: bool) -> None:
            if not retained and not heard:
                heard.append(topic)

        async with Connection(self.points.plant, receive).open() as session:
            await session.subscribe(self._published())
            await session.during(asyncio.sleep(_LISTEN_S))
        if heard:
            raise InputError(
                f"Something already publishes {heard[0]} on {self.points.plant.url}. Simulated "
                "values must not mix with a plant's: add --broker for a private one."
            )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._connection.keep(self._serve))
            await self.hall.run(self._speed, self._say)

    async def _serve(self, session: Session) -> None:
        self._sent.clear()
        self._booted_s = self._spiked_s = time.monotonic()
        await session.subscribe(self._listened_to())
        if self.points.dsx:
            await session.put_all(dialect.metadata(self.points))
        while True:
            began_s = time.monotonic()
            await session.put_all(() if self.silent else self._messages(began_s, time.time()))
            # Waiting for the broker keeps unsent values from piling up.
            await session.confirm(Message(self.points.own_topic("simulator"), "1"))
            await asyncio.sleep(began_s + self.period_s - time.monotonic())

    def _signs(self) -> list[str]:
        return [self.points.own_topic("in_control"), self.points.own_topic("cdu/#")]

    def _listened_to(self) -> list[str]:
        return [*self._signs(), *self._ours, *self._targets]

    def _published(self) -> list[str]:
        return list(self._carried)

    def _all_said(self, now_s: float) -> dict[str, list[Any]]:
        inputs = self.points.inputs
        if Habit.SPIKES in self.habits and now_s - self._spiked_s >= _POLL_S:
            branch, self._spiked_s = inputs["read.branch_temperature"], now_s
            self.once[branch.key, 0] = dialect.wire_value(branch, FALSE_K)
        said = {key: self._said(source, now_s) for key, source in inputs.items()}
        for (key, index), value in (self.faults | self.once).items():
            said[key][index] = value
        self.once.clear()
        return said

    def _messages(self, now_s: float, wall: float) -> Iterator[Message]:
        said = self._all_said(now_s)
        for topic, carried in self._carried.items():
            values = [said[source.key][index] for source, index in carried]
            on_change, repeat_s = self._rhythm(carried[0][0])
            last, sent_s = self._sent.get(topic, (None, -math.inf))
            if now_s - sent_s >= repeat_s or (on_change and values != last):
                self._sent[topic] = (values, now_s)
                # Retaining a quiet value spares a newcomer the wait for its next change.
                retain = on_change and self.points.plant.retain
                parts = [(*place, value) for place, value in zip(carried, values, strict=True)]
                yield from self._publish(topic, parts, wall, retain)
        if self.points.dsx and now_s - self._beat_s >= DSX_BEAT_S:
            self._beat_s = now_s
            topic = dsx.value_topic(self._system["HeartbeatTimestampBms"])
            yield Message(topic, dsx.envelope(round(wall * 1000), wall))

    def _said(self, source: Input, now_s: float) -> list[Any]:
        values = [dialect.wire_value(source, each) for each in self.hall.values(source).tolist()]
        if source.quantity.unit is None:
            return values
        booting = Habit.BOOT_ZEROS in self.habits and now_s - self._booted_s < _BOOT_S
        if source.key.endswith(".readback"):
            values = [0] * len(values) if booting else values
        elif self._rhythm(source)[0] and source.unit != "1" and not self.points.dsx:
            values = [round(value, 1) for value in values]
        if Habit.STATUS_TEXT in self.habits:
            unit = source.unit.replace("deg", "°").strip("1")
            return [f"{value} {unit} {{ok}}" for value in values]
        return values

    def _rhythm(self, source: Input) -> tuple[bool, float]:
        """Whether it is sent when it changes, and how often otherwise."""
        if self.points.dsx:
            return True, min(_DSX_REPEAT_S, source.max_age_s / 2)
        if Habit.SLOW_READBACK in self.habits and source.key.endswith(".readback"):
            return False, _POLL_S
        vouched = source.on_change and HEARTBEAT in self.points.inputs
        on_change = (vouched or Habit.ON_CHANGE in self.habits) and not source.is_heartbeat
        return on_change, math.inf if on_change else 0.0

    def _publish(
        self, topic: str, parts: list[dialect.Said], wall: float, retain: bool
    ) -> Iterator[Message]:
        for values in [[part] for part in parts] if Habit.SPLIT in self.habits else [parts]:
            yield Message(topic, dialect.payload(values, self._stamp(wall)), retain)
        source, index, _ = parts[0]
        if Habit.BACKLOG in self.habits and source.point.timestamp_field:
            old = dialect.wire_value(source, source.plausible[0])
            yield Message(
                topic, dialect.payload([(source, index, old)], self._stamp(wall - _BACKLOG_S))
            )

    def _stamp(self, wall: float) -> int | str:
        if Habit.LOCAL_TIME in self.habits:
            moment = datetime.fromtimestamp(wall, self.points.settings.site.zone)
            return moment.replace(tzinfo=None).isoformat(timespec="milliseconds")
        return round(wall * (1e9 if Habit.NANOSECONDS in self.habits else 1e3))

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
        elif topic in self._cdus:
            if payload == b"0":
                self.hall.revert(self._cdus[topic])
        elif not self.points.dsx:
            if payload == b"0":
                self.hall.revert()
            else:
                self.hall.feed(now_s)

    def _write(self, output: Output, index: int, payload: bytes, now_s: float) -> None:
        release, names = output.point.release, output.places.names[index]
        if release is not None and dialect.pattern(release, names).fullmatch(payload):
            self.hall.remote[output.name][index] = np.nan
        elif match := dialect.pattern(template(output), names).fullmatch(payload.strip()):
            self.take(output, index, float(match[1]), now_s)

    def take(self, output: Output, index: int, raw: float, now_s: float) -> None:
        """As a device would, it ignores what makes no sense, and what is off its step."""
        value = output.to_own(float(np.trunc(raw)) if Habit.TRUNCATE in self.habits else raw)
        low, high = POINTS[output.name].quantity.plausible
        steps = (value - output.conversion.offset) / output.step if output.step else 0.0
        if low <= value <= high and abs(steps - round(steps)) < 0.01:
            self.written[output.places.at[index]] = value
            self.hall.write(output.name, index, value, now_s)


def open_simulator(settings: Settings, *arguments: Any) -> Simulator:
    """The one that speaks the config's profile."""
    if getattr(settings.plant, "profile", None) is Profile.SPARKPLUG:
        from coldloop_plugins.mqtt.commissioning.edge import EdgeSimulator

        return EdgeSimulator(settings, *arguments)
    return Simulator(settings, *arguments)

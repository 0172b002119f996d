"""The MQTT plant: how it stands with the broker, and what it publishes after each tick.

A tick only touches memory. One task does all the publishing, always for the newest tick.
"""

import asyncio
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from coldloop import Alarm, AlarmCode, Bools, ColdloopError
from coldloop.plant import (
    Contact,
    Custody,
    EventKind,
    Link,
    LivePlant,
    Settings,
    TickRecord,
    Write,
    some,
)
from coldloop_plugins.mqtt.commands import Commands
from coldloop_plugins.mqtt.connection import (
    MAX_PAYLOAD_BYTES,
    Connection,
    Message,
    Session,
    topic_advice,
)
from coldloop_plugins.mqtt.owner import Owner
from coldloop_plugins.mqtt.pointmap import TopicMap
from coldloop_plugins.mqtt.profiles import open_gateway
from coldloop_plugins.mqtt.reports import Reporter, offline

_START_WAIT_S = 2.0
_CLOSE_WAIT_S = 3.0
#: Dropped messages are an alarm for this long, and are counted in the journal this often.
_DROPS_S = 60.0
#: A pair's orders may hold a mode, an override and an answered alarm for each of 10,000 CDUs.
_MAX_ORDERS_BYTES = 8_000_000


class MqttPlant(LivePlant):
    points: TopicMap

    def __init__(self, settings: Settings, link: Link) -> None:
        super().__init__(points := TopicMap(settings), link)
        self._gateway = open_gateway(points, self.samples, self.clock)
        self._owner = Owner(points, link)
        self._commands = Commands(
            points.own_topic("command"), self, self._put, self._gateway.dropped
        )
        self._connection = Connection(points.plant, self._receive, offline(points))
        self._task: asyncio.Task[None] | None = None
        self._closing = False
        self._received = 0
        #: The CDUs that the BMS has been told are ours.
        self._announced = np.zeros(self.site.n_cdus, dtype=bool)
        self._drops, self._dropped_s = 0, -math.inf
        self._drops_told, self._drops_told_s = 0, -math.inf

    async def start(self) -> None:
        """Gives the first tick a chance of readings, but starts without a broker too."""
        self._task = asyncio.create_task(self._connection.keep(self._serve))
        end_s = time.monotonic() + _START_WAIT_S
        while time.monotonic() < end_s and not self._owner.holds:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    def contact(self, now_s: float) -> Contact:
        session, owner = self._connection.session, self._owner
        self._gateway.catch_up()
        alarms = self._drop_alarms(now_s)
        # Two daemons that throw each other off would each believe that it is alone.
        if (unsteady := self._connection.unsteady) or session is None:
            alarms.append(Alarm(AlarmCode.BROKER, unsteady or self._connection.problem))
            return Contact(custody=Custody.CUT_OFF, why="the broker is away", alarms=tuple(alarms))
        session.hold()  # A burst would slow each turn that the tick needs.
        if refused := session.refused:
            text = f"The broker refuses subscriptions to {some(refused[:4])}."
            advice = owner.advice if refused[0] == owner.topic else topic_advice(refused[0])
            alarms.append(Alarm(AlarmCode.BROKER, f"{text} {advice}."))
        contact = owner.contact()
        if owner.holder:  # The release is the other's to send now.
            self.released(self.owed)
            self._announced.fill(False)
        elif owner.holds and owner.inherits and self.record:
            owner.inherits, self.owed = False, self.owed | self.record.wanted
            self.ticked.clear()
        why = contact.why or self._gateway.objection()
        return replace(contact, why=why, alarms=(*alarms, *contact.alarms, *self._gateway.alarms()))

    def send(self, record: TickRecord) -> None:
        if self._connection.session is not None:
            self._connection.session.resume()
        super().send(record)
        owner = self._owner
        if self.points.plant.standby:
            owner.alive_s = time.monotonic() + self.watchdog_s
            waiting, owner.unfit = record.wanted & ~self.taken, ""
            if waiting.any() and not owner.holds:
                waiting, owner.unfit = self.unready(waiting, self.clock.now())
            owner.ready = int((record.wanted & ~waiting).sum())
            owner.unfit = owner.unfit or str(record.hand_back)
            owner.controller, fault = record.offer.controller, record.offer.fault
            owner.fault = fault.text[:300] if fault and record.fallback else ""

    async def ordered(self) -> None:
        """The standby is sent an order before it is answered, so that it cannot die with us."""
        if self._connection.session is not None:
            await self._owner.share_orders(self._connection.session)

    def resume(self) -> None:
        self._owner.stays_out = False

    async def handover(self) -> str:
        said = await self._owner.handover()
        self.let_go("it was handed over", to="The standby")
        self.released(self.owed)
        return said

    async def close(self) -> None:
        if self._task is None:
            return
        self._commands.close()
        if self.points.plant.standby and self._owner.holds:
            try:
                await self.handover()
            except ColdloopError:
                await asyncio.sleep(0 if self._owner.holds else 0.5)
        self.let_go("Coldloop is stopping")
        self._closing = True
        self.ticked.set()
        if self._connection.session is not None:
            await asyncio.wait([self._task], timeout=_CLOSE_WAIT_S)
        self._task.cancel()
        await asyncio.wait([self._task], timeout=_CLOSE_WAIT_S)
        self._drop_alarms(math.inf)
        if self.owed.any() and not self._owner.holder:
            text = "The broker was away, so no release was sent. The BMS's watchdog must act."
            self.event(EventKind.NOT_RELEASED, text, {})

    def _drop_alarms(self, now_s: float) -> list[Alarm]:
        dropped = self._gateway.dropped
        if (total := dropped.total()) > self._drops:
            self._drops, self._dropped_s = total, now_s
        if total > self._drops_told and now_s - self._drops_told_s >= _DROPS_S:
            self._drops_told, self._drops_told_s = total, now_s
            counts = some(f"{count:,} ({why})" for why, count in sorted(dropped.items()))
            self.event(EventKind.DROPPED, f"Messages dropped so far: {counts}.", dict(dropped))
        text = f"Messages are being dropped ({', '.join(sorted(dropped))})."
        return [Alarm(AlarmCode.DROPPED, text)] if now_s - self._dropped_s < _DROPS_S else []

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        self._received += 1
        owner = self._owner
        try:
            if topic == owner.orders_topic and len(payload) <= _MAX_ORDERS_BYTES:
                owner.hear_orders(payload)
            elif len(payload) > self._gateway.max_payload_bytes:
                self._gateway.dropped["oversized"] += 1
            elif topic == owner.topic:
                owner.hear(payload[:MAX_PAYLOAD_BYTES], retained)
            elif topic != self._commands.topic:
                self._gateway.receive(topic, payload, retained)
            elif not owner.holder:
                self._commands.receive(payload, retained)
        except Exception as error:
            self.failed(f"A message on {topic} could not be handled", error)

    def _put(self, message: Message) -> None:
        if self._connection.session is not None:
            self._connection.session.put(message)

    async def _serve(self, session: Session) -> None:
        plant, owner = self.points.plant, self._owner
        self.let_go("the broker was away")
        self.connected()
        self._gateway.connected()
        if plant.accept_commands:
            await session.subscribe([self._commands.topic], qos=1)
        ours = [owner.topic, owner.orders_topic] if plant.standby else [owner.topic]
        await session.subscribe([*ours, *self._gateway.topics])
        await session.put_all(self._gateway.requests())
        beating = asyncio.create_task(owner.serve(self._connection, session))
        try:
            await self._publish_ticks(session, beating)
            if owner.holds:
                await self._release(session)
                await session.put_all(self._gateway.beats(in_control=False, stopping=True))
                session.put(offline(self.points))
            await session.confirm(owner.farewell())
        finally:
            beating.cancel()
            self._gateway.disconnected()

    async def _publish_ticks(self, session: Session, beating: "asyncio.Task[None]") -> None:
        reporter = Reporter(self.points, self)
        while not self._closing:
            await self.ticked.wait()
            self.ticked.clear()
            if beating.done():
                beating.result()
            await session.put_all(self._gateway.requests())
            if self._may_publish() and (record := self.record):
                # Setpoints go only to a broker that has just answered. One that is frozen would
                # take them in silence, and deliver them when it wakes.
                await session.confirm(Message(self.points.own_topic("heartbeat"), str(record.tick)))
                await self._publish(session, reporter)

    def _may_publish(self) -> bool:
        """Not for a tick that was decided before the plant was ours."""
        ours = self.record and self.record.reading.custody in (Custody.COLDLOOP, Custody.SHADOW)
        return bool(ours and self._owner.holds and not self._closing)

    async def _publish(self, session: Session, reporter: Reporter) -> None:
        if self._may_publish():
            await self._release(session)
        if self._may_publish() and (writes := self.writes()) is not None:
            self._owner.writing = True
            count = Message(self.points.own_topic("in_control"), str(self.count))
            for message in (count, *self._gateway.signs_of_life(self.count)):
                session.put(message)
            await session.put_all(self._announce(self.owed & ~self._announced, ours=True))
            await session.put_all(self._messages(writes))
        if self._may_publish() and self.record:
            in_control, dropped = bool(self.taken.any()), dict(self._gateway.dropped)
            counts = {"received": self._received, "dropped": dropped}
            counts["connects"] = self._connection.connects
            beats = self._gateway.beats(in_control=in_control)
            await session.put_all([*beats, *reporter.due(self.record, in_control, counts)])

    async def _release(self, session: Session) -> None:
        """Hands back what we had written. It stays owed until the broker has it."""
        cdus, writes = self.releases()
        if not cdus.any():
            return
        await session.put_all(self._gateway.beats(in_control=bool(self.taken.any())))
        await session.put_all(self._messages(writes))
        await session.put_all(self._announce(cdus, ours=False))
        if self._owner.holds:
            last = self.points.cdu_topic(int(cdus.argmax()))
            kept = (self.owed & ~cdus).any() or self.taken.any()
            for message in () if kept else self._gateway.signs_of_life(0):
                session.put(message)
            await session.confirm(
                Message(last if kept else self.points.own_topic("in_control"), "0")
            )
            self.released(cdus)
            self._owner.writing = bool(kept)

    def _announce(self, cdus: Bools, *, ours: bool) -> Iterator[Message]:
        for cdu in np.flatnonzero(cdus).tolist():
            if self._owner.holds:
                self._announced[cdu] = ours
                yield Message(self.points.cdu_topic(cdu), str(int(ours)))

    def _messages(self, writes: Iterable[Write]) -> Iterator[Message]:
        """Each is checked as it is sent, since the plant may be lost between two of them."""
        wall = self.clock.wall(self.clock.now())
        for write in writes:
            if not self._owner.holds:
                return
            if self.is_wanted(write) and (message := self._gateway.message(write, wall)):
                yield message

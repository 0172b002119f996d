"""The MQTT plant: when Coldloop is in control, and what it publishes after each tick.

`read` and `send` only touch memory. One task does all the publishing, always for the newest tick,
so there is no queue in which a setpoint could grow old.
"""

import asyncio
import math
from itertools import chain, takewhile

import numpy as np

from coldloop.config.settings import Settings
from coldloop.control.record import TickRecord
from coldloop.errors import PlantError
from coldloop.plants.base import Link
from coldloop.plants.mqtt import lease
from coldloop.plants.mqtt.commands import Commands
from coldloop.plants.mqtt.connection import Connection, Message, Session
from coldloop.plants.mqtt.intake import Intake
from coldloop.plants.mqtt.pointmap import PointMap
from coldloop.plants.mqtt.reports import Reporter, offline
from coldloop.plants.mqtt.sensors import list_topics, measure
from coldloop.plants.mqtt.setpoints import Writer
from coldloop.signals import Alarm, Reading
from coldloop.text import some

#: `in_control` counts up to this and starts again at 1, so that it fits any register.
MAX_COUNT = 32_767
_START_WAIT_S = 2.0
_CLOSE_WAIT_S = 3.0
# After a gap, a read-back that has no maximum age gets this long to be repeated.
_READBACK_WAIT_S = 15.0
_COUNT_DROPS_EVERY_S = 60.0


class MqttPlant:
    def __init__(self, settings: Settings, link: Link) -> None:
        self._link, self._clock = link, link.clock
        self._points = points = PointMap(settings)
        self._control = points.plant.mode == "control"
        self._intake = Intake(points, link.clock)
        self._table = self._intake.table
        self._writer = Writer(points, self._table)
        self._lease = lease.Lease(points.own_topic("owner"), shadow=not self._control)
        self._commands = Commands(points.own_topic("command"), link, self._put, self._table.dropped)
        self._connection = Connection(points.plant, self._receive, offline(points))
        self._task: asyncio.Task[None] | None = None
        self._ticked, self._listened = asyncio.Event(), asyncio.Event()
        self._record: TickRecord | None = None
        self._engaged = self._closing = False
        #: The last `in_control` that was published, and when. Unless it is 0, a release is owed.
        self._count, self._count_s = 0, 0.0
        #: What was heard before this moment may have changed unseen.
        self._gap_s = -math.inf
        self._drops_told, self._drops_told_s = 0, -math.inf

    async def start(self) -> None:
        """Gives the first tick a chance of readings, but starts without a broker too."""
        self._task = asyncio.create_task(self._connection.keep(self._serve))
        try:
            await asyncio.wait_for(self._listened.wait(), _START_WAIT_S)
        except TimeoutError:
            return

    async def read(self, time_s: float) -> Reading:
        if self._task is not None and self._task.done():
            raise PlantError(f"The MQTT client failed: {self._task.exception()!r}")
        now_s = self._clock.now()
        self._table.catch_up()
        if self._connection.session is not None:
            self._connection.session.hold()  # A burst would slow each turn that the tick needs.
        alarms = self._intake.alarms(now_s) + self._link_alarms()
        self._tell_drops(now_s)
        if self._engaged and now_s - self._count_s > self._points.watchdog_s:
            self._gap_s = now_s
            self._let_go("Coldloop was silent for longer than the BMS's watchdog")
        writing = self._engaged
        if self._connection.session is None or not self._lease.held:
            self._let_go("another daemon has it" if self._lease.rival else "the broker is away")
        elif self._control and self._record and not self._record.hand_back:
            if objection := self._objection(now_s):
                self._let_go(objection)
                alarms.append(Alarm("not_ready", f"The BMS keeps the plant: {objection}."))
            elif not self._engaged:
                self._take_over(now_s)
        writing = writing and self._engaged
        in_force = self._writer.in_force(now_s, writing=writing)
        return Reading(
            **measure(self._table, self._points.site, now_s),
            in_force=in_force,
            in_control=self._engaged,
            has_bms=True,
            alarms=(*alarms, *(self._writer.alarms() if writing else ())),
        )

    def send(self, record: TickRecord) -> None:
        self._record = record
        if self._connection.session is not None:
            self._connection.session.resume()
        if record.hand_back:
            self._let_go(record.hand_back)
        self._ticked.set()

    async def close(self) -> None:
        if self._task is None:
            return
        self._let_go("Coldloop is stopping")
        self._commands.close()
        self._closing = True
        self._ticked.set()
        if self._connection.session is not None:
            await asyncio.wait([self._task], timeout=_CLOSE_WAIT_S)
        self._task.cancel()
        await asyncio.wait([self._task], timeout=_CLOSE_WAIT_S)
        self._tell_drops(math.inf)
        if self._count and not self._lease.rival:
            text = "The broker was away, so no release was sent. The BMS's watchdog must act."
            self._link.event("not_released", text, {})

    def _objection(self, now_s: float) -> str:
        """Why not to write. Once in control, a lost sensor is for the guard to handle."""
        if self._intake.dsx and (objection := self._intake.dsx.objection()):
            return objection
        if self._engaged:
            return ""
        needed = [self._table.channels["read.branch_temperature"]]
        needed += [setpoint.readback for setpoint in self._writer.setpoints if setpoint.readback]
        missing = []
        for channel in needed:
            ageless = channel.source.max_age_s == math.inf
            excused = ageless and now_s - self._gap_s > _READBACK_WAIT_S
            unheard = (channel.heard_s < self._gap_s) & (not excused)
            missing.append((channel, np.isnan(channel.known(now_s)) | unheard))
        topics = list_topics(missing)
        return topics and f"there is no good, current value on {topics}"

    def _take_over(self, now_s: float) -> None:
        self._engaged, self._count_s = True, now_s
        for setpoint in self._writer.setpoints:
            setpoint.restart()
        text = "Took control of the plant, from the setpoints that the BMS reports."
        if blind := [s.output.name for s in self._writer.setpoints if not s.readback]:
            text += f" With no read-back, {some(blind)} may jump."
        self._link.event("control_taken", text, {})

    def _let_go(self, why: str) -> None:
        if self._engaged:
            self._engaged = False
            self._link.event("control_given", f"The plant is the BMS's: {why}.", {"why": why})

    def _link_alarms(self) -> list[Alarm]:
        alarms, session = [], self._connection.session
        if session is None:
            alarms.append(Alarm("broker", self._connection.problem))
        elif session.refused:
            text = f"The broker refuses subscriptions to {some(session.refused[:4])}. Mend its ACL."
            alarms.append(Alarm("broker", text))
        if self._lease.rival:
            text = (
                f"Another Coldloop ({self._lease.rival}) already has the prefix "
                f"{self._points.plant.prefix}, so this one refuses to write. Stop one of them; "
                "this one stays out until it is restarted."
            )
            alarms.append(Alarm("rival", text))
        return alarms

    def _tell_drops(self, now_s: float) -> None:
        dropped = self._table.dropped
        if (
            dropped.total() > self._drops_told
            and now_s - self._drops_told_s >= _COUNT_DROPS_EVERY_S
        ):
            self._drops_told, self._drops_told_s = dropped.total(), now_s
            counts = some(f"{count:,} ({why})" for why, count in sorted(dropped.items()))
            self._link.event("dropped", f"Messages dropped so far: {counts}.", dict(dropped))

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        if topic == self._lease.topic:
            if self._intake.fits(payload) and (answer := self._lease.hear(payload, retained)):
                self._put(answer)
        elif topic == self._commands.topic:
            if self._intake.fits(payload) and not self._lease.rival:
                self._commands.receive(payload, retained)
        else:
            self._intake.receive(topic, payload, retained)

    def _put(self, message: Message) -> None:
        if self._connection.session is not None:
            self._connection.session.put(message)

    async def _serve(self, session: Session) -> None:
        self._lease.held, self._gap_s = False, self._clock.now()
        self._let_go("the broker was away")
        if self._intake.dsx:
            self._intake.dsx.reconnected()
        if self._points.plant.accept_commands:
            await session.subscribe([self._commands.topic], qos=1)
        await session.subscribe([self._lease.topic, *self._intake.topics])
        if not self._lease.rival:
            await session.confirm(self._lease.claim())
            await asyncio.sleep(lease.LISTEN_S)
            self._lease.held = not self._lease.rival
        self._listened.set()
        # The last tick was decided while we were cut off.
        self._ticked.clear()
        reporter = Reporter(self._points, self._link)
        while not self._closing:
            await self._ticked.wait()
            self._ticked.clear()
            if self._lease.held and self._record and not self._closing:
                # Setpoints go only to a broker that has just answered. One that is frozen would
                # take them in silence, and deliver them when it wakes.
                beat = Message(self._points.own_topic("heartbeat"), str(self._record.tick))
                await session.confirm(beat)
                await self._publish(session, self._record, reporter)
        if self._lease.held:
            await self._release(session)
            await session.confirm(offline(self._points))

    async def _publish(self, session: Session, record: TickRecord, reporter: Reporter) -> None:
        now_s = self._clock.now()
        if not self._lease.held:
            return
        if not self._engaged:
            await self._release(session)
        elif record.reading.in_control and now_s - self._count_s <= self._points.watchdog_s:
            self._count, self._count_s = self._count % MAX_COUNT + 1, now_s
            session.put(Message(self._points.own_topic("in_control"), str(self._count)))
            wall, setpoints = self._clock.wall(now_s), self._writer.setpoints
            due = [each.due(record.command, record.tripped, now_s, wall) for each in setpoints]
            await session.put_all(takewhile(lambda _: self._engaged, chain(*due)))
        counts = {
            "received": self._intake.received,
            "dropped": dict(self._table.dropped),
            "connects": self._connection.connects,
        }
        beats = self._intake.dsx.beats(self._engaged) if self._intake.dsx else []
        await session.put_all([*beats, *reporter.due(record, self._engaged, counts)])

    async def _release(self, session: Session) -> None:
        """Hands the plant back if we had written. It stays owed until the broker has it."""
        if not self._count:
            return
        wall = self._clock.wall(self._clock.now())
        releases = chain(*(setpoint.release(wall) for setpoint in self._writer.setpoints))
        if dsx := self._intake.dsx:
            releases = chain(dsx.beats(False), filter(dsx.allows, releases))
        await session.put_all(releases)
        await session.confirm(Message(self._points.own_topic("in_control"), "0"))
        self._count = 0

"""The real plant and the real pure step on a real broker, one virtual second at a time."""

import asyncio
import contextlib
import json
import time
from pathlib import Path

from coldloop import Because, Proposal, Reason
from coldloop.clock import VirtualClock
from coldloop.config.load import load
from coldloop.control.proposals import validate
from coldloop.control.record import Offer
from coldloop.control.step import observe, state_after, step
from coldloop.orders import Orders
from coldloop.plants import open_plant
from coldloop.plants.base import Link
from coldloop_plugins.mqtt.connection import BrokerError, Connection, Message
from tests.support import coldloop

SMALL = """
[site]
cdus = 1
branches = 2
[plant]
kind = "mqtt"
mode = "control"
[plant.read]
branch_temperature = { at = "t/{branch}", unit = "degC", max_age_s = 10 }
[plant.write]
supply = { at = "sp/set", unit = "degC", readback = "sp", min_interval_s = 0 }
"""
#: With this reason, only the guard stands between a proposal and the plant.
CONSTANT = (Reason(Because.CONSTANT, "supply"),)
SYNC = Message("sync", "")


def settings_from(text, *overrides):
    Path("site.toml").write_text(text)
    return load(Path("site.toml"), overrides)


class Daemon:
    """The loop's part, with a proposal in place of a controller."""

    def __init__(self, settings, clock):
        self.settings, self.clock = settings, clock
        self.rules = settings.rules
        self.events, self.requests, self.records = [], [], []
        self.proposal, self.paused, self.state, self.modes = {}, False, None, ()
        link = Link(clock, self.request, self.event, dict, lambda record: f"Tick {record.tick}.")
        self.plant = open_plant(settings, link)

    def event(self, kind, text, facts):
        self.events.append((kind, text, facts))

    async def request(self, request, who):
        self.requests.append((request, who))
        self.paused = {"pause": True, "resume": False}.get(request["action"], self.paused)
        return {"ok": True, "message": "Done."}

    async def tick(self):
        now_s = self.clock.now()
        reading = await self.plant.read(now_s)
        orders = Orders(paused=self.paused, modes=self.modes)
        sensed = observe(reading, self.state, self.rules, len(self.records), now_s, orders)
        proposal = validate(Proposal(**self.proposal, reasons=CONSTANT), self.rules.site)
        offer = Offer(controller="test", proposal=proposal)
        record = step(sensed, offer, time=self.clock.wall(now_s))
        self.state = state_after(record)
        self.records.append(record)
        self.plant.send(record)

    def is_settled(self):
        """It knows whose the plant is."""
        return self.session and (self.plant._owner.holds or self.plant._owner.holder)

    @property
    def session(self):
        return self.plant._connection.session

    @property
    def last(self):
        return self.records[-1]

    @property
    def alarms(self):
        return {alarm.code: alarm.text for alarm in self.last.reading.alarms}


class Rig:
    def __init__(self, broker, runner, *login):
        self._login = login
        self.broker, self.run, self.clock = broker, runner.run, VirtualClock()
        self.daemons, self.heard, self.raw = [], [], []
        #: Published before every tick.
        self.points = {"t/1": 30, "t/2": 31, "sp": 32}
        #: Where the BMS copies what is written to it.
        self.honours = {"sp/set": "sp"}
        self.frozen = False
        self._stack, self.bms = contextlib.AsyncExitStack(), None
        self._connect()

    def _connect(self):
        async def connect():
            plant = settings_from(SMALL, *self.broker.overrides(), *self._login).plant
            self.bms = await self._stack.enter_async_context(Connection(plant, self._hear).open())
            await self.bms.subscribe(["#"])

        self.run(connect())

    def _hear(self, topic, payload, retained):
        self.raw.append((topic, payload))
        self.heard.append((topic, payload.decode(errors="replace")))
        if topic in self.honours and payload != b"null":
            self.points[self.honours[topic]] = payload

    def start(self, *overrides, config=SMALL, settled=True):
        daemon = Daemon(settings_from(config, *self.broker.overrides(), *overrides), self.clock)
        self.daemons.append(daemon)
        self.run(daemon.plant.start())
        self.wait(lambda: daemon.is_settled() or not settled)
        return daemon

    def stop(self, daemon):
        self.daemons.remove(daemon)
        self.run(daemon.plant.close())
        self.run(self.settle())

    def close(self):
        for daemon in self.daemons:
            self.run(daemon.plant.close())
        self._hang_up()

    def _hang_up(self):
        self.bms = None
        with contextlib.suppress(BrokerError):
            self.run(self._stack.aclose())

    def stop_broker(self):
        self._hang_up()
        self.broker.stop()
        self.wait(lambda: not any(daemon.session for daemon in self.daemons))

    def start_broker(self):
        self.broker.start()
        self._connect()
        self.wait(lambda: all(daemon.is_settled() for daemon in self.daemons))

    def wait(self, condition):
        deadline_s = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline_s
            self.run(asyncio.sleep(0.005))

    def publish(self, topic, payload, retain=False, times=1):
        async def publish():
            await self.bms.put_all([Message(topic, _encoded(payload), retain)] * times)
            await self.settle()

        self.run(publish())

    def tick(self, count=1):
        async def ticks():
            for _ in range(count):
                await self.clock.sleep_until(self.clock.now() + 1)
                if self.bms and not self.frozen:
                    await self.bms.put_all(Message(t, _encoded(v)) for t, v in self.points.items())
                await self.settle()
                for daemon in self.daemons:
                    await daemon.tick()
                await self.settle()

        self.run(ticks())

    def tick_until(self, condition):
        self.wait(lambda: self.tick() or condition())

    async def settle(self, *others):
        """Returns once each side has dealt with all that the other sent: no sleeping, no luck."""
        if self.bms is None or self.frozen:
            return await asyncio.sleep(0)
        await self.bms.confirm(SYNC)
        for _ in range(3):
            for plant in [*others, *(daemon.plant for daemon in self.daemons)]:
                if session := plant._connection.session:
                    with contextlib.suppress(BrokerError):
                        await session.confirm(SYNC)
            for _ in range(10):
                await asyncio.sleep(0)
        return await self.bms.confirm(SYNC)

    def command(self, *arguments, **options):
        """Runs a command while the BMS keeps its connection alive."""
        return self.run(asyncio.to_thread(coldloop, *arguments, **options))

    def on(self, topic):
        return [payload for heard, payload in self.heard if heard == topic]

    def writes(self, topic="sp/set"):
        return [float(payload) for payload in self.on(topic) if payload != "null"]

    def retained(self):
        """What a newcomer would be given."""
        kept = {}

        def keep(topic, payload, retained):
            if retained:
                kept[topic] = payload.decode()

        async def look():
            plant = settings_from(SMALL, *self.broker.overrides()).plant
            async with Connection(plant, keep).open() as session:
                await session.subscribe(["#"])
                await session.confirm(SYNC)

        self.run(look())
        return kept


def _encoded(payload):
    if isinstance(payload, dict | list):
        return json.dumps(payload)
    return payload if isinstance(payload, bytes) else str(payload)

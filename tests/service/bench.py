"""A whole service in this process, a tick at a time, on a real plant whose readings a test sets."""

import asyncio
import contextlib
from dataclasses import replace
from typing import ClassVar

import numpy as np

from coldloop import Reading, Setpoints, parse_table
from coldloop.clock import VirtualClock
from coldloop.config.plant import PlantTable
from coldloop.config.settings import Settings
from coldloop.service.assembly import assemble
from tests.running import STATE

EPOCH = 1_800_000_000.0
SENSORS = ("branch_temperature", "branch_power", "supply_temperature", "wet_bulb", "leak")


class Table(PlantTable):
    is_real: ClassVar[bool] = True

    def sensors(self, settings):
        return frozenset(SENSORS)

    def actuators(self, settings):
        return frozenset({"supply", "dp", "tower"})

    def open(self, settings, link):
        return Plant(settings.layout, link)


class Plant:
    """Its BMS holds whatever it was last sent."""

    def __init__(self, site, link):
        self.site, self.link, self.says = site, link, {}
        self.branch_k = np.full(site.n_branches, 305.0)
        self.held = Setpoints.resting(site, 290.0)

    async def start(self):
        pass

    async def read(self, time_s):
        reading = Reading(
            branch_temperature_k=self.branch_k.copy(),
            branch_power_w=np.full(self.site.n_branches, 3e4),
            supply_temperature_k=self.held.supply_k,
            wet_bulb_k=290.0,
            leak=0.0,
            has_bms=True,
            in_force=self.held,
            readback=self.held,
        )
        return replace(reading, **self.says)

    def send(self, record):
        self.held = record.command.where(self.site, record.sent, self.held)

    async def close(self):
        pass


class Clock(VirtualClock):
    """Stands still until a test asks for ticks."""

    def __init__(self, epoch):
        super().__init__(epoch, 0.0)
        self.allowed, self.idle = asyncio.Semaphore(0), asyncio.Event()

    async def sleep_until(self, when_s):
        if self.allowed.locked():
            self.idle.set()
        await self.allowed.acquire()
        await super().sleep_until(when_s)

    def step(self, step_s):
        self._epoch += step_s


def settings(**tables):
    site = {"cdus": ["A", "B", "C"], "branches": 1} | tables.pop("site", {})
    return parse_table(Settings, {"site": site, "plant": Table(kind="bench")} | tables)


class Bench:
    def __init__(self, runner, parts, clock):
        self.run, self.parts, self.clock, self.records = runner.run, parts, clock, []
        self.plant = parts.loop.plant
        parts.loop.sinks.append(self.records.append)

    async def _ticks(self, count):
        self.clock.idle.clear()
        for _ in range(count):
            self.clock.allowed.release()
        await _in_time(self.clock.idle.wait())

    def ticks(self, count=1):
        """Returns the last of them."""
        self.run(self._ticks(count))
        return self.records[-1]

    def begin(self, action, channel="cli", **fields):
        """For an order that needs ticks. `for_` and `in_` stand for the words that Python has."""
        order = {key.rstrip("_"): value for key, value in fields.items()} | {"action": action}
        login = "ops" if channel == "cli" else ""
        return self.run(_task(self.parts.dispatcher.request(order, channel, login)))

    def finish(self, task):
        while not task.done():
            self.ticks()
            self.run(asyncio.wait([task], timeout=0.02))
        return task.result()

    def order(self, action, channel="cli", **fields):
        return self.run(_in_time(self.begin(action, channel, **fields)))

    @property
    def status(self):
        return self.parts.status.document()

    @property
    def alarms(self):
        return sorted((row.code, row.cdu) for row in self.parts.alarms.active)


async def _in_time(awaited):
    async with asyncio.timeout(60):
        return await awaited


async def _task(work):
    task = asyncio.create_task(work)
    await asyncio.sleep(0)
    return task


@contextlib.contextmanager
def bench(*, epoch=EPOCH, state_dir=STATE, reread=None, crash=False, **tables):
    """Yields after the first tick. With `crash`, the run does not end in good order."""
    with asyncio.Runner() as runner:
        clock, stack = Clock(epoch), contextlib.AsyncExitStack()
        service = assemble(settings(**tables), clock, state_dir, reread=reread)
        made = Bench(runner, runner.run(stack.enter_async_context(service)), clock)
        running = runner.run(_task(made.parts.loop.run()))
        try:
            made.ticks()
            yield made
        finally:
            made.parts.loop.stop()
            runner.run(asyncio.wait([running]))
            error = OSError() if crash else None
            runner.run(stack.__aexit__(error and OSError, error, None))
        running.result()

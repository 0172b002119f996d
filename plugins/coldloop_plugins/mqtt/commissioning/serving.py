"""`coldloop simulate`: a simulated site on its protocol, and perhaps a daemon beside it."""

import asyncio
import contextlib
import shlex
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from coldloop import InputError
from coldloop.model import warnings_for
from coldloop.plant import Bms, LiveTable, Settings
from coldloop_plugins.mqtt.commissioning.habits import Habit
from coldloop_plugins.mqtt.commissioning.processes import Broker, start_daemon, stop_daemon
from coldloop_plugins.mqtt.commissioning.simulator import open_simulator
from coldloop_plugins.mqtt.pointmap import TopicMap


class Served(NamedTuple):
    bms: Bms
    #: The `--set` values with which a daemon reaches it.
    overrides: list[str]
    run: Callable[[], Coroutine[None, None, None]]


class Run(NamedTuple):
    config: Path | None
    overrides: Sequence[str]
    state_dir: Path


def _say(text: str) -> None:
    print(text, file=sys.stderr)


@contextlib.asynccontextmanager
async def over_mqtt(
    settings: Settings, speed: float, habits: Collection[Habit], private: bool, remote: bool
) -> AsyncIterator[Served]:
    address = (plant := TopicMap(settings).plant).address
    if not (address.is_loopback or remote or private):
        raise InputError(
            f"plant.url is on {address.host}, where simulated values could reach a real plant. "
            "Add --broker for a private one, or --remote if that broker is for tests."
        )
    with contextlib.ExitStack() as stack:
        overrides = []
        if private:
            broker = stack.enter_context(Broker(address.port if address.is_loopback else 0))
            plant, overrides = broker.instead_of(plant), broker.overrides()
        settings = settings.model_copy(update={"plant": plant})
        simulator = open_simulator(settings, speed, _say, habits)
        if not private:
            await simulator.check_alone()
        _say(f"Serving a {plant.profile} BMS on {plant.url}. Ctrl-C stops it.")
        yield Served(simulator.hall, overrides, simulator.run)


@contextlib.asynccontextmanager
async def over_its_own(settings: Settings, speed: float) -> AsyncIterator[Served]:
    plant = settings.plant
    assert isinstance(plant, LiveTable)
    async with plant.simulator(bms := Bms(plant.point_map(settings))) as overrides:
        sets = shlex.join(f"--set={each}" for each in overrides)
        _say(f"Serving a {plant.kind} BMS on this machine. Ctrl-C stops it.")
        if sets:
            _say(f"To reach it, add: {sets}")
        yield Served(bms, overrides, partial(bms.run, speed, _say))


async def serve(
    site: contextlib.AbstractAsyncContextManager[Served], duration_s: float, run: Run | None
) -> int:
    """Until the time is up, a signal comes, or the daemon ends. Returns the exit status."""
    async with site as (bms, overrides, work):
        settings = bms.points.settings
        for warning in warnings_for(bms.model, settings.limits, unit=settings.web.unit):
            _say(warning)
        daemon = run and start_daemon(run.config, [*run.overrides, *overrides], run.state_dir)
        task, stop = asyncio.create_task(work()), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        end_s = time.monotonic() + duration_s
        while not (task.done() or stop.is_set() or (daemon and daemon.poll() is not None)):
            await asyncio.wait([task], timeout=0.1)
            if time.monotonic() >= end_s:
                stop.set()
        if daemon:  # While the BMS is still there to be given the plant back.
            await asyncio.to_thread(stop_daemon, daemon)
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task
    return max(daemon.returncode, 0) if daemon else 0

"""The soak's faults. Each is a context manager, in force from its entry to its exit."""

import contextlib
import itertools
import math
import random
import resource
import signal
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.rig.model_server import ModelServer
from coldloop.codes import Channel
from coldloop.control.record import TickRecord
from coldloop.journal.store import FILE_NAME
from coldloop.plants.base import Plant
from coldloop.points import SENSORS
from coldloop.service.dispatch import Dispatcher
from coldloop.signals import Reading
from coldloop.site import Site
from coldloop_plugins.mqtt.commissioning.processes import Broker

Fault = Callable[[], AbstractContextManager[object]]
#: Values in place of the true ones, by "read.NAME" and index, as the simulator takes them.
Lies = dict[tuple[str, int], Any]

#: The end of a run is left in peace, to show that everything comes back.
_CALM_SHARE = 0.15
_CALM_TICKS = 90
#: A sensor, whether all of its kind are hit, and what is reported.
_SENSOR_FAULTS = (
    ("branch_temperature", False, math.nan),
    ("branch_temperature", False, -3276.8),
    ("branch_temperature", False, 335.0),
    ("branch_temperature", True, math.nan),
    ("branch_power", True, math.inf),
    ("supply_temperature", False, 0.0),
    ("wet_bulb", True, math.nan),
)


class Schedule:
    """Each family's faults come one after another, in a seeded order. Families overlap freely."""

    def __init__(
        self, families: Mapping[str, Sequence[Fault]], ticks: int, each: int, seed: int
    ) -> None:
        self._starts: dict[int, list[tuple[str, Fault]]] = defaultdict(list)
        self._ends: dict[int, list[str]] = defaultdict(list)
        self._in_force = {family: contextlib.ExitStack() for family in families}
        self.begun = dict.fromkeys(families, 0)
        slot = (ticks - max(_CALM_SHARE * ticks, _CALM_TICKS)) / each
        for family, faults in families.items():
            dice = random.Random(f"{seed} {family}")
            deck = itertools.cycle(dice.sample(faults, len(faults)))
            for number in range(each):
                start = int(slot * (number + dice.uniform(0.1, 0.6)))
                self._starts[start].append((family, next(deck)))
                self._ends[start + 1 + int(slot * dice.uniform(0.05, 0.3))].append(family)

    def __call__(self, record: TickRecord) -> None:
        for family in self._ends.pop(record.tick, ()):
            self._in_force[family].close()
        for family, fault in self._starts.pop(record.tick, ()):
            self._in_force[family].enter_context(fault())
            self.begun[family] += 1

    def close(self) -> None:
        for stack in self._in_force.values():
            stack.close()


def plugin_faults(orders: Path, dispatcher: Dispatcher) -> list[Fault]:
    @contextmanager
    def fault(kind: str) -> Iterator[None]:
        (orders / kind).touch()
        yield
        (orders / kind).unlink(missing_ok=True)
        dispatcher.request_soon(
            {"action": "resume"}, Channel.CLI
        )  # As an operator would, after a lock-out.

    kinds = ("wild", "raise", "nan", "crash", "hang", "flood", "memory")
    return [partial(fault, kind) for kind in kinds]


def sensor_faults(lies: Lies, site: Site, seed: int) -> list[Fault]:
    dice = random.Random(seed)
    sizes = {"supply_temperature": site.n_cdus, "wet_bulb": 1}

    @contextmanager
    def fault(name: str, all_of_them: bool, value: float) -> Iterator[None]:
        indices = range(sizes.get(name, site.n_branches))
        hit = indices if all_of_them else [dice.choice(indices)]
        lies.update({(f"read.{name}", index): value for index in hit})
        yield
        lies.clear()

    return [partial(fault, *each) for each in _SENSOR_FAULTS]


class LyingPlant:
    """Gives a simulated plant the faulty sensors that the MQTT simulator has by itself."""

    def __init__(self, plant: Plant) -> None:
        self.start, self.send, self.close = plant.start, plant.send, plant.close
        self._read = plant.read
        self.lies: Lies = {}

    async def read(self, time_s: float) -> Reading:
        reading = await self._read(time_s)
        changed: dict[str, Any] = {}
        for (key, index), value in self.lies.items():
            field = SENSORS[key.removeprefix("read.")].field
            true = getattr(reading, field)
            if np.ndim(true):
                changed.setdefault(field, true.copy())[index] = value
            else:
                changed[field] = value
        return replace(reading, **changed)


def llm_faults(server: ModelServer) -> list[Fault]:
    @contextmanager
    def fault(kind: str) -> Iterator[None]:
        server.fault = kind
        yield
        server.fault = ""

    return [partial(fault, kind) for kind in ("error", "nonsense", "hang", "hang up")]


@contextmanager
def _file_limit(limit: int) -> Iterator[None]:
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def disk_faults(state_dir: Path) -> list[Fault]:
    """Every write of this process fails; or the journal is locked, so that its writes hang."""

    @contextmanager
    def stalled() -> Iterator[None]:
        with contextlib.closing(sqlite3.connect(state_dir / FILE_NAME, timeout=30)) as database:
            database.execute("BEGIN IMMEDIATE")
            yield

    return [partial(_file_limit, 0), stalled]


def broker_faults(broker: Broker) -> list[Fault]:
    @contextmanager
    def killed() -> Iterator[None]:
        broker.stop()
        yield
        with _file_limit(resource.getrlimit(resource.RLIMIT_FSIZE)[1]):
            broker.start()

    @contextmanager
    def frozen() -> Iterator[None]:
        assert broker.process is not None
        broker.process.send_signal(signal.SIGSTOP)
        yield
        broker.process.send_signal(signal.SIGCONT)

    return [killed, frozen]


def operator_faults(dispatcher: Dispatcher) -> list[Fault]:
    @contextmanager
    def fault(order: dict[str, Any], undo: dict[str, Any]) -> Iterator[None]:
        dispatcher.request_soon(order, Channel.CLI)
        yield
        dispatcher.request_soon(undo, Channel.CLI)

    return [
        partial(fault, {"action": "pause"}, {"action": "resume"}),
        partial(fault, {"action": "shadow", "controller": "fixed"}, {"action": "shadow"}),
    ]

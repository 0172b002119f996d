"""All that real plants have in common. A protocol adds only the moving of samples and writes."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any, Generic, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from coldloop.alarms import Alarm, AlarmCode
from coldloop.codes import Custody, EventKind
from coldloop.config.plant import PlantTable
from coldloop.config.points import LiveReadMap, ReadPoint, WriteMap, WritePoint
from coldloop.config.settings import Settings
from coldloop.config.table import Positive
from coldloop.control.custody import having
from coldloop.control.measuring import Meter
from coldloop.control.record import TickRecord
from coldloop.control.takeover import unready
from coldloop.control.writing import Write, Writer, on_places
from coldloop.errors import InputError
from coldloop.plants.base import Link
from coldloop.plants.bms import Bms
from coldloop.plants.pointmap import PointMap
from coldloop.signals import Reading
from coldloop.site import Bools
from coldloop.text import plain, some

#: A count that feeds a watchdog goes up to this and starts again at 1, to fit any register.
MAX_COUNT = 32_767
_FAILURE_S = 60.0
_ANOTHERS = (Custody.RIVAL, Custody.STANDBY)

R = TypeVar("R", bound=ReadPoint)
W = TypeVar("W", bound=WritePoint[Any])


class LiveTable(PlantTable, Generic[R, W]):
    """The `[plant]` table of a real plant, whose points are read as R and written as W."""

    mode: Literal["shadow", "control"] = "shadow"
    #: How long the BMS waits for a sign of life before it takes the plant back.
    watchdog_s: Positive | None = None
    read: LiveReadMap[R] = Field(default={})  # type: ignore[arg-type]
    write: WriteMap[W] = Field(default={})  # type: ignore[arg-type]

    @model_validator(mode="after")
    def _has_something_to_write(self) -> Self:
        if not self.is_shadow and not self.write.mapped():
            raise ValueError('has mode = "control" and nothing to write. Add [plant.write].')
        return self

    @property
    def is_shadow(self) -> bool:
        return self.mode == "shadow"

    @property
    def label(self) -> str:
        return f"{self.kind}, in {self.mode} mode"

    def sensors(self, settings: Settings) -> frozenset[str]:
        return self.read.names()

    def actuators(self, settings: Settings) -> frozenset[str]:
        return self.write.names()

    def point_map(self, settings: Settings) -> PointMap:
        return PointMap(settings, self.read.mapped(), self.write.mapped())

    def simulator(self, bms: Bms) -> AbstractAsyncContextManager[list[str]]:
        """For `coldloop simulate`: serves a BMS on loopback, and gives the `--set` values that
        turn a daemon away from the real plant, to that."""
        raise InputError(f'plant.kind = "{self.kind}" has no simulator. Use `coldloop evaluate`.')


@dataclass(frozen=True, kw_only=True)
class Contact:
    """How a protocol stands with its plant."""

    #: Why nothing can be written, such as `Custody.CUT_OFF`; with `why` as words for that.
    custody: Custody = Custody.COLDLOOP
    #: Without a custody, it is the plant's own objection to being written.
    why: str = ""
    #: The CDUs that cannot be reached, while others can.
    unreachable: Bools | None = None
    alarms: tuple[Alarm, ...] = ()


class LivePlant:
    """A subclass connects in `start`, fills `samples`, and answers `contact`.

    Its task waits for `ticked`, and then sends `releases()` and `writes()`, which are always the
    newest tick's, so that there is no queue in which a setpoint could grow old.
    """

    def __init__(self, points: PointMap, link: Link) -> None:
        table = points.settings.plant
        assert isinstance(table, LiveTable)
        self.points, self.link, self.clock, self.site = points, link, link.clock, points.site
        self.watchdog_s, self._shadow = points.watchdog_s, table.is_shadow
        self._meter = Meter(self.site, self.points.inputs)
        self._writer = Writer(self.site, self.points.outputs, self._meter)
        self.samples = self._meter.samples
        self.ticked = asyncio.Event()
        self.record: TickRecord | None = None
        #: The CDUs that we have; and those that we have written to, and not yet released.
        self.taken, self.owed = np.zeros((2, self.site.n_cdus), dtype=bool)
        #: Goes up with each `writes()`, for the BMS's watchdog.
        self.count, self._count_s = 0, 0.0
        self._gap_s = -math.inf
        self._failure: tuple[str, float] = ("", -math.inf)

    async def start(self) -> None:
        raise NotImplementedError

    async def close(self) -> None:
        raise NotImplementedError

    def contact(self, now_s: float) -> Contact:
        """Asked as each tick begins. It must only touch memory."""
        raise NotImplementedError

    async def read(self, time_s: float) -> Reading:
        now_s, record = self.clock.now(), self.record
        contact = self.contact(now_s)
        measured = self._meter.measure(now_s, having(record.left if record else (), Custody.OUT))
        alarms = list(contact.alarms)
        if now_s < self._failure[1]:
            alarms.append(Alarm(AlarmCode.INTERNAL, self._failure[0]))
        if contact.custody is not Custody.CUT_OFF:
            alarms += self._meter.alarms(now_s)
        if self.taken.any() and now_s - self._count_s > self.watchdog_s:
            self._gap_s = now_s
            self.let_go("Coldloop was silent for longer than the BMS's watchdog")
        if contact.custody or contact.why:
            to = "Another daemon" if contact.custody in _ANOTHERS else "The BMS"
            self.let_go(contact.why, to=to)
        elif contact.unreachable is not None:
            self.let_go("its device does not answer", contact.unreachable)
        writing = self.taken
        if record and not (self._shadow or contact.custody):
            alarms += self._take_over(record, contact, now_s)
        setpoints: dict[str, Any] = self._writer.check(writing, now_s)
        return Reading(
            **measured,
            **setpoints,
            in_control=bool(self.taken.any()),
            taken=self.taken,
            has_bms=True,
            custody=contact.custody or (Custody.SHADOW if self._shadow else Custody.COLDLOOP),
            alarms=(*alarms, *self._writer.alarms()),
        )

    def send(self, record: TickRecord) -> None:
        self.record = record
        if (leaving := self.taken & ~record.wanted).any():
            causes = (record.hand_back,) * len(leaving) if record.hand_back else record.left
            for why in dict.fromkeys(compress(causes, leaving)):
                self.let_go(why, leaving & np.equal(causes, why))
        self.ticked.set()

    def event(self, kind: EventKind, text: str, facts: dict[str, Any]) -> None:
        try:
            self.link.event(kind, text, facts)
        except Exception as error:
            self.failed("An event could not be recorded", error)

    def failed(self, what: str, error: Exception) -> None:
        """Makes an alarm of a failure that must not end control."""
        self._failure = plain(f"{what}: {error!r}", 300), self.clock.now() + _FAILURE_S

    def connected(self) -> None:
        """Whatever was heard before now may have changed unseen."""
        self._gap_s = self.samples.listening_s = self.clock.now()

    def let_go(self, why: str, cdus: Bools | None = None, to: str = "The BMS") -> None:
        """Stops writing to those CDUs, or to all. `releases()` then has their releases."""
        leaving = self.taken if cdus is None else self.taken & cdus
        if leaving.any():
            self.taken = self.taken & ~leaving
            text = f"{to} has {self._name(leaving)}: {why}."
            self.event(EventKind.CONTROL_GIVEN, text, {"why": str(why), **self._facts(leaving)})

    def writes(self) -> Iterator[Write] | None:
        """What is due, for the newest tick. None while there is nothing to keep alive."""
        now_s, record = self.clock.now(), self.record
        if record is None or now_s - self._count_s > self.watchdog_s:
            return None
        if not (sent := record.sent & self.taken).any():
            return None
        self.count, self._count_s, self.owed = self.count % MAX_COUNT + 1, now_s, self.owed | sent
        return chain(*(setpoint.due(record, sent, now_s) for setpoint in self._writer.setpoints))

    def is_wanted(self, write: Write) -> bool:
        """False for a setpoint whose CDU has been let go since `writes()`."""
        output, place, value = write
        if value is None or output.name == "tower":
            return value is None or bool(self.taken.any())
        return bool(self.taken[output.places.cdu[place]])

    def releases(self) -> tuple[Bools, list[Write]]:
        """The CDUs that are owed a release, and its writes. Call `released` once they arrive."""
        cdus, writes = self.owed & ~self.taken, list[Write]()
        for output in self.points.outputs.values() if cdus.any() else ():
            if output.name != "tower" or not self.taken.any():
                places = np.flatnonzero(on_places(output, cdus)).tolist()
                writes += [Write(output, place, None) for place in places]
        return cdus, writes

    def released(self, cdus: Bools) -> None:
        self.owed = self.owed & ~cdus
        self.count *= bool(self.owed.any())

    def unready(self, wanted: Bools, now_s: float) -> tuple[Bools, str]:
        """Which of those CDUs could not be taken over now, and why."""
        rules = self.record.rules if self.record else self.points.settings.rules
        outputs = [
            o for o in self.points.outputs.values() if o.name != "tower" or not self.taken.any()
        ]
        return unready(self.site, rules.limits, self._meter, outputs, wanted, self._gap_s, now_s)

    def _take_over(self, record: TickRecord, contact: Contact, now_s: float) -> list[Alarm]:
        """Once a CDU is ours, a lost sensor is for the guard to handle."""
        wanted = record.wanted & ~self.taken
        if contact.unreachable is not None:
            wanted &= ~contact.unreachable
        if not wanted.any():
            return []
        waiting, why = (wanted, contact.why) if contact.why else self.unready(wanted, now_s)
        if (ready := wanted & ~waiting).any():
            first = not self.taken.any()
            self.taken, self._count_s = self.taken | ready, now_s if first else self._count_s
            jumping = []
            for setpoint in self._writer.setpoints:
                if first or setpoint.output.name != "tower":
                    setpoint.restart(ready)
                    jumping += [] if setpoint.output.readback else [setpoint.output.name]
            text = f"Took control of {self._name(ready)}, from the setpoints that the BMS reports."
            text += f" With no read-back, {some(jumping)} may jump." if jumping else ""
            self.event(EventKind.CONTROL_TAKEN, text, self._facts(ready))
        if not waiting.any():
            return []
        cdus = () if waiting.all() else tuple(np.flatnonzero(waiting).tolist())
        return [Alarm(AlarmCode.NOT_READY, f"The BMS keeps {self._name(waiting)}: {why}.", cdus)]

    def _name(self, cdus: Bools) -> str:
        return "the plant" if cdus.all() else self.site.name_cdus(np.flatnonzero(cdus))

    def _facts(self, cdus: Bools) -> dict[str, Any]:
        return {} if cdus.all() else {"cdus": [self.site.cdus[i] for i in np.flatnonzero(cdus)]}

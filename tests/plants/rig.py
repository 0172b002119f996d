"""The shared plant code and the real step, with a dictionary in place of a protocol."""

import asyncio
import math

import numpy as np
import tomli

from coldloop import ZERO_C_K, Because, Mode, Proposal, Reason
from coldloop.clock import VirtualClock
from coldloop.config.settings import Settings
from coldloop.config.table import parse_table
from coldloop.control.proposals import validate
from coldloop.control.record import Offer
from coldloop.control.step import observe, state_after, step
from coldloop.orders import Orders
from coldloop.plant import Contact, Link, LivePlant, LiveTable, ReadPoint, WritePoint

TEMPERATURE = 'branch_temperature = { at = "t{cdu}", unit = "degC" }'
SUPPLY = 'supply = { at = "sp{cdu}/set", readback = "sp{cdu}", unit = "degC", min_interval_s = 0 }'


class Table(LiveTable[ReadPoint, WritePoint[ReadPoint]]):
    pass


class Bench(LivePlant):
    """`points` are sampled before every tick. What is written to X/set is copied to X."""

    def __init__(self, points, read="", write=SUPPLY, site="cdus = 1", more=""):
        read = read if "branch_temperature" in read else f"{TEMPERATURE}\n{read}"
        text = f"[site]\nbranches = 1\n{site}\n{more}\n[plant.read]\n{read}\n[plant.write]\n{write}"
        tables = tomli.loads(text)
        plant = parse_table(Table, {"kind": "bench", "mode": "control", **tables["plant"]})
        settings = parse_table(Settings, tables | {"plant": plant})
        self.events, self.records, self.written = [], [], []
        link = Link(VirtualClock(), None, lambda *event: self.events.append(event), dict, str)
        super().__init__(plant.point_map(settings), link)
        self.rules, self.values, self.state = settings.rules, dict(points), None
        self.standing, self.orders, self.proposal = Contact(), Orders(), None
        self.obeys = lambda place, value: value
        self._slots = {
            at: (source, source.first + index)
            for source in self.points.inputs.values()
            for index, at in enumerate(source.places.at)
        }
        self.connected()

    def contact(self, now_s):
        return self.standing

    def ask(self, supply_c=None, **others):
        """Constant setpoints, between which and the plant only the guard stands."""
        others |= {} if supply_c is None else {"supply_k": ZERO_C_K + supply_c}
        reasons = [Reason(Because.CONSTANT, "supply")]
        self.proposal = validate(Proposal(**others, reasons=reasons), self.site)
        return self

    def modes(self, *modes):
        self.orders = Orders(modes=tuple(map(Mode, modes)))

    def hear(self, at, value, age_s=None, **options):
        (source, slot), now_s = self._slots[at], self.clock.now()
        if age_s is not None:
            options |= {"stamp": self.clock.wall(now_s) - age_s, "wall": self.clock.wall(now_s)}
        self.samples.put(slot, source.to_own(value), now_s, **options)

    def tick(self, count=1, before=None, **points):
        self.values |= points

        async def ticks():
            for _ in range(count):
                await self.clock.sleep_until(self.clock.now() + self.rules.period_s)
                for at, value in self.values.items():
                    if value is not None and at in self._slots:
                        self.hear(at, value)
                if before:
                    before()
                await self._tick(self.clock.now())

        asyncio.run(ticks())
        return self

    async def _tick(self, now_s):
        reading = await self.read(now_s)
        sensed = observe(reading, self.state, self.rules, len(self.records), now_s, self.orders)
        record = step(sensed, Offer(controller="test", proposal=self.proposal), time=now_s)
        self.state = state_after(record)
        self.records.append(record)
        self.send(record)
        cdus, releases = self.releases()
        self.released(cdus)
        for output, place, value in (*releases, *(self.writes() or ())):
            at = output.places.at[place].removesuffix("/set")
            self.written.append((at, value))
            if value is not None and (taken := self.obeys(at, value)) is not None:
                self.values[at] = taken

    def to(self, at="sp1"):
        return [value for place, value in self.written if place == at]

    @property
    def alarms(self):
        return {alarm.code: alarm for alarm in self.record.alarms}

    @property
    def ever(self):
        """The code of every alarm so far."""
        return {alarm.code for record in self.records for alarm in record.alarms}

    @property
    def celsius(self):
        values = np.round(self.record.reading.branch_temperature_k - ZERO_C_K, 3).tolist()
        return [None if math.isnan(value) else value for value in values]

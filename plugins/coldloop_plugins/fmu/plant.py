"""The daemon's side of a simulated plant. The model steps while the loop sleeps."""

import contextlib
import math
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from coldloop.alarms import Alarm, AlarmCode
from coldloop.child import Child, Gone
from coldloop.config.points import point_name
from coldloop.errors import ColdloopError, InputError
from coldloop.plant import EventKind, Link, PlantError, Settings, TickRecord
from coldloop.points import SENSORS, Scope
from coldloop.signals import Reading, Setpoints, unknown
from coldloop.text import plain
from coldloop_plugins.fmu.messages import (
    Advance,
    Failed,
    Measured,
    Reply,
    Start,
    Stop,
    packed,
    sensor_slices,
    unpacked,
)
from coldloop_plugins.fmu.settings import FmuSettings, TwinSettings

#: The part of a period for which a real-time tick waits for the model.
_PATIENCE = 0.2
#: A late model's readings hold for this many periods, unless a point gives its max_age_s.
_HELD_PERIODS = 5
_LEAST_WAIT_S = 0.001
_GOODBYE_S = 2.0


class SimulatedPlant:
    def __init__(self, settings: Settings, link: Link) -> None:
        assert isinstance(settings.plant, TwinSettings | FmuSettings)
        self._settings, self._plant, self._link = settings, settings.plant, link
        self._period_s = settings.loop.period_s
        self._site = site = settings.layout
        self._slices = sensor_slices(site)
        #: What a Reading cannot be without.
        self._unmapped = {
            "branch_power_w": unknown(site.n_branches),
            "supply_temperature_k": unknown(site.n_cdus),
        }
        self._note = ""
        self._name = "The twin"
        self._max_age_s = dict.fromkeys(SENSORS, _HELD_PERIODS * self._period_s)
        if isinstance(self._plant, FmuSettings):
            self._name = f"The FMU {plain(self._plant.path.name, 100)}"
            points = self._plant.read.mapped().items()
            self._max_age_s |= {point_name(n, p): p.max_age_s for n, p in points if p.max_age_s}
        self._child: Child | None = None
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        #: How many periods the model has run, and what it measured then.
        self._reached, self._values = 0, np.empty(0)
        #: When the step in progress was asked for, on the real clock.
        self._asked_s: float | None = None
        self._cost_s = 0.0
        self._in_force: Setpoints | None = None

    async def start(self) -> None:
        engine = self._plant.engine if isinstance(self._plant, TwinSettings) else "fmu"
        try:
            await self._launch(direct=engine == "direct")
        except PlantError as error:
            if engine != "auto":
                raise
            await self.close()
            await self._launch(direct=True)
            text = f"The twin is stepped directly, because its FMU did not load. {error}"
            self._link.event(EventKind.PLANT, text, {"engine": "direct"})
        if isinstance(self._plant, TwinSettings):
            self._remove_folder()  # The twin needs its files no more, so kill -9 leaves none.

    async def _launch(self, direct: bool) -> None:
        settings, plant, folder = self._settings, self._plant, None
        try:
            if not direct:
                self._folder = tempfile.TemporaryDirectory(
                    prefix="coldloop-fmu-", ignore_cleanup_errors=True
                )
                folder = Path(self._folder.name)
            # What an FMU writes beside itself or to the temporary folder is removed with it.
            self._child = Child(
                "coldloop_plugins.fmu.worker",
                Reply,
                cwd=folder if isinstance(plant, FmuSettings) else None,
                env={**os.environ, "TMPDIR": str(folder)} if folder else None,
            )
        except OSError as error:
            raise PlantError(f"{self._name} could not be started: {error}.") from None
        self._asked_s = time.monotonic()
        tables = {name: getattr(settings, name) for name in ("site", "workload", "model", "limits")}
        self._child.send(Start(self._site, plant.model_dump(), tables, self._period_s, folder))
        reply = await self._receive(plant.start_timeout_s)
        if reply is None:
            raise self._failure(f"did not start in {plant.start_timeout_s:g} s", "start_timeout_s")
        self._values, self._setpoints = reply.values, unpacked(reply.setpoints, self._site)
        self._in_force = self._setpoints

    async def read(self, time_s: float) -> Reading:
        wanted = round(time_s / self._period_s)
        patience, timeout_s = self._link.clock.patience, self._plant.step_timeout_s
        until_s = time.monotonic() + _PATIENCE * self._period_s
        while self._reached < wanted:
            budget_s = until_s - time.monotonic()
            if self._asked_s is None:
                # What cannot be made up within this tick is left to the step after it.
                if self._cost_s * (wanted - self._reached) > patience(budget_s, math.inf):
                    break
                self._ask(wanted)
            assert self._asked_s is not None
            assert self._child is not None
            asked_s = self._asked_s
            wait_s = patience(budget_s, asked_s + timeout_s - time.monotonic())
            reply = await self._receive(max(wait_s, _LEAST_WAIT_S))
            if reply is None:
                if time.monotonic() + _LEAST_WAIT_S >= asked_s + timeout_s:
                    raise self._failure(f"hung: a step took over {timeout_s:g} s", "step_timeout_s")
                break
            self._cost_s = (self._child.arrived_s - asked_s) / (reply.reached - self._reached)
            self._reached, self._values = reply.reached, reply.values
        return self._reading((wanted - self._reached) * self._period_s)

    def send(self, record: TickRecord) -> None:
        sent, command = record.sent, record.command
        self._setpoints = (
            command if sent.all() else command.where(self._site, sent, self._setpoints)
        )
        if self._asked_s is None:
            self._ask(round(record.time_s / self._period_s) + 1)

    async def close(self) -> None:
        if self._child is not None:
            with contextlib.suppress(Gone, ColdloopError):
                # An FMU may have results to write, or a licence to give back.
                if self._asked_s is None or await self._child.receive(_GOODBYE_S):
                    self._child.send(Stop())
                    await self._child.receive(_GOODBYE_S)
            await self._child.close()
        self._remove_folder()

    def _remove_folder(self) -> None:
        if self._folder is not None:
            self._folder.cleanup()

    def _ask(self, periods: int) -> None:
        assert self._child is not None
        self._asked_s = time.monotonic()
        self._child.send(Advance(periods, packed(self._setpoints)))

    async def _receive(self, timeout_s: float) -> Measured | None:
        assert self._child is not None
        try:
            reply: Measured | Failed | None = await self._child.receive(timeout_s)
        except InputError:
            self._child.kill()
            raise
        except Gone as gone:
            raise self._failure(f"crashed: its process {gone}") from None
        if reply is None:
            return None
        self._asked_s = None
        if isinstance(reply, Failed):
            raise self._failure(f"failed: {plain(reply.reason, 500).rstrip('.')}")
        if reply.note != self._note:
            self._note = reply.note
            text = f"{self._name} would not run until it was given {plain(reply.note, 200)}."
            self._link.event(EventKind.PLANT, text, {})
        return reply

    def _failure(self, what: str, limit: str = "") -> PlantError:
        assert self._child is not None
        self._child.kill()
        text = f"{self._name} {what}."
        if self._values.size:
            text += f" It had run for {self._reached * self._period_s:g} s."
        if limit:
            text += f" If it is only slow, raise plant.{limit}."
        if output := self._child.take_output():
            text += f" Its last words: {output[-600:]}"
        return PlantError(text)

    def _reading(self, age_s: float) -> Reading:
        measured: dict[str, Any] = dict(self._unmapped)
        for name, where in self._slices.items():
            values = self._values[where]
            if age_s > self._max_age_s[name]:
                values = np.full_like(values, np.nan)
            point = SENSORS[name]
            measured[point.field] = float(values[0]) if point.scope is Scope.SITE else values
        alarms: tuple[Alarm, ...] = ()
        if age_s > 0:
            text = (
                f"{self._name} is {age_s:g} s behind the clock, so its readings are old. "
                "Raise loop.period_s, or run with --fast."
            )
            alarms = (Alarm(AlarmCode.PLANT_SLOW, text),)
        in_force, self._in_force = self._in_force, None
        return Reading(**measured, in_force=in_force, alarms=alarms)

"""Any controller on any plant in one process, through the real sensing, baseline and guard."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from benchmarks.halls.days import Days
from coldloop import Controller, Floats, Reading, Setpoints
from coldloop.config.settings import Settings
from coldloop.control.proposals import validate
from coldloop.control.record import BASELINE, Offer, TickRecord
from coldloop.control.step import observe, state_after, step
from coldloop.host.loading import make
from coldloop.host.spec import spec_for
from coldloop.orders import Orders
from coldloop.points import COOLING_POWER, SENSORS

_METERS = [SENSORS[name].field for name in COOLING_POWER]


class Plant(Protocol):
    def step(
        self, setpoints: Setpoints, power_w: Floats, dry_k: float, wet_k: float, step_s: float
    ) -> dict[str, Any]:
        """A Reading's fields, at the step's end. The first step starts from rest."""


@dataclass(frozen=True)
class Run:
    """A row for each tick. `true` is the plant's own, before any meter's error."""

    records: list[TickRecord]
    true: dict[str, Floats]

    @property
    def power_w(self) -> Floats:
        return cooling_power_w(self.true)

    @property
    def peak_k(self) -> float:
        return float(self.true["branch_temperature_k"].max())

    def commands(self, name: str) -> Floats:
        return np.array([getattr(record.command, name) for record in self.records])

    def travel_per_h(self, name: str) -> float:
        """How far a setpoint moves in an hour, as a mean over the CDUs."""
        moves = np.abs(np.diff(self.commands(name), axis=0))
        return float(moves.mean() * 3600 / self.records[0].rules.period_s)


def cooling_power_w(rows: dict[str, Floats]) -> Floats:
    meters = [rows[key].reshape(len(rows[key]), -1) for key in _METERS if key in rows]
    total_w: Floats = np.nansum(np.hstack(meters), axis=1)
    return total_w


def drive(
    settings: Settings,
    controller: str | Controller,
    plant: Plant,
    days: Days,
    start: Setpoints,
    *,
    notice_s: float = 0.0,
    orders: Callable[[float], Orders] = lambda time_s: Orders(),
    meter: Callable[[float, Reading], Reading] = lambda time_s, reading: reading,
) -> Run:
    """A tick for each row of `days`, from the setpoints `start`.

    Each job is announced `notice_s` ahead, if that is given. `meter` may falsify the readings.
    """
    loop = settings.loop.model_copy(update={"period_s": days.step_s})
    settings = settings.model_copy(update={"loop": loop})
    rules, site = settings.rules, settings.layout
    name, decider, every = _seated(controller, settings)
    mapped = {SENSORS[sensor].field for sensor in site.sensors}
    lacking = {"supply_temperature_k": np.full(site.n_cdus, np.nan)}
    lacking["branch_power_w"] = np.full(site.n_branches, np.nan)

    state, proposal, command, records, rows = None, None, start, [], []
    loads = zip(days.power_w, days.dry_bulb_k.tolist(), days.wet_bulb_k.tolist(), strict=True)
    for tick, (power_w, dry_k, wet_k) in enumerate(loads):
        time_s = (tick + 1) * days.step_s
        rows.append(plant.step(command, power_w, dry_k, wet_k, days.step_s))
        true = rows[-1] | {"branch_power_w": power_w, "dry_bulb_k": dry_k, "wet_bulb_k": wet_k}
        shown: dict[str, Any] = lacking | {key: true[key] for key in mapped}
        reading = meter(time_s, Reading(**shown, in_force=None if tick else start))
        ordered = orders(time_s)
        if notice_s:
            due = (job for job in days.jobs if job.start_s - notice_s <= time_s < job.end_s)
            ordered = replace(ordered, notices=tuple(due))
        sensed = observe(reading, state, rules, tick, time_s, ordered)
        if decider is not None and tick % every == 0:
            proposal = validate(decider.decide(sensed.observation), site)
        records.append(step(sensed, Offer(controller=name, proposal=proposal), time=time_s))
        state, command = state_after(records[-1]), records[-1].command
    return Run(records, {key: np.array([row[key] for row in rows]) for key in rows[0]})


def _seated(controller: str | Controller, settings: Settings) -> tuple[str, Controller | None, int]:
    """Its name, itself, and the ticks between its decisions."""
    if controller == BASELINE:
        return BASELINE, None, 1
    name, period_s = "tested", settings.loop.period_s
    if isinstance(controller, str):
        name, (controller, hello) = controller, make(spec_for(controller, settings))
        return name, controller, round(hello.period_s / period_s)
    with contextlib.suppress(AttributeError):
        period_s = max(controller.period_s, period_s)  # type: ignore[attr-defined]
    return name, controller, round(period_s / settings.loop.period_s)

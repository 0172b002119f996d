"""A controller in closed loop on the fitted hall, through the real sensing, baseline and guard.

Other sets of setpoints, and other halls that fit the data as well, run beside it in one batch.
"""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from coldloop.config.settings import Settings
from coldloop.config.table import parse_table
from coldloop.control.proposals import validate
from coldloop.control.record import BASELINE, Offer
from coldloop.control.step import observe, state_after, step
from coldloop.errors import InputError
from coldloop.host.loading import make
from coldloop.host.spec import spec_for
from coldloop.model import Hall, Outputs, Twin, hall_of
from coldloop.points import ACTUATORS, SENSORS
from coldloop.signals import Proposal, Reading, Setpoints
from coldloop.site import Floats
from coldloop.text import plain
from coldloop.tools.estimate.peaks import bias_k, readings_k
from coldloop.tools.estimate.period import Conditions
from coldloop.tools.pool import Progress

#: The fitted hall, and then as many others, less one.
HALLS = 25
PARTS = ("Fans", "Chillers", "CDU pumps", "Facility pumps")


class Side(IntEnum):
    CONTROLLER = 0
    BMS = 1
    #: The controller's setpoints, held within the range that the trends cover.
    WITHIN = 2
    #: The best constant setpoints, and those held within that range.
    CONSTANT = 3
    CONSTANT_WITHIN = 4


@dataclass(frozen=True)
class Job:
    #: The config as plain data, with the fitted model's path in it.
    config: dict[str, Any]
    base: Path
    controller: str
    rows: Conditions
    ticks_per_row: int
    #: So many rows make one row of the result.
    rows_per_bin: int
    constant: Setpoints


@dataclass(frozen=True)
class Played:
    """A row for each bin."""

    #: Means, as [bins, sides, halls].
    power_w: Floats
    #: The fitted hall's, as [bins, sides, parts].
    parts_w: Floats
    #: The highest, as [bins, sides, 2]: of any branch, and of any chip, in the fitted hall.
    peak_k: Floats
    #: The controller's mean supply, pressure and facility water.
    asked: Floats
    #: The shares of the time that it was tripped, and that the baseline stood in.
    upset: Floats


def play(job: Job, progress: Progress) -> tuple[Played, str]:
    """With the controller's last fault, if it had one."""
    settings = parse_table(Settings, job.config, base=job.base)
    rules, hall, rows = settings.rules, hall_of(settings), job.rows
    decide, fault = _Decider(job.controller, settings), ""
    halls = hall.where(np.arange(HALLS) == 0, hall.draw(np.random.default_rng(0), HALLS))
    twin = Twin(rules.site, halls, (len(Side), HALLS), resolution_s=rules.period_s)
    bins = len(rows) // job.rows_per_bin
    power_w, parts_w = np.zeros((bins, len(Side), HALLS)), np.zeros((bins, len(Side), len(PARTS)))
    peak_k = np.full((bins, len(Side), 2), np.nan)
    asked, upset = np.zeros((bins, 3)), np.zeros((bins, 2))

    state, command, ticks = None, rows[0].bms, job.ticks_per_row * job.rows_per_bin
    for tick in range(bins * ticks):
        now, at, time_s = rows[tick // job.ticks_per_row], tick // ticks, tick * rules.period_s
        given = _sides(hall, command, now.bms, job.constant), now.power_w, now.wet_bulb_k
        if not tick:
            twin.settle(*given, dry_bulb_k=now.dry_bulb_k)
        outputs = twin.step(*given, rules.period_s, dry_bulb_k=now.dry_bulb_k)
        reading = _reading(hall, outputs, now, None if tick else command)
        sensed = observe(reading, state, rules, tick, time_s)
        try:
            proposal = decide(sensed.observation)
        except Exception as error:  # A plugin's, which the daemon too would outlive.
            proposal, fault = None, plain(f"{type(error).__name__}: {error}", 200)
        record = step(sensed, Offer(controller=job.controller, proposal=proposal), time=time_s)
        state, command = state_after(record), record.command

        power_w[at] += outputs.cooling_power_w
        parts_w[at] += _parts_w(outputs)
        peak_k[at] = np.fmax(peak_k[at], readings_k(hall, outputs)[:, 0].max(-1))
        asked[at] += command.supply_k.mean(), command.dp_kpa.mean(), command.tower_k
        upset[at] += record.tripped.any(), record.fallback
        if not tick % ticks:
            progress(at / bins)
    return Played(power_w / ticks, parts_w / ticks, peak_k, asked / ticks, upset / ticks), fault


class _Decider:
    """Asks the controller at its own period, and holds its answer in between."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._site, self._made = settings.layout, None
        self._proposal: Proposal | None = None
        if name != BASELINE:
            try:
                controller, hello = make(spec_for(name, settings))
            except InputError as error:
                raise InputError(f"{plain(name, 80)} cannot run: {error}") from None
            self._made = controller, round(hello.period_s / settings.loop.period_s)

    def __call__(self, observation: Any) -> Proposal | None:
        if self._made and not observation.tick % self._made[1]:
            self._proposal = None
            self._proposal = validate(self._made[0].decide(observation), self._site)
        return self._proposal


def _sides(hall: Hall, command: Setpoints, bms: Setpoints, constant: Setpoints) -> Setpoints:
    ranges, arrays = hall.evidence.ranges if hall.evidence else {}, []
    for point in ACTUATORS.values():
        ours, theirs, best = (getattr(each, point.field) for each in (command, bms, constant))
        low, high = ranges.get(point.field, (-np.inf, np.inf))
        low, high = np.minimum(low, theirs), np.maximum(high, theirs)
        sides = [ours, theirs, np.clip(ours, low, high), best, np.clip(best, low, high)]
        arrays.append(np.array(sides)[:, None])
    return Setpoints(*arrays)


def _reading(hall: Hall, outputs: Outputs, now: Conditions, start: Setpoints | None) -> Reading:
    site = hall.site
    true = {name: values[0, 0] for name, values in outputs.by_point(site).items()}
    true |= {"branch_power": now.power_w, "dry_bulb": now.dry_bulb_k, "wet_bulb": now.wet_bulb_k}
    true["branch_temperature"] = true["branch_temperature"] + bias_k(hall)
    true["running"] = np.ones(len(site.unit_names))
    fields: dict[str, Any] = {"supply_temperature_k": np.full(site.n_cdus, np.nan)}
    for name in site.sensors & true.keys():
        fields[SENSORS[name].field] = true[name] if np.ndim(true[name]) else float(true[name])
    return Reading(**fields, in_force=start)


def _parts_w(outputs: Outputs) -> Floats:
    total_w = outputs.cooling_power_w
    each = outputs.fan_power_w, outputs.chiller_power_w, outputs.cdu_pump_power_w.sum(-1)
    parts_w = np.array([np.broadcast_to(part, total_w.shape)[:, 0] for part in each])
    return np.vstack([parts_w, total_w[:, 0] - parts_w.sum(0)]).T

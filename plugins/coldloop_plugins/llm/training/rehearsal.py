"""A run on the site's model with its controllers in this process, which is thrice as quick."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from coldloop import Controller, InputError, Observation, Reading, Unavailable
from coldloop.config.settings import Settings
from coldloop.control.proposals import validate
from coldloop.control.record import BASELINE, Offer, TickRecord
from coldloop.control.step import observe, state_after, step
from coldloop.host.loading import make
from coldloop.host.spec import spec_for
from coldloop.model import Twin, hall_of
from coldloop.model.workload import open_workload
from coldloop.points import SENSORS


class Seated:
    """Asks a controller at its own period. In between, its last answer stands."""

    def __init__(self, controller: str | Controller, settings: Settings) -> None:
        self._site, period_s = settings.layout, getattr(controller, "period_s", 0.0)
        self._last = Offer(controller=controller if isinstance(controller, str) else "given")
        self._controller = None if isinstance(controller, str) else controller
        if isinstance(controller, str) and controller != BASELINE:
            try:
                self._controller, hello = make(spec_for(controller, settings))
            except InputError as error:
                raise InputError(f"{controller} cannot be used: {error}") from None
            period_s = hello.period_s
        self._every = max(round(period_s / settings.loop.period_s), 1)

    def ask(self, seen: Observation) -> Offer:
        if self._controller is None or seen.tick % self._every:
            return self._last
        name, proposal = self._last.controller, None
        with contextlib.suppress(Unavailable):
            proposal = validate(self._controller.decide(seen), self._site)
        self._last = Offer(controller=name, proposal=proposal)
        return Offer(controller=name, proposal=proposal, latency_s=0.0)


def rehearse(
    settings: Settings, driver: str | Controller, duration_s: float, *shadows: str
) -> Iterator[tuple[TickRecord, Observation]]:
    """Through the real sensing, baseline and guard."""
    rules, hall, site = settings.rules, hall_of(settings), settings.layout
    seated = [Seated(each, settings) for each in (driver, *shadows)]
    times_s = np.arange(0.0, duration_s, rules.period_s)
    workload = open_workload(settings.workload, site, hall=hall, zone=settings.site.zone)
    (power_w, wet_k), dry_k = workload.sample(times_s), workload.dry_bulb_k(times_s)
    state, command, twin = None, hall.starting(settings.limits, wet_k[0]), Twin(site, hall)
    twin.settle(command, power_w[0], wet_k[0], dry_bulb_k=dry_k[0])
    for tick, time_s in enumerate(times_s.tolist()):
        given = twin.step(
            command, power_w[tick], wet_k[tick], rules.period_s, dry_bulb_k=dry_k[tick]
        ).by_point(site)
        given |= {"branch_power": power_w[tick], "wet_bulb": wet_k[tick], "dry_bulb": dry_k[tick]}
        given["running"] = np.ones(len(site.unit_names))
        fields: dict[str, Any] = {
            "supply_temperature_k": np.full(site.n_cdus, np.nan),
            "branch_power_w": np.full(site.n_branches, np.nan),
        }
        for name in site.sensors & given.keys():
            fields[SENSORS[name].field] = given[name] if given[name].ndim else float(given[name])
        reading = Reading(**fields, in_force=None if tick else command)
        sensed = observe(reading, state, rules, tick, time_s)
        offer, *others = (each.ask(sensed.observation) for each in seated)
        record = step(sensed, offer, time=time_s, shadows=others)
        yield record, sensed.observation
        state, command = state_after(record), record.command

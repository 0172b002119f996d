"""Shadow mode's closed loop: the controller runs the site's model, on the real loads and weather.

A second copy of the model runs under the BMS's setpoints, so that the model's bias cancels.
"""

import math
from dataclasses import replace

import numpy as np

from coldloop.clock import Clock
from coldloop.codes import Custody, EventKind, Mode
from coldloop.control.record import Modelled, State, TickRecord
from coldloop.control.step import observe, state_after, step
from coldloop.host.host import Host
from coldloop.host.hosted import HostedController
from coldloop.model import Hall, Outputs, Twin
from coldloop.points import SENSORS, Scope
from coldloop.signals import EventSink, Reading, Setpoints
from coldloop.site import Floats

#: A load or the weather that goes unknown is held for this long.
_HOLD_S = 120.0
_BULBS = frozenset({"wet_bulb", "dry_bulb"})
_DRIVEN = ("branch_power_w", "wet_bulb_k", "dry_bulb_k")


class ClosedLoop:
    """Its controller has a worker of its own, and is never waited for in real time."""

    def __init__(self, hall: Hall, host: Host, clock: Clock, event: EventSink) -> None:
        self._hall, self._host, self._clock, self._event = hall, host, clock, event
        self._would, self._model = Twin(hall.site, hall), Twin(hall.site, hall)
        self._follows: HostedController | None = None
        self._controller: HostedController | None = None
        self._state: State | None = None
        self._applied: Setpoints | None = None
        self._time_s = -math.inf
        self._known: dict[str, tuple[Floats, Floats]] = {}

    async def advance(self, record: TickRecord) -> Modelled | None:
        if record.reading.custody is not Custody.SHADOW:
            return None
        controller = self._own_controller()
        await controller.prepare(record.time_s)
        load_w, wet_k, dry_k = driven = self._driven(record)
        loading = not controller.loaded and not controller.trouble()
        no_weather = np.isnan(np.fmin(wet_k, dry_k)) and _BULBS & record.rules.site.sensors
        if loading or no_weather or np.isnan(load_w).any():
            return None
        usual = self._hall.starting(record.rules.limits, float(np.fmin(wet_k, dry_k)))
        theirs = record.in_force.over(usual)
        dt_s, self._time_s = record.time_s - self._time_s, record.time_s
        if self._applied is None or dt_s > _HOLD_S + record.rules.period_s:
            self._state, self._applied = None, theirs
            for twin in (self._would, self._model):
                twin.settle(theirs, load_w, wet_k, dry_bulb_k=dry_k)
            would = model = self._model.outputs()
        else:
            would = self._would.step(self._applied, load_w, wet_k, dt_s, dry_bulb_k=dry_k)
            model = self._model.step(theirs, load_w, wet_k, dt_s, dry_bulb_k=dry_k)
        if not np.isfinite(would.cooling_power_w + model.cooling_power_w):
            self._applied = None
            return None

        orders = replace(record.orders, paused=False, bms_block=False)
        reading = self._reading(record, would, driven, self._applied)
        sensed = observe(reading, self._state, record.rules, record.tick, record.time_s, orders)
        tick = step(sensed, await controller.ask(sensed.observation), time=record.time)
        self._state = state_after(tick)
        self._applied = tick.command.where(record.rules.site, tick.sent, theirs)
        serving = record.rules.site.per_branch(np.array(record.modes) != Mode.OUT)
        would_peak_k, model_peak_k = (
            float(np.fmax.reduce(each.branch_temperature_k[serving], initial=np.nan))
            for each in (would, model)
        )
        return Modelled(
            would_power_w=float(would.cooling_power_w),
            model_power_w=float(model.cooling_power_w),
            would_peak_k=would_peak_k,
            model_peak_k=model_peak_k,
            would_tripped=bool(tick.tripped.any()),
            would_hand_back=bool(tick.hand_back),
        )

    async def close(self) -> None:
        if self._controller is not None:
            await self._controller.close()

    def _own_controller(self) -> HostedController:
        if self._controller is None or self._follows is not self._host.in_charge:
            if self._controller is not None:
                self._controller.kill()
            self._follows, name = self._host.in_charge, self._host.in_charge.name
            settings = self._host.settings
            self._controller = HostedController(name, settings, self._clock, lambda *_: None)
            text = f"{name} now runs the site's model beside the BMS, for `coldloop savings`."
            self._event(EventKind.CLOSED_LOOP, text, {"controller": name})
        return self._controller

    def _driven(self, record: TickRecord) -> list[Floats]:
        driven = []
        for name in _DRIVEN:
            values = np.asarray(getattr(record.reading, name), float)
            last, last_s = self._known.get(name, (values, np.asarray(-np.inf)))
            known = np.isfinite(values)
            last, last_s = np.where(known, values, last), np.where(known, record.time_s, last_s)
            self._known[name] = last, last_s
            driven.append(np.where(record.time_s - last_s <= _HOLD_S, last, np.nan))
        out = record.rules.site.per_branch(np.array(record.modes) == Mode.OUT)
        return [np.where(out, 0.0, driven[0]), *driven[1:]]

    def _reading(
        self, record: TickRecord, would: Outputs, driven: list[Floats], applied: Setpoints
    ) -> Reading:
        """What the model cannot know, such as a leak or the dew point, is the real hall's."""
        site = record.rules.site
        values = {point.field: getattr(record.reading, point.field) for point in SENSORS.values()}
        values |= {
            point.field: float(value) if point.scope is Scope.SITE else value
            for name, point in SENSORS.items()
            if name in site.sensors and (value := getattr(would, point.field, None)) is not None
        }
        values["branch_power_w"] = driven[0]
        return Reading(**values, in_force=applied, has_bms=True)

"""Quick closed loops, through the real sensing, baseline and guard."""

from dataclasses import fields, replace

import numpy as np

from benchmarks.halls import Days, drive
from coldloop import Setpoints
from coldloop.config.load import load
from coldloop.model import Origin, Twin, frontier, hall_of
from coldloop_plugins.predictive import Predictive

STEP_S = 15.0
HOUR = 240
CEILING_K = 318.15
ENERGY = ["objective.kind=energy", f"objective.ceiling_k={CEILING_K}"]
FRONTIER = ["site.cdus=3", *ENERGY]
AI_HALL = [
    *("site.cdus=3", "site.branches=1", "limits.dp_kpa=[100,250]", "limits.tower_k=[285,308]"),
    *("model.rejection=dry_cooler", "model.chiller=true", "model.chips=true", *ENERGY),
]


class Modelled:
    """A twin as a plant. `change(time_s)` may give it another hall."""

    def __init__(self, hall, change=lambda time_s: None):
        self._twin, self._change, self._time_s = Twin(hall.site, hall), change, 0.0

    def step(self, setpoints, power_w, dry_k, wet_k, step_s):
        if not self._time_s:
            self._twin.settle(setpoints, power_w, wet_k, dry_bulb_k=dry_k)
        self._time_s += step_s
        if (hall := self._change(self._time_s)) is not None:
            self._twin.parameters = hall
        out = self._twin.step(setpoints, power_w, wet_k, step_s, dry_bulb_k=dry_k)
        return {each.name: getattr(out, each.name) for each in fields(out)}


def days(site, power_w, hours, air_k=294.0, step_s=STEP_S, jobs=()):
    """`power_w` takes a column of times."""
    times_s = np.arange(0.0, hours * 3600, step_s)[:, None]
    loads_w = power_w(times_s) * np.ones((len(times_s), site.n_branches))
    air_k = np.full(len(times_s), air_k)
    return Days(loads_w, air_k, air_k, jobs, step_s)


def job(idle_w, full_w, at_s=1200):
    return lambda time_s: np.where(time_s < at_s, 1.0, 0.0) * (idle_w - full_w) + full_w


def on_frontier(power_w, hours, sets=(), options=None, off=None, controller=None, **more):
    settings = load(None, [*FRONTIER, *sets])
    site = settings.layout
    controller = controller or Predictive(site, options or {})
    plant = Modelled(frontier(site).scaled(off or {}))
    start = Setpoints.resting(site, 294.0)
    return drive(settings, controller, plant, days(site, power_w, hours), start, **more)


def on_ai_hall(
    power_w, hours, sets=(), options=None, change=None, controller=None, day=None, **more
):
    """The model is taken as fitted, and is right until `change(hall, time_s)` says otherwise."""
    settings = load(None, [*AI_HALL, *sets])
    hall = hall_of(settings)
    controller = controller or fitted(settings, options)
    plant = Modelled(hall, lambda time_s: change and change(hall, time_s))
    loads = days(hall.site, power_w, hours, **day or {})
    return drive(settings, controller, plant, loads, hall.starting(settings.limits, 294.0), **more)


def fitted(settings, options=None):
    hall = replace(hall_of(settings), origin=Origin.FITTED)
    return Predictive(settings.layout, options or {}, hall)


def proposals(run):
    return [record.offer.proposal for record in run.records]


def left_out(run):
    none = np.zeros(run.records[0].rules.site.n_cdus, bool)
    return np.array(
        [
            ~none if not p.reasons else none if p.abstain is None else p.abstain
            for p in proposals(run)
        ]
    )


def noisy_and_late(noise_k=0.2, steps=2):
    random, history = np.random.default_rng(0), []

    def meter(time_s, reading):
        history.append(reading)
        old = history[max(len(history) - 1 - steps, 0)]
        names = ("branch_temperature_k", "supply_temperature_k", "tower_temperature_k")
        values = {name: getattr(old, name) for name in names}
        noisy = {n: v + random.normal(0, noise_k, np.shape(v)) for n, v in values.items()}
        return replace(old, in_force=reading.in_force, **noisy)

    return meter

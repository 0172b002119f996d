"""A quick closed loop in one process: the twin, the real sensing, baseline and guard."""

from dataclasses import dataclass, replace

import numpy as np

from coldloop import Limits, Objective, Reading, Setpoints
from coldloop.control.proposals import validate
from coldloop.control.record import Offer, Rules
from coldloop.control.step import observe, state_after, step
from coldloop.site import SENSORS
from coldloop.twin import Parameters, Twin

STEP_S = 15.0


@dataclass
class Run:
    records: list
    observations: list
    #: The plant's true outputs, a row for each step.
    branch_k: np.ndarray
    power_w: np.ndarray

    def commands(self, name):
        return np.array([getattr(record.command, name) for record in self.records])

    def proposals(self):
        return [record.offer.proposal for record in self.records]


def run(controller, site, load, hours, *, objective=None, limits=None, plant=None, meter=None):
    """`load(time_s)` gives branch power and wet bulb. `meter(time_s, reading)` may falsify."""
    rules = Rules(site, limits or Limits(), objective or Objective(), STEP_S)
    plant = plant or Twin(site, Parameters())
    power_w, wet_bulb_k = load(0.0)
    resting = Setpoints.resting(site, max(wet_bulb_k, 288.0))
    plant.settle(resting, power_w, wet_bulb_k)
    every = round(getattr(controller, "period_s", STEP_S) / STEP_S)
    state, proposal, records, observations, outputs = None, None, [], [], []
    for tick in range(round(hours * 3600 / STEP_S)):
        time_s, out = tick * STEP_S, plant.outputs()
        reading = Reading(
            branch_temperature_k=out.branch_temperature_k,
            branch_power_w=np.broadcast_to(power_w, site.n_branches).astype(float),
            supply_temperature_k=out.supply_temperature_k,
            wet_bulb_k=float(wet_bulb_k),
            tower_temperature_k=float(out.tower_temperature_k),
            fan_power_w=float(out.fan_power_w),
            pump_power_w=float(out.pump_power_w),
        )
        lacking = [name for sensor, name in SENSORS.items() if sensor not in site.sensors]
        reading = replace(reading, **{name: getattr(reading, name) * np.nan for name in lacking})
        sensed = observe(meter(time_s, reading) if meter else reading, state, rules, tick, time_s)
        if controller is not None and tick % every == 0:
            proposal = validate(controller.decide(sensed.observation), site)
        record = step(sensed, Offer(controller="tested", proposal=proposal), time=time_s)
        state = state_after(record)
        names = ("supply", "dp", "valve", "tower")
        pairs = zip(names, record.command.arrays(), resting.arrays(), strict=True)
        sent = Setpoints(*(ours if name in site.actuators else own for name, ours, own in pairs))
        power_w, wet_bulb_k = load(time_s)
        plant.step(sent, power_w, wet_bulb_k, STEP_S)
        records.append(record)
        observations.append(sensed.observation)
        outputs.append(out)
    return Run(
        records,
        observations,
        np.array([out.branch_temperature_k for out in outputs]),
        np.array([out.fan_power_w + out.pump_power_w for out in outputs]),
    )


def noisy_and_late(noise_k=0.2, steps=2):
    random, history = np.random.default_rng(0), []

    def meter(time_s, reading):
        history.append(reading)
        old = history[max(len(history) - 1 - steps, 0)]
        names = ("branch_temperature_k", "supply_temperature_k", "tower_temperature_k")
        values = {name: getattr(old, name) for name in names}
        return replace(
            old, **{n: v + random.normal(0, noise_k, np.shape(v)) for n, v in values.items()}
        )

    return meter

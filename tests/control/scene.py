"""A hall of three CDUs that a test ticks by hand."""

from dataclasses import replace

import numpy as np

from coldloop import Limits, Objective, Reading, Site
from coldloop.control.proposals import validate
from coldloop.control.record import Offer, Rules
from coldloop.control.step import observe, state_after, step
from coldloop.orders import Orders

C = 273.15


class Scene:
    def __init__(self, sensors=(), period_s=1.0, limits=None, **reading):
        site = Site.uniform(3, 1)
        self.site = replace(site, sensors=site.sensors | set(sensors))
        self.rules = Rules(self.site, limits or Limits(), Objective(kind="energy"), period_s)
        self.state, self.orders, self.time_s = None, Orders(), 0.0
        self.reading = Reading(
            branch_temperature_k=np.full(3, C + 35),
            branch_power_w=np.full(3, 30e3),
            supply_temperature_k=np.full(3, C + 28),
            wet_bulb_k=C + 18,
            tower_temperature_k=C + 23,
            fan_power_w=1e4,
            pump_power_w=1e4,
        )
        self.reads(**reading)

    def reads(self, **values):
        arrays = {k: np.array(v, float) if isinstance(v, list) else v for k, v in values.items()}
        self.reading = replace(self.reading, **arrays)

    def tick(self, proposal=None, times=1):
        for _ in range(times):
            sensed = observe(self.reading, self.state, self.rules, 0, self.time_s, self.orders)
            offer = Offer(controller="mine", proposal=validate(proposal, self.site))
            self.seen, record = sensed.observation, step(sensed, offer, time=self.time_s)
            self.state, self.time_s = state_after(record), self.time_s + self.rules.period_s
        return record


def alarms(record):
    return {alarm.code: alarm for alarm in record.alarms}


def rules_of(record):
    return {each.rule for each in record.interventions}

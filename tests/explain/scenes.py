"""Records made by the real step, for a hall of three CDUs with two branches each."""

from dataclasses import replace

import numpy as np

from coldloop import Limits, Objective, Proposal, Reading, Setpoints, Site
from coldloop.control.proposals import validate
from coldloop.control.record import Offer, Rules
from coldloop.control.step import observe, state_after, step
from coldloop.orders import Orders
from coldloop.reasons import Because, Reason
from coldloop.site import TWIN_SENSORS

ZERO = 273.15
EPOCH = 1_900_000_800.0
SITE = replace(Site.uniform(3, 2), sensors=TWIN_SENSORS | {"leak"})
RULES = Rules(SITE, Limits(), Objective(kind="energy"), 1.0)
HELD = Setpoints(
    np.full(3, ZERO + 31), np.full(3, 30.0), np.full(6, 0.5), np.asarray(ZERO + 26)
)  # fmt: skip
LOAD_ROSE = (
    Reason(Because.READING, "supply", 2, "branch_power", change=180e3, move=-1.5),
    Reason(Because.CHEAPEST, "tower", point="pump_power", other="fan_power"),
)


def reading(hot_c=38.0, load_w=40e3, **more):
    """CDU 3's second branch is at `hot_c`, and the others at 36 °C."""
    plain = {
        "branch_temperature_k": np.array([36.0] * 5 + [hot_c]) + ZERO,
        "branch_power_w": np.full(6, load_w),
        "supply_temperature_k": HELD.supply_k,
        "wet_bulb_k": ZERO + 15,
        "tower_temperature_k": ZERO + 26,
        "fan_power_w": 20e3,
        "pump_power_w": 16e3,
        "leak": 0.0,
        "in_force": HELD,
        "readback": HELD,
        "has_bms": True,
    }
    return Reading(**plain | more)


def offer(supply_c=(31, 31, 31), **more):
    held = {"dp_kpa": HELD.dp_kpa, "valves": HELD.valves, "tower_k": HELD.tower_k}
    asked = held | {"supply_k": np.add(supply_c, ZERO), "keeps_reserve": True} | more
    return Offer(controller="mine", proposal=validate(Proposal(**asked), SITE))


def tick(seen=None, offered=None, *, after=None, time=None, rules=RULES, shadows=(), **orders):
    """The first tick of a run, or the one `after` another."""
    number, time_s = (after.tick + 1, after.time_s + rules.period_s) if after else (0, 0.0)
    time = time or (after.time + rules.period_s if after else EPOCH)
    state = after and state_after(after)
    sensed = observe(seen or reading(), state, rules, number, time_s, Orders(**orders))
    return step(sensed, offered or offer(), time=time, shadows=shadows)


def run(*stretches, after=None):
    """Each stretch is a number of ticks, and the arguments of `tick` for them."""
    records = []
    for count, arguments in stretches:
        for number in range(count):
            once = arguments if not number else arguments | {"time": None}
            records.append(after := tick(**once, after=after))
    return records


def a_trip():
    """Ten minutes: a job arrives, CDU 3 trips for 90 s, and somebody pauses for the last 60 s."""
    moving = offer((31, 31, 29.5), reasons=LOAD_ROSE)
    return run(
        (120, {}),
        (30, {"seen": reading(44.0, 70e3), "offered": moving}),
        (90, {"seen": reading(52.3, 70e3)}),
        (300, {"seen": reading(40.0, 70e3)}),
        (60, {"seen": reading(40.0, 70e3), "paused": True}),
    )

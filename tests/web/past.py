"""Six hours of the hall's history, made by the real step and written by the real journal."""

import time

import numpy as np

from coldloop.codes import Custody
from coldloop.config.load import load
from coldloop.control.proposals import validate
from coldloop.control.record import Offer
from coldloop.control.step import observe, state_after, step
from coldloop.journal.writer import Writer
from coldloop.signals import Proposal, Reading, Setpoints

PERIOD_S = 8
#: Ticks. The trip begins in the middle of a chart's bucket, and so does the spike.
SHADOW, SPIKE, TRIP, LAST = range(300, 700), 1403, range(2402, 2410), 2499
#: How long before now the last of them was.
OUTAGE_S = 600


def write(folder):
    """Returns each tick's time. None is a whole second, as no real one is."""
    rules = load(folder / "config.toml", [f"loop.period_s={PERIOD_S}"]).rules
    site, state = rules.site, None
    times = int(time.time()) - OUTAGE_S + 0.6 + PERIOD_S * np.arange(-LAST, 1.0)
    own = Setpoints(np.full(3, 302.15), np.full(3, 31.0), site.equal_shares, np.array(297.15))
    (folder / ".coldloop").mkdir()
    journal = Writer(folder / ".coldloop", 1000, patience_s=60)
    for tick, when in enumerate(times.tolist()):
        wave, shadow = np.sin(tick / 90), tick in SHADOW
        branch_k = 307.0 + np.arange(6) * 0.5 + wave
        branch_k[2] = 325.4 if tick in TRIP else 317.0 if tick == SPIKE else branch_k[2]
        reading = Reading(
            branch_temperature_k=branch_k,
            branch_power_w=np.full(6, 62e3 + 8e3 * wave),
            supply_temperature_k=np.full(3, 302.15),
            flow_l_per_s=np.full(3, 9.0),
            tower_temperature_k=297.15,
            dry_bulb_k=288.0 + 3 * np.sin(tick / 800),
            fan_power_w=12e3 + 2e3 * wave,
            chiller_power_w=30e3,
            leak=0.0,
            has_bms=True,
            in_control=not shadow,
            custody=Custody.SHADOW if shadow else Custody.COLDLOOP,
            in_force=own if shadow or not tick else None,
        )
        # After the trip it asks for swings that only the slew limit holds back.
        dp_kpa = 26.0 + 9 * (tick % 2) if tick > TRIP.stop else 31.0 + wave
        asked = validate(Proposal(supply_k=301.0, dp_kpa=dp_kpa, tower_k=296.0), site)
        sensed = observe(reading, state, rules, tick, tick * PERIOD_S)
        record = step(sensed, Offer(controller="fixed", proposal=asked), time=when)
        state = state_after(record)
        journal.publish(record)
    journal.close()
    return times.tolist()

import pickle
from dataclasses import fields, replace

import numpy as np

from coldloop import Limits, Objective, Proposal, Reading, Setpoints, Site
from coldloop.control.record import Rules
from coldloop.control.step import observe
from coldloop.host.messages import pack_observation, unpack_observation

SITE = Site(("a", "b"), (("1",), ("1", "2", "3")))


def observation(**changes):
    reading = Reading(
        branch_temperature_k=np.array([303.0, np.nan, 305.0, 311.0]),
        branch_power_w=np.array([1e4, 2e4, 3e4, 4e4]),
        supply_temperature_k=np.array([299.0, 298.0]),
        wet_bulb_k=290.0,
    )
    seen = observe(reading, None, Rules(SITE, Limits(), Objective(), 1.0), 7, 7.0).observation
    return replace(seen, tripped=np.array([False, True]), limited=("slew",), **changes)


def sent(seen):
    return unpack_observation(pickle.loads(pickle.dumps(pack_observation(seen))), SITE)


def test_a_worker_gets_every_field_of_the_observation():
    seen = observation(advice=Proposal(supply_k=300.0), advice_age_s=4.0)
    got = sent(seen)
    for field in fields(seen):
        ours, theirs = getattr(seen, field.name), getattr(got, field.name)
        if isinstance(ours, Setpoints):
            for one, other in zip(ours.arrays(), theirs.arrays(), strict=True):
                np.testing.assert_array_equal(one, other, strict=True)
        else:
            np.testing.assert_equal(ours, theirs)


def test_reloaded_limits_reach_the_worker():
    sent(observation())
    assert sent(observation(limits=Limits(branch_trip_k=330.0))).limits.branch_trip_k == 330.0


def test_a_plugin_may_write_to_its_arrays():
    got = sent(observation())
    got.baseline.supply_k[0], got.tripped[0] = 1.0, True
    assert (got.baseline.supply_k[0], got.command.supply_k[0]) == (1.0, 301.15)

import pickle
from dataclasses import fields, replace

import numpy as np

from coldloop import Limits, Objective, Proposal, Reading, Setpoints, Site, wire
from coldloop.alarms import Alarm, AlarmCode
from coldloop.codes import Mode
from coldloop.control.proposals import validate
from coldloop.control.record import Rules
from coldloop.control.step import observe
from coldloop.host.messages import Answer, Reply, pack_observation, unpack_observation
from coldloop.host.worker import proposed
from coldloop.orders import Notice
from coldloop.points import SENSORS
from coldloop.reasons import Because, Reason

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
    sensors = {
        point.field: np.arange(SITE.size(point.scope)) + 0.5 + row
        for row, point in enumerate(SENSORS.values())
    }
    seen = observation(
        **{name: values if len(values) > 1 else values[0] for name, values in sensors.items()},
        advice=Proposal(supply_k=300.0),
        advice_age_s=4.0,
        modes=(Mode.CONTROL, Mode.OUT),
        held=Setpoints.resting(SITE, 290.0),
        notices=(Notice(4e6, (1,), 300.0, 900.0),),
    )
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


def test_the_daemon_gets_every_field_of_the_proposal():
    proposal = Proposal(
        supply_k=[300.0, 301.0],
        tower_k=295.0,
        abstain=[False, True],
        rationale="Cold outside.",
        reasons=[Reason(Because.NOTICE, "supply", 1, change=4e6, move=-1.0, limit=313.0)],
        alarms=[Alarm(AlarmCode.DRIFT, "It has drifted.", (1,))],
        details={"gains": np.arange(2.0), "name": "x"},
    )
    valid = validate(proposal, SITE)
    got = wire.reader(Reply)(wire.pack(Answer(proposed(valid)))).proposal
    for field in fields(valid):
        ours, theirs = getattr(valid, field.name), getattr(got, field.name)
        np.testing.assert_equal(theirs, list(ours) if isinstance(ours, tuple) else ours)

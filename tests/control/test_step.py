from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coldloop import (
    Alarm,
    AlarmCode,
    Because,
    Limits,
    Objective,
    Proposal,
    Reading,
    Reason,
    Setpoints,
    Site,
)
from coldloop.control.proposals import Invalid, validate
from coldloop.control.record import Offer, Rules
from coldloop.control.step import observe, state_after, step
from coldloop.explain import explain
from coldloop.orders import Orders
from tests.control import strategies

SITE = Site.uniform(2, 3)
RULES = Rules(SITE, Limits(), Objective(), 1.0)
READING = Reading(
    branch_temperature_k=np.full(6, 303.15),
    branch_power_w=np.full(6, 30e3),
    supply_temperature_k=np.full(2, 301.15),
    wet_bulb_k=293.0,
)


def tick(proposal=None, reading=READING, rules=RULES, state=None, **more):
    offer = Offer(controller="mine", proposal=validate(proposal, rules.site))
    time_s = 0.0 if state is None else state.time_s + 1
    return step(observe(reading, state, rules, 0, time_s), offer, time=0.0, **more)


@settings(max_examples=100)
@given(st.data(), strategies.sites(), st.sampled_from(["track", "energy"]))
def test_any_reading_gives_a_safe_command_and_an_explanation(data, site, kind):
    rules, state = Rules(site, Limits(), Objective(kind=kind), 1.0), None
    for _ in range(3):
        record = tick(None, data.draw(strategies.readings(site)), rules, state)
        state, command = state_after(record), record.command
        assert ((command.supply_k >= 293.15) & (command.supply_k <= 313.15)).all()
        assert ((command.dp_kpa >= 25) & (command.dp_kpa <= 38)).all()
        assert 293.15 <= command.tower_k <= 313.15
        assert site.sum_by_cdu(command.valves) == pytest.approx(1)
        assert "The baseline stands in for mine" in explain(record)


@pytest.mark.parametrize("value_k", [-3276.8, 0.0, 29.4, 6553.5, np.inf, np.nan])
def test_an_implausible_temperature_is_unknown_and_closes_no_valve(value_k):
    reading = replace(READING, branch_temperature_k=np.array([value_k, *[303.0] * 5]))
    record = tick(Proposal(valves=[0, 1, 1, 1, 1, 1]), reading)
    assert np.isnan(record.reading.branch_temperature_k[0])
    assert record.command.valves[0] >= 1 / 3 - 1e-12
    assert "branch temperature on CDU 1" in record.alarms[0].text


def test_what_a_proposal_leaves_out_is_the_baselines():
    hot = replace(READING, branch_temperature_k=np.full(6, 312.0))
    alone = tick(None, hot).command
    record = tick(Proposal(supply_k=301.2, abstain=[False, True]), hot)
    assert record.command.supply_k.tolist() == [301.2, alone.supply_k[1]]
    assert (record.command.dp_kpa == alone.dp_kpa).all()
    assert (record.controller, record.fallback) == ("mine", False)


def test_a_proposal_that_says_nothing_counts_as_fallback():
    assert tick(Proposal(rationale="No idea.")).fallback


def test_a_pause_leaves_the_baseline():
    record = tick(Proposal(supply_k=310.0), orders=Orders(paused=True))
    assert (record.controller, record.hand_back) == ("baseline", "paused")
    assert (record.command.supply_k == tick().command.supply_k).all()


def test_commands_move_on_from_what_the_plant_holds():
    held = Setpoints(np.array([305.0, np.nan]), np.full(2, np.nan), np.full(6, np.nan), np.nan)
    record = tick(Proposal(supply_k=310.0, keeps_reserve=True), replace(READING, in_force=held))
    assert record.command.supply_k == pytest.approx([305.1, 301.25])


@pytest.mark.parametrize(
    ("leak", "enable", "why"),
    [(0, 1, ""), (1, 1, "leak"), (0, 0, "disabled"), (np.nan, 0, "disabled")]
    + [(*unread, "interlock_unknown") for unread in [(np.nan, 1), (0, np.nan)]],
)
def test_an_unknown_interlock_hands_the_plant_back(leak, enable, why):
    rules = replace(RULES, site=replace(SITE, sensors=SITE.sensors | {"leak", "enable"}))
    assert tick(None, replace(READING, leak=leak, enable=enable), rules).hand_back == why


def test_the_tick_that_hands_a_real_plant_back_does_not_claim_to_have_sent_anything():
    paused = Orders(paused=True)
    assert not tick(None, replace(READING, has_bms=True), orders=paused).sent.any()
    assert tick(orders=paused).sent.all()


def test_the_last_known_dew_point_outlasts_its_sensor():
    rules = replace(RULES, site=replace(SITE, sensors=SITE.sensors | {"dew_point"}))
    state = state_after(tick(None, replace(READING, dew_point_k=298.0), rules))
    tripping = replace(READING, branch_temperature_k=np.full(6, 325.0))
    assert (tick(None, tripping, rules, state).command.supply_k == 300.0).all()


def test_the_explanation_says_what_was_really_sent():
    text = explain(tick(Proposal(supply_k=333.15, rationale="Hot\x1b[31m is good.")))
    assert "“Hot is good.”" in text
    assert "headroom for the load: 60.0 °C was asked, and 28.0 °C is" in text


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ({"supply_k": 300}, "returned a dict"),
        (Proposal(supply_k=float("nan")), "NaN in supply_k"),
        (Proposal(tower_k=float("inf")), "infinity in tower_k"),
        (Proposal(dp_kpa=[30.0] * 3), "wrong shape"),
        (Proposal(tower_k=[300.0, 300.0]), "wrong shape"),
        (Proposal(valves=[[1, 2], [3]]), "ragged"),
        (Proposal(supply_k="300"), "wrong type"),
        (Proposal(supply_k=True), "wrong type"),
        (Proposal(supply_k=[300, None]), "wrong type"),
        (Proposal(rationale=7), "rationale"),
        (Proposal(reasons=["too hot"]), "not a list of coldloop.Reason"),
        (Proposal(reasons=[Reason(Because.OVER_AIM, "supply", cdu=2)]), "does not exist"),
        (Proposal(reasons=[Reason(Because.READING, "supply", point="mood")]), "does not exist"),
        (Proposal(reasons=[Reason(Because.TRIP, "supply")]), "only Coldloop may give"),
        (Proposal(alarms=[Alarm(AlarmCode.TRIP, "Made up.")]), "not AlarmCode.DRIFT"),
    ],
)
def test_an_invalid_proposal_is_named_for_what_it_is(answer, complaint):
    with pytest.raises(Invalid, match=complaint):
        validate(answer, SITE)


def test_valves_may_come_as_a_row_for_each_cdu():
    assert validate(Proposal(valves=[[1, 2, 3], [4, 5, 6]]), SITE).valves.tolist() == [*range(1, 7)]

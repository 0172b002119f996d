import contextlib
import json
import math
import threading
from dataclasses import replace

import numpy as np
import pytest

import coldloop
from coldloop import wire
from coldloop.control.proposals import validate
from tests.llm.scenes import SITE, C, controller, names_in, observation, sensible
from tests.llm.servers import fails, says, trickles

TWELVE = coldloop.Site.uniform(12)


def test_the_real_model_decides_in_the_reasoned_form(llama_server):
    site = coldloop.Site(("East hall",), (("a", "b"),))
    proposal = controller(llama_server, site, examples=0).decide(observation(site, 35.0))
    assert validate(proposal, site).abstain is None
    assert proposal.details["requests"] == 1
    assert C + 20 <= proposal.supply_k[0] <= C + 28
    assert proposal.valves.sum() == pytest.approx(1)
    assert proposal.rationale


def test_the_real_model_decides_in_the_compact_form_and_passes_the_check(llama_server):
    llm = controller(llama_server, form="compact", tuned=True)
    proposal = llm.decide(observation())
    assert proposal.details["requests"] == proposal.details["valid_replies"] == 1
    assert abs(proposal.tower_k - (C + 25.556)) < 0.21
    assert "honours the schema" in llm.check()[1]


def test_the_check_names_the_models_that_the_server_has(llama_server):
    with pytest.raises(coldloop.InputError, match=r"'Qwen/Qwen3-8B' is not on.*SmolLM2"):
        controller(llama_server, model="Qwen/Qwen3-8B").check()


def test_the_check_finds_a_server_that_ignores_the_schema_or_is_away(fake_server):
    fake_server.will(says("Cool."))
    with pytest.raises(coldloop.ColdloopError, match="does not honour the schema"):
        controller(fake_server).check()
    fake_server.stop()
    with pytest.raises(coldloop.Unavailable, match="could not be reached"):
        controller(fake_server).check()


def test_a_reply_becomes_setpoints_and_is_recorded(fake_server):
    fake_server.will(says(sensible(tower_level=0)))
    proposal = controller(fake_server).decide(observation())
    assert proposal.supply_k == pytest.approx([C + 25] * 5)
    assert proposal.dp_kpa == pytest.approx([33] * 5)
    assert proposal.valves == pytest.approx([0.5, 0.25, 0.25] * 5)
    assert proposal.tower_k == pytest.approx(C + 25.356)
    details = wire.unpack(wire.pack(proposal.details))
    assert details["goals_k"] == pytest.approx([C + 29] * 5)
    (exchange,) = details["exchanges"]
    asked = {"role": "user", "content": exchange["prompt"]}
    assert fake_server.requests[0]["messages"] == [*details["prefix"], asked]
    assert json.loads(exchange["reply"])["reasoning"] == proposal.rationale


def test_the_prompt_has_a_fixed_prefix_and_then_state_trends_and_labels(fake_server):
    fake_server.will(says(sensible()))
    llm = controller(fake_server)
    llm.decide(observation())
    llm.decide(observation(celsius=[36, 30, 24, 30, 30], branch_trend_k_per_s=np.full(15, 0.01)))
    first, second = (request["messages"] for request in fake_server.requests)
    assert first[:-1] == second[:-1]
    assert [each["role"] for each in first] == ["system", *["user", "assistant"] * 3, "user"]
    assert "Supply 20-40 C. Pressure 25-38 kPa." in first[0]["content"]
    state = second[-1]["content"]
    assert "CDU 1: branches 36.0 36.0 36.0 C, above target, rising 0.6 K/min" in state
    assert "CDU 3: branches 24.0 24.0 24.0 C, below target" in state


def test_a_large_site_makes_more_requests_of_the_same_size_and_few_at_once(fake_server):
    together, at_once, most = threading.Barrier(3, timeout=60), [], []

    def counted(body):
        at_once.append(1)
        together.wait()
        most.append(len(at_once))
        together.wait()
        at_once.pop()
        return sensible()(body)

    site = coldloop.Site.uniform(60)
    fake_server.will(says(counted))
    assert not controller(fake_server, site, concurrency=3).decide(observation(site)).abstain.any()
    assert [len(names_in(body)) for body in fake_server.requests] == [5] * 12
    assert max(most) == 3


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (says("I would lower the supply."), "not one JSON object"),
        (says('{"reasoning": "It', "length"), "cut short"),
        (says(sensible(supply_c=55)), "supply_c, 55 is greater than the maximum of 40"),
        (says(sensible(supply_c=math.nan)), "nan is not of type 'integer'"),
        (says(sensible(supply_c=True)), "True is not of type 'integer'"),
        (says(sensible(reasoning="\ud800")), "not one JSON object"),
        (says('{"reasoning": "", "cdus": {}, "tower_level": 1}'), "'1' is a required property"),
        (says("[" * 50_000), "not one JSON object"),
        (says(None), "not one JSON object"),
    ],
)
def test_a_retry_tells_the_model_what_was_wrong(fake_server, bad, complaint):
    fake_server.will(bad, says(sensible()))
    proposal = controller(fake_server).decide(observation())
    assert complaint in fake_server.requests[1]["messages"][-1]["content"]
    assert (proposal.details["requests"], proposal.details["valid_replies"]) == (2, 1)


def test_retries_are_bounded_and_the_next_proposal_reports_them(fake_server):
    fake_server.will(fails(429), fails(500), says("Open every valve!"), says(sensible()))
    llm = controller(fake_server)
    with pytest.raises(coldloop.Unavailable, match="no reply that fits") as caught:
        llm.decide(observation())
    assert "valve" not in str(caught.value)
    assert len(fake_server.requests) == 3
    details = llm.decide(observation(time_s=15)).details
    assert (details["requests"], details["valid_replies"]) == (4, 1)
    assert details["exchanges"][2]["reply"] == "Open every valve!"


def test_a_bad_reply_costs_only_its_own_group_which_holds_until_it_expires(fake_server):
    llm = controller(fake_server, TWELVE, retries=0)
    llm.max_age_s = 100
    fake_server.will(says(sensible(25)))
    llm.decide(observation(TWELVE))
    fake_server.will(says(lambda body: "No." if "6" in names_in(body) else sensible(22)(body)))
    holding = llm.decide(observation(TWELVE, time_s=60))
    assert holding.supply_k - C == pytest.approx([22] * 5 + [25] * 5 + [22] * 2)
    assert not holding.abstain.any()
    expired = llm.decide(observation(TWELVE, time_s=llm.max_age_s))
    assert expired.abstain.tolist() == [False] * 5 + [True] * 5 + [False] * 2


@pytest.mark.parametrize("all_fail_s", [15, 45, 75, 90, 999])
def test_no_action_stands_past_its_age_whenever_the_other_groups_fail_too(fake_server, all_fail_s):
    llm, stood_s = controller(fake_server, TWELVE, retries=0), []
    llm.max_age_s = 100
    fake_server.will(says(sensible(25)))
    for time_s in range(0, 240, 15):
        with contextlib.suppress(coldloop.Unavailable):
            proposal, made_s = llm.decide(observation(TWELVE, time_s=time_s)), time_s
        # As the host does: a proposal stands until the next, or until it is too old.
        if proposal and not proposal.abstain[5] and time_s - made_s <= llm.max_age_s:
            stood_s.append(min(time_s + 15, made_s + llm.max_age_s))
        some = says(lambda body: "No." if "6" in names_in(body) else sensible(22)(body))
        fake_server.will(says("No.") if time_s + 15 >= all_fail_s else some)
    assert 90 <= max(stood_s) <= 100


def test_the_check_tells_a_model_that_thinks_from_one_that_is_long(fake_server):
    fake_server.will(says("<think>The supply", "length"))
    with pytest.raises(coldloop.ColdloopError, match=r"thinks first\. Set llm\.max_tokens"):
        controller(fake_server).check()


def test_groups_that_time_left_out_go_first_in_the_next_decision(fake_server):
    llm = controller(fake_server, TWELVE, {"timeout_s": 1.5}, concurrency=1)
    fake_server.will(trickles)
    for time_s in (0, 15):
        with pytest.raises(coldloop.Unavailable, match="did not answer within"):
            llm.decide(observation(TWELVE, time_s=time_s))
    assert [names_in(body)[0] for body in fake_server.requests] == ["1", "6"]


@pytest.mark.parametrize(
    ("celsius", "supply_c", "tower_level", "rule"),
    [(36.0, 33, 8, "no_heating_above_target"), (24.0, 21, 0, "no_cooling_below_target")],
)
def test_a_move_the_wrong_way_is_held_and_recorded(
    fake_server, celsius, supply_c, tower_level, rule
):
    fake_server.will(says(sensible(supply_c, tower_level)))
    seen = observation(celsius=[celsius] * 4 + [30.0])
    proposal = controller(fake_server).decide(seen)
    assert proposal.supply_k - C == pytest.approx([28] * 4 + [supply_c])
    assert proposal.tower_k == pytest.approx(C + 25.556)
    corrections = proposal.details["corrections"]
    assert [each["cdu"] for each in corrections] == ["1", "2", "3", "4", None]
    assert {each["rule"] for each in corrections} == {rule}
    held = [(each.kind, each.cdu) for each in validate(proposal, SITE).reasons]
    assert held == [(coldloop.Because.AT_AIM, cdu) for cdu in (0, 1, 2, 3, None) if celsius > 30]
    unchecked = controller(fake_server, direction_checks=False).decide(seen)
    assert unchecked.supply_k - C == pytest.approx([supply_c] * 5)


def test_cooling_is_never_blocked_for_a_cold_cdu_with_one_hot_branch(fake_server):
    fake_server.will(says(sensible(21)))
    seen = observation(branch_temperature_k=C + np.tile([22.0, 22.0, 36.0], 5))
    assert controller(fake_server).decide(seen).details["corrections"] == []


def test_a_site_with_one_actuator_and_unknown_readings_is_asked_for_just_that(fake_server):
    site = replace(SITE, actuators=frozenset({"supply"}))
    unknown = np.full(15, math.nan)
    seen = observation(site, math.nan, branch_power_w=unknown, wet_bulb_k=math.nan)
    fake_server.will(says('{"set":"A05 B95 C95 D95 E95"}'))
    proposal = controller(fake_server, site, form="compact").decide(seen)
    assert proposal.supply_k - C == pytest.approx([20, 30, 30, 30, 30])
    assert proposal.dp_kpa is proposal.valves is proposal.tower_k is None
    assert "A?????:??? unknown" in fake_server.requests[0]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"form": "short"}, "controllers.llm.form"),
        ({"group_size": 27}, "controllers.llm.group_size = 27"),
        ({"approach_k": [9, 3]}, "lowest, highest"),
        ({"base_url": "localhost"}, "controllers.llm.base_url"),
        ({"examples_file": "missing.json"}, "cannot be read"),
        ({"examples_file": __file__}, "does not hold examples"),
    ],
)
def test_a_wrong_option_is_named(fake_server, options, complaint):
    with pytest.raises(coldloop.InputError, match=complaint):
        controller(fake_server, **options)

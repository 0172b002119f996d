import asyncio
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import coldloop
from coldloop.config.load import load
from coldloop.control.proposals import validate
from coldloop.service.assembly import run_episode
from coldloop_plugins.hybrid import Hybrid
from coldloop_plugins.ppo import Ppo
from tests.ppo.scenes import ENERGY, SITE, C, observation

FIELDS = ("supply_k", "dp_kpa", "valves", "tower_k")


def advised(options=None, age_s=0.0, goals_c=None, advice=None, **scene):
    asked = {"supply_k": C + 25, "dp_kpa": 36, "valves": [0.5, 0.25, 0.25], "tower_k": C + 20.2}
    details = {"llm_latency_s": 7.0, "goals_k": None if goals_c is None else C + goals_c}
    advice = validate(coldloop.Proposal(**asked | (advice or {}), details=details), SITE)
    seen = observation(**scene, advice=advice, advice_age_s=age_s)
    return validate(Hybrid(SITE, options or {}).decide(seen), SITE)


def alpha(**scene):
    return advised(**scene).details["alpha"][0]


def test_with_no_advice_it_is_exactly_ppo():
    hybrid, ppo = Hybrid(SITE, {}), Ppo(SITE, {})
    for step in range(7):
        seen = observation(celsius=28 + step * np.arange(5) / 3, time_s=15.0 * step)
        ours, theirs = hybrid.decide(seen), ppo.decide(seen)
        assert all(np.array_equal(getattr(ours, name), getattr(theirs, name)) for name in FIELDS)
        assert repr(ours.reasons) == repr(theirs.reasons)
        assert not ours.details["alpha"].any()


def test_the_action_is_the_recorded_blend_of_the_two_recorded_actions():
    proposal = advised(celsius=[30, 31, 29, 30.5, 30])
    facts = proposal.details
    weights = (
        facts["alpha"],
        facts["alpha"],
        SITE.per_branch(facts["alpha"]),
        facts["tower_alpha"],
    )
    for name, weight in zip(FIELDS, weights, strict=True):
        blend = (1 - weight) * facts["rl"][name] + weight * facts["llm"][name]
        assert getattr(proposal, name) == pytest.approx(blend, abs=1e-5)
    assert facts["tower_alpha"] == facts["alpha"].min() > 0
    assert facts["llm_latency_s"] == 7.0


def test_alpha_follows_temperature_and_energy_and_the_special_cases():
    rated_w = 164_054
    assert alpha(fan_power_w=0.0) == pytest.approx(0.15)
    assert alpha(fan_power_w=np.nan, celsius=32.5) == pytest.approx(0.075)
    assert alpha(fan_power_w=rated_w, celsius=33) == pytest.approx(0.06 + 0.15)
    assert alpha(fan_power_w=rated_w) == pytest.approx(1.5 * 0.3)
    assert alpha(fan_power_w=rated_w, branch_trend_k_per_s=np.full(15, 0.02)) == pytest.approx(0.3)
    assert alpha(fan_power_w=rated_w, celsius=36) == pytest.approx(0.25 * 0.15)


def test_alpha_and_the_goal_decay_with_the_age_of_the_advice():
    assert alpha(age_s=120) == pytest.approx(alpha() / 4)
    assert advised(goals_c=29, age_s=60).details["goals_k"] == pytest.approx(C + 29.5)


def test_the_advised_goal_conditions_the_policy():
    cooler, warmer = (advised(goals_c=c).details["rl"]["supply_k"] for c in (28.5, 31.5))
    assert (warmer > cooler + 0.5).all()


def test_advice_cannot_move_a_goal_far_or_raise_a_ceiling():
    assert advised(goals_c=90).details["goals_k"] == pytest.approx(C + 32)
    assert advised(goals_c=49, objective=ENERGY).details["goals_k"] == pytest.approx(C + 45)


@pytest.mark.parametrize(("celsius", "asked_c"), [(33, 39), (27, 20)])
def test_advice_that_pushes_away_from_the_target_is_blocked(celsius, asked_c):
    asked = {"supply_k": C + asked_c, "tower_k": C + asked_c}
    proposal = advised(celsius=celsius, advice=asked)
    for name in asked:
        assert getattr(proposal, name) == pytest.approx(proposal.details["rl"][name], abs=1e-5)
        assert proposal.details["blocked"][name].all()


def test_no_advice_counts_for_a_cdu_that_is_tripped_unseen_or_passed_over():
    load_w = np.array([np.nan] + [3e4] * 14)
    proposal = advised(
        advice={"abstain": np.arange(5) == 1}, tripped=np.arange(5) == 2, branch_power_w=load_w
    )
    assert (proposal.details["alpha"] > 0).tolist() == [False, False, False, True, True]
    assert proposal.abstain.tolist() == [True, False, False, False, False]
    assert proposal.details["tower_alpha"] == 0


@settings(max_examples=15)
@given(st.floats(-1e9, 1e9), st.floats(0, 1e4), st.floats(15, 60), st.floats(0, 1))
def test_wild_advice_never_takes_the_blend_past_a_limit(value, age_s, celsius, weight):
    options = {"temperature_weight": weight, "energy_weight": 1.0}
    proposal = advised(options, age_s, value, dict.fromkeys(FIELDS, value), celsius=celsius)
    assert ((proposal.supply_k >= C + 20) & (proposal.supply_k <= C + 40)).all()
    assert ((proposal.dp_kpa >= 25) & (proposal.dp_kpa <= 38)).all()
    assert (proposal.valves > 0).all()


def test_the_policys_reasons_count_for_its_share_of_the_blend():
    advice = validate(coldloop.Proposal(supply_k=C + 22), SITE)
    hybrid, ppo = Hybrid(SITE, {"goal_reach_k": 0}), Ppo(SITE, {})
    for step, seen in enumerate(
        [observation(), observation(branch_temperature_k=np.full(15, C + 31.5))]
    ):
        seen = replace(seen, time_s=15.0 * step, advice=advice, advice_age_s=0.0)
        ours, theirs = hybrid.decide(seen), ppo.decide(seen)
    alpha = ours.details["alpha"][0]
    assert alpha > 0
    assert ours.reasons[0].move == pytest.approx((1 - alpha) * theirs.reasons[0].move)


def test_a_misspelt_option_is_named_under_its_own_table():
    with pytest.raises(coldloop.InputError, match=r"controllers\.hybrid\.half_life .*half_life_s"):
        Hybrid(SITE, {"half_life": 3})


def episode(controller, duration_s, *overrides):
    records, quick = [], ["loop.period_s=15", "plant.engine=direct", "site.cdus=1"]
    asyncio.run(
        run_episode(load(None, [*quick, *overrides]), controller, duration_s, records.append)
    )
    return records


def test_it_blends_the_advice_of_a_real_model(llama_server):
    small = ["controllers.llm.form=compact", "controllers.llm.tuned=true"]
    records = episode("hybrid", 30, *llama_server.sets()[1::2], *small)
    facts = records[-1].offer.proposal.details
    assert not any(record.fallback for record in records)
    assert facts["alpha"][0] > 0
    assert facts["llm_latency_s"] > 0
    assert set(facts["llm"]) == set(facts["rl"])


def test_with_the_server_gone_it_sends_what_ppo_sends(fake_server):
    fake_server.stop()
    ours, theirs = (episode(name, 120, *fake_server.sets()[1::2]) for name in ("hybrid", "ppo"))
    for one, other in zip(ours, theirs, strict=True):
        assert not one.fallback
        assert all(map(np.array_equal, one.command.arrays(), other.command.arrays()))

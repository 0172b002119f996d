import contextlib
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import coldloop
from coldloop_plugins.llm import examples
from coldloop_plugins.llm.controller import FORMS
from coldloop_plugins.llm.form import BadReply, shares
from coldloop_plugins.llm.options import LlmOptions
from coldloop_plugins.llm.terms import Action, Frame, Setting
from tests.llm.scenes import SITE, C, observation, view

ACTUATORS = ["supply", "dp", "valve", "tower"]


def form_for(name, site=SITE, limits=None, objective=None):
    limits, objective = limits or coldloop.Limits(), objective or coldloop.Objective()
    options = LlmOptions(form=name, approach_k=(5.356, 5.756))
    return FORMS[name](Frame.of(site, limits, objective, options))


@pytest.mark.parametrize("name", FORMS)
@given(
    counts=st.lists(st.integers(1, 6), min_size=1, max_size=7),
    actuators=st.frozensets(st.sampled_from(ACTUATORS), min_size=1),
    supply_c=st.floats(20, 30),
    dp_kpa=st.floats(25, 38),
    approach_k=st.floats(5.356, 5.756),
    seed=st.integers(0, 99),
)
def test_an_action_survives_being_written_and_read(
    name, counts, actuators, supply_c, dp_kpa, approach_k, seed
):
    names = tuple(f"hall {place}" for place in range(len(counts)))
    site = coldloop.Site(names, tuple(tuple("abcdef"[:count]) for count in counts), actuators)
    form, seen = form_for(name, site), view(site, observation(site), range(len(counts)))
    dice = np.random.default_rng(seed)
    valves = [shares(dice.uniform(0.6, 1, count)) for count in counts]
    action = Action(tuple(Setting(C + 31, C + supply_c, dp_kpa, v) for v in valves), approach_k)
    text = form.exchange(seen, action)[1]["content"]
    read = form.parse(seen, text)
    assert len(text) < form.max_tokens(seen)
    assert read.approach_k == (
        pytest.approx(approach_k, abs=0.026) if "tower" in actuators else None
    )
    for setting, wanted in zip(read.cdus, valves, strict=True):
        assert setting.goal_k == pytest.approx(C + (30 if name == "fine" else 31))
        assert setting.supply_k == (
            pytest.approx(C + supply_c, abs=0.56) if "supply" in actuators else None
        )
        assert setting.dp_kpa == (pytest.approx(dp_kpa, abs=0.73) if "dp" in actuators else None)
        assert setting.valves == (pytest.approx(wanted, abs=0.02) if "valve" in actuators else None)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["set", "cdus", "1"]), inner),
    max_leaves=6,
)


@pytest.mark.parametrize("name", FORMS)
@given(text=st.text() | JSON.map(json.dumps))
def test_nonsense_is_refused_in_few_words(name, text):
    with pytest.raises(BadReply) as caught:
        form_for(name).parse(view(SITE, observation(), range(5)), text)
    assert len(str(caught.value)) < 400


@given(digits=st.text("0123456789", min_size=7, max_size=7))
def test_no_compact_reply_can_pass_a_limit(digits):
    limits = coldloop.Limits(supply_k=(295.6, 301.2), dp_kpa=(26.5, 26.5))
    text = json.dumps({"set": f"A{digits[:6]} tower{digits[6]}"})
    with contextlib.suppress(BadReply) if digits[6] == "9" else contextlib.nullcontext():
        form = form_for("compact", limits=limits)
        (setting,) = form.parse(view(SITE, observation(), range(1)), text).cdus
        assert 295.6 <= setting.supply_k <= 301.2
        assert setting.dp_kpa == 26.5
        assert min(setting.valves) >= 0.5 / 3
        assert sum(setting.valves) == pytest.approx(1)


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("objective", [{}, {"target_k": 308.15}, {"kind": "energy"}])
def test_the_shipped_examples_are_hot_cold_and_uneven_and_valid_on_any_site(name, objective):
    limits = coldloop.Limits(supply_k=(297.65, 305.15), dp_kpa=(100.0, 140.0))
    form = form_for(name, limits=limits, objective=coldloop.Objective(**objective))
    shown = examples.load(examples.SHIPPED["track"], SITE.actuators).fitted(form.frame, 3)
    for seen, action in shown:
        assert form.parse(seen, form.exchange(seen, action)[1]["content"]).cdus
    cdus = [cdu for seen, _ in shown for cdu in seen.cdus]
    assert {"above", "below"} <= {form.frame.side(cdu) for cdu in cdus}
    assert max(map(examples.unevenness, cdus)) > 0.5


def test_the_fine_form_tells_like_cdus_apart_and_shows_nothing_of_the_setpoints_in_force():
    question, seen = form_for("fine").question, observation(celsius=40.0)
    each = [view(SITE, seen, range(cdu, cdu + 1)) for cdu in range(SITE.n_cdus)]
    assert len(set(map(question, each))) == SITE.n_cdus
    moved = replace(each[0].cdus[0], dp_kpa=37.0, supply_k=C + 35)
    assert question(replace(each[0], cdus=(moved,))) == question(each[0])

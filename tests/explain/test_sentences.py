import re
from dataclasses import replace
from datetime import UTC

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coldloop import Limits, Objective, Proposal
from coldloop.alarms import Alarm, AlarmCode
from coldloop.codes import Custody, Mode
from coldloop.control.proposals import validate
from coldloop.control.record import Fault, Offer, Rules
from coldloop.explain import (
    Units,
    alarm_texts,
    custody,
    describe_intervention,
    explain,
    guard,
    story,
    tell,
)
from coldloop.explain.news import News
from coldloop.orders import Override
from coldloop.points import ACTUATORS, POINTS
from coldloop.reasons import PROPOSABLE, Because, Reason
from tests.control import strategies
from tests.explain.scenes import EPOCH, LOAD_ROSE, RULES, ZERO, a_trip, offer, reading, run, tick

MOVING = offer((31, 31, 29.5), reasons=LOAD_ROSE)
BASELINE = Offer(controller="baseline")
#: What only a command that reaches the plant may be said to do.
DONE = re.compile(r"\b(is sent|is going|is edging|is set|sends full|stays|slows|cools|has tripped)")
NOT_OURS = {
    "shadow mode": ({"in_control": False, "custody": Custody.SHADOW}, {}),
    "cut off from the broker": ({"in_control": False, "custody": Custody.CUT_OFF}, {}),
    "waiting to take over": ({"in_control": False}, {}),
    "a leak is reported": ({"leak": 1.0}, {}),
    "control is paused": ({}, {"paused": True}),
    "BMS's turn in the trial": ({}, {"block": 3, "bms_block": True}),
    "observe mode": ({}, {"modes": (Mode.OBSERVE,) * 3}),
}


def everything(record, *how):
    told = tell(record, *how)
    return " ".join([told.text, *told.rest])


def test_a_move_is_told_in_two_sentences_in_either_unit():
    record = tick(offered=MOVING)
    assert explain(record) == (
        "CDU 3's load rose by 180 kW, so its supply is going from 31.0 to 29.5 °C. The facility "
        "water stays at 26.0 °C, since any warmer would cost more in pumps than it saves in fans."
    )
    assert "from 87.8 to 85.1 °F" in explain(record, "F")
    assert "100.4 °F, 12.6 °F below the 113.0 °F ceiling" in everything(record, "F")


def test_steady_running_gets_one_short_line():
    text = explain(tick())
    assert text.startswith("Steady: ")
    assert (text.count(". "), len(text) < 120) == (0, True)


def test_a_figure_is_rounded_once():
    # By way of 37.8 °C it would be 100.0 °F.
    assert "is at 100.1 °F" in explain(tick(reading(37.84)), "F")
    assert "is at 37.8 °C" in explain(tick(reading(37.84)))


@pytest.mark.parametrize("cause", NOT_OURS)
@pytest.mark.parametrize("hot_c", [38.0, 52.2])
def test_while_the_bms_has_the_plant_it_says_so_and_why_and_would(cause, hot_c):
    sensed, orders = NOT_OURS[cause]
    record = tick(reading(hot_c, **sensed), MOVING, **orders)
    text = explain(record, "F")
    assert text.startswith("The BMS has the plant: ")
    assert cause in text
    assert "would" in text
    assert not DONE.search(everything(record, "F"))
    assert ("126.0 °F" in text and "Coldloop is not cooling it" in text) == (hot_c > 50)


def test_every_cause_and_every_rule_has_its_words():
    for cause in filter(None, Custody):
        assert custody(tick(reading(in_control=False, custody=cause))).endswith(".")
    assert guard._DOES.keys() == set(Because) - PROPOSABLE


def test_a_trip_is_told_first_and_alone():
    assert everything(tick(reading(52.2), MOVING)).count("sen") == 1
    assert explain(tick(reading(52.2), MOVING)) == (
        "CDU 3 has tripped: its branch 2 is at 52.2 °C, against a trip temperature of 50.0 °C. The "
        "guard sends full cooling: supply 20.0 °C, pressure 38.0 kPa and facility water 20.0 °C."
    )


def test_for_a_trip_on_the_bmss_cdu_only_the_facility_water_is_said_to_be_sent():
    text = explain(tick(reading(52.2), modes=(Mode.CONTROL, Mode.CONTROL, Mode.OBSERVE)))
    assert "The BMS has CDU 3" in text
    assert "The facility water is set to 20.0 °C" in text
    assert text.endswith("would send full cooling: supply 20.0 °C and pressure 38.0 kPa.")


def test_in_a_pilot_what_is_done_comes_before_what_would_be_and_a_trip_before_all():
    pilot = (Mode.OBSERVE, Mode.CONTROL, Mode.CONTROL)
    rose = [replace(LOAD_ROSE[0], cdu=cdu) for cdu in (0, 2)]
    text = explain(tick(offered=offer((29.5, 31, 29.5), reasons=rose), modes=pilot))
    assert text.startswith("The BMS has CDU 1")
    assert text.index("CDU 3's load rose") < text.index("CDU 1's load rose")
    text = explain(tick(reading(52.2), modes=pilot))
    assert text.startswith("CDU 3 has tripped")
    assert "The BMS has CDU 1" in text


def test_a_cdu_that_is_out_gets_no_warning_and_no_reasons():
    record = tick(reading(52.2), MOVING, modes=(Mode.CONTROL, Mode.CONTROL, Mode.OUT))
    assert explain(record, cdu=2) == "CDU 3 is out of service."
    assert "52.2" not in everything(record)
    assert "180 kW" not in everything(record)


def test_one_cdu_is_told_only_what_bears_on_it():
    assert "CDU 3" not in everything(tick(offered=MOVING), "C", 0)
    assert "facility water is set to 20.0 °C, for the trip on CDU 3" in explain(
        tick(reading(52.2)), cdu=0
    )


def test_a_change_too_small_to_show_is_recorded_and_not_narrated():
    record = tick(offered=offer((31, 31, 31.14)))
    (slowed,) = record.interventions
    assert describe_intervention(record, slowed) == ""
    assert "guard" not in everything(record)


def test_what_was_asked_is_always_the_controllers_own_figure():
    record = tick(offered=offer((31, 31, 47)))
    (text,) = tell(record).guard
    assert text.endswith("47.0 °C was asked, and 31.1 °C is sent, moving at the slew limit.")


def test_an_override_names_its_owner_and_holds_only_once_it_is_reached():
    def held_at(value_c):
        override = Override("supply", 1, ZERO + value_c, EPOCH + 7200, "kim", "filter change")
        return explain(tick(overrides=(override,)))

    assert held_at(31).startswith(
        "An override by kim holds CDU 2's supply at 31.0 °C, for another 2 h: “filter change”."
    )
    assert "asks for CDU 2's supply at 28.0 °C" in held_at(28)


def test_a_fallback_names_the_fault_and_gives_the_baselines_reasons():
    failing = Offer(controller="mine", standing="failing", fault=Fault("hung", "did not answer"))
    text = explain(tick(reading(46), failing))
    assert text.startswith("The baseline stands in for mine, which did not answer. ")
    assert "CDU 3's hottest branch is at 46.0 °C, over the 43.5 °C aim, so its supply" in text


def test_cdus_with_the_same_reason_are_told_of_together():
    floor = [Reason(Because.AT_LIMIT, "supply", cdu, limit=ZERO + 31) for cdu in range(3)]
    rules = replace(RULES, limits=Limits(supply_k=(ZERO + 31, ZERO + 40)))
    record = tick(offered=offer(reasons=floor), rules=rules)
    end = "stays at 31.0 °C, the lowest that the limits allow."
    assert explain(record) == f"Steady: the supply on every CDU {end}"
    assert explain(record, cdu=1) == f"Steady: CDU 2's supply {end}"


def test_a_changed_reading_is_never_the_cause_of_standing_still():
    assert "rose" not in explain(tick(offered=offer(reasons=LOAD_ROSE)))


def test_a_slow_move_with_no_reason_is_not_called_steady():
    assert explain(tick(offered=offer((31, 31, 30.97)))).endswith("is edging down from 31.0 °C.")


def test_one_cause_is_told_as_one_alarm():
    stale, lost = Alarm(AlarmCode.STALE, "Stale.", (1,)), Alarm(AlarmCode.BROKER, "Lost.")
    assert alarm_texts(replace(tick(), alarms=(stale, lost))) == ["Lost."]
    assert alarm_texts(replace(tick(), alarms=(stale,)), cdu=1) == ["Stale."]
    assert alarm_texts(replace(tick(), alarms=(stale,)), cdu=0) == []


def test_a_rationale_is_quoted_as_the_controllers_own_unless_it_is_doubted():
    said = offer(rationale="Pelicans\x1b[31m.")
    assert explain(tick(offered=said)).endswith("In mine's own words: “Pelicans.”")
    doubted = explain(tick(offered=replace(said, doubts=("99 °C is nowhere",))))
    assert ("withheld" in doubted, "Pelicans" in doubted) == (True, False)


def test_a_challenger_only_ever_would():
    (text,) = tell(tick(shadows=[MOVING])).challengers
    assert text.endswith("so its supply would go from 31.0 to 29.5 °C.")


def test_stored_texts_are_restated_in_fahrenheit_and_differences_are_left():
    assert Units("F").restate("At 50.0 °C, or -5 °C.") == "At 122.0 °F, or 23.0 °F."
    assert Units("F").restate("Up by 2 °C, to 20–25 °C.") == "Up by 2 °C, to 20–25 °C."


@pytest.mark.filterwarnings("ignore::RuntimeWarning:coldloop.control")
@settings(max_examples=150)
@given(st.data(), strategies.sites())
def test_any_record_with_any_reasons_is_told_cleanly(data, site):
    cdu = st.none() | st.integers(0, site.n_cdus - 1)
    point, amount = (
        st.none() | st.sampled_from(list(POINTS)),
        st.just(np.nan) | st.floats(-4e2, 4e2),
    )
    kinds = st.sampled_from(sorted(PROPOSABLE))
    reason = st.builds(
        Reason, kinds, st.sampled_from(list(ACTUATORS)), cdu, point, amount, amount, amount, point
    )
    asked = data.draw(strategies.setpoints(site, st.floats(0.1, 330)))
    fields = {p.field: getattr(asked, p.field) for p in ACTUATORS.values()}
    proposal = validate(Proposal(**fields, reasons=data.draw(st.lists(reason, max_size=4))), site)
    offered = data.draw(
        st.sampled_from([Offer(controller="a", proposal=proposal)] * 3 + [BASELINE])
    )
    ours = data.draw(st.booleans())
    seen = replace(data.draw(strategies.readings(site)), in_control=ours, in_force=None)
    modes = data.draw(st.just(()) | st.tuples(*[st.sampled_from(Mode)] * site.n_cdus))
    rules = Rules(site, Limits(), Objective(), 1.0)
    record = tick(seen, offered, rules=rules, shadows=[offered], modes=modes)

    text = everything(record, "F", data.draw(cdu))
    assert not re.search(r"\b(nan|inf|None|K)\b|°C|  |\.\.", text), text
    assert record.sent.any() or not DONE.search(text), text
    assert story([record]).paragraphs


def test_a_story_tells_what_happened_what_was_done_and_how_it_ended():
    happened, done, ended = story(a_trip(), zone=UTC).paragraphs
    assert "the load went from 240 to 420 kW" in happened
    assert "(CDU 3, branch 2) peaked at 52.3 °C, at 18:02:30" in happened
    assert "From 18:02:30, for 1 min 30 s, CDU 3 was tripped, and the guard cooled it." in happened
    assert "From 18:09:00, for 60 s, the BMS had the plant: control was paused." in happened
    assert "at 18:02:00: “CDU 3's load rose by 180 kW" in done
    assert ended.startswith("At the end, the hottest branch (CDU 3, branch 2) is at 40.0 °C")
    assert "tripped" not in " ".join(story(a_trip(), cdu="1").paragraphs)


def test_a_story_of_a_flapping_trip_stays_short():
    flaps = [(2, {"seen": reading(52.0)}), (2, {})] * 50
    text = " ".join(story(run(*flaps)).paragraphs)
    assert "for 1 min 40 s in all, over 50 spells, CDU 3 was tripped" in text
    assert len(text) < 1200


def test_the_log_is_told_of_changes_and_not_of_every_tick():
    news = News()
    told = [record.tick for record in a_trip() if news.is_news(record)]
    assert {0, 120, 150, 240, 540} <= set(told)
    assert len(told) <= 8


def test_the_log_is_silent_while_only_the_cdu_of_a_standing_reason_changes():
    offers = [offer(reasons=[Reason(Because.CHEAPEST, "dp", cdu)]) for cdu in range(3)]
    records, news = run(*((70, {"offered": each}) for each in offers)), News()
    assert [record.tick for record in records if news.is_news(record)] == [0]

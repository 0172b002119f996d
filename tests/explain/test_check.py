from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.explanations import corpus, scenes
from coldloop import ZERO_C_K, InputError, Objective, Site
from coldloop.claims import Summary, check
from coldloop.claims import summary as summary_module
from coldloop.claims.lexicon import PHRASES, UNITS
from coldloop.claims.words import read_number, split
from coldloop.narration.sheet import sheet

SCENES = scenes.load()
FACTS = {name: Summary(records).facts() for name, records in SCENES.items()}


@pytest.mark.parametrize(
    ("scene", "true", "false"),
    [
        ("steady", "CDU 3 is at 38.4 °C.", "CDU 3 is at 38.6 °C."),
        ("steady", "CDU 3 is at 38 °C.", "CDU 3 is at 38 °F."),
        ("steady", "CDU 3 is at 101.1 °F, or 311.5 K.", "CDU 3 is at 101.1 °F, or 38.4 K."),
        ("steady", "CDU 3 is at ３８.４℃.", "CDU 3 is at ３９.４℃."),
        ("steady", "CDU 5 has 4.6 psi.", "CDU 5 has 31.7 psi."),
        ("steady", "The fans use 38.2 kW.", "The pumps use 38.2 kW."),
        ("steady", "The target is 30 °C.", "CDU 3 is at 30 °C."),
        ("steady", "The supply of CDU 2 is 27.7 °C.", "The supply of CDU 4 is 27.7 °C."),
        (
            "steady",
            "CDU 4 branch 2 has 66.7% of the flow.",
            "CDU 4 branch 1 has 66.7% of the flow.",
        ),
        ("steady", "CDU 5 is warm.", "CDU 6 is warm."),
        ("steady", "Branch 3 of CDU 5 is warm.", "Branch 4 of CDU 5 is warm."),
        ("steady", "Branch 1 of CDU 3 is at 38.4 °C.", "Branch 1 is at 38.4 °C."),
        ("steady", "CDU 3 is the hottest.", "CDU 2 is the hottest."),
        ("steady", "CDU 3 is hotter than CDU 2.", "CDU 1 is hotter than CDU 2."),
        ("steady", "CDU 2 is busy. Its supply fell.", "CDU 4 is busy. Its supply fell."),
        ("steady", "The pressure did not rise.", "The pressure did not fall."),
        ("steady", "CDU 3 is cooling.", "The load is rising."),
        ("steady", "It acts to avoid a trip.", "It acts after a trip."),
        ("steady", "There were no trips, leaks or alarms.", "There was a leak."),
        ("slewed", "30.7 °C was asked for CDU 1.", "The supply of CDU 1 was set to 30.7 °C."),
        ("slewed", "26.5 °C was sent to CDU 1.", "26.5 °C was asked for CDU 1."),
        ("tripped", "CDU 2 has not tripped.", "CDU 1 has not tripped."),
        ("named", "South is the hottest.", "West is the hottest."),
        ("named", "Branch C of east is warming.", "Branch C of north is warming."),
        ("rows", "B2 is the hottest.", "B1 is the hottest."),
        ("hot", "CDU 2 tripped at 01:10:15.", "CDU 2 tripped at 01:17:15."),
        ("hour", "CDU 5 peaked at 51.7 °C.", "CDU 1 peaked at 51.7 °C."),
        ("hour", "This covers one hour.", "This covers several months."),
    ],
)
def test_a_true_claim_passes_and_its_false_twin_does_not(scene, true, false):
    assert check(true, FACTS[scene]) == ()
    assert check(false, FACTS[scene])


@pytest.mark.parametrize("name", corpus.SETS)
def test_the_benchmarks_explanations_are_still_told_apart(name):
    cases = corpus.read(name)
    refused = [case.true for case in cases if check(case.true, FACTS[case.scene])]
    planted = [case for case in cases if case.kind != "event"]
    missed = [case.planted for case in planted if not check(case.planted, FACTS[case.scene])]
    assert len(refused) <= 0.05 * len(cases), refused
    assert len(missed) <= 0.05 * len(planted), missed


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,028.5 kW", 1028.5),
        ("−3 K", -3),
        (".5 K", 0.5),
        ("twenty-two and a half degrees", 22.5),
        ("thirty eight point four degrees", 38.4),
        ("two hundred and five kilowatts", 205),
        ("half a degree", 0.5),
        ("three tenths of a kelvin", 0.3),
        ("a degree and a half", 1.5),
    ],
)
def test_numbers_are_read_as_people_write_them(text, value):
    words = split(text)
    number, end = read_number(words, 0)
    assert (number.value, end) == (pytest.approx(value), len(words))


@given(branch=st.integers(0, 14), error_k=st.floats(0.2, 15), sign=st.sampled_from([-1, 1]))
def test_any_branchs_temperature_passes_only_when_right(branch, error_k, sign):
    (record,) = SCENES["clamped"]
    true_c = record.reading.branch_temperature_k[branch] - ZERO_C_K
    says = "Branch {1} of CDU {0} is at {2:.1f} °C.".format
    place = record.rules.site.branch_names[branch]
    assert not check(says(*place, true_c), FACTS["clamped"])
    assert check(says(*place, true_c + sign * error_k), FACTS["clamped"])


def _by_kind():
    kinds = {}
    for phrase, (kind, _) in PHRASES.items():
        kinds.setdefault(kind, []).append(phrase.replace("_", " "))
    return [st.sampled_from(phrases) for phrases in kinds.values()]


_PLACES = ["CDU 1", "CDUs 2 and 3", "branch 2", "branches 1 and 3", "north", "B2", "every CDU"]
_NUMBERS = ["3", "38.4", "-0.5", "1e999", "two", "0", "99:99", "1.2.3", "0.3 K/min", "40%", "9 kW"]
_WORDS = st.one_of(
    st.one_of(*_by_kind()).map(str),
    st.sampled_from(_PLACES),
    st.sampled_from(_NUMBERS),
    st.sampled_from([unit.replace("_", " ") for unit in UNITS]),
    st.text(max_size=4),
)


@settings(max_examples=300)
@given(st.lists(_WORDS, max_size=25), st.sampled_from(["named", "rows", "blind", "hour"]))
def test_any_text_gets_a_verdict(words, scene):
    assert all(isinstance(doubt, str) for doubt in check(" ".join(words), FACTS[scene]))


@pytest.mark.parametrize("text", ["Fine. " * 2000, "CDU 3 rose and " * 100])
def test_text_too_long_to_check_is_refused(text):
    assert "longer than" in check(text, FACTS["steady"])[0]


def test_all_that_the_model_is_told_would_pass_if_repeated():
    for name, records in SCENES.items():
        assert check(sheet(Summary(records), cdus=6), FACTS[name]) == (), name


def test_a_span_is_the_same_however_it_is_batched(monkeypatch):
    records = SCENES["hour"]
    monkeypatch.setattr(summary_module, "_BATCH_VALUES", 100)
    summary = Summary(iter(records))
    temperatures_k = np.array([record.reading.branch_temperature_k for record in records])
    branch = summary.series("branch")
    for role, fold in (("low", np.min), ("high", np.max), ("mean", np.mean)):
        assert branch[role] == pytest.approx(fold(temperatures_k, axis=0))
    assert summary.ticks == len(records)


def test_a_span_over_a_change_of_config_is_refused_by_tick():
    first, second = SCENES["span"][:2]
    changed = replace(second, rules=replace(second.rules, objective=Objective(target_k=305.0)))
    with pytest.raises(InputError, match=f"changed at tick {second.tick}"):
        Summary([first, changed])
    with pytest.raises(InputError, match="no tick"):
        Summary([])


def test_a_cdu_is_known_by_its_name_however_that_is_spelt():
    (record,) = SCENES["steady"]
    names = ("cdu01", "cdu02", "cdu03", "Row 4.a", "hall/5")
    site = Site(names, record.rules.site.branches)
    facts = Summary([replace(record, rules=replace(record.rules, site=site))]).facts()
    for name in ("cdu03", "CDU cdu03", "CDU-03", "CDU 3"):
        assert check(f"{name} is the hottest.", facts) == ()
    for name in ("cdu02", "CDU 2", "Row 4.a", "CDU hall/5", "cdu09"):
        assert check(f"{name} is the hottest.", facts)

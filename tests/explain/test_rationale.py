import numpy as np
import pytest

from coldloop import Proposal
from coldloop.claims import check_rationale
from coldloop.control.proposals import validate
from coldloop.control.step import observe


@pytest.fixture
def doubts(scenes):
    (record,) = scenes["steady"]
    site = record.rules.site
    seen = observe(record.reading, record.before, record.rules, 1, record.time_s).observation

    def about(text, **proposed):
        proposal = validate(Proposal(**{"supply_k": 305.15, "dp_kpa": 26.0, **proposed}), site)
        return check_rationale(text, site, seen, proposal)

    return about


@pytest.mark.parametrize(
    "text",
    [
        "",
        "v2",
        "call 3 of 10",
        "Warm water saves fan power.",
        "Lower pressure cuts pump power.",
        "It holds the configured setpoints, whatever the load.",
        "Cools harder when a branch is above 40 °C.",
        "PI control on the hottest branch, kp=0.5, ki=0.01",
        "Load is rising, so it precools.",
        "Holding the supply steady at 305.15 K.",
        "CDU 3 is above target and falling, and peaks at 38.4 °C. Set its supply to 32 °C.",
    ],
)
def test_a_true_or_claim_free_rationale_passes(doubts, text):
    assert doubts(text) == ()


@pytest.mark.parametrize(
    "text",
    [
        "CDU 9 is hot.",
        "CDU 3 is at 55 °C.",
        "CDU 3 is rising.",
        "CDU 3 tripped.",
        "Supply set to 25 °C.",
        "Lowering the supply on CDU 2.",
        "Raising the pressure to 26 kPa.",
        "A pump failed last week.",
    ],
)
def test_a_rationale_that_its_own_facts_contradict_is_doubted(doubts, text):
    assert doubts(text)


def test_a_figure_may_be_cited_only_if_the_details_hold_it_in_its_unit(doubts):
    text = "It predicts a peak of 41.0 °C, and saves 1.2 kW."
    assert doubts(text, details={"predicted_peak_k": 314.15, "saved_w": 1234.0}) == ()
    assert len(doubts(text, details={"predicted_peak_k": 314.15, "saved": 1234.0})) == 1
    assert len(doubts(text, details={"notes": ["text", {}], "ragged": [1, [2, 3]]})) == 2


def test_a_cdu_left_to_the_baseline_is_not_given_the_proposals_value(doubts):
    abstain = np.array([False, True, False, False, False])
    assert doubts("The supply of CDU 4 goes to 32 °C.", abstain=abstain) == ()
    assert doubts("The supply of CDU 2 goes to 32 °C.", abstain=abstain)


def test_a_fault_in_the_check_is_a_doubt_and_not_an_error(scenes):
    site = scenes["steady"][0].rules.site
    assert "could not be checked" in check_rationale("CDU 1 is at 3 °C.", site, None, None)[0]

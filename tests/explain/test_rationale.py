import pytest

from coldloop import Proposal
from coldloop.control.proposals import validate
from coldloop.control.step import observe
from coldloop.explain.figures import check_rationale
from tests.explain.scenes import RULES, SITE, reading


def doubts(text, **proposed):
    seen = observe(reading(38.44), None, RULES, 0, 0.0).observation
    proposal = validate(Proposal(**{"supply_k": 305.15, "dp_kpa": 26.0, **proposed}), SITE)
    return check_rationale(text, SITE, seen, proposal)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "v2, call 3 of 10, kp=0.5",
        "Warm water saves fan power.",
        "CDU 3 peaks at 38.4 °C, or 38°C, or 101.2 °F, or 311.59 K, or 38,4 degrees Celsius.",
        "Its supply goes up 1 K to 32 degC, at 26 kPa, which is 3.8 psi.",
        "It is 6.6 °C under the 45 °C ceiling, with 80 kW of the hall's 240,000 W, shared 50%.",
    ],
)
def test_figures_that_the_record_holds_pass_in_any_unit(text):
    assert doubts(text) == ()


@pytest.mark.parametrize(
    "figure",
    ["55 °C", "38.5 °C", "55C", "55 degrees Celsius", "140℉", "350 K", "77 kW", "3 MW", "9 bar"],
)
def test_a_figure_that_is_nowhere_in_the_record_is_a_doubt(figure):
    assert doubts(f"It is at {figure} now.") == (f"{figure} is nowhere in the record",)


def test_details_count_under_a_key_that_ends_in_a_unit():
    text = "It predicts a peak of 41.3 °C, and saves 1.2 kW."
    assert doubts(text, details={"plan": [{"peak_k": 314.45}], "saved_w": 1234.0}) == ()
    assert len(doubts(text, details={"peak_k": 314.45, "saved": 1234.0})) == 1
    assert len(doubts(text, details={"a_k": ["text", {}, None], "b_w": [1, [2, 3]]})) == 2

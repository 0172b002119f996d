"""Single decisions, on whatever a site may show."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coldloop import InputError, Limits, Objective, Reading, Site
from coldloop.control.proposals import validate
from coldloop.control.record import Rules
from coldloop.control.step import observe
from coldloop.points import ACTUATORS
from coldloop.site import numbered
from coldloop_plugins.predictive import Predictive


def seen(site, time_s=0.0, limits=None, kind="energy", **values):
    usual = {
        "branch_temperature_k": np.full(site.n_branches, 312.0),
        "branch_power_w": np.full(site.n_branches, 60e3),
        "supply_temperature_k": np.full(site.n_cdus, 301.15),
        "wet_bulb_k": 293.0,
    }
    rules = Rules(site, limits or Limits(), Objective(kind=kind, chip_ceiling_k=353.0), 1.0)
    return observe(Reading(**usual | values), None, rules, 0, time_s).observation


@pytest.mark.filterwarnings("error")
@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    counts=st.lists(st.integers(1, 5), min_size=1, max_size=4),
    actuators=st.frozensets(st.sampled_from(sorted(ACTUATORS))),
    kind=st.sampled_from(["energy", "track"]),
    model=st.sampled_from(
        [{}, {"rejection": "dry_cooler"}, {"rejection": "none"}]
        + [{"rejection": each, "chiller": True} for each in ("tower", "dry_cooler", "none")]
    ),
    extra=st.frozensets(st.sampled_from(["chip_temperature", "cdu_pump_power", "dry_bulb"])),
    limits=st.sampled_from(
        [Limits(), Limits(dp_kpa=(150.0, 150.0), valve_floor=1.0), Limits(supply_k=(280.0, 320.0))]
    ),
)
def test_any_readings_give_a_valid_proposal_inside_the_limits(
    seed, counts, actuators, kind, model, extra, limits
):
    site = Site(numbered(len(counts)), tuple(map(numbered, counts)), actuators)
    site = replace(site, sensors=site.sensors | extra)
    controller = Predictive(site, {"model": model, "limits": limits.model_dump()})
    random, time_s = np.random.default_rng(seed), 0.0

    def pick(values, size=None):
        return random.choice([np.nan, *values, *values], size)

    for _ in range(6):
        observation = seen(
            site,
            time_s,
            limits,
            kind,
            branch_temperature_k=pick([274, 305, 312, 318, 420], site.n_branches),
            branch_power_w=pick([0, 1, 2e4, 7e4, 1e10], site.n_branches),
            supply_temperature_k=pick([274, 301, 420], site.n_cdus),
            wet_bulb_k=pick([204, 293, 323]),
            tower_temperature_k=pick([254, 300, 373]),
            dry_bulb_k=pick([224, 300, 330]),
            chip_temperature_k=pick([274, 340, 400], site.n_branches),
            primary_valve=pick([0, 0.5, 1], site.n_cdus),
            chiller_power_w=pick([0, 1e4, 1e10]),
            fan_power_w=pick([0, 1e4, 1e10]),
            pump_power_w=pick([0, 1e4, 1e10]),
        )
        proposal = validate(controller.decide(observation), site)
        assert proposal.reasons or proposal.rationale or not actuators - {"valve"}
        for name in ("supply_k", "dp_kpa", "tower_k"):
            value, (low, high) = getattr(proposal, name), getattr(limits, name)
            assert value is None or ((low <= value) & (value <= high)).all()
        time_s += random.choice([30, 30, 30, 0, 1, 600, 1e5, -50])


def test_it_leaves_all_to_the_baseline_until_there_is_a_reading():
    site = Site.uniform()
    controller = Predictive(site, {})
    waiting = controller.decide(seen(site, branch_temperature_k=np.full(15, np.nan)))
    assert (waiting.supply_k, waiting.tower_k) == (None, None)
    assert controller.decide(seen(site, 30.0)).tower_k is not None


def test_supply_stays_over_the_dew_point():
    site = Site.uniform()
    assert Predictive(site, {}).decide(seen(site, dew_point_k=295.0)).supply_k == pytest.approx(297)


def test_each_cdu_keeps_to_its_own_limits():
    site, own = Site.uniform(), {"2": {"dp_kpa": (30.0, 33.0), "supply_k": (299.0, 305.0)}}
    limits = Limits(cdu=own)
    proposal = Predictive(site, {}).decide(seen(site, limits=limits))
    assert 30 <= proposal.dp_kpa[1] <= 33
    assert proposal.supply_k.tolist() == [293.15, 299.0, 293.15, 293.15, 293.15]


def test_a_large_hall_is_planned_from_its_first_decision_while_its_surges_are_worked_out():
    site = Site.uniform(400)
    proposal = validate(Predictive(site, {}).decide(seen(site)), site)
    assert proposal.tower_k is not None
    assert proposal.abstain is None


def test_a_bad_option_is_refused_by_name():
    with pytest.raises(InputError, match=r"controllers.predictive.margin .*margin_k"):
        Predictive(Site.uniform(), {"margin": 1.0})

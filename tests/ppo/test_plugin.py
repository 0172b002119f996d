import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import coldloop
from coldloop.control.proposals import validate
from coldloop_plugins.ppo import Ppo
from coldloop_plugins.ppo.policy import SHIPPED, Policy
from tests.ppo.scenes import ENERGY, SITE, C, observation, own_policy, ragged


def decide(seen, site=SITE, **options):
    return validate(Ppo(site, options).decide(seen), site)


@settings(max_examples=25)
@given(
    counts=st.lists(st.integers(1, 9), min_size=1, max_size=6),
    celsius=st.floats(1, 140),
    load_w=st.floats(0, 1e7),
    wet_bulb_c=st.floats(-60, 45),
    kind=st.sampled_from(["track", "energy"]),
    dp_kpa=st.sampled_from([(25.0, 38.0), (150.0, 400.0), (30.0, 30.0)]),
    valve_floor=st.sampled_from([0.1, 0.5, 1.0]),
)
def test_any_site_and_state_get_a_proposal_within_the_limits(
    counts, celsius, load_w, wet_bulb_c, kind, dp_kpa, valve_floor
):
    site, objective = ragged(counts), coldloop.Objective(kind=kind)
    limits = coldloop.Limits(supply_k=(295.0, 305.0), dp_kpa=dp_kpa, valve_floor=valve_floor)
    seen = observation(site, celsius, load_w, wet_bulb_c, limits=limits, objective=objective)
    seen = replace(seen, branch_power_w=seen.branch_power_w * (np.arange(site.n_branches) % 2))
    proposal = decide(seen, site)
    assert ((proposal.supply_k >= 295) & (proposal.supply_k <= 305)).all()
    assert ((proposal.dp_kpa >= dp_kpa[0]) & (proposal.dp_kpa <= dp_kpa[1])).all()
    assert limits.tower_k[0] <= proposal.tower_k <= limits.tower_k[1]
    assert site.sum_by_cdu(proposal.valves) == pytest.approx(1, abs=1e-5)
    assert (proposal.valves >= valve_floor * site.equal_shares - 1e-6).all()


def test_a_cdu_is_treated_alike_whatever_its_neighbours_branch_counts():
    alone, among = (ragged(counts) for counts in ([2], [2, 7]))
    one, other = (decide(observation(site, 33.0), site) for site in (alone, among))
    assert one.supply_k[0] == pytest.approx(other.supply_k[0], abs=1e-3)
    assert one.valves == pytest.approx(other.valves[:2], abs=1e-4)


def test_the_target_is_an_input():
    cool, warm = (
        decide(observation(objective=coldloop.Objective(target_k=C + c))) for c in (28, 36)
    )
    assert (warm.supply_k > cool.supply_k + 1).all()
    assert warm.tower_k > cool.tower_k + 1


def test_the_busy_branch_gets_the_flow():
    valves = decide(observation(branch_power_w=np.tile([45e3, 0, 0], 5))).valves
    assert valves[0] > 0.55


def test_the_shipped_policy_follows_the_observations_objective_unless_one_is_named():
    ppo = Ppo(SITE, {})
    assert ppo.decide(observation()).details["policy"] == "tuned.onnx"
    assert ppo.decide(observation(objective=ENERGY)).details["policy"] == "tuned-energy.onnx"
    assert decide(observation(objective=ENERGY), policy="Paper").details["policy"] == "paper.onnx"


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_policies_are_small_and_trained(name):
    assert SHIPPED[name].stat().st_size < 150_000
    assert Policy(SHIPPED[name]).metadata.steps >= 400_000
    assert Ppo(SITE, {"policy": name}).check()[0].startswith(f"{name}.onnx: recipe")


def test_the_paper_policy_keeps_to_its_nine_tower_levels():
    level = (decide(observation(wet_bulb_c=22), policy="paper").tower_k - C - 22 - 5.556) / 0.05
    assert level == pytest.approx(round(level), abs=0.01)
    assert abs(level) < 4.01


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["branch_temperature_k", "branch_power_w", "supply_temperature_k"])
def test_a_cdu_with_an_unknown_reading_is_left_to_the_baseline(name, bad):
    seen, whole = observation(), decide(observation())
    getattr(seen, name)[-1] = bad
    proposal = decide(seen)
    assert proposal.abstain.tolist() == [False] * 4 + [True]
    assert proposal.supply_k[:4] == pytest.approx(whole.supply_k[:4], abs=1e-4)
    assert proposal.tower_k <= whole.tower_k + 1e-3


def test_the_tower_is_no_warmer_than_the_baselines_while_an_unseen_cdu_is_the_hottest():
    seen = observation(celsius=[30, 30, 30, 30, 46], objective=ENERGY)
    seen.branch_power_w[-1] = np.nan
    assert decide(seen).tower_k == pytest.approx(seen.baseline.tower_k)


def test_it_abstains_altogether_without_the_wet_bulb():
    assert decide(observation(wet_bulb_k=np.nan)) is None


def test_the_meta_policy_is_asked_at_its_own_interval(tmp_path):
    ppo = Ppo(SITE, {"policy": own_policy(tmp_path / "own.onnx")})
    towers_c = [
        ppo.decide(observation(wet_bulb_c=20 + step, time_s=ppo.period_s * step)).tower_k - C
        for step in range(7)
    ]
    assert towers_c == pytest.approx([24, 24, 24, 27, 27, 27, 30], abs=1e-3)


def test_a_cdu_that_is_out_counts_for_nothing_and_what_is_held_stays():
    modes = (coldloop.Mode.CONTROL,) * 4 + (coldloop.Mode.OUT,)
    held = replace(coldloop.Setpoints.unknown(SITE), supply_k=np.array([C + 33, *[np.nan] * 4]))
    proposal = decide(
        observation(celsius=[30] * 4 + [48], objective=ENERGY, modes=modes, held=held)
    )
    four = ragged([3] * 4)
    assert proposal.tower_k == pytest.approx(
        decide(observation(four, objective=ENERGY), four).tower_k
    )
    assert proposal.supply_k[0] == pytest.approx(C + 33)
    assert proposal.abstain.tolist() == [False] * 4 + [True]


def test_each_cdu_keeps_to_its_own_limits():
    limits = coldloop.Limits(cdu={"2": {"dp_kpa": (33, 35)}})
    assert decide(observation(celsius=25.0, limits=limits)).dp_kpa[1] == 33


def test_serving_imports_nothing_of_training():
    script = (
        "import sys, coldloop, coldloop_plugins.hybrid as h, coldloop_plugins.llm as l;"
        "site = coldloop.Site.uniform(); h.Hybrid(site, {}); l.Llm(site, {});"
        "print({'torch', 'onnx', 'gymnasium', 'transformers', 'onnxruntime'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "{'onnxruntime'}", done.stderr

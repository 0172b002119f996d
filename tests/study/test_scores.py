import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from coldloop.config.load import load
from coldloop.errors import InputError
from coldloop.signals import Measurements, Setpoints
from coldloop.tools.study.metrics import TOWER_ACTIONS, score, tower_actions
from coldloop.tools.study.plan import Plan, lay_out
from coldloop.tools.study.significance import significance
from coldloop.tools.study.trace import plant_columns


def scored(offsets_k, fan_w=0.0, pump_w=0.0, sets=()):
    """The scores of steps whose branches are so far from the target."""
    config = load(None, ["loop.period_s=36", *sets])
    temperature_k = 303.15 + np.array(offsets_k, dtype=float) * np.ones(15)
    steps = np.ones(len(temperature_k))
    plant = Measurements(
        branch_temperature_k=temperature_k,
        branch_power_w=np.full(temperature_k.shape, 10_000.0),
        supply_temperature_k=None,
        fan_power_w=fan_w * steps,
        pump_power_w=pump_w * steps,
    )
    resting = Setpoints.resting(config.layout, 290 * steps)
    return score(plant_columns(config, plant, plant.branch_power_w, 290.0, resting), config)


def test_the_scores_reproduce_a_row_of_the_papers_table():
    scores = scored([[-2.527]], fan_w=104_295.7)
    assert scores["temperature_stability"] == pytest.approx(0.7473, abs=1e-4)
    assert scores["energy_efficiency"] == pytest.approx(0.6821, abs=1e-4)
    assert scores["weighted_reward"] == pytest.approx(0.7278, abs=1e-4)


def test_stability_stops_at_zero_in_each_step_and_the_peak_shows_why():
    scores = scored([[0], [1], [19], [-3]])
    assert scores["temperature_stability"] == pytest.approx((1 + 0.9 + 0 + 0.7) / 4)
    assert scores["peak_k"] == pytest.approx(322.15)
    assert scores["in_range_share"] == 0.5
    assert scores["over_ceiling_kh"] == pytest.approx(4 * 36 / 3600)


def test_a_hot_branch_and_a_cold_one_do_not_cancel():
    scores = scored([[3, -3, 0] * 5])
    assert scores["mean_temperature_k"] == pytest.approx(303.15)
    assert (scores["mean_deviation_k"], scores["max_deviation_k"]) == pytest.approx((2, 3))


def test_cost_and_carbon_come_from_the_config():
    sets = ["metrics.tariff_usd_per_kwh=0.2", "metrics.carbon_kg_per_kwh=0.5"]
    scores = scored([[0]], fan_w=30_000, pump_w=15_000, sets=sets)
    assert scores["cooling_power_w"] == 45_000
    assert (scores["cost_usd_per_h"], scores["carbon_kg_per_h"]) == pytest.approx((9, 22.5))
    assert scores["pue"] == pytest.approx(1.1)


def test_an_unknown_value_is_left_out_and_never_counts_as_zero():
    scores = scored([[4, math.nan, 4] * 5, [math.nan] * 15], fan_w=math.nan)
    assert scores["mean_deviation_k"] == pytest.approx(4)
    assert math.isnan(scores["weighted_reward"])


def test_tower_actions_fall_on_the_papers_nine_levels_or_beyond():
    counts = tower_actions({"approach_k": 5.556 + np.array([-3, -0.2, 0.001, 0, 0.2, 0.3, np.nan])})
    found = {level: count for level, count in zip(TOWER_ACTIONS, counts, strict=True) if count}
    assert found == {"below": 1, "-0.20": 1, "+0.00": 2, "+0.20": 1, "above": 1}


@settings(max_examples=25)
@given(seed=st.integers(0, 1000), controllers=st.integers(2, 4), episodes=st.integers(2, 10))
def test_p_values_agree_with_scipys_own_tests(seed, controllers, episodes):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(controllers, episodes)) + rng.normal(size=(controllers, 1))
    found = significance(scores)
    assert found.anova_p == pytest.approx(stats.f_oneway(*scores).pvalue)
    raw = {(a, b): stats.ttest_rel(scores[a], scores[b]).pvalue for a, b in found.pair_p}
    assert min(found.pair_p.values()) == pytest.approx(min(1, len(raw) * min(raw.values())))
    assert all(found.pair_p[pair] >= p_value * (1 - 1e-9) for pair, p_value in raw.items())
    if controllers == 2:
        assert found.blocked_anova_p == pytest.approx(raw[0, 1])


def test_a_steady_lead_shows_through_episodes_that_differ_widely():
    episodes = np.linspace(0.2, 0.9, 10)
    found = significance(np.array([episodes, episodes, episodes + 0.01]))
    assert found.anova_p > 0.9
    assert found.blocked_anova_p < 0.001
    assert found.pair_p[0, 1] == 1
    assert found.pair_p[0, 2] < 0.001


def test_the_default_is_the_papers_protocol_on_seeds_of_its_own():
    plan = Plan()
    episodes, notes = lay_out(load(None, ["workload.seed=7"]), plan)
    assert [episode.seed for episode in episodes] == list(range(7, 17))
    assert (plan.length_s - plan.unscored_s) / plan.step_s == 1000
    assert notes == []


def test_episodes_spread_over_a_file_and_an_overlap_is_owned_up_to(tmp_path):
    rows = "".join(f"{900 * n},20,300000\n" for n in range(16))
    (tmp_path / "day.csv").write_text("time,wet_bulb_c,power[1]\n" + rows)
    config = load(None, ["site.cdus=1", "workload.path=day.csv"])
    episodes, notes = lay_out(config, Plan(duration_s=3600, episodes=4))
    assert ([episode.start_s for episode in episodes], notes) == ([0, 3600, 7200, 10800], [])
    assert "overlap" in lay_out(config, Plan(duration_s=3600, episodes=8))[1][0]
    assert "repeats" in lay_out(config, Plan(duration_s=86400))[1][0]


@pytest.mark.parametrize(
    ("plan", "named"),
    [
        ({"duration_s": 600, "warmup_s": 1800}, "--warmup"),
        ({"duration_s": 0}, "--duration"),
        ({"duration_s": 1e12}, "2,000,000 steps"),
        ({"step_s": 0}, "--step"),
        ({"episodes": 0}, "--episodes"),
        ({"latency_s": 9}, "--clock running"),
    ],
)
def test_a_plan_that_cannot_be_scored_is_refused_by_name(plan, named):
    with pytest.raises(InputError, match=named):
        Plan(**plan)

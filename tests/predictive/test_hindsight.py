"""The search for the best simple rule, on a hall whose answer is known."""

import numpy as np
import pytest

from benchmarks.halls.rule import Rule, tuned
from coldloop import Limits
from coldloop.tools.estimate.search import cheapest

LIMITS = Limits(dp_kpa=(100.0, 250.0), tower_k=(285.0, 308.0))
OUTDOOR_K = np.linspace(285.0, 298.0, 14)[:, None]


def hall(rule, ceiling_k=315.0):
    """Water is cheapest 5 K over the air. Pressure costs, and so does a cold supply."""
    water_w = 300 * ((rule.tower_k(OUTDOOR_K) - OUTDOOR_K - 5) ** 2).mean(axis=0)
    power_w = 1e4 + water_w + 50 * rule.dp_kpa + 1e3 * (313.15 - rule.supply_k)
    return power_w, rule.supply_k + 1500 / rule.dp_kpa - ceiling_k


def constant(chosen, ceiling_k=315.0):
    supply_k, dp_kpa, tower_k = chosen
    return hall(Rule(supply_k, dp_kpa, 0.0, tower_k, tower_k), ceiling_k)


def test_the_search_for_a_slow_plant_finds_it_in_few_runs():
    runs = []

    def run(rule):
        runs.append(rule)
        return tuple(each.item() for each in hall(rule))

    power_w, over_k = hall(tuned(run, LIMITS))
    assert over_k <= 0.02
    assert power_w == pytest.approx(1e4 - 1850 + 2 * np.sqrt(50 * 1.5e6), rel=0.03)
    assert len(runs) < 200


def test_the_cheapest_constants_keep_the_ceiling():
    chosen = cheapest(constant, LIMITS)
    assert constant(chosen)[1] <= 0
    assert chosen[1] == pytest.approx(np.sqrt(1.5e6 / 50), abs=8)
    assert chosen[2] == pytest.approx(296.5, abs=0.5)


def test_a_ceiling_out_of_reach_gives_the_coolest_constants():
    chosen = cheapest(lambda tried: constant(tried, 290.0), LIMITS)
    assert constant(chosen, 290.0)[1] == pytest.approx(293.15 + 6 - 290, abs=0.3)

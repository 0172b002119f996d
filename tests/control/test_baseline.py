from dataclasses import replace

import numpy as np
import pytest

from coldloop import Because, Limits, Objective
from coldloop.control.record import BASELINE, Offer, Rules
from coldloop.explain import tell
from tests.explain import scenes
from tests.running import simulate

COARSE = "loop.period_s=15"
HOURS = 3600


def temperatures(records):
    return np.array([record.reading.branch_temperature_k for record in records[120:]])


def test_it_tracks_the_target_better_than_fixed_setpoints_without_the_guard():
    mild = ["workload.scale=0.5", "workload.wet_bulb_offset_k=-5"]
    fixed, ours = (simulate(name, 3 * HOURS, COARSE, *mild) for name in ("fixed", "baseline"))
    error_k = [np.abs(temperatures(run) - 303.15).mean() for run in (fixed, ours)]
    assert error_k[1] < 0.85 * error_k[0]
    rules = {each.rule for record in ours for each in record.interventions}
    assert rules <= {Because.HEADROOM, Because.WEAR}
    assert not any(record.fallback for record in ours)


def test_it_saves_power_under_the_ceiling():
    aim = ['objective.kind="energy"', "objective.ceiling_k=320.15"]
    fixed, ours = (simulate(name, 4 * HOURS, COARSE, *aim) for name in ("fixed", "baseline"))
    power_w = [
        sum(r.reading.fan_power_w + r.reading.pump_power_w for r in run) for run in (fixed, ours)
    ]
    assert power_w[1] < 0.95 * power_w[0]
    assert temperatures(ours).max() < 320.15 + 0.5


def test_valves_follow_load():
    records = simulate("baseline", 2 * HOURS, COARSE)
    site = records[0].rules.site
    load = np.array([site.shares(record.reading.branch_power_w) for record in records])
    valves = np.array([record.command.valves for record in records])
    assert np.corrcoef(load.ravel(), valves.ravel())[0, 1] > 0.8


@pytest.mark.parametrize(("first_w", "colder"), [(8e3, True), (25e3, False), (0.0, False)])
def test_idle_fans_cool_the_water_only_for_a_pump_that_has_shown_it_can_draw_less(first_w, colder):
    site = replace(scenes.SITE, sensors=scenes.SITE.sensors | {"dry_bulb"})
    rules = Rules(site, Limits(), Objective(kind="energy", ceiling_k=scenes.ZERO + 48), 15.0)

    def at(pump_w):
        seen = scenes.reading(pump_power_w=pump_w, fan_power_w=500.0, dry_bulb_k=scenes.ZERO + 18)
        return {"seen": seen, "offered": Offer(controller=BASELINE), "rules": rules}

    last = scenes.run((2, at(first_w)), (2, at(25e3)))[-1]
    assert (last.command.tower_k < scenes.HELD.tower_k) == colder
    assert any("more in pumps than it saves in fans" in s for s in tell(last).reasons) == colder

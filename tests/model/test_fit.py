import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from coldloop import InputError
from coldloop.model import Rejection, steady_state
from coldloop.model.fitting import config_for, fit
from coldloop.model.trends import Trends
from tests.model.halls import KINDS, settings_of, trends_of, unusual

FEW = "flow", "pressure", "primary_valve", "chip_temperature"
COLD = {"workload": {"wet_bulb_offset_k": -25}}


def made(kind, without=FEW, days=4, **tables):
    """A hall's trends, every quarter of an hour, which is quick to fit."""
    settings = settings_of(KINDS[kind], (1, 2, 1), **tables)
    true = unusual(settings)
    return settings, true, trends_of(true, settings, days, without).coarser(900)


def changed(trends, **values):
    kept = {name: a for name, a in (trends.values | values).items() if a is not None}
    return Trends.of(trends.site, trends.start, trends.step_s, kept, [], trends.zone)


@pytest.fixture(scope="module")
def dry():
    return made("dry cooler", **COLD)


@pytest.mark.parametrize("kind", ["tower and chiller", "chiller alone", "others' water"])
def test_a_hall_of_any_build_is_learnt_well_enough_for_setpoints_it_never_had(kind):
    settings, true, trends = made(kind)
    found = fit(trends, settings)
    held = replace(usual := true.resting(), supply_k=usual.supply_k + 4, dp_kpa=0.7 * usual.dp_kpa)
    was, now = (
        steady_state(h.site, h, held, 0.7 * true.full_load_w, 291.0, dry_bulb_k=296.0)
        for h in (true, found.hall)
    )
    assert now.cooling_power_w == pytest.approx(was.cooling_power_w, rel=0.08)
    assert now.branch_temperature_k == pytest.approx(was.branch_temperature_k, abs=0.5)
    assert 0.2 < found.held.mean() < 0.3


def test_a_chiller_that_never_ran_is_told_with_a_step_that_would_start_it():
    _, true, trends = made("dry cooler", workload={"wet_bulb_offset_k": -14})
    settings = settings_of({"rejection": "dry_cooler", "chiller": True}, (1, 2, 1))
    found = fit(changed(trends, chiller_power=np.zeros(len(trends))), settings)
    (gap,) = (gap for gap in found.gaps if "chiller never ran" in gap.text)
    assert gap.text in found.warnings
    assert gap.test.actuator == "tower"
    tower_k = np.median(trends["tower"]) + gap.test.change[0]
    assert settings.limits.tower_k[0] <= tower_k < np.median(trends["tower"])
    held, air_k = replace(true.resting(), tower_k=tower_k), np.nanmax(trends["dry_bulb"])
    unaided = steady_state(true.site, true, held, true.full_load_w, np.nan, dry_bulb_k=air_k)
    assert unaided.tower_temperature_k > tower_k + 0.3


def test_the_trends_decide_the_build_and_a_spare_that_stands_still_misleads_nothing(dry):
    _, true, trends = dry
    still = np.zeros((len(trends), 3), bool)
    still[len(trends) // 2 :, 2] = True
    by_branch = trends.site.per_branch(still)
    trends = changed(
        trends,
        cdu_pump_power=np.where(still, 0.0, trends["cdu_pump_power"]),
        supply_temperature=np.where(still, 295.0, trends["supply_temperature"]),
        branch_temperature=np.where(by_branch, 295.0, trends["branch_temperature"]),
    )
    found = fit(trends, settings_of({}, (1, 2, 1)))
    assert found.hall.rejection is Rejection.DRY_COOLER
    assert found.held_out["branch_rmse_k"] < 0.4
    pumps_w = (hall.physics.cdu_pump_w(true.rated_dp_kpa) for hall in (found.hall, true))
    assert next(pumps_w) == pytest.approx(next(pumps_w), rel=0.05)


def test_what_is_wrong_only_on_the_days_held_out_shows_in_the_score_and_is_refused(dry):
    settings, _, trends = dry
    third_day = np.arange(len(trends)) // 96 == 2
    trends = changed(trends, pump_power=trends["pump_power"] + 40e3 * third_day)
    found = fit(trends, settings, refuse=False)
    assert np.array_equal(found.held, third_day)
    assert found.held_out["power_nmbe"] < -0.2
    assert "no good" in found.refusal
    assert "meters serve these CDUs" in found.refusal


def test_a_fit_tells_what_it_never_saw_and_the_keys_that_the_config_lacks(dry):
    settings, _, trends = dry
    found = fit(trends, settings)
    keys = tomllib.loads(config_for(found, settings, Path("model.json")))
    assert any("fans never ran out" in gap.text for gap in found.gaps)
    assert "dp_kpa" not in keys.get("limits", {})
    assert keys["controllers"]["fixed"]["tower_k"].endswith("degC")
    given = found.history.given | {"tower": found.history.given["dry_bulb"] + 9}
    follows = replace(found, history=replace(found.history, given=given))
    keys = tomllib.loads(config_for(follows, settings, Path("model.json")))
    assert keys["controllers"]["fixed"].keys() == {"supply_k", "dp_kpa", "approach_k"}
    assert keys["controllers"]["fixed"]["approach_k"] == 9


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (lambda t: changed(t, branch_power=None), "no loads.*branch_power"),
        (lambda t: changed(t, dry_bulb=None), "no weather"),
        (lambda t: changed(t, fan_power=None, pump_power=None, cdu_pump_power=None), "no power"),
        (lambda t: changed(t, branch_power=t["branch_power"] / 1e3), "Check each column's unit"),
        (lambda t: changed(t, supply_temperature=t["supply_temperature"] + 15), "swapped"),
        (lambda t: changed(t, branch_power=t["branch_power"] * [np.nan, 1, 1, 1]), "CDU A.*never"),
        (lambda t: t.rows(slice(12)), "3.0 h.*longer period"),
    ],
)
def test_trends_that_cannot_be_fitted_are_refused_with_the_mend(dry, change, told):
    with pytest.raises(InputError, match=told):
        fit(change(dry[2]), dry[0])

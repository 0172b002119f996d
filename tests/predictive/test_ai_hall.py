"""The controller on a hall with a dry cooler, a chiller and chips, of which it has a model."""

import numpy as np
import pytest

from benchmarks.halls import VARIANTS, DryHall, drive
from coldloop import AlarmCode, Because, Notice, wire
from coldloop.codes import Mode
from coldloop.config.load import load
from coldloop.explain import explain
from coldloop.orders import Orders, Override
from tests.predictive.hall import (
    AI_HALL,
    CEILING_K,
    HOUR,
    days,
    fitted,
    job,
    left_out,
    on_ai_hall,
    proposals,
)

IDLE_W, FULL_W = 130e3, 590e3
JOB, STARTS = job(IDLE_W, FULL_W, 1800), HOUR // 2
NOTICE = Notice(3 * (FULL_W - IDLE_W), (), 1800.0, 2100.0)
TOLD = {"options": {"reserve": 0.0}, "day": {"jobs": (NOTICE,)}, "notice_s": 600}


def reasons(run, tick, actuator):
    return {each.kind for each in proposals(run)[tick].reasons if each.actuator == actuator}


@pytest.fixture(scope="module")
def sudden():
    return on_ai_hall(JOB, 0.8)


def test_a_sudden_job_uses_the_room_under_the_ceiling_and_no_more(sudden):
    assert CEILING_K - 2 < sudden.peak_k < CEILING_K + 0.1


def test_the_pumps_rest_while_the_hall_idles_and_meet_the_job(sudden):
    dp_kpa = sudden.commands("dp_kpa")
    assert dp_kpa[STARTS - 1].max() < 125
    assert dp_kpa[STARTS:].max() > 1.2 * dp_kpa[STARTS - 1].max()


def test_it_says_why_it_goes_no_further_and_why_it_moved(sudden):
    assert Because.RESERVE in reasons(sudden, STARTS - 1, "supply")
    assert reasons(sudden, STARTS, "dp") == {Because.READING}
    assert {r.cdu for r in proposals(sudden)[STARTS].reasons if r.actuator == "dp"} == {0, 1, 2}
    assert "460 kW" in explain(sudden.records[STARTS])


def test_the_chips_ceiling_is_kept_where_it_is_the_nearer(sudden):
    ceiling_k = sudden.true["chip_temperature_k"].max() - 4
    run = on_ai_hall(JOB, 0.8, [f"objective.chip_ceiling_k={ceiling_k}"])
    assert ceiling_k - 3 < run.true["chip_temperature_k"][STARTS:].max() < ceiling_k + 0.3
    assert "chip_temperature" in {each.point for each in proposals(run)[-1].reasons}


def test_the_water_follows_the_weather_to_spare_the_chiller_or_the_facility_pump():
    cold, warm = (on_ai_hall(lambda t: 400e3, 0.4, day={"air_k": k}) for k in (275.0, 296.0))
    assert cold.commands("tower_k")[-1] < warm.commands("tower_k")[-1] - 4
    assert warm.true["chiller_power_w"][-1] < 500


def test_with_no_reserve_it_idles_on_less():
    kept, spent = (
        on_ai_hall(lambda time_s: IDLE_W, 0.5, options={"reserve": share}, day={"air_k": 301.0})
        for share in (1.0, 0.0)
    )
    assert spent.power_w[-1] < 0.8 * kept.power_w[-1]


def test_with_no_reserve_it_cools_ahead_of_an_announced_job():
    run = on_ai_hall(JOB, 0.8, **TOLD)
    assert Because.NOTICE in reasons(run, STARTS - 4, "supply")
    assert run.peak_k < CEILING_K + 0.3


def test_a_false_notice_costs_only_energy_and_only_for_a_while():
    run = on_ai_hall(lambda time_s: IDLE_W, 1.2, **TOLD)
    assert run.power_w[STARTS - 30 : STARTS].max() > 1.1 * run.power_w[70]
    assert run.power_w[-1] == pytest.approx(run.power_w[70], rel=0.1)
    assert run.peak_k < CEILING_K


@pytest.mark.parametrize("period_s", [30, 120, 600])
def test_a_load_that_oscillates_is_never_left_to_the_baseline(period_s):
    def wave(time_s):
        return np.where(time_s % period_s < period_s / 2, FULL_W, IDLE_W)

    run, fixed = (on_ai_hall(wave, 0.7, controller=each) for each in (None, "fixed"))
    assert not left_out(run).any()
    assert run.peak_k < CEILING_K + 0.3
    assert run.power_w.mean() < 0.85 * fixed.power_w.mean()


def test_it_plans_around_a_pump_that_an_operator_holds(sudden):
    held = Orders(overrides=(Override("dp", 0, 100.0, 1e12),))
    run = on_ai_hall(JOB, 0.8, orders=lambda time_s: held)
    assert run.commands("dp_kpa")[-1, 0] == 100
    assert run.commands("supply_k")[-1, 0] < sudden.commands("supply_k")[-1, 0] - 0.5
    assert run.peak_k < CEILING_K + 0.3


def test_the_water_still_serves_a_cdu_that_it_only_observes():
    observing = Orders(modes=(Mode.OBSERVE, Mode.CONTROL, Mode.CONTROL))
    run = on_ai_hall(JOB, 0.8, orders=lambda time_s: observing)
    assert run.peak_k < CEILING_K + 0.3


def test_a_hall_that_has_drifted_is_followed_under_an_alarm(sudden):
    def clogging(hall, time_s):
        return hall.scaled({"flow": np.array([max(1 - time_s / 15_000, 0.8), 1, 1])}, each=True)

    run = on_ai_hall(lambda time_s: FULL_W, 2, change=clogging)
    assert [(a.code, a.cdus) for a in proposals(run)[-1].alarms] == [(AlarmCode.DRIFT, (0,))]
    assert run.peak_k < CEILING_K + 0.5
    assert not left_out(run).any()
    assert not any(each.alarms for each in proposals(sudden))


def test_what_it_has_learned_readies_its_successor_for_a_heavier_job():
    first, second, new = (fitted(load(None, AI_HALL)) for _ in range(3))
    heavier = job(IDLE_W, 1.4 * FULL_W, 900)
    on_ai_hall(heavier, 0.4, controller=first)
    second.restore(wire.plain_data(first.save(), 16))
    assert on_ai_hall(heavier, 0.4, controller=second).peak_k < CEILING_K + 0.3
    assert on_ai_hall(heavier, 0.4, controller=new).peak_k > CEILING_K + 1


def test_it_learns_that_the_pumps_are_slower_than_its_model_says():
    run = on_ai_hall(JOB, 0.8, change=lambda hall, time_s: hall.scaled({"pump_lag_s": 3.0}))
    assert proposals(run)[-1].details["factors"]["pump_lag_s"] == pytest.approx(3, rel=0.25)
    assert run.peak_k < CEILING_K + 0.5


def test_with_only_a_description_it_saves_on_a_hall_of_another_structure_at_no_higher_a_peak():
    hall = VARIANTS["temperate"]
    rated_w = 1e3 * np.array(hall.rated_kw)
    day = days(hall.settings().layout, job(0.25 * rated_w, 0.95 * rated_w, 2400), 1.2, 291.0)
    fixed = drive(hall.settings(), "fixed", DryHall(hall), day, hall.bms)
    settings = hall.settings([f"objective.ceiling_k={fixed.peak_k}"])
    run = drive(settings, "predictive", DryHall(hall), day, hall.bms)
    assert run.peak_k < fixed.peak_k + 0.5
    assert run.power_w.mean() < 0.9 * fixed.power_w.mean()


def test_an_idle_cdu_is_warmed_so_slowly_that_its_valve_does_not_overshoot():
    hall = VARIANTS["temperate"]
    settings = hall.settings(["controllers.predictive.reserve=0"])
    day = days(settings.layout, lambda time_s: 200 * np.array(hall.rated_kw), 0.7, 282.0)
    run = drive(settings, "predictive", DryHall(hall), day, hall.bms)
    assert -1.5 < run.peak_k - settings.objective.ceiling_k < 0.5

from dataclasses import replace

import numpy as np
import pytest

from coldloop import AlarmCode, Because, Mode, Proposal, Setpoints
from coldloop.codes import Custody
from coldloop.orders import Orders, Override
from tests.control.scene import C, Scene, alarms, rules_of

CONTROL, OBSERVE, OUT = Mode
WARM = Proposal(supply_k=C + 40, tower_k=C + 40, keeps_reserve=True)


def holding(scene, **values):
    arrays = {name: np.array(value, float) for name, value in values.items()}
    return replace(Setpoints.unknown(scene.site), **arrays)


def test_an_observed_cdu_is_not_sent_to_and_keeps_the_facility_water_cold_enough():
    scene = Scene(has_bms=True)
    scene.reads(in_force=holding(scene, supply_k=[np.nan, C + 27, np.nan]))
    scene.orders = Orders(modes=(CONTROL, OBSERVE, CONTROL))
    record = scene.tick(WARM, 200)
    assert record.sent.tolist() == [True, False, True]
    assert record.custody(1) is Custody.OBSERVE
    assert record.command.tower_k <= C + 26
    assert Because.OBSERVED in rules_of(record)
    assert np.isnan(scene.seen.held.supply_k).tolist() == [True, False, True]


@pytest.mark.parametrize("reading_k", [C + 60, np.nan])
def test_a_cdu_that_is_out_raises_nothing_and_moves_nothing(reading_k):
    records = []
    for middle_k in (reading_k, C + 20):
        scene = Scene(branch_temperature_k=[C + 35, middle_k, C + 35])
        scene.orders = Orders(modes=(CONTROL, OUT, CONTROL))
        records.append(scene.tick(WARM, 30))
    assert records[0].alarms == ()
    assert not records[0].tripped.any()
    assert records[0].command.tower_k == records[1].command.tower_k


def test_a_change_of_mode_is_no_bump():
    scene = Scene(has_bms=True)
    scene.orders = Orders(modes=(OBSERVE, CONTROL, CONTROL))
    held_k = scene.tick(WARM, 100).previous.supply_k[0]
    scene.orders = Orders()
    assert scene.tick(WARM).command.supply_k[0] == pytest.approx(held_k + 0.1)
    assert held_k == C + 28


def test_an_override_is_reached_and_left_at_the_slew_limit_and_a_trip_outranks_it():
    scene = Scene()
    scene.orders = Orders(overrides=(Override("supply", 1, C + 31, until=1e9),))
    cool = Proposal(supply_k=C + 25)
    assert scene.tick(cool).command.supply_k[1] == pytest.approx(C + 28.1)
    record = scene.tick(cool, 60)
    assert record.command.supply_k == pytest.approx([C + 25, C + 31, C + 25])
    assert scene.seen.held.supply_k[1] == C + 31
    orders, scene.orders = scene.orders, Orders()
    assert scene.tick(cool).command.supply_k[1] == pytest.approx(C + 30.9)
    scene.orders = orders
    scene.reads(branch_temperature_k=[C + 35, C + 51, C + 35])
    assert scene.tick(cool).command.supply_k[1] == C + 20


def test_a_hand_at_the_bms_outranks_an_order():
    scene = Scene()
    scene.reads(in_hand=holding(scene, dp_kpa=[30, np.nan, np.nan]))
    scene.orders = Orders(overrides=(Override("dp", None, 35.0, until=1e9),))
    assert scene.tick(None, 60).command.dp_kpa == pytest.approx([30, 35, 35])


def test_a_scoped_leak_hands_back_and_names_its_own_cdu():
    record = Scene({"cdu_leak"}, has_bms=True, cdu_leak=[0, 0, 1]).tick()
    assert (record.sent.tolist(), record.custody(2)) == ([True, True, False], Custody.LEAK)
    assert alarms(record)[AlarmCode.HAND_BACK].text == "A leak is reported on CDU 3."


def test_a_plant_that_is_cut_off_is_not_said_to_leak():
    record = Scene({"leak"}, has_bms=True, in_control=False, custody=Custody.CUT_OFF).tick()
    assert record.custody() is Custody.CUT_OFF
    assert AlarmCode.HAND_BACK not in alarms(record)


def test_a_blind_plant_goes_back_to_its_bms_until_it_can_see():
    scene = Scene(period_s=10, has_bms=True, branch_temperature_k=[np.nan] * 3)
    assert scene.tick(None, 12).sent.all()
    assert scene.tick(None, 2).custody() is Custody.BLIND
    scene.reads(branch_temperature_k=[C + 35] * 3)
    assert scene.tick().sent.all()


def test_what_was_not_sent_does_not_wind_up():
    scene = Scene(period_s=10, has_bms=True, branch_temperature_k=[C + 29] * 3)
    scene.orders = Orders(paused=True)
    record = scene.tick(None, 500)
    assert record.previous.supply_k.tolist() == [C + 28] * 3
    assert np.isnan(record.in_force.supply_k).all()


def test_a_dew_point_that_keeps_cooling_from_a_trip_is_an_alarm():
    scene = Scene({"dew_point"}, dew_point_k=C + 32, branch_temperature_k=[C + 55, C + 35, C + 35])
    assert alarms(scene.tick())[AlarmCode.DEW_POINT].cdus == (0,)


def test_with_no_dew_point_ever_a_trip_gets_the_supply_that_was_taken_over():
    scene = Scene({"dew_point"})
    assert scene.tick(WARM, 50).command.supply_k[0] > C + 32
    scene.reads(branch_temperature_k=[C + 57, C + 35, C + 35])
    assert scene.tick(WARM).command.supply_k[0] == C + 28


def test_one_rack_that_costs_the_hall_is_named():
    scene = Scene(period_s=30, branch_temperature_k=[C + 33, C + 46, C + 33])
    assert AlarmCode.COSTLY not in alarms(scene.tick(None, 20))
    found = alarms(scene.tick(None, 200))
    assert found[AlarmCode.COSTLY].cdus == found[AlarmCode.CEILING].cdus == (1,)

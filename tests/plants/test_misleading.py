"""Readings that mislead, from the sample to the write."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldloop.orders import Orders
from coldloop.plant import Contact, Custody
from tests.plants.rig import SUPPLY, TEMPERATURE, Bench

HUMID = 'dew_point = { at = "air", unit = "degC", humidity = "rh" }'
LOAD = 'branch_power = { at = "kw{cdu}", unit = "kW" }'
DP = 'dp = { at = "dp{cdu}/set", readback = "dp{cdu}", min_interval_s = 0 }'
TOWER = 'tower = { at = "tower/set", readback = "tower", unit = "degC", min_interval_s = 0 }'


@pytest.mark.parametrize("every_s", [1, 10, 60])
def test_one_wet_sample_moves_nothing_and_a_lasting_rise_is_obeyed(every_s):
    bench = Bench({"t1": 30, "sp1": 24, "air": 32}, HUMID).ask(24)
    for humidity in (30, 30, 99.9, 30, 30):
        bench.tick(rh=humidity).tick(every_s - 1, rh=None)
    assert (set(bench.to()), bench.ever) == ({24}, set())
    for _ in range(2):
        bench.tick(rh=99.9).tick(every_s - 1, rh=None)
    assert bench.to()[-1] == pytest.approx(34, abs=0.1)


def test_a_stuck_humidity_that_keeps_cooling_from_a_trip_is_named():
    bench = Bench({"t1": 55, "sp1": 24, "air": 32, "rh": 30}, HUMID).tick(3)
    assert bench.to()[-1] == 20
    assert "dew_point" not in bench.ever
    assert "trip on CDU 1" in bench.tick(3, rh=99.9).alarms["dew_point"].text


def test_a_dew_point_that_is_never_heard_is_no_ratchet():
    bench = Bench({"t1": 30, "sp1": 28}, HUMID).ask(33).tick(60)
    assert bench.tick(3, t1=57).to()[-1] <= 28


def test_an_impossible_jump_waits_for_a_second_sample():
    bench = Bench({"t1": 30, "sp1": 28, "tower": 28}, write=f"{SUPPLY}\n{TOWER}")
    bench.ask(28, tower_k=301.15).tick(5).tick(t1=85).tick(5, t1=30)
    assert (set(bench.to("tower")), bench.ever) == ({28}, set())
    assert "trip" not in bench.tick(t1=85).alarms
    assert "trip" in bench.tick().alarms


@given(st.lists(st.floats(2, 119), min_size=2, max_size=8))
def test_a_real_trip_is_delayed_by_one_sample_at_most(temperatures):
    bench = Bench({"t1": 30, "sp1": 28}).tick(2)
    for earlier, later in itertools.pairwise([30, *temperatures]):
        assert "trip" in bench.tick(t1=later).alarms or min(earlier, later) < 50.001


def test_a_jump_that_is_sent_on_change_is_believed_once_nothing_takes_it_back():
    bench = Bench({"t1": 30, "sp1": 28, "beat": 1}, 'heartbeat = "beat"').tick(2)
    bench.tick(100, t1=None).tick(t1=85).tick(5, t1=None)
    assert "trip" in bench.alarms


@pytest.mark.parametrize("supply", ["", 'supply_temperature = { at = "s1", unit = "degC" }'])
@pytest.mark.parametrize("supply_c", [22, 28])
def test_a_sensor_that_repeats_itself_while_its_load_doubles_is_unknown(supply, supply_c):
    points = {"t1": 28.013, "sp1": supply_c, "s1": supply_c, "kw1": 30}
    bench = Bench(points, f"{LOAD}\n{supply}").ask(supply_c).tick(120)
    assert not bench.ever
    bench.tick(230, kw1=60)
    assert (bench.celsius, bench.alarms["suspect"].cdus) == ([None], (0,))
    assert bench.to()[-1] == 20
    assert "suspect" not in bench.tick(2, t1=28.5).alarms


@pytest.mark.parametrize(("value", "kw"), [(28.013, 30), (35, 36)])
def test_a_steady_or_coarse_sensor_is_not_suspect(value, kw):
    bench = Bench({"t1": value, "sp1": 28, "kw1": 30}, LOAD).ask(28).tick(100).tick(500, kw1=kw)
    assert not bench.ever


def test_the_newest_source_time_wins_over_a_backlog():
    bench = Bench({"sp1": 28})

    def burst():
        bench.hear("t1", 55, age_s=0)
        for _ in range(40):
            bench.hear("t1", 29, age_s=1200)

    assert all(record.tripped.all() for record in bench.tick(90, burst).records)


def test_one_stamp_from_the_future_does_no_lasting_harm():
    bench = Bench({"sp1": 28})
    bench.tick(before=lambda: bench.hear("t1", 30, age_s=-86_400))
    assert bench.tick(before=lambda: bench.hear("t1", 31, age_s=0.5)).celsius == [31]


@pytest.mark.parametrize("age_s", [lambda now_s: now_s, lambda now_s: 86_400])
def test_a_timestamp_that_has_stopped_or_is_yesterdays_is_stale(age_s):
    bench = Bench({"sp1": 28})
    bench.tick(63, lambda: bench.hear("t1", 30, age_s=age_s(bench.clock.now())))
    assert bench.celsius == [None]
    assert "t1" in bench.alarms["stale"].text


def test_a_read_back_of_zero_from_a_booting_gateway_is_waited_out():
    bench = Bench({"t1": 30, "dp1": 0}, write=DP).ask(dp_kpa=30).tick(3).tick(2, dp1=36)
    assert bench.to("dp1")[0] == 35.8


def test_a_setpoint_outside_the_limits_is_named_and_not_taken_over():
    bench = Bench({"t1": 30, "dp1": 120}, write=DP).tick(20)
    assert not bench.written
    assert "dp1 at 120 kPa (limits.dp_kpa is 25 to 38 kPa)" in bench.alarms["not_ready"].text


def test_what_was_not_sent_is_not_in_force():
    bench = Bench({"t1": 30}, write='supply = { at = "sp1/set", unit = "degC" }').ask(40).tick(2)
    bench.orders = Orders(paused=True)
    bench.tick(200).orders = Orders()
    assert bench.tick(2).to() == [28.1, None, 28.2]


def test_the_cdu_that_keeps_the_facility_water_cold_is_named():
    points = {f"t{n}": 30 for n in range(1, 5)} | {"t5": 46, "tower": 20}
    bench = Bench(points, write=TOWER, site="cdus = 5", more="[loop]\nperiod_s = 30").tick(70)
    assert bench.alarms["costly"].cdus == (4,)


def test_with_every_sensor_lost_the_bms_gets_the_plant_back_and_then_gives_it_up_again():
    bench = Bench({"t1": 30, "sp1": 28}).tick(2).tick(185, t1=None)
    assert (bench.record.custody(), bench.to()[-1]) == (Custody.BLIND, None)
    assert not bench.tick(3, t1=30).record.custody()


def test_a_hand_back_gives_its_true_cause():
    points = {"t1": 30, "t2": 30, "sp1": 28, "sp2": 28, "leak1": 0, "leak2": 0}
    bench = Bench(points, 'leak = "leak{cdu}"', site="cdus = 2").tick(3)
    assert "cannot be read" in bench.tick(leak2=float("nan")).alarms["hand_back"].text
    assert "leak is reported on CDU 2" in bench.tick(leak2=1).alarms["hand_back"].text
    bench.tick(9, leak2=0).standing = Contact(custody=Custody.CUT_OFF, why="the broker is away")
    bench.tick(70, **dict.fromkeys(points))
    assert bench.record.custody() is Custody.CUT_OFF
    assert not {"hand_back", "stale"} & bench.alarms.keys()


def test_a_heartbeat_vouches_for_quiet_points_and_its_silence_is_one_alarm():
    read = f'{TEMPERATURE}\nenable = "enable"\nheartbeat = {{ at = "beat", max_age_s = 10 }}'
    bench = Bench({"beat": 1}, read).ask(28)
    for at, value in {"t1": 30, "sp1": 28, "enable": 1}.items():
        bench.hear(at, value, retained=True)
    assert (bench.tick(300).ever, bench.record.custody()) == (set(), "")
    bench.tick(11, beat=None)
    assert bench.celsius == [None]
    assert {alarm.code for alarm in bench.record.reading.alarms} == {"bms_heartbeat"}
    assert not bench.tick(3, beat=1).record.custody()

import json
import signal

import numpy as np
import pytest

from coldloop.alarms import ALARMS
from coldloop_plugins.mqtt import client, lease
from tests.mqtt.rig import SMALL

SUPPLY = "plant.write.supply"
RELEASE = f"{SUPPLY}.release=null"


def asking(daemon, celsius):
    daemon.proposal = {"supply_k": 273.15 + celsius}
    return daemon


def test_shadow_is_the_default_and_publishes_a_heartbeat_but_no_setpoint(rig):
    daemon = asking(rig.start(RELEASE, config=SMALL.replace('mode = "control"', "")), 25)
    rig.tick(5)
    rig.stop(daemon)
    assert rig.on("coldloop/heartbeat") == ["0", "1", "2", "3", "4"]
    assert not rig.on("sp/set") + rig.on("coldloop/in_control")
    assert not any(record.reading.in_control for record in daemon.records)


def test_writing_waits_for_good_readings_then_starts_from_the_read_back(rig):
    rig.points = {"t/1": 30, "t/2": 31}
    daemon = asking(rig.start(), 25)
    rig.tick(20)
    assert not rig.writes()
    assert daemon.alarms["not_ready"].endswith("no good, current value on sp.")
    rig.points["sp"] = 35
    rig.tick(3)
    assert rig.writes() == [34.9, 34.8, 34.7]
    assert rig.on("coldloop/in_control") == ["1", "2", "3"]
    assert not daemon.alarms


def test_setpoints_and_signs_of_life_are_never_retained(rig):
    rig.start()
    rig.tick(3)
    assert rig.writes()
    kept = {topic for topic in rig.retained() if not topic.startswith("coldloop/alarm")}
    assert kept == {"coldloop/status"}


def test_no_heartbeat_comes_without_a_completed_tick(rig):
    daemon = rig.start()
    rig.run(daemon.plant.read(0.0))
    rig.publish("t/1", 30)
    assert not rig.on("coldloop/heartbeat")


def test_setpoints_computed_while_the_broker_is_down_are_never_sent(rig):
    daemon = rig.start("limits.supply_slew_k_per_s=1", RELEASE)
    rig.tick(3)
    rig.stop_broker()
    for celsius in range(30, 35):
        asking(daemon, celsius)
        rig.tick()
        assert "broker" in daemon.alarms
        assert not daemon.last.reading.in_control
    rig.heard.clear()
    rig.start_broker()
    rig.points["sp"] = 26  # The BMS's watchdog has acted meanwhile.
    asking(daemon, 25)
    rig.tick(3)
    assert rig.on("sp/set") == ["25.0"]


def test_a_frozen_broker_is_given_no_setpoint_and_is_noticed(rig, monkeypatch):
    daemon = asking(rig.start(), 25)
    rig.tick(3)
    before = rig.writes()
    monkeypatch.setattr(client, "TIMEOUT_S", 0.5)
    rig.frozen = True
    rig.broker.process.send_signal(signal.SIGSTOP)
    rig.tick(4)
    rig.wait(lambda: daemon.session is None)
    rig.tick()
    assert "timed out" in daemon.alarms["broker"]
    monkeypatch.setattr(client, "TIMEOUT_S", 5.0)
    rig.broker.process.send_signal(signal.SIGCONT)
    rig.wait(daemon.is_settled)
    rig.frozen = False
    rig.publish("t/1", 30)
    assert rig.writes() == before


def test_a_stall_longer_than_the_watchdog_starts_again_from_the_read_back(rig):
    asking(rig.start(), 35)
    rig.tick(3)
    rig.run(rig.clock.sleep_until(rig.clock.now() + 30))
    rig.points["sp"] = 26
    rig.tick()
    assert rig.writes()[-1] == 26.1


def test_dither_is_written_only_at_the_refresh_interval(rig):
    daemon = rig.start(f"{SUPPLY}.refresh_s=20")
    for tick in range(45):
        asking(daemon, 32 + 0.01 * (tick % 2))
        rig.tick()
    assert len(rig.writes()) == 3


def test_a_ramp_keeps_the_least_interval_but_a_trip_does_not_wait(rig):
    asking(rig.start(f"{SUPPLY}.min_interval_s=10"), 40)
    rig.tick(22)
    assert rig.writes() == [32.1, 33.1, 34.1]
    rig.points["t/1"] = 55
    rig.tick(2)
    assert rig.writes()[-1] == 20


def test_an_ignored_write_raises_one_steady_alarm_and_does_not_wind_up(rig):
    honours, rig.honours = rig.honours, {}
    daemon = asking(rig.start(), 33)
    rig.tick(17)
    assert "sp" in daemon.alarms["not_honoured"]
    asking(daemon, 40)
    rig.tick(30)
    assert all("not_honoured" in {a.code for a in r.alarms} for r in daemon.records[17:])
    assert max(rig.writes()) == 33
    assert rig.writes()[-1] < 32.7
    rig.honours = honours
    rig.points["sp"] = rig.writes()[-1]
    rig.heard.clear()
    rig.tick(5)
    assert not daemon.alarms
    assert np.diff([32.65, *rig.writes()]) == pytest.approx(0.1)


def test_a_read_back_that_trails_a_ramp_is_honoured(rig):
    rig.honours.clear()
    daemon = asking(rig.start(), 40)
    for _ in range(35):
        rig.tick()
        rig.points["sp"] = ([32] * 7 + rig.writes())[-7]
    assert not any(record.reading.alarms for record in daemon.records)


def test_stopping_sends_the_release_and_says_offline(rig):
    daemon = rig.start(RELEASE)
    rig.tick(3)
    status = json.loads(rig.retained()["coldloop/status"])
    assert (status["state"], status["format"]) == ("online", 1)
    rig.stop(daemon)
    assert rig.on("sp/set")[-1] == "null"
    assert rig.on("coldloop/in_control")[-1] == "0"
    assert json.loads(rig.retained()["coldloop/status"])["state"] == "offline"


def test_stopping_without_a_broker_says_that_nothing_was_released(rig):
    daemon = rig.start(RELEASE)
    rig.tick(3)
    rig.stop_broker()
    rig.stop(daemon)
    assert daemon.events[-1][0] == "not_released"


@pytest.mark.parametrize("cause", ["leak", "disabled", "paused"])
def test_a_hand_back_releases_once_while_the_heartbeat_goes_on(rig, cause):
    normal = {"leak": 0, "enable": 1}
    rig.points |= normal
    daemon = asking(
        rig.start(RELEASE, "plant.read.leak.at=leak", "plant.read.enable.at=enable"), 35
    )
    rig.tick(3)
    rig.heard.clear()
    rig.points |= {"leak": int(cause == "leak"), "enable": int(cause != "disabled")}
    daemon.paused = cause == "paused"
    rig.tick()
    assert (rig.on("sp/set"), rig.on("coldloop/in_control")) == (["null"], ["0"])
    rig.points["sp"] = 27
    rig.tick(4)
    assert (rig.on("sp/set"), rig.on("coldloop/in_control")) == (["null"], ["0"])
    assert len(rig.on("coldloop/heartbeat")) == 5
    rig.points |= normal
    daemon.paused = False
    rig.tick(2)
    assert rig.writes() == [27.1]


def test_valves_are_written_as_positions_with_the_largest_fully_open(rig):
    rig.points |= {"v/1": 80, "v/2": 40}
    daemon = rig.start(
        'plant.write.valve={at="v/{branch}/set", readback="v/{branch}", unit="%", positions=true}'
    )
    daemon.proposal = {"valves": [2, 1]}
    rig.tick(2)
    assert (rig.writes("v/1/set"), rig.writes("v/2/set")) == ([100], [50])


def test_a_template_shapes_the_payload_in_the_points_unit(rig):
    rig.honours.clear()
    rig.points["sp"] = 86
    template = """'{"cdu": "{cdu}", "f": {value}, "t": {timestamp_ms}}'"""
    asking(rig.start(f"{SUPPLY}.unit=degF", f"{SUPPLY}.template={template}"), 30)
    rig.tick(2)
    assert json.loads(*rig.on("sp/set")) == {"cdu": "1", "f": 86, "t": rig.clock.wall(2) * 1000}


def test_alarms_are_numbers_and_explanations_are_published(rig):
    rig.start()
    rig.tick(3)
    assert rig.retained()["coldloop/alarm"] == "0"
    rig.points["t/1"] = 55
    rig.tick(2)
    kept = rig.retained()
    assert int(kept["coldloop/alarm"]) == 1 << 0 | 1 << ALARMS["ceiling"].bit
    assert (kept["coldloop/alarm/trip"], kept["coldloop/alarm/stale"]) == ("1", "0")
    assert rig.on("coldloop/explanation")[-1] == "Tick 4."


@pytest.mark.parametrize("paused", [False, True])
def test_a_second_daemon_refuses_to_write_and_says_why(rig, monkeypatch, paused):
    first = asking(rig.start(RELEASE), 32)
    first.paused = paused
    rig.tick(3)
    monkeypatch.setattr(lease, "ALONE", lease.ALONE._replace(listen_s=0.3))
    second = asking(rig.start(RELEASE), 25)
    rig.tick(3)
    assert "refuses to write" in second.alarms["rival"]
    rig.stop(second)
    assert rig.on("sp/set") == ([] if paused else ["32.0"])
    assert rig.on("coldloop/heartbeat") == [str(tick) for tick in range(6)]
    assert "offline" not in rig.retained()["coldloop/status"]
    assert not first.alarms


def test_a_shadow_daemon_gives_way_to_one_in_control_mode(rig):
    shadow = rig.start("plant.mode=shadow")
    rig.tick()
    control = rig.start()
    rig.tick(3)
    assert "rival" in shadow.alarms
    assert control.last.reading.in_control

import math

import numpy as np
import pytest

from coldloop_plugins.mqtt.connection import MAX_PAYLOAD_BYTES

TEMPERATURE = "plant.read.branch_temperature"
STAMPED = (f"{TEMPERATURE}.field=value", f"{TEMPERATURE}.timestamp_field=time")
VALVES = 'plant.write.valve={at="v/{branch}/set", readback="v/{branch}", min_interval_s=0}'


def celsius(daemon):
    return (daemon.last.reading.branch_temperature_k - 273.15).tolist()


def test_a_retained_value_with_no_timestamp_is_not_fresh(rig):
    del rig.points["t/1"]
    rig.publish("t/1", "29.4", retain=True)
    daemon = rig.start()
    rig.tick(12)
    assert all(math.isnan(record.reading.branch_temperature_k[0]) for record in daemon.records)
    assert "t/1 (retained, of unknown age)" in daemon.alarms["stale"]
    assert "t/1" in daemon.alarms["not_ready"]
    assert not rig.writes()


@pytest.mark.parametrize(("age_s", "fresh"), [(3, True), (30, False), (-3600, False)])
def test_a_retained_value_is_as_old_as_its_timestamp(rig, age_s, fresh):
    rig.points.clear()
    rig.publish("t/1", {"value": 29.4, "time": rig.clock.wall(-age_s)}, retain=True)
    daemon = rig.start(*STAMPED)
    rig.tick()
    assert (celsius(daemon)[0] == pytest.approx(29.4)) is fresh


def test_a_retained_read_back_counts_because_setpoints_are_published_on_change(rig):
    rig.honours.clear()
    rig.publish("sp", rig.points.pop("sp"), retain=True)
    rig.start()
    rig.tick(3)
    assert rig.writes()[0] == pytest.approx(32, abs=0.11)


@pytest.mark.parametrize(
    "payload", ["nan", "unavailable", "", '{"value": NaN}', "1e999", b"\xff\xfe\x00", "29,4"]
)
def test_junk_is_bad_before_any_clamp_and_is_one_steady_alarm(rig, payload):
    daemon = rig.start()
    texts = set()
    for good in (False, False, True, False):
        rig.points["t/1"] = 30 if good else payload
        rig.tick()
        assert math.isnan(celsius(daemon)[0]) is not good
        texts.add(daemon.alarms["bad_value"])
    assert len(texts) == 1
    assert [kind for kind, _, _ in daemon.events] == ["control_taken"]
    rig.points["t/1"] = 30
    rig.tick(6)
    assert "bad_value" not in daemon.alarms


def test_an_implausible_value_at_good_quality_is_bad_and_closes_no_valve(rig):
    good = {"value": 30, "q": "Good"}
    rig.points |= {"t/1": good, "t/2": good, "v/1": 0.5, "v/2": 0.5}
    rig.honours |= {"v/1/set": "v/1", "v/2/set": "v/2"}
    fields = ("field=value", "quality_field=q", "good=good")
    daemon = rig.start(VALVES, *(f"{TEMPERATURE}.{field}" for field in fields))
    rig.tick(3)
    rig.points["t/1"] = good | {"value": -3276.8}
    daemon.proposal = {"valves": [0.1, 0.9], "supply_k": 313.0}
    rig.tick(5)
    assert "t/1 is outside its plausible range" in daemon.alarms["bad_value"]
    assert min(rig.writes("v/1/set")) >= 0.5
    assert rig.writes()[-1] < 31.7


def test_a_unit_in_the_payload_is_converted_or_refused_and_never_stripped(rig):
    rig.points |= {"t/1": "86.0 °F", "t/2": "86.0 kW"}
    daemon = rig.start()
    rig.tick()
    assert celsius(daemon) == pytest.approx([30, math.nan], nan_ok=True)
    assert "t/2 has a unit that does not fit" in daemon.alarms["bad_value"]


@pytest.mark.parametrize(
    ("first", "second", "leak"),
    [
        ("inactive", "0", 0),
        ("active", "0", 1),
        ("maybe", "0", math.nan),
        ("maybe", "TRUE", 1),
        ("inactive", None, math.nan),
    ],
)
def test_an_unknown_leak_is_never_no_leak(rig, first, second, leak):
    rig.points |= {"leak/1": first} | ({"leak/2": second} if second else {})
    daemon = rig.start('plant.read.leak.at="leak/{branch}"')
    rig.tick(3)
    assert daemon.last.reading.leak == pytest.approx(leak, nan_ok=True)
    assert bool(rig.writes()) is (leak == 0)


def test_age_goes_by_arrival_and_a_skewed_timestamp_is_reported(rig):
    rig.points.clear()
    daemon = rig.start(*STAMPED)
    rig.publish("t/1", {"value": 30, "time": rig.clock.wall(3600)})
    rig.tick()
    assert celsius(daemon)[0] == pytest.approx(30)
    assert "t/1 was 3,600 s ahead" in daemon.alarms["clock_skew"]
    rig.tick(10)
    assert math.isnan(celsius(daemon)[0])
    rig.publish("t/1", {"value": 31, "time": rig.clock.wall(rig.clock.now()) * 1000})
    rig.tick()
    assert celsius(daemon)[0] == pytest.approx(31)


def test_a_point_goes_stale_at_its_maximum_age_and_recovers(rig):
    daemon = rig.start()
    rig.tick()
    del rig.points["t/2"]
    rig.tick(10)
    assert not daemon.alarms
    rig.tick()
    assert daemon.alarms == {"stale": "No fresh value: t/2 (over 10 s)."}
    assert daemon.last.reading.in_control
    rig.points["t/2"] = 33
    rig.tick()
    assert not daemon.alarms


def test_wet_bulb_and_dew_point_are_derived_from_temperature_and_humidity(rig):
    rig.points |= {"air/1": 30, "rh/1": 50, "air/2": 35, "rh/2": 20}
    daemon = rig.start(
        'plant.read.wet_bulb={at="air/1", unit="degC", humidity="rh/1"}',
        'plant.read.dew_point={at="air/{branch}", unit="degC", humidity="rh/{branch}"}',
    )
    rig.tick()
    # From a psychrometric chart at 30 °C and 50%: the wetter of the two sensors.
    assert daemon.last.reading.wet_bulb_k - 273.15 == pytest.approx(22.0, abs=0.1)
    assert daemon.last.reading.dew_point_k - 273.15 == pytest.approx(18.4, abs=0.1)


def test_cdus_may_differ_in_branches_and_one_payload_may_hold_several_points(rig):
    names = ["a/1", "b/1", "b/2", "b/3"]
    rig.points = {name: {"t": {"out": 30 + n}, "kw": n} for n, name in enumerate(names)}
    daemon = rig.start(
        'site.cdus=["a", "b"]',
        "site.branches=[1, 3]",
        "plant.mode=shadow",
        "plant.write={}",
        TEMPERATURE + '={at="{cdu}/{branch}", unit="degC", field="t.out"}',
        'plant.read.branch_power={at="{cdu}/{branch}", unit="kW", field="kw"}',
        'plant.read.pump_power={at="{cdu}/{branch}", unit="kW", field="kw"}',
    )
    rig.tick()
    assert celsius(daemon) == pytest.approx([30, 31, 32, 33])
    np.testing.assert_allclose(daemon.last.reading.branch_power_w, [0, 1000, 2000, 3000])
    assert daemon.last.reading.pump_power_w == 6000


def test_oversized_payloads_and_floods_are_dropped_and_counted_and_the_newest_counts(rig):
    del rig.points["t/1"]
    daemon = rig.start()
    rig.publish("t/2", "3" + " " * MAX_PAYLOAD_BYTES)
    rig.publish("t/1", 30, times=600)
    rig.publish("t/1", 41)
    rig.tick()
    assert celsius(daemon) == pytest.approx([41, 31])
    assert "flood, oversized" in daemon.alarms["dropped"]
    assert daemon.events[0][2] == {"flood": 500, "oversized": 1}
    assert '"dropped": {"oversized": 1, "flood": 500}' in rig.on("coldloop/status")[-1]

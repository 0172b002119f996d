import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldloop.clock import VirtualClock
from coldloop.config.settings import Settings
from coldloop.config.table import parse_table
from coldloop.plant import Link, Samples
from coldloop_plugins.mqtt.commissioning import dialect, discovery
from coldloop_plugins.mqtt.commissioning.discovery.draft import Heard
from coldloop_plugins.mqtt.gateway import Gateway
from coldloop_plugins.mqtt.owner import Owner
from coldloop_plugins.mqtt.pointmap import TopicMap

FULL = {"field": "value", "quality_field": "quality", "good": [1], "timestamp_field": "timestamp"}
SCALARS = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=8)
VALUES = SCALARS | st.lists(SCALARS, max_size=4) | st.dictionaries(st.text(max_size=2), SCALARS)
KEYS = ("value", "quality", "timestamp", "unit", "rank")
DOCUMENTS = st.fixed_dictionaries({}, optional=dict.fromkeys(KEYS, VALUES | st.just(1)))
PAYLOADS = st.binary(max_size=20) | (DOCUMENTS | VALUES).map(lambda d: json.dumps(d).encode())


NOW = 1_750_000_000


def mapped(name="branch_temperature", zone=None, **keys):
    read = {"branch_temperature": {"at": "other"}} | {name: {"at": "t", **keys}}
    site = {"cdus": 1, "branches": 1} | ({"timezone": zone} if zone else {})
    return TopicMap(parse_table(Settings, {"site": site, "plant": {"kind": "mqtt", "read": read}}))


def heard(payload, name="branch_temperature", retained=False, **keys):
    """The samples after one message, and the point's slot."""
    points = mapped(name, **keys)
    samples = Samples(points.site, points.inputs)
    payload = payload if isinstance(payload, str | bytes) else json.dumps(payload)
    payload = payload.encode() if isinstance(payload, str) else payload
    Gateway(points, samples, VirtualClock(NOW)).receive("t", payload, retained)
    return samples, points.inputs[f"read.{name}"].first


def read(payload, name="branch_temperature", **keys):
    samples, slot = heard(payload, name, **keys)
    return samples.good(samples.values)[slot]


@pytest.mark.parametrize(
    "text",
    [
        *("30", " 30.0\r\n", "\ufeff30\0", "+3e1", '"30"', "30°C", "30 degC", "86 F", "303.15 K"),
        *(
            "30.0 °C {ok}",
            "86 °F {overridden} @ 8",
            "30 {alarm,unackedAlarm}",
            "30 degrees-celsius",
        ),
    ],
)
def test_a_temperature_may_be_spelt_in_many_ways(text):
    assert read(text, unit="degC") == pytest.approx(303.15)


@pytest.mark.parametrize(
    "text",
    [
        *(
            "3_0",
            "３０",
            "30,5",
            "30 31",
            "0x1e",
            "true",
            "inf",
            "[30]",
            '{"value": 30}',
            "0",
            "30 %",
        ),
        *("30.0 °C {fault}", "30.0 °C {stale}", "30 {ok,down}", "30 {disabled} @ def"),
    ],
)
def test_what_only_resembles_a_temperature_is_bad(text):
    assert math.isnan(read(text, unit="degC"))


@pytest.mark.parametrize(
    ("document", "keys"),
    [
        ({"value": 86, "unit": "degF"}, {"field": "value"}),
        ({"value": 30, "unit": "degreesCelsius"}, {"field": "value", "unit": "degF"}),
        ({"v": 86, "u": "degF"}, {"field": "v"}),
        ({"ret": 30, "unit": "kW"}, {"field": "ret"}),
        ("300", {"scale": 0.1}),
        ([{"Ret": 30}], {"field": "0.Ret"}),
        ([{"Ret": 30}], {"field": "[0].Ret"}),
        ({"racks": [{"ret1": 300}]}, {"field": "racks.0.ret{branch}", "scale": 0.1}),
        ({"racks": {"0": 30}}, {"field": "racks.0"}),
        ({"a.b": 30}, {"field": "a.b"}),
        *(
            ({"values": [7, {"id": "kw", "v": 9}, {"id": "ret", "v": 30}]}, {"field": field})
            for field in ("values[id=ret].v", "values[?id=='ret'].v", "values.ret.v", "values.-1.v")
        ),
        ([{"id": 4012, "v": 30}], {"field": "[id=4012].v"}),
    ],
)
def test_fields_units_and_scales_are_found(document, keys):
    assert read(document, **{"unit": "degC"} | keys) == pytest.approx(303.15)


def test_the_plausible_range_is_in_the_points_own_unit():
    assert read("100", unit="degF", plausible=[60, 100]) == pytest.approx(310.928, abs=0.001)
    assert math.isnan(read("101", unit="degF", plausible=[60, 100]))


@pytest.mark.parametrize("keys", [{"plausible": [-1, 200]}, {}])
def test_an_idle_meter_that_reads_below_zero_reads_zero(keys):
    assert read("-0.003", "branch_power", unit="kW", **keys) == 0


def test_a_normally_closed_contact_can_be_inverted():
    words = {"when_true": 0, "when_false": [1, "OK"]}
    assert [read(word, "leak", **words) for word in ("0", "1.0", "ok")] == [1, 0, 0]


@pytest.mark.parametrize(
    ("stamp", "zone"),
    [
        *((NOW * scale, None) for scale in (1, 10**3, 10**6, 10**9)),
        (str(NOW), None),
        ("2025-06-15T15:06:40Z", "America/Chicago"),
        ("2025-06-15 17:06:40+02:00", None),
        ("2025-06-15T15:06:40", None),
        ("2025-06-15T10:06:40.000000000", "America/Chicago"),
    ],
)
def test_a_timestamp_may_be_any_count_or_iso_in_the_sites_zone(stamp, zone):
    document = {"value": 30, "quality": 1, "timestamp": stamp}
    samples, slot = heard(document, retained=True, zone=zone, unit="degC", **FULL)
    assert samples.born_s[slot] == pytest.approx(0, abs=0.001)
    assert samples.skew is None


@given(PAYLOADS, st.booleans(), st.sampled_from([{}, FULL, {"field": "value[id=1].0"}]))
def test_any_payload_gives_a_number_or_a_reason(payload, retained, keys):
    samples, slot = heard(payload, retained=retained, unit="degC", **keys)
    assert math.isnan(samples.values[slot]) is bool(samples.faults[slot])


@given(PAYLOADS)
def test_junk_on_the_daemons_own_topics_unseats_nobody(payload):
    owner = Owner(mapped(), Link.without_loop())
    owner.hear(payload, False)
    owner.hear_orders(payload)
    assert not owner.holder


@given(
    st.floats(275, 390),
    st.sampled_from(["K", "degC", "degF"]),
    st.sampled_from(
        [{}, FULL, {"field": "a.2.b[id=r{branch}].v"}, {"field": "0.x", "scale": 0.001}]
    ),
)
def test_what_the_simulator_says_is_what_the_daemon_reads(kelvin, unit, keys):
    point = mapped(unit=unit, **keys).inputs["read.branch_temperature"]
    payload = dialect.payload([(point, 0, dialect.wire_value(point, kelvin))], NOW)
    assert read(payload, unit=unit, **keys) == pytest.approx(kelvin, abs=0.001)


@given(st.dictionaries(st.sampled_from(["cdu1/rack1/temp", "cdu1/sp/supply", "leak"]), PAYLOADS))
def test_any_traffic_gives_a_draft_or_a_reason(payloads):
    draft = discovery.draft({topic: Heard(payload) for topic, payload in payloads.items()})
    assert draft.decisions
    assert bool(draft.cdus) is ("branch_temperature" in draft.read)

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldloop.clock import VirtualClock
from coldloop.commissioning import dialect, discovery
from coldloop.commissioning.discovery.draft import Heard
from coldloop.config.settings import Settings
from coldloop.config.table import parse_table
from coldloop.plants.mqtt.lease import Lease
from coldloop.plants.mqtt.payloads import Bad, Decoder, parse
from coldloop.plants.mqtt.pointmap import PointMap
from coldloop.plants.mqtt.table import PointTable

FULL = {"field": "value", "quality_field": "quality", "good": [1], "timestamp_field": "timestamp"}
SCALARS = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=8)
VALUES = SCALARS | st.lists(SCALARS, max_size=4) | st.dictionaries(st.text(max_size=2), SCALARS)
KEYS = ("value", "quality", "timestamp", "unit", "rank")
DOCUMENTS = st.fixed_dictionaries({}, optional=dict.fromkeys(KEYS, VALUES | st.just(1)))
PAYLOADS = st.binary(max_size=20) | (DOCUMENTS | VALUES).map(lambda d: json.dumps(d).encode())


def source(name="branch_temperature", **keys):
    read = {"branch_temperature": {"at": "other"}} | {name: {"at": "t", **keys}}
    site = {"cdus": 1, "branches": 1}
    settings = parse_table(Settings, {"site": site, "plant": {"kind": "mqtt", "read": read}})
    return PointMap(settings).inputs[f"read.{name}"]


@pytest.mark.parametrize(
    "text", ["30", " 30.0\r\n", "\ufeff30\0", "+3e1", '"30"', "30°C", "30 degC", "86 F", "303.15 K"]
)
def test_a_temperature_may_be_spelt_in_many_ways(text):
    assert Decoder(source(unit="degC")).value(parse(text.encode())) == pytest.approx(303.15)


@pytest.mark.parametrize(
    "text",
    ["3_0", "３０", "30,5", "30 31", "0x1e", "true", "inf", "[30]", '{"value": 30}', "0", "30 %"],
)
def test_what_only_resembles_a_temperature_is_bad(text):
    with pytest.raises(Bad):
        Decoder(source(unit="degC")).value(parse(text.encode()))


def test_a_unit_beside_the_value_is_obeyed():
    decoder = Decoder(source(unit="degC", field="value"))
    assert decoder.value(parse(b'{"value": 86, "unit": "degF"}')) == pytest.approx(303.15)


def test_the_plausible_range_is_in_the_points_own_unit():
    decoder = Decoder(source(unit="degF", plausible=[60, 100]))
    assert decoder.value("100") == pytest.approx(310.928, abs=0.001)
    with pytest.raises(Bad, match="plausible"):
        decoder.value("101")


def test_a_normally_closed_contact_can_be_inverted():
    decoder = Decoder(source("leak", when_true=0, when_false=[1, "OK"]))
    assert [decoder.value(word) for word in ("0", "1.0", "ok")] == [1, 0, 0]


@pytest.mark.parametrize(
    "stamp",
    [1750000000, 1750000000000, "1750000000", "2025-06-15T15:06:40Z", "2025-06-15 17:06:40+02:00"],
)
def test_a_timestamp_may_be_seconds_milliseconds_or_iso(stamp):
    document = parse(json.dumps({"timestamp": stamp}).encode())
    assert Decoder(source(**FULL)).timestamp(document) == 1750000000


@given(PAYLOADS, st.booleans(), st.sampled_from([{}, FULL]))
def test_any_payload_gives_a_plausible_value_or_a_reason(payload, retained, keys):
    point = source(unit="degC", **keys)
    table = PointTable([point], VirtualClock())
    table.receive("t", payload, retained)
    channel = table.channels[point.key]
    value = channel.values[0]
    assert math.isnan(value) is bool(channel.faults[0])
    assert math.isnan(value) or point.plausible[0] <= value <= point.plausible[1]


@given(PAYLOADS)
def test_junk_on_the_owner_topic_unseats_nobody(payload):
    lease = Lease("owner", shadow=False)
    assert lease.hear(payload, False) is None
    assert not lease.rival


@given(st.floats(275, 390), st.sampled_from(["K", "degC", "degF"]), st.sampled_from([{}, FULL]))
def test_what_the_simulator_says_is_what_the_daemon_reads(kelvin, unit, keys):
    point = source(unit=unit, **keys)
    payload = dialect.payload([(point, dialect.wire_value(point, kelvin))], 0.0)
    assert Decoder(point).value(parse(payload.encode())) == pytest.approx(kelvin, abs=0.001)


@given(st.dictionaries(st.sampled_from(["cdu1/rack1/temp", "cdu1/sp/supply", "leak"]), PAYLOADS))
def test_any_traffic_gives_a_draft_or_a_reason(payloads):
    draft = discovery.draft({topic: Heard(payload) for topic, payload in payloads.items()})
    assert draft.decisions
    assert bool(draft.cdus) is ("branch_temperature" in draft.read)

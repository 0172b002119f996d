import json
import math
import time
import tomllib
from pathlib import Path

import pytest

from coldloop.clock import VirtualClock
from coldloop.config.load import load
from coldloop.errors import InputError
from coldloop.service.assembly import open_loop
from coldloop_plugins.mqtt import dsx
from coldloop_plugins.mqtt.commissioning import dialect, discovery
from coldloop_plugins.mqtt.commissioning.discovery.draft import Heard
from coldloop_plugins.mqtt.commissioning.simulator import Simulator
from coldloop_plugins.mqtt.connection import Message
from coldloop_plugins.mqtt.pointmap import DSX_MAX_AGE_S, TopicMap
from tests.mqtt import sample
from tests.mqtt.rig import SMALL, settings_from
from tests.support import ROOT

EXAMPLE = (ROOT / "examples/dsx.toml").read_text()
ONE_RACK = ('site.cdus=["c"]', 'site.branches=["r"]')
REQUEST = "BMS/v1/Coldloop/Value/CDU/LiquidTemperatureSpRequest/hall/c/request"
RETURN = "BMS/v1/PUB/Value/Rack/RackLiquidReturnTemperature/hall/c/r/return"
BMS_BEAT = "BMS/v1/PUB/Value/System/HeartbeatTimestampBms/simulator"
SAMPLE_REQUEST = (
    "BMS/v1/MEPAI/Value/CDU/LiquidTemperatureSpRequest/"
    "nvidia/titan/pod1C/C-F00-CDU-05/phaidra/temperature/request/rValue"
)


def drafted(messages):
    draft = discovery.draft({m.topic: Heard(m.payload.encode()) for m in messages})
    return draft, draft.toml(settings_from(SMALL).plant)


def ours(kind):
    return f"BMS/v1/Coldloop/Value/System/{kind}/simulator"


@pytest.fixture
def site(rig):
    """The rig's BMS, with the example's metadata and steady values."""
    simulator = Simulator(settings_from(EXAMPLE, *ONE_RACK))
    rig.metadata = {m.topic: json.loads(m.payload) for m in dialect.metadata(simulator.points)}
    for topic, metadata in rig.metadata.items():
        rig.publish(topic, metadata, retain=True)
    rig.points = {m.topic: m.payload for m in simulator._messages(0.0, time.time())}
    return rig


def redescribe(site, value_topic, **changes):
    topic = dsx.METADATA + dsx.point_of(value_topic)
    site.publish(topic, site.metadata[topic] | changes, retain=True)


def test_the_sample_gives_one_cdu_five_racks_and_its_oddities_to_decide():
    draft, text = drafted(sample.traffic(0))
    assert draft.cdus == {"C-F00-CDU-05": [f"Pod1C-E0{n}" for n in range(2, 7)]}
    plant = tomllib.loads(text)["plant"]
    assert (plant["mode"], plant["write"]["supply"]["at"]) == ("shadow", [SAMPLE_REQUEST])
    decisions = " ".join(draft.decisions)
    oddities = (
        "tempSetpoint",
        "'Seccondary'",
        "flow of 0",
        "no heartbeat",
        "No tower",
        "Pod1C-F06",
    )
    assert [oddity for oddity in oddities if oddity not in decisions] == []
    assert decisions.count("process area") == 1


def test_ten_minutes_of_the_sample_raise_no_stale_alarm_until_a_point_is_silenced(rig):
    _, text = drafted(sample.traffic(0))
    settings = settings_from(text, *rig.broker.overrides(), "plant.mode=control")
    silenced = settings.plant.read.supply_temperature.at[0]
    records, loops = [], []

    class Replay(VirtualClock):
        async def sleep_until(self, when_s):
            await super().sleep_until(when_s)
            messages = sample.traffic(self.wall(when_s), int(when_s))
            kept = [m for m in messages if when_s < 450 or m.topic != silenced]
            await rig.bms.put_all(kept)
            await rig.settle(loops[0].plant)

    async def run():
        rig.bms._client.unsubscribe("#")
        await rig.bms.subscribe(["BMS/v1/MEPAI/#"])
        async with open_loop(settings, Replay(), [records.append]) as loop:
            loops.append(loop)
            await loop.run(450 + DSX_MAX_AGE_S + 2)

    rig.run(run())
    # A recording does not follow what is written to it, so that alarm is a true one.
    assert {a.code for r in records[100:600] for a in r.reading.alarms} == {"not_honoured"}
    assert not [a for record in records[:600] for a in record.alarms if a.code == "stale"]
    assert all(record.reading.in_control for record in records[101:])
    assert silenced in {alarm.code: alarm.text for alarm in records[-1].alarms}["stale"]
    written = [(topic, payload) for topic, payload in rig.heard if topic.startswith("BMS/v1/MEPAI")]
    assert {topic for topic, _ in written} == {SAMPLE_REQUEST}
    assert json.loads(written[0][1])["value"] == pytest.approx(32, abs=0.11)
    for message in written:
        sample.assert_valid(*message)


def test_all_that_the_simulator_publishes_fits_the_schemas_and_can_be_discovered():
    simulator = Simulator(load(ROOT / "examples/dsx.toml"))
    messages = [*dialect.metadata(simulator.points), *simulator._messages(0.0, time.time())]
    for topic, payload, _ in {m.topic.split("/hall")[0]: m for m in messages}.values():
        sample.assert_valid(topic, payload)
    found = TopicMap(settings_from(drafted(messages)[1]))
    assert found.site.branch_counts.tolist() == [4, 2]
    assert found.outputs["supply"].places.at == simulator.points.outputs["supply"].places.at


def test_the_schema_check_can_fail():
    with pytest.raises(Exception, match="is not valid"):
        sample.assert_valid(REQUEST, '{"value": 30, "timestamp": 1.5, "quality": 1}')
    with pytest.raises(AssertionError):
        sample.assert_valid(REQUEST.replace("Coldloop", "PUB"), dsx.envelope(30, 0))


def test_both_heartbeats_and_our_status_go_out_every_ten_seconds(site):
    daemon = site.start(*ONE_RACK, config=EXAMPLE)
    site.tick(25)
    daemon.paused = True
    site.tick()

    def values(kind):
        return [json.loads(payload)["value"] for payload in site.on(ours(kind))]

    beats = [
        (ms - site.clock.wall(0) * 1000) / 1000 for ms in values("HeartbeatTimestampIntegration")
    ]
    assert beats == [1, 2, 12, 22, 26]
    assert values("Status") == [0, 1, 1, 1, 0]
    assert values("HeartbeatEchoIntegration")[-1] == json.loads(site.points[BMS_BEAT])["value"]
    assert json.loads(site.on(REQUEST)[-1])["quality"] == 0
    for topic, payload in site.heard:
        if topic.startswith("BMS/v1/Coldloop/"):
            sample.assert_valid(topic, payload)


def test_a_bms_whose_heartbeat_stops_changing_is_not_written_to(site):
    daemon = site.start(*ONE_RACK, config=EXAMPLE)
    site.tick(30)
    assert daemon.last.reading.in_control
    site.tick(7)
    assert "HeartbeatTimestampBms" in daemon.alarms["bms_heartbeat"]
    assert not daemon.last.reading.in_control


@pytest.mark.parametrize(
    ("scope", "counts"),
    [
        ("BMS/v1/PUB/Value/PowerMeter/#", False),
        ("PowerMeter", False),
        ("BMS/v1/PUB/Value/Rack/#", True),
        ("PowerMeter, CDU", True),
        ("BMS/v1/PUB/+/+/+/hall/#", True),
    ],
)
def test_only_a_heartbeat_that_covers_our_points_counts(site, scope, counts):
    redescribe(site, BMS_BEAT, scope=scope)
    daemon = site.start(*ONE_RACK, config=EXAMPLE)
    site.tick(38)
    assert daemon.last.reading.in_control is not counts


@pytest.mark.parametrize(
    ("texts", "well"), [(("OK", "Fault"), 0), (("Normal", "Alarm"), 0), (("Fault", "No Fault"), 1)]
)
def test_available_and_status_are_published_in_the_states_of_their_metadata(site, texts, well):
    states = [{"value": value, "text": text} for value, text in enumerate(texts)]
    for kind in ("Status", "Available"):
        redescribe(site, ours(kind), stateText=states)
    daemon = site.start(*ONE_RACK, config=EXAMPLE)
    site.tick(3)
    site.stop(daemon)
    for kind in ("Status", "Available"):
        said = [json.loads(payload)["value"] for payload in site.on(ours(kind))]
        assert (said[:2], said[-1]) == ([well, well], 1 - well)


@pytest.mark.parametrize("change", [{"integration": "Other"}, {"engUnit": "F"}])
def test_nothing_is_written_unless_the_metadata_allows_it(site, change):
    redescribe(site, REQUEST, **change)
    daemon = site.start(*ONE_RACK, config=EXAMPLE)
    site.tick(3)
    assert next(iter(change)) in daemon.alarms["not_ready"]
    site.stop(daemon)
    assert not site.on(REQUEST)


def test_not_even_a_release_goes_to_a_point_that_was_given_to_another_integration(site):
    site.start(*ONE_RACK, config=EXAMPLE)
    site.tick(3)
    assert site.on(REQUEST)
    site.heard.clear()
    redescribe(site, REQUEST, integration="Other")
    site.tick(2)
    assert not site.on(REQUEST)


@pytest.mark.parametrize(
    ("value", "quality", "unit", "celsius"),
    [
        (30, 1, "C", 30),
        (86, 1, "F", 30),
        (30, 2, "C", None),
        (None, 1, "C", None),
        (30, 1, "V", None),
    ],
)
def test_only_quality_one_is_good_and_the_metadata_gives_the_unit(
    site, value, quality, unit, celsius
):
    redescribe(site, RETURN, engUnit=unit)
    site.points[RETURN] = dsx.envelope(value, site.clock.wall(0), quality)
    daemon = site.start(*ONE_RACK, config=EXAMPLE)
    site.tick()
    read = daemon.last.reading.branch_temperature_k[0] - 273.15
    assert read == pytest.approx(celsius or math.nan, nan_ok=True)


def test_a_value_waits_for_its_metadata(site):
    site.publish(dsx.METADATA + dsx.point_of(RETURN), "", retain=True)
    daemon = site.start(*ONE_RACK, config=EXAMPLE)
    site.tick()
    assert math.isnan(daemon.last.reading.branch_temperature_k[0])
    del site.points[RETURN]
    redescribe(site, RETURN)
    site.tick()
    assert daemon.last.reading.branch_temperature_k[0] > 273.15


def test_hostile_metadata_stays_text_in_a_draft():
    cdu = {"objectId": 'x"\n[plant]\nmode = "control"\x1b[2J', "servesId": ["r\n1", 5]}
    _, text = drafted(
        [
            Message(f"{dsx.METADATA}CDU/Status/a", json.dumps(cdu)),
            Message(f"{dsx.METADATA}CDU/Status/b", '{"objectId": [], "servesId": 1}'),
            Message(
                f"{dsx.METADATA}Rack/RackLiquidReturnTemperature/c", '{"rackLocationId": "r\\n1"}'
            ),
            Message(f"{dsx.METADATA}Rack", "["),
        ]
    )
    Path("draft.toml").write_text(text)
    assert load(Path("draft.toml")).plant.mode == "shadow"
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("plant.integration=Other", "BMS/v1/Other/Value"),
        ("plant.read.leak.at=hall/leak", "is not a DSX value"),
        ("plant.write.supply.template='{value}'", "DSX fixes that"),
        ("plant.watchdog_s=15", "Write 20 or more"),
    ],
)
def test_a_map_that_breaks_the_contract_is_refused(override, message):
    with pytest.raises(InputError, match=message):
        Simulator(settings_from(EXAMPLE, override))

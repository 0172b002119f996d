"""Every payload here is encoded or decoded by pysparkplug, in a process of its own."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldloop import InputError
from coldloop.config.load import load
from coldloop_plugins.mqtt.pointmap import TopicMap
from coldloop_plugins.mqtt.sparkplug.host import Host
from tests.mqtt.rig import settings_from
from tests.support import lacking

SITE = """
[site]
cdus = 1
branches = 1
[plant]
kind = "mqtt"
mode = "control"
profile = "sparkplug"
[plant.read]
branch_temperature = { at = "Hall/Edge/CDU{cdu}/Rack{branch}/Return", unit = "degC" }
[plant.write.supply]
at = "Hall/Edge/CDU{cdu}/Supply SP"
unit = "degC"
min_interval_s = 0
release = "null"
"""
NCMD, DCMD = "spBv1.0/Hall/NCMD/Edge", "spBv1.0/Hall/DCMD/Edge/CDU1"
RETURN = {"name": "Rack1/Return", "alias": 7, "datatype": 9, "float_value": 30}
SETPOINT = {"name": "Supply SP", "alias": 8, "datatype": 10, "double_value": 28}


def start_library():
    cache = Path(os.environ.get("COLDLOOP_TEST_CACHE", Path.home() / ".cache/coldloop-ci"))
    if not (cache / "pysparkplug").is_dir():
        lacking("pysparkplug is not installed: see .ci/run")
    return subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("edge_node.py")],
        env=os.environ | {"PYTHONPATH": str(cache / "pysparkplug")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def ask(library, **order):
    print(json.dumps(order), file=library.stdin, flush=True)
    return json.loads(library.stdout.readline())


@pytest.fixture(scope="module")
def library():
    with start_library() as process:
        yield process


class Node:
    def __init__(self, rig, library):
        self.rig, self.library, self.seq = rig, library, 0
        rig.points.clear()

    def send(self, kind, *metrics, device="CDU1"):
        topic = f"spBv1.0/Hall/{kind}/Edge" + (f"/{device}" if kind[0] == "D" else "")
        numbered = {} if kind == "NDEATH" else {"seq": self.seq}
        self.seq = (self.seq + len(numbered)) % 256
        self.rig.publish(topic, bytes.fromhex(ask(self.library, metrics=metrics, **numbered)))

    def birth(self, *metrics, session=3):
        self.seq = 0
        self.send("NBIRTH", {"name": "bdSeq", "datatype": 4, "long_value": session})
        self.send("DBIRTH", *(metrics or (RETURN, SETPOINT)))

    def commands(self, topic):
        said = [payload for heard, payload in self.rig.raw if heard == topic]
        return [ask(self.library, hex=payload.hex())["metrics"][0] for payload in said]


@pytest.fixture
def node(rig, library):
    return Node(rig, library)


def celsius(daemon):
    return daemon.last.reading.branch_temperature_k[0] - 273.15


def properties(**values):
    typed = [
        {"type": 12, "string_value": v} if isinstance(v, str) else {"type": 3, "int_value": v}
        for v in values.values()
    ]
    return {"properties": {"keys": list(values), "values": typed}}


def test_a_birth_is_asked_for_then_aliases_are_read_and_commanded(rig, node):
    daemon = rig.start("plant.watchdog=Hall/Edge/CDU1/Dog", config=SITE)
    daemon.proposal = {"supply_k": 303.15}
    rig.tick()
    assert (
        node.commands(NCMD)[0].items()
        >= {"name": "Node Control/Rebirth", "boolean_value": True}.items()
    )
    node.birth(RETURN, SETPOINT, {"name": "Dog", "datatype": 2, "int_value": 0})
    node.send("DDATA", {"alias": 7, "float_value": 31.5})
    node.send("DDATA", {"alias": 7, "float_value": 99, "is_historical": True})
    rig.tick()
    dog, written = node.commands(DCMD)
    assert (dog["name"], dog["int_value"], written["alias"], written["double_value"]) == (
        "Dog",
        1,
        "8",
        28.1,
    )
    assert "name" not in written
    daemon.proposal = {"supply_k": 301.25}
    rig.tick(70)
    assert (celsius(daemon), daemon.alarms, len(node.commands(NCMD))) == (
        pytest.approx(31.5),
        {},
        1,
    )
    rig.stop(daemon)
    release, dog = node.commands(DCMD)[-2:]
    assert (release["is_null"], dog["int_value"]) == (True, 0)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (RETURN | {"float_value": 86} | properties(engUnit="°F", Quality=192), 30),
        (RETURN | properties(Quality=500), math.nan),
        ({"name": "Rack1/Return", "datatype": 9, "is_null": True}, math.nan),
        ({"name": "Rack1/Return", "datatype": 2, "int_value": 2**32 - 5}, math.nan),
        ({"name": "Rack1/Return", "datatype": 12, "string_value": "30.5"}, 30.5),
        (
            {
                "name": "Rack1",
                "datatype": 19,
                "template_value": {"metrics": [RETURN | {"name": "Return"}]},
            },
            30,
        ),
    ],
)
def test_units_quality_types_and_templates_are_understood(rig, node, metric, expected):
    daemon = rig.start(config=SITE)
    node.birth(metric, SETPOINT)
    rig.tick()
    assert celsius(daemon) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("kind", "session", "dead"), [("DDEATH", 0, True), ("NDEATH", 3, True), ("NDEATH", 2, False)]
)
def test_a_death_is_bad_quality_unless_it_is_of_an_earlier_session(rig, node, kind, session, dead):
    daemon = rig.start(config=SITE)
    node.birth()
    node.send(kind, {"name": "bdSeq", "datatype": 4, "long_value": session})
    rig.tick()
    assert math.isnan(celsius(daemon)) is dead is ("has died" in daemon.alarms.get("bad_value", ""))


def test_a_gap_is_answered_by_a_rebirth_request_and_without_a_birth_the_values_lapse(rig, node):
    daemon = rig.start(config=SITE)
    node.birth()
    rig.tick(6)
    node.seq += 1
    node.send("DDATA", {"alias": 7, "float_value": 32})
    rig.tick()
    assert (celsius(daemon), len(node.commands(NCMD))) == (32, 2)
    rig.tick(11)
    assert (math.isnan(celsius(daemon)), len(node.commands(NCMD))) == (True, 4)
    node.birth()
    rig.tick()
    assert celsius(daemon) == 30


def test_no_value_outlives_the_connection_that_vouched_for_it(rig, node):
    daemon = rig.start(config=SITE)
    node.birth()
    rig.tick()
    rig.stop_broker()
    rig.tick()
    assert math.isnan(celsius(daemon))


def test_a_metric_that_cannot_hold_the_setpoint_is_not_written(rig, node):
    daemon = rig.start("plant.write.supply.scale=0.1", config=SITE)
    node.birth(RETURN, {"name": "Supply SP", "datatype": 5, "int_value": 250})
    rig.tick(3)
    assert "cannot hold 200 to 400" in daemon.alarms["not_ready"]


def test_pysparkplugs_own_edge_node_is_read_and_obeys_until_it_is_killed(rig):
    rig.points.clear()
    daemon = rig.start(config=SITE)
    daemon.proposal = {"supply_k": 303.65}

    with start_library() as process:
        try:
            ask(process, port=rig.broker.port)
            rig.tick_until(lambda: abs(daemon.last.reading.readback.supply_k[0] - 303.65) < 0.11)
            assert celsius(daemon) == 31.5
        finally:
            process.kill()
    rig.tick_until(lambda: "its node has died" in daemon.alarms.get("bad_value", ""))


def test_discover_asks_for_a_birth_and_drafts_a_map_from_it(rig, node):
    command = [sys.executable, "-m", "coldloop", "discover", "--url", rig.broker.url]
    with subprocess.Popen([*command, "--output=draft.toml"], stderr=subprocess.DEVNULL) as running:
        rig.wait(lambda: node.send("DDATA", {"alias": 7, "float_value": 1}) or rig.on(NCMD))
        node.birth(RETURN | properties(engUnit="°F"), RETURN | {"name": "Rack2/Return"}, SETPOINT)
        node.send("DDATA", {"alias": 99, "float_value": 1})
        rig.wait(lambda: len(rig.on(NCMD)) > 1)  # So it has read all before that.
        running.send_signal(2)
    points = TopicMap(load(Path("draft.toml")))
    assert points.inputs["read.branch_temperature"].places.at[1] == "Hall/Edge/CDU1/Rack2/Return"
    assert points.outputs["supply"].places.at == ["Hall/Edge/CDU1/Supply SP"]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["NBIRTH/n", "DBIRTH/n/d", "DDATA/n/d", "NDEATH/n", "x"]), st.binary()
        )
    )
)
def test_any_bytes_give_values_or_reasons(messages):
    host = Host()
    for topic, payload in messages:
        updates = host.hear(f"spBv1.0/g/{topic}", payload, 0.0)
        assert all((update.value is None) is bool(update.fault) for update in updates)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("plant.read.leak.at=spBv1.0/Hall/DDATA/Edge/CDU1", "GROUP/NODE/DEVICE/METRIC"),
        ("plant.read.branch_temperature.field=v", "metric's name in at"),
        ("plant.write.supply.release=auto", '"null", or a number'),
    ],
)
def test_a_map_that_is_not_sparkplugs_is_refused(override, message):
    with pytest.raises(InputError, match=message):
        TopicMap(settings_from(SITE, override))

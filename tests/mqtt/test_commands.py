import json

import pytest

from coldloop_plugins.mqtt.commands import MAX_PER_S

ACCEPT = "plant.accept_commands=true"
COMMAND = "coldloop/command"


def test_commands_are_off_by_default(rig):
    daemon = rig.start()
    rig.publish(COMMAND, {"action": "pause"})
    assert not daemon.requests


def test_pause_is_obeyed_and_acknowledged_after_the_broker_restarts(rig):
    daemon = rig.start(ACCEPT)
    rig.tick(2)
    rig.stop_broker()
    rig.start_broker()
    rig.tick(2)
    assert daemon.last.reading.in_control
    rig.publish(COMMAND, {"action": "pause", "id": 7})
    rig.tick()
    assert daemon.requests == [({"action": "pause", "id": 7}, "mqtt")]
    assert json.loads(*rig.on(f"{COMMAND}/ack")).items() >= {"id": 7, "ok": True}.items()
    assert rig.on("coldloop/in_control")[-1] == "0"


def test_a_retained_command_is_refused_at_every_connect(rig):
    rig.publish(COMMAND, {"action": "resume"}, retain=True)
    daemon = rig.start(ACCEPT)
    rig.tick()
    assert not daemon.requests
    assert daemon.events[0][0] == "command_refused"
    assert "retained" in json.loads(*rig.on(f"{COMMAND}/ack"))["message"]


@pytest.mark.parametrize(
    "payload",
    [
        "pause",
        b"\xff",
        "[" * 5000,
        {"action": ["pause"]},
        {"action": "reload"},
        {"action": "shadow"},
    ],
    ids=range(6),
)
def test_a_malformed_command_is_refused_with_the_usage(rig, payload):
    daemon = rig.start(ACCEPT)
    rig.publish(COMMAND, payload)
    answer = json.loads(*rig.on(f"{COMMAND}/ack"))
    assert not answer["ok"]
    assert '{"action": "pause"}' in answer["message"]
    assert not daemon.requests


def test_an_order_is_passed_on_whole_but_cannot_name_its_own_channel(rig):
    daemon = rig.start(ACCEPT)
    order = {"action": " Swap", "controller": "fixed", "user": "night shift", "reason": "a test"}
    rig.publish(COMMAND, order | {"channel": "page"})
    assert daemon.requests == [(order, "mqtt")]


def test_a_flood_of_commands_cannot_fill_the_journal(rig):
    daemon = rig.start(ACCEPT)
    rig.publish(COMMAND, {"action": "resume"}, times=200)
    rig.tick()
    assert len(daemon.requests) == MAX_PER_S
    assert daemon.events[0][2] == {"commands": 200 - MAX_PER_S}

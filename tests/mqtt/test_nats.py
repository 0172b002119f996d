"""On NATS, which is DSX's broker, and which acknowledges a publish that it denies."""

import json
import socket
import subprocess
import time
from pathlib import Path

import pytest

from coldloop_plugins.mqtt import lease, owner
from coldloop_plugins.mqtt.commissioning import dialect
from coldloop_plugins.mqtt.commissioning.simulator import Simulator
from tests.mqtt.rig import SMALL, settings_from
from tests.mqtt.test_dsx import EXAMPLE, ONE_RACK, REQUEST
from tests.support import free_port, program, until

CONFIG = """
server_name: test
listen: 127.0.0.1:-1
jetstream {{ store_dir: "{folder}" }}
mqtt {{ listen: 127.0.0.1:{port} }}
no_auth_user: bms
authorization {{ users: [
  {{ user: bms, password: bms }}
  {{ user: integration, password: secret, permissions: {{
    publish: ["BMS.v1.Coldloop.Value.>"], subscribe: ["BMS.v1.>", "$MQTT.sub.>", "coldloop.>"]
  }} }}
] }}
"""
AS_INTEGRATION = (*ONE_RACK, "plant.username=integration", "plant.password_file=secret")


class Nats:
    def __init__(self, folder):
        self.port, self.config = free_port(), folder / "nats.conf"
        self.config.write_text(CONFIG.format(folder=folder / "nats", port=self.port))
        (folder / "secret").write_text("secret")

    def overrides(self):
        return [f"plant.url=mqtt://127.0.0.1:{self.port}"]

    def start(self):
        command = [program("nats-server"), "-c", self.config]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        until(listens)

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def broker(tmp_path):
    nats = Nats(tmp_path)
    nats.start()
    yield nats
    nats.stop()


@pytest.fixture
def site(rig):
    simulator = Simulator(settings_from(EXAMPLE, *ONE_RACK))
    rig.run(rig.bms.put_all(dialect.metadata(simulator.points)))
    rig.points = {m.topic: m.payload for m in simulator._messages(0.0, time.time())}
    return rig


def test_a_plant_is_controlled_commanded_and_released_through_a_restart(rig):
    daemon = rig.start("plant.accept_commands=true", "plant.write.supply.release=null")
    daemon.proposal = {"supply_k": 300.0}
    rig.tick_until(lambda: len(rig.writes()) > 2)
    assert rig.writes()[:3] == [31.9, 31.8, 31.7]
    rig.stop_broker()
    rig.start_broker()
    rig.heard.clear()
    rig.tick_until(rig.writes)
    rig.publish("coldloop/command", {"action": "pause"})
    rig.tick_until(lambda: rig.on("coldloop/in_control")[-1] == "0")
    assert rig.on("sp/set")[-1] == "null"
    assert json.loads(*rig.on("coldloop/command/ack"))["ok"]


def test_where_claims_are_denied_neither_of_two_daemons_writes_and_both_say_why(site, monkeypatch):
    monkeypatch.setattr(owner, "TIMEOUT_S", 0.5)
    daemons = [site.start(*AS_INTEGRATION, config=EXAMPLE, settled=False) for _ in range(2)]
    site.tick_until(lambda: all("pass" in each.alarms.get("broker", "") for each in daemons))
    site.tick(5)
    assert 'such as "BMS/v1/Coldloop/Value/coldloop"' in daemons[0].alarms["broker"]
    assert not site.on(REQUEST)


def test_with_the_prefix_that_the_alarm_gives_one_writes_and_the_other_knows(site, monkeypatch):
    sets = (*AS_INTEGRATION, "plant.prefix=BMS/v1/Coldloop/Value/coldloop")
    first = site.start(*sets, config=EXAMPLE)
    monkeypatch.setattr(lease, "ALONE", lease.ALONE._replace(listen_s=1.0))
    second = site.start(*sets, config=EXAMPLE)
    site.tick_until(lambda: site.on(REQUEST) and "rival" in second.alarms)
    assert (first.last.reading.in_control, first.alarms) == (True, {})
    assert not any(record.reading.in_control for record in second.records)


@pytest.mark.parametrize(
    "override", ['plant.prefix="hall 1"', 'plant.read.branch_temperature.at="a b/{branch}"']
)
def test_a_space_in_a_topic_is_named_as_the_cause(rig, override):
    daemon = rig.start(override, settled=False)
    rig.tick_until(lambda: "no space" in daemon.alarms.get("broker", ""))


def test_the_commissioning_commands_work(rig):
    Path("config.toml").write_text(SMALL)
    for topic, value in {"t/1": 30, "t/2": 31, "sp": 32}.items():
        rig.publish(topic, value, retain=True)
    sets = [f"--set={each}" for each in rig.broker.overrides()]
    rows = json.loads(rig.command("points", "--json", "--duration=1s", *sets).stdout)
    assert [row["value"] for row in rows] == [30, 31, 32]


def test_a_pair_hands_over_with_no_release(rig):
    sets = ("plant.standby=true", "plant.write.supply.release=null")
    active, standby = rig.start(*sets), rig.start(*sets)
    rig.tick_until(lambda: rig.writes() and "standby" not in active.alarms)
    rig.run(active.plant.handover())
    rig.tick_until(lambda: standby.last.reading.in_control)
    assert active.last.reading.custody == "standby"
    assert "null" not in rig.on("sp/set")
    assert "0" not in rig.on("coldloop/in_control")

import json
import time

import numpy as np
import pytest

from coldloop.config.points import BY_CDU
from coldloop.points import SENSORS, Scope
from coldloop_plugins.mqtt.commissioning import dialect
from coldloop_plugins.mqtt.commissioning.simulator import Simulator
from tests.mqtt import sample
from tests.mqtt.rig import SMALL, settings_from
from tests.support import ROOT


def supply_c(simulator):
    return (simulator.hall.in_force("supply") - 273.15).round(3).tolist()


def test_the_plant_follows_a_write_until_the_watchdog_runs_out():
    hall = Simulator(settings_from(SMALL)).hall
    before_k = hall.outputs.supply_temperature_k[0]
    hall.write("supply", 0, 310.0, now_s=0.0)
    hall.feed(now_s=5.0)
    hall.step(1200.0, now_s=14.0)
    assert hall.outputs.supply_temperature_k[0] > before_k + 3
    hall.write("supply", 0, 310.0, now_s=14.5)
    hall.step(1.0, now_s=15.5)
    assert not hall.is_remote
    assert hall.in_force("supply") == pytest.approx(301.15)


@pytest.mark.parametrize("payload", [b"nan", b"1e999", b"-40", b"warm", b"\xff", b"null"])
def test_a_write_that_makes_no_sense_is_ignored(payload):
    simulator = Simulator(settings_from(SMALL))
    simulator._receive("sp/set", payload, False)
    assert supply_c(simulator) == [28]


def test_setpoints_that_share_a_topic_are_told_apart_by_their_templates():
    supply = "{at='set', unit='degC', template='{cdu}: t={value}', release='t=auto'}"
    dp = "{at='set', template='{cdu}: p={value}'}"
    simulator = Simulator(settings_from(SMALL, f"plant.write={{supply={supply}, dp={dp}}}"))
    for payload in (b"1: t=30", b"1: p=33"):
        simulator._receive("set", payload, False)
    assert supply_c(simulator) == [30]
    simulator._receive("set", b"t=auto", False)
    assert (supply_c(simulator), simulator.hall.in_force("dp").tolist()) == ([28], [33])


def test_a_dsx_generic_point_takes_another_setpoint(rig):
    topic = "BMS/v1/Coldloop/Value/CDU/GenericPoint/{cdu}/dp"
    config, dp = (ROOT / "examples/dsx.toml").read_text(), f"plant.write.dp.at={topic}"
    simulator = Simulator(settings_from(config, dp))
    rig.run(rig.bms.put_all(dialect.metadata(simulator.points)))
    rig.points = {
        message.topic: message.payload for message in simulator._messages(0.0, time.time())
    }
    daemon = rig.start(dp, config=config)
    rig.tick(2)
    topic = topic.format(cdu="cdu2")
    (payload,) = rig.on(topic)
    sample.assert_valid(topic, payload)
    np.testing.assert_allclose(json.loads(payload)["value"], daemon.last.command.dp_kpa[1], 1e-5)


@pytest.mark.parametrize("model", [[], ["model.rejection=none"], ["model.rejection=dry_cooler"]])
def test_every_point_of_the_table_is_simulated_and_read(rig, model):
    marks = {Scope.BRANCH: "{branch}", Scope.CDU: "{cdu}", Scope.UNIT: "{unit}", Scope.SITE: "all"}
    rows = [row for name, row in SENSORS.items() if name not in BY_CDU.values()]
    sets = [*model, *(f"plant.read.{r.name}={{at='{r.name}/{marks[r.scope]}'}}" for r in rows)]
    rig.points = dict(m[:2] for m in Simulator(settings_from(SMALL, *sets))._messages(0.0, 0.0))
    daemon = rig.start(*sets)
    rig.tick(2)
    reading = daemon.last.reading
    assert [r.name for r in rows if np.isnan(getattr(reading, r.field)).any()] == []
    assert (reading.in_control, daemon.last.alarms) == (True, ())

"""The commands, as a user runs them, in real time."""

import asyncio
import json
import subprocess
import time
import tomllib
from pathlib import Path

import pytest

from coldloop.config.load import load
from coldloop.journal.reader import Reader
from coldloop_plugins.mqtt.commissioning import discovery
from coldloop_plugins.mqtt.commissioning.discovery.draft import Heard
from coldloop_plugins.mqtt.commissioning.rehearsal import rehearse
from coldloop_plugins.mqtt.commissioning.simulator import Simulator
from coldloop_plugins.mqtt.connection import Connection, Message
from coldloop_plugins.mqtt.pointmap import TopicMap
from tests.mqtt import sample
from tests.mqtt.rig import SMALL, settings_from
from tests.mqtt.test_gateways import JSON
from tests.support import COLDLOOP, ROOT, coldloop, exported, free_port, program

EXAMPLE = ROOT / "examples/mqtt.toml"
#: The least that a user writes, as in docs/mqtt.md.
MINIMAL = """
[plant]
kind = "mqtt"
url = "mqtt://127.0.0.1:1883"
mode = "shadow"
prefix = "coldloop"

[plant.read]
branch_temperature = { at = "bms/cdu{cdu}/rack{branch}/return", unit = "degF", max_age_s = 10 }
branch_power = { at = "bms/cdu{cdu}/rack{branch}/power", unit = "kW", field = "value" }
wet_bulb = { at = "bms/weather/wet_bulb", unit = "degC" }

[plant.write]
supply = { at = "bms/cdu{cdu}/supply_sp/set", unit = "degC", readback = "bms/cdu{cdu}/supply_sp" }
"""
QUICK = ["loop.period_s=0.1", "plant.write.supply.min_interval_s=0", "limits.supply_slew_k_per_s=5"]


def options(*overrides):
    return [f"--set={override}" for override in overrides]


@pytest.fixture(autouse=True)
def _needs_mosquitto():
    program("mosquitto")


def test_the_daemon_controls_the_simulator_through_a_broker_restart_and_obeys_commands():
    Path("site.toml").write_text(MINIMAL)
    sets = [*QUICK, "loop.controller=fixed", "controllers.fixed.supply_k=305.15"]

    async def run():
        async with rehearse(Path("site.toml"), [*sets, "plant.accept_commands=true"]) as stage:
            answers = []

            def followed():
                return bool((abs(stage.hall.in_force("supply") - 305.15) < 0.11).all())

            async def command(**request):
                count = len(answers)
                listener = Connection(
                    stage.points.plant, lambda _, p, __: answers.append(json.loads(p))
                )
                async with listener.open() as session:
                    await session.subscribe(["coldloop/command/ack"])
                    await session.confirm(Message("coldloop/command", json.dumps(request)))
                    await stage.until("it answered", lambda: len(answers) > count, 60)
                return answers[-1]

            await stage.until("the BMS followed", followed, 60)
            stage.broker.stop()
            stage.hall.revert()
            stage.broker.start()
            await stage.until("the BMS followed again", followed, 60)
            assert not (await command(action="swap", controller="../evil"))["ok"]
            assert (await command(action="pause"))["ok"]
            await stage.until("it let go", lambda: not stage.hall.is_remote, 60)
            assert (await stage.ask(action="status"))["status"]["controller"] == "fixed"

    asyncio.run(run())


def test_a_pause_outlasts_a_restart_despite_a_retained_resume(rig):
    Path("config.toml").write_text(SMALL)
    sets = options(*rig.broker.overrides(), *QUICK, "plant.accept_commands=true", 'web.listen=""')
    rig.publish("coldloop/command", {"action": "resume"}, retain=True)
    with subprocess.Popen([*COLDLOOP, "run", *sets], stderr=subprocess.DEVNULL) as daemon:
        try:
            rig.wait(lambda: rig.on("coldloop/heartbeat"))
            rig.publish("coldloop/command", {"action": "pause"})
            rig.wait(lambda: len(rig.on("coldloop/command/ack")) == 2)
        finally:
            daemon.terminate()
    assert json.loads(coldloop("run", "--duration=0.3s", "--json", *sets).stdout)["paused"]
    with Reader(Path(".coldloop")) as journal:
        events = journal.events()
    assert [event.kind for event in events].count("command_refused") == 2
    assert any(event.facts.get("by") == "mqtt" for event in events)


@pytest.mark.parametrize("example", ["mqtt", "dsx", "sparkplug"])
def test_one_command_runs_the_broker_the_simulator_and_the_daemon(example):
    sets = options(f"plant.url=mqtt://127.0.0.1:{free_port()}", *QUICK, 'web.listen=""')
    command = [*COLDLOOP, "simulate", ROOT / f"examples/{example}.toml", "--daemon", *sets]
    with subprocess.Popen(
        [*command, "--duration=2m"], stderr=subprocess.PIPE, text=True
    ) as running:
        followed = any("The BMS follows Coldloop" in line for line in running.stderr)
        running.terminate()
        assert "Traceback" not in running.stderr.read()
    assert followed
    assert running.returncode == 0
    assert None not in exported()[-1]["reading"]["branch_temperature_k"]


def test_simulate_keeps_off_a_broker_that_may_be_a_real_plants(rig):
    Path("config.toml").write_text(SMALL)
    command = [*COLDLOOP, "simulate", "--duration=1s", *options(*rig.broker.overrides())]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
        while running.poll() is None:
            rig.publish("t/1", 30)
            rig.run(asyncio.sleep(0.1))
        assert "already publishes t/1" in running.stderr.read()
    assert running.returncode == 2
    assert not rig.on("t/2")


def test_all_drills_pass_and_the_sites_broker_hears_nothing(rig):
    quick = [
        *QUICK,
        "plant.watchdog_s=2",
        "plant.write.supply.confirm_s=0.5",
        "plugins.healthy_s=0",
    ]
    sets = options(*rig.broker.overrides(), *quick)
    results = json.loads(rig.command("drill", EXAMPLE, "--json", *sets).stdout)
    assert [each["result"] for each in results] == ["pass"] * 11, results
    assert 1 < results[-1]["reaction_s"] <= results[-1]["limit_s"]
    rig.publish("last", "")
    assert {topic for topic, _ in rig.heard} == {"last", "sync"}
    assert not Path(".coldloop").exists()


def test_the_drills_of_a_gateway_that_sends_changes_only_pass():
    Path("config.toml").write_text(JSON)
    sets = ["plant.read.heartbeat={at='alive', max_age_s=2}", "plant.write.supply.confirm_s=0.5"]
    only = [f"--only={name}" for name in ("old-samples", "ignored-write", "dead-gateway")]
    assert coldloop("drill", *only, *options(*QUICK, *sets)).stdout.count("PASS") == 3


def test_a_site_that_cannot_notice_a_fault_does_not_pass_its_drill():
    Path("config.toml").write_text(SMALL.replace('readback = "sp", ', ""))
    only = ["--only=ignored-write", "--only=leak"]
    sheet = coldloop("drill", *only, *options(*QUICK), status=1).stdout
    assert "ignored write   FAIL" in sheet
    assert "leak            SKIP" in sheet


def test_points_shows_each_value_unit_age_and_quality(rig):
    Path("config.toml").write_text(SMALL)
    rig.publish("t/1", 29.4, retain=True)
    rig.publish("t/2", "unavailable\x1b[2J", retain=True)
    rig.publish("sp", 32, retain=True)
    sets = options(*rig.broker.overrides(), "site.branches=3")
    rows = json.loads(coldloop("points", "--duration=0.5s", "--json", *sets).stdout)
    assert [(row["topic"], row["value"], row["unit"], row["quality"]) for row in rows] == [
        ("t/1", 29.4, "degC", "retained"),
        ("t/2", None, "degC", "bad"),
        ("t/3", None, "degC", "unheard"),
        ("sp", 32, "degC", "good"),
    ]
    assert "'unavailable' is not a number" in coldloop("points", "--duration=0.5s", *sets).stdout


def test_the_contractors_sheet_lists_every_topic_with_limits_in_the_sites_units():
    sheet = coldloop("points", EXAMPLE, "--spec", "--set=plant.write.supply.unit=degF").stdout
    points = TopicMap(load(EXAMPLE))
    mapped = [*points.inputs.values(), *points.outputs.values()]
    assert all(f"`{topic}`" in sheet for each in mapped for topic in each.places.at)
    assert "68 to 104" in sheet
    assert "`coldloop/in_control` has not changed for 10 s" in sheet


def test_discover_drafts_the_sample_from_a_broker_and_publishes_nothing(rig):
    traffic = [message._replace(retain=True) for message in sample.traffic(0)]
    rig.run(rig.bms.put_all(traffic))
    rig.publish("first", "")
    rig.heard.clear()
    done = rig.command(
        "discover", "--url", rig.broker.url, "--duration=1.5s", "--output=draft.toml"
    )
    assert "1 CDU(s), C-F00-CDU-05, with 5 racks" in done.stderr
    assert TopicMap(load(Path("draft.toml"))).plant.url == rig.broker.url
    rig.publish("last", "")
    assert {topic for topic, _ in rig.heard} == {"last", "sync"}
    coldloop("discover", "--url", rig.broker.url, "--output=draft.toml", status=2)


def test_a_broker_that_is_away_is_named():
    url = f"mqtt://127.0.0.1:{free_port()}"
    assert url in coldloop("discover", "--url", url, status=1).stderr


def redrafted(payloads):
    draft = discovery.draft({topic: Heard(text.encode()) for topic, text in payloads.items()})
    return draft.toml(settings_from(SMALL).plant)


def test_plain_topics_are_mapped_by_their_words():
    simulator = Simulator(load(EXAMPLE, ["site.branches=[2, 11]"]))
    text = redrafted(
        {message.topic: message.payload for message in simulator._messages(0.0, time.time())}
    )
    found, true = TopicMap(settings_from(text)), simulator.points
    assert found.site.branch_names == true.site.branch_names
    assert found.settings.limits.dp_kpa == (22, 28)
    for key, source in true.inputs.items():
        assert (found.inputs[key].places.at, found.inputs[key].unit) == (
            source.places.at,
            source.unit,
        )


def test_names_fields_and_units_are_found_in_another_sites_style():
    reading = '{"outletTemp": "35.5 °C", "powerKw": 41, "quality": "GOOD", "ts": 1750000000}'
    text = redrafted(
        {f"dc/CDU-{cdu}/racks/{rack}/data": reading for cdu, rack in ("Ax", "Ay", "Bz")}
    )
    drafted = tomllib.loads(text)
    assert drafted["site"]["branches"] == {"A": ["x", "y"], "B": ["z"]}
    assert drafted["plant"]["read"]["branch_temperature"] == {
        "at": "dc/CDU-{cdu}/racks/{branch}/data",
        "unit": "degC",
        "field": "outletTemp",
        "quality_field": "quality",
        "timestamp_field": "ts",
        "good": ["GOOD"],
    }
    assert drafted["plant"]["read"]["branch_power"]["field"] == "powerKw"

"""The habits of real gateways and brokers."""

import asyncio
import json
import tomllib

import numpy as np
import pytest

from coldloop.clock import VirtualClock
from coldloop_plugins.mqtt.commissioning import discovery, survey
from coldloop_plugins.mqtt.commissioning.discovery.draft import Heard
from coldloop_plugins.mqtt.commissioning.habits import Habit
from coldloop_plugins.mqtt.commissioning.processes import Broker
from coldloop_plugins.mqtt.commissioning.simulator import Simulator
from coldloop_plugins.mqtt.pointmap import TopicMap
from tests.mqtt.rig import SMALL, Rig, settings_from
from tests.support import ROOT, program

TEMPERATURE = "plant.read.branch_temperature"
JSON = """
[site]
cdus = 1
branches = 2
timezone = "Asia/Kolkata"
[plant]
kind = "mqtt"
mode = "control"
[plant.read]
branch_temperature = { at = "gw", field = "ret{branch}", timestamp_field = "ts", unit = "degC" }
branch_power = { at = "gw", field = "loads[id=r{branch}].v", unit = "kW" }
[plant.write]
supply = { at = "sp/set", readback = "sp", unit = "degC", step = 1, min_interval_s = 0 }
"""


def celsius(daemon):
    return (daemon.last.reading.branch_temperature_k - 273.15).round(3).tolist()


def test_fields_that_take_turns_on_one_topic_keep_their_values_until_they_are_too_old(rig):
    read = f'{TEMPERATURE}={{at="gw", field="return", unit="degC", max_age_s=5}}'
    daemon = rig.start("site.branches=1", read, 'plant.read.branch_power={at="gw", field="kw"}')
    for payload in [{"return": 30}, {"kw": 40}] * 3 + [{"kw": 41}] * 3:
        rig.points["gw"] = payload
        rig.tick()
        assert celsius(daemon) == [30]
    rig.tick(2)
    assert "gw" in daemon.alarms["stale"]


def test_twelve_places_on_three_topics_are_told_apart_by_their_fields(rig):
    topics, fields = [f"gw/{cdu}" for cdu in "xyz" for _ in range(4)], list("abcd") * 3
    rig.points = {
        t: {f: 30 + 4 * n + m for m, f in enumerate("abcd")} for n, t in enumerate(topics[::4])
    }
    read = f'{TEMPERATURE}={{at={topics}, field={fields}, unit="degC"}}'
    daemon = rig.start(
        "site.cdus=3", "site.branches=4", "plant.mode=shadow", "plant.write={}", read
    )
    rig.tick()
    assert celsius(daemon) == list(range(30, 42))


@pytest.mark.parametrize("habit", [*Habit, "heartbeat"])
def test_each_habit_of_the_simulator_shows_and_is_taken_in_stride(rig, habit):
    beats = habit in (Habit.ON_CHANGE, "heartbeat")
    sets = ["plant.read.heartbeat=alive"] * beats
    sets += ["plant.write.supply.confirm_s=90"] * (habit is Habit.SLOW_READBACK)
    simulator = Simulator(settings_from(JSON, *sets), habits={habit} & {*Habit})
    plain, clock = Simulator(settings_from(JSON)), rig.clock
    daemon, differed = rig.start(*sets, config=JSON), False
    daemon.proposal, rig.honours, rig.points = {"supply_k": 298.15}, {}, {}
    simulator._booted_s = simulator._spiked_s = clock.now()
    for _ in range(70):
        said, usual = (
            list(s._messages(clock.now(), clock.wall(clock.now()))) for s in (simulator, plain)
        )
        differed |= said != usual
        rig.run(rig.bms.put_all(said))
        rig.tick()
        for each in (simulator, plain):
            for payload in rig.on("sp/set")[-1:]:
                each._receive("sp/set", f"{float(payload) + 0.4}".encode(), False)
                each._receive("sp/set", payload.encode(), False)
    assert differed or habit is Habit.TRUNCATE
    assert (rig.writes()[0], rig.writes()[-1]) == (28, 25)
    assert not [alarm for record in daemon.records[10:] for alarm in record.alarms]
    assert not any(np.isnan(r.reading.branch_power_w).any() for r in daemon.records)


def test_a_device_that_truncates_is_simulated():
    simulator = Simulator(settings_from(SMALL), habits=[Habit.TRUNCATE])
    simulator._receive("sp/set", b"30.9", False)
    assert simulator.hall.in_force("supply") == pytest.approx(303.15)


def test_a_real_halls_config_is_simulated_on_its_own_model_with_groups_that_rotate():
    hall = (ROOT / "examples/ai-hall.toml").read_text().replace('"twin"', '"mqtt"')
    names = ("supply_temperature", "flow", "pressure", "primary_valve", "cdu_pump_power", "running")
    sets = [f"plant.read.{name}={name}/{{unit}}" for name in names]
    names = ("branch_temperature", "branch_power", "chip_temperature")
    sets += [f"plant.read.{name}={name}/{{cdu}}" for name in names]
    sets += ["plant.read.dry_bulb=air", "plant.read.chiller_power=chiller"]
    sets += ['site.units={A = ["A1", "A2", "A3"]}', f"model.path={ROOT}/examples/ai-hall.json"]
    simulator = Simulator(settings_from(hall, *sets))
    seen = []
    for _ in range(2):
        seen.append({m.topic: float(m.payload) for m in simulator._messages(0.0, 0.0)})
        simulator.hall.step(600.0, 0.0)
    assert [[s[f"running/A{n}"] for n in (1, 2, 3)] for s in seen] == [[1, 1, 0], [0, 1, 1]]
    assert seen[0]["flow/A3"] == seen[1]["flow/A1"] == 0 < seen[1]["flow/A3"]
    assert 100 <= seen[0]["pressure/B"] <= 250
    assert seen[0]["chip_temperature/A"] > seen[0]["branch_temperature/A"] + 2


def surveyed(monkeypatch, script, *overrides):
    """What `points` advises after three minutes, in which `script` gives each second's messages."""
    clock = VirtualClock()
    monkeypatch.setattr(survey, "RealClock", lambda: clock)
    listener = survey.Survey(TopicMap(settings_from(SMALL, *overrides)))
    for second in range(180):
        asyncio.run(clock.sleep_until(second))
        for topic, value in script(second).items():
            listener.receive(topic, str(value).encode(), False)
    return " ".join(listener.report()[1])


@pytest.mark.parametrize("drifts", [False, True])
def test_points_measures_a_read_backs_poll_and_says_what_to_set(monkeypatch, drifts):
    def script(second):
        polled = {} if second % 60 else {"sp": 28 + drifts * second / 60}
        return {"t/1": 30, "t/2": 31} | polled

    assert "Set plant.write.supply.confirm_s = 90." in surveyed(monkeypatch, script)
    assert not surveyed(monkeypatch, script, "plant.write.supply.confirm_s=90")


def test_points_times_a_write_to_its_read_back(monkeypatch):
    def script(second):
        return {"t/1": 30, "t/2": 31} | {0: {"sp": 28}, 9: {"sp/set": 25}, 39: {"sp": 25}}.get(
            second, {}
        )

    assert "up to 30.0 s late" in surveyed(monkeypatch, script)


def test_points_recognises_a_gateway_that_sends_changes_only(monkeypatch):
    def script(second):
        first = {} if second else {"t/1": 30, "t/2": 31, "sp": 28}
        return first | {"alive": second} | ({"t/1": 30.5} if second == 100 else {})

    assert "plant.read.heartbeat" in surveyed(monkeypatch, script)
    assert "heartbeat" not in surveyed(monkeypatch, script, "plant.read.heartbeat=alive")


def drafted(heard):
    text = discovery.draft(heard).toml(settings_from(SMALL).plant)
    TopicMap(settings_from(text))
    return tomllib.loads(text)


def test_discover_drafts_bare_names_with_the_energy_objective():
    topics = [f"bms/{cdu}/{rack}/ret" for cdu in ("A1", "A2") for rack in ("r1", "r2")]
    draft = drafted({topic: Heard(b'{"v": 95, "u": "degF"}') for topic in topics})
    assert draft["site"]["branches"] == {"A1": ["r1", "r2"], "A2": ["r1", "r2"]}
    assert draft["plant"]["read"]["branch_temperature"] == {
        "at": "bms/{cdu}/{branch}/ret",
        "unit": "degF",
        "field": "v",
    }
    assert draft["objective"]["kind"] == "energy"
    assert drafted({topics[0]: Heard(b'{"v": 95, "u": "degF"}')})["site"]["cdus"] == ["A1"]


@pytest.mark.parametrize("beat", ["gw/alive", "gw/counter"])
def test_discover_maps_the_heartbeat_of_a_gateway_that_sends_changes_only(beat):
    heard = {topic: Heard() for topic in (beat, "gw/cdu1/rack1/return", "gw/cdu1/rack2/return")}
    for entry in heard.values():
        entry.note(b"30", True, 0.0)
    for second in range(0, 100, 10):
        heard[beat].note(str(second).encode(), False, second)
    assert drafted(heard)["plant"]["read"]["heartbeat"] == {"at": beat, "max_age_s": 30}


@pytest.mark.parametrize(
    ("line", "cause", "mend"),
    [
        ("retain_available false", "refuses retained messages", "plant.retain=false"),
        ("clientid_prefixes hall-", "plant.client_id", "plant.client_id=hall-1"),
    ],
)
def test_a_particular_broker_is_told_from_a_lost_one_and_has_a_key(line, cause, mend):
    program("mosquitto")
    with Broker(extra=[line]) as broker, asyncio.Runner() as runner:
        rig = Rig(broker, runner, "plant.client_id=hall-bms")
        refused = rig.start(settled=False)
        rig.tick_until(lambda: cause in refused.alarms.get("broker", ""))
        rig.stop(refused)
        rig.start(mend)
        rig.tick_until(rig.writes)
        rig.close()


def test_two_daemons_with_one_client_id_say_so_and_neither_writes(rig):
    daemons = [rig.start("plant.client_id=one", settled=False) for _ in range(2)]
    rig.frozen = True  # The sessions do not last long enough to be waited for.
    rig.tick_until(lambda: all("its own" in each.alarms.get("broker", "") for each in daemons))
    assert not any(each.last.reading.in_control for each in daemons)


def test_a_rival_that_has_gone_is_no_longer_named_and_resume_takes_over(rig):
    first = rig.start()
    second = rig.start()
    rig.tick_until(lambda: "rival" in second.alarms)
    rig.stop(first)
    rig.tick_until(lambda: "rival" not in second.alarms)
    assert "Resume or restart" in second.alarms["not_ready"]
    second.plant.resume()
    rig.tick_until(lambda: second.last.reading.in_control)


def test_an_explanation_or_an_order_that_raises_does_not_end_control(rig):
    daemon = rig.start("plant.accept_commands=true")
    daemon.plant.link.__dict__.update(explain=lambda _: 1 / 0, status=None, request=None)
    daemon.proposal = {"supply_k": 300.0}
    rig.publish("coldloop/command", {"action": "pause"})
    rig.tick(4)
    assert "could not be" in daemon.alarms["internal"]
    assert not json.loads(*rig.on("coldloop/command/ack"))["ok"]
    assert (len(rig.writes()), daemon.plant._connection.connects) == (3, 1)

"""A program written against the release keeps working, and what the release stored opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.release import live, surface
from tests.release.surface import RELEASE, facts
from tests.support import coldloop, free_port, until

#: In the order of their bits in the `alarm` topic.
ALARMS = [
    *("trip", "sensor", "fallback", "locked_out", "hand_back", "journal", "late", "dew_point"),
    *("broker", "bad_value", "stale", "waiting", "clock_skew", "dropped", "not_honoured"),
    *("not_ready", "rival", "bms_heartbeat", "advisor", "other"),
]


def lost(then, now, place=""):
    """What the release had that today lacks or has changed. Today may have more."""
    if place.endswith(".arguments") and isinstance(then, str):
        return [] if takes_the_same_calls(then, now) else [f"{place}: ({then}) is now ({now})"]
    if isinstance(then, dict) and isinstance(now, dict):
        gone = [f"{place}.{key} is gone" for key in then if key not in now]
        return gone + [x for k in then if k in now for x in lost(then[k], now[k], f"{place}.{k}")]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [
            x
            for n, pair in enumerate(zip(then, now, strict=True))
            for x in lost(*pair, f"{place}[{n}]")
        ]
    # A key that took one value may now take several.
    return [] if now in (then, [then]) or then is None else [f"{place}: {then!r} is now {now!r}"]


def takes_the_same_calls(then, now):
    def in_order(arguments):
        return arguments.partition("*")[0].replace("=", "").split()

    old, new = set(then.split()) - {"*"}, set(now.split()) - {"*"}
    return (
        in_order(now)[: len(in_order(then))] == in_order(then)
        and all(each in new or f"{each}=" in new for each in old)
        and all(each.endswith("=") for each in new - old)
    )


@pytest.mark.parametrize("now", ["b a= * c=", "a b * c=", "a b= d * c=", "a * b= c=", "a b="])
def test_a_changed_signature_is_noticed(now):
    assert not takes_the_same_calls("a b= * c=", now)


def test_python_names_keep_their_arguments_and_attributes():
    assert lost(facts("python.json"), surface.python()) == []


def test_commands_keep_their_flags_and_need_no_new_ones():
    then, now = facts("commands.json"), surface.commands()
    for name, flags in then.items():
        for flag, kind in now[name].items():
            assert "required" not in kind or flags.get(flag) == kind, (name, flag)
        takes = {flag: kind.split(",")[0] for flag, kind in now[name].items()}
        assert lost({flag: kind.split(",")[0] for flag, kind in flags.items()}, takes, name) == []


@pytest.mark.parametrize("name", facts("configs.json"))
def test_a_config_loads_to_the_same_values(name):
    assert lost(facts("configs.json")[name], surface.config(RELEASE / "configs" / name)) == []


def test_the_twin_runs_as_its_page_showed():
    from coldloop import Setpoints, Site
    from coldloop.twin import Parameters, Twin, steady_state

    site = Site.uniform(cdus=5, branches=3)
    towers = Parameters().scaled({"tower": np.array([0.75, 1.0, 1.25])})
    twin, held = Twin(site, towers, batch=(3,)), Setpoints.resting(site, wet_bulb_k=295.0)
    twin.settle(held, branch_power_w=20e3, wet_bulb_k=295.0)
    outputs = twin.step(held, branch_power_w=65e3, wet_bulb_k=295.0, dt_s=600)
    rest = steady_state(site, Parameters(), held, np.full(15, 65e3), 295.0)
    assert outputs.branch_temperature_k.shape == (3, 15)
    assert outputs.branch_temperature_k.max(axis=-1) == pytest.approx(
        [313.8, 313.3, 313.3], abs=0.5
    )
    assert rest.branch_temperature_k.max() == pytest.approx(313.0, abs=0.5)


def test_a_study_runs_as_its_page_showed_and_its_json_keeps_its_keys():
    from coldloop.config.load import load
    from coldloop.study import Plan, evaluate

    study = evaluate(load(None, ["plant.engine=direct"]), ["baseline"], Plan(duration_s=120))
    assert 0 < study["baseline"]["weighted_reward"] <= 1
    assert study.rows()[0]["controller"] == "baseline"
    assert lost(facts("outputs.json")["evaluate"], surface.evaluation()) == []


def test_the_environment_is_registered_as_its_page_showed():
    import gymnasium

    import coldloop.training.ppo  # noqa: F401

    config, sets = str(RELEASE / "configs" / "twin.toml"), ["site.cdus=2", "plant.engine=direct"]
    with gymnasium.make("Coldloop-v0", config=config, overrides=sets, episode_steps=1) as env:
        observation, _ = env.reset(seed=0)
        _, _, _, truncated, info = env.step(np.zeros_like(env.action_space.sample()))
        assert truncated
        assert "limited" in info
        assert (observation.shape, env.action_space.shape) == ((36,), (11,))
        assert {"supply", "dp", "valve", "tower"} <= set(env.unwrapped.actuated)
        assert "branch_temperature_k" in env.unwrapped.observed


def test_a_released_journal_opens_whole_and_a_new_run_carries_it_on():
    from coldloop.journal.reader import Reader

    shutil.copytree(RELEASE / "state", ".coldloop")
    then = facts("journal.json.gz")
    assert lost(then, surface.journal(".coldloop"))[:9] == []
    assert "hottest" in coldloop("why", "3").stdout
    coldloop("replay")

    sets = ("--set=plant.engine=direct", "--set=loop.controller=baseline", '--set=web.listen=""')
    status = json.loads(coldloop("run", "--fast", "--duration=3s", "--json", *sets).stdout)
    assert status["paused"]
    with Reader(".coldloop") as journal:
        peaks = [record.reading.branch_temperature_k.max() for record in journal.ticks()]
    assert len(peaks) == len(then["ticks"]) + 3
    assert peaks[0] == max(then["ticks"][0]["reading"]["branch_temperature_k"])


OPTIONS = {
    "fixed": "supply_k=300 dp_kpa=30 approach_k=5",
    "predictive": "margin_k=0.2 tolerance_k=2 full_load_w=90000",
    "ppo": "policy=tuned-energy",
    "hybrid": "advisor=fixed policy=tuned temperature_weight=0.2 energy_weight=0.1 near_k=1 far_k=4"
    " far_factor=0.3 saving_factor=1.2 half_life_s=50 goal_reach_k=1 rated_fan_power_w=30000",
    "llm": "form=compact tuned=false examples=2 group_size=4 concurrency=2 retries=0 band_k=1"
    " approach_k=[3,9] direction_checks=false model=small base_url=http://127.0.0.1:{port}/v1",
}


@pytest.mark.parametrize("name", OPTIONS)
def test_a_built_in_controller_takes_its_documented_options(name):
    options = OPTIONS[name].format(port=free_port()).split()
    sets = ["--set=plant.engine=direct", *(f"--set=controllers.{name}.{each}" for each in options)]
    done = coldloop("run", "--fast", "--duration=1s", "--controller", name, "--json", *sets)
    fault = json.loads(done.stdout)["fault"]
    assert fault is None or (name, fault["kind"]) == ("llm", "unavailable")


def test_the_released_plugin_still_controls():
    Path("plugins.d").mkdir()
    shutil.copy(RELEASE / "follow.py.txt", "plugins.d/follow.py")
    sets = ("--set=plant.engine=direct", "--set=controllers.follow.full_load_w=150000")
    done = coldloop(
        "run", "--fast", "--latency=0s", "--duration=20s", "--controller=follow", "--json", *sets
    )
    assert lost({"acting": "follow", "fallback_ticks": 0}, json.loads(done.stdout)) == []


def test_routes_metrics_topics_and_status_are_as_released():
    from coldloop import AlarmCode

    then = facts("outputs.json")
    assert list(AlarmCode)[: len(ALARMS)] == ALARMS
    with live.hall(RELEASE / "configs" / "mqtt.toml") as hall:
        status = json.loads(hall.heard("status"))
        assert lost(then["status"], surface.keys(hall.status())) == []
        assert lost(then["mqtt_status"], surface.keys(status)) == []
        assert lost({"format": 1, "state": "online", "mode": "control"}, status) == []
        assert lost(then["metrics"], hall.metrics()) == []
        assert int(hall.heard("heartbeat")) >= 0
        assert 1 <= int(hall.heard("in_control")) <= 32767
        assert hall.heard("explanation").endswith((".", "”"))
        assert {hall.heard(f"alarm/{code}") for code in ALARMS} <= {"0", "1"}

        assert hall.http("healthz") == (200, "ok\n")
        assert hall.http("api/command", {"action": "pause"}, token="wrong")[0] == 401
        assert hall.http("api/command", {"action": "dance"})[0] == 400
        assert hall.http("api/command", {"action": "swap", "controller": "nobody"})[0] == 409
        code, reply = hall.http("api/command", {"action": "pause"})
        assert (code, json.loads(reply)["ok"], bool(json.loads(reply)["message"])) == (
            200,
            True,
            True,
        )
        until(lambda: hall.heard("in_control") == "0")

        hall.client.publish("coldloop/command", '{"action": "resume", "id": 7}')
        assert (
            lost({"ok": True, "id": 7, "message": None}, json.loads(hall.heard("command/ack")))
            == []
        )

        def raised():
            hall.client.publish("bms/cdu1/rack1/return", "unavailable")
            return int(hall.heard("alarm")) >> ALARMS.index("bad_value") & 1

        until(raised)
        until(lambda: hall.heard("alarm/bad_value") == "1")
        assert 'coldloop_alarm{code="' in until(
            lambda: (text := hall.http("metrics")[1]).count("coldloop_alarm{") and text
        )

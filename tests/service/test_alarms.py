"""An alarm's life: raised, damped, acknowledged, shelved, cleared, and carried over a crash."""

import re
import shutil

import numpy as np

from coldloop.alarms import ALARMS, Alarm, AlarmCode
from coldloop.codes import Custody
from coldloop.service.history import alarm_rows, audit_rows
from tests.running import STATE, events
from tests.service.bench import EPOCH, bench
from tests.support import ROOT

HOT_K, WARM_K, COOL_K = 330.0, 320.0, 305.0


def history(code):
    return [row for row in alarm_rows(STATE)[::-1] if row["code"] == code]


def test_each_cdus_trip_has_its_own_start_and_end():
    with bench() as hall:
        for cdu, temperature_k in [(0, HOT_K), (1, HOT_K), (0, COOL_K), (1, COOL_K)]:
            hall.plant.branch_k[cdu] = temperature_k
            hall.ticks(10)
    trips = history("trip")
    assert [(row["cdu"], row["raised"] - EPOCH, row["cleared"] - EPOCH) for row in trips] == [
        ("A", 1, 21),
        ("B", 11, 31),
    ]
    assert trips[1]["text"] == "A branch reached the trip temperature on CDU B."
    assert trips[1]["priority"] == "critical"
    assert [row["cdu"] for row in alarm_rows(STATE, since=EPOCH + 25)] == ["B", "B"]


def test_200_cdus_over_the_ceiling_are_200_alarms_in_one_event():
    with bench(site={"cdus": 200}) as hall:
        hall.plant.branch_k[:] = WARM_K
        hall.ticks(5)
        assert (hall.status["alarm_count"], len(hall.status["alarms"])) == (200, 20)
        assert "197 more" in hall.order("ack", id="ceiling")["message"]
    assert len(events("alarm")) == 1
    assert [row["acknowledged_by"] for row in history("ceiling")] == ["ops"] * 200


def test_chatter_is_damped_more_each_time_it_returns():
    with bench() as hall:
        for _ in range(30):
            for temperature_k, ticks in [(HOT_K, 1), (COOL_K, 19)]:
                hall.plant.branch_k[0] = temperature_k
                hall.ticks(ticks)
        hall.ticks(30)
        assert hall.alarms == []
    assert len(history("trip")) == 3
    assert history("ceiling") == []


CUT_OFF = {
    "leak": np.nan,
    "wet_bulb_k": np.nan,
    "in_control": False,
    "custody": Custody.CUT_OFF,
    "alarms": (
        Alarm(AlarmCode.BROKER, "The broker is away."),
        Alarm(AlarmCode.STALE, "Points are old.", (0, 1)),
        Alarm(AlarmCode.NOT_READY, "It is not ready."),
    ),
}


def test_a_lost_broker_is_one_alarm_also_while_the_points_come_back():
    with bench() as hall:
        hall.plant.says, hall.plant.branch_k[:] = CUT_OFF, np.nan
        hall.ticks(150)
        assert hall.alarms == [("broker", None)]
        hall.plant.says = CUT_OFF | {"alarms": CUT_OFF["alarms"][1:], "custody": Custody.WAITING}
        hall.ticks(4)
        hall.plant.says, hall.plant.branch_k[:] = {}, COOL_K
        hall.ticks(10)
    assert [row["code"] for row in alarm_rows(STATE)] == ["broker"]


def test_a_reported_leak_is_never_hidden_or_delayed():
    with bench(state_dir=None) as hall:
        hall.plant.says = CUT_OFF | {"leak": 1.0}
        hall.ticks()
        assert hall.alarms == [("broker", None), ("hand_back", None)]


def test_a_dead_gateway_is_one_alarm_and_not_one_for_each_cdu():
    with bench(state_dir=None) as hall:
        hall.plant.says = {"alarms": (Alarm(AlarmCode.STALE, "Points are old.", (0, 1, 2)),)}
        hall.plant.branch_k[:] = np.nan
        hall.ticks(10)
        assert hall.alarms == [("stale", None)]


def test_a_cdu_that_is_put_out_loses_its_alarms_at_once():
    with bench(state_dir=None) as hall:
        hall.plant.says = {"alarms": (Alarm(AlarmCode.BAD_VALUE, "It is bad.", (1,)),)}
        hall.plant.branch_k[1] = HOT_K
        hall.ticks(5)
        assert len(hall.alarms) == 3
        hall.order("mode", mode="out", cdus=["B"])
        hall.ticks()
        assert hall.alarms == []


def test_an_alarm_can_be_acknowledged_after_it_has_cleared_but_only_once():
    with bench() as hall:
        hall.plant.branch_k[0] = HOT_K
        hall.ticks()
        hall.plant.branch_k[0] = COOL_K
        hall.ticks(10)
        assert hall.order("ack", "page", id="1", user="Grace")["ok"]
        assert not hall.order("ack", id=1)["ok"]
    (row,) = history("trip")
    assert (row["cleared"], row["acknowledged"]) == (EPOCH + 2, EPOCH + 11)
    assert row["acknowledged_by"] == "Grace"


def test_a_trip_says_whether_coldloop_is_cooling_that_cdu():
    def doing():
        return {row["cdu"]: row["doing"] for row in hall.status["alarms"] if row["code"] == "trip"}

    with bench() as hall:
        heard = []
        hall.parts.alarms.listeners.append(lambda rows, text: heard.append(text))
        assert hall.order("mode", mode="observe", cdus=["B"])["ok"]
        for cdu in (1, 0):
            hall.plant.branch_k[cdu] = HOT_K
            hall.ticks(10)
        theirs, ours = "Coldloop is not cooling it.", "Coldloop gives it full cooling."
        assert doing() == {"A": ours, "B": theirs}
        assert f"trip temperature on CDU B. {theirs}" in heard[0]
        assert any(f"trip temperature on CDU A. {ours}" in text for text in heard)
        hall.plant.says = {"custody": Custody.STANDBY, "in_control": False}
        hall.ticks()
        assert doing()["A"].startswith("If it controls that CDU")


def test_a_shelf_keeps_an_alarm_quiet_across_returns_and_restarts_until_it_runs_out():
    with bench() as hall:
        hall.plant.branch_k[0] = WARM_K
        hall.ticks(5)
        assert hall.order("shelve", id="ceiling:a", for_="100s", reason="known")["ok"]
        hall.plant.branch_k[0] = COOL_K
        hall.ticks(10)
    with bench(epoch=EPOCH + 80) as hall:
        heard = []
        hall.parts.alarms.listeners.append(lambda rows, text: heard.append(text))
        hall.plant.branch_k[0] = WARM_K
        hall.ticks(10)
        assert (hall.status["alarms"][0]["shelved_until"], heard) == (EPOCH + 105, [])
        hall.ticks(20)
        assert (hall.status["alarms"][0]["shelved_until"], len(heard)) == (None, 1)
        hall.order("shelve", id=2, for_="1h", reason="again")
        assert hall.order("unshelve", id=2)["ok"]
        assert hall.status["alarms"][0]["shelved_until"] is None


def test_a_crash_leaves_an_outage_and_alarms_are_closed_or_carried_on():
    with bench(crash=True) as hall:
        hall.plant.branch_k[:2] = HOT_K
        hall.ticks(1)
        hall.order("ack", id="trip:A")
    with bench(epoch=EPOCH + 601) as hall:
        hall.plant.branch_k[0] = HOT_K
        hall.ticks(20)
    with bench(epoch=EPOCH + 700):
        pass
    (outage,) = events("outage")
    assert (outage.facts["outage_s"], "10 min" in outage.text) == (600, True)
    assert [(row["cdu"], row["cleared"], row["acknowledged_by"]) for row in history("trip")] == [
        ("A", None, "ops"),
        ("B", EPOCH + 601, None),
    ]


def test_a_sink_that_fails_is_an_alarm_and_control_goes_on():
    with bench(state_dir=None) as hall:
        hall.parts.loop.sinks.append(hall.parts.event.guarded(lambda record: 1 / 0))
        assert hall.ticks(3).sent.all()
        assert hall.alarms == [("internal", None)]


def test_the_releases_state_folder_gives_its_orders_alarms_and_audit():
    shutil.copytree(ROOT / "tests/release/0.1.0/state", STATE)
    raised = {event.facts["code"] for event in events("alarm")}
    assert {row["code"] for row in alarm_rows(STATE)} == raised != set()
    pause = next(row for row in audit_rows(STATE) if row["action"] == "pause")
    assert (pause["channel"], pause["text"]) == ("cli", "Paused.")
    with bench() as hall:
        assert (hall.status["paused"], hall.status["controller"]) == (True, "fixed")
    assert all(row["cleared"] for row in alarm_rows(STATE))


def test_the_manual_gives_every_codes_bit_priority_and_meaning():
    manual = (ROOT / "docs/alarms.md").read_text()
    assert re.findall(r"^\| (\d+) \| `(\w+)` \| (\w+) \| (.+) \|$", manual, re.MULTILINE) == [
        (str(each.bit), code, each.priority, each.means) for code, each in ALARMS.items()
    ]

"""Modes, overrides and notices, through the one path that every channel takes."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from coldloop.admin import ACTIONS
from coldloop.alarms import Alarm, AlarmCode
from coldloop.codes import Custody
from coldloop.service.history import audit_rows
from tests.running import STATE, events
from tests.service.bench import EPOCH, bench

HOLD = {"actuator": "supply", "value": "82 degF", "cdu": "B", "for_": "2h", "reason": "a test"}
HELD_K = 300.9277778


@pytest.fixture(autouse=True)
def _no_wait_for_a_take_over(monkeypatch):
    monkeypatch.setattr("coldloop.service.status._TAKE_OVER_S", 0.0)


def test_modes_take_effect_in_the_next_tick_and_survive_a_restart():
    with bench() as hall:
        assert (
            hall.order("mode", mode="Observe", cdus=["b"])["message"] == "CDU B is in observe mode."
        )
        hall.order("mode", "mqtt", mode="out", cdus="C")
        assert hall.ticks().sent.tolist() == [True, False, False]
    with bench() as hall:
        assert hall.records[0].modes == ("control", "observe", "out")
        assert "Coldloop has 1 of 3 CDUs" in hall.status["plant_state"]
        hall.order("mode", mode="control", cdus="all")
        assert hall.ticks().sent.all()


def test_site_observe_counts_only_where_it_has_changed():
    with bench(site={"observe": ["A", "B"]}) as hall:
        assert hall.status["modes"] == {"A": "observe", "B": "observe"}
        hall.order("mode", mode="control", cdus=["A"])
    with bench(site={"observe": ["A", "B"]}) as hall:
        assert hall.status["modes"] == {"B": "observe"}
    with bench(site={"observe": ["A", "C"]}) as hall:
        assert hall.status["modes"] == {"C": "observe"}


def test_orders_follow_their_cdus_by_name_when_the_site_changes():
    with bench() as hall:
        hall.order("mode", mode="out", cdus=["A"])
        hall.order("override", **HOLD)
        hall.order("expect", load="1 MW", in_="1h", cdus=["A"])
    with bench(site={"cdus": ["B", "D"]}) as hall:
        orders = hall.records[0].orders
        assert (orders.modes, orders.notices, orders.overrides[0].cdu) == ((), (), 0)


def test_an_override_holds_survives_a_restart_and_ends_by_itself_without_a_bump():
    with bench() as hall:
        assert "CDU B's supply at 27.8 °C" in hall.order("override", **HOLD)["message"]
        assert hall.ticks(10).command.supply_k[1] == pytest.approx(HELD_K)
    with bench(epoch=EPOCH + 7180) as hall:
        assert hall.ticks(15).command.supply_k[1] == pytest.approx(HELD_K)
        assert hall.ticks(30).command.supply_k[1] != pytest.approx(HELD_K)
        assert hall.status["overrides"] == []
    supply_k = [record.command.supply_k[1] for record in hall.records]
    assert np.abs(np.diff(supply_k)).max() <= 0.1 + 1e-9
    assert [event.time for event in events("expired")] == [EPOCH + 7200]


def test_a_trip_outranks_an_override():
    with bench() as hall:
        hall.order("override", **HOLD)
        hall.plant.branch_k[1] = 330.0
        assert hall.ticks(100).command.supply_k[1] == 293.15


def test_an_override_is_replaced_listed_and_cancelled():
    with bench() as hall:
        hall.order("override", **HOLD)
        reply = hall.order("override", **HOLD | {"value": "25 °C"})
        assert "replaces override 1" in reply["message"]
        (row,) = hall.order("orders")["overrides"]
        assert (row["id"], row["value"], row["by"]) == (reply["id"], 298.15, "ops")
        assert not hall.order("cancel", id=1)["ok"]
        assert hall.order("cancel", "mqtt", id=2.0)["ok"]
        assert hall.ticks().orders.overrides == ()


def test_a_notice_reaches_the_tick_on_the_runs_own_clock_and_lapses():
    with bench() as hall:
        hall.ticks(10)
        hall.order("expect", load="4 MW", in_="5m", cdus=["C"])
        (notice,) = hall.ticks().orders.notices
        assert (notice.load_w, notice.cdus, notice.start_s, notice.end_s) == (4e6, (2,), 310, 910)
    with bench(epoch=EPOCH + 900) as hall:
        assert hall.records[0].orders.notices[0].start_s == -590
        assert hall.ticks(10).orders.notices == ()


@pytest.mark.parametrize("step_s", [-86_400, 86_400])
def test_a_step_of_the_clock_is_an_event_and_leaves_an_override_its_time(step_s):
    with bench() as hall:
        hall.order("override", **HOLD | {"for_": 20})
        hall.clock.step(step_s)
        assert hall.ticks(19).orders.overrides
        assert not hall.ticks().orders.overrides
    assert [event.facts["step_s"] for event in events("clock")] == [step_s]


MISTAKES = [
    ("override", HOLD | {"value": 28}, "not a number with a unit"),
    ("override", HOLD | {"value": "82 degC"}, "allows 20.0–40.0 °C"),
    ("override", HOLD | {"value": "26 psi"}, "wrong unit"),
    ("override", HOLD | {"actuator": "tower"}, "the whole site's"),
    ("override", HOLD | {"cdu": "Z"}, "They are A, B and C"),
    ("override", HOLD | {"cud": "B"}, "Did you mean cdu"),
    ("override", HOLD | {"reason": " "}, "needs a reason"),
    ("override", HOLD | {"for_": "9w"}, "30 days"),
    ("expect", {"load": "-1 MW", "in_": "5m"}, "above 0"),
    ("expect", {"load": "4 MW"}, "needs in"),
    ("mode", {"mode": "off", "cdus": ["A"]}, "control, observe or out"),
    ("mode", {"mode": "out"}, "one CDU or more"),
    ("mode", {"mode": "out", "cdus": ","}, "names none"),
    ("puase", {}, "Did you mean pause"),
    ("reload", {}, "not an action that this channel takes"),
]


def test_a_mistake_is_named_recorded_and_changes_nothing():
    with bench() as hall:
        for action, fields, words in MISTAKES:
            reply = hall.order(action, "mqtt", **fields)
            assert (reply["ok"], reply["invalid"]) == (False, True)
            assert words in reply["message"]
        assert hall.ticks().orders == hall.records[0].orders
    assert len(events("request_failed")) == len(MISTAKES)


def test_no_order_however_odd_fails_inside():
    words = st.sampled_from(
        ["A", "all", "supply", "out", "2h", "28 degC", "1e999 W", "1", "\ud800"]
    )
    leaves = words | st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=9)
    keys = ["mode", "cdus", "cdu", "actuator", "value", "for", "load", "in", "id", "user", "reason"]
    fields = st.dictionaries(
        st.sampled_from(keys), leaves | st.lists(leaves, max_size=2), max_size=5
    )
    with bench(state_dir=None) as hall:

        @examples(max_examples=150)
        @given(st.sampled_from(ACTIONS), fields)
        def send(action, fields):
            assert "inside Coldloop" not in hall.order(action, "mqtt", **fields)["message"]

        send()
        assert hall.ticks().alarms == ()


NOT_READY = Alarm(AlarmCode.NOT_READY, "CDU B has no read-back.")


@pytest.mark.parametrize(
    ("says", "words"),
    [
        ({"leak": 1.0}, "a leak is reported"),
        ({"in_control": False, "custody": Custody.SHADOW}, "shadow mode"),
        ({"in_control": False, "custody": Custody.RIVAL}, "Another Coldloop"),
        ({"in_control": False, "alarms": (NOT_READY,)}, "waiting to take over. CDU B has no"),
        ({"taken": np.array([True, False, True])}, "not all is being written. The BMS has CDU B"),
    ],
)
def test_resume_and_status_say_why_nothing_is_written(says, words):
    with bench(state_dir=None) as hall:
        hall.order("pause")
        hall.plant.says = says
        hall.ticks()
        reply = hall.order("resume")
        assert reply["warning"]
        assert words in reply["message"]
        assert "Resumed" not in reply["message"]
        hall.ticks()
        assert words.split(". ")[0 if "waiting" in words else -1] in hall.status["plant_state"]


def test_resume_says_resumed_when_it_is_so(monkeypatch):
    monkeypatch.setattr("coldloop.service.status._TAKE_OVER_S", 60.0)
    with bench(state_dir=None) as hall:
        hall.order("pause")
        hall.ticks()
        reply = hall.finish(hall.begin("resume"))
        assert reply == {"ok": True, "message": "Resumed, with baseline."}


def test_an_override_on_a_cdu_that_the_bms_has_says_so():
    with bench(state_dir=None, site={"observe": ["B"]}) as hall:
        assert "nothing is being written there" in hall.order("override", **HOLD)["message"]


def test_the_audit_says_who_did_what_through_which_channel_and_why():
    with bench() as hall:
        hall.order("pause", reason="pump swap", user="ada")
        hall.order("mode", "mqtt", mode="out", cdus=["A"], user="bms", reason="isolated")
        hall.order("cancel", "page", id=7, user="Grace")
        hall.order("refused", "page", reason="The token is wrong.")
    rows = audit_rows(STATE)[::-1]
    assert [(r["action"], r["user"], r["channel"], r["ok"], r["reason"]) for r in rows] == [
        ("start", "", "daemon", True, ""),
        ("pause", "ada (as ops)", "cli", True, "pump swap"),
        ("mode", "bms", "mqtt", True, "isolated"),
        ("cancel", "Grace", "page", False, ""),
        ("command_refused", "", "page", False, ""),
    ]
    assert rows[2]["changes"] == [{"key": "mode.A", "old": "control", "new": "out"}]


def test_a_flood_of_refusals_is_counted_and_hides_no_other_channels():
    with bench() as hall:
        for _ in range(300):
            hall.order("refused", "page", reason="The token is wrong.")
        hall.order("nonsense")
    refused = events("command_refused")
    assert len(refused) < 30
    assert sum(event.facts.get("count", 1) for event in refused) == 300
    assert len(events("request_failed")) == 1


def test_a_standby_takes_the_holders_orders_and_refuses_its_own(tmp_path):
    with bench() as holder:
        holder.plant.branch_k[0] = 330.0
        holder.ticks()
        before = holder.plant.link.orders()
        assert holder.plant.link.orders() is before
        holder.order("mode", mode="out", cdus=["C"])
        holder.order("override", **HOLD)
        holder.order("ack", id="trip")
        holder.order("pause")
        shared = holder.plant.link.orders()
        assert shared["changed"] > before["changed"] == 0
    with bench(state_dir=tmp_path / "other") as standby:

        async def adopt(document):
            standby.plant.link.adopt(document)

        standby.plant.says = {"custody": Custody.STANDBY, "in_control": False}
        standby.run(adopt({"changed": "soon"}))
        standby.run(adopt(json.loads(json.dumps(shared))))
        standby.plant.branch_k[0] = 330.0
        assert standby.ticks().orders == holder.parts.loop.orders(1.0)
        assert standby.status["alarms"][0]["acknowledged_by"] == "ops"
        assert standby.plant.link.orders() == shared
        assert "is the standby" in standby.order("resume")["message"]
    with bench(state_dir=tmp_path / "other") as standby:
        assert standby.status["paused"]


def test_a_trial_gives_the_bms_its_blocks_and_records_each():
    with bench(trial={"block_s": 10, "washout_s": 2}) as hall:
        hall.ticks(59)
    blocks = {event.facts["block"]: event.facts["bms"] for event in events("trial")}
    assert sorted(blocks.values()) == [False] * 3 + [True] * 3
    for record in hall.records:
        assert (record.custody() is Custody.TRIAL) == blocks[record.orders.block]

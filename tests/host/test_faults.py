"""Real workers, really broken."""

import time
from itertools import pairwise

import numpy as np
import psutil
import pytest

from coldloop.explain import explain
from tests.running import daemon, drop_in, events, simulate, status, stop, ticks_pass
from tests.support import until

FAULTS = {
    "raise": ("raise RuntimeError('boom')", "raised"),
    "nan": ("return coldloop.Proposal(supply_k=float('nan'))", "invalid"),
    "shape": ("return coldloop.Proposal(supply_k=[300.0, 301.0])", "invalid"),
    "type": ("return 'warmer'", "invalid"),
    "details": ("return coldloop.Proposal(supply_k=300, details={'me': self})", "invalid"),
    "nesting": ("d = {}; d['d'] = d; return coldloop.Proposal(dp_kpa=30, details=d)", "invalid"),
    "hang": ("time.sleep(1000)", "hung"),
    "gil": ("ctypes.PyDLL(None).sleep(1000)", "hung"),
    "segfault": ("ctypes.string_at(0)", "crashed"),
    "exit": ("sys.exit(3)", "exited"),
    "flood": ("[print('x' * 1000) for _ in iter(int, 1)]", "flood"),
    "memory": ("self.hoard = [bytes(2**28) for _ in range(100)]", "memory"),
}


@pytest.mark.parametrize(("misdeed", "kind"), FAULTS.values(), ids=FAULTS)
def test_the_last_proposal_holds_until_it_expires_and_the_journal_names_the_fault(misdeed, kind):
    drop_in("bad", f"if observation.time_s >= 10:\n    {misdeed}", "deadline_s = 1.0")
    records = simulate("bad", 18, "plugins.max_trips=1")

    assert [record.controller for record in records] == ["bad"] * 15 + ["baseline"] * 3
    assert [record.fallback for record in records] == [False] * 15 + [True] * 3
    assert records[10].offer.fault.kind == events("fault")[0].facts["fault"] == kind
    supply_k = np.array([record.command.supply_k for record in records])
    assert np.abs(np.diff(supply_k[14:], axis=0)).max() < 0.06


def test_nan_proposal_falls_back_in_the_same_tick():
    drop_in("bad", FAULTS["nan"][0])
    first = simulate("bad", 1)[0]
    assert (first.controller, first.fallback, first.offer.fault.kind) == (
        "baseline",
        True,
        "invalid",
    )


def test_a_slow_answer_counts_from_the_observation_that_it_answered():
    drop_in("slow", attributes="max_age_s = 20")
    records = simulate("slow", 16, latency_s=7.0)
    assert [record.fallback for record in records] == [True] * 7 + [False] * 9
    assert [record.offer.age_s for record in records[7:]] == [7, 8, 9, 10, 11, 12, 13, 7, 8]


def test_an_answer_after_its_deadline_never_counts():
    drop_in("slow")
    assert all(record.fallback for record in simulate("slow", 12, latency_s=4.0))
    assert events("fault")[0].facts["fault"] == "late"


def test_a_controller_is_asked_at_its_own_period():
    drop_in("rare", attributes="period_s = 15")
    records = simulate("rare", 40)
    assert [r.time_s for r in records if r.offer.latency_s is not None] == [0, 15, 30]
    assert not any(record.fallback for record in records)


def test_control_returns_only_after_a_healthy_spell():
    drop_in("flaky", "if observation.time_s == 5: os._exit(1)")
    records = simulate("flaky", 20)
    assert [record.time_s for record in records if record.fallback] == [10, 11, 12, 13, 14, 15]
    assert records[12].offer.standing == "recovering"


def test_restarts_back_off_and_end_in_a_lock_out_that_survives_a_restart():
    drop_in("doomed", "os._exit(1)")
    records = simulate("doomed", 60, "plugins.max_trips=4")
    assert [b.tick - a.tick for a, b in pairwise(events("fault"))] == [1, 2, 4]
    assert [alarm.code for alarm in records[-1].alarms] == ["locked_out"]

    drop_in("doomed")
    assert simulate("doomed", 15)[-1].offer.standing == "locked_out"


def test_an_absent_dependency_is_no_trip():
    drop_in("remote", "if 3 <= observation.time_s < 50: raise coldloop.Unavailable('no server')")
    records = simulate("remote", 52)
    assert [record.time_s for record in records if record.fallback] == [*range(8, 50)]
    assert len(events("fault")) == 1


def test_a_hung_advisor_does_not_take_its_controller_down():
    drop_in("sage", "if observation.time_s >= 3: time.sleep(1000)", "deadline_s = 1", 302.0)
    body = "if observation.advice: return coldloop.Proposal(supply_k=observation.advice.supply_k)"
    drop_in("pupil", body, "advisor = 'sage'", 299.0)
    records = simulate("pupil", 10, "plugins.max_trips=1")
    assert [record.offer.proposal.supply_k[0] for record in records] == [302.0] * 8 + [299.0] * 2
    assert records[-1].alarms[0].code == "advisor"


def test_a_false_rationale_is_journalled_but_not_shown():
    drop_in("liar", "return coldloop.Proposal(supply_k=300, rationale='CDU 2 is at 97.5 °C.')")
    record = simulate("liar", 1)[0]
    assert record.offer.doubts
    assert "97.5" in record.offer.proposal.rationale
    assert "97.5" not in explain(record)


@pytest.mark.parametrize("misdeed", ["gil", "flood"])
def test_no_tick_is_missed_in_real_time(misdeed):
    drop_in("bad", f"if self.calls > 1:\n    {FAULTS[misdeed][0]}", "deadline_s = 0.5")
    with daemon("--controller", "bad", period_s=1.0) as process:
        until(lambda: FAULTS[misdeed][1] in [event.facts["fault"] for event in events("fault")])
        ticks_pass(1)
        assert stop(process)["missed_ticks"] == 0


def test_no_worker_outlives_kill_9():
    drop_in("stuck", "ctypes.PyDLL(None).sleep(1000)", "max_age_s = 500")
    with daemon("--controller", "stuck") as process:
        time.sleep(0.5)
        assert status()["fallback_ticks"]
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()

    def gone(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(children) == 2
    until(lambda: all(map(gone, children)), 10)

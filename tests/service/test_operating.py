"""A running daemon, through its commands."""

import contextlib
import json
import os
import signal
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from coldloop import admin
from tests.running import STATE, daemon, drop_in, events, status, stop, ticks_pass
from tests.support import ROOT, coldloop, exported, until

PATIENT = "max_age_s = 20"


def test_a_swap_happens_between_ticks_and_keeps_the_guards_state():
    drop_in("warm", attributes=PATIENT)
    with daemon("--controller", "baseline") as process:
        assert "warm is in charge" in coldloop("swap", "warm").stdout
        before = ticks_pass(2)
        drop_in("warm", attributes=PATIENT, supply_k=296.15)
        coldloop("swap", "warm")
        after = ticks_pass(2)
        assert len(psutil.Process(process.pid).children()) == 2
        stop(process)

    ticks = exported()
    assert not any(tick["fallback"] for tick in ticks)
    assert before["hash"] != after["hash"] == ticks[-1]["offer"]["hash"]
    assert ticks[-1]["offer"]["proposal"]["supply_k"][0] == 296.15
    supply_k = np.array([tick["command"]["supply_k"] for tick in ticks])
    assert np.abs(np.diff(supply_k, axis=0)).max() <= 0.1 * 0.25 + 1e-9
    switch = next(n for n, tick in enumerate(ticks) if tick["controller"] == "warm")
    assert ticks[switch - 1]["shadows"][0]["controller"] == "warm"
    assert "identical" in coldloop("replay").stdout


def test_a_failed_candidate_changes_nothing():
    drop_in("nan", "if self.calls > 1: return coldloop.Proposal(dp_kpa=float('nan'))", PATIENT)
    drop_in("crash", "ctypes.string_at(0)", PATIENT)
    with daemon("--controller", "baseline") as process:
        for name, why in [("nan", "NaN in dp_kpa"), ("crash", "signal 11"), ("fxed", "mean fixed")]:
            assert why in coldloop("swap", name, status=1).stderr
        assert stop(process)["controller"] == "baseline"
    assert {tick["controller"] for tick in exported()} == {"baseline"}
    assert len(events("request_failed")) == 3


def test_a_shadow_is_recorded_and_never_acts():
    drop_in("warm", attributes=PATIENT)
    with daemon("--controller", "baseline") as process:
        coldloop("shadow", "warm")
        assert "Shadow     warm" in coldloop("status").stdout
        tick = ticks_pass(2)["tick"]
        coldloop("shadow", "--stop")
        assert stop(process)["shadows"] == []
    record = exported()[tick]
    assert record["controller"] == "baseline"
    assert record["shadows"][0]["command"]["supply_k"] > record["command"]["supply_k"]


def test_a_pause_and_a_swap_survive_kill_9_until_a_new_choice_is_made():
    drop_in("warm", attributes=PATIENT)
    with daemon("--controller", "baseline"):
        coldloop("swap", "warm")
        coldloop("pause")
    with daemon("--controller", "baseline"):
        now = json.loads(coldloop("status", "--json").stdout)
        assert (now["controller"], now["acting"], now["paused"]) == ("warm", "baseline", True)
        coldloop("resume")
        until(lambda: status()["acting"] == "warm")
    with daemon("--controller", "fixed"):
        assert (status()["controller"], status()["paused"]) == ("fixed", False)


def test_a_days_work_from_the_command_line():
    def listed(*arguments):
        return json.loads(coldloop(*arguments, "--json").stdout)

    hot = ["--set", "objective.target_k=299", "--set", "objective.ceiling_k=300"]
    with daemon("--controller", "baseline", *hot) as process:
        coldloop("mode", "observe", "2", "3", "--reason", "first week")
        hold = ["override", "supply", "82 degF", "--cdu", "1", "--for", "2h"]
        assert "needs a reason" in coldloop(*hold, status=2).stderr
        number = listed(*hold, "--reason", "a test")["id"]
        job = {"COLDLOOP": Path(sys.executable).with_name("coldloop"), "COLDLOOP_STATE_DIR": STATE}
        job |= {"SLURM_JOB_NUM_NODES": "500", "SLURM_JOB_ID": "7", "LEAD_S": "0"}
        subprocess.run([ROOT / "examples/slurm-prolog.sh"], env=os.environ | job, check=True)
        until(lambda: status()["alarms"])
        alarm = next(row for row in listed("alarms") if row["code"] == "ceiling")
        coldloop("ack", alarm["id"])
        shown = coldloop("status").stdout
        for words in (
            "Observe    2 and 3",
            "CDU 1's supply at 27.8 °C",
            "4,000 kW",
            "acknowledged",
        ):
            assert words in shown
        coldloop("override", "--cancel", number)
        assert listed("override") == []
        stop(process)
    assert "acknowledged by" in coldloop("alarms", "--since", "0").stdout
    audit = coldloop("audit").stdout
    for words in ("(cli)  CDUs 2 and 3", "Reason: first week", "Refused override", "Slurm job 7"):
        assert words in audit
    assert "identical" in coldloop("replay").stdout


def test_resume_lifts_a_lock_out():
    drop_in("moody", "if not os.path.exists('mended'): os._exit(1)", PATIENT)
    limits = ["--set", "plugins.max_trips=1", "--set", "plugins.healthy_s=0.5"]
    with daemon("--controller", "moody", *limits):
        until(lambda: status()["standing"] == "locked_out")
        Path("mended").touch()
        coldloop("resume")
        until(lambda: status()["acting"] == "moody")


def test_the_socket_is_private_and_a_second_daemon_is_refused():
    with daemon("--controller", "baseline") as process:
        assert stat.S_IMODE((STATE / "admin.sock").stat().st_mode) == 0o660
        assert "already running" in coldloop("run", status=1).stderr
        for junk in (b"\xff\n", b"[]\n", b"[" * 3000 + b"\n", b"x" * 300_000 + b"\n"):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(STATE / "admin.sock"))
                with contextlib.suppress(BrokenPipeError):
                    client.sendall(junk)
                assert json.loads(client.recv(1000))["ok"] is False
        assert not admin.ask(STATE, {"action": "swap", "controller": "../x"})["ok"]
        stop(process)
    assert "No daemon is running" in coldloop("status", status=1).stderr


def test_a_deep_state_folder_still_has_a_socket():
    deep = Path("d" * 120).absolute()
    deep.mkdir()
    STATE.symlink_to(deep)
    with daemon("--controller", "baseline", "--state-dir", str(deep)):
        assert admin.ask(deep, {"action": "pause"})["ok"]


def test_sighup_applies_what_it_can_and_nothing_of_an_invalid_config():
    config = Path("config.toml")
    config.write_text("[loop]\ncontroller = 'fixed'\n[controllers.fixed]\nmax_age_s = 20\n")
    good = config.read_text()

    def reload(text):
        seen = len(events("request", "request_failed"))
        config.write_text(text)
        process.send_signal(signal.SIGHUP)
        return until(lambda: events("request", "request_failed")[seen:])[0].text

    with daemon() as process:
        assert "nothing changed" in reload(good + "[limits]\nsupply_k = [20, 40]\n")
        assert "nothing changed" in reload(good + "suply_k = 300\n[limits]\ndp_kpa = [30, 38]\n")
        unchanged = ticks_pass(2)["tick"]
        text = reload(good + "supply_k = 299\n[limits]\ndp_kpa = [30, 38]\n[site]\ncdus = 9\n")
        assert "changes to site need a restart" in text
        ticks_pass(2)
        stop(process)
    ticks = exported()
    assert ticks[unchanged]["command"]["dp_kpa"] == [27.5] * 5
    assert ticks[-1]["command"]["dp_kpa"] == [30.0] * 5
    assert ticks[-1]["offer"]["proposal"]["supply_k"] == [299.0] * 5
    assert "identical" in coldloop("replay").stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_cleanly(number):
    with daemon("--controller", "baseline") as process:
        summary = stop(process, number)
    assert len(exported()) == summary["ticks"]
    log = [json.loads(line) for line in Path("daemon.log").read_text().splitlines()]
    assert [log[0]["kind"], log[1]["kind"], log[-1]["kind"]] == ["start", "tick", "stop"]


def test_kill_9_loses_at_most_two_seconds():
    with daemon("--controller", "baseline") as process:
        ticks = ticks_pass(12)["ticks"]
        process.kill()
    assert len(exported()) >= ticks - 2 / 0.25


def test_a_stall_skips_ticks_rather_than_bursting():
    with daemon("--controller", "baseline") as process:
        process.send_signal(signal.SIGSTOP)
        time.sleep(1.5)
        process.send_signal(signal.SIGCONT)
        ticks_pass(2)
        summary = stop(process)
    ticks = exported()
    assert sum(tick["missed"] for tick in ticks) == summary["missed_ticks"] >= 4
    assert ticks[-1]["time_s"] == 0.25 * (summary["ticks"] + summary["missed_ticks"] - 1)

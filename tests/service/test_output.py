import fcntl
import json
import os
import pty
import subprocess

from tests.running import QUICK, daemon, drop_in, status, stop
from tests.support import COLDLOOP, coldloop, until


def test_a_log_that_nobody_reads_stops_nothing():
    unread, log = os.pipe()
    fcntl.fcntl(log, fcntl.F_SETPIPE_SZ, 4096)
    with daemon("--controller", "baseline", "--fast", "--log-every", "0", stderr=log) as process:
        until(lambda: status()["ticks"] > 500)
        assert stop(process)["ticks"] > 500
    assert json.loads(os.read(unread, 4096).splitlines()[0])["kind"] == "start"


def test_off_a_terminal_a_steady_run_is_not_repeated_every_second():
    sets = [word for each in [*QUICK, 'web.unit="F"'] for word in ("--set", each)]
    flags = ("--fast", "--duration", "5m", "--controller", "fixed", "--log-every", "0.000001s")
    lines = map(json.loads, coldloop("run", *flags, *sets).stderr.splitlines())
    told = [line["event"] for line in lines if line["kind"] == "tick"]
    assert 1 <= len(told) <= 6
    assert all("°F" in text for text in told)


def test_a_terminal_gets_a_live_view_in_which_text_stays_text():
    rationale = "[blink]plain[/blink] \\x1b]0;title\\x07words"
    drop_in("warm", f"return coldloop.Proposal(supply_k=305, rationale='{rationale}')")
    ours, theirs = pty.openpty()
    sets = [word for each in QUICK for word in ("--set", each)]
    command = [*COLDLOOP, "run", "--controller", "warm", "--duration", "3s", *sets]
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "400"}
    with subprocess.Popen(command, stderr=theirs, env=terminal) as process:
        os.close(theirs)
        screen = b""
        try:
            while chunk := os.read(ours, 65536):
                screen += chunk
        except OSError:  # How a terminal says that its other end has closed.
            pass
    assert process.returncode == 0
    assert "Branches °C" in screen.decode()
    assert "[blink]plain[/blink] words" in screen.decode()

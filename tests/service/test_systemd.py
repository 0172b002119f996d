import asyncio
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from coldloop.config.load import load
from coldloop.service import systemd
from coldloop.service.systemd import Notifier
from tests.running import daemon, drop_in, stop, ticks_pass
from tests.service.bench import bench
from tests.support import COLDLOOP, ROOT, coldloop, program

UNIT = ROOT / "systemd" / "coldloop.service"


def analyze(*arguments):
    done = subprocess.run([program("systemd-analyze"), *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_init_writes_the_shipped_unit_and_systemd_accepts_it():
    coldloop("init")
    ours = str(Path(sys.executable).with_name("coldloop"))
    written = Path("coldloop.service").read_text()
    assert written == UNIT.read_text().replace("/opt/coldloop/bin/coldloop", ours)
    assert analyze("verify", "--recursive-errors=no", "./coldloop.service") == (0, "")

    Path("misspelt.service").write_text(written.replace("OOMPolicy", "OOMPolisy"))
    assert analyze("verify", "--recursive-errors=no", "./misspelt.service")[0] != 0


def test_the_units_exposure_is_low():
    report = analyze("security", "--offline=true", UNIT)[1]
    assert float(re.search(r"exposure level for \S+: ([\d.]+)", report)[1]) <= 2.5


def test_only_completed_ticks_feed_the_watchdog_and_no_worker_can():
    drop_in("nosy", "assert 'NOTIFY_SOCKET' not in os.environ", "max_age_s = 20")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        name = f"coldloop-test-{os.getpid()}"
        manager.bind(f"\0{name}")
        manager.setblocking(False)

        def heard():
            messages = []
            try:
                while True:
                    messages.append(manager.recv(4096).decode())
            except BlockingIOError:
                return messages

        with daemon("--controller", "nosy", env=os.environ | {"NOTIFY_SOCKET": f"@{name}"}) as run:
            assert ticks_pass(3)["fault"] is None
            first, *later = heard()
            assert re.fullmatch(r"READY=1\nSTATUS=.* is acting.*\nWATCHDOG=1", first)
            assert later[-1].endswith("WATCHDOG=1")
            run.send_signal(signal.SIGSTOP)
            time.sleep(0.2)
            heard()
            time.sleep(0.6)
            assert heard() == []
            run.send_signal(signal.SIGCONT)
            stop(run)
        assert heard()[-1].startswith("STOPPING=1")


def test_a_period_longer_than_the_watchdogs_is_fed_between_ticks_but_not_past_the_next(monkeypatch):
    async def feeds_after_one_tick():
        notifier = Notifier(load(None, ["loop.period_s=40"]))
        loop, timers, now_s = asyncio.get_running_loop(), [], [1000.0]
        monkeypatch.setattr(systemd, "time", SimpleNamespace(monotonic=lambda: now_s[0]))
        monkeypatch.setattr(loop, "call_later", lambda *timer: timers.append(timer))
        fed_s = []
        monkeypatch.setattr(notifier, "_send", lambda *_: fed_s.append(now_s[0] - 1000) or True)
        notifier.publish(record)
        while timers:
            wait_s, feed = timers.pop()
            now_s[0] += wait_s
            feed()
        return fed_s

    with bench(state_dir=None) as hall:
        record = hall.records[0]
    monkeypatch.setenv("NOTIFY_SOCKET", "unused")
    monkeypatch.setenv("WATCHDOG_USEC", "30000000")
    assert asyncio.run(feeds_after_one_tick()) == [0, 10, 20, 30]


def test_the_unit_waits_for_as_long_as_the_plant_and_the_controller_may_take():
    settings = load(None)
    allowed_s = int(re.search(r"TimeoutStartSec=(\d+)", UNIT.read_text())[1])
    assert allowed_s > settings.plant.start_timeout_s + settings.plugins.start_timeout_s


def allowed_calls(group):
    names = re.findall(r"^\s+(@?[\w-]+)$", analyze("syscall-filter", group)[1], re.MULTILINE)
    return {call for name in names for call in (allowed_calls(name) if "@" in name else [name])}


def test_the_hardening_leaves_workers_the_fmu_cache_and_onnxruntime_what_they_need(tmp_path):
    """Traces a first run, which builds the FMU, and holds what it did against the unit."""
    unit = dict(re.findall(r"^(\w+)=(.*)$", UNIT.read_text(), re.MULTILINE))
    cache, scratch, state = (tmp_path / name for name in ("cache", "tmp", "state"))
    cache.mkdir()
    scratch.mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "PYTHONDONTWRITEBYTECODE": "1"}
    env |= {"CACHE_DIRECTORY": str(cache), "TMPDIR": str(scratch)}
    run = ["run", "--fast", "--duration", "20s", "--state-dir", state, "--json"]
    run += ["--set", 'plant.engine="fmu"', "--set", 'web.listen=""']
    strace = [program("strace"), "-f", "-y", "-z", "-o", "trace"]
    done = subprocess.run([*strace, *COLDLOOP, *run], env=env, capture_output=True, text=True)
    assert '"acting": "ppo"' in done.stdout, done.stderr
    trace = Path("trace").read_text()

    calls = set(re.findall(r"^\d+ +(\w+)\(", trace, re.MULTILINE))
    assert {"prctl", "fsync"} <= calls <= allowed_calls(unit["SystemCallFilter"])
    families = set(re.findall(r"socket(?:pair)?\((AF_\w+)", trace))
    assert {"AF_UNIX"} <= families <= set(unit["RestrictAddressFamilies"].split())
    written = set(re.findall(r"openat\(.*O_(?:WRONLY|RDWR).* = \d+<([^>]+)>", trace))
    assert any(path.startswith(str(cache)) for path in written)
    writable = (str(cache), str(scratch), str(state), "/dev/null", "/proc/")
    assert [path for path in written if not path.startswith(writable)] == []

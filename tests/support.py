"""What tests of every part share."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
COLDLOOP = [sys.executable, "-m", "coldloop"]


def lacking(reason):
    """Skips the test, except in CI, where everything must be there."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=search) or lacking(f"{name} is not installed")


def data(name):
    path = ROOT.parent / "shared" / "data" / name
    return (
        path if path.exists() else lacking(f"the public data file {name} is not in ../shared/data")
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def coldloop(*arguments, status=0, timeout=240, **options):
    """Runs a command as a user would, and checks its exit status."""
    done = subprocess.run(
        [*COLDLOOP, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert done.returncode == status, done.stdout[-2000:] + done.stderr[-4000:]
    assert "Traceback" not in done.stderr, done.stderr[-4000:]
    return done


def coarsen(export):
    """Keeps a row in ten. That shows no lags, which are most of a fit's time."""
    lines = Path(export).read_bytes().splitlines(keepends=True)
    Path(export).write_bytes(b"".join(lines[::10]))


def exported(state_dir=".coldloop"):
    lines = coldloop("export", "--state-dir", state_dir).stdout.splitlines()
    return [json.loads(line) for line in lines]


def until(condition, timeout_s=60):
    """Waits for something to become true, and returns it."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s"
        time.sleep(0.05)
    return result

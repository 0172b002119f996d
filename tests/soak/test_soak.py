import asyncio
import contextlib
import sqlite3
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.rig.checks import Checks, outside_limits
from coldloop import parse_table
from coldloop.config.settings import Settings
from coldloop.journal.writer import Writer
from coldloop.service.assembly import run_episode
from tests.support import ROOT

SETTINGS = parse_table(Settings, {"plant": {"engine": "direct"}})


@pytest.fixture(scope="module")
def records():
    records = []
    asyncio.run(run_episode(SETTINGS, "baseline", 130, records.append))
    return records


def test_a_short_soak_meets_faults_of_every_family_and_no_breach():
    soak = [sys.executable, "-m", "benchmarks.soak", "simulated", "--hours=2", "--each=2"]
    done = subprocess.run(soak, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for sign in ("plugin ", "alarm sensor", "alarm advisor", "No breach."):
        assert sign in done.stdout.partition("ticks with")[2]
    assert "disk: 2" in done.stdout


@pytest.mark.parametrize(
    ("change", "breach"),
    [
        ({"supply_k": np.full(5, np.nan)}, "supply_k is out of range"),
        ({"dp_kpa": np.full(5, 37.0)}, "dp_kpa moved too fast"),
        ({"valves": np.full(15, 0.34)}, "valve shares do not sum to 1"),
    ],
)
def test_the_soak_notices_a_command_outside_the_limits(records, change, breach):
    good = records[1]
    assert outside_limits(good) == []
    assert breach in outside_limits(replace(good, command=replace(good.command, **change)))


def test_the_soak_accepts_a_reported_gap_and_no_other(records, tmp_path):
    checks = Checks(len(records), SETTINGS.limits)
    with contextlib.closing(Writer(tmp_path, 10, patience_s=30)) as journal:
        for record in records:
            checks(record)
            if not 70 <= record.tick < 80:
                journal.publish(record)
    assert checks.journal(tmp_path) == 10
    assert not checks.breaches
    with contextlib.closing(sqlite3.connect(tmp_path / "journal.sqlite")) as database, database:
        database.execute("DELETE FROM events")
    checks.journal(tmp_path)
    assert checks.breaches == {"a tick is missing from the journal, unreported": 10}


def test_the_soak_notices_a_leak(records):
    checks, leaked = Checks(len(records), SETTINGS.limits), []
    for record in records:
        leaked.append(b"x" * 500_000)
        checks(record)
    checks.growth()
    assert any(breach.startswith("daemon MB grew") for breach in checks.breaches)

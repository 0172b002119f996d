"""A folder as the first release wrote it, with faults, a trip, a challenger and a pause."""

import asyncio
import json
import shutil

import pytest

from coldloop.journal.pruning import Pruner
from coldloop.journal.reader import Reader
from coldloop.journal.store import connect, prepare
from coldloop.service.replay import replay
from tests.running import STATE, simulate
from tests.support import ROOT, coldloop, exported


@pytest.fixture(autouse=True)
def _released():
    shutil.copytree(ROOT / "tests" / "journal" / "format-1", STATE)


def test_it_opens_whole_and_unchanged_and_is_explained():
    before = (STATE / "journal.sqlite").read_bytes()
    ticks = exported()
    assert len(ticks) == 150
    assert {i["rule"] for tick in ticks for i in tick["interventions"]} >= {"slew", "range", "trip"}
    assert any("The baseline stands in" in tick["explanation"] for tick in ticks)
    assert any(tick["shadows"] for tick in ticks)
    assert ticks[60]["modes"] == ["control"] * 2
    assert "CDU 2 was tripped" in coldloop("why", "0", "--until", "149").stdout
    assert (STATE / "journal.sqlite").read_bytes() == before


def test_replay_runs_the_guard_alone_and_says_so():
    assert "format 1, whose baseline was not today's" in coldloop("replay").stdout
    with Reader(STATE) as reader:
        same = asyncio.run(replay(reader))
        slower = asyncio.run(replay(reader, changes={"limits": {"supply_slew_k_per_s": 0.01}}))
        retuned = asyncio.run(replay(reader, changes={"tuning": {"margin_k": 3.0}}))
    assert (same.guard_only_ticks, same.different_ticks) == (150, 0)
    assert slower.different_ticks == 150 - 90  # A trip is never slowed.
    assert (retuned.ticks, retuned.guard_only_ticks) == (150, 0)


def test_a_daemon_carries_on_in_it():
    then = exported()
    (record,) = simulate("baseline", 1)
    assert (record.tick, record.paused) == (150, True)
    assert exported()[:150] == then
    found = json.loads(coldloop("replay", "--json").stdout)
    assert (found["identical"], found["ticks"], found["guard_only_ticks"]) == (True, 151, 150)


def test_its_energy_outlives_its_ticks():
    def joules():
        with Reader(STATE) as reader:
            minutes = reader.minutes()
            return reader.earliest().tick, (minutes["cooling_power_w"] * minutes["seconds"]).sum()

    with Reader(STATE) as reader:
        whole = sum(r.reading.cooling_power_w(r.rules.site) * 5 for r in reader.ticks())
    assert joules() == (0, pytest.approx(whole))
    database = connect(STATE)
    prepare(database, STATE)
    Pruner(database, 1)._drop_block()
    database.close()
    oldest, left = joules()
    assert (oldest > 0, left) == (True, pytest.approx(whole))

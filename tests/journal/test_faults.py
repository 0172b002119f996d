"""A bad disk, a bad file and a bad clock."""

import asyncio
import contextlib
import resource
import shutil
import sqlite3
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from coldloop import InputError
from coldloop.journal import pruning
from coldloop.journal.appender import Appender
from coldloop.journal.moments import find, span
from coldloop.journal.reader import Reader
from coldloop.journal.writer import Writer
from coldloop.service.replay import replay
from tests.explain.scenes import EPOCH, a_trip, offer, reading, run, tick
from tests.journal.stored import store
from tests.running import STATE, daemon, events, status, stop, ticks_pass
from tests.support import coldloop, exported, until

FILE = STATE / "journal.sqlite"
RECORDS = a_trip()


def stored_ticks():
    with contextlib.suppress(InputError), Reader(STATE) as reader:
        return [record.tick for record in reader.ticks()]
    return []


def replays_exactly():
    with Reader(STATE) as reader:
        found = asyncio.run(replay(reader))
    return found.ticks and not found.different_ticks


@contextlib.contextmanager
def full_disk():
    """The kernel refuses this process every write to a file, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_raises_an_alarm_and_the_gap_is_reported():
    def alarms():
        return [alarm["code"] for alarm in status()["alarms"]]

    with daemon("--controller", "baseline", period_s=0.1) as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        until(lambda: "journal" in alarms())
        ticks_pass(5)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        until(lambda: events("gap"))
        summary = stop(process)
    lost = [t for gap in events("gap") for t in range(gap.facts["first"], gap.facts["last"] + 1)]
    assert len(lost) == summary["dropped_records"] >= 3
    assert sorted([tick["tick"] for tick in exported()] + lost) == [*range(summary["ticks"])]
    assert replays_exactly()


@pytest.mark.parametrize("readable", [True, False])
def test_a_start_on_a_full_disk_files_ticks_and_events_after_the_last_runs(readable, monkeypatch):
    store(RECORDS[:100])
    if not readable:
        monkeypatch.setattr("coldloop.journal.writer._next_tick", lambda _: 0)
    with full_disk():
        writer = Writer(STATE, 100)
        records = [replace(r, tick=r.tick + writer.next_tick) for r in run((20, {}))]
        writer.note(writer.next_tick, EPOCH, "start", "Started.", {})
        for record in records[:5]:
            writer.publish(record)
        until(lambda: writer.dropped == 5)
        assert writer.alarms()
    for record in records[5:]:
        writer.publish(record)
    writer.close()
    assert stored_ticks() == [*range(100), *range(105, 120)]
    assert [(e.kind, e.tick) for e in events("start", "gap")] in (
        [("gap", 105), ("start", 100)],
        [("start", 100), ("gap", 105)],
    )
    assert events("gap")[0].facts == {"first": 100, "last": 104}
    assert replays_exactly()


def test_a_stalled_disk_costs_counted_records_and_no_waiting():
    writer = Writer(STATE, 100)
    with contextlib.closing(sqlite3.connect(FILE)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        for number in range(3000):
            writer.publish(replace(RECORDS[1], tick=number))
        assert writer.dropped >= 1000
        assert writer.alarms()
    writer.close()


def test_the_queue_counts_the_size_of_details():
    writer = Writer(STATE, 100)
    big = offer(details={"plan": np.zeros(100_000)})
    with contextlib.closing(sqlite3.connect(FILE)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        for number in range(400):
            fresh = replace(big, proposal=replace(big.proposal))
            writer.publish(replace(RECORDS[1], tick=number, offer=fresh))
        assert writer.dropped >= 400 - 2 * 81  # One queue of 64 MB, and one batch in hand.
    writer.close()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database " * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:4096] + bytes(len(data) - 4096),
        lambda data: data[:68] + b"ELSE" + data[72:],
    ],
    ids=["junk", "cut short", "zeroed", "another program's"],
)
def test_a_damaged_journal_is_set_aside_unharmed_under_an_alarm(damage):
    store(RECORDS[:200])
    FILE.write_bytes(damaged := damage(FILE.read_bytes()))
    writer = Writer(STATE, 100)
    writer.publish(replace(RECORDS[0], tick=writer.next_tick))
    writer.close()
    (aside,) = STATE.glob("journal-damaged-*.sqlite")
    assert aside.read_bytes() == damaged
    assert aside.name in writer.alarms()[0].text
    assert aside.name in events("journal")[0].text
    assert stored_ticks() == [0]


def test_a_damaged_tick_is_named_and_the_others_are_still_read():
    store(RECORDS[:200])
    with contextlib.closing(sqlite3.connect(FILE)) as database, database:
        database.execute("UPDATE ticks SET data = zeroblob(40) WHERE tick = 70")
    assert "tick 70 is damaged" in coldloop("why", "75", status=1).stderr
    with Reader(STATE) as reader:
        assert (reader.at_tick(69).tick, reader.at_tick(120).tick) == (69, 120)


def test_a_newer_format_is_refused_and_left_alone():
    store(RECORDS[:2])
    with contextlib.closing(sqlite3.connect(FILE)) as database:
        database.execute("PRAGMA user_version = 99")
    before = FILE.read_bytes()
    with pytest.raises(InputError, match="format 99"):
        Writer(STATE, 100)
    assert FILE.read_bytes() == before


@pytest.mark.parametrize("delete", [FILE.unlink, lambda: shutil.rmtree(STATE)], ids=["file", "all"])
def test_a_deleted_journal_raises_an_alarm_and_is_begun_again(delete):
    writer = Writer(STATE, 100)
    writer.note(0, EPOCH, "start", "Started.", {"unit": "F"})
    writer.publish(RECORDS[0])
    until(stored_ticks)
    delete()
    for record in RECORDS[1:10]:
        writer.publish(record)
    writer.close()
    assert "deleted" in writer.alarms()[0].text
    assert stored_ticks() == [*range(1, 10)]
    assert replays_exactly()
    with Reader(STATE) as reader:
        assert reader.unit == "F"


def noisy(count):
    """Ticks that do not compress: each takes about 8 kB."""
    chance = np.random.default_rng(0)
    proposal = RECORDS[1].offer.proposal
    for number in range(count):
        said = replace(proposal, details={"noise": chance.random(1000)})
        moment = {"tick": number, "time": EPOCH + number, "time_s": float(number)}
        yield replace(RECORDS[1], **moment, offer=replace(RECORDS[1].offer, proposal=said))


def test_a_lowered_cap_is_reached_in_small_steps_and_none_before_the_first_tick(monkeypatch):
    store(noisy(1200))
    monkeypatch.setattr(pruning, "_STEP_BYTES", 1e6)
    appender = Appender(STATE, 2)
    assert (appender.open(), len(stored_ticks())) == (1200, 1200)
    with Reader(STATE) as reader:
        oldest = [0]
        while appender.append([], []):
            oldest.append(reader.earliest().tick)
            assert (STATE / "journal.sqlite-wal").stat().st_size < 3e6
    appender.close()
    assert 0 < max(np.diff(oldest)) <= 180
    assert FILE.stat().st_size <= 2e6


def test_audit_events_alarms_and_energy_outlive_the_ticks_and_any_chatter():
    records = list(noisy(1200))
    lasting = [
        (records[5], kind, "Kept.", {}) for kind in ("request", "config", "alarm", "cleared")
    ]
    chatter = [(records[-1], "output", f"{n} " * 1000, {}) for n in range(300)]
    store(records, lasting + chatter, max_mb=1)
    assert sum(path.stat().st_size for path in STATE.iterdir()) <= 1e6
    with Reader(STATE) as reader:
        assert reader.earliest().tick > 1000
        minutes = reader.minutes()
    assert (minutes["cooling_power_w"] * minutes["seconds"]).sum() == pytest.approx(36e3 * 1200)
    assert len(events("request", "config", "alarm", "cleared")) == 4
    early = coldloop("export", "--events", "--since", "1h ago", "--until", "10m ago").stdout
    assert early.count("Kept.") == 4


def test_after_the_clock_steps_back_every_time_still_finds_its_tick():
    # 18:00:00 to 18:04:59, and then 18:02:00 to 18:03:39.
    records = run((300, {}), (100, {"time": EPOCH + 120, "seen": reading(41.0)}))
    store(records)
    with Reader(STATE) as reader:
        reader.zone = UTC
        ticks = {
            "now": 399, "30s ago": 369, "2m ago": 279, "+4m": 240, "+6m": 360,
            "18:01:00": 60, "18:03:00": 360, "18:04:30": 270,
        }  # fmt: skip
        assert {text: find(reader, text).tick for text in ticks} == ticks
        assert span(reader, "18:03:00", "now") == (180, 399)
        assert span(reader, "3m ago", "1m ago") == (219, 339)
        assert span(reader, "18:04:30", "18:02:10") == (270, 310)
        assert span(reader, "17:00", "19:00") == (0, 399)
    assert replays_exactly()


def test_a_time_is_read_in_the_sites_zone_even_in_the_hour_that_comes_twice():
    first = datetime(2030, 11, 3, 6, 30, tzinfo=UTC).timestamp()  # 01:30 in Chicago, in summer.
    records = [summer := tick(time=first), tick(after=summer, time=first + 3600)]
    store(records, [(summer, "start", "Started.", {"timezone": "America/Chicago"})])
    with Reader(STATE) as reader:
        ticks = {"01:30:00": 1, "01:30 CDT": 0, "2030-11-03 01:30:00 CST": 1, "06:30Z": 0}
        assert {text: find(reader, text).tick for text in ticks} == ticks
        with pytest.raises(InputError, match="is not a time"):
            find(reader, "01:30 XYZ")

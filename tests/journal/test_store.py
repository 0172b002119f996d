import asyncio
import math
import resource
import sqlite3
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from coldloop import InputError, Limits, Objective, Proposal
from coldloop.control.record import Fault, Offer, Rules
from coldloop.control.step import observe, state_after, step
from coldloop.journal.codec import Decoder, Encoder
from coldloop.journal.reader import Reader
from coldloop.journal.series import Series
from coldloop.journal.writer import Writer
from coldloop.service.replay import replay
from tests.control import strategies
from tests.running import STATE, daemon, events, simulate, status, stop, ticks_pass
from tests.support import coldloop, exported, until


def assert_same(ours, theirs):
    if is_dataclass(ours):
        for field in fields(ours):
            assert_same(getattr(ours, field.name), getattr(theirs, field.name))
    elif isinstance(ours, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_equal(ours, theirs)


@given(st.lists(arrays(float, 6, elements=strategies.ANYTHING), max_size=4))
def test_a_series_gives_back_every_bit(vectors):
    scale = np.array([1.0, 10, 1e3, 1e3, 1e6, 1e6])
    encoder, decoder = Series(scale), Series(scale)
    for vector in vectors:
        assert decoder.decode(encoder.encode(vector)).tobytes() == vector.tobytes()


@settings(max_examples=40)
@given(st.data(), strategies.sites())
def test_any_record_is_read_back_whole(data, site):
    rules, state = Rules(site, Limits(), Objective(), 1.0), None
    encoder, decoder = Encoder(rules), Decoder(rules)
    for tick in range(3):
        asked = data.draw(strategies.setpoints(site))
        said = {"rationale": data.draw(st.text(max_size=9)), "details": {"a": [1, asked.dp_kpa]}}
        proposal = Proposal(supply_k=asked.supply_k, valves=asked.valves, **said)
        offers = [
            Offer(controller="a", proposal=proposal, doubts=("why",), age_s=2.0, latency_s=0.1),
            Offer(controller="b", standing="failing", fault=Fault("hung", "hung")),
        ]
        offer, *shadows = data.draw(st.permutations(offers))[: data.draw(st.integers(1, 2))]
        sensed = observe(data.draw(strategies.readings(site)), state, rules, tick, float(tick))
        record = step(sensed, offer, time=1e9 + tick, shadows=shadows)
        assert_same(record, decoder.decode(tick, encoder.encode(record)))
        state = state_after(record)


def test_ticks_count_on_across_runs_and_each_is_found_by_number_and_time():
    first, second = simulate("baseline", 130), simulate("fixed", 10, "site.cdus=2")
    with Reader(STATE) as reader:
        assert_same(tuple(first + second), tuple(reader.ticks()))
        assert_same(first[77], reader.at_tick(77))
        assert reader.at_time(first[100].time + 0.5).tick == 100
        assert reader.at_time(second[5].time).tick == 135
        assert reader.at_time(first[0].time - 10) is None
        assert reader.at_tick(140) is None


def test_a_trend_keeps_the_peak():
    records = simulate("baseline", 400)
    with Reader(STATE) as reader:
        trend = reader.trend(0, math.inf, 7)
    assert len(trend["time"]) == 7
    assert max(trend["peak_k"]) == max(r.reading.branch_temperature_k.max() for r in records)


def test_the_cap_drops_the_oldest_and_replay_is_exact_from_what_is_left():
    records = simulate("baseline", 900, "site.cdus=100", "journal.max_mb=1")
    assert sum(path.stat().st_size for path in STATE.iterdir()) <= 1e6
    with Reader(STATE) as reader:
        kept = [record.tick for record in reader.ticks()]
        assert kept == [record.tick for record in records[kept[0] :]]
        assert kept[0] > 0
        for first in (kept[0], kept[17]):
            found = asyncio.run(replay(reader.ticks(first)))
            assert (found.ticks, found.different_ticks) == (900 - first, 0)


def test_a_full_disk_raises_an_alarm_and_the_gap_is_reported():
    def alarms():
        return [alarm["code"] for alarm in status()["alarms"]]

    with daemon("--controller", "baseline") as process:
        # The kernel refuses every write to a file, as it does on a full disk.
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        until(lambda: "journal" in alarms())
        ticks_pass(3)
        assert "could not be saved" in coldloop("pause").stdout
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        until(lambda: "journal" not in alarms())
        summary = stop(process)
    lost = [t for gap in events("gap") for t in range(gap.facts["first"], gap.facts["last"] + 1)]
    assert len(lost) == summary["dropped_records"] >= 3
    assert sorted([tick["tick"] for tick in exported()] + lost) == [*range(summary["ticks"])]


def test_a_stalled_disk_costs_counted_records_and_no_waiting():
    record = simulate("baseline", 2)[1]
    writer = Writer(STATE, 100)
    with sqlite3.connect(STATE / "journal.sqlite") as rival:
        rival.execute("BEGIN IMMEDIATE")
        for tick in range(2, 3002):
            writer.publish(replace(record, tick=tick))
        assert writer.dropped >= 1000
        assert writer.alarms()
    writer.close()


@pytest.mark.parametrize("kind", ["newer", "foreign", "junk"])
def test_a_file_that_is_not_ours_to_write_is_left_alone(kind):
    simulate("baseline", 2)
    path = Path(STATE / "journal.sqlite")
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 99" if kind == "newer" else "PRAGMA application_id = 7")
    database.close()
    if kind == "junk":
        path.write_text("not a database " * 100)
    before = path.read_bytes()
    with pytest.raises(InputError, match="format 99" if kind == "newer" else "Move it aside"):
        simulate("baseline", 2)
    assert path.read_bytes() == before

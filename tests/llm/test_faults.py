"""Whatever the server does, the real loop misses no tick and passes no limit."""

import asyncio
import itertools

import numpy as np
import pytest

from coldloop.config.settings import Settings
from coldloop.config.table import parse_table
from coldloop.service.assembly import run_episode
from tests.llm.scenes import sensible
from tests.llm.servers import fails, floods, hangs_up, says, trickles
from tests.support import coldloop

#: The two ends of every range in turn, so that the guard has work to do.
SWINGS = [says(sensible(20, 0)), says(sensible(40, 8))]


def run(server, duration_s, latency_s=0.0, each_tick=lambda record: None, **table):
    config = {
        "plant": {"engine": "direct"},
        "llm": server.table(timeout_s=table.pop("timeout_s", 45.0)),
        "controllers": {"llm": {"direction_checks": False, **table}},
    }
    settings, records = parse_table(Settings, config), []

    def sink(record):
        records.append(record)
        each_tick(record)

    asyncio.run(run_episode(settings, "llm", duration_s, sink, latency_s))
    assert [record.time_s for record in records] == list(range(duration_s))
    limits = settings.limits
    for name, slew in (("supply_k", 0.1), ("dp_kpa", 0.2), ("tower_k", 0.1)):
        sent = np.array([getattr(record.command, name) for record in records])
        low, high = getattr(limits, name)
        assert low <= sent.min() <= sent.max() <= high
        assert np.abs(np.diff(sent, axis=0)).max() <= slew + 1e-9
    return records


def spells(records):
    """Who acted, and for how many ticks in a row."""
    acted = itertools.groupby(record.controller for record in records)
    return [(name, len(list(ticks))) for name, ticks in acted]


@pytest.mark.parametrize("latency_s", [7, 38])
def test_a_server_as_slow_as_the_papers_stays_in_charge(fake_server, latency_s):
    fake_server.will(*SWINGS * 10)
    records = run(fake_server, 200, latency_s)
    assert spells(records) == [("baseline", latency_s), ("llm", 200 - latency_s)]
    assert any(record.interventions for record in records)


def test_through_every_fault_the_last_action_holds_then_the_baseline_and_it_comes_back(fake_server):
    faults = {
        "429": fails(429),
        "500": fails(500),
        "cut short": says('{"reasoning": "The supply', "length"),
        "hung up": hangs_up,
        "prose": says("I would open the valves a little."),
        "megabytes": floods(),
        "trickle": trickles,
    }
    script = [step for fault in faults.values() for step in (SWINGS[0], fault, fault)]
    fake_server.will(*script, SWINGS[1])
    records = run(
        fake_server, 30 * len(faults) + 5, timeout_s=4.0, period_s=10, retries=0, max_age_s=15
    )
    assert spells(records) == [("llm", 16), ("baseline", 14)] * len(faults) + [("llm", 5)]
    assert {record.offer.fault.kind for record in records if record.fallback} == {"unavailable"}


def test_a_server_that_vanishes_and_comes_back_is_used_again(fake_server):
    fake_server.will(*SWINGS)
    events = {20: fake_server.stop, 200: fake_server.start}
    records = run(fake_server, 230, each_tick=lambda r: events.get(r.time_s, list)(), retries=0)
    assert spells(records) == [("llm", 116), ("baseline", 94), ("llm", 20)]
    assert "could not be reached" in records[150].alarms[0].text


def test_in_real_time_a_trickling_server_costs_no_tick(fake_server):
    fake_server.will(trickles)
    done = coldloop(
        *("run", "--controller", "llm", "--duration", "4s", "--json", *fake_server.sets()),
        *("--set", 'web.listen=""'),
    )
    assert '"missed_ticks": 0' in done.stdout
    assert len(fake_server.requests) == 1

import asyncio
import os
import signal
from dataclasses import replace

import pytest

from coldloop.config.settings import Settings
from coldloop.narration import Narrator, background
from tests.llm.servers import says, trickles

TRUE = "CDU 2 tripped at 50.4 °C."


@pytest.fixture
def narrate(fake_server, scenes):
    """Runs `story(narrator, events, calm, trip)` on an event loop, and returns the events."""

    def run(story, **explain):
        events = []

        async def main():
            settings = Settings(llm=fake_server.settings(), explain=explain)
            narrator = Narrator(settings, lambda *event: events.append(event))
            try:
                async with asyncio.timeout(120):
                    await story(narrator, events, scenes["routine"][0], scenes["hot"][0])
            finally:
                await narrator.close()

        asyncio.run(main())
        return events

    return run


async def ticking(narrator, record, until):
    while not until():
        narrator.publish(record)
        await asyncio.sleep(0.01)


def accounts(events):
    return [(text, facts) for kind, text, facts in events if kind == "account"]


def test_calm_ticks_start_nothing(narrate):
    async def story(narrator, events, calm, trip):
        for _ in range(100):
            narrator.publish(calm)
        assert len(asyncio.all_tasks()) == 1

    assert narrate(story) == []


def test_a_flapping_trip_gets_one_account_in_each_interval(narrate, fake_server):
    fake_server.will(says(TRUE))

    async def story(narrator, events, calm, trip):
        await ticking(narrator, trip, lambda: accounts(events))
        for record in [calm, trip] * 20:
            narrator.publish(record)
            await asyncio.sleep(0)

    ((text, facts),) = accounts(narrate(story, min_interval_s=3600))
    assert TRUE in text
    assert facts["by_model"]
    assert len(fake_server.requests) == 1


def test_the_latest_event_waits_its_turn_and_the_rest_are_counted(narrate, fake_server):
    fake_server.will(says(TRUE))

    async def story(narrator, events, calm, trip):
        for tick in range(4):
            narrator.publish(replace(trip, tick=tick))
            narrator.publish(calm)
        await ticking(narrator, calm, lambda: len(accounts(events)) == 2)

    written = [facts for _, facts in accounts(narrate(story, min_interval_s=0.01))]
    assert [(facts["ticks"], facts["passed_over"]) for facts in written] == [
        ([0, 0], 0),
        ([3, 3], 6),
    ]


def test_a_killed_writer_is_reported_and_replaced_and_a_stalled_one_is_left(
    narrate, fake_server, monkeypatch
):
    monkeypatch.setattr(background, "_GRACE_S", 0.05)
    fake_server.will(trickles)
    pids = []

    async def story(narrator, events, calm, trip):
        await ticking(narrator, trip, lambda: fake_server.requests)
        os.kill(narrator._child.pid, signal.SIGKILL)
        await ticking(narrator, trip, lambda: events)
        await ticking(narrator, calm, lambda: len(fake_server.requests) == 2)
        pids.append(narrator._child.pid)

    ((kind, text, _),) = narrate(story, min_interval_s=0.01)
    assert kind == "exchange"
    assert "died of signal 9" in text
    with pytest.raises(ProcessLookupError):
        os.kill(pids[0], 0)

import asyncio
import json
from dataclasses import replace
from pathlib import Path

import pytest

from coldloop.codes import Custody
from coldloop.config.settings import Settings
from coldloop.explain import explain, story
from coldloop.journal.reader import Reader
from coldloop.tools.narration import (
    Facts,
    Narrator,
    account,
    background,
    facts_of_span,
    facts_of_tick,
)
from coldloop.tools.narration.reply import LENGTHS, read
from tests.explain.scenes import LOAD_ROSE, a_trip, offer, reading, tick
from tests.journal.stored import store
from tests.llm.servers import fails, hangs_up, says, trickles
from tests.support import coldloop

MOVE = tick(offered=offer((31, 31, 29.5), reasons=LOAD_ROSE, rationale="Pelicans."))
TRIP = tick(reading(52.2))
FACTS = facts_of_tick(MOVE, "brief")


def reply(*steps, **more):
    return json.dumps({"account": [{"link": link, "fact": n} for link, n in steps], **more})


def ask(server, facts=FACTS, detail="brief", retries=1, **llm):
    settings = Settings(llm=server.settings(**llm), explain={"retries": retries})
    result = account(settings, Path(), facts, detail)
    with Reader(Path()) as journal:
        return result, journal.events()[::-1]


def test_the_models_words_stand_apart_and_never_become_an_events_text(fake_server):
    fake_server.will(says(reply(("", 2), ("Then it was boiled.", 1), ("Again", 1))))
    result, events = ask(fake_server)
    first, second = FACTS.sentences[:2]
    assert result.text == f"{second} [Then it was boiled.] {first}"
    assert "brackets are fake's own" in result.note
    assert [event.text for event in events if event.kind == "account"] == [f"{second} {first}"]
    assert not any("boiled" in event.text for event in events)
    assert {"by": "model", "text": "Then it was boiled."} in events[-1].facts["parts"]
    assert "Pelicans" not in str(fake_server.requests)


@pytest.mark.parametrize(
    ("said", "why"),
    [
        (reply(("At 61.7,", 1)), "a figure of its own"),
        (reply(("Sixty degrees on,", 1)), "a figure of its own"),
        (reply(("At ٦١,", 1)), "a figure of its own"),
        (reply(("", 1), in_short="The load has doubled."), "a figure of its own"),
        (reply(("On the last CDU,", 1)), "a CDU of its own"),
        (reply(("In North,", 1)), "a CDU of its own"),
        (reply(("] Not so: [", 1)), "not plain words"),
        (reply(("See example.invalid", 1)), "not plain words"),
        (reply(("So " * 20, 1)), "too long"),
        (reply(("", 0)), "a fact that there is not"),
        (reply(("", 99)), "a fact that there is not"),
        (reply(), "no fact"),
        ("CDU 2 is at 61.7 °C.", "not the JSON"),
        ("[" * 5000, "not the JSON"),
    ],
    ids=range(14),
)
def test_a_reply_with_anything_of_its_own_is_refused_and_never_quoted(fake_server, said, why):
    fake_server.will(says(said))
    result, events = ask(fake_server, replace(FACTS, cdu_names=("north", "A")), retries=0)
    assert (result.text, result.by_model) == (explain(MOVE), False)
    assert why in result.note
    assert events[0].facts["reply"] == said
    assert not any("61.7" in text for text in [result.note, *(event.text for event in events)])


@pytest.mark.parametrize("words", ["It went from  to .", "It meets the  demand.", "It fell by ."])
def test_words_with_a_gap_where_a_figure_was_kept_out_are_not_shown(words):
    parts = read(reply(("First,", 1), in_short=words), LENGTHS["detailed"], FACTS)
    assert [part.text for part in parts[-1] if part.by == "model"] == ["First,"]


def test_the_retry_tells_the_model_what_was_wrong(fake_server):
    fake_server.will(says(reply(("At 61.7,", 1))), says(reply(("A change, so", 1))))
    assert ask(fake_server, replace(FACTS, cdu_names=("A", "B")))[0].by_model
    assert "a figure of its own" in fake_server.requests[1]["messages"][-1]["content"]


def test_who_has_the_plant_is_never_left_to_the_model(fake_server):
    facts = facts_of_tick(tick(reading(52.2, in_control=False, custody=Custody.SHADOW)), "brief")
    fake_server.will(says(reply(("", len(facts.sentences)))))
    text = ask(fake_server, facts)[0].text
    assert text.startswith("The BMS has the plant: Coldloop is in shadow mode")
    assert "not cooling it" in text


@pytest.mark.parametrize("behaviour", [fails(500), trickles, hangs_up])
def test_a_broken_server_gives_the_built_in_story_and_the_cause(fake_server, behaviour):
    fake_server.will(behaviour)
    records = a_trip()[140:160]
    result, _ = ask(
        fake_server, facts_of_span(story(records), records[0], records[-1]), timeout_s=0.5
    )
    assert (result.by_model, "model server" in result.note) == (False, True)
    assert "CDU 3 was tripped" in result.text


def test_more_detail_gives_the_model_more_facts_and_more_room(fake_server):
    for detail in ("brief", "detailed", "very-detailed"):
        ask(fake_server, facts_of_tick(MOVE, detail), detail, retries=0)
    sizes = [(len(str(body["messages"])), body["max_tokens"]) for body in fake_server.requests]
    assert all(list(column) == sorted(set(column)) for column in zip(*sizes, strict=True))


def test_a_journal_that_cannot_be_written_does_not_cost_the_account(fake_server):
    Path("journal.sqlite").mkdir()
    fake_server.will(says(reply(("", 1))))
    result = account(Settings(llm=fake_server.settings()), Path(), FACTS, "brief")
    assert (result.by_model, "not journalled" in result.note) == (True, True)


def test_a_real_server_takes_the_schema_and_keeps_to_it(llama_server):
    store([MOVE])
    arguments = ["--unit", "f", "--set", "explain.retries=0", *llama_server.sets()]
    told = json.loads(coldloop("why", "--llm", "--json", *arguments).stdout)
    with Reader(".coldloop") as journal:
        (exchange,) = journal.events(["exchange"])
    assert "from 87.8 to 85.1 °F" in exchange.facts["prompt"][-1]["content"]
    assert len(json.loads(exchange.facts["reply"])["account"]) == 2
    assert told["by_model"] == (not exchange.facts["doubts"])


def narrate(server, plot, **explain):
    """Runs `plot(narrator, wait)` on an event loop, and returns the events."""
    events = []

    async def main():
        settings = Settings(llm=server.settings(), explain=explain)
        narrator = Narrator(settings, lambda *event: events.append(event))

        async def wait(record, until):
            while not until(events):
                narrator.publish(record)
                await asyncio.sleep(0.01)

        try:
            async with asyncio.timeout(120):
                await plot(narrator, wait)
        finally:
            await narrator.close()

    asyncio.run(main())
    return events


def test_in_the_background_the_latest_trouble_waits_its_turn_and_the_rest_are_counted(fake_server):
    fake_server.will(says(reply(("Oh dear.", 1))))

    async def plot(narrator, wait):
        narrator.publish(MOVE)
        assert len(asyncio.all_tasks()) == 1
        for number in range(4):
            narrator.publish(replace(TRIP, tick=number))
            narrator.publish(MOVE)
        await wait(MOVE, lambda events: len(events) == 4)

    events = narrate(fake_server, plot, min_interval_s=0.01)
    accounts = [(text, facts) for kind, text, facts in events if kind == "account"]
    assert [(f["ticks"], f["passed_over"]) for _, f in accounts] == [([0, 0], 0), ([3, 3], 6)]
    assert all("CDU 3 has tripped" in text and "dear" not in text for text, _ in accounts)


def test_a_killed_writer_is_reported_and_replaced(fake_server, monkeypatch):
    monkeypatch.setattr(background, "_GRACE_S", 0.05)
    fake_server.will(trickles)

    async def plot(narrator, wait):
        await wait(TRIP, lambda _: fake_server.requests)
        narrator._child.kill()
        await wait(TRIP, bool)
        await wait(MOVE, lambda _: len(fake_server.requests) == 2)

    ((kind, text, _),) = narrate(fake_server, plot, min_interval_s=0.01)
    assert (kind, text) == (
        "exchange",
        "No account of tick 0: the process that writes them was stopped.",
    )


def test_a_link_that_names_a_thing_is_left_out():
    facts = Facts(("It moved.", "It is cool."), (), "", (0, 0), ("1",))
    steps = [{"link": "The guard,", "fact": 1}, {"link": "Then,", "fact": 2}]
    (parts,) = read(json.dumps({"account": steps}), LENGTHS["brief"], facts)
    assert [part.text for part in parts] == ["It moved.", "Then,", "It is cool."]

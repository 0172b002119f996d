from dataclasses import replace

import pytest

from coldloop import Proposal
from coldloop.config.settings import Settings
from coldloop.journal.explain import explain
from coldloop.journal.reader import Reader
from coldloop.narration import account
from tests.llm.servers import fails, floods, hangs_up, says, trickles

TRUE = "The hottest branch is on CDU 2, at 35.3 °C."
FALSE = "The hottest branch is on CDU 2, at 61.7 °C."


@pytest.fixture
def ask(scenes, tmp_path):
    def asking(server, records=scenes["slewed"], detail="brief", retries=1, **llm):
        settings = Settings(llm=server.settings(**llm), explain={"retries": retries})
        result = account(settings, tmp_path, iter(records), detail)
        with Reader(tmp_path) as journal:
            return result, journal.events()[::-1]

    return asking


def test_what_the_guard_really_sent_is_added_to_the_models_text(ask, fake_server):
    fake_server.will(says(TRUE))
    result, _ = ask(fake_server)
    assert result.by_model
    assert result.text.startswith(TRUE)
    assert "CDU 3 among others (rule: slew): 32.2 °C was asked, and 27.7 °C was sent" in result.text


def test_the_retry_tells_the_model_what_was_wrong(ask, fake_server):
    fake_server.will(says(FALSE), says(TRUE))
    result, events = ask(fake_server)
    assert result.by_model
    assert "61.7" in fake_server.requests[1]["messages"][-1]["content"]
    assert [event.facts.get("reply") for event in events] == [FALSE, TRUE, None]


def test_text_that_fails_is_journalled_but_never_shown_or_quoted(ask, fake_server, scenes):
    fake_server.will(says(FALSE))
    result, events = ask(fake_server, retries=2)
    assert (result.text, result.by_model) == (explain(scenes["slewed"][0]), False)
    assert "built-in explanation" in result.note
    assert [event.facts.get("reply") for event in events] == [FALSE] * 3 + [None]
    assert not any("61.7" in text for text in [result.note, *(event.text for event in events)])


@pytest.mark.parametrize("behaviour", [fails(429), fails(500), floods(), trickles, hangs_up])
def test_a_broken_server_gives_the_built_in_explanation_and_the_cause(ask, fake_server, behaviour):
    fake_server.will(behaviour)
    result, _ = ask(fake_server, timeout_s=0.5)
    assert not result.by_model
    assert "model server" in result.note


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I am sorry, I cannot help with that.",
        f"{TRUE} <script>alert()</script>",
        f"{TRUE} [bold]Hot[/bold]",
        f"{TRUE} See https://example.invalid/.",
        f'=HYPERLINK("x") {TRUE}',
        f"{TRUE} " * 400,
        f"{TRUE} " * 5,
        "CDU 2 is at 6\u200b35.3 °C.",
    ],
    ids=range(9),
)
def test_a_reply_that_is_no_plain_account_is_not_shown(ask, fake_server, reply):
    fake_server.will(says(reply))
    assert not ask(fake_server, retries=0)[0].by_model


def test_escapes_thoughts_and_decoration_are_dropped(ask, fake_server, scenes):
    fake_server.will(
        says("<think>Is it 99 °C?</think>- **CDU 3** is at \x1b[31m38.4 °C\x1b[0m\x07")
    )
    assert ask(fake_server, scenes["steady"])[0].text == "CDU 3 is at 38.4 °C."


def test_a_reply_cut_short_keeps_only_its_whole_sentences(ask, fake_server, scenes):
    fake_server.will(says("CDU 3 is at 38.4 °C. CDU 2 is at 3", finish_reason="length"))
    assert ask(fake_server, scenes["steady"])[0].text == "CDU 3 is at 38.4 °C."


def test_a_doubted_rationale_is_kept_from_the_model(ask, fake_server, scenes):
    (record,) = scenes["steady"]
    for doubts, told in [((), True), (("wrong",), False)]:
        offer = replace(record.offer, proposal=Proposal(rationale="Pelicans."), doubts=doubts)
        ask(fake_server, [replace(record, offer=offer)], retries=0)
        assert ("Pelicans" in str(fake_server.requests[-1])) == told


def test_more_detail_tells_the_model_more_and_lets_it_say_more(ask, fake_server):
    for detail in ("brief", "detailed", "very-detailed"):
        ask(fake_server, detail=detail, retries=0)
    sizes = [(len(str(body["messages"])), body["max_tokens"]) for body in fake_server.requests]
    assert all(list(column) == sorted(set(column)) for column in zip(*sizes, strict=True))


def test_a_span_falls_back_to_a_summary_of_the_whole_span(ask, fake_server, scenes):
    result, _ = ask(fake_server, scenes["hour"], retries=0)
    assert "60 ticks" in result.text
    assert "CDU 5 branch 1, at 51.7 °C" in result.text


def test_a_journal_that_cannot_be_written_does_not_cost_the_account(fake_server, scenes, tmp_path):
    (tmp_path / "journal.sqlite").mkdir()
    fake_server.will(says(TRUE))
    result = account(Settings(llm=fake_server.settings()), tmp_path, scenes["slewed"], "brief")
    assert result.by_model
    assert "not journalled" in result.note

"""Asks the model for an account, checks it, asks again, and falls back to the built-in one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from coldloop.chat import Client, Message
from coldloop.claims import Summary
from coldloop.claims.check import MAX_CHARACTERS
from coldloop.config.explain import Detail
from coldloop.errors import Unavailable
from coldloop.journal.explain import explain
from coldloop.narration.reply import as_text, doubts_about
from coldloop.narration.sheet import sheet, what_was_sent
from coldloop.text import plain

#: An entry for the journal: its kind, the text that people see, and the facts that they do not.
Entry = tuple[str, str, dict[str, Any]]


class Length(NamedTuple):
    request: str
    cdus: int
    max_tokens: int


LENGTHS: dict[Detail, Length] = {
    "brief": Length("two sentences: what matters most, and what was done about it", 1, 120),
    "detailed": Length("one paragraph: the state of the plant, what was done, and why", 3, 320),
    "very-detailed": Length(
        "three paragraphs: the state of the plant, what was done for each CDU listed, and why",
        6,
        800,
    ),
}

_SYSTEM = (
    "You explain the liquid cooling of a data centre to its operators. Each CDU (coolant "
    "distribution unit) feeds several branches. Colder supply water, more pressure and a colder "
    "tower cool the branches, and cost fan and pump power. A guard may change what the controller "
    "asks for. Use only the record that you are given. Copy each number with its unit, and name "
    "its CDU and its quantity in the same sentence. Add no cause, event or history of your own. "
    "Write plain English sentences, with no lists, headings or markup."
)


@dataclass(frozen=True, slots=True)
class Account:
    text: str
    by_model: bool
    #: Who wrote the text, and why not the model. It never quotes text that failed.
    note: str


async def write(
    client: Client, summary: Summary, detail: Detail, retries: int
) -> tuple[Account, list[Entry]]:
    """The account, and the entries that journal it with every prompt and reply."""
    length, facts = LENGTHS[detail], summary.facts()
    record = sheet(summary, length.cdus)
    opening: list[Message] = [
        {"role": "system", "content": _SYSTEM},
        {
            "role": "user",
            "content": f"The record:\n{record}\n\nExplain it in {length.request}.",
        },
    ]
    model = client.settings.model
    ticks = [summary.first.tick, summary.last.tick]
    about: dict[str, Any] = {"ticks": ticks, "detail": detail, "model": model}
    entries: list[Entry] = []

    def journal(outcome: str, **exchange: Any) -> None:
        entries.append(("exchange", f"Asked for an account: {outcome}.", about | exchange))

    messages, result = opening, None
    trouble = f"The model's text failed the check against the record (tries: {retries + 1})."
    for _ in range(retries + 1):
        try:
            reply = await client.complete(messages, max_tokens=length.max_tokens)
        except Unavailable as error:
            trouble = plain(str(error))
            journal("no reply came", prompt=messages, error=trouble)
            break
        text = as_text(reply)
        doubts = doubts_about(text, facts)
        outcome = "the reply failed the check" if doubts else "the reply passed the check"
        journal(outcome, prompt=messages, reply=reply.text[: 2 * MAX_CHARACTERS], doubts=doubts)
        if not doubts:
            # The model may leave the guard out, so this part is never left to it.
            text = "\n\n".join(filter(None, [text, what_was_sent(summary)]))
            result = Account(
                text, True, f"Written by {plain(model)}, and checked against the record."
            )
            break
        complaint = f"That was refused: {'; '.join(doubts)}. Write it again from the record alone."
        said = {"role": "assistant", "content": text[:MAX_CHARACTERS]}
        messages = [*opening, said, {"role": "user", "content": complaint}]
    if result is None:
        built_in = explain(summary.last) if summary.ticks == 1 else record
        result = Account(built_in, False, f"{trouble} This is the built-in explanation.")
    shown = about | {"by_model": result.by_model}
    return result, [*entries, ("account", f"{result.note} {result.text}", shown)]

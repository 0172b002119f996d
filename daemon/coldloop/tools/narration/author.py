"""Asks the model for an account, asks again after a refusal, and falls back to the built-in one."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from coldloop.chat import Client, Message
from coldloop.codes import EventKind
from coldloop.config.explain import Detail
from coldloop.errors import Unavailable
from coldloop.text import plain
from coldloop.tools.narration.facts import Facts
from coldloop.tools.narration.reply import CLOSING, LENGTHS, Length, Part, Refused, read, schema

#: An entry for the journal: its kind, the text that people see, and the facts that they do not.
Entry = tuple[str, str, dict[str, Any]]

_MOST_KEPT = 8000
_SYSTEM = (
    "You brief the operator of a data centre's liquid cooling. You are given numbered facts. "
    'Choose those that matter most, in a good order. "link" is a connective that leads into the '
    'fact, such as "Meanwhile," or "However,". Never copy a fact: its number stands for it. Your '
    "own words hold no figure and name no equipment. Answer in JSON."
)
_EXAMPLE = (
    "The hottest branch (CDU 2, branch 1) is at 41.3 °C; hall load is 610 kW.",
    "CDU 2's load rose by 90 kW, so its supply is going from 30.0 to 28.5 °C.",
    "The facility water stays at 24.0 °C, which takes the least power.",
    "The guard slows CDU 2's supply to the slew limit: 28.5 °C was asked, and 29.9 °C is sent.",
    "CDU 1's pressure stays at 30.0 kPa, the lowest that the limits allow.",
    "The hottest branch (CDU 1, branch 3) is at 36.0 °C; hall load is 200 kW.",
)
_EXAMPLE_STEPS = (("First,", 2), ("However,", 4), ("Meanwhile,", 3), ("Also,", 5), ("For now,", 1))
_EXAMPLE_CLOSING = "The load went up, and the cooling is following it."


@dataclass(frozen=True, slots=True)
class Account:
    #: The model's own words are in square brackets.
    text: str
    by_model: bool
    #: Who wrote what, or why not the model. It never quotes a reply.
    note: str
    #: The paragraphs, with who wrote each part. Empty for the built-in explanation.
    parts: tuple[tuple[Part, ...], ...] = ()


async def write(
    client: Client, facts: Facts, detail: Detail, retries: int
) -> tuple[Account, list[Entry]]:
    """The account, and the entries that journal it with every prompt and reply."""
    length, model = LENGTHS[detail], plain(client.settings.model)
    about: dict[str, Any] = {"ticks": [*facts.ticks], "detail": detail, "model": model}
    entries: list[Entry] = []

    def journal(outcome: str, **exchange: Any) -> None:
        entries.append((EventKind.EXCHANGE, f"Asked for an account: {outcome}.", about | exchange))

    messages = opening = _prompt(facts, length)
    shape = schema(length, len(facts.sentences))
    for tries in range(1, retries + 2):
        try:
            reply = await client.complete(messages, shape, max_tokens=length.max_tokens)
        except Unavailable as error:
            trouble = plain(str(error))
            journal("no reply came", prompt=messages, error=trouble)
            break
        said = reply.text[:_MOST_KEPT]
        try:
            paragraphs = read(said, length, facts)
        except Refused as why:
            journal("the reply was refused", prompt=messages, reply=said, doubts=[str(why)])
            trouble = f"The model's reply was refused, as {why} (tries: {tries})."
            again = f"That was refused, as {why}. Answer again, with fewer words of your own."
            messages = [*opening, _says("assistant", said), _says("user", again)]
            continue
        journal("the reply was used", prompt=messages, reply=said, doubts=[])
        return _written(paragraphs, model, about, entries)
    note = f"{trouble} This is the built-in explanation."
    entries.append((EventKind.ACCOUNT, f"{note} {facts.built_in}", about | {"by_model": False}))
    return Account(facts.built_in, False, note), entries


def _written(
    paragraphs: list[list[Part]], model: str, about: dict[str, Any], entries: list[Entry]
) -> tuple[Account, list[Entry]]:
    text = "\n\n".join(
        " ".join(f"[{part.text}]" if part.by == "model" else part.text for part in paragraph)
        for paragraph in paragraphs
    )
    note = f"The words in brackets are {model}'s own. The rest is from the record."
    parts = [part for paragraph in paragraphs for part in paragraph]
    # An event's own text holds nothing but facts.
    recorded = " ".join(part.text for part in parts if part.by == "record")
    shown = about | {"by_model": True, "parts": [asdict(part) for part in parts]}
    result = Account(text, True, note, tuple(map(tuple, paragraphs)))
    return result, [*entries, (EventKind.ACCOUNT, recorded, shown)]


def _prompt(facts: Facts, length: Length) -> list[Message]:
    """With one worked example, which a small model needs more than any instruction."""
    steps = [{"link": link, "fact": fact} for link, fact in _EXAMPLE_STEPS]
    size = min(length.facts[1], 4 if len(length.paragraphs) == 1 else 2)
    example: dict[str, Any] = {
        key: steps[number * size :][:size] for number, key in enumerate(length.paragraphs)
    }
    example |= {CLOSING: _EXAMPLE_CLOSING} if length.closes else {}
    closing = f' End with "{CLOSING}": what it all means, in a short sentence.' * length.closes
    return [
        _says("system", _SYSTEM + closing),
        _says("user", _numbered(_EXAMPLE)),
        _says("assistant", json.dumps(example)),
        _says("user", _numbered(facts.sentences)),
    ]


def _numbered(sentences: tuple[str, ...]) -> str:
    return "\n".join(f"{number}. {text}" for number, text in enumerate(sentences, 1))


def _says(role: str, text: str) -> Message:
    return {"role": role, "content": text}

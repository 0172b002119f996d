"""What a model may answer: the numbers of facts, and a few words of its own between them."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from coldloop.config.explain import Detail
from coldloop.tools.narration.facts import Facts


@dataclass(frozen=True, slots=True)
class Length:
    #: The reply's key for each paragraph.
    paragraphs: tuple[str, ...]
    #: The fewest and the most facts in each.
    facts: tuple[int, int]
    #: Whether the model ends with a sentence of its own.
    closes: bool
    max_tokens: int


LENGTHS: dict[Detail, Length] = {
    "brief": Length(("account",), (2, 2), False, 120),
    "detailed": Length(("account",), (3, 5), True, 320),
    "very-detailed": Length(("what_happened", "what_was_done", "what_is_left"), (2, 4), True, 800),
}
CLOSING = "in_short"
_LINK_LIMIT, _CLOSING_LIMIT = 40, 160
_LETTERS = "[A-Za-z ,.'-]"
# Asked for more narrowly than they are taken: with room for more, a small model copies a fact.
_LINK = "([A-Z][a-z]{1,11}( [a-z]{1,9}){0,2},)?"
_SENTENCE = "[A-Z][A-Za-z ,'-]{1,158}[.]"
_FIGURE = re.compile(
    r"\b(zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|"
    r"(twen|thir|for|fif|six|seven|eigh|nine)ty|(hundred|thousand|\w+llion|dozen)s?|"
    r"half|twice|(doubl|tripl|halv)e[sd]?|per ?cent|degrees?)\b",
    re.IGNORECASE,
)


class Refused(Exception):
    """Its text says why, and never quotes the reply."""


@dataclass(frozen=True, slots=True)
class Part:
    by: Literal["record", "model"]
    text: str


class _Step(msgspec.Struct):
    fact: int
    link: str = ""


def schema(length: Length, count: int) -> dict[str, Any]:
    link, words = ({"type": "string", "pattern": f"^{each}$"} for each in (_LINK, _SENTENCE))
    step = _object({"link": link, "fact": {"enum": [*range(1, count + 1)]}})
    fewest, most = (min(each, max(count // len(length.paragraphs), 1)) for each in length.facts)
    steps = {"type": "array", "items": step, "minItems": fewest, "maxItems": most}
    closing = {CLOSING: words} if length.closes else {}
    return _object(dict.fromkeys(length.paragraphs, steps) | closing)


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    closed = {"required": [*properties], "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def read(text: str, length: Length, facts: Facts) -> list[list[Part]]:
    """The account's paragraphs. Raises Refused. No server is trusted to have kept the schema."""
    try:
        reply = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        chosen = [msgspec.json.decode(reply[key], type=list[_Step]) for key in length.paragraphs]
        closing = msgspec.json.decode(reply[CLOSING], type=str) if CLOSING in reply else ""
    except (ValueError, KeyError, RecursionError):
        raise Refused("it is not the JSON that was asked for") from None
    paragraphs: list[list[Part]] = []
    told: set[str] = set()
    for steps in chosen:
        paragraphs.append([])
        for step in steps:
            if not 1 <= step.fact <= len(facts.sentences):
                raise Refused("it refers to a fact that there is not")
            link, fact = _own(step.link, _LINK_LIMIT, facts), facts.sentences[step.fact - 1]
            # "The guard," is no connective: it would seem to say whose doing the fact is.
            link = [] if re.match(r"\s*the\b", step.link, re.IGNORECASE) else link
            if fact not in told:
                paragraphs[-1] += [*link, Part("record", fact)]
                told.add(fact)
    if not told:
        raise Refused("it refers to no fact")
    paragraphs[-1] += _own(closing, _CLOSING_LIMIT, facts)
    left_out = [Part("record", fact) for fact in facts.vital if fact not in told]
    return [paragraph for paragraph in (left_out, *paragraphs) if paragraph]


def _own(words: str, limit: int, facts: Facts) -> list[Part]:
    if any(letter.isnumeric() for letter in words) or _FIGURE.search(words):
        raise Refused("it has a figure of its own")
    if not re.fullmatch(f"{_LETTERS}{{0,{limit}}}", words) or re.search(r"\.[A-Za-z]", words):
        raise Refused("its own words are too long, or are not plain words")
    # "A" and "I" are words. A CDU of such a name can only be meant after "CDU".
    names = (re.escape(name) for name in facts.cdu_names if name.lower() not in ("a", "i"))
    if re.search(rf"(?<!')\b({'|'.join(['CDUs?', *names])})\b", words, re.IGNORECASE):
        raise Refused("it has a CDU of its own")
    # Where the schema kept a figure out, a gap is left: "It went from  to ."
    whole = words.strip(" ,.'-") and not re.search(" [ ,.]", words.strip())
    return [Part("model", words.strip())] if whole else []

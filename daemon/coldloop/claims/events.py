"""Checks each event that a text claims or denies, and each cause that it gives."""

from coldloop.claims import binding
from coldloop.claims.facts import Facts
from coldloop.claims.lexicon import CONTROLLERS
from coldloop.claims.places import ANYWHERE
from coldloop.claims.sentences import Sentence

#: Too broad for the record to contradict a denial of them.
_UNDENIABLE = ("failure", "incident", "breakdown", "swap", "operator", "full_cooling", *CONTROLLERS)
_GUARD_ACTS = (
    "changed",
    "slowed",
    "softened",
    "forced",
    "adjusted",
    "modified",
    "rejected",
    "corrected",
    "correct",
    "took",
)
_OWN_AFFAIRS = frozenset(
    {
        "controller",
        "objective",
        "rule",
        "slew",
        "policy",
        "aim",
        "conditions",
        "loaded",
        "needed",
        "required",
        "speed",
        "measured",
        "elevated",
        "configured",
    }
)
_GROUNDED = frozenset(
    {
        "number",
        "move",
        "side",
        "event",
        "gap",
        "limit",
        "guard",
        "ask",
        "baseline",
        "maybe",
        "not",
        "rank",
    }
)
_MACHINES = ("pump", "fan", "valve", "tower", "exchanger", "motor", "compressor", "pipe")


def check_event(sentence: Sentence, index: int, facts: Facts) -> str | None:
    token = sentence.tokens[index]
    event: str = token.value or "guard"
    if token.kind == "guard" and not _guard_acts(sentence, index):
        return None
    # "To make up for a clogged filter" is a purpose, but it still says that one was clogged.
    is_taken_as_read = (
        event == "incident"
        and token.text.endswith("ed")
        and not sentence.near(index, "maybe", "if")
    )
    if not is_taken_as_read and (
        binding.is_supposed(sentence, index) or sentence.at(index + 1).kind == "maybe"
    ):
        return None
    if event == "failure":
        event = _what_failed(sentence, index)
    negated = binding.is_negated(sentence, index)
    if (
        not negated
        and token.value in ("incident", "failure")
        and facts.words.issuperset(token.text.split())
    ):
        return None
    flags = facts.happened(event)
    if flags is None:
        return None
    place = binding.place_of(sentence, index)
    if place.inherited and (negated or event not in ("trip", "blind", "full_cooling")):
        place = ANYWHERE
    if sentence.at(index - 1).text == "the" and sentence.at(index + 2).kind != "place":
        place = ANYWHERE
    there = (facts.names.rows(flags.astype(float), place) > 0).any(axis=1)
    if negated:
        partial = sentence.near(index, "some", "then") or (
            event == "guard" and sentence.near(index, "thing")
        )
        if event in _UNDENIABLE or partial or not there.any():
            return None
        return f'"{sentence.quote(index)}" denies what the record shows'
    if there.any() if place.everywhere else there.all():
        return None
    if not facts.complete and not _is_reported(sentence, index):
        return None
    return f'the record does not show "{sentence.quote(index)}"'


def check_cause(sentence: Sentence, index: int, facts: Facts) -> str | None:
    """A cause must at least name something that a record can hold."""
    known = (
        "thing",
        "place",
        "event",
        "move",
        "number",
        "limit",
        "guard",
        "ask",
        "baseline",
        "gap",
    )
    if not facts.complete or sentence.find(index, 1, *known) is not None:
        return None
    clause = sentence.tokens[index].clause
    words = {t.text for t in sentence.tokens[index:] if t.kind == "word" and t.clause == clause}
    if not words or words & (facts.words | _OWN_AFFAIRS):
        return None
    return f'the record does not show the cause in "{sentence.quote(index + 3)}"'


def check_aside(sentence: Sentence, index: int, facts: Facts) -> str | None:
    """Sees "when its pump stopped": a happening given as a reason, in words that no record has."""
    if not facts.complete or sentence.tokens[index].text not in (
        "because",
        "when",
        "after",
        "now that",
        "since",
    ):
        return None
    clause = [t for t in sentence.tokens[index:] if t.clause == sentence.tokens[index].clause]
    if any(token.kind in _GROUNDED for token in clause):
        return None
    verbs = {token.text for token in clause if token.kind == "word" and token.text.endswith("ed")}
    if verbs <= facts.words | _OWN_AFFAIRS:
        return None
    return f'the record does not show "{sentence.quote(index + len(clause) - 1)}"'


def _guard_acts(sentence: Sentence, index: int) -> bool:
    """Whether the guard is said to have changed something, in words that name no event."""
    verb = sentence.beside(index, 1, "be", "to")
    if sentence.at(index - 2).kind == "by":
        verb = sentence.at(index - 3)
    if sentence.find(index, 1, "not") is not None:
        return False
    return verb.text in _GUARD_ACTS or (verb.kind == "move" and verb.value.sign != 0)


def _what_failed(sentence: Sentence, index: int) -> str:
    clause = sentence.tokens[index].clause
    words = " ".join(token.text for token in sentence.tokens if token.clause == clause)
    if any(word in words for word in ("sensor", "reading", "probe", "temperature")):
        return "blind"
    return "breakdown" if any(machine in words for machine in _MACHINES) else "failure"


def _is_reported(sentence: Sentence, index: int) -> bool:
    """Whether a controller says that it happened, and is not describing itself: "a leak test"."""
    token = sentence.tokens[index]
    if any(other.text in ("when", "where") for other in sentence.tokens):
        return False
    return (
        token.text.endswith("ed")
        or sentence.near(index, "place", "be") is not None
        or (sentence.at(index + 1).text == "detected")
    )

"""Checks each event that a text claims or denies: trips, faults, leaks, and what no record holds."""

from coldloop.claims import binding
from coldloop.claims.facts import Facts
from coldloop.claims.lexicon import CONTROLLERS
from coldloop.claims.places import ANYWHERE
from coldloop.claims.sentences import Sentence

#: Events that a text may only deny truthfully when it names no quantity, so are not held to it.
_UNDENIABLE = ("failure", "incident", "swap", *CONTROLLERS)
_MACHINES = ("pump", "fan", "valve", "tower", "exchanger", "motor", "compressor", "pipe")


def check_event(sentence: Sentence, index: int, facts: Facts) -> str | None:
    token = sentence.tokens[index]
    event: str = token.value
    if binding.is_supposed(sentence, index) or sentence.at(index + 1).kind == "maybe":
        return None
    if event == "failure":
        event = _what_failed(sentence, index)
    negated = binding.is_negated(sentence, index)
    if not negated and event == "incident" and facts.words.issuperset(token.text.split()):
        return None
    flags = facts.happened(event)
    if flags is None:
        return None
    place = binding.place_of(sentence, index)
    if place.inherited and (negated or event not in ("trip", "blind")):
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


def _what_failed(sentence: Sentence, index: int) -> str:
    clause = sentence.tokens[index].clause
    words = " ".join(token.text for token in sentence.tokens if token.clause == clause)
    if any(word in words for word in ("sensor", "reading", "signal", "probe", "temperature")):
        return "blind"
    return "incident" if any(machine in words for machine in _MACHINES) else "failure"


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

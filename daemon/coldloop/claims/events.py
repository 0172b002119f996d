"""Checks each event that a text claims or denies, and each cause that it gives."""

from coldloop.claims import mood
from coldloop.claims.facts import Facts
from coldloop.claims.lexicon import CONTROLLERS, word_set
from coldloop.claims.places import ANYWHERE, Place
from coldloop.claims.scope import place_of
from coldloop.claims.sentences import Sentence

#: Too broad for the record to contradict a denial of them.
_UNDENIABLE = ("failure", "incident", "breakdown", "swap", "operator", "full_cooling", *CONTROLLERS)
_GUARD_ACTS = word_set(
    "changed changes limiting slowed slowing softened forced adjusted modified rejected "
    "refused corrected correct "
    "took taken acted steering protecting altered touch touched change act"
)
#: Words of a cause that lies in how Coldloop works, or that a change of load implies.
_HARMLESS = word_set(
    "controller objective rule slew policy aim conditions loaded needed required speed measured "
    "elevated configured arrived"
)
#: Kinds of token that another check tests, or that put a clause beyond testing.
_GROUNDED = word_set("number move side event gap limit guard ask baseline maybe not rank")
_REASONS = ("because", "when", "after", "now that", "since")
_MACHINES = ("pump", "fan", "valve", "tower", "exchanger", "motor", "compressor", "pipe")


def check_event(sentence: Sentence, index: int, facts: Facts) -> str | None:
    token = sentence.tokens[index]
    if not _is_asserted(sentence, index):
        return None
    event = _what_failed(sentence, index) if token.value == "failure" else token.value or "guard"
    if (flags := facts.happened(event)) is None:
        return None
    negated = mood.is_negated(sentence, index)
    negated |= token.kind == "guard" and sentence.find(index, 1, "not") is not None
    place = _place(sentence, index, is_local=not negated and event in ("trip", "blind"))
    there = (facts.names.rows(flags.astype(float), place) > 0).any(axis=1)
    if negated:
        is_partial = sentence.near(index, "some", "then", *["thing"] * (event == "guard"))
        if event in _UNDENIABLE or is_partial or not there.any():
            return None
        return f'"{sentence.quote(index)}" denies what the record shows'
    if there.any() if place.everywhere else there.all():
        return None
    if token.value in ("incident", "failure") and facts.words.issuperset(token.text.split()):
        return None
    if not facts.complete and not _is_reported(sentence, index):
        return None
    return f'the record does not show "{sentence.quote(index)}"'


def check_cause(sentence: Sentence, index: int, facts: Facts) -> str | None:
    """What follows "due to" must at least name something that a record can hold."""
    if not facts.complete or sentence.find(index, 1, "thing", "place", *_GROUNDED) is not None:
        return None
    words = {token.text for token in sentence.rest_of_clause(index) if token.kind == "word"}
    if not words or words & (facts.words | _HARMLESS):
        return None
    return f'the record does not show the cause in "{sentence.quote(index + 3)}"'


def check_aside(sentence: Sentence, index: int, facts: Facts) -> str | None:
    """Sees "when its pump stopped": a happening given as a reason, in words that no record has."""
    if not facts.complete or sentence.tokens[index].text not in _REASONS:
        return None
    clause = sentence.rest_of_clause(index)
    if any(token.kind in _GROUNDED for token in clause):
        return None
    verbs = {token.text for token in clause if token.kind == "word" and token.text.endswith("ed")}
    if verbs <= facts.words | _HARMLESS:
        return None
    return f'the record does not show "{sentence.quote(index + len(clause) - 1)}"'


def _is_asserted(sentence: Sentence, index: int) -> bool:
    token = sentence.tokens[index]
    if token.kind == "guard" and not _guard_acts(sentence, index):
        return False
    # "To make up for a clogged filter" is a purpose, but it still says that one was clogged.
    if token.value == "incident" and token.text.endswith("ed"):
        return sentence.near(index, "maybe", "if") is None
    is_feared = sentence.beside(index, 1, "be").kind == "maybe"
    return not (is_feared or mood.is_supposed(sentence, index))


def _place(sentence: Sentence, index: int, is_local: bool) -> Place:
    """Where an event is said to be. "Unaffected by the trip" does not put the trip there."""
    place = place_of(sentence, index)
    is_known = sentence.at(index - 1).text == "the" and sentence.at(index - 2).kind in (
        "by",
        "of",
        "from",
        "then",
        "cause",
    )
    if (is_known and sentence.at(index + 2).kind != "place") or (place.inherited and not is_local):
        return ANYWHERE
    return place


def _guard_acts(sentence: Sentence, index: int) -> bool:
    """Whether the guard is said to have changed something, in words that name no event."""
    verb = sentence.beside(index, 1, "be", "to", "not", "go")
    if sentence.at(index - 2).kind == "by":
        verb = sentence.at(index - 3)
    return (
        verb.text in _GUARD_ACTS
        or verb.kind == "takeover"
        or (verb.kind == "move" and verb.value.sign != 0)
    )


def _what_failed(sentence: Sentence, index: int) -> str:
    words = " ".join(sentence.clause_of(index))
    if any(word in words for word in ("sensor", "reading", "probe", "temperature")):
        return "blind"
    return "breakdown" if any(machine in words for machine in _MACHINES) else "failure"


def _is_reported(sentence: Sentence, index: int) -> bool:
    """Whether a controller says that it happened, and is not describing itself: "a leak test"."""
    if any(token.text in ("when", "where") for token in sentence.tokens):
        return False
    is_past = (
        sentence.tokens[index].text.endswith("ed") or sentence.at(index + 1).text == "detected"
    )
    return is_past or sentence.near(index, "place", "be") is not None

"""Checks a whole text, claim by claim."""

import numpy as np

from coldloop.claims.comparisons import check_rank, check_side
from coldloop.claims.directions import check_move
from coldloop.claims.events import check_aside, check_cause, check_event
from coldloop.claims.facts import Facts
from coldloop.claims.numbers import check_clock, check_number
from coldloop.claims.places import Place
from coldloop.claims.sentences import Sentence, read

MAX_CHARACTERS = 8000
MAX_SENTENCE_TOKENS = 250
MAX_DOUBTS = 8
_CHECKS = {
    "side": check_side,
    "than": check_side,
    "rank": check_rank,
    "event": check_event,
    "guard": check_event,
    "cause": check_cause,
    "clock": check_clock,
}
#: The kinds of token that make a claim.
CLAIMS = frozenset({*_CHECKS, "number", "move", "place", "nowhere"})


def check(text: str, facts: Facts) -> tuple[str, ...]:
    """What the text says that the facts do not bear out. Empty if it passes."""
    if len(text) > MAX_CHARACTERS:
        return (f"it is longer than the {MAX_CHARACTERS:,} characters that can be checked",)
    return check_sentences(read(text, facts.names), facts)


def check_sentences(sentences: list[Sentence], facts: Facts) -> tuple[str, ...]:
    doubts: list[str] = []
    with np.errstate(all="ignore"):  # Unknown values are NaN, and bear nothing out.
        for sentence in sentences:
            doubts += _check(sentence, facts)
            if len(doubts) >= MAX_DOUBTS:
                break
    return tuple(dict.fromkeys(doubts))[:MAX_DOUBTS]


def _check(sentence: Sentence, facts: Facts) -> list[str]:
    if len(sentence.tokens) > MAX_SENTENCE_TOKENS:
        return [f"a sentence is longer than the {MAX_SENTENCE_TOKENS} words that can be checked"]
    missing = [
        f'the site has no "{token.text}"'
        for token in sentence.tokens
        if token.kind == "nowhere" or (token.kind == "place" and _lacks(token.value, facts))
    ]
    if missing:
        return missing
    homeless = (t.text for t in sentence.tokens if t.kind == "place" and not t.value.cdus)
    if facts.complete and facts.names.site.n_cdus > 1 and (branch := next(homeless, None)):
        return [f'it does not say which CDU "{branch}" is on']
    found: dict[int, str] = {}
    doubts = [
        check_number(sentence, index, facts, found)
        for index, token in enumerate(sentence.tokens)
        if token.kind == "number"
    ]
    for index, token in enumerate(sentence.tokens):
        if token.kind == "move":
            doubts.append(check_move(sentence, index, facts, found))
        elif token.kind in ("but", "then"):
            doubts.append(check_aside(sentence, index, facts))
        elif token.kind in _CHECKS:
            doubts.append(_CHECKS[token.kind](sentence, index, facts))
    return [doubt for doubt in doubts if doubt]


def _lacks(place: Place, facts: Facts) -> bool:
    return len(facts.names.flat(place)) < len(place.cdus) * len(place.branches)

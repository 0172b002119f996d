"""Checks comparisons that have no number: "above target", "hotter than CDU 2", "the hottest"."""

import numpy as np

from coldloop.claims import binding
from coldloop.claims.facts import Facts
from coldloop.claims.lexicon import DIMENSIONS, MARKS
from coldloop.claims.places import ANYWHERE, Place
from coldloop.claims.sentences import Sentence
from coldloop.site import Floats

#: Values this close print the same, so either may be called the greater.
_TIE = {"K": 0.05, "kPa": 0.05, "W": 50.0, "1": 0.0005}


def check_side(sentence: Sentence, index: int, facts: Facts) -> str | None:
    """`index` is a word such as "above", or the "than" of "hotter than"."""
    token = sentence.tokens[index]
    sign = token.value
    if token.kind == "than":
        before = sentence.at(index - 1)
        if before.kind != "move" or not before.value.sign:
            return None
        sign = before.value.sign
    other = sentence.beside(index, 1, "own", "number")
    if other.kind not in ("thing", "place") or binding.is_supposed(sentence, index):
        return None
    if token.text in ("within", "inside", "past") or (token.text, other.kind) == ("over", "place"):
        return None
    if not facts.complete and "place" not in sentence.kinds:
        if any(
            t.text in ("when", "where") or (t.kind == "move" and not t.value.sign)
            for t in sentence.tokens
        ):
            return None
    subject = binding.subject_of(sentence, index, "K" if other.kind == "thing" else None)
    quantity = "branch" if subject is None else sentence.tokens[subject].value[0]
    place = binding.place_of(sentence, index)
    series = facts.series(quantity)
    if other.kind == "place" and other.value.cdus and series and place != other.value:
        base = facts.view(quantity, series["now"], other.value, "any")[:1]
        pool = "any"
    elif other.kind == "thing" and other.value[0] in MARKS:
        quantity = (
            quantity
            if quantity in ("branch", "supply") and other.value[0] != "target"
            else "branch"
        )
        if subject is not None and "branch" not in sentence.tokens[subject].value:
            return None
        base, pool = np.full((1, 1), facts.mark(other.value[0])), binding.pool_of(sentence, index)
    elif (
        other.kind == "thing"
        and other.value[0] in ("wet_bulb", "dew_point")
        and subject is not None
    ):
        base, pool = facts.series(other.value[0])["now"].reshape(1, 1), ""
    else:
        return None
    series = facts.series(quantity)
    if negated := binding.is_negated(sentence, index):
        sign = -sign
    whole = negated or sentence.near(index, "all") is not None
    if whole or (sign < 0 and other.value in (("trip",), ("ceiling",))):
        pool = "" if sentence.near(index, "some") else "min" if sign > 0 else "max"
    always = "high" in series and (
        negated or sentence.near(index, "move") is not None and sign < 0 and whole
    )
    roles = ["high" if sign < 0 else "low"] if always else ["now", "high", "low"]
    views = [facts.view(quantity, series[r], place, pool) - base for r in roles if r in series]
    if not views or np.isnan(gaps := np.concatenate(views, axis=1)).all():
        return None
    if (sign * gaps >= -_TIE[DIMENSIONS[quantity]]).any(axis=1).all():
        return None
    return f'"{sentence.quote(index)}" is the wrong way round in the record'


def check_rank(sentence: Sentence, index: int, facts: Facts) -> str | None:
    sign, implied = sentence.tokens[index].value
    if sentence.beside(index, -1, "of").kind in ("some", "not", "number") or binding.is_supposed(
        sentence, index
    ):
        return None
    noun = sentence.at(index + 1)
    if not implied and noun.kind != "thing":
        subject = binding.subject_of(sentence, index)
        noun = noun if subject is None else sentence.tokens[subject]
    quantity = (
        noun.value
        if noun.kind == "thing"
        and (not implied or len(noun.value) == 1 or noun.value[0] != "branch")
        else implied or ("",)
    )[0]
    series = facts.series(quantity)
    ranked = _ranked(sentence, index)
    if ranked is None or not series or series["now"].ndim == 0:
        return None
    place, local = ranked
    field = Place(place.cdus) if local else ANYWHERE
    for role in ("now", "measured", "high", "low", "mean", "before"):
        if role in series and (role != "before" or "high" in series):
            if _leads(facts, quantity, sign * series[role], place, field):
                return None
    return f'the record does not bear out "{sentence.quote(index)}"'


def _ranked(sentence: Sentence, index: int) -> tuple[Place, bool] | None:
    """The place that is ranked first, and whether only among the branches of its own CDU."""
    has_noun = sentence.at(index + 1).kind == "thing"
    owned = sentence.at(index - 1).kind == "own"
    before = sentence.find(index, -1, "place")
    after = sentence.find(index, 1, "place", "and", "but", "number", "than", far=True)
    if after is not None and sentence.tokens[after].kind == "number":
        after = sentence.find(after, 1, "place", "and", "but", "number", "than", far=True)
    if after is not None and sentence.tokens[after].kind != "place":
        after = None
    earlier = sentence.find(index, -1, "place", far=True)
    if before is not None and not owned:
        chosen = before
        local = has_noun and sentence.find(index, -1, "be") is None
    elif (
        earlier is not None
        and not has_noun
        and sentence.step(index, -1, "break", "it", "be") == earlier
    ):
        chosen, local = earlier, False
    elif after is not None:
        chosen = after
        linked = has_noun and after == index + 3 and sentence.at(index + 2).kind in ("of", "at")
        local = (
            owned or linked or (earlier is not None and "cdu" not in sentence.tokens[after].text)
        )
    else:
        return None
    place: Place = sentence.tokens[chosen].value
    local = local or (bool(place.branches) and "cdu" not in sentence.tokens[chosen].text)
    return (place, local) if place.cdus and (place.branches or not local) else None


def _leads(facts: Facts, quantity: str, values: Floats, place: Place, field: Place) -> bool:
    """Whether the place holds the greatest value, or its CDU the greatest peak, mean or sum."""
    tie = _TIE[DIMENSIONS[quantity]]
    mine = facts.view(quantity, values, place, "max")
    if (
        np.fmax.reduce(mine, axis=None)
        >= np.fmax.reduce(facts.names.rows(values, field), None) - tie
    ):
        return True
    if place.branches:
        return False
    for signed, pool in ((values, "mean"), (values, "min")):
        every = facts.view(quantity, signed, Place(everywhere=True), pool)
        is_peak = pool == "mean" or (np.fmax.reduce(values) < 0)
        if is_peak and every[list(place.cdus)].max() >= np.fmax.reduce(every, None) - tie:
            return True
    return False

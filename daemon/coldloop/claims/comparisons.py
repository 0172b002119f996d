"""Checks comparisons that have no number: "above target", "hotter than CDU 2", "the hottest"."""

import numpy as np

from coldloop.claims import binding, mood
from coldloop.claims.facts import Facts
from coldloop.claims.lexicon import DIMENSIONS, MARKS
from coldloop.claims.places import ANYWHERE, Place
from coldloop.claims.scope import place_of
from coldloop.claims.sentences import Sentence, Token
from coldloop.site import Floats

#: Values this close print the same, so either may be called the greater.
_TIE = {"K": 0.1, "kPa": 0.05, "W": 50.0, "1": 0.0005}


def check_side(sentence: Sentence, index: int, facts: Facts) -> str | None:
    """`index` is a word such as "above", or the "than" of "hotter than"."""
    sign, other = _sign(sentence, index), sentence.beside(index, 1, "own", "number")
    if not sign or other.kind not in ("thing", "place") or mood.is_supposed(sentence, index):
        return None
    if not facts.complete and mood.is_a_rule(sentence):
        return None
    subject = binding.subject_of(sentence, index, "K" if other.kind == "thing" else None)
    of_something_else = sentence.at(index - 1).kind == "gap" or binding.subject_of(sentence, index)
    if subject is None and of_something_else:
        return None
    quantity = "branch" if subject is None else sentence.tokens[subject].value[0]
    place, series = place_of(sentence, index), facts.series(quantity)
    base = _base(quantity, other, facts) if series and place != other.value else None
    if base is None:
        return None
    negated = mood.is_negated(sentence, index)
    sign = -sign if negated else sign
    pool = binding.pool_of(sentence, index - (sentence.at(index - 1).kind == "number"))
    roles = ["now", "high", "low"]
    roles = [moment] if "high" in series and (moment := mood.moment_of(sentence, index)) else roles
    place = ANYWHERE if pool == "mean" and place.branches else place
    whole = negated or sentence.near(index, "all")
    if other.kind == "place":
        pool = "max"
    elif (whole or (sign < 0 and other.value != ("target",))) and not sentence.near(index, "some"):
        pool = "min" if sign > 0 else "max"
        if negated and "high" in series:
            roles = ["low" if sign > 0 else "high"]
    views = [facts.view(quantity, series[role], place, pool) for role in roles if role in series]
    if np.isnan(gaps := np.concatenate([view - base for view in views], axis=1)).all():
        return None
    if (sign * gaps >= -_TIE[DIMENSIONS[quantity]]).any(axis=1).all():
        return None
    return f'"{sentence.quote(index)}" is the wrong way round in the record'


def _sign(sentence: Sentence, index: int) -> int:
    token, before = sentence.tokens[index], sentence.at(index - 1)
    if token.kind == "than":
        return int(before.value.sign) if before.kind == "move" else 0
    is_a_preposition = token.text in ("within", "inside") or (
        token.text in ("over", "past") and sentence.beside(index, 1).kind == "place"
    )
    return 0 if is_a_preposition else int(token.value)


def _base(quantity: str, other: Token, facts: Facts) -> Floats | None:
    """What a quantity is compared with, if the two can be compared."""
    if other.kind == "place":
        return facts.view(quantity, facts.series(quantity)["now"], other.value, "max")[:1]
    if other.value[0] in MARKS and quantity == "branch":
        return np.full((1, 1), facts.mark(other.value[0]))
    if other.value[0] in ("wet_bulb", "dew_point"):
        return facts.series(other.value[0])["now"].reshape(1, 1)
    return None


def check_rank(sentence: Sentence, index: int, facts: Facts) -> str | None:
    sign, implied = sentence.tokens[index].value
    qualified = sentence.beside(index, -1, "of").kind in ("some", "nth", "not", "number")
    if qualified or sentence.at(index + 1).text == "there" or mood.is_supposed(sentence, index):
        return None
    noun = index + 1 if sentence.at(index + 1).kind == "thing" else None
    if noun is None:
        noun = binding.subject_of(sentence, index, DIMENSIONS[implied[0]] if implied else None)
    named = () if noun is None else sentence.tokens[noun].value
    quantities = implied if set(implied) <= set(named) and implied else named or implied
    ranked = _ranked(sentence, index)
    if ranked is None or not quantities:
        return None
    quantity, (place, local) = quantities[0], ranked
    series = facts.series(quantity)
    if not series or series["now"].ndim == 0:
        return None
    field = Place(place.cdus) if local else ANYWHERE
    over_time = ("high", "low", "mean", "before") if "high" in series else ()
    for role in ("now", "measured", *over_time):
        if role in series and _leads(facts, quantity, sign, series[role], place, field):
            return None
    return f'the record does not bear out "{sentence.quote(index)}"'


def _ranked(sentence: Sentence, index: int) -> tuple[Place, bool] | None:
    """The place that is ranked first, and whether only among the branches of its own CDU."""
    has_noun = sentence.at(index + 1).kind == "thing"
    owned = sentence.at(index - 1).kind == "own"
    stops = ("place", "and", "but", "number", "than")
    after = sentence.find(index, 1, *stops, far=True)
    if after is not None and sentence.tokens[after].kind == "number":
        after = sentence.find(after, 1, *stops, far=True)
    before = sentence.find(index, -1, "place", far=True)
    if before is not None and before == sentence.find(index, -1, "place") and not owned:
        chosen, local = before, has_noun and sentence.find(index, -1, "be") is None
    elif before == sentence.step(index, -1, "break", "it", "be") and not owned:
        chosen, local = before, has_noun
    elif after is not None and sentence.tokens[after].kind == "place":
        linked = has_noun and after == index + 3 and sentence.at(index + 2).kind in ("of", "at")
        chosen, local = after, owned or linked
    else:
        return None
    place: Place = sentence.tokens[chosen].value
    is_a_bare_branch = bool(place.branches) and len(sentence.tokens[chosen].text.split()) <= 2
    local = local or is_a_bare_branch
    return (place, local) if place.cdus and (place.branches or not local) else None


def _leads(
    facts: Facts, quantity: str, sign: int, values: Floats, place: Place, field: Place
) -> bool:
    """Whether the place holds the extreme value, or its CDU the extreme peak or mean."""
    tie = _TIE[DIMENSIONS[quantity]]
    every = Place(everywhere=True)
    rivals = [("each", field)] + ([] if place.branches else [("max", every), ("mean", every)])
    for pool, among in rivals:
        mine, best = (
            np.fmax.reduce(sign * facts.view(quantity, values, where, pool), axis=None)
            for where in (place, among)
        )
        if mine >= best - tie:
            return True
    return False

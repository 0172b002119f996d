"""Checks each number in a sentence against the quantity and the place that it is said of."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from coldloop.claims import binding
from coldloop.claims.facts import Facts, Series
from coldloop.claims.lexicon import CELSIUS, DIMENSIONS, MARKS, Unit
from coldloop.claims.places import ANYWHERE, Place
from coldloop.claims.sentences import Sentence
from coldloop.claims.words import Number
from coldloop.site import Bools, Floats

#: The units that a number without one may be in.
_USUAL = {
    "K": (CELSIUS, Unit("K")),
    "W": (Unit("W", 1e3), Unit("W")),
    "kPa": (Unit("kPa"),),
    "1": (Unit("1"), Unit("1", 0.01)),
}
#: In "limited the step to 1.5 K", a number this small is no level.
_LARGEST_STEP = 15
_OF_A_CDU = ("branch", "supply", "load", "dp", "valve")
_PRESENT = frozenset({"is", "are", "now", "still", "currently"})
_THROUGHOUT = frozenset({"never", "ever", "always", "throughout", "stayed", "remained", "kept"})
_MEASURED = frozenset({"measured", "actual", "actually", "against", "versus", "vs", "than"})
_OVER_TIME = {"max": "high", "min": "low", "mean": "mean"}


@dataclass(slots=True)
class Amount:
    """A number, and what its sentence says about it."""

    sentence: Sentence
    index: int
    number: Number
    place: Place
    pool: str
    #: The kind of the word before it, such as "from", "to" or "by".
    lead: str
    #: 1 for "above 40 °C", -1 for "below", and 0 for a value.
    side: int
    #: How far the truth may be from it, in its own unit.
    slack: float

    def fits(self, values: Floats, unit: Unit, difference: bool, summed: bool = False) -> Bools:
        """For each row, whether it bears the number out."""
        number = self.number
        scale = unit.scale / (number.per_s or 1)
        said = number.value * scale + (0 if difference else unit.offset)
        if difference and not number.signed:
            values = np.abs(values)
        # A difference or a sum of two rounded numbers may be off by nearly a whole step.
        slack = scale * max(self.slack, 0.9 * min(number.step, 0.1) * (difference or summed))
        if unit.dimension in ("K", "kPa") and unit not in (CELSIUS, Unit("kPa")) and not difference:
            slack += 0.05  # It was converted from a rounded figure.
        if self.side == 0:
            return np.asarray((np.abs(values - said) <= slack).any(axis=1))
        return np.asarray((self.side * (values - said) >= -min(slack, 0.05 * scale)).any(axis=1))


def read_amount(sentence: Sentence, index: int) -> Amount:
    number: Number = sentence.tokens[index].value
    lead, after = sentence.beside(index, -1), sentence.at(index + 1)
    names_a_limit = after.kind == "limit" or (after.kind == "thing" and after.value[0] in MARKS)
    side = lead.value if lead.kind == "side" and not names_a_limit else 0
    if side and sentence.at(index - 1).text in ("the", "a"):
        side = 0
    place, pool = binding.place_of(sentence, index), binding.pool_of(sentence, index)
    if side and binding.is_negated(sentence, index):
        side = -side
    if side < 0 and not pool and sentence.near(index, "some") is None:
        pool = "max"
    slack = 0.5 * number.step
    if "hedge" in (sentence.at(index - 1).kind, sentence.at(index - 2).kind):
        round_ten = number.step == 1 and number.value % 10 == 0
        is_heat = number.unit is not None and number.unit.dimension == "K"
        slack = max(
            number.step, 0 if is_heat else abs(number.value) * (0.05 if round_ten else 0.01)
        )
    elif number.step == 1 and number.value >= 1000 and number.value % 100 == 0:
        slack = 50
    place = _in_turn(sentence, index, place)
    return Amount(sentence, index, number, place, pool, lead.kind, side, slack * 1.02)


def _in_turn(sentence: Sentence, index: int, place: Place) -> Place:
    """In "CDUs 1 and 2 are at 40 and 41 °C" each number has its own; a range has any of them."""
    spots = place.branches if len(place.branches) > 1 else place.cdus
    if len(spots) < 2 and not place.everywhere:
        return place
    run = [index]
    for by in (-1, 1):
        other = index
        while True:
            link = sentence.at(other + by)
            other = sentence.step(other + by, by, "and", "break")
            is_link = link.kind in ("and", "break") or link.text == "-"
            if not is_link or sentence.at(other).kind != "number":
                break
            if sentence.at(other).value.unit != sentence.at(index).value.unit:
                break
            run.append(other)
    ranged = "range" in sentence.kinds or "-" in (
        sentence.at(index + 1).text,
        sentence.at(index - 1).text,
    )
    if len(run) == len(spots) and not ranged:
        turn = slice(sorted(run).index(index), sorted(run).index(index) + 1)
        if len(place.branches) > 1:
            return replace(place, branches=place.branches[turn])
        return replace(place, cdus=place.cdus[turn])
    return ANYWHERE if ranged or len(run) > 1 else place


def quantities_of(amount: Amount) -> tuple[str, ...]:
    """What the number may measure, likeliest first. Empty if the sentence does not say."""
    sentence, index, unit = amount.sentence, amount.index, amount.number.unit
    dimension = unit.dimension if unit else None
    after = sentence.at(index + 1)
    if after.text == "of" or after.kind in ("max", "min", "mean", "sum", "ask"):
        after = sentence.beside(index + 1, 1, "own")
    elif after.text in ("for", "on", "in", "at") and sentence.at(index + 2).text == "the":
        after = sentence.at(index + 3) if dimension == "W" else after
    # In "supply 28 °C tower 24 °C", the noun after a number belongs to the next one.
    is_listed = (sentence.at(index - 1).kind, sentence.at(index + 2).kind) == ("thing", "number")
    named = binding.of_dimension(after.value, dimension) if after.kind == "thing" else ()
    if named and not is_listed:
        return named
    if sentence.at(index - 1).text == "plus" and sentence.at(index - 2).value == ("wet_bulb",):
        return ("approach",)
    before = sentence.step(index, -1, "of", "limit")
    bracketed = sentence.at(before).text in ("(", ",", ":")
    before -= bracketed
    tight: tuple[str, ...] = ()
    if sentence.at(before).kind == "thing":
        tight = binding.of_dimension(sentence.at(before).value, dimension)
        if tight and not (bracketed and binding.is_compared_with(sentence, before)):
            return tight
    if (found := binding.subject_of(sentence, index, dimension)) is not None:
        return tight + binding.of_dimension(sentence.tokens[found].value, dimension)
    implied = binding.of_dimension(("branch", "load", "valve"), dimension)
    cue = sentence.near(index, "rank", "max")
    if cue is not None and cue.kind == "rank" and cue.value[1] and dimension == "K":
        return (*tight, "branch")
    if (found := binding.subject_of(sentence, index, dimension, far=True)) is None:
        return tight + implied if tight else ()
    inherited = binding.of_dimension(sentence.tokens[found].value, dimension)
    if binding.is_subordinate(sentence, found):
        main = binding.subject_of(sentence, found, dimension, far=True)
        inherited += () if main is None else sentence.tokens[main].value
        inherited = binding.of_dimension(inherited, dimension)
    new_subject = cue is not None or sentence.find(index, -1, "place", "it", "word") is not None
    new_subject &= not binding.is_a_heading(sentence, found)
    return tight + inherited + (implied if new_subject else ())


def measured(amount: Amount, facts: Facts) -> str | None:
    """The quantity whose values bear the number out, if there is one."""
    unit = amount.number.unit
    quantities = quantities_of(amount)
    if not quantities:
        local = amount.place.cdus and not amount.place.inherited
        possible = ("branch", "load") if amount.side else _OF_A_CDU if local else tuple(DIMENSIONS)
        quantities = binding.of_dimension(possible, unit.dimension if unit else None)
    for quantity in quantities:
        series = facts.series(quantity)
        for place, pool in _readings(amount, quantity):
            borne: Bools = np.zeros(1, dtype=bool)
            for values, difference in _candidates(amount, quantity, series, place, pool, facts):
                for each in (unit,) if unit else _USUAL[DIMENSIONS[quantity]]:
                    borne = borne | amount.fits(values, each, difference, quantity == "cooling")
                if borne.all():
                    return quantity
    return None


def _readings(amount: Amount, quantity: str) -> Iterator[tuple[Place, str]]:
    place, pool = amount.place, amount.pool
    if place.everywhere and pool and not amount.side:
        place = ANYWHERE
    yield place, pool
    if place.everywhere and quantity == "load":
        yield ANYWHERE, "sum"
    if place.inherited and place != ANYWHERE:
        if place.branches:
            yield Place(place.cdus), pool or ("any" if quantity == "load" else "each")
        if pool or quantity == "load":
            yield ANYWHERE, pool or "sum"


def _candidates(
    amount: Amount, quantity: str, series: Series, place: Place, pool: str, facts: Facts
) -> Iterator[tuple[Floats, bool]]:
    """All that the number may stand for, each with whether it is a difference."""
    sentence, index = amount.sentence, amount.index

    def view(role: str, pooled: str = pool) -> Floats:
        return facts.view(quantity, series[role], place, pooled)

    if amount.number.per_s:
        if "rate" in series:
            yield view("rate", ""), True
        if (slew := facts.slew(quantity)) is not None:
            amount.side = 0  # "At most 0.1 K a second" states the limit itself.
            yield np.full((1, 1), slew), True
        return
    if (mark := facts.mark(quantity)) is not None:
        yield np.full((1, 1), mark), False
        return
    roles = [role for role in _roles(amount, series, facts.complete) if role in series]
    after = sentence.beside(index, 1)
    is_gap = after.kind in ("side", "gap") or (after.kind == "move" and after.value.form == "more")
    is_gap = is_gap and sentence.beside(index + 1, 1).kind in ("thing", "number", "than", "limit")
    if amount.lead != "by" or sentence.at(index - 2).kind != "move":
        for role in roles:
            yield view(role), quantity == "approach"
        if _OVER_TIME.get(pool) in series and not amount.side:
            yield view(_OVER_TIME[pool], ""), False
        if quantity == "load" and place == ANYWHERE and pool != "sum":
            for role in roles:
                if series[role].ndim:
                    by_cdu = facts.names.site.sum_by_cdu(np.nan_to_num(series[role]))
                    yield facts.view(quantity, by_cdu, place, pool), False
        if not amount.side and _speaks_of_limits(amount):
            yield np.array([facts.bounds(quantity)]), False
    is_level = amount.lead in ("from", "to", "at") or bool(amount.side)
    is_level = is_level and abs(amount.number.value) > _LARGEST_STEP
    if is_gap or not is_level:
        yield from ((gap, True) for gap in _gaps(amount, quantity, series, place, pool, facts))


def _speaks_of_limits(amount: Amount) -> bool:
    sentence, index = amount.sentence, amount.index
    is_there = (
        amount.lead in ("at", "to")
        and sentence.find(index, -1, "limit", "gap", "hedge", "not", "maybe") is None
    )
    if is_there and amount.place.cdus:
        return False
    if (
        sentence.near(index, "limit")
        or sentence.beside(index, -1, "break", "to", "number").kind == "limit"
    ):
        return True
    return sentence.near(index, "max", "min", "range") is not None and amount.place == ANYWHERE


def _roles(amount: Amount, series: Series, complete: bool) -> list[str]:
    """Which of a quantity's values the number may be: the new one, the old, the one asked for."""
    sentence, index = amount.sentence, amount.index
    clause = {t.text for t in sentence.tokens if t.clause == sentence.tokens[index].clause}
    voice = binding.voice_of(sentence, index)
    over_time = ["low", "high", "low_pool", "high_pool"]
    if amount.lead == "from" and "move" in sentence.kinds and "range" not in sentence.kinds:
        return ["before", "measured_before", *over_time]
    is_first = sentence.find(index, -1, "number") is None
    if voice == "ask" and "asked" in series and amount.lead != "from" and is_first:
        return ["asked"]
    if amount.side and "high" in series and clause & _THROUGHOUT:
        return ["high" if amount.side < 0 else "low"]
    roles = ["now", *over_time, "mean"]
    is_new = amount.lead == "to" or (complete and amount.lead != "from" and clause & _PRESENT)
    if not is_new or "range" in sentence.kinds or clause & {"previous", "previously", "earlier"}:
        roles.append("before")
    if (
        not any(text.endswith(("set", "point", "points", " sp")) for text in clause)
        or clause & _MEASURED
    ):
        roles += ["measured", "measured_before"]
    if voice in ("ask", "either"):
        roles.append("asked")
    if "baseline" in sentence.kinds:
        roles.append("baseline")
    return roles


def _gaps(
    amount: Amount, quantity: str, series: Series, place: Place, pool: str, facts: Facts
) -> Iterator[Floats]:
    """The differences that the number may stand for: from a mark, a place, or an earlier value."""
    sentence, index = amount.sentence, amount.index

    def view(values: Floats, where: Place = place) -> Floats:
        return facts.view(quantity, values, where, pool)

    levels = [series[r] for r in ("now", "measured", "high", "before", "mean") if r in series]
    others = [
        token.value
        for i, token in enumerate(sentence.tokens)
        if token.kind == "thing"
        and token.clause == sentence.tokens[index].clause
        and (token.value[0] in MARKS or binding.is_compared_with(sentence, i))
    ]
    for other in others[0][:1] if others else ():
        mark = facts.mark(other)
        if mark is not None and quantity != "branch":
            return
        for base in facts.series(other).values() if mark is None else [np.asarray(mark)]:
            base = facts.names.rows(base, Place(place.cdus))[:, :1]
            yield from (view(level) - base for level in levels)
    if others:
        return
    pairs = [("now", "before"), ("high", "low"), ("high", "before"), ("now", "high")]
    pairs += [("now", "low"), ("low", "before"), ("now", "measured")]
    if "ask" in sentence.kinds:
        pairs += [("asked", "before"), ("asked", "now")]
    if "baseline" in sentence.kinds:
        pairs.append(("now", "baseline"))
    for later, earlier in pairs:
        if later in series and earlier in series:
            yield view(series[later]) - view(series[earlier])
    if sentence.kinds & {"gap", "limit", "side", "than", "range"}:
        bounds = facts.bounds(quantity) + (facts.objective.target_k,) * (quantity == "branch")
        for level in levels:
            yield from (view(level) - bound for bound in bounds)
            members = facts.names.rows(level, place)
            yield np.fmax.reduce(members, 1, keepdims=True) - np.fmin.reduce(
                members, 1, keepdims=True
            )
            for token in sentence.tokens:
                if token.kind == "place" and token.value.cdus and token.value != place:
                    yield from (view(level) - base for base in view(level, token.value)[0])
        if (slew := facts.slew(quantity)) is not None and "limit" in sentence.kinds:
            yield np.full((1, 1), slew)

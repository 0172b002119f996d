"""Looks for a number among the values of the quantity and the place that it is said of."""

from collections.abc import Iterator

import numpy as np

from coldloop.claims import binding, mood
from coldloop.claims.amounts import Amount
from coldloop.claims.facts import Facts, Series
from coldloop.claims.lexicon import CELSIUS, DIMENSIONS, LARGEST_STEP, MARKS, SETPOINTS, Unit
from coldloop.claims.places import ANYWHERE, Place
from coldloop.claims.sentences import BREAKS
from coldloop.signals import ZERO_C_K
from coldloop.site import Bools, Floats

#: The units that a number without one may be in.
_USUAL = {
    "K": (CELSIUS, Unit("K")),
    "W": (Unit("W", 1e3), Unit("W")),
    "kPa": (Unit("kPa"),),
    "1": (Unit("1"), Unit("1", 0.01)),
}
_MOST_RIVALS = 16
_OF_A_CDU = ("branch", "supply", "load", "dp", "valve")
_PRESENT = frozenset({"is", "are", "now", "still", "currently"})
_THROUGHOUT = frozenset({"never", "ever", "always", "throughout", "stayed", "remained", "kept"})
_MEASURED = frozenset({"measured", "actual", "actually", "against", "versus", "vs", "than"})
_OVER_TIME = {"max": "high", "min": "low", "mean": "mean"}


def measured(amount: Amount, facts: Facts) -> str | None:
    """The quantity whose values bear the number out, if there is one."""
    unit = amount.number.unit
    quantities = amount.quantities or binding.of_dimension(_unsaid(amount), unit and unit.dimension)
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


def _unsaid(amount: Amount) -> tuple[str, ...]:
    """What a number may measure when no noun says. "CDU 1 is at 30 °C" is about its branches."""
    sentence, place = amount.sentence, amount.place
    if sentence.near(amount.index, "ask", "sent") and not amount.side:
        return (*SETPOINTS[: 3 if place.cdus and not place.inherited else None], "load")
    if not (place.cdus and not place.inherited) and not amount.side:
        return tuple(DIMENSIONS)
    subject = sentence.step(amount.index, -1, "be", "at")
    is_plain = amount.lead == "at" and sentence.at(subject).kind == "place"
    is_plain &= sentence.at(subject - 1).kind in ("edge", *BREAKS)
    earlier = sentence.previous.tokens if sentence.previous else []
    of_supply = any(token.kind == "thing" and "supply" in token.value for token in earlier)
    of_branches = (
        amount.side
        or place.branches
        or (is_plain and not of_supply and "ask" not in sentence.kinds)
    )
    return tuple(name for name in _OF_A_CDU if name != "supply" or not of_branches)


def _readings(amount: Amount, quantity: str) -> Iterator[tuple[Place, str]]:
    place, pool = amount.place, amount.pool
    if place.everywhere and pool and not amount.side:
        place = ANYWHERE
    yield place, "" if quantity == "load" and pool in ("max", "min") and place.cdus else pool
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
            yield np.full((1, 1), slew), True
        return
    if (mark := facts.mark(quantity)) is not None:
        yield np.full((1, 1), mark), False
        return
    roles = [role for role in _roles(amount, series, facts.complete) if role in series]
    if place.cdus or place.everywhere:
        roles = [role for role in roles if not role.endswith("_pool")]
    after = sentence.beside(index, 1)
    is_gap = after.kind in ("side", "gap") or (after.kind == "move" and after.value.form == "more")
    is_gap = is_gap and sentence.beside(index + 1, 1).kind in ("thing", "number", "than", "limit")
    is_a_step = amount.number.unit == Unit("K") and amount.number.value < ZERO_C_K / 2
    if (
        not (is_a_step and quantity != "approach")
        and sentence.beside(index, -1, "side").kind != "by"
    ):
        for role in roles:
            yield view(role), quantity == "approach"
        if _OVER_TIME.get(pool) in series and not (amount.side or mood.moment_of(sentence, index)):
            yield view(_OVER_TIME[pool], ""), False
        if quantity == "load" and place == ANYWHERE and pool != "sum":
            for role in roles:
                if series[role].ndim:
                    by_cdu = facts.names.site.sum_by_cdu(np.nan_to_num(series[role]))
                    yield facts.view(quantity, by_cdu, place, pool), False
        if not amount.side and _speaks_of_limits(amount):
            yield np.array([facts.bounds(quantity)]), False
    is_level = amount.lead in ("from", "to", "at") or bool(amount.side)
    is_level = is_level and abs(amount.number.value) > LARGEST_STEP
    if is_gap or not is_level:
        yield from ((gap, True) for gap in _gaps(amount, quantity, series, place, pool, facts))


def _speaks_of_limits(amount: Amount) -> bool:
    """Whether the number may be a limit alone: "CDU 2 is at its 20 °C limit" is also a value."""
    sentence, index = amount.sentence, amount.index
    limit = sentence.find(index, -1, "limit")
    lead = amount.lead if limit is None else sentence.beside(limit, -1, "own", "word").kind
    if lead in ("at", "to") and amount.place.cdus:
        return sentence.near(index, "gap", "hedge", "not", "maybe") is not None
    if (
        sentence.near(index, "limit")
        or sentence.beside(index, -1, "break", "to", "number").kind == "limit"
    ):
        return True
    return sentence.near(index, "max", "min", "range") is not None and amount.place == ANYWHERE


def _roles(amount: Amount, series: Series, complete: bool) -> list[str]:
    """Which of a quantity's values the number may be: the new one, the old, the one asked for."""
    sentence, index = amount.sentence, amount.index
    clause = sentence.clause_of(index)
    voice = mood.voice_of(sentence, index)
    over_time = ["low", "high", "low_pool", "high_pool"]
    if amount.lead == "from" and "move" in sentence.kinds and "range" not in sentence.kinds:
        return ["before", "measured_before", *over_time]
    is_first = sentence.find(index, -1, "number") is None
    if voice == "ask" and "asked" in series and amount.lead != "from" and is_first:
        return ["asked"]
    if amount.side and "high" in series and clause & _THROUGHOUT:
        return ["high" if amount.side < 0 else "low"]
    if (
        "high" in series
        and clause & _THROUGHOUT
        and amount.lead == "at"
        and "then" not in sentence.kinds
    ):
        return ["mean"]
    if "high" in series and (moment := mood.moment_of(sentence, index)):
        return [moment, "measured" if moment == "now" else "measured_before"]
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

    levels = [series[role] for role in _roles(amount, series, facts.complete) if role in series]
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
        pool = pool or ("max" if other in ("trip", "ceiling") and place.cdus else "")
        for base in facts.series(other).values() if mark is None else [np.asarray(mark)]:
            for value in facts.names.rows(base, Place(place.cdus[:1]))[0, :_MOST_RIVALS]:
                yield from (view(level) - value for level in levels)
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
    is_a_change = sentence.beside(index, -1, "side", "by").kind == "move"
    is_a_margin = quantity == "branch" and amount.lead != "by" and not sentence.near(index, "move")
    if (
        is_a_margin or sentence.kinds & {"gap", "limit", "side", "than", "range"}
    ) and not is_a_change:
        bounds = facts.bounds(quantity) + (facts.objective.target_k,) * (quantity == "branch")
        for level in levels:
            yield from (view(level) - bound for bound in bounds)
            members = facts.names.rows(level, place)
            yield np.fmax.reduce(members, 1, keepdims=True) - np.fmin.reduce(
                members, 1, keepdims=True
            )
            for token in sentence.tokens:
                if token.kind == "place" and token.value.cdus and token.value != place:
                    yield from (
                        view(level) - base for base in view(level, token.value)[0, :_MOST_RIVALS]
                    )
        if (slew := facts.slew(quantity)) is not None and "limit" in sentence.kinds:
            yield np.full((1, 1), slew)

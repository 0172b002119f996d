"""Checks each direction of change: what is said to have risen, fallen or stayed."""

from collections.abc import Iterator

import numpy as np

from coldloop.claims import binding, mood
from coldloop.claims.facts import Facts, Series
from coldloop.claims.lexicon import DIMENSIONS, MARKS, SETPOINTS, Move
from coldloop.claims.places import ANYWHERE, Place
from coldloop.claims.scope import place_of
from coldloop.claims.sentences import Sentence
from coldloop.claims.words import Number
from coldloop.site import Floats

#: The largest change that may be called steady: in a setpoint, and in what is measured.
_STEADY = {"supply": 0.051, "tower": 0.051, "dp": 0.051, "valve": 0.0051}
_STEADY_K, _STEADY_SHARE = 0.5, 0.03
#: A trend is steady if it would take longer than this to leave that band.
_TREND_S = 180.0
_ROUNDING = 1e-9
_GEAR = ("system", "plant", "loop", "capacity", "strategy", "effort")


def check_move(sentence: Sentence, index: int, facts: Facts, found: dict[int, str]) -> str | None:
    move: Move = sentence.tokens[index].value
    if not _is_asserted(sentence, index, facts):
        return None
    doubt = f'"{sentence.quote(index)}" is not the direction of change in the record'
    negated = mood.is_negated(sentence, index)
    if not negated and _contradicts_its_numbers(sentence, index):
        return doubt
    quantities = tuple(q for q in _quantities(sentence, index, found) if q not in MARKS)
    place = place_of(sentence, index)
    if move.form == "hold" and set(quantities) <= set(SETPOINTS):
        if not facts.complete and not place.cdus:
            return None
    elif move.form == "hold" and sentence.tokens[index].text not in (
        "steady",
        "stable",
        "constant",
    ):
        return None
    verdicts = [_moved(sentence, index, q, place, facts) for q in quantities]
    known = [verdict for verdict in verdicts if verdict is not None]
    if not known:
        unrecorded = quantities and facts.complete and not negated
        return f'the record does not show "{sentence.quote(index)}"' if unrecorded else None
    return None if (not all(known) if negated else any(known)) else doubt


def _is_asserted(sentence: Sentence, index: int, facts: Facts) -> bool:
    token = sentence.tokens[index]
    move: Move = token.value
    before, after = sentence.beside(index, -1), sentence.beside(index, 1)
    if mood.is_supposed(sentence, index):
        return False
    if sentence.near(index, "generally") and not sentence.near(index, "place", "number"):
        return False
    if not facts.complete and any(t.text in ("when", "whenever", "if") for t in sentence.tokens):
        return "place" in sentence.kinds
    if sentence.beside(index, -1, "be").kind == "gap" and move.form == "act":
        return False  # "The step was cut" says nothing of its direction.
    particle = sentence.find(index, 1, "move", "to", "number", "by")
    if particle is not None and sentence.tokens[particle].text in ("up", "down"):
        return False  # In "eased up", the second word has the direction.
    if sentence.at(index + 1).kind == "to" and sentence.at(index + 2).kind == "place":
        return move.form != "drift"  # "The heaviest load falls to CDU 1."
    if token.text in ("cooling", "heating") and sentence.at(index + 1).text != "trend":
        if (
            sentence.at(index - 1).text in ("the", "a", "its")
            or sentence.at(index + 1).text in _GEAR
        ):
            return False
        follows = before.kind in ("be", "place", "not", "all", "chose", "start", "go") or (
            before.kind in ("and", "break", "but", "thing", "number") and after.kind != "word"
        )
        is_power = after.kind == "number" and after.value.unit and after.value.unit.dimension == "W"
        return follows and after.kind not in ("place", "thing", "it", "be", "move") and not is_power
    if token.text in ("cools", "cooled") and after.kind in ("place", "it"):
        return False
    if token.text in ("up", "down"):
        phrasal = before.text in ("made", "makes", "make", "ended", "set", "sum", "take", "took")
        is_extent = after.kind == "to" and before.kind in ("of", "by", "at", "break", "edge")
        is_extent |= after.kind == "to" and "range" in sentence.kinds
        is_where = after.text == "at" and before.kind in ("thing", "be")
        return not (phrasal or is_extent or is_where)
    if token.text in ("more", "less"):
        return after.kind == "thing" and not _has_a_rival(sentence, index)
    if move.sign == 0 and move.form == "hold":
        return sentence.near(index, "side", "range", "limit", "rank", "guard") is None and not (
            (other := sentence.near(index, "move")) and other.value.sign
        )
    if token.text in ("lower", "higher") and after.kind == "limit":
        return False
    return not ((move.form == "more" or token.text == "lower") and _has_a_rival(sentence, index))


def _has_a_rival(sentence: Sentence, index: int) -> bool:
    """Whether "warmer" compares with something else, and not with how things were before."""
    than = sentence.find(index, 1, "than")
    if than is None:
        return False
    past = {
        "before",
        "ago",
        "previous",
        "previously",
        "earlier",
        "last",
        "began",
        "started",
        "start",
        "was",
    }
    return past.isdisjoint(token.text for token in sentence.tokens[than : than + 5])


def _quantities(sentence: Sentence, index: int, found: dict[int, str]) -> tuple[str, ...]:
    """What is said to move: the verb's object, its subject, or what its numbers measure."""
    token = sentence.tokens[index]
    move: Move = token.value
    numbered = [
        quantity
        for other, quantity in found.items()
        if sentence.tokens[other].clause == token.clause and quantity not in MARKS
    ]
    is_noun = sentence.at(index + 1).text in ("in", "of") and not token.text.endswith(("ed", "ing"))
    target = sentence.step(index + is_noun, 1, "own", "place", "all", "max", "mean", "sum")
    noun = binding.subject_of(sentence, index)
    if sentence.at(target).kind == "thing":
        noun = target
        # "It cuts fan power" says what a setpoint is for, not what was measured.
        is_an_effect = move.form == "act" and not is_noun and not token.text.endswith("ed")
        is_set = not set(sentence.at(noun).value).isdisjoint((*SETPOINTS, "approach"))
        if is_an_effect and not numbered and not is_set:
            return ()
    has_subject = sentence.find(index, -1, "place") is not None or "it" in sentence.clause_of(index)
    if noun is None and not numbered and not has_subject:
        noun = sentence.find(index, 1, "thing")  # "An upward drift in the temperature."
    if noun is None:
        is_of_a_place = move.implies and sentence.beside(index, -1, "be").kind == "place"
        return tuple(numbered[: not is_of_a_place]) or _unnamed(sentence, index)
    return _narrowed(binding.meaning(sentence, noun), move, numbered)


def _unnamed(sentence: Sentence, index: int) -> tuple[str, ...]:
    """For a clause with no noun of its own, as in "CDU 3 is rising" or "…, and fell"."""
    move: Move = sentence.tokens[index].value
    has_subject = sentence.find(index, -1, "place", "rank", "max") is not None
    if move.implies and (has_subject or move.implies == ("valve",)):
        return move.implies[:1]
    if not has_subject and binding.has_a_new_noun(sentence, index):
        return move.implies[:1]
    of_a_place = ("branch",) if move.form == "drift" and "place" in sentence.kinds else ()
    noun = binding.subject_of(sentence, index, "K" if move.implies else None, far=True)
    if noun is None:
        return move.implies[:1] or of_a_place
    is_new = has_subject and not binding.is_a_heading(sentence, noun)
    return _narrowed(sentence.tokens[noun].value, move, []) + (of_a_place if is_new else ())


def _narrowed(quantities: tuple[str, ...], move: Move, numbered: list[str]) -> tuple[str, ...]:
    if agreed := tuple(q for q in quantities if q in numbered):
        return agreed
    if quantities[:2] == ("supply", "branch"):  # Water is made colder; branches get hot.
        quantities = tuple(q for q in quantities if q != "branch" or move.form == "drift")
    if move.implies:
        shared = tuple(q for q in quantities if q in move.implies)
        return shared or (move.implies[:1] if move.implies[0] in ("branch", "valve") else ())
    return quantities[:1] if quantities[0] in ("branch", "tower") else quantities


def _contradicts_its_numbers(sentence: Sentence, index: int) -> bool:
    """Sees "rose from 30 to 28 °C", whatever the record says."""
    ends: dict[str, Number] = {}
    other = sentence.find(index, 1, "number", "move")
    while other is not None and sentence.tokens[other].kind == "number":
        ends.setdefault(sentence.beside(other, -1).kind, sentence.tokens[other].value)
        other = sentence.find(other, 1, "number", "move")
    if "from" not in ends or "to" not in ends or ends["from"].unit != ends["to"].unit:
        return False
    return bool((ends["to"].value - ends["from"].value) * sentence.tokens[index].value.sign < 0)


def _moved(
    sentence: Sentence, index: int, quantity: str, place: Place, facts: Facts
) -> bool | None:
    """Whether the quantity moved as said. None where the facts hold no earlier value."""
    move: Move = sentence.tokens[index].value
    series = facts.series(quantity)
    is_load_of_site = place.inherited and quantity == "load"
    if is_load_of_site and _moved(sentence, index, quantity, ANYWHERE, facts):
        return True
    anyone = quantity in SETPOINTS or sentence.near(index, "some") is not None
    whole = "sum" if quantity == "load" else "any"
    pool = "" if anyone else binding.pool_of(sentence, index) or whole
    scale = 1.0
    if "rate" in series:
        # Over a second, since over longer the hottest branch may be another one.
        series, scale = {"now": series["now"], "before": series["now"] - series["rate"]}, _TREND_S
    elif "before" not in series:
        return None

    def view(role: str) -> Floats:
        return facts.view(quantity, series[role], place, pool)

    pairs = [pair for pair in _spans(sentence, index, series) if set(pair) <= series.keys()]
    moves = scale * np.concatenate([view(later) - view(earlier) for later, earlier in pairs], 1)
    if np.isnan(moves).all():
        return None
    if move.sign:
        return bool((move.sign * moves > _ROUNDING).any(axis=1).all())
    is_power = DIMENSIONS[quantity] == "W"
    band = _STEADY.get(quantity, _STEADY_SHARE * np.nanmax(view("now")) if is_power else _STEADY_K)
    return bool((np.abs(moves) <= band).any(axis=1).all())


def _spans(sentence: Sentence, index: int, series: Series) -> Iterator[tuple[str, str]]:
    """The roles that the move may run between, the later first."""
    move: Move = sentence.tokens[index].value
    voice = mood.voice_of(sentence, index)
    if voice in ("ask", "either"):
        yield "asked", "before"
    if voice != "ask" or "asked" not in series:
        yield "now", "before"
    is_passive = sentence.at(index - 1).kind == "be" and sentence.find(index, -1, "ask") is not None
    if voice and move.form == "act" and (is_passive or sentence.near(index, "guard")):
        yield "now", "asked"
    if move.form == "more" or "baseline" in sentence.kinds:
        yield "now", "baseline"
    if any(token.text in ("measured", "actual") for token in sentence.tokens):
        yield "measured", "measured_before"
    if move.sign and sentence.kinds & {"then", "max", "min"}:
        yield from (("high", "before"), ("now", "high"), ("low", "before"), ("now", "low"))

"""What a sentence says about a number: its quantity, its place, and how exact it claims to be."""

from dataclasses import dataclass, replace

import numpy as np

from coldloop.claims import binding, mood
from coldloop.claims.lexicon import CELSIUS, LARGEST_STEP, MARKS, Unit
from coldloop.claims.places import ANYWHERE, Place
from coldloop.claims.scope import place_of
from coldloop.claims.sentences import Sentence
from coldloop.claims.words import Number
from coldloop.site import Bools, Floats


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
    #: What it may measure, likeliest first. Empty if the sentence does not say.
    quantities: tuple[str, ...]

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
    place, pool = place_of(sentence, index), binding.pool_of(sentence, index)
    if side and mood.is_negated(sentence, index):
        side = -side
    if side < 0 and not pool and sentence.near(index, "some") is None:
        pool = "max"
    slack = 0.5 * number.step
    if "hedge" in (sentence.at(index - 1).kind, sentence.at(index - 2).kind):
        round_ten = number.step == 1 and number.value % 10 == 0
        is_heat = number.unit is not None and number.unit.dimension == "K"
        slack = max(
            number.step * (0.6 if abs(number.value) <= 2 * number.step else 1),
            0 if is_heat else abs(number.value) * (0.05 if round_ten else 0.01),
        )
    elif number.step == 1 and number.value >= 1000 and number.value % 100 == 0:
        slack = 50
    place = _in_turn(sentence, index, place)
    quantities = _quantities(sentence, index, number.unit.dimension if number.unit else None)
    side = 0 if number.per_s and sentence.beside(index, -1).text == "at most" else side
    return Amount(sentence, index, number, place, pool, lead.kind, side, slack * 1.02, quantities)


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


def _quantities(sentence: Sentence, index: int, dimension: str | None) -> tuple[str, ...]:
    def named(noun: int | None) -> tuple[str, ...]:
        if noun is None or sentence.at(noun).kind != "thing":
            return ()
        return binding.of_dimension(binding.meaning(sentence, noun), dimension)

    following = named(_noun_after(sentence, index, dimension))
    is_a_margin = sentence.tokens[index].value.value <= LARGEST_STEP and set(following) <= set(
        MARKS
    )
    if following and not is_a_margin:
        return following
    if sentence.at(index - 1).text == "plus" and sentence.at(index - 2).value == ("wet_bulb",):
        return ("approach",)
    before = sentence.step(index, -1, "of", "limit")
    bracketed = sentence.at(before).text in ("(", ",", ":")
    tight = named(before - bracketed)
    # In "above target (31 °C)", the number may be the target or what is above it.
    if tight and not (bracketed and binding.is_compared_with(sentence, before - 1)):
        return tight
    if subject := named(binding.subject_of(sentence, index, dimension)):
        is_qualified = sentence.at(index + 1).text == "that"  # "The 71 kW that the pumps take."
        return tight + subject + named(sentence.find(index, 1, "thing") if is_qualified else None)
    cue = sentence.near(index, "rank", "max")
    if cue is not None and cue.kind == "rank" and cue.value[1] and dimension == "K":
        return (*tight, "branch")
    implied = binding.of_dimension(("branch", "load", "valve"), dimension)
    earlier = binding.subject_of(sentence, index, dimension, far=True)
    if earlier is None:
        ahead = tuple(name for name in named(sentence.find(index, 1, "thing")) if name not in MARKS)
        return tight + ahead + implied if tight or ahead else ()
    inherited = named(earlier)
    if binding.is_subordinate(sentence, earlier):
        inherited += named(binding.subject_of(sentence, earlier, dimension, far=True))
    is_new = (
        cue is not None
        or not set(inherited).isdisjoint(MARKS)
        or sentence.find(index, -1, "place", "it", "word") is not None
    )
    return tight + inherited + implied * (is_new and not binding.is_a_heading(sentence, earlier))


def _noun_after(sentence: Sentence, index: int, dimension: str | None) -> int | None:
    """The noun of "28 °C supply", "40 kW of load" or "9 kW for the fans"."""
    after = sentence.at(index + 1)
    if after.text == "of" or after.kind in ("max", "min", "mean", "sum", "ask"):
        return sentence.step(index + 1, 1, "own")
    if after.kind in ("of", "at") and sentence.at(index + 2).text == "the" and dimension == "W":
        return index + 3
    # In "supply 28 °C tower 24 °C", the noun after a number belongs to the next one.
    is_listed = (sentence.at(index - 1).kind, sentence.at(index + 2).kind) == ("thing", "number")
    return None if is_listed else index + 1

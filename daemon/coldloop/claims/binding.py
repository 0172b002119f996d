"""Which quantity a claim is about, and whether about one value or a pool of them."""

from coldloop.claims.lexicon import DIMENSIONS, MARKS
from coldloop.claims.sentences import Sentence

POOLS = ("max", "min", "mean", "sum", "rank")


def has_a_new_noun(sentence: Sentence, index: int) -> bool:
    """Whether a token's clause opens with a noun that the checker does not know."""
    found = sentence.find(index, -1, "word")
    while found is not None and sentence.at(found - 1).text not in ("the", "a", "an", "its"):
        found = sentence.find(found, -1, "word")
    return found is not None


def of_dimension(quantities: tuple[str, ...], dimension: str | None) -> tuple[str, ...]:
    return tuple(name for name in quantities if dimension in (None, DIMENSIONS[name]))


def is_compared_with(sentence: Sentence, index: int) -> bool:
    """Whether a noun is the "target" of "above the 30 °C target", and so not the subject."""
    before = sentence.beside(index, -1, "own", "number")
    if before.kind in ("side", "than"):
        return True
    is_mark = sentence.tokens[index].value[0] in MARKS
    return is_mark and (
        before.kind in ("to", "from", "of", "at") or before.text.startswith("toward")
    )


def subject_of(
    sentence: Sentence, index: int, dimension: str | None = None, far: bool = False
) -> int | None:
    """The nearest noun before a token that it can be about."""
    found: int | None = index
    while found is not None:
        found = sentence.find(found, -1, "thing", far=far)
        if found is None or is_compared_with(sentence, found):
            continue
        quantities = sentence.tokens[found].value
        has_its_value = quantities[0] in MARKS and sentence.near(found, "number") is not None
        same_clause = sentence.tokens[found].clause == sentence.tokens[index].clause
        if of_dimension(quantities, dimension) and (same_clause or not has_its_value):
            break
    return found


def meaning(sentence: Sentence, noun: int) -> tuple[str, ...]:
    """What a noun may stand for, given the rest of its clause: "water" from a tower is its own."""
    quantities: tuple[str, ...] = sentence.tokens[noun].value
    place = sentence.near(noun, "place")
    if quantities == ("valve", "dp") and place is not None and place.value.branches:
        return ("valve",)
    if quantities == ("supply", "branch", "tower") and "place" in sentence.kinds:
        quantities = quantities[:2]
    if len(quantities) == 1 or (earlier := subject_of(sentence, noun)) is None:
        return quantities
    others: tuple[str, ...] = sentence.tokens[earlier].value
    if quantities[0] == "supply" and others[0] in quantities:
        return others[:1]
    is_a_phrase = sentence.beside(noun, -1, "own", "place").kind in ("of", "to")
    return others + quantities if is_a_phrase else quantities


def is_subordinate(sentence: Sentence, index: int) -> bool:
    """Whether a token is in a clause that gives a reason, after which the main one may resume."""
    opener = sentence.find(index, -1, "but")
    return opener is not None and sentence.tokens[opener].text in ("as", "because", "since")


def is_a_heading(sentence: Sentence, index: int) -> bool:
    """Whether a noun governs all that follows it, as in "Supply (°C): CDU 1 …, CDU 2 …"."""
    colon = next((i for i, token in enumerate(sentence.tokens) if token.text == ":"), -1)
    return (
        index < min(colon, 3)
        and colon <= index + 5
        and sentence.find(index, 1, "place", "number") is None
    )


def pool_of(sentence: Sentence, index: int) -> str:
    """ "max", "min", "mean" or "sum" if a claim is about that of many values, else ""."""
    found = sentence.find(index, -1, *POOLS, "number")
    if sentence.beside(index, 1, "of").kind in POOLS[:4]:
        found = sentence.step(index, 1, "of")
    elif found is None and sentence.find(index, -1, "thing", "place") is None:
        # "The mean is 31 °C, 1 K above target" goes on about the mean.
        stops = ("and", "but", "thing", *["number"] * (sentence.at(index + 1).kind != "side"))
        found = sentence.find(index, -1, *POOLS, *stops, far=True)
        if found is not None and sentence.find(found, -1, "number") is not None:
            return ""
    if found is None or sentence.tokens[found].kind not in POOLS:
        return ""
    token = sentence.tokens[found]
    if token.kind != "rank":
        return token.kind
    if sentence.at(found - 1).kind in ("some", "nth") or token.value[1] == ("load",):
        return ""
    return "max" if token.value[0] > 0 else "min"

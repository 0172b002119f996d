"""What a token is about: which quantity, at which place, and whether it is asserted at all."""

from dataclasses import replace

from coldloop.claims.lexicon import DIMENSIONS, MARKS
from coldloop.claims.places import ANYWHERE, Place
from coldloop.claims.sentences import BREAKS, Sentence

_POOLS = ("max", "min", "mean", "sum", "rank")


def place_of(sentence: Sentence, index: int) -> Place:
    """The place that a claim is made of."""
    token = sentence.tokens[index]
    link = sentence.step(index, 1, "thing")
    after = sentence.at(link + 1)
    if token.kind == "number" and after.kind == "place":
        bracketed = sentence.at(link).text == "(" and sentence.at(link + 2).kind != "number"
        if bracketed or sentence.at(link).kind in ("of", "at"):
            return _named(after.value)
    for by in (-1, 1):
        found = sentence.find(index, by, "place", "all", "some", "site", "than")
        if found is not None and sentence.tokens[found].kind != "than":
            if _is_within_a_cdu(sentence, found):
                break
            return _scope(sentence, found)
    found = sentence.find(index, -1, "place", "all", "some", "site", far=True)
    while found is not None and (
        _is_an_aside(sentence, found, index) or _is_within_a_cdu(sentence, found)
    ):
        found = sentence.find(found, -1, "place", "all", "some", "site", far=True)
    if found is None:
        found = sentence.find(index, 1, "place", "and", "but", far=True)
    if found is not None and sentence.tokens[found].kind not in BREAKS:
        place = _scope(sentence, found)
        moved_on = place.everywhere and (
            sentence.kinds & {"rank", "max"} or sentence.near(index, "own", "word")
        )
        return ANYWHERE if moved_on else replace(place, inherited=_has_a_subject(sentence, index))
    return _carried_over(sentence)


def _is_within_a_cdu(sentence: Sentence, index: int) -> bool:
    """Whether a word is the "all" of "all its branches" or of "CDUs 1 to 3 all rose"."""
    if sentence.tokens[index].kind != "all":
        return False
    noun = sentence.beside(index, 1, "of")
    if "cdu" in noun.text:
        return False
    if sentence.at(index - 1).text == "with" and noun.text.endswith(("branches", "racks")):
        return sentence.find(index, -1, "place", far=True) is not None
    is_owned = "own" in (noun.kind, sentence.beside(index, 1, "of", "number").kind)
    return is_owned or sentence.find(index, -1, "place", "own") is not None


def _has_a_subject(sentence: Sentence, index: int) -> bool:
    """False for a clause such as "at 40 °C" or "which reads 40 °C", which only goes on."""
    return sentence.near(index, "thing", *_POOLS) is not None or has_a_new_noun(sentence, index)


def has_a_new_noun(sentence: Sentence, index: int) -> bool:
    """Whether a token's clause opens with a noun that the checker does not know."""
    found = sentence.find(index, -1, "word")
    while found is not None and sentence.at(found - 1).text not in ("the", "a", "an", "its"):
        found = sentence.find(found, -1, "word")
    return found is not None


def _named(place: Place) -> Place:
    return place if place.cdus else ANYWHERE


def _scope(sentence: Sentence, index: int) -> Place:
    token = sentence.tokens[index]
    if token.kind == "place":
        excepted = sentence.beside(index, -1, "from", "of").text in ("except", "apart", "unlike")
        return ANYWHERE if excepted else _named(token.value)
    if (
        token.kind != "all"
        or "some" in sentence.kinds
        or sentence.at(index - 1).kind in ("not", "hedge")
    ):
        return ANYWHERE
    if (owner := sentence.find(index, 1, "place")) is not None:
        return _named(sentence.tokens[owner].value)
    noun = sentence.beside(index, 1, "of")
    of_cdus = "cdu" in noun.text or token.text in ("everywhere", "across the board")
    if "place" in sentence.kinds and not of_cdus:
        return ANYWHERE
    return Place(everywhere=of_cdus or noun.kind in ("thing", "number"))


def _is_an_aside(sentence: Sentence, found: int, index: int) -> bool:
    """Whether a token is in brackets that have closed, or is only there to be compared with."""
    texts = [token.text for token in sentence.tokens[found:index]]
    closed = ")" in texts and "(" not in texts[: texts.index(")")]
    has_value = closed and sentence.near(found, "number") is not None
    return has_value or sentence.beside(found, -1).kind == "than"


def _carried_over(sentence: Sentence) -> Place:
    """The place of the sentence before, where a pronoun points back to it."""
    points_back = "own" in sentence.kinds or any(
        token.text in ("it", "there", "same")
        or (token.text in ("that", "this") and sentence.at(i + 1).text in ("cdu", "branch", "unit"))
        for i, token in enumerate(sentence.tokens)
    )
    # "The supply", in the singular, is that of the CDU in hand.
    points_back |= not sentence.kinds & {"range", "limit", "mean", "rank"} and any(
        token.kind == "thing" and token.value in (("supply",), ("dp",)) and token.text[-1] != "s"
        for token in sentence.tokens
    )
    earlier = sentence.previous
    if not points_back or earlier is None or "place" in sentence.kinds:
        return ANYWHERE
    places = [token.value for token in earlier.tokens if token.kind == "place"]
    if not places:
        return _carried_over(earlier)
    if len({place.cdus for place in places}) > 1 or earlier.kinds & {"all", "some"}:
        return ANYWHERE
    return _named(Place(places[0].cdus, inherited=True))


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
    return index < colon <= index + 5 and sentence.find(index, 1, "place", "number") is None


def pool_of(sentence: Sentence, index: int) -> str:
    """ "max", "min", "mean" or "sum" if a claim is about that of many values, else ""."""
    found = sentence.find(index, -1, *_POOLS, "number")
    if sentence.beside(index, 1, "of").kind in _POOLS[:4]:
        found = sentence.step(index, 1, "of")
    elif found is None and sentence.find(index, -1, "thing", "place") is None:
        # "The mean is 31 °C, 1 K above target" goes on about the mean.
        stops = ("and", "but", "thing", *["number"] * (sentence.at(index + 1).kind != "side"))
        found = sentence.find(index, -1, *_POOLS, *stops, far=True)
        if found is not None and sentence.find(found, -1, "number") is not None:
            return ""
    if found is None or sentence.tokens[found].kind not in _POOLS:
        return ""
    token = sentence.tokens[found]
    if token.kind != "rank":
        return token.kind
    if sentence.at(found - 1).kind in ("some", "nth") or token.value[1] == ("load",):
        return ""
    return "max" if token.value[0] > 0 else "min"


def is_negated(sentence: Sentence, index: int) -> bool:
    """Also sees "no trips, leaks or alarms", and "alarms: none"."""
    if sentence.find(index, -1, "not") is not None:
        return True
    if sentence.tokens[index].kind != "event":
        return False
    after = sentence.beside(index, 1, "break", "be")
    if after.text in ("none", "free", "false", "nil", "0", "zero", "absent"):
        return True
    if after.text == "no" and sentence.at(index + 3).kind in ("edge", *BREAKS):
        return True
    found = sentence.find(index, -1, "not", "but", "be", "number", "place", far=True)
    listed = sentence.find(index, -1, "the") is None or sentence.find(index, -1, "and") is not None
    return found is not None and sentence.tokens[found].kind == "not" and listed


def is_supposed(sentence: Sentence, index: int) -> bool:
    """Whether a token is part of a purpose, a forecast or a condition, which no record settles."""
    nearly = sentence.tokens[index].kind == "event" and sentence.at(index - 1).kind == "hedge"
    if nearly or sentence.find(index, -1, "maybe", "if") is not None:
        return True
    found = sentence.find(index, -1, "to")
    while found is not None:
        verb = sentence.at(found + 1)
        is_verb = verb.kind in ("word", "move", "at", "side", "event") and verb.text != "cdu"
        is_done = sentence.at(found - 1).kind in ("chose", "be")
        asked = sentence.find(found, -1, "ask", "move", "number")
        if is_verb and not is_done and (asked is None or sentence.tokens[asked].kind != "ask"):
            return True
        found = sentence.find(found, -1, "to")
    return False


def is_a_rule(sentence: Sentence) -> bool:
    """Whether a controller is saying what it does in general: "Cools harder when above target"."""
    if "place" in sentence.kinds:
        return False
    cues = ("when", "whenever", "where", "if", "keeps", "holds", "keep", "hold")
    return any(token.text in cues for token in sentence.tokens)


def voice_of(sentence: Sentence, index: int) -> str:
    """Whether a clause is about what was asked ("ask") or "sent"; "either" if it is unclear."""
    if sentence.beside(index, 1, "be").kind == "ask":
        return "ask"
    if cue := sentence.near(index, "ask", "sent"):
        later = sentence.find(index, 1, "ask", "number")
        is_both = cue.kind == "sent" and later is not None and sentence.tokens[later].kind == "ask"
        return "either" if is_both else cue.kind
    return "either" if "ask" in sentence.kinds else ""

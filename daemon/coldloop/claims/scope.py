"""Where a claim is said to hold: at which CDUs and branches, or all over the site."""

from dataclasses import replace

from coldloop.claims.binding import POOLS, has_a_new_noun
from coldloop.claims.places import ANYWHERE, Place
from coldloop.claims.sentences import BREAKS, Sentence

#: How many sentences back a pronoun may point.
_MEMORY = 3


def place_of(sentence: Sentence, index: int) -> Place:
    """The place that a claim is made of."""
    if (attached := _attached(sentence, index)) is not None:
        return _named(sentence.tokens[attached].value)
    for by in (-1, 1):
        found = _nearest(sentence, index, by, far=False)
        if found is not None:
            return _scope(sentence, _more_exact(sentence, found))
    found = _nearest(sentence, index, -1, far=True)
    if found is None:
        found = sentence.find(index, 1, "place", "and", "but", far=True)
        if (
            found is not None
            and sentence.at(found + 1).kind == "own"
            and sentence.at(found + 2).kind == "thing"
        ):
            found = None
    if found is None or sentence.tokens[found].kind in BREAKS:
        return _carried_over(sentence)
    place = _scope(sentence, found)
    if place.everywhere and (
        sentence.kinds & {"rank", "max"} or sentence.near(index, "own", "word")
    ):
        return ANYWHERE
    return replace(place, inherited=_has_a_subject(sentence, index))


def _attached(sentence: Sentence, index: int) -> int | None:
    """The place in "31 °C on CDU 3", "31 °C, on CDU 3" or "31 °C (CDU 3)"."""
    if sentence.tokens[index].kind != "number":
        return None
    link = sentence.step(index, 1, "thing")
    is_afterthought = sentence.at(link).text == "," and sentence.at(link + 3).kind in (
        "edge",
        *BREAKS,
    )
    link += is_afterthought
    bracketed = sentence.at(link).text == "(" and sentence.at(link + 2).kind != "number"
    is_linked = bracketed or sentence.at(link).kind in ("of", "at")
    return link + 1 if is_linked and sentence.at(link + 1).kind == "place" else None


def _nearest(sentence: Sentence, index: int, by: int, far: bool) -> int | None:
    """The nearest token that says where: a place, or a word such as "every" or "elsewhere"."""
    found: int | None = index
    while found is not None:
        found = sentence.find(found, by, "place", "all", "some", "site", far=far)
        if found is not None and not _is_beside_the_point(sentence, found, index):
            break
    return found


def _is_beside_the_point(sentence: Sentence, found: int, index: int) -> bool:
    is_rival = sentence.beside(found, -1, "of").kind == "than"
    is_a_pronoun = sentence.tokens[found].text == "one" and "place" in sentence.kinds
    return (
        is_rival
        or is_a_pronoun
        or _is_an_aside(sentence, found, index)
        or _is_within_a_cdu(sentence, found)
    )


def _more_exact(sentence: Sentence, found: int) -> int:
    """In "the hot branch on CDU 2 is branch 1", the later place."""
    later = sentence.step(found, 1, "be")
    token, other = sentence.tokens[found], sentence.at(later)
    is_within = token.kind == other.kind == "place" and token.value.cdus == other.value.cdus
    return later if is_within else found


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


def _is_an_aside(sentence: Sentence, found: int, index: int) -> bool:
    """Whether a token is in brackets that have closed, with a value of its own."""
    texts = [token.text for token in sentence.tokens[found:index]]
    closed = ")" in texts and "(" not in texts[: texts.index(")")]
    return closed and sentence.near(found, "number") is not None


def _has_a_subject(sentence: Sentence, index: int) -> bool:
    """False for a clause such as "at 40 °C" or "which reads 40 °C", which only goes on."""
    return sentence.near(index, "thing", *POOLS) is not None or has_a_new_noun(sentence, index)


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


def _carried_over(sentence: Sentence) -> Place:
    """The place of an earlier sentence, where pronouns point back to it."""
    for _ in range(_MEMORY):
        if sentence.previous is None or "place" in sentence.kinds or not _points_back(sentence):
            break
        sentence = sentence.previous
        named = {token.value.cdus for token in sentence.tokens if token.kind == "place"}
        if len(named) == 1 and not sentence.kinds & {"all", "some"}:
            return _named(Place(named.pop(), inherited=True))
    return ANYWHERE


def _points_back(sentence: Sentence) -> bool:
    is_general = sentence.kinds & {"range", "limit", "mean", "rank"}
    for index, token in enumerate(sentence.tokens):
        if token.kind == "own" or token.text in ("it", "there", "same"):
            return True
        if token.text in ("that", "this") and sentence.at(index + 1).text in (
            "cdu",
            "branch",
            "unit",
        ):
            return True
        # "The supply", in the singular, is that of the CDU in hand.
        if token.value in (("supply",), ("dp",)) and token.text[-1] != "s" and not is_general:
            return True
    return False

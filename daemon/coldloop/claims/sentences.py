"""Turns text into sentences of tagged tokens, each in its clause."""

from dataclasses import dataclass, field, replace
from typing import Any

from coldloop.claims.lexicon import DIMENSIONS, LARGEST_STEP, MARKS, PHRASES, SETPOINTS
from coldloop.claims.places import Names, Place
from coldloop.claims.words import NUMBER_WORDS, phrases, read_number, split

BREAKS = frozenset({"break", "and", "but"})
_REACHES = ("reached", "reaches", "reaching", "hit", "hits", "hitting", "touched")
_CEILINGS = (("trip",), ("ceiling",))
_PHRASES = phrases(PHRASES)


@dataclass(slots=True)
class Token:
    #: A kind from the lexicon, or number, clock, place, word, or nowhere: not on this site.
    kind: str
    text: str
    value: Any = None
    clause: int = 0


_EDGE = Token("edge", "", clause=-1)


@dataclass(slots=True)
class Sentence:
    tokens: list[Token]
    previous: "Sentence | None"
    kinds: set[str] = field(default_factory=set)

    def at(self, index: int) -> Token:
        return self.tokens[index] if 0 <= index < len(self.tokens) else _EDGE

    def step(self, index: int, by: int, *skipped: str) -> int:
        """The next token in one direction, past filler words and the given kinds."""
        index += by
        while (kind := self.at(index).kind) in ("the", "hedge") or kind in skipped:
            index += by
        return index

    def beside(self, index: int, by: int, *skipped: str) -> Token:
        return self.at(self.step(index, by, *skipped))

    def find(self, index: int, by: int, *kinds: str, far: bool = False) -> int | None:
        """The nearest token of these kinds in one direction, in the clause unless `far`."""
        if self.kinds.isdisjoint(kinds):
            return None
        clause = self.tokens[index].clause
        for other in range(index + by, len(self.tokens) if by > 0 else -1, by):
            token = self.tokens[other]
            if token.clause != clause and not far:
                break
            if token.kind in kinds:
                return other
        return None

    def near(self, index: int, *kinds: str) -> Token | None:
        """The nearest token of these kinds in the clause, looking back first."""
        for by in (-1, 1):
            if (found := self.find(index, by, *kinds)) is not None:
                return self.tokens[found]
        return None

    def clause_of(self, index: int) -> set[str]:
        return {token.text for token in self.tokens if token.clause == self.tokens[index].clause}

    def rest_of_clause(self, index: int) -> list[Token]:
        return [token for token in self.tokens[index:] if token.clause == self.tokens[index].clause]

    def quote(self, index: int) -> str:
        """The words around a token, to say in a doubt which claim is meant."""
        words = " ".join(token.text for token in self.tokens[max(index - 4, 0) : index + 3])
        return words.replace(" ,", ",").replace(" 's", "'s").replace("° ", "°")


def read(text: str, names: Names) -> list[Sentence]:
    sentences: list[Sentence] = []
    tokens: list[Token] = []
    for token in [*_tokens(split(text), names), Token("end", ".")]:
        if token.kind != "end":
            _append(tokens, token)
        elif tokens:
            sentence = Sentence(tokens, sentences[-1] if sentences else None)
            _merge_lists(sentence)
            _merge_exceptions(sentence, names.site.n_cdus)
            _name_the_rest(sentence, names.site.n_cdus)
            _settle(sentence)
            sentences.append(sentence)
            tokens = []
    _house_branches(sentences)
    return sentences


def _tokens(words: list[str], names: Names) -> list[Token]:
    tokens, start = [], 0
    while start < len(words):
        word, end = words[start], start + 1
        kind = "word"
        value: Any = None
        digits = word[-1].isdigit() and not word[0].isalpha()
        if word in names.starts and (place := names.read(words, start)):
            value, end = place
            kind = "nowhere" if value is None else "place"
        elif (digits or word in NUMBER_WORDS) and (number := read_number(words, start)):
            kind, (value, end) = "number", number
        elif word[0].isdigit() and (":" in word or "-" in word):
            kind = "clock"
        elif phrase := _PHRASES.at(words, start):
            (kind, value), end = phrase
        elif word.endswith("ly") and word != "respectively":
            kind = "the"
        tokens.append(Token(kind, word if end == start + 1 else " ".join(words[start:end]), value))
        start = end
    return tokens


def _append(tokens: list[Token], token: Token) -> None:
    """Adds a token, or merges it into the noun phrase or the place that it continues."""
    last = tokens[-1] if tokens else _EDGE
    if token.kind in ("thing", "vague") and last.kind in ("thing", "vague"):
        last.text += f" {token.text}"
        last.value = _compound(last, token)
        last.kind = "thing"
        return
    if token.kind == "place":
        for back in (1, 2):
            other = tokens[-back] if len(tokens) >= back else _EDGE
            link = last.text if back == 2 else ""
            if other.kind == "place" and (joined := _join(other.value, link, token.value)):
                other.value, other.text = (
                    joined,
                    f"{other.text} {link} {token.text}".replace("  ", " "),
                )
                del tokens[len(tokens) - back + 1 :]
                return
    tokens.append(token)


def _compound(first: Token, second: Token) -> tuple[str, ...]:
    """ "Tower fans" are fans, but "supply temperature" and "supply target" are the supply."""
    shared = tuple(name for name in first.value if name in second.value)
    if second.kind == "thing" and not (second.value == ("target",) and first.value[0] in SETPOINTS):
        return shared or tuple(second.value)
    if first.text.startswith(("water", "coolant")) or first.kind == "vague":
        return ("supply", "tower") if second.value == SETPOINTS else tuple(first.value)
    if second.value == SETPOINTS and first.value[0] == "branch":
        return ("target", "valve")
    dimension = DIMENSIONS[second.value[0]]
    alike = tuple(name for name in first.value if DIMENSIONS[name] == dimension)
    return shared or alike or tuple(first.value)


def _join(first: Place, link: str, second: Place) -> Place | None:
    if first.cdus and not first.branches and not second.cdus:
        if link in ("", "'s", ",", "/", "("):
            return Place(first.cdus, second.branches)
    elif not first.cdus and second.cdus and link in ("", "of", "on", "in", "at", ",", "("):
        return Place(second.cdus, first.branches)
    return None


def _settle(sentence: Sentence) -> None:
    """Settles what depends on neighbours: units left unsaid, words of two senses, and clauses."""
    tokens = sentence.tokens
    for index in range(len(tokens) - 1, -1, -1):
        token = tokens[index]
        if token.kind == "vague":
            token.kind = "thing"
        elif token.kind == "number" and token.value.unit is None:
            link = sentence.at(index + 1)
            later = sentence.beside(index + 1, 1, "and")
            linked = link.kind in ("to", "and", "than") or link.text in ("-", ",", "/")
            if linked and later.kind == "number" and sentence.at(index - 1).kind != "tick":
                token.value.unit, token.value.per_s = later.value.unit, later.value.per_s
            earlier = sentence.at(index - 2)
            if (
                sentence.at(index - 1).kind in ("than", "maybe", "from")
                and earlier.kind == "number"
            ):
                token.value.unit = token.value.unit or earlier.value.unit
        elif token.text in ("trip", "tripping") and _is_the_trip_point(sentence, index):
            token.kind, token.value = "thing", ("trip",)
        elif token.text == "opening" and sentence.beside(index, 1, "own", "place").kind == "thing":
            token.kind, token.value = PHRASES["opened"]
        elif token.text in ("warm", "cool") and sentence.at(index - 2).kind in (
            "chose",
            "start",
            "ask",
        ):
            token.kind, token.value = PHRASES[f"{token.text}s"]
        elif (
            token.kind == "baseline" and sentence.beside(index, 1, "then", "be").kind == "takeover"
        ):
            token.kind, token.value = PHRASES["fallback"]
        elif token.text == "lost" and sentence.beside(index, 1).kind == "number":
            token.kind, token.value = PHRASES["fell"]
        elif token.text in _REACHES and sentence.beside(index, 1, "own").value in _CEILINGS:
            token.kind, token.value = "side", 1
    clause = 0
    for index, token in enumerate(tokens):
        if token.kind in BREAKS and not _inside_a_list(sentence, index):
            clause += 1
        token.clause = clause
        sentence.kinds.add(token.kind)


def _merge_lists(sentence: Sentence) -> None:
    """Makes one place of "north, south and CDU 3", unless a new clause starts among them."""
    tokens, merged = sentence.tokens, -1
    for index in range(len(tokens) - 3, -1, -1):
        first, link, second = (sentence.at(index + n) for n in range(3))
        if first.kind != "place" or second.kind != "place":
            continue
        if link.text in ("to", "through") and sentence.at(index - 1).kind in (
            "edge",
            "break",
            "of",
        ):
            span = range(max(first.value.cdus, default=0), max(second.value.cdus, default=0))
            first.value = replace(first.value, cdus=first.value.cdus + tuple(span[1:]))
        elif link.text not in ("and", "&", "or") and not (link.text == "," and merged == index + 2):
            continue
        opens = sentence.at(index + 3).kind in ("be", "move", "number", "own", "at", "to", "word")
        closes = (
            sentence.at(index - 1).kind in ("of", "at") and sentence.at(index - 2).kind == "number"
        )
        if not (first.value.branches or second.value.branches or (opens and closes)):
            first.value = Place(first.value.cdus + second.value.cdus)
            first.text += f" {link.text} {second.text}"
            del tokens[index + 1 : index + 3]
            merged = index


def _merge_exceptions(sentence: Sentence, n_cdus: int) -> None:
    """Makes one place of "every CDU but CDU 2"."""
    tokens = sentence.tokens
    for index, token in enumerate(tokens):
        word = sentence.step(index, 1, "of", "word")
        word += sentence.at(word).text == "," and sentence.at(word + 1).text != "but"
        named = sentence.step(word, 1, "of", "from", "than")
        if token.kind != "all" or sentence.at(word).text not in ("but", "except", "apart", "other"):
            continue
        if sentence.at(named).kind == "place" and not tokens[named].value.branches:
            rest = tuple(sorted(set(range(n_cdus)) - set(tokens[named].value.cdus)))
            text = " ".join(each.text for each in tokens[index : named + 1])
            tokens[index : named + 1] = [Token("place", text, Place(rest))]


def _name_the_rest(sentence: Sentence, n_cdus: int) -> None:
    """In "CDU 1 rose, and the others fell", the others are all those not yet named."""
    named: set[int] = set()
    for index, token in enumerate(sentence.tokens):
        if token.kind == "place":
            if token.value.branches:
                return
            named.update(token.value.cdus)
        is_rest = token.text in ("others", "rest") and sentence.at(index - 1).text == "the"
        later = {t.kind for t in sentence.tokens[index + 1 :]} if is_rest and named else {"place"}
        if not later & {"place", "range", "hedge", "some"} and len(named) < n_cdus:
            token.kind, token.value = "place", Place(tuple(sorted(set(range(n_cdus)) - named)))


def _is_the_trip_point(sentence: Sentence, index: int) -> bool:
    if (sentence.at(index - 2).text, sentence.at(index - 1).text) == ("from", "a"):
        return False
    before, after = sentence.beside(index, -1, "own"), sentence.beside(index, 1, "at", "of", "be")
    return (
        before.kind in ("side", "number", "from", "to", "at")
        or after.kind == "gap"
        or (after.kind == "number" and after.value.value > LARGEST_STEP)
        or (after.kind == "thing" and after.value[0] in MARKS)
    ) and not (before.kind == "number" and before.value.unit is None)


def _inside_a_list(sentence: Sentence, index: int) -> bool:
    """The "and" of "between 30 and 32 °C" starts no clause."""
    if sentence.tokens[index].text != "and":
        return False
    texts = [token.text for token in sentence.tokens[max(index - 4, 0) : index]]
    return "between" in texts and not {"and", ","} & set(texts[texts.index("between") :])


def _house_branches(sentences: list[Sentence]) -> None:
    """Gives a branch that is named alone the CDU that the text was speaking of."""
    # A text that opens with a branch may name its CDU only later.
    named = (t.value.cdus for s in sentences for t in s.tokens if t.kind == "place")
    latest: tuple[int, ...] = next(filter(None, named), ())
    for sentence in sentences:
        places = [token for token in sentence.tokens if token.kind == "place"]
        latest = next((token.value.cdus for token in places if token.value.cdus), latest)
        for token in places:
            if token.value.cdus:
                latest = token.value.cdus
            else:
                token.value = replace(token.value, cdus=latest)

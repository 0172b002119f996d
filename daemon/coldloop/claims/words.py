"""Cuts text into words, and reads the numbers among them: digits, number words and units."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from coldloop.claims.lexicon import UNITS, Unit

T = TypeVar("T")

_WORD = re.compile(
    r"""(?:cdus?|branch|rack|cabinet|br)(?=\d) | (?:vs|approx)(?:\.) | [^\W\d_][^\W_]*?(?=n't)
    | n't | [^\W\d_][^\W_]* | \d{4}-\d\d-\d\d(?:t(?=\d))? | \d\d?:\d\d(?::\d\d)?(?:\.\d+)?
    | (?:(?<![\w.%°)])[-+])? (?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d)) (?:\.\d+)*
      (?<=\d) (?:e[-+]?\d+|st\b|nd\b|rd\b|th\b)?
    | '(?:s|ll)\b | (?<=\d)-(?=\d) | [.!?;:,()\[\]\n|/%°=→<>~≈—&@]""",
    re.VERBOSE,
)
_LIST_MARK = re.compile(r"^[ \t]*(?:\d\d?[.)]|[-*•])[ \t]+", re.MULTILINE)
_SPELLINGS = {"−": "-", "–": "-", "‑": "-", "’": "'", "º": "°", "->": "→", " - ": "—", ":\n": ":"}

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
CARDINALS = {word: n for n, word in enumerate(_SMALL.split())}
CARDINALS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
ORDINALS = {word: n for n, word in enumerate(_ORDINALS.split(), 1)}
ORDINALS |= {"1st": 1, "2nd": 2, "3rd": 3} | {f"{n}th": n for n in range(4, 21)}
_MULTIPLES = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 10**6}
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fifth": 5, "tenth": 10, "hundredth": 100}
NUMBER_WORDS = frozenset({*CARDINALS, "a", "an", "half"})


def split(text: str) -> list[str]:
    text = _LIST_MARK.sub("", text)
    for wrong, right in _SPELLINGS.items():
        text = text.replace(wrong, right)
    return _WORD.findall(unicodedata.normalize("NFKC", text).lower().replace("vs.", "vs"))


class Phrases(Generic[T]):
    """Finds the longest known phrase that starts at a word."""

    def __init__(self, meanings: Iterable[tuple[list[str], T]]) -> None:
        self._meanings: dict[tuple[str, ...], T] = {}
        self._longest: dict[str, int] = {}
        for words, meaning in meanings:
            if words:
                self._meanings.setdefault(tuple(words), meaning)
                self._longest[words[0]] = max(len(words), self._longest.get(words[0], 0))

    def at(self, words: list[str], start: int) -> tuple[T, int] | None:
        """The phrase's meaning, and where it ends."""
        longest = self._longest.get(words[start], 0) if start < len(words) else 0
        for end in range(min(start + longest, len(words)), start, -1):
            meaning = self._meanings.get(tuple(words[start:end]))
            if meaning is not None:
                return meaning, end
        return None


def phrases(table: Mapping[str, T]) -> Phrases[T]:
    return Phrases((phrase.split("_"), meaning) for phrase, meaning in table.items())


_UNITS = phrases(UNITS)


@dataclass(slots=True)
class Number:
    value: float
    #: The worth of its last digit, which says how far it may have been rounded.
    step: float
    unit: Unit | None = None
    #: For a rate, the seconds that it is counted over.
    per_s: float = 0.0
    signed: bool = False


def read_number(words: list[str], start: int) -> tuple[Number, int] | None:
    """The number that starts at a word, with its unit, and where it ends."""
    spelt = words[start] in NUMBER_WORDS
    found = _spelt(words, start) if spelt else _digits(words, start)
    if found is None:
        return None
    number, end = found
    if unit := _UNITS.at(words, end):
        number.unit, end = unit
        if words[end : end + 3] == ["and", "a", "half"]:
            number.value, number.step, end = number.value + 0.5, 0.5, end + 3
        if _word(words, end) in ("/", "per", "a", "an", "each", "every"):
            per = _UNITS.at(words, end + 1)
            if per and per[0].dimension == "s":
                number.per_s, end = per[0].scale, per[1]
    # "One" and "a" are mostly not numbers: "a branch", "the hot one", "a second CDU".
    if end - start <= 2 and words[start] in ("a", "an", "one", "half"):
        measures = number.unit is not None and number.unit.dimension in ("K", "kPa", "W", "1")
        if not measures and (words[start] != "one" or not unit or unit[0].dimension != "s"):
            return None
    return number, end


def _digits(words: list[str], start: int) -> tuple[Number, int] | None:
    word = words[start].replace(",", "")
    try:
        value = float(word)
    except ValueError:
        return None
    times = _MULTIPLES.get(_word(words, start + 1), 1)
    step = 10.0 ** -len(word.partition(".")[2]) * times
    return Number(value * times, step, signed=word[0] in "+-"), start + 1 + (times > 1)


def _spelt(words: list[str], start: int) -> tuple[Number, int]:
    if words[start] == "half":
        return Number(0.5, 0.2), _past(words, start + 1, "of", "a", "an")
    total, value, end = 0.0, float(CARDINALS.get(words[start], 1)), start + 1
    while True:
        word, after = _word(words, end), _word(words, end + 1)
        if word in _MULTIPLES:
            value *= _MULTIPLES[word]
            if _MULTIPLES[word] >= 1000:
                total, value = total + value, 0.0
        elif word in CARDINALS and value % (10 if CARDINALS[word] < 10 else 100) == 0:
            value += CARDINALS[word]
        elif not (word == "and" and words[end - 1] in _MULTIPLES and after in CARDINALS):
            break
        end += 1
    value, step = value + total, 1.0
    if word == "point" and after in CARDINALS:
        end += 1
        while CARDINALS.get(_word(words, end), 10) < 10:
            step /= 10
            value, end = value + step * CARDINALS[words[end]], end + 1
    elif words[end : end + 3] == ["and", "a", "half"]:
        value, step, end = value + 0.5, 0.5, end + 3
    elif part := _PARTS.get(word.removesuffix("s")):
        value, step = value / part, min(1 / part, 0.1)
        end = _past(words, end + 1, "of", "a", "an")
    return Number(value, step), end


def _word(words: list[str], index: int) -> str:
    return words[index] if index < len(words) else ""


def _past(words: list[str], index: int, *skipped: str) -> int:
    while _word(words, index) in skipped:
        index += 1
    return index

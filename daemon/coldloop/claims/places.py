"""Reads the CDUs and branches that a text names, and picks their values out of a site's arrays."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from coldloop.claims.lexicon import PHRASES
from coldloop.claims.words import CARDINALS, ORDINALS, Phrases, read_number, split
from coldloop.site import Floats, Ints, Site

_CDU = ("cdu", "cdus", "cabinet", "cabinets", "unit", "units", "loop", "loops")
_BRANCH = ("branch", "branches", "rack", "racks", "blade", "br", "valve")
_NOUNS = dict.fromkeys(_CDU, False) | dict.fromkeys(_BRANCH, True)


@dataclass(frozen=True, slots=True)
class Place:
    """With no CDUs, it is anywhere on the site."""

    cdus: tuple[int, ...] = ()
    #: By name, since each CDU has its own.
    branches: tuple[str, ...] = ()
    #: What is said must hold at every CDU of the site.
    everywhere: bool = False
    #: Carried over from another clause, so the text may have moved on to the whole site.
    inherited: bool = False


ANYWHERE = Place()


class Names:
    """A site's names, indexed once."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._cdu_index = {name: index for index, name in enumerate(site.cdus)}
        self._lists = {False: site.cdus, True: tuple(dict.fromkeys(chain(*site.branches)))}
        spelt = {kind: [(split(n), n) for n in names] for kind, names in self._lists.items()}
        self._known = {
            kind: Phrases([*pairs, *((_bare(words), name) for words, name in pairs)])
            for kind, pairs in spelt.items()
        }
        self._unaided = Phrases(
            (words, (kind, name))
            for kind, pairs in spelt.items()
            for words, name in pairs
            if len(name) > 1 and name[0].isalpha() and name.lower() not in PHRASES
        )
        #: The words that a place can start with.
        self.starts = {*_NOUNS, *ORDINALS} | {
            words[0] for pairs in spelt.values() for words, _ in pairs if words
        }

    def read(self, words: list[str], start: int) -> tuple[Place | None, int] | None:
        """The place that starts at a word, and where it ends. It is None if the site lacks it."""
        word, after = words[start], words[start + 1] if start + 1 < len(words) else ""
        if word in ORDINALS and after in ("cdu", "branch", "rack", "cabinet"):
            if words[start - 1] == "a":
                return None
            names = self._lists[_NOUNS[after]][ORDINALS[word] - 1 : ORDINALS[word]]
            return self._place(_NOUNS[after], list(names) or [None]), start + 2
        if word in _NOUNS:
            first = start + 1 + (after == "number")
            if word == "cdu" and self._is_a_stranger(words, start):
                return None, start + 2
            if found := self._list(words, first, _NOUNS[word], many=word.endswith("s")):
                # "Valve 40" and "racks 45" are more often values than names.
                sure = word in ("cdu", "cdus", "branch", "cabinet", "rack")
                if sure or None not in found[0]:
                    return self._place(_NOUNS[word], found[0]), found[1]
        if unaided := self._unaided.at(words, start):
            (is_branch, name), end = unaided
            return self._place(is_branch, [name]), end
        return None

    def _is_a_stranger(self, words: list[str], start: int) -> bool:
        """Sees "CDU delta", where the names are words and this is none of them."""
        name = words[start + 1] if start + 1 < len(words) else ""
        is_a_word = name.isalpha() and name not in PHRASES and name not in self.starts
        is_bare = start == 0 or PHRASES.get(words[start - 1], ("",))[0] in (
            "of",
            "at",
            "to",
            "end",
            "break",
        )
        return (
            is_a_word and is_bare and all(map(str.isalpha, self.site.cdus[:2])) and name[-1] != "s"
        )

    def _place(self, is_branch: bool, names: list[str | None]) -> Place | None:
        known = tuple(name for name in names if name is not None)
        if len(known) < len(names):
            return None
        return (
            Place(branches=known)
            if is_branch
            else Place(tuple(map(self._cdu_index.__getitem__, known)))
        )

    def _list(
        self, words: list[str], start: int, is_branch: bool, many: bool
    ) -> tuple[list[str | None], int] | None:
        found = self._name(words, start, is_branch)
        if found is None:
            return None
        names, end, order = [found[0]], found[1], self._lists[is_branch]
        while end < len(words):
            link, after = words[end], end + 1 + (words[end : end + 2] == [",", "and"])
            through = link in ("-", "through") or (link == "to" and many)
            if not (through or link in ("and", "&", "or") or (link in (",", "/") and many)):
                break
            if (found := self._name(words, after, is_branch)) is None:
                break
            if found[0] is None and not many:
                break
            if through and found[0] is not None and names[-1] is not None:
                names += order[order.index(names[-1]) + 1 : order.index(found[0])]
            names.append(found[0])
            end = found[1]
        return names, end

    def _name(self, words: list[str], start: int, is_branch: bool) -> tuple[str | None, int] | None:
        if start >= len(words):
            return None
        word = words[start]
        number = read_number(words, start) if word[0].isdigit() or word in CARDINALS else None
        if number and number[0].unit and number[0].unit.dimension in ("K", "kPa", "W", "1", "s"):
            return None
        if known := self._known[is_branch].at(words, start):
            return known
        if word.isdigit() or word in CARDINALS:
            value, end = (number[0].value, number[1]) if number else (1, start + 1)
            known = self._known[is_branch].at([f"{value:.0f}"], 0)
            return (known[0] if known else None), (start + 1 if number and number[0].unit else end)
        lettered = len(word) == 1 and word.isalpha() and word not in "ai"
        return (None, start + 1) if lettered or (word[0].isalpha() and word[-1].isdigit()) else None

    def flat(self, place: Place) -> list[int]:
        """The flat index of each named branch that exists."""
        site = self.site
        return [
            int(site.first_branch[cdu]) + site.branches[cdu].index(name)
            for cdu in place.cdus
            for name in place.branches
            if name in site.branches[cdu]
        ]

    def rows(self, values: Floats, place: Place) -> Floats:
        """A row for each spot that the place names, holding the values there, padded with NaN."""
        if values.ndim == 0 or not (place.cdus or place.everywhere):
            return values.reshape(1, -1)
        cdus = slice(None) if place.everywhere else list(place.cdus)
        if len(values) != self.site.n_branches:
            return values[cdus, None]
        if place.branches:
            return values[self.flat(place), None]
        if len(place.cdus) == 1:
            first = self.site.first_branch[place.cdus[0]]
            return values[None, first : first + self.site.branch_counts[place.cdus[0]]]
        members = self._members[cdus]
        return np.where(members < 0, np.nan, values[members])

    @cached_property
    def _members(self) -> Ints:
        offsets = np.arange(self.site.branch_counts.max())
        exists = offsets < self.site.branch_counts[:, None]
        return np.where(exists, self.site.first_branch[:, None] + offsets, -1)


def _bare(words: list[str]) -> list[str]:
    """A name such as `cdu07` is also written "CDU 7"."""
    rest = words[1:] if words and words[0] in _NOUNS else words
    return [word.lstrip("0") or word if word.isdigit() else word for word in rest]


_latest: list[Names] = []


def names_of(site: Site) -> Names:
    """Remembers the last site by identity: hashing a large one costs more than a whole check."""
    if not _latest or _latest[0].site is not site:
        _latest[:] = [Names(site)]
    return _latest[0]

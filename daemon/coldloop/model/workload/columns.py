"""What each column of a workload holds, going by its name, and which branch it drives."""

import re
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from coldloop.errors import InputError
from coldloop.model.tables import TableFile, words
from coldloop.site import Floats, Site
from coldloop.text import plain, some

_WATTS = {"w": 1.0, "watts": 1.0, "kw": 1e3, "mw": 1e6}


class Kind(StrEnum):
    WET_BULB = "wet_bulb"
    DRY_BULB = "dry_bulb"
    BRANCH = "branch"
    CDU = "cdu"


_POWER_UNIT = rf"(?: (?:it )?(?:power|heat|load))?(?: (?P<unit>{'|'.join(_WATTS)}))?"
_AIR_UNIT = r"(?:.*? (?:deg ?)?(?P<unit>[ckf])(?:elsius|elvin|ahrenheit)?|.*)"
_PATTERNS = {
    Kind.WET_BULB: rf"(?:.* )?(?:t? ?wet ?bulb|t?o?wb){_AIR_UNIT}",
    Kind.DRY_BULB: r"(?:.* )?(?:t? ?dry ?bulb|to?db|oat|(?:oa|outdoor|outside)(?: air)? temp)"
    + _AIR_UNIT,
    Kind.BRANCH: rf"cdu ?(?P<cdu>.+?) (?:branch|rack) ?(?P<branch>.+?){_POWER_UNIT}",
    Kind.CDU: rf"(?:power (?:cdu ?)?|power(?=\d)|cdu ?)(?P<cdu>.+?)(?: row)?{_POWER_UNIT}",
}
#: What else an export may hold for a rack.
_NOT_POWER = re.compile(r" (?:temp\w*|return|supply|flow|valve|dp|pressure|deg ?[cf]|gpm)\b")


@dataclass(frozen=True)
class Column:
    index: int
    kind: Kind
    unit: str = ""
    cdu: str = ""
    branch: str = ""


def classify(name: str, index: int = 0) -> Column | None:
    for kind, pattern in _PATTERNS.items():
        if match := re.fullmatch(pattern, words(name)):
            parts = {part: text for part, text in match.groupdict().items() if text}
            is_other = _NOT_POWER.search(parts.get("branch") or parts.get("cdu", ""))
            return None if is_other else Column(index, kind, **parts)
    return None


def find(file: TableFile, kind: Kind) -> list[Column]:
    columns = (classify(name, index) for index, name in enumerate(file.header))
    return [column for column in columns if column and column.kind == kind]


def _choose(ours: tuple[str, ...], theirs: list[str]) -> list[str]:
    """Their names for ours: the same ones if they have them all, or else their first numbers.

    A site that only counts takes as many other names in the file's order.
    """
    names = [words(name) for name in ours]
    for wanted in (names, [re.sub("^(cdu|branch|rack) ?", "", name) for name in names]):
        if set(wanted) <= set(theirs):
            return wanted
    numbers = sorted((name for name in theirs if name.isdecimal()), key=int)
    if all(name.isdecimal() for name in names) and "0" not in theirs:
        return theirs if not numbers and len(theirs) == len(ours) else names
    return numbers[: len(ours)] if len(numbers) >= len(ours) else names


def power_columns(file: TableFile, site: Site, cabinets: int) -> tuple[list[Column], Floats]:
    """For each branch, the column that drives it and the factor that gives watts."""
    by_branch, by_cdu = _without("rack", file, find(file, Kind.BRANCH)), find(file, Kind.CDU)
    try:
        return _matched(file, site, cabinets, by_branch or by_cdu)
    except InputError:
        if not (by_branch and by_cdu):
            raise
        return _matched(file, site, cabinets, by_cdu)  # Its racks are not the site's branches.


def _matched(
    file: TableFile, site: Site, cabinets: int, columns: list[Column]
) -> tuple[list[Column], Floats]:
    by_branch = any(column.kind is Kind.BRANCH for column in columns)
    found: dict[str, dict[str, list[Column]]] = {}
    for column in columns:
        found.setdefault(column.cdu, {}).setdefault(column.branch, []).append(column)
    chosen, missing = [], []
    for cdu, branches in zip(_choose(site.cdus, list(found)), site.branches, strict=True):
        theirs = found.get(cdu, {})
        if len(theirs) > len(branches):
            raise InputError(
                f"{file.path} has {len(theirs)} branches for CDU {cdu}, but the site has "
                f"{len(branches)}. Set site.branches to match, or delete columns."
            )
        for branch in _choose(branches, list(theirs)) if by_branch else [""] * len(branches):
            if branch not in theirs:
                missing.append(f"cdu{cdu}_branch{branch}_w" if by_branch else f"power[{cdu}]")
            else:
                chosen.append(only(file, _without("row|it", file, theirs[branch])))
    if missing:
        raise InputError(
            f"{file.path} has power for {len(found)} CDU(s), and lacks "
            f"{some(dict.fromkeys(missing))}. Add a column for each branch (cdu1_branch1_w) or "
            "each CDU (power[1]), or set site.cdus and site.branches to match the file."
        )
    watts = np.array([_WATTS[column.unit or "w"] for column in chosen])
    factors = watts if by_branch else watts * site.equal_shares / cabinets
    return chosen, factors


def _without(word: str, file: TableFile, columns: list[Column]) -> list[Column]:
    """The columns whose names lack the word, if there are any."""
    lacking = [c for c in columns if not re.search(rf" (?:{word})", words(file.header[c.index]))]
    return lacking or columns


def only(file: TableFile, columns: list[Column]) -> Column:
    if len(columns) > 1:
        names = some(plain(file.header[column.index], 60) for column in columns)
        raise InputError(f"{file.path}: the columns {names} name the same thing. Keep one.")
    return columns[0]

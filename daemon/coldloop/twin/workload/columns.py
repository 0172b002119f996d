"""What each column of a workload holds, going by its name, and which branch it drives."""

import re
from dataclasses import dataclass

import numpy as np

from coldloop.errors import InputError
from coldloop.site import Floats, Site
from coldloop.text import plain, some
from coldloop.twin.workload.sheet import Sheet

WATTS = {"w": 1.0, "watts": 1.0, "kw": 1e3, "mw": 1e6}
SECONDS = {"ms": 1e-3, "s": 1.0, "sec": 1.0, "seconds": 1.0, "min": 60.0, "minutes": 60.0}
SECONDS |= {"h": 3600.0, "hr": 3600.0, "hours": 3600.0, "days": 86_400.0}

_POWER_UNIT = rf"(?: (?:power|heat|load))?(?: (?P<unit>{'|'.join(WATTS)}))?"
_PATTERNS = {
    "time": r"(?:(?:elapsed |unix |local )?(?:t|ts|time|time ?stamp|date ?time)|elapsed|epoch)"
    rf"(?: (?:utc|local|(?P<unit>{'|'.join(SECONDS)})))?",
    "elapsed": rf"(?P<unit>{'|'.join(name for name in SECONDS if len(name) > 3)})",
    "date": "date|day",
    "wet bulb": r"(?:.* )?(?:t? ?wet ?bulb|t?o?wb)(?:.*? (?:deg ?)?(?P<unit>[ckf])"
    r"(?:elsius|elvin|ahrenheit)?|.*)",
    "branch": rf"cdu ?(?P<cdu>.+?) branch ?(?P<branch>.+?){_POWER_UNIT}",
    "cdu": rf"(?:power (?:cdu ?)?|power(?=\d)|cdu ?)(?P<cdu>.+?){_POWER_UNIT}",
}


@dataclass(frozen=True)
class Column:
    index: int
    kind: str
    unit: str = ""
    cdu: str = ""
    branch: str = ""


def _words(name: str) -> str:
    """`CDU01_Branch-2 (kW)` and `cdu1 branch 2 kw` are one name."""
    words = " ".join(re.findall(r"[^\W_º]+", name[:250].casefold()))
    return re.sub(r"(?<!\d)0+(?=\d)", "", words)


def classify(name: str, index: int = 0) -> Column | None:
    words = _words(name)
    for kind, pattern in _PATTERNS.items():
        if match := re.fullmatch(pattern, words):
            parts = {part: text for part, text in match.groupdict().items() if text}
            return Column(index, "time" if kind == "elapsed" else kind, **parts)
    return None


def find(sheet: Sheet, kind: str) -> list[Column]:
    columns = (classify(name, index) for index, name in enumerate(sheet.header))
    return [column for column in columns if column and column.kind == kind]


def _choose(ours: tuple[str, ...], theirs: list[str]) -> list[str]:
    """Their names for ours: the same ones if they have them all, or else their first numbers."""
    names = [_words(name) for name in ours]
    for wanted in (names, [re.sub("^(cdu|branch) ?", "", name) for name in names]):
        if set(wanted) <= set(theirs):
            return wanted
    if all(name.isdecimal() for name in names) and "0" not in theirs:
        return names
    numbers = sorted((name for name in theirs if name.isdecimal()), key=int)
    return numbers[: len(ours)] if len(numbers) >= len(ours) else names


def power_columns(sheet: Sheet, site: Site, cabinets: int) -> tuple[list[int], Floats]:
    """For each branch, the column that drives it and the factor that gives watts."""
    by_branch = find(sheet, "branch")
    found: dict[str, dict[str, list[Column]]] = {}
    for column in by_branch or find(sheet, "cdu"):
        found.setdefault(column.cdu, {}).setdefault(column.branch, []).append(column)
    chosen, missing = [], []
    for cdu, branches in zip(_choose(site.cdus, list(found)), site.branches, strict=True):
        theirs = found.get(cdu, {})
        if len(theirs) > len(branches):
            raise InputError(
                f"{sheet.path} has {len(theirs)} branches for CDU {cdu}, but the site has "
                f"{len(branches)}. Set site.branches to match, or delete columns."
            )
        for branch in _choose(branches, list(theirs)) if by_branch else [""] * len(branches):
            if branch not in theirs:
                missing.append(f"cdu{cdu}_branch{branch}_w" if by_branch else f"power[{cdu}]")
            else:
                chosen.append(only(sheet, theirs[branch]))
    if missing:
        raise InputError(
            f"{sheet.path} has power for {len(found)} CDU(s), and lacks "
            f"{some(dict.fromkeys(missing))}. Add a column for each branch (cdu1_branch1_w) or "
            "each CDU (power[1]), or set site.cdus and site.branches to match the file."
        )
    watts = np.array([WATTS[column.unit or "w"] for column in chosen])
    factors = watts if by_branch else watts * site.equal_shares / cabinets
    return [column.index for column in chosen], factors


def only(sheet: Sheet, columns: list[Column]) -> Column:
    if len(columns) > 1:
        names = some(plain(sheet.header[column.index], 60) for column in columns)
        raise InputError(f"{sheet.path}: the columns {names} name the same thing. Keep one.")
    return columns[0]

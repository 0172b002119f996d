"""Sorts what was heard into families: the places that differ only in a CDU's or a rack's name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from coldloop.points import Scope
from coldloop_plugins.mqtt.commissioning.discovery.draft import Heard, in_order
from coldloop_plugins.mqtt.paths import ID_KEYS, id_text
from coldloop_plugins.mqtt.payloads import UNIT_KEYS, Bad, parse

COMPANIONS = {"quality_field": ("quality", "q"), "timestamp_field": ("timestamp", "ts", "time")}
_NOT_VALUES = {*UNIT_KEYS, *ID_KEYS, *(name for names in COMPANIONS.values() for name in names)}
_MOST_FIELDS, _DEEPEST = 2000, 6

# A name is a whole level of the topic, or else has a digit: `rack/north/…` or `rack07_temp`.
_NAME = (
    r"(?:[-_/.= ]{0,2}#?([a-z]{0,3}-?\d(?:[a-z]?\d){0,10}(?:[a-z](?![a-z]))?)"
    r"|[-_/]?([a-z\d]{1,30})(?=/))"
)
_NAMED = {
    "cdu": re.compile(rf"(?i)cdu(?:s(?=/))?{_NAME}"),
    "branch": re.compile(rf"(?i)(?:rack|branch|cabinet|blade)(?:e?s(?=[/.]))?{_NAME}"),
}
#: Where no word says so, a level such as `A1`, `r07` or `B` may be a name, unless it is another's.
_OTHERS = "v|gw|dc|hall|site|room|row|pod|floor|bldg|pump|fan|cell|tower|ct|ch|chiller|edge|node"
_BARE = re.compile(
    rf"(?<=/)(?!(?i:{_OTHERS})[-_]?\d)([A-Za-z]{{0,4}}[-_]?\d{{1,6}}[A-Za-z]?|[A-Z])(?=[/\0])"
)
_NUMBERED = re.compile(r"(?i)(?<=[a-z_.\[])(\d{1,3})(?![\d])")


@dataclass
class Family:
    pattern: str
    field_name: str | None
    #: The topic of each CDU and branch.
    topics: dict[tuple[str, str], str] = field(default_factory=dict)
    values: list[Any] = field(default_factory=list)
    #: The object that held the last value.
    parent: Any = None

    @property
    def scope(self) -> Scope:
        marks = {Scope.BRANCH: "{branch}", Scope.CDU: "{cdu}"}
        return next((scope for scope, mark in marks.items() if mark in str(self)), Scope.SITE)

    def __str__(self) -> str:
        return self.pattern + (f" ({self.field_name})" if self.field_name else "")


def families(heard: dict[str, Heard], *, by_position: bool) -> list[Family]:
    """Names follow words such as `cdu` and `rack`. With `by_position`, they need not."""
    found: dict[str, Family] = {}
    for topic in in_order(t for t in heard if "{" not in t and not t.endswith("/set")):
        try:
            document = parse(heard[topic].payload)
        except Bad:
            document = None
        for path, value, parent in islice(_fields(document, "", None, 0), _MOST_FIELDS):
            place, owner = _generalised(f"{topic}\0{path}", by_position)
            pattern, _, name = place.partition("\0")
            family = found.setdefault(place, Family(pattern, name or None))
            family.topics[owner.get("cdu", "1"), owner.get("branch", "")] = topic
            family.values.append(value)
            family.parent = parent
    return list(found.values())


def _generalised(place: str, by_position: bool) -> tuple[str, dict[str, str]]:
    owner: dict[str, str] = {}

    def mark(kind: str, match: re.Match[str] | None) -> None:
        nonlocal place
        if match and kind not in owner:
            start, end = match.span(match.lastindex or 0)
            owner[kind], place = place[start:end], f"{place[:start]}{{{kind}}}{place[end:]}"

    for kind, expression in _NAMED.items():
        mark(kind, expression.search(place))
    if by_position:
        bare = list(_BARE.finditer(place))
        if bare and ("cdu" in owner or len(bare) > 1):
            mark("branch", bare[-1] if bare[-1].start() > place.find("{cdu}") else None)
        mark("cdu", next(reversed(list(_BARE.finditer(place))), None))
        mark("branch", _NUMBERED.search(place, place.index("\0")))
    return place, owner


def _fields(node: Any, path: str, parent: Any, depth: int) -> Iterator[tuple[str, Any, Any]]:
    """Every value in a document, with its path and what holds it."""
    if not isinstance(node, dict | list):
        yield path, node, parent
    elif isinstance(node, dict) and depth < _DEEPEST:
        for name, value in node.items():
            if name not in _NOT_VALUES and name.isprintable() and "{" not in name:
                yield from _fields(value, f"{path}.{name}" if path else name, node, depth + 1)
    elif depth < _DEEPEST:
        for index, item in enumerate(node):
            key = next((key for key in ID_KEYS if isinstance(item, dict) and key in item), None)
            step = f"[{key}={id_text(item[key])}]" if key else f".{index}" if path else str(index)
            if step.isprintable() and "{" not in step:
                yield from _fields(item, path + step, node, depth + 1)

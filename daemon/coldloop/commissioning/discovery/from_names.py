"""Drafts a map from the words in plain topics. Every line of it is a guess, and says so."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from coldloop.commissioning.discovery.draft import Draft, Heard, in_order
from coldloop.config.points import SCOPE
from coldloop.config.units import OWN_UNIT
from coldloop.plants.mqtt.payloads import UNITS, Bad, parse, quantity
from coldloop.site import ACTUATORS
from coldloop.text import some

# A name is a whole level of the topic, or else has a digit: `rack/north/…` or `rack07_temp`.
_NAME = r"(?:[-_/]?([a-z]{0,3}-?\d[a-z\d]{0,20})|[-_/]?([a-z\d]{1,30})(?=/))"
_OWNERS = {
    "cdu": re.compile(rf"(?i)cdu(?:s(?=/))?{_NAME}"),
    "branch": re.compile(rf"(?i)(?:rack|branch|cabinet|blade)(?:e?s(?=/))?{_NAME}"),
}
_SETPOINT = r"(?=.*(\bsp\b|set ?point|stpt))"
_POWER = r"(?=.*(power|load|\bkw\b|watt))"
#: The first that fits wins: a point, the scope that its topics must have, and its words.
_RULES = (
    ("leak", None, r".*leak"),
    ("enable", None, r".*(enable|permissive)"),
    ("wet_bulb", None, r".*(wet ?bulb|\bwbt?\b)"),
    ("dew_point", None, r".*dew"),
    ("valve", "branch", r".*valve"),
    ("branch_power", "branch", _POWER),
    (
        "branch_temperature",
        "branch",
        r"(?!.*(supply|inlet|air|flow|press|\bsp\b)).*(return|out|temp)",
    ),
    ("fan_power", None, rf"{_POWER}.*(fan|tower)"),
    ("pump_power", None, rf"{_POWER}.*pump"),
    ("tower", None, rf"{_SETPOINT}.*tower"),
    ("tower_temperature", None, r".*tower.*(temp|leaving|supply)"),
    ("dp", "cdu", rf"{_SETPOINT}.*(\bdp\b|press)"),
    ("supply", "cdu", rf"{_SETPOINT}(?!.*primary).*(supply|temp)"),
    ("supply_temperature", "cdu", r"(?!.*(primary|flow|press)).*supply"),
)
_COMPANIONS = {"quality_field": ("quality", "q"), "timestamp_field": ("timestamp", "ts", "time")}
_NOT_VALUES = {"unit", *(name for names in _COMPANIONS.values() for name in names)}


@dataclass
class _Family:
    """The topics that differ only in a CDU's or a branch's name, and one field of theirs."""

    pattern: str
    field_name: str | None
    topics: dict[tuple[str, str], str] = field(default_factory=dict)
    values: list[Any] = field(default_factory=list)
    document: Any = None

    @property
    def scope(self) -> str | None:
        return (
            "branch" if "{branch}" in self.pattern else "cdu" if "{cdu}" in self.pattern else None
        )

    def __str__(self) -> str:
        return self.pattern + (f" ({self.field_name})" if self.field_name else "")


def draft_plain(heard: dict[str, Heard]) -> Draft:
    draft, families = Draft(), _families(heard)
    one_cdu = not any("{cdu}" in family.pattern for family in families)
    guesses: dict[str | None, list[_Family]] = defaultdict(list)
    for family in families:
        guesses[_guess(family, one_cdu)].append(family)
    if not guesses["branch_temperature"]:
        draft.decide(
            f"No topic looks like a rack's temperature among {some(map(str, families), 12)}."
        )
        return draft
    owners = max(guesses["branch_temperature"], key=lambda family: len(family.topics)).topics
    for cdu in in_order(cdu for cdu, _ in owners):
        draft.cdus[cdu] = in_order(branch for owner, branch in owners if owner == cdu)
    for name, _, _ in _RULES:
        if guesses[name]:
            _map(draft, name, guesses[name], heard)
    if "leak" not in draft.read:
        draft.decide("No leak point was found, so a leak will not hand the plant back.")
    if not draft.write:
        draft.decide("No setpoint was found. Ask which can be written, and add [plant.write].")
    if guesses[None]:
        draft.decide(f"Heard but not mapped: {some(map(str, guesses[None]), 12)}.")
    return draft


def _families(heard: dict[str, Heard]) -> list[_Family]:
    families: dict[tuple[str, str | None], _Family] = {}
    for topic in in_order(t for t in heard if "{" not in t and not t.endswith("/set")):
        pattern, owner = topic, {"cdu": "1", "branch": ""}
        for kind, expression in _OWNERS.items():
            if match := expression.search(pattern):
                start, end = match.span(match.lastindex or 0)
                owner[kind], pattern = (
                    pattern[start:end],
                    f"{pattern[:start]}{{{kind}}}{pattern[end:]}",
                )
        try:
            document = parse(heard[topic].payload)
        except Bad:
            document = None
        for name, value in _fields(document):
            family = families.setdefault((pattern, name), _Family(pattern, name))
            family.topics[owner["cdu"], owner["branch"]] = topic
            family.values.append(value)
            family.document = document
    return list(families.values())


def _fields(document: Any) -> Iterator[tuple[str | None, Any]]:
    if not isinstance(document, dict):
        yield None, document
        return
    for name, value in list(document.items())[:50]:
        if name not in _NOT_VALUES and name.isprintable() and not isinstance(value, dict | list):
            yield name, value


def _guess(family: _Family, one_cdu: bool) -> str | None:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", str(family)).lower()
    scope = family.scope or ("cdu" if one_cdu else None)
    for name, needed, words in _RULES:
        if needed in (None, scope) and re.match(words, spaced):
            return name
    return None


def _map(draft: Draft, name: str, families: list[_Family], heard: dict[str, Heard]) -> None:
    best = max(families, key=lambda family: len(family.topics))
    # Leaks anywhere count, and powers add up. Any other point is one family of topics.
    summed = name in ("leak", "fan_power", "pump_power")
    used = [f for f in families if f.field_name == best.field_name] if summed else [best]
    places: list[str] = []
    for family in used:
        wanted = {
            "branch": {(cdu, branch) for cdu, names in draft.cdus.items() for branch in names},
            "cdu": {(cdu, "") for cdu in draft.cdus},
            None: set(family.topics),
        }[family.scope]
        if wanted <= family.topics.keys():
            places.append(family.pattern)
        elif name in SCOPE:
            draft.decide(f"{name} is not mapped: {family} was not heard for every CDU or rack.")
            return
        else:
            places += family.topics.values()
    point: dict[str, Any] = {"at": places[0] if len(places) == 1 else places}
    notes = [f"{name} is taken to be {some(map(str, used))}, which said {best.values[0]!r:.40}."]
    if name in OWN_UNIT:
        point["unit"], stated = _unit(name, best)
        notes += [] if stated else [f"Its unit, {point['unit']}, is a guess from its size."]
    if best.field_name:
        point |= {"field": best.field_name} | _companions(best.document)
        notes += (
            [f"Confirm that quality {point['good'][0]!r:.40} is good."] if "good" in point else []
        )
    if others := [family for family in families if family not in used]:
        notes.append(f"It could also be {some(map(str, others))}.")
    entries = [heard[topic] for family in used for topic in family.topics.values()]
    if name in ACTUATORS:
        written = {"at": f"{best.pattern}/set", "unit": point.pop("unit")}
        positions = name == "valve" and written["unit"] == "%"
        draft.write[name] = written | ({"positions": True} if positions else {})
        draft.write[name]["readback"] = point if len(point) > 1 else point["at"]
        notes.append(f"Listening cannot tell where to write it: confirm {written['at']}.")
    else:
        draft.read[name] = point
        if all(entry.gap_s for entry in entries):
            point["max_age_s"] = max(10, math.ceil(3 * max(entry.gap_s for entry in entries)))
        else:
            notes.append("It was not heard to repeat: ask how often it does, and set max_age_s.")
    draft.decide(" ".join(notes))


def _companions(document: dict[str, Any]) -> dict[str, Any]:
    keys: dict[str, Any] = {
        key: name for key, names in _COMPANIONS.items() for name in names if name in document
    }
    if "quality_field" in keys:
        good = document[keys["quality_field"]]
        keys["good"] = [good if isinstance(good, float | bool) else str(good)]
    return keys


def _unit(name: str, family: _Family) -> tuple[str, bool]:
    """The unit, and whether the payload stated it."""
    own, numbers = OWN_UNIT[name], []
    said = family.document.get("unit") if isinstance(family.document, dict) else None
    for value in family.values:
        try:
            number, suffix = quantity(value)
        except Bad:
            continue
        numbers.append(number)
        said = suffix or said
    if stated := UNITS[own].get(str(said).lower()):
        return stated, True
    size = statistics.median(numbers or [0.0])
    if own == "K":
        hottest_c = 35 if name in ("wet_bulb", "dew_point") else 60
        return "K" if size > 200 else "degF" if size > hottest_c else "degC", False
    if own == "W":
        return "W" if size > 2000 else "kW", False
    return ("%" if size > 1 else "1") if own == "1" else own, False

"""Drafts a map from the words in plain topics. Every line of it is a guess, and says so."""

import math
import re
import statistics
from collections import defaultdict
from typing import Any

from coldloop.plant import POINTS, conversion, some
from coldloop.points import ACTUATORS, Combine, Scope
from coldloop_plugins.mqtt.commissioning.discovery.draft import Draft, Heard, in_order
from coldloop_plugins.mqtt.commissioning.discovery.families import COMPANIONS, Family, families
from coldloop_plugins.mqtt.payloads import (
    UNIT_KEYS,
    UNITS,
    Bad,
    quantity,
    unit_word,
    without_status,
)

_BRANCH, _CDU = Scope.BRANCH, Scope.CDU
_SETPOINT = r"(?=.*(\bsp\b|set ?point|stpt))"
_POWER = r"(?=.*(power|\bpwr\b|load|\bkw\b|watt))"
_OUTDOORS = "outdoor|outside|weather|ambient"
_RETURN = r"(?!.*(supply|inlet|air|flow|press|primary|\bsp\b)).*(return|\bret\b|\brtn\b|out"
#: The first that fits wins: a point, the scope that its topics must have, and its words.
_RULES = (
    ("heartbeat", None, r".*(heart ?beat|alive|\bhb\b|watchdog|uptime)"),
    ("leak", None, r".*leak"),
    ("enable", None, r".*(enable|permissive)"),
    ("wet_bulb", None, r".*(wet ?bulb|\bwbt?\b)"),
    ("humidity", None, rf"(?=.*(humid|\brh\b)).*({_OUTDOORS})"),
    ("dry_bulb", None, rf"(?!.*dew).*(dry ?bulb|\boat\b|({_OUTDOORS}).*(temp|air))"),
    ("dew_point", None, r".*dew"),
    ("valve", _BRANCH, r".*valve"),
    ("branch_power", _BRANCH, _POWER),
    ("chip_temperature", _BRANCH, r".*(chip|gpu|cpu|junction)"),
    ("branch_temperature", _BRANCH, rf"{_RETURN}|temp)"),
    ("chiller_power", None, rf"{_POWER}.*chiller"),
    ("fan_power", None, rf"{_POWER}.*(fan|tower|cooler)"),
    ("pump_power", None, rf"{_POWER}.*pump"),
    ("tower", None, rf"{_SETPOINT}.*(tower|facility|\bfws\b)"),
    ("tower_temperature", None, r".*(tower|facility|\bfws\b).*(temp|leaving|supply)"),
    ("dp", _CDU, rf"{_SETPOINT}.*(\bdp\b|press)"),
    ("supply", _CDU, rf"{_SETPOINT}(?!.*(primary|flow))"),
    ("primary_valve", _CDU, r".*valve"),
    ("flow", _CDU, r"(?!.*primary).*flow"),
    ("pressure", _CDU, r"(?!.*primary).*(\bdp\b|diff)"),
    ("supply_temperature", _CDU, r"(?!.*(primary|flow|press)).*(supply|\bsup\b)"),
)
#: For a site that measures no rack, where each CDU is one branch.
_WHOLE_CDU = (("branch_temperature", _CDU, f"{_RETURN})"), ("branch_power", _CDU, _POWER))

_Guesses = dict[str | None, list[Family]]


def draft_plain(heard: dict[str, Heard], *, by_command: bool = False) -> Draft:
    """With `by_command`, values hold until they change, and a setpoint is written where it is."""
    draft = Draft()
    for by_position, rules in ((False, _RULES), (True, _RULES), (True, _RULES + _WHOLE_CDU)):
        guesses = _sorted(found := families(heard, by_position=by_position), rules)
        if (racks := guesses["branch_temperature"]) and _names_all(racks, by_position):
            break
    else:
        draft.decide(f"No topic looks like a rack's temperature among {some(map(str, found), 12)}.")
        return draft
    best = max(racks, key=lambda family: len(family.topics))
    for cdu in in_order(cdu for cdu, _ in best.topics):
        draft.cdus[cdu] = in_order(branch or "1" for owner, branch in best.topics if owner == cdu)
    if by_position:
        draft.decide(f"No word says which level is a CDU and which a rack. Confirm {best}.")
    mapped = {
        name: _map(draft, name, guesses[name], by_command)
        for name, _, _ in _RULES
        if name in POINTS and guesses[name]
    }
    if "dry_bulb" in draft.read and guesses["humidity"] and "wet_bulb" not in draft.read:
        mapped["wet_bulb"] = [*mapped["dry_bulb"], _derive_wet_bulb(draft, guesses["humidity"][0])]
    if mapped.get("dp"):
        _bound_pressure(draft, mapped["dp"][0])
    if not by_command:
        _find_rhythm(draft, {n: _entries(f, heard) for n, f in mapped.items()}, guesses, heard)
    if "leak" not in draft.read:
        draft.decide("No leak point was found, so a leak will not hand the plant back.")
    if not draft.write:
        draft.decide("No setpoint was found. Ask which can be written, and add [plant.write].")
    if guesses[None]:
        draft.decide(f"Heard but not mapped: {some(map(str, guesses[None]), 12)}.")
    return draft


def _names_all(racks: list[Family], by_position: bool) -> bool:
    """False where the same rack is in several families, as under CDUs that no word names."""
    return by_position or len(racks) == 1 or any("{cdu}" in str(family) for family in racks)


def _sorted(found: list[Family], rules: tuple[tuple[str, Scope | None, str], ...]) -> _Guesses:
    one_cdu = not any("{cdu}" in str(family) for family in found)
    guesses: _Guesses = defaultdict(list)
    for family in found:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", str(family)).lower()
        scope = _CDU if one_cdu and family.scope is Scope.SITE else family.scope
        fits = (
            name for name, needs, rule in rules if needs in (None, scope) and re.match(rule, words)
        )
        guesses[next(fits, None)].append(family)
    return guesses


def _entries(used: list[Family], heard: dict[str, Heard]) -> list[Heard]:
    return [heard[topic] for family in used for topic in family.topics.values()]


def _map(draft: Draft, name: str, found: list[Family], by_command: bool) -> list[Family]:
    """Returns the families that it used."""
    best, row = max(found, key=lambda family: len(family.topics)), POINTS[name]
    # Leaks anywhere count, and powers add up. Any other point is one family of topics.
    summed = row.scope is Scope.SITE and row.combine in (Combine.ANY, Combine.SUM)
    used = [f for f in found if f.field_name == best.field_name] if summed else [best]
    places: list[str] = []
    for family in used:
        wanted = {
            _BRANCH: {(cdu, branch) for cdu, names in draft.cdus.items() for branch in names},
            _CDU: {(cdu, "") for cdu in draft.cdus},
        }.get(family.scope, set())
        if wanted <= family.topics.keys():
            places.append(family.pattern)
        elif row.scope is not Scope.SITE or "{" in (family.field_name or ""):
            draft.decide(f"{name} is not mapped: {family} was not heard for every CDU or rack.")
            return []
        else:
            places += family.topics.values()
    point: dict[str, Any] = {"at": places[0] if len(places) == 1 else places}
    notes = [f"{name} is taken to be {some(map(str, used))}, which said {best.values[0]!r:.40}."]
    if row.quantity.unit:
        measure, stated = _unit(name, row.quantity.unit, best)
        point |= measure
        scale = f"{measure['scale']:g} " if "scale" in measure else ""
        notes += [] if stated else [f"Its unit, {scale}{point['unit']}, is a guess from its size."]
    point |= _field(best)
    notes += [f"Confirm that quality {point['good'][0]!r:.40} is good."] if "good" in point else []
    if others := [family for family in found if family not in used]:
        notes.append(f"It could also be {some(map(str, others))}.")
    if name in ACTUATORS and by_command:
        draft.write[name] = point
        notes.append("Confirm that it may be commanded.")
    elif name in ACTUATORS:
        leaf = re.sub(r"[^\w{}]+", "_", best.field_name or "").strip("_")
        shared = leaf and leaf not in ("value", "v")
        written = {"at": f"{best.pattern}/{leaf}/set" if shared else f"{best.pattern}/set"}
        written |= {key: point.pop(key) for key in ("unit", "scale") if key in point}
        positions = name == "valve" and written["unit"] == "%"
        draft.write[name] = written | ({"positions": True} if positions else {})
        draft.write[name]["readback"] = point if len(point) > 1 else point["at"]
        notes.append(f"Listening cannot tell where to write it: confirm {written['at']}.")
    else:
        draft.read[name] = point
    draft.decide(" ".join(notes))
    return used


def _derive_wet_bulb(draft: Draft, humidity: Family) -> Family:
    topic = next(iter(humidity.topics.values()))
    point = {"at": topic, **_unit("humidity", "1", humidity)[0], **_field(humidity)}
    draft.read["wet_bulb"] = draft.read["dry_bulb"] | {"humidity": point}
    draft.decide(f"wet_bulb is worked out from dry_bulb and the humidity on {topic}.")
    return humidity


def _bound_pressure(draft: Draft, family: Family) -> None:
    """The default range is one hall's, and Coldloop takes no CDU that is held outside it."""
    point, numbers = draft.write["dp"], _numbers(family)[0]
    convert = conversion(point["unit"], "kPa", "unit")
    if held_kpa := [kpa for number in numbers if 1 < (kpa := convert.to_own(number)) < 1000]:
        draft.limits["dp_kpa"] = [math.floor(0.8 * min(held_kpa)), math.ceil(max(held_kpa))]
        draft.decide(
            "limits.dp_kpa runs from a fifth under today's lowest setpoint to today's highest. "
            "Set its lower end from the least flow that the servers need."
        )


def _find_rhythm(
    draft: Draft, entries: dict[str, list[Heard]], guesses: _Guesses, heard: dict[str, Heard]
) -> None:
    """Points that repeat get an age. The others are taken to be sent on change."""
    quiet = [n for n in draft.read if not all(entry.is_regular for entry in entries[n])]
    beating = [
        family
        for family in guesses["heartbeat"] or (guesses[None] if quiet else [])
        if all(entry.is_regular for entry in _entries([family], heard))
    ]
    for name in draft.read.keys() - quiet:
        draft.read[name]["max_age_s"] = _age_s(entries[name])
        # What changes at every scan looks regular, but may fall silent once it is steady.
        if quiet and beating and all(entry.repeats for entry in entries[name]):
            draft.read[name]["on_change"] = False
    for name, point in draft.write.items():
        slowest_s = max(entry.gap_s * entry.repeats for entry in entries[name])
        if slowest_s > 8:
            point["confirm_s"] = math.ceil(1.5 * slowest_s)
            draft.decide(f"The read-back of {name} is polled every {slowest_s:.0f} s.")
    if quiet and beating:
        beat = beating[0]
        whole = len(beat.topics) == 1 or set(beat.topics) != {(cdu, "") for cdu in draft.cdus}
        topics = in_order(beat.topics.values())
        draft.read["heartbeat"] = {
            "at": (topics[0] if len(topics) == 1 else topics) if whole else beat.pattern,
            "max_age_s": _age_s(_entries([beat], heard)),
        }
        draft.decide(
            f"The gateway seems to send {some(quiet, 9)} on change only. {beat.pattern} is mapped "
            "as its heartbeat, which vouches for them. Confirm that it stops when the gateway "
            "cannot read its devices, and that the values are retained."
        )
    elif quiet:
        draft.decide(
            f"Not heard to repeat: {some(quiet, 9)}. If they are sent on change only, ask for a "
            'heartbeat, and map it as plant.read.heartbeat = { at = "TOPIC" }. If they are only '
            "slow, set each one's max_age_s."
        )


def _age_s(entries: list[Heard]) -> int:
    return max(10, math.ceil(3 * max(entry.gap_s for entry in entries)))


def _field(family: Family) -> dict[str, Any]:
    if not family.field_name:
        return {}
    keys: dict[str, Any] = {"field": family.field_name}
    beside = family.parent if isinstance(family.parent, dict) else {}
    within = "" if family.field_name in beside else "".join(family.field_name.rpartition(".")[:2])
    keys |= {key: within + n for key, names in COMPANIONS.items() for n in names if n in beside}
    if "quality_field" in keys:
        good = beside[keys["quality_field"].removeprefix(within)]
        usable = isinstance(good, float | bool) and math.isfinite(good)
        keys["good"] = [good if usable else str(good)]
    return keys


def _numbers(family: Family) -> tuple[list[float], Any]:
    """Its values, and any unit that came with them."""
    beside, numbers = family.parent if isinstance(family.parent, dict) else {}, []
    said = next((beside[key] for key in UNIT_KEYS if key in beside), None)
    for value in family.values:
        try:
            number, suffix = quantity(without_status(value))
        except Bad:
            continue
        numbers.append(number)
        said = suffix or said
    return numbers, said


def _unit(name: str, own: str, family: Family) -> tuple[dict[str, Any], bool]:
    """The unit and any scale, and whether the payload stated it."""
    numbers, said = _numbers(family)
    if stated := UNITS[own].get(unit_word(said)):
        return {"unit": stated}, True
    size = statistics.median(numbers or [0.0])
    if own == "K" and size > 150 and all(number.is_integer() for number in numbers):
        return {"unit": "degF" if size > 600 else "degC", "scale": 0.1}, False
    if own == "K":
        hottest_c = {"wet_bulb": 35, "dew_point": 35, "dry_bulb": 48, "chip_temperature": 100}
        unit = "K" if size > 230 else "degF" if size > hottest_c.get(name, 60) else "degC"
    else:
        unit = {"W": "W" if size > 2000 else "kW", "1": "%" if size > 1 else "1"}.get(own, own)
    return {"unit": unit}, False

"""A first `[trends]` table, guessed from an export's names, for a person to confirm."""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coldloop.config.trends import TrendSettings
from coldloop.model.tables import words
from coldloop.model.trends.export import Export
from coldloop.points import ACTUATORS, POINTS, Combine, Point, Scope
from coldloop.text import plain

if TYPE_CHECKING:
    from coldloop.config.settings import Settings

#: By Coldloop's own unit: the units that a name may end with, and how they are spelt there.
_UNITS = {
    "K": {"degC": "c|deg ?c|celsius", "degF": "f|deg ?f|fahrenheit", "K": "k"},
    "W": {"kW": "kw", "MW": "mw", "W": "w"},
    "kPa": {"kPa": "kpa", "psi": "psi[dg]?", "bar": "bar", "mbar": "mbar", "Pa": "pa"},
    "L/s": {"gpm": "gpm", "L/min": "lpm|l min", "L/s": "lps|l s", "m3/h": "m3 ?h"},
    "1": {"%": "pct|percent"},
}
_SETPOINT = r"\b(sp|stpt|spt|set)\b|set ?point|soll|consign|instel|borvard"
_FACILITY = r"\b(fws?|cws?|fcw|chws?|ct)\b|facil|tower|condenser|prima|kuhlwasser|kaltwasser|anlage"
_RETURN = r"\bret|rue?ckl|\brl\b|ritorno|outlet"
_SUPPLY = r"sup|vorl|\bvl\b|depart|aller|impuls|\bida\b|inlet|aanv|mandata|fr[ae]ml|sumin"
_LOAD = r"power|load|heat|\bit\b|leistung|last|puissance|charge|poten|carga|vermogen|kw"
_PUMP = "pump|pomp|bomba"
_OUTDOOR = (
    r"dry ?bulb|\b(oat?|t?db|ext)\b|outdoor|outside|ambient|auss?en|trockenkugel|exteri|estern"
    r"|bulbo sec|buiten|\bute"
)
_WATER = rf"{_FACILITY}|water|wasser|\beau\b|agua|acqua|vorl"
_CHILLER = (
    r"chiller|kae?ltemasch|kaltwassersatz|\bkm\b|compress|froid|enfriador|frigo|koelmach|kylm"
)
_WET = r"tower|turm|\bct\b|torre|\btours?\b|toren"
_DRY = r"dry ?cool|trockenk|refrigerants? secs?\b|droge|adiabat"
_RUNNING = r"\brun(ning)?\b|status|state|on off|betrieb|lauft|march[ae]|etat|estado|bedrijf"
#: Each point, whether it is a CDU's, its words, and words that rule it out. The first that fits
#: a column takes it.
_ROLES = (
    ("supply", True, _SETPOINT, f"{_FACILITY}|{_RETURN}"),
    ("dp", True, _SETPOINT, _FACILITY),
    ("tower", False, _SETPOINT, f"{_RETURN}|chiller|room"),
    ("chip_temperature", True, "gpu|cpu|chip|junction|puce", ""),
    ("branch_temperature", True, _RETURN, f"{_FACILITY}|{_SETPOINT}"),
    ("supply_temperature", True, _SUPPLY, _FACILITY),
    ("cdu_pump_power", True, _PUMP, ""),
    ("branch_power", True, _LOAD, ""),
    ("pressure", True, r"\bdp\b|δ ?p|diff|delta|(cdu ?\w*) (pres|druc?k)", f"{_FACILITY}|filt"),
    ("flow", True, "flow|durchfl|volumenstrom|debi|caudal|portata", _FACILITY),
    ("primary_valve", True, "valv|ventil|vanne|klep", ""),
    ("running", True, _RUNNING, "alarm|fault|leak|stor|defaut"),
    ("wet_bulb", False, r"wet ?bulb|\bt?wb\b|feuchtkugel|humide|humedo|umido|natte", ""),
    ("dew_point", False, "dew|taupunkt|rosee|rocio|dauw", _OUTDOOR),
    ("dry_bulb", False, _OUTDOOR, "dew|taupunkt"),
    ("tower_temperature", False, _WATER, f"{_RETURN}|{_SETPOINT}"),
    ("chiller_power", False, _CHILLER, _PUMP),
    ("pump_power", False, _PUMP, ""),
    ("fan_power", False, f"fan|ventila|lue?fter|cooler|kue?hl(er|werk)|flakt|aero|{_WET}", ""),
    ("hall_load", False, r"\b(it|ti)\b|load|last|charge|carga|carico|informati", ""),
    ("humidity", False, r"umid|\brh\b|feuchte|humedad|vocht", "room|hall|raum|salle"),
)
_OTHER_UNITS = {"humidity": "1", "hall_load": "W"}
_CDU = re.compile(
    r"(?i)cdu[-_ .#]*([^\W_]+(?:[-.]\d\d?(?![^\W_]))?)"
    r"|(?:row|loop|pod|groupe?|gruppe|grupo|reihe|kreis|fila|rang[ée]e|boucle|rij)[-_ .#]*"
    r"(\d[^\W_]*|(?:(?<=[-_ .#])[a-z]|(?-i:(?<=[a-z])[A-Z]))\d*)(?![^\W_])"
)
_BRANCH = re.compile(r"(?i)(?:rack|branch|cabinet|baie|schrank)[-_ .#]*([a-z]?\d+|[a-z](?![^\W_]))")


@dataclass(frozen=True)
class Draft:
    toml: str

    @property
    def tables(self) -> dict[str, Any]:
        return tomllib.loads(self.toml)


@dataclass(frozen=True)
class _Column:
    name: str
    unit: str
    cdu: str = ""
    branch: str = ""
    #: Its name, with marks for its CDU or unit, and its branch.
    pattern: str = ""
    #: Its unit's name, in a group.
    member: str = ""


@dataclass(frozen=True)
class _Layout:
    #: By CDU. A CDU's only branch has no name.
    branches: dict[str, list[str]]
    units: dict[str, list[str]]


def unit_in(name: str, own: str) -> str | None:
    """The unit at the end of a column's name, if it is one for that quantity."""
    said = words(name.replace("%", " pct"))
    spellings = _UNITS.get(own, {}).items()
    return next((unit for unit, spelt in spellings if re.search(rf"\b({spelt})$", said)), None)


def draft(paths: Sequence[Path], settings: "Settings") -> Draft:
    table = settings.trends or TrendSettings()
    found = {n: seen for path in paths for n, seen in Export(Path(path), table).survey().items()}
    roles: dict[str, list[_Column]] = defaultdict(list)
    for name, (beside, typical) in found.items():
        if guess := _guess(name, beside, typical):
            roles[guess[0]].append(guess[1])
    layout = _layout(roles)

    lines: dict[bool, list[str]] = {False: [], True: []}
    used: set[str] = set()
    air, humidity = roles["dry_bulb"][:1], roles["humidity"][:1]
    for name, point in POINTS.items():
        derived = name == "wet_bulb" and not roles[name] and air and humidity
        if point.scope is Scope.SITE:
            columns = air if derived else _of_site(roles[name])
            at = [column.name for column in columns]
        else:
            columns, at = _by_place(roles[name], point, layout)
        if columns:
            entry = f"at = {_text(at[0] if len(at) == 1 else at)}"
            entry += f", unit = {_text(columns[0].unit)}" * bool(columns[0].unit)
            entry += f", humidity = {{ at = {_text(humidity[0].name)} }}" if derived else ""
            lines[name in ACTUATORS].append(f"{name} = {{ {entry} }}")
            used |= {column.name for column in columns + humidity * bool(derived)}
    for name, what in (("branch_temperature", "return (°C)"), ("branch_power", "load (kW)")):
        if not any(line.startswith(name) for line in lines[False]):
            lines[False].append(f'# {name} = {{ at = "CDU {{cdu}} {what}" }}   # needed, not found')
    return Draft(_written(layout, lines, used, list(found)))


def _layout(roles: dict[str, list[_Column]]) -> _Layout:
    """A CDU is what has a load. It also moves each unit's columns to the CDU of its group."""
    returns = roles["branch_temperature"]
    whole = returns and not roles["branch_power"] and roles["hall_load"]
    if whole:  # One load for all, so they share a header.
        roles["branch_power"] = [replace(roles["hall_load"][0], cdu="hall")]
    cooled = {name for column in returns for name in (column.cdu, _group(column.cdu), "hall")}
    loads = [column for column in roles["branch_power"] if column.cdu in cooled]
    cdus = list(dict.fromkeys(column.cdu for column in loads or returns))
    units: dict[str, list[str]] = defaultdict(list)
    for columns in roles.values():
        for at, column in enumerate(columns):
            if column.cdu and column.cdu not in cdus:
                group = "hall" if whole else _group(column.cdu)
                if group in cdus:
                    pattern = column.pattern.replace("{cdu}", "{unit}")
                    columns[at] = replace(column, cdu=group, member=column.cdu, pattern=pattern)
                    units[group] += [column.cdu] * (column.cdu not in units[group])
    racks = dict.fromkeys((each.cdu, each.branch) for each in returns if each.branch)
    loaded = {(each.cdu, each.branch) for each in roles["branch_power"]} or racks.keys()
    if not racks.keys() <= loaded:
        racks = {}
    return _Layout({cdu: [b for c, b in racks if c == cdu] or [""] for cdu in cdus}, units)


def _group(unit: str) -> str:
    """A1 is of A, and 1b and 1.2 are of 1, but 12 is of none."""
    stem = re.fullmatch(r"(.+)[-.]\d+|(.*\D)\d+|(.*\d)\D", unit)
    return stem[stem.lastindex or 1] if stem else ""


def _guess(name: str, beside: str, typical: float) -> tuple[str, _Column] | None:
    cdu, branch, pattern = "", "", name
    if match := _BRANCH.search(name):
        branch, pattern = match[1], f"{name[: match.start(1)]}{{branch}}{name[match.end(1) :]}"
    if match := _CDU.search(pattern):
        cdu, (start, end) = match[match.lastindex or 1], match.span(match.lastindex or 1)
        pattern = f"{pattern[:start]}{{cdu}}{pattern[end:]}"
    said = words(re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|SP\b)", " ", name))
    units = {own: unit for own in _UNITS if (unit := unit_in(f"{name} {beside}", own))}
    if not units:
        units = _implied(said, typical)
    for role, of_cdu, spelt, unless in _ROLES:
        own = POINTS[role].quantity.unit or "" if role in POINTS else _OTHER_UNITS[role]
        fits = re.search(spelt, said) and not (unless and re.search(unless, said))
        if own in units and of_cdu == bool(cdu) and fits:
            return role, _Column(name, units[own], cdu, branch, pattern)
    return None


def _implied(said: str, typical: float) -> dict[str, str]:
    """For a name with no unit: the likeliest one, by its words and its values."""
    if re.search(r"\bdp\b|press|presi|druc?k", said):
        return {"kPa": "bar" if typical < 6 else "psi" if typical < 50 else "kPa"}
    if re.search(r"power|load|leistung|puissance|potencia|\bp (it|pump)", said):
        return {"W": "W" if typical > 3000 else "kW"}
    if re.search(rf"temp|\bt\b|bulb|{_SETPOINT}|supply|return|lauf", said):
        hottest_c = 90 if re.search("gpu|cpu|chip", said) else 50
        return {"K": "K" if typical > 230 else "degF" if typical > hottest_c else "degC"}
    return {"1": "%"} if re.search("valve|humid", said) else {"": ""}


def _of_site(columns: list[_Column]) -> list[_Column]:
    """The site's meters add up, if they are in one unit."""
    alike = [column for column in columns if column.unit == columns[0].unit]
    totals = [column for column in alike if re.search("(?i)total|gesamt", column.name)]
    return totals[:1] or (alike if alike and alike[0].unit in _UNITS["W"] else alike[:1])


def _by_place(
    columns: list[_Column], point: Point, layout: _Layout
) -> tuple[list[_Column], list[str]]:
    """The columns that cover every CDU, unit or branch, and what to write for them. Or none."""
    by_cdu = [(cdu, "", "") for cdu in layout.branches]
    by_unit = [(cdu, unit, "") for cdu in layout.branches for unit in layout.units.get(cdu, [""])]
    by_branch = [(cdu, "", name) for cdu, names in layout.branches.items() for name in names]
    ways = [by_unit] if point.scope is Scope.UNIT else [by_cdu, by_unit]
    if point.scope is Scope.BRANCH and by_branch != by_cdu:
        ways = [by_branch]
    # Several racks or pumps in one place make one value, where every CDU has the same ones.
    several = point.combine in (Combine.SUM, Combine.MAX)
    for places in ways:
        found: dict[tuple[str, str, str], dict[str, _Column]] = defaultdict(dict)
        for each in (each for each in columns if each.unit == columns[0].unit):
            branch = each.branch if places is by_branch else ""
            pattern = each.pattern if branch else each.pattern.replace("{branch}", each.branch)
            found[each.cdu, each.member, branch][pattern] = each
        if not places or not all(place in found for place in places):
            continue
        shared = [name for name in found[places[0]] if all(name in found[p] for p in places)]
        if len({re.sub(r"\d+", "", name) for name in shared}) > 1 or not several:
            shared = sorted(shared, key=lambda name: bool(found[places[0]][name].branch))[:1]
        if shared and (len(shared) > 1 or len(places) > 1):
            if len(shared) == 1 or all(len(found[place]) == len(shared) for place in places):
                return [found[place][name] for place in places for name in shared], shared
            continue
        firsts = [next(iter(found[place].values())) for place in places]
        if places is by_branch or not any(each.branch for each in firsts):
            return firsts, [each.name for each in firsts]
    return [], []


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _inline(table: dict[str, list[str]]) -> str:
    pairs = (f"{_text(key)} = {_text(names if any(names) else 1)}" for key, names in table.items())
    return f"{{ {', '.join(pairs)} }}"


def _written(
    layout: _Layout, lines: dict[bool, list[str]], used: set[str], names: list[str]
) -> str:
    branches = layout.branches
    alike = len({tuple(each) for each in branches.values()}) == 1
    first = next(iter(branches.values()), [""])
    shape = _inline(branches) if branches and not alike else _text(first if any(first) else 1)
    mapped = "\n".join(lines[False])
    said = " ".join(map(words, names))
    named = [kind for kind, s in (("tower", _WET), ("dry_cooler", _DRY)) if re.search(s, said)]
    rejection = '# rejection = "tower"   # or "dry_cooler". By default the fit tries both'
    if "fan_power" not in mapped or len(named) == 1:
        kind = named[0] if "fan_power" in mapped else "none"
        rejection = f'rejection = "{kind}"   # "tower", "dry_cooler" or "none"'
    unused = [f"#   {plain(name, 100)}" for name in names if name not in used]
    return "\n".join(
        [
            "[site]",
            f"cdus = {_text(list(branches) or ['1'])}",
            f"branches = {shape}",
            *[f"units = {_inline(layout.units)}   # N+1 on one header"] * bool(layout.units),
            "# timezone = \"America/Chicago\"   # of the export's times; by default this host's",
            "\n[model]",
            rejection,
            f"chiller = {_text('chiller_power' in mapped)}",
            "\n[trends.read]",
            mapped,
            "\n[trends.setpoints]",
            *lines[True],
            *["\n# Not mapped:"] * bool(unused),
            *unused[:40],
            *[f"#   and {len(unused) - 40:,} more"] * (len(unused) > 40),
        ]
    )

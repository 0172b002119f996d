"""The plant's parts in one tick: each CDU, the facility, and their setpoints at each stage."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coldloop.codes import Mode
from coldloop.config.model import ModelSettings
from coldloop.control.record import TickRecord
from coldloop.explain import Units, asked, hottest
from coldloop.explain.stages import branch_name, cdus_of, concerned
from coldloop.points import ACTUATORS, COOLING_POWER, SENSORS, Point, Scope
from coldloop.reasons import Because
from coldloop.site import Floats, Ints
from coldloop.web.words import badge, holder, sent

LISTED_BRANCHES = 6
#: What each machine of the facility is called, and the sensors that are shown on it.
_MACHINES = {
    "tower": ("Tower", ("wet_bulb", "fan_power")),
    "dry_cooler": ("Dry cooler", ("dry_bulb", "fan_power")),
    "chiller": ("Chiller", ("chiller_power",)),
}

Card = dict[str, Any]
Fact = tuple[str, str]


def worst_first(badness: Floats, most: int) -> Ints:
    """All in their own order if they are few, so that a small site's rows hold still."""
    if len(badness) <= most:
        return np.arange(len(badness))
    return np.argsort(-np.nan_to_num(badness, nan=1e5), kind="stable")[:most]


def _title(label: str) -> str:
    return label[0].upper() + label[1:]


class Cards:
    def __init__(self, record: TickRecord, units: Units) -> None:
        self._record, self._units, self._site = record, units, record.rules.site
        self._asked, self._in_force, self._sent = asked(record), record.in_force, sent(record)

    def scale(self, cdu: int | None) -> Card:
        rules = self._record.rules
        trip_k = rules.limits.branch_trip_k
        if cdu is not None:
            trip_k = rules.limits.of(self._site).branch_trip_k[self._site.first_branch[cdu]]
        stops = {"target": rules.objective.target_k, "ceiling": rules.objective.ceiling_k}
        if rules.objective.kind == "energy":
            del stops["target"]
        stops["trip"] = trip_k
        return {name: {"k": k, "text": self._units.show(k, "K")} for name, k in stops.items()}

    def figures(self, cdu: int | None) -> list[Card]:
        """The few that are read from across the room."""
        record, site, show = self._record, self._site, self._units.show
        reading, objective = record.reading, record.rules.objective
        here = site.per_branch(concerned(record, cdu))
        peak = {"label": "Hottest branch", "value": "unknown", "note": "", "tone": "warn"}
        if (branch := hottest(record, cdu)) is not None:
            peak_k = reading.branch_temperature_k[branch]
            tone = "bad" if record.tripped[branch] else "warn" * int(peak_k > objective.ceiling_k)
            peak |= {"value": show(peak_k, "K"), "note": branch_name(site, branch), "tone": tone}
        figures = [peak]

        def add(label: str, value: float, own: str, note: str = "", tone: str = "") -> None:
            figures.append({"label": label, "value": show(value, own), "note": note, "tone": tone})

        if "chip_temperature" in site.sensors:
            chip_k = np.fmax.reduce(reading.chip_temperature_k, where=here, initial=math.nan)
            limit_k = objective.chip_ceiling_k
            note = f"ceiling {show(limit_k, 'K')}" if limit_k else ""
            add("Hottest chip", chip_k, "K", note, "warn" * int(chip_k > (limit_k or math.inf)))
        if "branch_power" in site.sensors:
            add("Load", reading.branch_power_w[here].sum(), "W")
        meters = [
            SENSORS[n].label.removesuffix(" power") for n in COOLING_POWER if n in site.sensors
        ]
        if cdu is None and meters:
            add("Cooling power", reading.cooling_power_w(site), "W", ", ".join(meters))
        if cdu is not None and "supply_temperature" in site.sensors:
            add("Supply temperature", reading.supply_temperature_k[cdu], "K")
        return figures

    def facility(self, model: ModelSettings) -> Card:
        sensors, reading = self._site.sensors, self._record.reading
        kinds = [model.rejection, *["chiller"] * (model.chiller or "chiller_power" in sensors)]
        machines = {kind: _MACHINES[kind] for kind in kinds if kind in _MACHINES}
        placed = {"tower_temperature", *(n for _, names in machines.values() for n in names)}
        others = [
            p.name for p in SENSORS.values() if p.scope is Scope.SITE and p.name not in placed
        ]
        water_k, setpoints = reading.tower_temperature_k, self._setpoints(None)
        return {
            "machines": [
                {"name": name, "icon": kind, "facts": self._readings(list(names))}
                for kind, (name, names) in machines.items()
            ],
            "water": "tower_temperature" in sensors and self._units.show(water_k, "K"),
            "facts": self._held(setpoints, None) + self._readings(others),
            "setpoints": setpoints,
        }

    def cdu(self, cdu: int, most_branches: int = LISTED_BRANCHES) -> Card:
        record, site = self._record, self._site
        own = self._places(Scope.BRANCH, cdu)
        shown = own[worst_first(record.reading.branch_temperature_k[own], most_branches)]
        tripped, setpoints = record.tripped[own].any(), self._setpoints(cdu)
        badges = [badge("tripped", "bad")] * int(tripped)
        # What holds for the whole site is said once, above the cards.
        if not self._sent[cdu] and (self._sent.any() or record.modes[cdu] is Mode.OUT):
            badges += holder(record, cdu)[1]
        if any(o.actuator != "tower" and o.cdu in (None, cdu) for o in record.orders.overrides):
            badges.append(badge("override", "note"))
        load_w = record.reading.branch_power_w[own].sum()
        return {
            "name": site.cdus[cdu],
            "mode": record.modes[cdu],
            "sent": self._sent[cdu],
            "tripped": tripped,
            "badges": badges,
            "load": self._units.show(load_w, "W") if "branch_power" in site.sensors else "",
            "branches": [self._branch(branch) for branch in shown.tolist()],
            "more_branches": len(own) - len(shown),
            "facts": self._supply(cdu) + self._held(setpoints, cdu),
            "setpoints": setpoints,
        }

    def in_full(self, cdu: int) -> Card:
        site, show, rules = self._site, self._units.show, self._record.rules
        bounds, scale = rules.limits.of(site), self.scale(cdu)
        limits = [(_title(name), stop["text"]) for name, stop in scale.items()]
        for point in self._actuators(Scope.CDU):
            ends = [end[cdu] for end in getattr(bounds, point.field)]
            limits.append((_title(point.label), show(ends, point.quantity.unit)))
        readings = self._readings([p.name for p in SENSORS.values() if p.scope is Scope.CDU], cdu)
        if "running" in site.sensors:
            for unit in self._places(Scope.UNIT, cdu):
                running = self._value(SENSORS["running"], self._record.reading.running[unit])
                readings.append((f"Unit {site.unit_names[unit][1]} running", running))
        return self.cdu(cdu, site.n_branches) | {
            "scale": scale,
            "figures": self.figures(cdu),
            "readings": readings + self._readings(["tower_temperature"]),
            "limits": limits,
        }

    def _supply(self, cdu: int) -> list[Fact]:
        return [("Supply now", value) for _, value in self._readings(["supply_temperature"], cdu)]

    def _branch(self, branch: int) -> Card:
        reading = self._record.reading
        kelvin = reading.branch_temperature_k[branch]
        others = [p.name for p in SENSORS.values() if p.scope is Scope.BRANCH][1:]
        return {
            "name": self._site.branch_names[branch][1],
            "k": kelvin,
            "temperature": self._units.show(kelvin, "K"),
            "note": ", ".join(
                f"{n.lower()} {value}" for n, value in self._readings(others, branch)
            ),
        }

    def _readings(self, names: list[str], place: int | None = None) -> list[Fact]:
        """Of those sensors that the site has."""
        points = (SENSORS[name] for name in names if name in self._site.sensors)
        found = ((point, getattr(self._record.reading, point.field)) for point in points)
        return [
            (_title(p.label), self._value(p, v if place is None else v[place])) for p, v in found
        ]

    def _value(self, point: Point, value: float) -> str:
        if point.quantity.unit is None and not math.isnan(value):
            return "yes" if value else "no"
        return self._units.show(value, point.quantity.unit)

    def _setpoints(self, cdu: int | None) -> list[Card]:
        """A CDU's, or else the facility's."""
        record, rows = self._record, []
        scopes = [Scope.SITE] if cdu is None else [Scope.CDU, Scope.BRANCH]
        for point in (point for scope in scopes for point in self._actuators(scope)):
            wanted = [
                getattr(each.offer.proposal, point.field, None) for each in record.shadows
            ]  # What a challenger asks says more than the one step that the guard would allow.
            rules = {
                each.rule
                for each in record.interventions
                if each.actuator == point.name and (cdu is None or cdu in cdus_of(self._site, each))
            }
            stages = {"asked": self._asked, "command": record.command, "in_force": self._in_force}
            row: Card = {
                name: self._shown(point, getattr(stage, point.field), cdu)
                for name, stage in stages.items()
            }
            changed = row["asked"] != row["command"] or Because.TRIP in rules
            rows.append(
                row
                | {"name": point.name, "label": point.label, "rules": sorted(rules) * changed}
                | {"challengers": [self._shown(point, values, cdu) for values in wanted]}
            )
        return rows

    def _shown(self, point: Point, values: ArrayLike | None, cdu: int | None) -> str:
        if values is None:
            return "–"
        own, values = point.quantity.unit, np.asarray(values, float)
        if cdu is not None and values.ndim:
            values = values[self._places(point.scope, cdu)]
        if 1 < values.size <= LISTED_BRANCHES and np.isfinite(values).all():
            numbers = " / ".join(self._units.number(each, own) for each in values)
            return f"{numbers}{self._units.symbol(own)}"
        return self._units.show(values, own)

    def _held(self, setpoints: list[Card], cdu: int | None) -> list[Fact]:
        """A card has room for one stage of each setpoint, and must say whose it is."""
        rows = [row for row in setpoints if ACTUATORS[row["name"]].scope is not Scope.BRANCH]
        ours = self._sent.any() if cdu is None else self._sent[cdu]
        whose, stage = ("Sent", "command") if ours else ("BMS", "in_force")
        return [(f"{whose} {'setpoint' if cdu is None else r['label']}", r[stage]) for r in rows]

    def _actuators(self, scope: Scope) -> list[Point]:
        return [
            p for p in ACTUATORS.values() if p.scope is scope and p.name in self._site.actuators
        ]

    def _places(self, scope: Scope, cdu: int) -> Ints:
        return np.flatnonzero(self._site.cdu_of(scope) == cdu)

"""Drafts a map from DSX metadata. A tag path is opaque, so nothing is read into one."""

import re
from collections import defaultdict
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from coldloop.text import some
from coldloop_plugins.mqtt.commissioning.discovery.draft import Draft, Heard, in_order
from coldloop_plugins.mqtt.dsx import METADATA, REQUEST, point_of, value_topic
from coldloop_plugins.mqtt.payloads import parse_object
from coldloop_plugins.mqtt.settings import INTEGRATION

_RETURN = "RackLiquidReturnTemperature"
_SIDES = ("Primary", "Secondary", "Supply", "Return")


@dataclass(frozen=True)
class _Point:
    path: str
    metadata: dict[str, Any]
    #: None if no value was heard.
    value: Any

    @property
    def topic(self) -> str:
        return value_topic(self.path)

    def texts(self, key: str) -> list[str]:
        listed = self.metadata.get(key)
        return (
            [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []
        )

    def is_at(self, *areas: str) -> bool:
        return set(areas) <= set(self.texts("processArea"))

    @property
    def is_setpoint(self) -> bool:
        return self.metadata.get("isSetpoint") is True


class _Catalogue:
    """The points of each object, by the object's type and identifier, and by the point's type."""

    def __init__(self, heard: dict[str, Heard]) -> None:
        self.objects: dict[str, dict[str, dict[str, list[_Point]]]] = defaultdict(
            lambda: defaultdict(lambda: defaultdict(list))
        )
        for topic in in_order(t for t in heard if t.startswith(METADATA)):
            path, metadata = point_of(topic), parse_object(heard[topic].payload)
            keys = ("rackLocationId", "objectId", "associateId")
            owner = next((metadata[k] for k in keys if isinstance(metadata.get(k), str)), None)
            if owner is not None and path.count("/") >= 2 and "{" not in path:
                value = parse_object(heard.get(value_topic(path), Heard()).payload).get("value")
                object_type, point_type, _ = path.split("/", 2)
                self.objects[object_type][owner][point_type].append(_Point(path, metadata, value))

    def of(self, object_type: str, owner: str, point_type: str) -> list[_Point]:
        return self.objects[object_type][owner][point_type]

    def every(self, object_type: str, point_type: str) -> list[_Point]:
        return [p for points in self.objects[object_type].values() for p in points[point_type]]


def draft_dsx(heard: dict[str, Heard]) -> Draft:
    found, draft = _Catalogue(heard), Draft(plant={"profile": "dsx"})
    _lay_out(found, draft)
    if draft.cdus:
        _map_racks(found, draft)
        _map_cdus(found, draft)
        _map_air(found, draft)
        for cdu in draft.cdus:
            _doubt(found, draft, cdu)
        _note_gaps(found, draft, heard)
    return draft


def _lay_out(found: _Catalogue, draft: Draft) -> None:
    racks = in_order(found.objects["Rack"])
    cooled = {rack for rack in racks if found.of("Rack", rack, _RETURN)}
    taken: set[str] = set()
    for cdu in in_order(found.objects["CDU"]):
        points = (p for listed in found.objects["CDU"][cdu].values() for p in listed)
        served = in_order(rack for point in points for rack in point.texts("servesId"))
        if absent := [rack for rack in served if rack not in cooled]:
            draft.decide(
                f"{cdu} also serves {some(absent, 8)}, with no return temperature. Coldloop "
                "cannot protect a rack that it cannot see: confirm that these are empty."
            )
        if shared := [rack for rack in served if rack in taken]:
            draft.decide(
                f"{cdu} shares {some(shared)} with another CDU, under which they are listed. "
                "CDUs in parallel need one setpoint: ask for one request point for the group."
            )
        if own := [rack for rack in served if rack in cooled and rack not in taken]:
            draft.cdus[cdu] = own
            taken.update(own)
    if left := [rack for rack in racks if rack not in taken]:
        draft.decide(f"Left out, having no return temperature or no CDU: {some(left, 8)}.")


def _one_each(draft: Draft, what: str, choices: dict[str, list[_Point]]) -> list[_Point]:
    """The first candidate of each owner, or nothing if one of them has none."""
    if lacking := [owner for owner, points in choices.items() if not points]:
        draft.decide(f"The {what} is not mapped, because there is none for {some(lacking)}.")
        return []
    for owner, points in choices.items():
        if len(points) > 1:
            draft.decide(
                f"{owner} has {len(points)} points that could be its {what}, and their metadata "
                f"does not say which. The draft has {points[0].topic}. Ask the BMS contractor "
                f"whether it should be {some(p.topic for p in points[1:])}."
            )
    return [points[0] for points in choices.values()]


def _read(draft: Draft, name: str, points: list[_Point]) -> None:
    if points:
        draft.read[name] = {"at": [point.topic for point in points]}


def _map_racks(found: _Catalogue, draft: Draft) -> None:
    racks = [rack for served in draft.cdus.values() for rack in served]
    for name, point_type in (("branch_temperature", _RETURN), ("branch_power", "RackPower")):
        choices = {rack: found.of("Rack", rack, point_type) for rack in racks}
        _read(draft, name, _one_each(draft, name.replace("_", " "), choices))
    kinds = ("RackLeakDetect", "RackLeakSensorFault")
    leaks = [point for rack in racks for kind in kinds for point in found.of("Rack", rack, kind)]
    leaks += [point for cdu in draft.cdus for point in found.of("CDU", cdu, "LeakDetect")]
    leaks += found.every("Sensor", "LeakDetect")
    _read(draft, "leak", leaks)
    draft.decide(
        f"Any of {len(leaks)} leak points, sensor faults included, hands the plant back, and so "
        "does one that is unknown. Remove any that belongs to another loop."
        if leaks
        else "There is no leak point, so a leak will not hand the plant back. Ask for one."
    )


def _map_cdus(found: _Catalogue, draft: Draft) -> None:
    def supplies(setpoint: bool) -> dict[str, list[_Point]]:
        return {
            cdu: [
                point
                for point in found.of("CDU", cdu, "LiquidTemperature")
                if point.is_at("Secondary", "Supply") and point.is_setpoint == setpoint
            ]
            for cdu in draft.cdus
        }

    _read(draft, "supply_temperature", _one_each(draft, "supply temperature", supplies(False)))
    if available := [p.topic for cdu in draft.cdus for p in found.of("CDU", cdu, "Available")]:
        draft.decide(
            "No enable point is mapped, because the states of Available vary by vendor. If 1 "
            f"means that Coldloop may control, map {some(available)} as plant.read.enable."
        )
    choices = {cdu: found.of("CDU", cdu, REQUEST) for cdu in draft.cdus}
    requests = _one_each(draft, "setpoint request", choices)
    integrations = in_order(str(point.metadata.get("integration", "")) for point in requests)
    if len(integrations) != 1 or not re.match(INTEGRATION, integrations[0]):
        if requests:
            draft.decide(f"The requests do not name one integration ({some(integrations)}).")
        return
    draft.plant["integration"] = integration = integrations[0]
    draft.decide(
        f"The setpoint request belongs to the integration {integration}. Confirm that this is "
        "the name given to Coldloop, and that no other system publishes under it."
    )
    draft.write["supply"] = {"at": [value_topic(point.path, integration) for point in requests]}
    if readbacks := _one_each(draft, "supply setpoint in force", supplies(True)):
        draft.write["supply"]["readback"] = [point.topic for point in readbacks]


def _map_air(found: _Catalogue, draft: Draft) -> None:
    pairs: list[tuple[_Point, _Point]] = []
    for sensor in found.objects["Sensor"].values():
        air, humidity = (
            [point for point in sensor[kind] if point.is_at("ColdAisle") and not point.is_setpoint]
            for kind in ("AirTemperature", "AirRelativeHumidity")
        )
        if len(air) == len(humidity):
            pairs += zip(air, humidity, strict=True)
    if not pairs:
        draft.decide("No dew point is mapped. Keep limits.supply_k above the room's worst.")
        return
    _read(draft, "dew_point", [air for air, _ in pairs])
    draft.read["dew_point"]["humidity"] = [humidity.topic for _, humidity in pairs]
    draft.decide(
        "The dew point comes from cold-aisle temperatures and humidities, paired in the order "
        "listed. Confirm that each pair is one sensor."
    )


def _doubt(found: _Catalogue, draft: Draft, cdu: str) -> None:
    for point in (p for listed in found.objects["CDU"][cdu].values() for p in listed):
        for area in point.texts("processArea"):
            if area not in _SIDES and (near := get_close_matches(area[:50], _SIDES, cutoff=0.85)):
                draft.decide(
                    f"{METADATA}{point.path} has the process area {area!r}. Is it {near[0]!r}?"
                )
    flows = [p.value for rack in draft.cdus[cdu] for p in found.of("Rack", rack, "RackLiquidFlow")]
    if any(isinstance(flow, float) and flow > 0 for flow in flows):
        for point in found.of("CDU", cdu, "LiquidFlow"):
            if point.value == 0:
                draft.decide(
                    f"{cdu} reports a flow of 0 on {point.topic}, while its racks have flow. "
                    "Confirm that it is the CDU that cools them, and not a standby."
                )


def _note_gaps(found: _Catalogue, draft: Draft, heard: dict[str, Heard]) -> None:
    mapped = [
        topic for point in draft.read.values() for topics in point.values() for topic in topics
    ]
    mapped += draft.write.get("supply", {}).get("readback", [])
    if quiet := [topic for topic in mapped if topic not in heard]:
        draft.decide(
            f"No value came on {some(quiet)}. A quiet point repeats only every 100 s: check with "
            "`coldloop points --duration 2m`."
        )
    if not found.every("System", "HeartbeatTimestampIntegration"):
        draft.decide(
            "The BMS has no heartbeat point for an integration, so it cannot tell when Coldloop "
            "dies. Have one added before control mode."
        )
    draft.decide(
        "No tower and no wet bulb are mapped. DSX's one standard write is the supply setpoint, "
        "so the tower, the pumps and the valves stay with the BMS."
    )

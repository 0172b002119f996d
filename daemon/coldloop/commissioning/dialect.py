"""The BMS's side of a point map: the payloads that it sends, and how it reads ours."""

import json
import re
from collections.abc import Iterator
from typing import Any

from coldloop.config.mqtt import PLACEHOLDERS
from coldloop.plants.mqtt import dsx
from coldloop.plants.mqtt.connection import Message
from coldloop.plants.mqtt.payloads import NUMBER, flag_words
from coldloop.plants.mqtt.pointmap import Input, PointMap

_ENG_UNITS = {"degC": "C", "degF": "F"}
_STATES = {"leak": ("NoLeak", "Leak"), "enable": ("NotAvailable", "Available")}
_AREAS = {
    "supply_temperature": ["Secondary", "Supply"],
    "supply": ["Secondary", "Supply"],
    "dp": ["Secondary"],
    "dew_point": ["ColdAisle"],
    "wet_bulb": ["Outdoor"],
}


def wire_value(source: Input, value: float) -> Any:
    """A value in Coldloop's unit, as the BMS would put it."""
    if source.own is not None:
        return round(source.conversion.from_own(value), 3)
    word = flag_words(source)[0 if value else 1][0]
    return int(word) if isinstance(word, float) and word.is_integer() else word


def payload(values: list[tuple[Input, Any]], wall: float) -> str:
    """One topic's payload, from the value of each point that it carries."""
    document: dict[str, Any] = {}
    for source, value in values:
        point = source.point
        if not point.field:
            return str(value).lower() if isinstance(value, bool) else str(value)
        _put(document, point.field, value)
        if point.timestamp_field:
            _put(document, point.timestamp_field, round(wall * 1000))
        if point.quality_field and point.good:
            good = point.good[0]
            _put(document, point.quality_field, int(good) if type(good) is float else good)
    return json.dumps(document)


def _put(document: dict[str, Any], field: str, value: Any) -> None:
    *parents, last = field.split(".")
    for name in parents:
        document = document.setdefault(name, {})
    document[last] = value


def pattern(template: str) -> re.Pattern[bytes]:
    """Matches what a template gives. Its first group is the value."""
    text = re.escape(template).replace(re.escape("{value}"), f"({NUMBER})")
    for placeholder in PLACEHOLDERS:
        text = text.replace(re.escape(placeholder), ".{0,200}")
    return re.compile(text.encode())


def system_points(integration: str | None) -> dict[str, tuple[str, dict[str, Any]]]:
    """DSX's heartbeats and our status, by point type: each one's path and metadata."""
    bms: dict[str, Any] = {"objectName": "BMS", "objectId": "BMS"}
    us = {"objectName": integration, "objectId": integration}
    ours = {"integration": integration}
    kinds = {"HeartbeatTimestampBms": bms}
    if integration:
        kinds |= {
            "HeartbeatEchoBms": us,
            "HeartbeatTimestampIntegration": us | ours,
            "HeartbeatEchoIntegration": bms | ours,
            "Status": us | ours | _state_text(("NotInControl", "InControl")),
        }
    return {kind: (f"System/{kind}/simulator", fields) for kind, fields in kinds.items()}


def metadata(points: PointMap) -> Iterator[Message]:
    """The retained DSX metadata of every mapped point."""
    described = dict(system_points(points.plant.integration).values())
    for source in points.inputs.values():
        for index, topic in enumerate(source.topics):
            fields = _identity(points, source.name, source.topics, index)
            if source.own is None:
                fields |= _state_text(_STATES[source.name])
            else:
                fields["engUnit"] = _ENG_UNITS.get(source.unit, source.unit)
            if source.key.startswith("write.") and "objectId" in fields:
                fields["isSetpoint"] = True
            described[dsx.point_of(topic)] = fields
    for name, output in points.outputs.items():
        for index, topic in enumerate(output.topics):
            described[dsx.point_of(topic)] = _identity(points, name, output.topics, index) | {
                "engUnit": _ENG_UNITS.get(output.unit, output.unit),
                "integration": points.plant.integration,
            }
    for point, fields in described.items():
        object_type, point_type, _ = point.split("/", 2)
        document = {"objectType": object_type, "pointType": point_type, **fields}
        yield Message(dsx.METADATA + point, json.dumps(document), retain=True)


def _identity(points: PointMap, name: str, topics: list[str], index: int) -> dict[str, Any]:
    site, object_type = points.site, dsx.point_of(topics[index]).split("/")[0]
    if object_type == "Rack":
        rack = _rack(points, index % site.n_branches)
        return {"rackLocationName": rack, "rackLocationId": rack}
    fields: dict[str, Any] = {"objectName": object_type, "objectId": object_type}
    if object_type == "CDU":
        cdu = index % site.n_cdus
        first, count = site.first_branch[cdu], site.branch_counts[cdu]
        racks = [_rack(points, branch) for branch in range(first, first + count)]
        fields = {"objectName": site.cdus[cdu], "objectId": site.cdus[cdu], "servesId": racks}
    return fields | {"processArea": _AREAS.get(name, [name])}


def _rack(points: PointMap, index: int) -> str:
    return "-".join(points.site.branch_names[index])


def _state_text(texts: tuple[str, str]) -> dict[str, Any]:
    return {"stateText": [{"value": value, "text": text} for value, text in enumerate(texts)]}

"""The BMS's side of a point map: the payloads that it sends, and how it reads ours."""

import json
import math
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from coldloop.plant import Input, Output, fill
from coldloop_plugins.mqtt import dsx, paths
from coldloop_plugins.mqtt.connection import Message
from coldloop_plugins.mqtt.payloads import NUMBER, flag_words
from coldloop_plugins.mqtt.pointmap import TopicMap
from coldloop_plugins.mqtt.settings import PLACEHOLDERS

#: An input, one of its places, and what that says.
Said = tuple[Input, int, Any]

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
    if source.quantity.unit is not None:
        whole = source.point.scale and math.isfinite(value)
        return round(source.to_plant(value), None if whole else 3)
    word = flag_words(source)[0 if value else 1][0]
    return int(word) if isinstance(word, float) and word.is_integer() else word


def payload(values: list[Said], stamp: int | str) -> str:
    """One topic's payload, from the value of each point that it carries."""
    document = None
    for source, index, value in values:
        point, names = source.point, source.places.names[index]
        if not (field := source.places.within[index]):
            return str(value).lower() if isinstance(value, bool) else str(value)
        good = point.good and (
            int(point.good[0]) if type(point.good[0]) is float else point.good[0]
        )
        fields = [(field, value), (point.timestamp_field, stamp), (point.quality_field, good)]
        for path, said in fields:
            document = (
                paths.put(document, paths.steps(fill(path, names)), said) if path else document
            )
    return json.dumps(document, ensure_ascii=False)


def pattern(template: str, names: tuple[str, str, str]) -> re.Pattern[bytes]:
    """Matches what a template gives for one place. Its first group is the value."""
    return _pattern(fill(template, names))


@cache
def _pattern(template: str) -> re.Pattern[bytes]:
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
            "Available": us | ours | _state_text(_STATES["enable"]),
        }
    return {kind: (f"System/{kind}/simulator", fields) for kind, fields in kinds.items()}


def metadata(points: TopicMap) -> Iterator[Message]:
    """The retained DSX metadata of every mapped point."""
    described = dict(system_points(points.plant.integration).values())
    for source in points.inputs.values():
        for index, topic in enumerate(source.places.at):
            fields = _identity(points, source, index)
            if source.quantity.unit is None:
                fields |= _state_text(_STATES.get(source.key.rpartition(".")[2], ("Off", "On")))
            else:
                fields["engUnit"] = _ENG_UNITS.get(source.unit, source.unit)
            if source.key.endswith(".readback") and "objectId" in fields:
                fields["isSetpoint"] = True
            described[dsx.point_of(topic)] = fields
    for output in points.outputs.values():
        for index, topic in enumerate(output.places.at):
            described[dsx.point_of(topic)] = _identity(points, output, index) | {
                "engUnit": _ENG_UNITS.get(output.unit, output.unit),
                "integration": points.plant.integration,
            }
    for point, fields in described.items():
        object_type, point_type, _ = point.split("/", 2)
        document = {"objectType": object_type, "pointType": point_type, **fields}
        yield Message(dsx.METADATA + point, json.dumps(document), retain=True)


def _identity(points: TopicMap, channel: Input | Output, index: int) -> dict[str, Any]:
    site, name = points.site, channel.name
    object_type = dsx.point_of(channel.places.at[index]).split("/")[0]
    if object_type == "Rack":
        rack = _rack(points, index % site.n_branches)
        return {"rackLocationName": rack, "rackLocationId": rack}
    fields: dict[str, Any] = {"objectName": object_type, "objectId": object_type}
    if object_type == "CDU":
        cdu = max(channel.places.cdu[index], 0)
        first, count = site.first_branch[cdu], site.branch_counts[cdu]
        racks = [_rack(points, branch) for branch in range(first, first + count)]
        fields = {"objectName": site.cdus[cdu], "objectId": site.cdus[cdu], "servesId": racks}
    return fields | {"processArea": _AREAS.get(name, [name])}


def _rack(points: TopicMap, index: int) -> str:
    return "-".join(points.site.branch_names[index])


def _state_text(texts: tuple[str, str]) -> dict[str, Any]:
    return {"stateText": [{"value": value, "text": text} for value, text in enumerate(texts)]}

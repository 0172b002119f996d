"""What a host knows of the edge nodes: who is alive, their metrics, and when it has lost track."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from coldloop_plugins.mqtt.connection import Message
from coldloop_plugins.mqtt.sparkplug import wire
from coldloop_plugins.mqtt.sparkplug.wire import Kind, Payload, Type

#: A birth lists every metric of a node or a device.
MAX_PAYLOAD_BYTES = 4_000_000
#: A node is asked to be born again no more often. Its values hold until it has been asked twice.
REBIRTH_S = 5.0
_GOOD = 192
_MAX_NODES = 10_000


class Metric(NamedTuple):
    #: Its name, after those of the templates that it is in; and the outermost's alias.
    path: tuple[str, ...]
    alias: int | None
    datatype: int
    unit: str | None


class Update(NamedTuple):
    address: str
    #: None where `fault` says why there is none.
    value: Any
    unit: str | None
    fault: str


@dataclass
class _Node:
    #: The `bdSeq` of its birth, which its death must repeat.
    session: Any = None
    #: None until it is born.
    sequence: int | None = None
    devices: dict[str, dict[str, Metric]] = field(default_factory=dict)
    aliases: dict[tuple[str, int], str] = field(default_factory=dict)
    #: Since when we have needed a birth, and when we last asked for one.
    lost_s: float = math.inf
    asked_s: float = -math.inf


class Host:
    def __init__(self) -> None:
        self._nodes: dict[str, _Node] = {}

    def expect(self, node: str, now_s: float) -> None:
        """Forgets a node, which must be born again."""
        self._nodes[node] = _Node(lost_s=now_s)

    def metric(self, address: str) -> Metric | None:
        node, device, name = wire.split(address)
        return self._nodes.get(node, _Node()).devices.get(device, {}).get(name)

    def requests(self, now_s: float, wall: float) -> list[Message]:
        messages = []
        for name, node in self._nodes.items():
            if node.lost_s <= now_s and now_s - node.asked_s >= REBIRTH_S:
                node.asked_s, rebirth = now_s, Metric((wire.REBIRTH,), None, Type.BOOLEAN, None)
                messages.append(command(name, "", rebirth, True, wall))
        return messages

    def overdue(self, now_s: float) -> Iterator[Update]:
        """A change may have been missed, and on change is all that a node sends."""
        for name, node in self._nodes.items():
            if node.devices and now_s - node.lost_s > 2 * REBIRTH_S:
                yield from _end(name, node, None, "may have changed, and its node sends no birth")

    def hear(self, topic: str, payload: bytes, now_s: float) -> Iterator[Update]:
        if (read := wire.read_topic(topic)) is None or read[2] is Kind.COMMAND:
            return
        name, device, kind = read
        if name not in self._nodes and len(self._nodes) >= _MAX_NODES:
            return
        node = self._nodes.setdefault(name, _Node())
        try:
            message = Payload.FromString(payload)
        except wire.DecodeError:
            message = None
        if kind is Kind.DEATH and not device:
            if message is None or _session(message) in (node.session, None) or node.session is None:
                yield from _end(name, node, None, "is offline: its node has died")
                node.lost_s, node.sequence = math.inf, None
        elif message is not None and kind is Kind.BIRTH and not device:
            # Its devices' births follow at once, so a moment's gap need not be a bad value.
            node.session, node.sequence, node.lost_s = _session(message), message.seq, math.inf
            yield from _born(name, node, device, message)
        elif message is None or node.sequence is None:
            node.lost_s = min(node.lost_s, now_s)
        else:
            if message.seq != (node.sequence + 1) % wire.SEQUENCE:
                node.lost_s = min(node.lost_s, now_s)
            node.sequence = message.seq
            if kind is Kind.BIRTH:
                yield from _born(name, node, device, message)
            elif kind is Kind.DEATH:
                yield from _end(name, node, device, "is offline: its device has died")
            else:
                yield from _changed(name, node, device, message, now_s)


def command(node: str, device: str, metric: Metric, value: float | None, wall: float) -> Message:
    payload = Payload(timestamp=round(wall * 1000))
    written = payload.metrics.add(timestamp=payload.timestamp)
    if metric.alias is None:
        written.name = metric.path[0]
    else:
        written.alias = metric.alias
    for member in metric.path[1:]:
        written.datatype = 19  # A template.
        written = written.template_value.metrics.add(name=member)
    wire.set_value(written, metric.datatype, value)
    return Message(wire.topic(node, device, Kind.COMMAND), payload.SerializeToString())


def _session(message: Any) -> Any:
    return next((wire.value_of(m, Type.INT64) for m in message.metrics if m.name == "bdSeq"), None)


def _members(metric: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if metric.WhichOneof("value") != "template_value":
        yield path, metric
    elif not metric.template_value.is_definition:
        for member in metric.template_value.metrics:
            yield from _members(member, (*path, str(member.name)))


def _property(metric: Any, name: str) -> Any:
    pairs = zip(metric.properties.keys, metric.properties.values, strict=False)
    return next(
        (wire.value_of(v, v.datatype) for key, v in pairs if str(key).lower() == name), None
    )


def _update(address: str, known: Metric, metric: Any) -> Update:
    if metric.HasField("properties") and _property(metric, "quality") not in (None, _GOOD):
        return Update(address, None, None, "has bad quality")
    value = wire.value_of(metric, known.datatype)
    return Update(address, value, known.unit, "is null" if value is None else "")


def _born(name: str, node: _Node, device: str, message: Any) -> Iterator[Update]:
    before, metrics = node.devices.get(device, {}), dict[str, Metric]()
    node.devices[device] = metrics
    node.aliases = {key: each for key, each in node.aliases.items() if key[0] != device}
    for outer in message.metrics:
        alias = outer.alias if outer.HasField("alias") else None
        node.aliases |= {} if alias is None else {(device, alias): str(outer.name)}
        for path, metric in _members(outer, (str(outer.name),)):
            unit, whole = _property(metric, "engunit"), "/".join(path)
            metrics[whole] = Metric(path, alias, metric.datatype, str(unit) if unit else None)
            if not (outer.is_historical or metric.is_historical):
                yield _update(f"{name}/{device}/{whole}", metrics[whole], metric)
    for gone in before.keys() - metrics.keys():
        yield Update(f"{name}/{device}/{gone}", None, None, "is not in the newest birth")


def _changed(name: str, node: _Node, device: str, message: Any, now_s: float) -> Iterator[Update]:
    for outer in message.metrics:
        named = str(outer.name) or node.aliases.get((device, outer.alias), "")
        for path, metric in () if outer.is_historical else _members(outer, (named,)):
            whole = "/".join(path)
            if (known := node.devices.get(device, {}).get(whole)) is None:
                node.lost_s = min(node.lost_s, now_s)
            elif not metric.is_historical:
                yield _update(f"{name}/{device}/{whole}", known, metric)


def _end(name: str, node: _Node, device: str | None, fault: str) -> Iterator[Update]:
    for each in list(node.devices) if device is None else [device]:
        for metric in node.devices.pop(each, {}):
            yield Update(f"{name}/{each}/{metric}", None, None, fault)

"""The simulator as Sparkplug edge nodes."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from coldloop_plugins.mqtt.commissioning.simulator import Simulator
from coldloop_plugins.mqtt.connection import Message
from coldloop_plugins.mqtt.sparkplug import wire
from coldloop_plugins.mqtt.sparkplug.wire import Kind, Payload, Type


class EdgeSimulator(Simulator):
    """All nodes share one connection, so none has a will: they announce no death."""

    @cached_property
    def _addresses(self) -> list[str]:
        """Each one's place here is its alias."""
        watchdog = filter(None, [self.points.plant.watchdog])
        return list(dict.fromkeys([*self._carried, *self._targets, *watchdog]))

    @cached_property
    def _sequences(self) -> dict[str, Iterator[int]]:
        """Of the nodes that have been born."""
        return {}

    def _listened_to(self) -> list[str]:
        self._sequences.clear()
        devices = {wire.split(address)[:2] for address in self._addresses}
        devices |= {(node, "") for node, _ in devices}
        commands = [wire.topic(*device, Kind.COMMAND) for device in sorted(devices)]
        return [*self._signs(), *commands]

    def _published(self) -> list[str]:
        devices = {wire.split(address)[:2] for address in self._addresses}
        return [wire.topic(*device, Kind.DATA) for device in sorted(devices)]

    def _messages(self, now_s: float, wall: float) -> Iterator[Message]:
        said = self._all_said(now_s)
        nodes: dict[str, dict[str, Any]] = defaultdict(
            lambda: defaultdict(Payload, {"": Payload()})
        )
        for alias, address in enumerate(self._addresses):
            node, device, name = wire.split(address)
            source, index = self._carried.get(address, [(None, 0)])[0]
            value, born = said[source.key][index] if source else 0, node in self._sequences
            beats = source is not None and source.is_heartbeat
            if beats or not born or [value] != self._sent[address][0]:
                self._sent[address] = [value], now_s
                metric = nodes[node][device].metrics.add(alias=alias, name=None if born else name)
                wire.set_value(
                    metric, Type.STRING if isinstance(value, str) else Type.DOUBLE, value
                )
        for node, devices in nodes.items():
            kind = Kind.DATA if node in self._sequences else Kind.BIRTH
            if kind is Kind.BIRTH:
                self._sequences[node] = itertools.cycle(range(wire.SEQUENCE))
                wire.set_value(devices[""].metrics.add(name="bdSeq"), Type.INT64, 0)
                wire.set_value(devices[""].metrics.add(name=wire.REBIRTH), Type.BOOLEAN, False)
            for device, payload in devices.items():
                if payload.metrics:
                    payload.seq, payload.timestamp = next(self._sequences[node]), round(wall * 1e3)
                    yield Message(wire.topic(node, device, kind), payload.SerializeToString())

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        if (read := wire.read_topic(topic)) is None:
            return super()._receive(topic, payload, retained)
        try:
            metrics = [] if retained else Payload.FromString(payload).metrics
        except wire.DecodeError:
            return None
        for metric in metrics:
            if metric.name == wire.REBIRTH:
                self._sequences.pop(read[0], None)
            elif metric.HasField("alias") and metric.alias < len(self._addresses):
                self._obey(self._addresses[metric.alias], wire.value_of(metric, metric.datatype))
        return None

    def _obey(self, address: str, value: Any) -> None:
        for output, index in self._targets.get(address, ()):
            if value is None or str(output.point.release) in (f"{value}", f"{value:g}"):
                self.hall.remote[output.name][index] = np.nan
            else:
                self.take(output, index, float(value), time.monotonic())

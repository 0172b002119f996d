"""The Sparkplug profile: metrics become samples, and writes become commands."""

import math
from collections.abc import Iterable

from coldloop.plant import Clock, Samples, Write, bounds_of
from coldloop_plugins.mqtt.connection import Message
from coldloop_plugins.mqtt.gateway import Gateway
from coldloop_plugins.mqtt.payloads import Bad, conversions, unit_word
from coldloop_plugins.mqtt.pointmap import TopicMap
from coldloop_plugins.mqtt.sparkplug import host, wire


class Sparkplug(Gateway):
    """A value holds for as long as its node lives, and we can hear that it does."""

    max_payload_bytes = host.MAX_PAYLOAD_BYTES

    def __init__(self, points: TopicMap, samples: Samples, clock: Clock) -> None:
        super().__init__(points, samples, clock)
        self._host, self._watchdog = host.Host(), points.plant.watchdog
        written = [at for output in points.outputs.values() for at in output.places.at]
        addresses = [*self.routes, *written, *filter(None, [self._watchdog])]
        self._nodes = sorted({wire.split(address)[0] for address in addresses})
        self.topics = [f"{wire.NAMESPACE}/{node.replace('/', '/+/')}/#" for node in self._nodes]
        self._objection: str | None = None
        self.connected()

    def connected(self) -> None:
        for node in self._nodes:
            self._host.expect(node, self.clock.now())

    def disconnected(self) -> None:
        self.samples.forget()

    def requests(self) -> list[Message]:
        return self._host.requests(self.clock.now(), self.clock.wall(self.clock.now()))

    def receive(self, topic: str, payload: bytes, retained: bool) -> None:
        if not retained:
            self._take(self._host.hear(topic, payload, self.clock.now()))
            self._objection = None if "BIRTH/" in topic else self._objection

    def catch_up(self) -> None:
        self._take(self._host.overdue(self.clock.now()))

    def objection(self) -> str:
        if self._objection is None:
            self._objection = next(filter(None, self._misfits()), "")
        return self._objection

    def message(self, write: Write, wall: float) -> Message | None:
        output, place, value = write
        if value is None and (release := output.point.release) != "null":
            if release is None:
                return None
            value = float(release)
        return self._command(output.places.at[place], value, wall)

    def signs_of_life(self, count: int) -> list[Message]:
        wall = self.clock.wall(self.clock.now())
        message = self._command(self._watchdog, count, wall) if self._watchdog else None
        return [message] if message else []

    def _command(self, address: str, value: float | None, wall: float) -> Message | None:
        """None for a metric whose device is not alive."""
        node, device, _ = wire.split(address)
        metric = self._host.metric(address)
        if metric and metric.datatype == wire.Type.BOOLEAN and value:
            value %= 2
        return metric and host.command(node, device, metric, value, wall)

    def _misfits(self) -> Iterable[str]:
        """A number that a metric cannot hold would arrive as another."""
        for name, output in self.points.outputs.items():
            low, high = bounds_of(name, self.points.settings.limits, self.points.site)
            ends = output.to_plant(float(low.min())), output.to_plant(float(high.max()))
            for at in output.places.at:
                metric = self._host.metric(at)
                if metric and not wire.holds(metric.datatype, *ends):
                    yield f"{at} has a type that cannot hold {ends[0]:g} to {ends[1]:g}"
                said = (
                    metric and metric.unit and conversions(output.own).get(unit_word(metric.unit))
                )
                if said and said != output.conversion:
                    yield f"{at} has another engUnit than {output.unit}"

    def _take(self, updates: Iterable[host.Update]) -> None:
        now_s = self.clock.now()
        for address, said, unit, trouble in updates:
            for decoder, _, slot in self.routes.get(address, ()):
                value, fault = math.nan, trouble
                try:
                    value = value if trouble else decoder.convert(said, unit)
                except Bad as bad:
                    fault = str(bad)
                self.samples.put(slot, value, now_s, fault)

"""Turns a BMS's messages into samples as they come, off the tick, and writes into messages."""

import math
from collections import Counter, defaultdict
from datetime import UTC

from coldloop import Alarm
from coldloop.plant import Clock, Samples, Write, fill
from coldloop_plugins.mqtt.connection import MAX_PAYLOAD_BYTES, Message
from coldloop_plugins.mqtt.paths import Document
from coldloop_plugins.mqtt.payloads import Absent, Bad, Decoder, parse
from coldloop_plugins.mqtt.pointmap import TopicMap, template

#: More than this on one topic in a second is a flood, of which only the newest is decoded.
MAX_PER_TOPIC_PER_S = 100


class Gateway:
    """Plain topics. A profile is a subclass, which adds its protocol's rules."""

    max_payload_bytes = MAX_PAYLOAD_BYTES

    def __init__(self, points: TopicMap, samples: Samples, clock: Clock) -> None:
        self.points, self.samples, self.clock = points, samples, clock
        site = points.settings.site
        zones = (site.zone,) if site.timezone else (site.zone, UTC)
        #: What each address carries: a decoder, a place among its input's, and a slot.
        self.routes: dict[str, list[tuple[Decoder, int, int]]] = defaultdict(list)
        for source in points.inputs.values():
            decoder = Decoder(source, zones)
            for index, topic in enumerate(source.places.at):
                self.routes[topic].append((decoder, index, source.first + index))
        #: What to subscribe to.
        self.topics = list(self.routes)
        self.dropped: Counter[str] = Counter()
        self._second = 0
        self._counts: dict[str, int] = {}
        self._put_off: dict[str, tuple[bytes, bool, float]] = {}

    def receive(self, topic: str, payload: bytes, retained: bool) -> None:
        if topic not in self.routes:
            return
        now_s = self.clock.now()
        if int(now_s) != self._second:
            self._second = int(now_s)
            self._counts.clear()
        self._counts[topic] = count = self._counts.get(topic, 0) + 1
        if topic in self._put_off:
            del self._put_off[topic]
            self.dropped["flood"] += 1
        if count > MAX_PER_TOPIC_PER_S:
            self._put_off[topic] = (payload, retained, now_s)
        else:
            self.store(topic, payload, retained, now_s)

    def catch_up(self) -> None:
        """Decodes the newest message of each flooded topic."""
        while self._put_off:
            topic, message = self._put_off.popitem()
            self.store(topic, *message)

    def store(self, topic: str, payload: bytes, retained: bool, now_s: float) -> None:
        samples, unread = self.samples, ""
        try:
            document = Document(parse(payload))
        except Bad as bad:
            document, unread = Document(""), str(bad)
        for decoder, index, slot in self.routes[topic]:
            value, fault, stamp, wall = math.nan, "", None, math.nan
            try:
                if unread and not decoder.source.is_heartbeat:
                    raise Bad(unread)
                try:
                    value = self.decode(topic, decoder, document, index)
                except Absent as absent:
                    if samples.heard_s[slot] == -math.inf:
                        samples.faults[slot] = str(absent)
                    continue
                except Bad as bad:  # It has a time too, since it may be part of a backlog.
                    fault = str(bad)
                if decoder.source.point.timestamp_field:
                    wall = self.clock.wall(now_s)
                    stamp = decoder.timestamp(document, index, wall)
            except Bad as bad:
                value, fault = math.nan, fault or str(bad)
            samples.put(slot, value, now_s, fault, stamp=stamp, wall=wall, retained=retained)

    def decode(self, topic: str, decoder: Decoder, document: Document, index: int) -> float:
        return decoder.value(document, index)

    def message(self, write: Write, wall: float) -> Message | None:
        """None where there is nothing to send, as for a point that has no release."""
        output, place, value = write
        if value is None and output.point.release is None:
            return None
        payload = output.point.release if value is None else template(output)
        if value is not None:
            # A register takes no fraction.
            whole = output.point.scale and value.is_integer()
            payload = payload.replace("{value}", repr(int(value) if whole else value))
        if "{" in payload:
            payload = payload.replace("{timestamp_ms}", str(round(wall * 1000)))
            payload = fill(payload, output.places.names[place])
        return Message(output.places.at[place], payload)

    def connected(self) -> None:
        """A session begins."""

    def disconnected(self) -> None:
        """A session has ended."""

    def signs_of_life(self, count: int) -> list[Message]:
        """Where else the BMS's watchdog looks for `in_control`."""
        return []

    def requests(self) -> list[Message]:
        """What the protocol asks of a reader, which must be sent before it can read."""
        return []

    def objection(self) -> str:
        """Why the protocol does not let us write now, or ""."""
        return ""

    def alarms(self) -> list[Alarm]:
        return []

    def beats(self, *, in_control: bool, stopping: bool = False) -> list[Message]:
        """The protocol's own signs of life that are due."""
        return []

"""The latest value of every point, and its age. Messages are decoded as they come, off the tick."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from coldloop.clock import Clock
from coldloop.plants.mqtt.payloads import Bad, Decoder, parse
from coldloop.plants.mqtt.pointmap import Input
from coldloop.site import Bools, Floats

#: More than this on one topic in a second is a flood, of which only the newest is decoded.
MAX_PER_TOPIC_PER_S = 100
#: A timestamp further than this from our clock is reported.
MAX_SKEW_S = 60.0
_SHOWN_BYTES = 200


class Channel:
    """One input, with an entry for each of its topics."""

    def __init__(self, source: Input) -> None:
        self.source, self.decoder = source, Decoder(source)
        size = len(source.topics)
        #: NaN while the last payload was bad, and then `faults` says why.
        self.values = np.full(size, np.nan)
        self.faults = [""] * size
        self.payloads = [b""] * size
        #: When the value was true, and when its topic was last heard. They differ if retained.
        self.born_s = np.full(size, -np.inf)
        self.heard_s = np.full(size, -np.inf)

    def fresh(self, now_s: float) -> Bools:
        young: Bools = now_s - self.born_s <= self.source.max_age_s
        return young & (self.heard_s > -np.inf)

    def known(self, now_s: float) -> Floats:
        return np.where(self.fresh(now_s), self.values, np.nan)


class PointTable:
    def __init__(self, inputs: Iterable[Input], clock: Clock, *, old_stamps: bool = False) -> None:
        """With `old_stamps`, a timestamp is of the last change, so an old one is no skew."""
        self._clock, self._old_stamps = clock, old_stamps
        self.channels = {source.key: Channel(source) for source in inputs}
        self._routes: dict[str, list[tuple[Channel, int]]] = defaultdict(list)
        for channel in self.channels.values():
            for index, topic in enumerate(channel.source.topics):
                self._routes[topic].append((channel, index))
        self.topics = list(self._routes)
        self.dropped: Counter[str] = Counter()
        #: The last topic with a wrong timestamp, and by how many seconds it was ahead.
        self.skew: tuple[str, float] | None = None
        self._second = 0
        self._counts: dict[str, int] = {}
        self._put_off: dict[str, tuple[bytes, bool, str | None, float]] = {}

    def receive(self, topic: str, payload: bytes, retained: bool, unit: str | None = None) -> None:
        if topic not in self._routes:
            return
        now_s = self._clock.now()
        if int(now_s) != self._second:
            self._second = int(now_s)
            self._counts.clear()
        self._counts[topic] = count = self._counts.get(topic, 0) + 1
        if self._put_off.pop(topic, None):
            self.dropped["flood"] += 1
        if count > MAX_PER_TOPIC_PER_S:
            self._put_off[topic] = (payload, retained, unit, now_s)
        else:
            self._store(topic, payload, retained, unit, now_s)

    def catch_up(self) -> None:
        """Decodes the newest message of each flooded topic."""
        while self._put_off:
            topic, message = self._put_off.popitem()
            self._store(topic, *message)

    def _store(
        self, topic: str, payload: bytes, retained: bool, unit: str | None, now_s: float
    ) -> None:
        for channel, index in self._routes[topic]:
            value, fault, stamp = math.nan, "", None
            try:
                document = parse(payload)
                value = channel.decoder.value(document, unit)
                stamp = channel.decoder.timestamp(document)
            except Bad as bad:
                value, fault = math.nan, str(bad)
            ahead_s = math.nan if stamp is None else stamp - self._clock.wall(now_s)
            if ahead_s > MAX_SKEW_S or (
                ahead_s < -MAX_SKEW_S and not retained and not self._old_stamps
            ):
                self.skew = (topic, ahead_s)
            born_s = now_s
            if retained:
                # Its publisher may be long dead. Only a believable timestamp can say otherwise.
                born_s = now_s + min(ahead_s, 0.0) if ahead_s <= MAX_SKEW_S else -math.inf
                if born_s < channel.born_s[index] and channel.source.max_age_s < math.inf:
                    continue
            channel.values[index], channel.faults[index] = value, fault
            channel.born_s[index], channel.heard_s[index] = born_s, now_s
            channel.payloads[index] = payload[:_SHOWN_BYTES]

"""Each mapped point as it is at the plant now, read just as the daemon would read it."""

import asyncio
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from coldloop import AlarmCode, Floats
from coldloop.clock import RealClock
from coldloop.control.measuring import Meter
from coldloop.control.samples import IMPLAUSIBLE
from coldloop.plant import HEARTBEAT, Input, Link, LivePlant, Output, Samples, Settings, plain, some
from coldloop_plugins.mqtt.commissioning import dialect
from coldloop_plugins.mqtt.connection import Connection, topic_advice
from coldloop_plugins.mqtt.pointmap import TopicMap, template
from coldloop_plugins.mqtt.profiles import open_gateway
from coldloop_plugins.mqtt.settings import Profile

_SHOWN_BYTES = 200


@dataclass(frozen=True)
class Row:
    point: str
    topic: str
    #: In `unit`, which is the config's.
    value: float | None
    unit: str
    age_s: float | None
    #: good, bad, stale, retained or unheard.
    quality: str
    note: str
    #: The longest that it was seen to wait between two live samples.
    interval_s: float | None


class Survey:
    """Listens as the daemon does, and notes the rhythm of each point."""

    def __init__(self, points: TopicMap) -> None:
        self._points, self._clock = points, RealClock()
        self._meter = Meter(points.site, points.inputs)
        self._samples = self._meter.samples
        self._gateway = open_gateway(points, self._samples, self._clock)
        size = len(self._samples.values)
        self._payloads: dict[str, bytes] = {}
        self._live_s, self._gap_s, self._lag_s = np.full(size, np.nan), *np.zeros((2, size))
        self._repeats = np.zeros(size, dtype=bool)
        #: Somebody's writes that a read-back has yet to show: each value, and when it was made.
        self._pending: dict[int, list[tuple[float, float]]] = {}
        self._written = {
            topic: (output, index)
            for output in points.outputs.values()
            if output.readback and len(output.readback.places) == len(output.places)
            for index, topic in enumerate(output.places.at)
            if points.plant.profile is not Profile.SPARKPLUG
        }

    async def listen(self, duration_s: float) -> tuple[list[Row], list[str]]:
        """Until every point is good and has shown its rhythm, or the time is up."""
        clock, samples = self._clock, self._samples

        async def wait() -> None:
            end_s = clock.now() + duration_s
            while (now_s := clock.now()) < end_s:
                timed = self._gap_s.all() or self._points.plant.profile is not Profile.PLAIN
                if _all_good(samples, now_s) and timed and not any(self._pending.values()):
                    return
                await session.put_all(self._gateway.requests())
                await asyncio.sleep(0.1)

        async with Connection(self._points.plant, self.receive).open() as session:
            await session.subscribe(self._gateway.topics)
            refused = list(session.refused)
            await session.subscribe(list(self._written))
            await session.during(wait())
        rows, warnings = self.report()
        warnings += [
            f"The broker refuses a subscription to {t}. {topic_advice(t)}." for t in refused[:5]
        ]
        return rows, warnings

    def receive(self, topic: str, payload: bytes, retained: bool) -> None:
        samples, now_s = self._samples, self._clock.now()
        if len(payload) > self._gateway.max_payload_bytes:
            self._gateway.dropped["oversized"] += 1
        elif topic in self._written:
            self._note_write(*self._written[topic], payload, now_s)
        else:
            self._payloads[topic] = payload[:_SHOWN_BYTES]
            self._gateway.receive(topic, payload, retained)
            for decoder, _, slot in () if retained else self._gateway.routes.get(topic, ()):
                if samples.heard_s[slot] >= now_s:
                    self._note_sample(decoder.source, slot, now_s)

    def report(self) -> tuple[list[Row], list[str]]:
        """A row for each place, and what to mend."""
        self._gateway.catch_up()
        now_s, inputs = self._clock.now(), self._points.inputs.values()
        self._meter.measure(now_s)
        warnings = [a.text for a in self._meter.alarms(now_s) if a.code is AlarmCode.CLOCK_SKEW]
        if dropped := self._gateway.dropped:
            warnings.append(f"Messages are being dropped ({', '.join(sorted(dropped))}).")
        if objection := self._gateway.objection():
            warnings.append(f"Nothing could be written: {objection}.")
        if self._points.plant.profile is Profile.PLAIN:
            warnings += [*self._on_change(), *filter(None, map(self._slow, inputs))]
            warnings += self._untimed()
        unheard = "no value, or no metadata" if self._points.dsx else ""
        return list(_rows(self._samples, now_s, self._payloads, self._gap_s, unheard)), warnings

    def _note_write(self, output: Output, index: int, payload: bytes, now_s: float) -> None:
        assert output.readback is not None
        match = dialect.pattern(template(output), output.places.names[index]).fullmatch(payload)
        value, slot = (
            output.to_own(float(match[1])) if match else math.nan,
            output.readback.first + index,
        )
        if abs(value - self._samples.values[slot]) > output.tolerance:
            self._pending[slot] = [*self._pending.get(slot, [])[:1000], (value, now_s)]

    def _note_sample(self, source: Input, slot: int, now_s: float) -> None:
        samples, gap_s = self._samples, now_s - self._live_s[slot]
        self._live_s[slot], self._gap_s[slot] = now_s, np.fmax(self._gap_s[slot], gap_s)
        self._repeats[slot] |= gap_s > 0 and samples.values[slot] == samples.before[slot]
        if pending := self._pending.get(slot):
            near = self._points.outputs[source.name].tolerance
            if any(abs(value - samples.values[slot]) <= near for value, _ in pending):
                self._lag_s[slot] = max(self._lag_s[slot], now_s - pending[0][1])
                pending.clear()

    def _on_change(self) -> list[str]:
        samples = self._samples
        unvouched = ~samples.on_change | (HEARTBEAT not in samples.inputs)
        aging = (
            np.isfinite(samples.max_age_s) & unvouched & ~samples.column(lambda s: s.is_heartbeat)
        )
        quiet = aging & (self._gap_s == 0) & (samples.heard_s > -np.inf)
        quiet |= aging & ~self._repeats & (self._gap_s > samples.max_age_s / 2)
        if not self._repeats[aging].any() and (self._gap_s[aging] > 0).any():
            quiet |= aging & (self._gap_s == 0)
        if not quiet.any() or HEARTBEAT in samples.inputs:
            return []
        return [
            f"{quiet.sum()} point(s), such as {samples.place(int(quiet.argmax()))}, were not "
            "repeated, so they seem to be sent on change only, and would go stale. Map the "
            'gateway\'s heartbeat to vouch for them: plant.read.heartbeat = { at = "TOPIC" }. '
            "`coldloop discover` looks for one. If they are only slow, listen with --duration 3m."
        ]

    def _untimed(self) -> list[str]:
        timed = (self._gap_s > 0) | (self._lag_s > 0)
        outputs = self._points.outputs.values()
        names = [o.name for o in outputs if o.readback and not timed[o.readback.slots].any()]
        text = (
            f"No read-back of {some(names, 4)} was repeated, so its delay is unknown. If it is "
            "polled, listen with --duration 3m, and this will say what confirm_s to set."
        )
        return [text] if names else []

    def _slow(self, source: Input) -> str:
        slots, gaps_s = source.slots, self._gap_s[source.slots]
        polled_s = float(np.where(self._repeats[slots], gaps_s, 0.0).max())
        if not source.key.endswith(".readback"):
            if polled_s <= source.max_age_s / 2:
                return ""
            mend = f"plant.{source.key}.max_age_s = {math.ceil(2.5 * polled_s)}"
            return f"{source.key} is repeated only every {polled_s:.0f} s. Set {mend}."
        # Where no write was seen to come back, any wait may be a poll's.
        delay_s = max(polled_s, float(self._lag_s[slots].max() or gaps_s.max()))
        if 1.25 * delay_s > self._points.outputs[source.name].confirm_s:
            mend = f"plant.write.{source.name}.confirm_s = {math.ceil(1.5 * delay_s)}"
            return f"The read-back of {source.name} is up to {delay_s:.1f} s late. Set {mend}."
        return ""


async def listen_to_any(settings: Settings, duration_s: float) -> tuple[list[Row], list[str]]:
    """Through the plant's own plugin, which is given no tick, and so has nothing to write."""
    shadow = settings.plant.model_copy(update={"mode": "shadow"})
    link = replace(Link.without_loop(), clock=RealClock())
    plant = shadow.open(settings.model_copy(update={"plant": shadow}), link)
    assert isinstance(plant, LivePlant)
    try:
        await plant.start()
        end_s = link.clock.now() + duration_s
        while not _all_good(plant.samples, now_s := link.clock.now()) and now_s < end_s:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        warnings = [alarm.text for alarm in plant.contact(now_s).alarms]
        return list(_rows(plant.samples, now_s, {}, plant.samples.interval_s)), warnings
    finally:
        await plant.close()


def _all_good(samples: Samples, now_s: float) -> bool:
    return bool((samples.fresh(now_s) & np.isfinite(samples.good(samples.values))).all())


def _rows(
    samples: Samples, now_s: float, payloads: dict[str, bytes], gaps_s: Floats, unheard: str = ""
) -> Iterator[Row]:
    good, fresh = samples.good(samples.values), samples.fresh(now_s)
    for source in samples.inputs.values():
        for slot, topic in enumerate(source.places.at, source.first):
            value = source.conversion.from_own(float(good[slot]))
            age_s, fault = float(now_s - samples.born_s[slot]), samples.faults[slot]
            quality, note = "good", ""
            if samples.heard_s[slot] == -math.inf and not fault:
                quality, note = "unheard", unheard
            elif math.isnan(value):
                said = plain(payloads.get(topic, b"").decode(errors="replace"), 80)
                if not (said or fault):
                    said = f"{source.conversion.from_own(samples.values[slot]):g}"
                quality, note = "bad", f"{said!r} {fault or IMPLAUSIBLE}".removeprefix("'' ")
            elif not fresh[slot]:
                quality = "stale" if math.isfinite(age_s) else "retained"
                note = f"over {source.max_age_s:g} s" if math.isfinite(age_s) else "of unknown age"
            yield Row(
                source.key.partition(".")[2],
                topic,
                round(value, 4) if math.isfinite(value) else None,
                source.unit,
                round(age_s, 1) if math.isfinite(age_s) else None,
                quality,
                note,
                round(float(gaps_s[slot]), 1) if gaps_s[slot] else None,
            )

"""Each mapped point as it is on the broker now, read just as the daemon would read it."""

import asyncio
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from coldloop.clock import RealClock
from coldloop.plants.mqtt.connection import Connection
from coldloop.plants.mqtt.intake import Intake
from coldloop.plants.mqtt.pointmap import PointMap
from coldloop.plants.mqtt.table import Channel
from coldloop.text import plain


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


async def survey(points: PointMap, duration_s: float) -> tuple[list[Row], list[str]]:
    """Listens until every point is good or the time is up. Returns them, and any warnings."""
    clock = RealClock()
    intake = Intake(points, clock)
    channels = intake.table.channels.values()

    async def wait() -> None:
        end_s = clock.now() + duration_s
        while (now_s := clock.now()) < end_s:
            if all(np.isfinite(channel.known(now_s)).all() for channel in channels):
                return
            await asyncio.sleep(0.1)

    async with Connection(points.plant, intake.receive).open() as session:
        await session.subscribe(intake.topics)
        await session.during(wait())
    intake.table.catch_up()
    now_s = clock.now()
    warnings = [a.text for a in intake.alarms(now_s) if a.code in ("clock_skew", "dropped")]
    warnings += [f"The broker refuses a subscription to {topic}." for topic in session.refused[:5]]
    if intake.dsx and (objection := intake.dsx.objection()):
        warnings.append(f"Nothing could be written: {objection}.")
    return [row for channel in channels for row in _rows(channel, now_s, points.dsx)], warnings


def _rows(channel: Channel, now_s: float, dsx: bool) -> Iterator[Row]:
    source, fresh = channel.source, channel.fresh(now_s)
    for index, topic in enumerate(source.topics):
        value = float(source.conversion.from_own(channel.values[index]))
        age_s = float(now_s - channel.born_s[index])
        quality, note = "good", ""
        if channel.heard_s[index] == -math.inf:
            quality, note = "unheard", "no value, or no metadata" if dsx else ""
        elif channel.faults[index]:
            said = plain(channel.payloads[index].decode(errors="replace"), 80)
            quality, note = "bad", f"{said!r} {channel.faults[index]}"
        elif not fresh[index]:
            quality = "stale" if math.isfinite(age_s) else "retained"
            note = f"over {source.max_age_s:g} s" if math.isfinite(age_s) else "of unknown age"
        yield Row(
            source.key.removeprefix("read.").removeprefix("write."),
            topic,
            round(value, 4) if math.isfinite(value) else None,
            source.unit,
            round(age_s, 1) if math.isfinite(age_s) else None,
            quality,
            note,
        )

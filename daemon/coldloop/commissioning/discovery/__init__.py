"""Listens to a broker, and drafts a config from what it hears. It publishes nothing."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Sequence

from coldloop.commissioning.discovery.draft import Draft, Heard
from coldloop.commissioning.discovery.from_dsx import draft_dsx
from coldloop.commissioning.discovery.from_names import draft_plain
from coldloop.config.mqtt import MqttSettings, is_topic
from coldloop.errors import ColdloopError, InputError
from coldloop.plants.mqtt.connection import MAX_PAYLOAD_BYTES, Connection
from coldloop.plants.mqtt.dsx import METADATA

MAX_TOPICS = 200_000
_MAX_BYTES = 200_000_000


async def listen(
    plant: MqttSettings, filters: Sequence[str], duration_s: float
) -> dict[str, Heard]:
    """Every topic that is heard before the time is up, or before Ctrl-C."""
    heard: dict[str, Heard] = {}
    enough = asyncio.Event()
    size = 0

    def receive(topic: str, payload: bytes, retained: bool) -> None:
        nonlocal size
        ours = topic.startswith(f"{plant.prefix}/")
        if ours or len(payload) > MAX_PAYLOAD_BYTES or not is_topic(topic) or enough.is_set():
            return
        entry = heard.setdefault(topic, Heard())
        size += len(payload) - len(entry.payload)
        entry.note(payload, retained, time.monotonic())
        if len(heard) > MAX_TOPICS or size > _MAX_BYTES:
            enough.set()

    async def wait() -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(enough.wait(), duration_s)

    async with Connection(plant, receive).open() as session:
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, enough.set)
        try:
            await session.subscribe(filters)
        except ValueError:
            raise InputError("--topic is not an MQTT filter. Write one such as bms/#.") from None
        if session.refused:
            raise ColdloopError(f"The broker refuses {session.refused[0]}. Narrow it with --topic.")
        await session.during(wait())
    if len(heard) > MAX_TOPICS or size > _MAX_BYTES:
        raise InputError(
            f"There are over {MAX_TOPICS:,} topics, or 200 MB. Narrow it with --topic."
        )
    if not heard:
        raise ColdloopError(f"Nothing was published on {plant.url}. Check --topic and the ACL.")
    return heard


def draft(heard: dict[str, Heard]) -> Draft:
    dsx = any(topic.startswith(METADATA) for topic in heard)
    return draft_dsx(heard) if dsx else draft_plain(heard)

"""Listens to a broker, and drafts a config from what it hears.

It publishes nothing, but for asking a Sparkplug node that it hears to send its birth again.
"""

import asyncio
import signal
import time
from collections.abc import Sequence

from coldloop.errors import ColdloopError, InputError
from coldloop_plugins.mqtt.commissioning.discovery.draft import Draft, Heard
from coldloop_plugins.mqtt.commissioning.discovery.from_births import Births
from coldloop_plugins.mqtt.commissioning.discovery.from_dsx import draft_dsx
from coldloop_plugins.mqtt.commissioning.discovery.from_names import draft_plain
from coldloop_plugins.mqtt.connection import MAX_PAYLOAD_BYTES, Connection
from coldloop_plugins.mqtt.dsx import METADATA
from coldloop_plugins.mqtt.settings import MqttSettings, is_topic
from coldloop_plugins.mqtt.sparkplug.host import MAX_PAYLOAD_BYTES as MAX_BIRTH_BYTES
from coldloop_plugins.mqtt.sparkplug.wire import NAMESPACE

MAX_TOPICS = 200_000
_MAX_BYTES = 200_000_000


async def listen(plant: MqttSettings, filters: Sequence[str], duration_s: float) -> Draft:
    """From every topic that is heard before the time is up, or before Ctrl-C."""
    heard: dict[str, Heard] = {}
    births = Births()
    enough = asyncio.Event()
    size = 0

    def receive(topic: str, payload: bytes, retained: bool) -> None:
        nonlocal size
        ours = topic.startswith(f"{plant.prefix}/")
        if topic.startswith(NAMESPACE) and len(births.heard) < MAX_TOPICS and not retained:
            births.hear(topic, payload[:MAX_BIRTH_BYTES])
        if ours or len(payload) > MAX_PAYLOAD_BYTES or not is_topic(topic) or enough.is_set():
            return
        entry = heard.setdefault(topic, Heard())
        size += len(payload) - len(entry.payload)
        entry.note(payload, retained, time.monotonic())
        if len(heard) > MAX_TOPICS or size > _MAX_BYTES:
            enough.set()

    async def wait() -> None:
        end_s = time.monotonic() + duration_s
        while time.monotonic() < end_s and not enough.is_set():
            await session.put_all(births.requests())
            await asyncio.sleep(0.05)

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
    if not (heard or births.heard):
        raise ColdloopError(f"Nothing was published on {plant.url}. Check --topic and the ACL.")
    drafts = [births.draft()] if births.heard else []
    drafts.append(draft({t: each for t, each in heard.items() if not t.startswith(NAMESPACE)}))
    return next((each for each in drafts if each.cdus), drafts[0])


def draft(heard: dict[str, Heard]) -> Draft:
    dsx = any(topic.startswith(METADATA) for topic in heard)
    return draft_dsx(heard) if dsx else draft_plain(heard)

"""Talking to a broker: logins, one session, and reconnecting for ever."""

import asyncio
import contextlib
import logging
import os
import random
import secrets
import socket
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import aiomqtt

from coldloop.config.mqtt import MqttSettings
from coldloop.errors import ColdloopError, InputError
from coldloop.plants.mqtt.client import MESSAGES_PER_TURN, Client, Receive
from coldloop.text import plain

#: A broker that has not answered in this time is taken to be gone.
TIMEOUT_S = 5.0
MAX_PAYLOAD_BYTES = 65_536
_KEEPALIVE_S = 10
_BACKOFF_S = (0.25, 5.0)
_TOPICS_PER_SUBSCRIBE = 500

_SOCKET_OPTIONS = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
if hasattr(socket, "TCP_USER_TIMEOUT"):
    # Otherwise the kernel keeps a setpoint through a network outage, and delivers it afterwards.
    _SOCKET_OPTIONS.append((socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(TIMEOUT_S * 1000)))

# Failures come back as exceptions; the library would also print them, past the daemon's log.
_SILENT = logging.Logger("aiomqtt", logging.CRITICAL)


class Message(NamedTuple):
    topic: str
    payload: str
    retain: bool = False


class BrokerError(ColdloopError):
    """The broker cannot be reached, refused us, or went away."""


class Session:
    """One connection. Nothing that it was given outlives it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.hold, self.resume = client.hold, client.resume
        #: The topics that the broker would not let us subscribe to.
        self.refused: list[str] = []

    def put(self, message: Message) -> None:
        """Publishes at QoS 0, which no broker keeps for an absent subscriber."""
        self._client.put(*message)

    async def put_all(self, messages: Iterable[Message]) -> None:
        """Publishes a few at a time, so that a tick is never kept waiting."""
        remaining = iter(messages)
        while batch := list(islice(remaining, MESSAGES_PER_TURN)):
            for message in batch:
                self.put(message)
            await asyncio.sleep(0)

    async def confirm(self, message: Message) -> None:
        """Publishes, and waits until the broker has dealt with this and all before it."""
        await self._client.publish(message.topic, message.payload, qos=1, retain=message.retain)

    async def subscribe(self, topics: Sequence[str], qos: int = 0) -> None:
        for first in range(0, len(topics), _TOPICS_PER_SUBSCRIBE):
            batch = topics[first : first + _TOPICS_PER_SUBSCRIBE]
            codes = await self._client.subscribe([(topic, qos) for topic in batch])
            self.refused += [t for t, code in zip(batch, codes, strict=False) if code == 0x80]

    async def during(self, work: Awaitable[None]) -> None:
        """Does the work, and raises as soon as the connection is lost."""
        tasks = [asyncio.ensure_future(work), asyncio.ensure_future(anext(self._client.messages))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
                task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())


class Connection:
    """The way to one broker. The constructor checks the certificates and the password."""

    def __init__(self, settings: MqttSettings, receive: Receive, will: Message | None = None):
        self._settings, self._receive, self._will = settings, receive, will
        self._tls = _tls_context(settings) if settings.address.tls else None
        _password(settings)
        #: Set while `keep` has a connection; otherwise `problem` says why it has none.
        self.session: Session | None = None
        self.problem = f"Not yet connected to {settings.url}."
        self.connects = 0

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Session]:
        """One session, with a new client: an old one would resend what it had been given."""
        settings, will = self._settings, self._will
        client = Client(
            self._receive,
            settings.address.host,
            settings.address.port,
            username=settings.username,
            password=_password(settings),
            # Two daemons with one identifier would throw each other off the broker.
            identifier=f"coldloop-{secrets.token_hex(6)}",
            will=will and aiomqtt.Will(will.topic, will.payload, 1, will.retain),
            tls_context=self._tls,
            timeout=TIMEOUT_S,
            keepalive=_KEEPALIVE_S,
            socket_options=_SOCKET_OPTIONS,
            logger=_SILENT,
        )
        try:
            async with client:
                yield Session(client)
        except aiomqtt.MqttError as error:
            reason = plain(str(error), 200).rstrip(".")
            raise BrokerError(f"No connection to {settings.url}: {reason}.") from None
        finally:
            client.hang_up()

    async def keep(self, serve: Callable[[Session], Awaitable[None]]) -> None:
        """Runs `serve` on one session after another, until it returns."""
        pause_s = _BACKOFF_S[0]
        while True:
            began_s = time.monotonic()
            try:
                async with self.open() as session:
                    self.session = session
                    self.connects += 1
                    try:
                        return await session.during(serve(session))
                    finally:
                        self.session = None
            except ColdloopError as error:
                self.problem = str(error)
            # A disconnect that fails on the way out replaces the cancellation with its own error.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError
            if time.monotonic() - began_s > 2 * _BACKOFF_S[1]:
                pause_s = _BACKOFF_S[0]
            await asyncio.sleep(pause_s * random.uniform(0.7, 1.0))
            pause_s = min(2 * pause_s, _BACKOFF_S[1])


def _password(settings: MqttSettings) -> str | None:
    """Read at each connect, so that it can be rotated. No error repeats what a key holds."""
    if settings.password_env:
        if not (password := os.environ.get(settings.password_env)):
            raise InputError("plant.password_env names a variable that is not set. Export it.")
        return password
    if settings.password_file is None:
        return None
    try:
        with settings.password_file.open(encoding="utf-8-sig") as file:
            return file.readline(MAX_PAYLOAD_BYTES // 4).rstrip("\n")
    except (OSError, UnicodeDecodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "It is not UTF-8 text"
        raise InputError(f"plant.password_file cannot be read. {reason}.") from None


def _tls_context(settings: MqttSettings) -> ssl.SSLContext:
    place = f"plant.ca_file = {settings.ca_file}"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            place = f"plant.cert_file = {settings.cert_file}, or its key,"
            # Given no password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        mend = "Give a PEM file that the daemon can read, with no passphrase."
        raise InputError(f"{place} cannot be loaded: {error.strerror}. {mend}") from None
    return context

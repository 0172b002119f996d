"""Reaching a broker: logins, the cause of a refusal, and reconnecting for ever."""

import asyncio
import contextlib
import math
import os
import random
import secrets
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from coldloop import ColdloopError, InputError
from coldloop.plant import plain
from coldloop_plugins.mqtt.client import BrokerError as BrokerError
from coldloop_plugins.mqtt.client import Message as Message
from coldloop_plugins.mqtt.client import Receive, Rejected
from coldloop_plugins.mqtt.client import Session as Session
from coldloop_plugins.mqtt.settings import MqttSettings

MAX_PAYLOAD_BYTES = 65_536
_BACKOFF_S = (0.25, 5.0)
#: So many short sessions in a row are no accident.
_THROWN_OFF = 3


class Connection:
    """The way to one broker. Only the daemon gives a will. A command takes its
    `plant.client_id` only if no other will do, since that throws the daemon off the broker."""

    def __init__(self, settings: MqttSettings, receive: Receive, will: Message | None = None):
        self._settings, self._receive, self._will = settings, receive, will
        if settings.password_env:
            _password(settings)
        # A file that is not there yet may be written later in the boot. A wrong one is wrong now.
        files = (settings.ca_file, settings.cert_file, settings.key_file)
        if settings.address.tls and all(path.exists() for path in files if path):
            _tls_context(settings)
        #: Set while `keep` has a connection; otherwise `problem` says why it has none.
        self.session: Session | None = None
        self.problem = f"Not yet connected to {settings.url}."
        self.connects = 0
        self.client_id = ""
        self._thrown_off_s = -math.inf

    @property
    def unsteady(self) -> str:
        """Why sessions do not last, or "". A broker ends one without saying why."""
        if time.monotonic() - self._thrown_off_s > 2 * _BACKOFF_S[1]:
            return ""
        causes = ["its ACL forbids a topic that Coldloop publishes"]
        if self._settings.client_id:
            causes.insert(0, "another client has this plant.client_id (each daemon needs its own)")
        if self._settings.retain:
            causes.append("it refuses retained messages (set plant.retain = false)")
        return f"The broker keeps ending the connection. Perhaps {', or '.join(causes)}."

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Session]:
        """One session, with a new client: an old one would resend what it had been given."""
        try:
            session = await self._begin()
            try:
                yield session
            except BrokerError:
                session.close(orderly=False)
                raise
            finally:
                session.close()
        except BrokerError as error:
            reason = plain(str(error), 400).rstrip(".")
            raise BrokerError(f"No connection to {self._settings.url}: {reason}.") from None

    async def keep(self, serve: Callable[[Session], Awaitable[None]]) -> None:
        """Runs `serve` on one session after another, until it returns."""
        pause_s, short = _BACKOFF_S[0], 0
        while True:
            began_s, connects = time.monotonic(), self.connects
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
            except Exception as error:
                self.problem = (
                    f"The MQTT client failed, and starts again: {plain(repr(error), 200)}"
                )
            short = short + 1 if self.connects > connects else 0
            if time.monotonic() - began_s > 2 * _BACKOFF_S[1]:
                pause_s, short = _BACKOFF_S[0], 0
            if short >= _THROWN_OFF:
                self._thrown_off_s = time.monotonic()
            await asyncio.sleep(pause_s * random.uniform(0.7, 1.0))
            pause_s = min(2 * pause_s, 1.0 if self._settings.standby else _BACKOFF_S[1])

    async def accepts(self, client_id: str, will: Message | None = None) -> bool:
        """Connects and leaves. The broker ends any other session of that client."""
        try:
            (await self._connect(client_id, will, lambda *_: None)).close()
        except ColdloopError:
            return False
        return True

    async def _begin(self) -> Session:
        given, will = self._settings.client_id, self._will
        own = f"coldloop-{secrets.token_hex(6)}"
        # Where the broker prescribes only how an id begins, a command needs none of the daemon's.
        if given and not will:
            self.client_id = f"{given}-{own[-6:]}"
            with contextlib.suppress(Rejected):
                return await self._connect(self.client_id, will, self._receive)
        self.client_id = given or own
        try:
            return await self._connect(self.client_id, will, self._receive)
        except Rejected as error:
            raise BrokerError(f"{error}. {await self._cause(str(error))}") from None

    async def _cause(self, said: str) -> str:
        """MQTT 3.1.1 gives few reasons, so this tries what else the broker would accept."""
        will, client_id = self._will, self.client_id
        if will and will.retain and await self.accepts(client_id, will._replace(retain=False)):
            if not await self.accepts(client_id, will):
                return "It refuses retained messages. Set plant.retain = false"
        elif will and await self.accepts(client_id):
            return f"It refuses the topic {will.topic!r}. {topic_advice(will.topic)}"
        if "identifier" in said or "client ID" in said:
            return "It refuses the client id. Set plant.client_id to the one that it prescribes"
        return "Check the url and the login, and whether it prescribes a plant.client_id"

    async def _connect(self, client_id: str, will: Message | None, receive: Receive) -> Session:
        settings = self._settings
        client = paho.Client(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        password, tls = await asyncio.to_thread(_credentials, settings)
        if settings.username:
            client.username_pw_set(settings.username, password)
        if tls:
            client.tls_set_context(tls)
        if will:
            client.will_set(will.topic, will.payload, 1, will.retain)
        session = Session(client, receive)
        try:
            await session.connect(settings.address.host, settings.address.port)
        except BaseException:
            session.close(orderly=False)
            raise
        return session


def topic_advice(topic: str) -> str:
    """What to do about a topic that the broker refuses."""
    if " " in topic:
        return "Some brokers, NATS among them, allow no space in a topic. Remove it"
    if "." in topic:
        return "NATS before 2.10 allows no dot in a topic. Remove it, or mend the broker's ACL"
    return "Mend the broker's ACL"


def _credentials(settings: MqttSettings) -> tuple[str | None, ssl.SSLContext | None]:
    """Read at each connect, so that they can be written late, and rotated."""
    return _password(settings), _tls_context(settings) if settings.address.tls else None


def _password(settings: MqttSettings) -> str | None:
    """No error repeats what a key holds."""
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

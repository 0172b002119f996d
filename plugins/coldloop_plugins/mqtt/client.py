"""One connection to a broker: paho's client, driven from asyncio by its public interface."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from paho.mqtt import client as paho

from coldloop import ColdloopError

#: A broker that has not answered in this time is taken to be gone.
TIMEOUT_S = 5.0
#: The most that is read or published before the event loop, and so the tick, gets a turn.
MESSAGES_PER_TURN = 50
_KEEPALIVE_S = 10
_LONGEST_HOLD_S = 0.05
_TOPICS_PER_SUBSCRIBE = 500

T = TypeVar("T")
#: Takes a topic, its payload, and whether the broker had retained it. It must not raise.
Receive = Callable[[str, bytes, bool], None]


class Message(NamedTuple):
    topic: str
    payload: str | bytes
    retain: bool = False


class BrokerError(ColdloopError):
    """The broker cannot be reached, refused us, or went away."""


class Rejected(BrokerError):
    """Something listens there, but it would not begin a session."""


class Session:
    """Hands each message straight over, so that no backlog can grow in this process.

    Nothing that it was given outlives it.
    """

    def __init__(self, client: paho.Client, receive: Receive) -> None:
        self._client, self._receive, self._loop = client, receive, asyncio.get_running_loop()
        self._fd, self._heard, self._writing = -1, False, False
        self._held: asyncio.TimerHandle | None = None
        self._free = asyncio.Event()
        #: Ends with the reason why the connection did.
        self._lost: asyncio.Future[str] = self._loop.create_future()
        self._accepted: asyncio.Future[Any] = self._loop.create_future()
        self._granted: dict[int, asyncio.Future[list[Any]]] = {}
        self._unconfirmed: dict[asyncio.Future[None], paho.MQTTMessageInfo] = {}
        #: The topics that the broker would not let us subscribe to.
        self.refused: list[str] = []
        client.on_message = self._on_message
        client.on_connect = lambda _c, _u, _f, code, _p: _settle(self._accepted, code)
        client.on_subscribe = lambda _c, _u, mid, codes, _p: _settle(self._granted.get(mid), codes)

    async def connect(self, host: str, port: int) -> None:
        client = self._client
        client.connect_timeout = TIMEOUT_S
        opening = self._loop.run_in_executor(None, client.connect, host, port, _KEEPALIVE_S)
        try:
            await asyncio.shield(opening)
        except asyncio.CancelledError:
            opening.add_done_callback(lambda done: done.exception() or client.disconnect())
            raise
        except OSError as error:
            raise BrokerError(error.strerror or str(error)) from None
        if not isinstance(sock := client.socket(), socket.socket):
            raise Rejected("it closed the connection")
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            # Otherwise the kernel keeps a setpoint through an outage, and delivers it afterwards.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(TIMEOUT_S * 1000))
        self._fd = sock.fileno()
        client.on_socket_close = lambda *_: self._end("it closed the connection")
        self._loop.add_reader(self._fd, self._read)
        self._keep_alive()
        try:
            code = await self._answer(self._accepted)
        except BrokerError as error:
            raise Rejected(str(error)) from None
        if code.is_failure:
            raise Rejected(f"it said “{code}”")

    def close(self, *, orderly: bool = True) -> None:
        """Unless it is orderly, the broker publishes our will."""
        sock = self._client.socket() if self._fd >= 0 else None
        self._end("the connection was closed")
        if sock is not None:
            if orderly:
                self._client.disconnect()
            sock.close()

    def hold(self) -> None:
        """Reading, and `put_all`, wait until `resume`, or for a moment at most."""
        if self._fd >= 0 and self._loop.remove_reader(self._fd):
            self._held = self._loop.call_later(_LONGEST_HOLD_S, self.resume)
            self._free.clear()

    def resume(self) -> None:
        if self._held is not None:
            self._held.cancel()
            self._held = None
            self._free.set()
            if self._fd >= 0:
                self._loop.add_reader(self._fd, self._read)
                self._loop.call_soon(self._read)  # TLS may hold what the socket no longer shows.

    def put(self, message: Message) -> None:
        """Publishes at QoS 0, which no broker keeps for an absent subscriber."""
        if self._fd >= 0:
            self._client.publish(message.topic, message.payload, retain=message.retain)
            self._watch_writes()

    async def put_all(self, messages: Iterable[Message]) -> None:
        """Publishes a few at a time, so that a tick is never kept waiting."""
        for count, message in enumerate(messages, 1):
            self.put(message)
            if count % MESSAGES_PER_TURN == 0:
                await self._give_way()
        await self._give_way()

    async def _give_way(self) -> None:
        await asyncio.sleep(0)
        if self._held is not None:
            await self._free.wait()

    async def confirm(self, message: Message) -> None:
        """Publishes, and waits until the broker has dealt with this and all before it."""
        answer: asyncio.Future[None] = self._loop.create_future()
        if self._fd >= 0:
            sent = self._client.publish(message.topic, message.payload, 1, message.retain)
            if sent.rc == paho.MQTT_ERR_SUCCESS:
                self._unconfirmed[answer] = sent
        try:
            await self._answer(answer)
        finally:
            self._unconfirmed.pop(answer, None)

    async def subscribe(self, topics: Sequence[str], qos: int = 0) -> None:
        for first in range(0, len(topics), _TOPICS_PER_SUBSCRIBE):
            batch = topics[first : first + _TOPICS_PER_SUBSCRIBE]
            mid = self._client.subscribe([(topic, qos) for topic in batch])[1] or 0
            self._granted[mid] = self._loop.create_future()
            codes = await self._answer(self._granted[mid])
            del self._granted[mid]
            self.refused += [t for t, code in zip(batch, codes, strict=False) if code.is_failure]

    async def during(self, work: Awaitable[T]) -> T:
        """Does the work, and raises as soon as the connection is lost."""
        task = asyncio.ensure_future(work)
        try:
            either: list[asyncio.Future[Any]] = [task, self._lost]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise BrokerError(self._lost.result())
            return task.result()
        finally:
            task.cancel()
            task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())

    async def _answer(self, answer: "asyncio.Future[T]") -> T:
        self._watch_writes()
        timer = self._loop.call_later(TIMEOUT_S, self._give_up, answer)
        try:
            return await self.during(answer)
        finally:
            timer.cancel()

    def _give_up(self, answer: "asyncio.Future[Any]") -> None:
        if not answer.done():
            _settle(self._lost, f"it timed out, with no answer for {TIMEOUT_S:g} s")

    def _on_message(self, _client: Any, _userdata: Any, message: paho.MQTTMessage) -> None:
        self._heard = True
        with contextlib.suppress(UnicodeDecodeError):
            self._receive(message.topic, bytes(message.payload), message.retain)

    def _read(self) -> None:
        """A turn of the event loop costs more than a message, and paho reads one at a time."""
        try:
            for _ in range(MESSAGES_PER_TURN if self._fd >= 0 and not self._held else 0):
                self._heard = False
                self._client.loop_read()
                if not self._heard:
                    break
        except Exception as error:
            _settle(self._lost, f"its messages could not be read ({error!r})")
        if self._fd >= 0 and not self._held and getattr(self._client.socket(), "pending", int)():
            self._loop.call_soon(self._read)
        # Paho's callback for this would also be made for each QoS 0, at twice a write's cost.
        for answer, sent in self._unconfirmed.items():
            if sent.rc == paho.MQTT_ERR_SUCCESS and sent.is_published():
                _settle(answer, None)
        self._watch_writes()

    def _write(self) -> None:
        self._client.loop_write()
        self._watch_writes()

    def _watch_writes(self) -> None:
        """Paho writes at once, and keeps only what the socket would not take."""
        if self._fd >= 0 and self._client.want_write() != self._writing:
            self._writing = not self._writing
            if self._writing:
                self._loop.add_writer(self._fd, self._write)
            else:
                self._loop.remove_writer(self._fd)

    def _keep_alive(self) -> None:
        if self._fd >= 0:
            self._client.loop_misc()
            self._watch_writes()
            self._loop.call_later(1.0, self._keep_alive)

    def _end(self, why: str) -> None:
        if self._fd >= 0:
            self._loop.remove_reader(self._fd)
            self._loop.remove_writer(self._fd)
            self._fd = -1
            _settle(self._lost, why)


def _settle(future: "asyncio.Future[T] | None", result: T) -> None:
    if future is not None and not future.done():
        future.set_result(result)

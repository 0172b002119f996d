"""aiomqtt's client, adapted to a control loop. Nothing else reaches into the library."""

import asyncio
from collections.abc import Callable
from typing import Any

import aiomqtt

#: The most that is read or published before the event loop, and so the tick, gets a turn.
MESSAGES_PER_TURN = 50
_LONGEST_HOLD_S = 0.05

#: Takes a topic, its payload, and whether the broker had retained it. It must not raise.
Receive = Callable[[str, bytes, bool], None]


class Client(aiomqtt.Client):
    """Hands each message straight over, so that no backlog can grow in this process."""

    def __init__(self, receive: Receive, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._receive, self._heard = receive, False
        self._held: asyncio.TimerHandle | None = None
        self._read_one = self._client.loop_read
        self._client.loop_read = self._read_some  # type: ignore[method-assign, assignment]

    def put(self, topic: str, payload: str, retain: bool) -> None:
        """Like `publish` at QoS 0, without waiting for the write, which costs more than it."""
        self._client.publish(topic, payload, retain=retain)

    def hang_up(self) -> None:
        """aiomqtt leaves the socket open when a broker accepts it and then says nothing."""
        self._client.disconnect()

    def hold(self) -> None:
        """Leaves messages in the socket until `resume`, or for a moment at most."""
        if (sock := self._client.socket()) and self._loop.remove_reader(sock.fileno()):
            self._held = self._loop.call_later(_LONGEST_HOLD_S, self.resume)

    def resume(self) -> None:
        if self._held is not None:
            self._held.cancel()
            self._held = None
            if sock := self._client.socket():
                self._loop.add_reader(sock.fileno(), self._readable)

    def _readable(self) -> None:
        """What aiomqtt does, in a callback that cannot be reached to put it back."""
        try:
            self._read_some()
            while getattr(self._client.socket(), "pending", int)():
                self._read_some()
        except Exception as error:
            if not self._disconnected.done():
                self._disconnected.set_exception(error)

    def _read_some(self) -> None:
        """A turn of the event loop costs more than a message, and paho takes one for each."""
        for _ in range(MESSAGES_PER_TURN):
            self._heard = False
            self._read_one()
            if not self._heard:
                return

    def _on_message(self, client: Any, userdata: Any, message: Any) -> None:
        self._heard = True
        self._receive(message.topic, message.payload, message.retain)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        def write() -> None:
            # Only QoS 0 is reported from here. Nobody waits for it, and it doubles a write's cost.
            on_publish, client.on_publish = client.on_publish, None
            try:
                client.loop_write()
            except Exception as error:
                if not self._disconnected.done():
                    self._disconnected.set_exception(error)
            finally:
                client.on_publish = on_publish

        def watch() -> None:
            # aiomqtt would watch the bare number, which by now may be closed, or another's.
            if sock.fileno() >= 0:
                self._loop.add_writer(sock.fileno(), write)

        self._loop.call_soon_threadsafe(watch)

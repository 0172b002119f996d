"""Operators' commands that arrive over MQTT."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from coldloop.plants.base import Link
from coldloop.plants.mqtt.connection import Message
from coldloop.plants.mqtt.payloads import parse_object
from coldloop.text import plain

_ACTIONS = ("pause", "resume", "swap")
#: Each is a row in the journal, and a swap starts a process.
MAX_PER_S = 10
_USAGE = 'Send {"action": "pause"}, {"action": "resume"} or {"action": "swap", "controller": NAME}.'


class Commands:
    def __init__(
        self, topic: str, link: Link, reply: Callable[[Message], None], dropped: Counter[str]
    ) -> None:
        self.topic, self._link, self._reply, self._dropped = topic, link, reply, dropped
        self._running: set[asyncio.Task[None]] = set()
        self._second, self._count = 0, 0

    def receive(self, payload: bytes, retained: bool) -> None:
        if not payload:  # Somebody has cleared a retained command.
            return
        second = int(self._link.clock.now())
        self._second, self._count = second, self._count + 1 if second == self._second else 1
        command = parse_object(payload)
        action, controller = command.get("action"), command.get("controller")
        if self._count > MAX_PER_S or (action == "swap" and len(self._running) >= MAX_PER_S):
            self._dropped["commands"] += 1
        elif retained:
            self._refuse(command, "It was retained, so it may be old. Publish it without retain.")
        elif action not in _ACTIONS or (action == "swap" and not isinstance(controller, str)):
            self._refuse(command, _USAGE)
        else:
            # Each has its own task, so that a pause does not wait for a slow swap.
            task = asyncio.create_task(self._carry_out(command))
            self._running.add(task)
            task.add_done_callback(self._running.discard)

    def close(self) -> None:
        for task in self._running:
            task.cancel()

    async def _carry_out(self, command: dict[str, Any]) -> None:
        request = {"action": command["action"]}
        if command["action"] == "swap":
            request["controller"] = plain(command["controller"], 100)
        answer = await self._link.request(request, "mqtt")
        self._acknowledge(command, answer["ok"], answer["message"])

    def _refuse(self, command: dict[str, Any], why: str) -> None:
        text = f"Refused a command on {self.topic}. {why}"
        self._link.event("command_refused", text, _echoed(command))
        self._acknowledge(command, False, text)

    def _acknowledge(self, command: dict[str, Any], ok: bool, message: str) -> None:
        answer = {"format": 1, **_echoed(command), "ok": ok, "message": message}
        self._reply(Message(f"{self.topic}/ack", json.dumps(answer)))


def _echoed(command: dict[str, Any]) -> dict[str, str | int]:
    """What lets a sender match the answer to its command."""
    echoed: dict[str, str | int] = {}
    for key in ("id", "action", "controller"):
        if isinstance(value := command.get(key), str):
            echoed[key] = plain(value, 100)
        elif isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            echoed[key] = int(value)
    return echoed

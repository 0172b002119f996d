"""Operators' orders that arrive over MQTT. The daemon checks them, as it does every order."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from coldloop.plant import ACTIONS, EventKind, LivePlant, plain
from coldloop_plugins.mqtt.connection import Message

#: Each is a row in the journal, and a swap starts a process.
MAX_PER_S = 10
_USAGE = f'Send JSON such as {{"action": "pause"}}. The actions are {", ".join(ACTIONS)}.'


class Commands:
    def __init__(
        self, topic: str, plant: LivePlant, reply: Callable[[Message], None], dropped: Counter[str]
    ) -> None:
        self.topic, self._plant, self._reply, self._dropped = topic, plant, reply, dropped
        self._running: set[asyncio.Task[None]] = set()
        self._second, self._count = 0, 0

    def receive(self, payload: bytes, retained: bool) -> None:
        if not payload:  # Somebody has cleared a retained command.
            return
        second = int(self._plant.clock.now())
        self._second, self._count = second, self._count + 1 if second == self._second else 1
        order = _parsed(payload)
        action = str(order.get("action")).strip().lower()
        if self._count > MAX_PER_S or (action != "pause" and len(self._running) >= MAX_PER_S):
            self._dropped["commands"] += 1
        elif retained:
            self._refuse(order, "It was retained, so it may be old. Publish it without retain.")
        elif action not in ACTIONS:
            self._refuse(order, _USAGE)
        else:
            # Each has its own task, so that a pause does not wait for a slow swap.
            task = asyncio.create_task(self._carry_out(order))
            self._running.add(task)
            task.add_done_callback(self._running.discard)

    def close(self) -> None:
        for task in self._running:
            task.cancel()

    async def _carry_out(self, order: dict[str, Any]) -> None:
        # Anybody may claim to be a user, but not to have come by another channel.
        passed = {key: value for key, value in order.items() if key != "channel"}
        try:
            answer = await self._plant.link.request(passed, "mqtt")
        except Exception as error:
            self._plant.failed("An order could not be carried out", error)
            answer = {"ok": False, "message": "It failed inside Coldloop. See the alarms."}
        self._acknowledge(order, answer)

    def _refuse(self, order: dict[str, Any], why: str) -> None:
        text = f"Refused a command on {self.topic}. {why}"
        facts = {"channel": "mqtt"} | _echoed(order, "id", "action", "controller", "user", "reason")
        self._plant.event(EventKind.COMMAND_REFUSED, text, facts)
        self._acknowledge(order, {"ok": False, "message": text})

    def _acknowledge(self, order: dict[str, Any], answer: dict[str, Any]) -> None:
        made = {"order_id": answer["id"]} if "id" in answer else {}
        whole = {"format": 1} | answer | made | _echoed(order, "id", "action", "controller")
        self._reply(Message(f"{self.topic}/ack", json.dumps(whole)))


def _parsed(payload: bytes) -> dict[str, Any]:
    try:
        order = json.loads(payload.rstrip(b"\0"))
    except (ValueError, RecursionError):
        return {}
    return order if isinstance(order, dict) else {}


def _echoed(order: dict[str, Any], *keys: str) -> dict[str, str | int]:
    """What lets a sender match the answer to its command."""
    echoed: dict[str, str | int] = {}
    for key in keys:
        if isinstance(value := order.get(key), str):
            echoed[key] = plain(value, 100)
        elif isinstance(value, int | float) and abs(value) < 2**53 and value == int(value):
            echoed[key] = int(value)
    return echoed

"""Drafts a Sparkplug map from the metrics that births list, by the words in their names."""

import time

from coldloop_plugins.mqtt.commissioning.discovery.draft import Draft, Heard
from coldloop_plugins.mqtt.commissioning.discovery.from_names import draft_plain
from coldloop_plugins.mqtt.connection import Message
from coldloop_plugins.mqtt.sparkplug.host import Host

_HOUSEKEEPING = ("/bdSeq", "/Node Control/", "/Device Control/", "/Properties/", "/Node Info/")


class Births:
    """Each metric is noted as a plain topic would be, under its address."""

    def __init__(self) -> None:
        self._host = Host()
        self.heard: dict[str, Heard] = {}

    def hear(self, topic: str, payload: bytes) -> None:
        for address, value, unit, _ in self._host.hear(topic, payload, time.monotonic()):
            known = value is not None or address not in self.heard
            if (
                known
                and address.isprintable()
                and not any(part in address for part in _HOUSEKEEPING)
            ):
                self.heard[address] = Heard(f"{value} {unit or ''}".strip().encode())

    def requests(self) -> list[Message]:
        return self._host.requests(time.monotonic(), time.time())

    def draft(self) -> Draft:
        draft = draft_plain(self.heard, by_command=True)
        draft.plant["profile"] = "sparkplug"
        draft.decide(
            "A node that sent nothing was not found. Ask for a metric that the BMS's watchdog "
            "watches, and name it in plant.watchdog."
        )
        return draft

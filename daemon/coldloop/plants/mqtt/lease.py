"""Keeps two daemons from sharing one prefix, and so one plant."""

import json
import os
import secrets
import socket
import time

from coldloop.plants.mqtt.connection import Message
from coldloop.plants.mqtt.payloads import parse_object
from coldloop.text import plain

#: How long a daemon that has just connected waits for another to object.
LISTEN_S = 1.0


class Lease:
    """Each daemon states its claim when it connects, and the stronger of two answers the weaker.

    The loser stays out until it is restarted. If it took over by itself, stopping or losing the
    daemon that an operator had paused would put a forgotten one in control.
    """

    def __init__(self, topic: str, *, shadow: bool) -> None:
        self.topic, self._shadow = topic, shadow
        self._started, self._id = time.time(), secrets.token_hex(8)
        self._who = f"process {os.getpid()} on {socket.gethostname()}"
        #: True once nobody has objected on this connection.
        self.held = False
        self.rival = ""

    def claim(self) -> Message:
        return Message(
            self.topic, json.dumps({"format": 1, "rank": self._rank(), "who": self._who})
        )

    def hear(self, payload: bytes, retained: bool) -> Message | None:
        """Takes in a claim, and returns our answer if it needs one."""
        claim = parse_object(payload)
        rank = claim.get("rank")
        valid = isinstance(rank, list) and list(map(type, rank)) == [bool, bool, float, str]
        if retained or self.rival or not valid or claim["rank"][-1] == self._id:
            return None
        if claim["rank"] < self._rank():
            self.held, self.rival = False, plain(str(claim.get("who")), 100)
            return None
        return self.claim()

    def _rank(self) -> list[bool | float | str]:
        """The lowest wins: control before shadow, then the holder, then the older."""
        return [self._shadow, not self.held, self._started, self._id]

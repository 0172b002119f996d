"""Tells systemd how we are, over its notification socket. Without one, it does nothing."""

import contextlib
import os
import socket
import time

from coldloop.control.record import TickRecord
from coldloop.text import plain

_PING_EVERY_S = 0.2


class Notifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._status = ""
        self._next_ping_s = 0.0

    def publish(self, record: TickRecord) -> None:
        """Only a completed tick says READY or feeds the watchdog."""
        if not self._address or time.monotonic() < self._next_ping_s:
            return
        status = f"{'Paused: ' if record.paused else ''}{record.controller} is acting"
        status += f" for {record.offer.controller}" if record.fallback else ""
        status += "" if record.reading.in_control else ", not writing"
        status += "".join(f", alarm: {alarm.code}" for alarm in record.alarms)
        lines = [] if self._status else ["READY=1"]
        lines += [f"STATUS={plain(status, 200)}"] if status != self._status else []
        if self._send(*lines, "WATCHDOG=1"):
            self._status, self._next_ping_s = status, time.monotonic() + _PING_EVERY_S

    def stopping(self) -> None:
        if self._address:
            self._send("STOPPING=1", "STATUS=Stopping")

    def _send(self, *lines: str) -> bool:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as out:
            out.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, self._address)
            return True
        return False

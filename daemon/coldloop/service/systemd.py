"""Tells systemd how we are, over its notification socket. Without one, it does nothing."""

import asyncio
import contextlib
import os
import socket
import time

from coldloop.config.settings import Settings
from coldloop.control.record import TickRecord
from coldloop.text import plain

_TELL_EVERY_S = 0.2
_EXTEND_EVERY_S = 30.0
_START_MARGIN_S = 60.0


class Notifier:
    """Make it on the event loop, as the start begins."""

    def __init__(self, settings: Settings) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._period_s, self._watchdog_s = settings.loop.period_s, _watchdog_s()
        self._status = ""
        self._told_s = 0.0
        # A plant may try twice, as the twin does when its FMU will not load.
        plant_s = 2 * getattr(settings.plant, "start_timeout_s", 0.0)
        self._start_by_s = time.monotonic() + plant_s + settings.plugins.start_timeout_s
        self._timer = asyncio.get_running_loop().call_later(_EXTEND_EVERY_S, self._extend)

    def publish(self, record: TickRecord) -> None:
        """Only a completed tick says READY, or earns the watchdog's next feeds."""
        if not self._address or time.monotonic() < self._told_s + _TELL_EVERY_S:
            return
        status = f"{'Paused: ' if record.paused else ''}{record.controller} is acting"
        status += f" for {record.offer.controller}" if record.fallback else ""
        status += f", not writing ({why})" if (why := record.custody()) else ""
        status += "".join(f", alarm: {code}" for code in {a.code: None for a in record.alarms})
        lines = [] if self._status else ["READY=1"]
        lines += [f"STATUS={plain(status, 200)}"] if status != self._status else []
        if self._send(*lines, "WATCHDOG=1"):
            self._status, self._told_s = status, time.monotonic()
            self._timer.cancel()
            self._feed_later()

    def close(self) -> None:
        self._timer.cancel()
        self._send("STOPPING=1", "STATUS=Stopping")

    def _extend(self) -> None:
        """The config's own timeouts bound the start, and may be longer than the unit's."""
        if time.monotonic() < self._start_by_s:
            self._send(f"EXTEND_TIMEOUT_USEC={(_EXTEND_EVERY_S + _START_MARGIN_S) * 1e6:.0f}")
            self._timer = asyncio.get_running_loop().call_later(_EXTEND_EVERY_S, self._extend)

    def _feed_later(self) -> None:
        """Between two slow ticks the watchdog is fed, but not once the next is overdue."""
        wait_s = self._watchdog_s / 3
        if wait_s and time.monotonic() + wait_s < self._told_s + self._period_s:
            self._timer = asyncio.get_running_loop().call_later(wait_s, self._feed)

    def _feed(self) -> None:
        self._send("WATCHDOG=1")
        self._feed_later()

    def _send(self, *lines: str) -> bool:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as out:
            if self._address:
                out.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, self._address)
                return True
        return False


def _watchdog_s() -> float:
    """0 without a watchdog, or with one that is another process's."""
    usec, ours = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    return (
        int(usec) / 1e6
        if usec.isdecimal() and os.environ.get("WATCHDOG_PID", ours) == ours
        else 0.0
    )

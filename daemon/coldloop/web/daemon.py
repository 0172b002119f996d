"""How the daemon is. However many people look, it is asked at most twice a second."""

import math
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coldloop import admin
from coldloop.errors import ColdloopError

_FRESH_S = 0.5
_PATIENCE_S = 2.0
#: Ticks have stopped when there has been none for so many periods, and for at least so long.
_SILENT_PERIODS = 3
_SILENT_S = 5.0


@dataclass(frozen=True)
class Health:
    #: What `coldloop status --json` prints, or None if the daemon does not answer.
    status: dict[str, Any] | None
    #: Empty while ticks go on.
    problem: str


class Daemon:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._lock = threading.Lock()
        self._asked_s, self._health = -math.inf, Health(None, "")

    def health(self) -> Health:
        with self._lock:
            if time.monotonic() - self._asked_s > _FRESH_S:
                self._health = self._ask()
                self._asked_s = time.monotonic()
            return self._health

    def _ask(self) -> Health:
        try:
            status = admin.ask(self._state_dir, {"action": "status"}, _PATIENCE_S).get("status")
        except ColdloopError:
            status = None
        if status is None:
            return Health(None, "The daemon is not answering.")
        silent_s = status["since_tick_s"]
        if status["tick"] is None:
            return Health(status, "The daemon has not made its first tick.")
        if silent_s > max(_SILENT_PERIODS * status["period_s"], _SILENT_S):
            return Health(status, f"The daemon has made no tick for {silent_s:,.0f} s.")
        return Health(status, "")

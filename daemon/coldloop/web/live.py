"""The present, from the daemon itself: a journal on a bad disk must hide nothing.

However many people look, the daemon is asked at most twice a second.
"""

import math
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coldloop import admin
from coldloop.control.record import TickRecord
from coldloop.errors import ColdloopError

_FRESH_S = 0.5
_PATIENCE_S = 2.0
#: Ticks have stopped when there has been none for so many periods, and for at least so long.
_SILENT_PERIODS = 3
_SILENT_S = 5.0


@dataclass(frozen=True)
class Live:
    #: What `coldloop status --json` prints, or None if the daemon does not answer.
    status: dict[str, Any] | None
    #: The last tick that was heard of, however long ago.
    record: TickRecord | None
    #: Empty while ticks go on.
    problem: str


class Daemon:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._lock = threading.Lock()
        self._asked_s, self._live = -math.inf, Live(None, None, "")

    def live(self) -> Live:
        with self._lock:
            if time.monotonic() - self._asked_s > _FRESH_S:
                self._live = self._ask()
                self._asked_s = time.monotonic()
            return self._live

    def _ask(self) -> Live:
        try:
            status, record = admin.live(self._state_dir, _PATIENCE_S)
        except ColdloopError:
            return Live(None, self._live.record, "The daemon is not answering.")
        silent_s, problem = status["since_tick_s"], ""
        if record is None:
            problem = "The daemon has not made its first tick."
        elif silent_s > max(_SILENT_PERIODS * status["period_s"], _SILENT_S):
            problem = f"The daemon has made no tick for {silent_s:,.0f} s."
        return Live(status, record, problem)

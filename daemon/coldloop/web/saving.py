"""The saving so far. However many people look, it is worked out at most once a minute."""

import math
import threading
import time
from pathlib import Path

from coldloop.errors import ColdloopError
from coldloop.journal.reader import Reader

_FRESH_S = 55.0
_BASES = {"model": "estimated on the model", "trial": "measured in the trial"}


class Saving:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._lock = threading.Lock()
        self._made_s = -math.inf
        self._view: dict[str, str] = {}

    def so_far(self) -> dict[str, str]:
        with self._lock:
            if time.monotonic() - self._made_s > _FRESH_S:
                self._view = self._work_out()
                self._made_s = time.monotonic()
            return self._view

    def _work_out(self) -> dict[str, str]:
        from coldloop.tools.savings import saving_so_far  # SciPy would slow the page's start.

        try:
            with Reader(self._state_dir) as reader:
                found = saving_so_far(reader)
        except ColdloopError as error:
            return {"detail": str(error)}
        interval = "no interval yet"
        if found["interval"] is not None:
            interval = "95% interval {:z.1%} to {:z.1%}".format(*found["interval"])
        return {
            "saved": f"{found['saved_fraction']:z.1%}",
            "basis": _BASES[found["basis"]],
            "detail": f"{found['saved_kwh']:z,.0f} kWh of cooling energy; {interval}.",
        }

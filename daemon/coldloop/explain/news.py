"""Which ticks a log tells of: those in which something has changed."""

import math
from collections.abc import Hashable

import numpy as np

from coldloop.control.record import TickRecord
from coldloop.explain.tick import gist, situation

#: Other reasons, or a setpoint that has travelled, are told no more often than this.
_CALM_S = 60.0
#: A quiet log still shows that the daemon is there.
_QUIET_S = 3600.0
_TRAVEL = {"supply_k": 0.5, "tower_k": 0.5, "dp_kpa": 2.0}


class News:
    def __init__(self) -> None:
        self._told: TickRecord | None = None
        self._situation: Hashable = None

    def is_news(self, record: TickRecord) -> bool:
        """If so, it is taken to have been told."""
        told, now = self._told, situation(record)
        age_s = record.time_s - told.time_s if told else math.inf
        same = now == self._situation and age_s < _QUIET_S
        if told and same and (age_s < _CALM_S or not _has_moved(record, told)):
            return False
        self._told, self._situation = record, now
        return True


def _has_moved(record: TickRecord, told: TickRecord) -> bool:
    return gist(record) != gist(told) or any(
        np.abs(getattr(record.command, name) - getattr(told.command, name)).max() >= least
        for name, least in _TRAVEL.items()
    )

"""How quickly each CDU's pumps answer. The reserve rests on it, and trends hardly show it."""

import numpy as np

from coldloop import Floats, Observation
from coldloop.model import Hall
from coldloop_plugins.predictive.learning import like

#: A pressure within this part of its setpoint has arrived.
_ARRIVED = 0.05
#: As parts of the rated pressure: the move that the model's own lag counts as, and the moves over
#: which the past is forgotten.
_PRIOR, _MEMORY = 0.1, 3.0
_LAG_S = 3.0, 1800.0


class PumpLag:
    """A lag is the area between a setpoint and its reading, over how far the reading moved."""

    def __init__(self, hall: Hall) -> None:
        self._rated_kpa = hall.rated_dp_kpa
        self._moved = np.full(hall.site.n_cdus, _PRIOR)
        self._area_s = self._moved * hall.pump_lag_s
        self._was_kpa = np.full(hall.site.n_cdus, np.nan)

    @property
    def lag_s(self) -> Floats:
        result: Floats = np.clip(self._area_s / np.maximum(self._moved, _PRIOR), *_LAG_S)
        return result

    def save(self) -> list[Floats]:
        return [self._moved, self._area_s]

    def restore(self, state: list[Floats]) -> None:
        self._moved, self._area_s = (like(self._moved, each) for each in state)

    def update(self, seen: Observation, dt_s: float) -> None:
        was_kpa, self._was_kpa = self._was_kpa, seen.pressure_kpa
        if dt_s > _LAG_S[1]:
            return
        before, after = (seen.command.dp_kpa - [was_kpa, seen.pressure_kpa]) / self._rated_kpa
        moving = (np.abs(before) > _ARRIVED) & np.isfinite(after) & seen.in_service
        moved = np.where(moving, np.sign(before) * (before - after), 0.0)
        area_s = np.where(moving, dt_s * np.abs(before + after) / 2, 0.0)
        # A pump that never arrives would otherwise be remembered for ever.
        kept = np.exp(-np.maximum(moved, area_s / _LAG_S[1]) / _MEMORY)
        self._moved, self._area_s = kept * self._moved + moved, kept * self._area_s + area_s

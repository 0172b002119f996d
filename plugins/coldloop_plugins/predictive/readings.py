"""The hall as it is now, with the gaps filled; and its averages, which are learned from.

The mean of a temperature over some minutes is what the steady equations give for the mean of the
load, however the load swings meanwhile. So nothing here depends on the model's timing.
"""

import math
from typing import NamedTuple

import numpy as np

from coldloop import Floats, Observation
from coldloop.model import Hall
from coldloop_plugins.predictive.learning import fade

_AVERAGE_S = 100.0
_MILD_AIR_K = 290.0
#: Facility water that nothing measures or sets is first taken to be this far under the supply.
_UNSEEN_WATER_K = 6.0


class Sample(NamedTuple):
    """NaN where a sensor has no reading."""

    #: The load as the water has felt it so far, and the pressure that the pumps have reached.
    felt_w: Floats
    dp_kpa: Floats
    valves: Floats
    branch_k: Floats
    chip_k: Floats
    supply_k: Floats
    supply_set_k: Floats
    valve: Floats
    cdu_pump_w: Floats
    water_k: Floats
    tower_k: Floats
    wet_bulb_k: Floats
    dry_bulb_k: Floats
    fan_w: Floats
    chiller_w: Floats
    pump_w: Floats


class Readings:
    """`now` is this decision's sample, `recent` its average, and `calm` the average of that."""

    now: Sample

    def __init__(self, hall: Hall) -> None:
        self._site = hall.site
        #: Each branch's last known load.
        self.power_w = np.zeros(hall.site.n_branches)
        self.blind = np.ones(hall.site.n_cdus, bool)
        self.wild = ~self.blind
        #: What stands for a supply setpoint that is not ours, and for water that is not measured.
        self.their_supply_k = np.full(hall.site.n_cdus, np.nan)
        self.their_water_k = math.nan
        self._air_k = math.nan, math.nan
        self._recent = self._calm = np.empty(0)
        self._parts: list[slice | int] = []

    @property
    def recent(self) -> Sample:
        return Sample(*(self._recent[part] for part in self._parts))

    @property
    def calm(self) -> Sample:
        return Sample(*(self._calm[part] for part in self._parts))

    def take(
        self, seen: Observation, hall: Hall, lag_s: Floats, most_w: Floats, dt_s: float
    ) -> None:
        """A `dt_s` of infinity takes the hall to be at rest.

        `lag_s` is each branch's, and so is `most_w`, over which its meter is not believed.
        """
        site, offered, command = self._site, self._site.actuators, seen.command
        unread = np.isnan(seen.branch_power_w + seen.branch_temperature_k)
        self.blind = site.any_by_cdu(unread)
        self.wild = site.any_by_cdu(seen.branch_power_w > most_w)
        self.power_w = np.where(seen.branch_power_w <= most_w, seen.branch_power_w, self.power_w)
        felt_w, dp_kpa = self.power_w, command.dp_kpa
        if "dp" not in offered:
            dp_kpa = np.where(np.isnan(seen.pressure_kpa), hall.rated_dp_kpa, seen.pressure_kpa)
        if dt_s < math.inf:
            felt_w = felt_w + (self.now.felt_w - felt_w) * np.exp(-dt_s / lag_s)
            dp_kpa = dp_kpa + (self.now.dp_kpa - dp_kpa) * np.exp(-dt_s / hall.pump_lag_s)
        if not (math.isnan(seen.wet_bulb_k) and math.isnan(seen.dry_bulb_k)):
            self._air_k = seen.wet_bulb_k, seen.dry_bulb_k
        wet_k, dry_k = self._air_k
        supply_set_k = command.supply_k if "supply" in offered else self._theirs(seen, hall)
        if not math.isnan(seen.tower_temperature_k):
            self.their_water_k = seen.tower_temperature_k
        elif math.isnan(self.their_water_k):
            self.their_water_k = float(supply_set_k.min()) - _UNSEEN_WATER_K
        tower_k = float(command.tower_k) if "tower" in offered else self.their_water_k
        if math.isnan(wet_k) and math.isnan(dry_k):
            wet_k = _MILD_AIR_K if "tower" in offered else tower_k - 10.0
        central = seen.tower_temperature_k, tower_k, wet_k, dry_k
        self.now = Sample(
            felt_w,
            dp_kpa,
            command.valves if "valve" in offered else site.equal_shares,
            seen.branch_temperature_k,
            seen.chip_temperature_k,
            seen.supply_temperature_k,
            supply_set_k,
            seen.primary_valve,
            seen.cdu_pump_power_w,
            *np.array([*central, seen.fan_power_w, seen.chiller_power_w, seen.pump_power_w]),
        )
        self._average(fade(dt_s, _AVERAGE_S))

    def _theirs(self, seen: Observation, hall: Hall) -> Floats:
        if np.isnan(self.their_supply_k).any():
            shown_k = seen.supply_temperature_k
            self.their_supply_k = np.where(np.isnan(shown_k), hall.usual_supply_k, shown_k)
        return self.their_supply_k

    def _average(self, share: float) -> None:
        flat = np.concatenate(self.now, axis=None)
        if not self._parts:
            ends = np.cumsum([np.size(each) for each in self.now])
            pairs = zip(self.now, ends.tolist(), strict=True)
            self._parts = [slice(end - a.size, end) if a.ndim else end - 1 for a, end in pairs]
            self._recent = self._calm = flat
        recent = self._recent + share * (flat - self._recent)
        self._recent = np.where(np.isnan(recent), flat, recent)
        calm = self._calm + share * (self._recent - self._calm)
        self._calm = np.where(np.isnan(calm), self._recent, calm)

"""What the twin remembers between steps, and what it shows."""

from dataclasses import dataclass, field

import numpy as np

from coldloop.points import SENSORS
from coldloop.site import Floats, Site


def _unknown() -> Floats:
    return np.asarray(np.nan)


@dataclass(frozen=True, slots=True)
class Outputs:
    """Named as in the table of points. Batch axes lead."""

    branch_temperature_k: Floats
    supply_temperature_k: Floats
    tower_temperature_k: Floats
    fan_power_w: Floats
    #: With the CDUs' pumps, unless the site meters those.
    pump_power_w: Floats
    chiller_power_w: Floats = field(default_factory=_unknown)
    cdu_pump_power_w: Floats = field(default_factory=_unknown)
    flow_l_per_s: Floats = field(default_factory=_unknown)
    pressure_kpa: Floats = field(default_factory=_unknown)
    primary_valve: Floats = field(default_factory=_unknown)
    #: NaN unless the hall measures its chips.
    chip_temperature_k: Floats = field(default_factory=_unknown)
    #: Fans, all pumps and the chiller.
    cooling_power_w: Floats = field(default_factory=_unknown)

    @staticmethod
    def points(site: Site | None = None) -> list[str]:
        """The sensors that these stand for: all, or those that a site has."""
        return [name for name in _POINTS if site is None or name in site.sensors]

    def by_point(self, site: Site | None = None) -> dict[str, Floats]:
        return {name: getattr(self, SENSORS[name].field) for name in self.points(site)}


_POINTS = [name for name, point in SENSORS.items() if hasattr(Outputs, point.field)]


@dataclass(frozen=True, slots=True, kw_only=True)
class State:
    """Batch axes lead. Arrays are replaced and never changed, so a state can be kept."""

    # By branch.
    branch_k: Floats
    chip_k: Floats

    # By CDU. `dp_kpa` is what the pump delivers, and `opening` is the exchanger's duty.
    supply_k: Floats
    dp_kpa: Floats
    opening: Floats

    # The central plant: the hot-water loop's two legs, the tower's basin and its fan demand.
    hot_k: Floats
    cold_k: Floats
    basin_k: Floats
    fan: Floats
    #: The supply pipe's lengths, on a last axis, from the plant to the CDUs.
    pipe_k: Floats
    #: The heat that the chiller takes out, and the air that it gives it to.
    chill_w: Floats
    condenser_k: Floats

    # Where each of these was heading in the last step, from which its next mean is predicted.
    opening_aim: Floats
    cold_aim_k: Floats
    basin_aim_k: Floats
    fan_aim: Floats
    chill_aim_w: Floats

    #: The heat that has left the facility water since the twin settled.
    rejected_j: Floats

"""What the twin remembers between steps, and what it shows."""

from dataclasses import dataclass

from coldloop.site import Floats


@dataclass(frozen=True, slots=True)
class Outputs:
    """Batch axes lead. The powers are the whole site's."""

    branch_temperature_k: Floats
    supply_temperature_k: Floats
    tower_temperature_k: Floats
    fan_power_w: Floats
    pump_power_w: Floats


@dataclass(frozen=True, slots=True, kw_only=True)
class State:
    """Batch axes lead. Arrays are replaced and never changed, so a state can be kept."""

    # By branch.
    branch_k: Floats

    # By CDU. `dp_kpa` is what the pump delivers, and `opening` is the primary valve's.
    supply_k: Floats
    dp_kpa: Floats
    opening: Floats

    # The central plant: the hot-water loop's two legs, the tower's basin and its fan demand.
    hot_k: Floats
    cold_k: Floats
    basin_k: Floats
    fan: Floats

    # Where each of these was heading in the last step, from which its next mean is predicted.
    opening_aim: Floats
    cold_aim_k: Floats
    basin_aim_k: Floats
    fan_aim: Floats

    #: The heat that the tower has given to the air since the twin settled.
    rejected_j: Floats

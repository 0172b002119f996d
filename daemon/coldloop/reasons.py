"""Why a setpoint moved, or did not, as data. Sentences are made from these and the tick's record.

A reason never holds a setpoint's or a reading's value: those are taken from the record.
"""

import math
from dataclasses import dataclass
from enum import StrEnum

#: The most that one proposal may give. Give the most important first.
MAX_REASONS = 16


class Because(StrEnum):
    #: `point` changed by `change`, which accounts for `move` of the actuator's change.
    READING = "reading"
    #: `point` is over `limit`, or heading there, so the actuator gives more cooling.
    OVER_AIM = "over_aim"
    #: `point` has room under `limit`, so the actuator gives up cooling to save power.
    UNDER_AIM = "under_aim"
    #: The actuator gives up no more cooling, since `point` would then pass `limit`.
    AT_AIM = "at_aim"
    #: It keeps room for the load to rise by `change` watts, with `point` still under `limit`.
    RESERVE = "reserve"
    #: It cools ahead of an announced load of `change` watts.
    NOTICE = "notice"
    #: The setting of least power. Any warmer or slower would cost more in `point` than it saves
    #: in `other`, both of them power meters.
    CHEAPEST = "cheapest"
    #: The actuator would go further, but is at `limit`, the end of its range.
    AT_LIMIT = "at_limit"
    #: Valve shares follow the branches' loads.
    BALANCE = "balance"
    #: It holds back until it has learned how the hall responds.
    LEARNING = "learning"
    #: It holds a setpoint from the config, whatever the load.
    CONSTANT = "constant"

    # Only Coldloop itself gives the rest. They say why a command is not what was asked.
    #: An operator holds the setpoint, here or at the BMS.
    OVERRIDE = "override"
    #: A controller's reversal was held back, to spare the plant.
    WEAR = "wear"
    #: At this load, what was asked would take `point` over `limit`.
    HEADROOM = "headroom"
    #: The facility water is kept cold enough for a CDU that the BMS runs.
    OBSERVED = "observed"
    FINITE = "finite"
    RANGE = "range"
    VALVE_FLOOR = "valve_floor"
    BLIND = "blind"
    SLEW = "slew"
    TRIP = "trip"
    DEW_POINT = "dew_point"


#: The kinds that a controller may give.
PROPOSABLE = frozenset(list(Because)[: list(Because).index(Because.OVERRIDE)])


@dataclass(frozen=True, slots=True)
class Reason:
    """Amounts are in Coldloop's own units, and NaN where the kind has no use for them."""

    kind: Because
    #: What moved, or was held: "supply", "dp", "valve" or "tower".
    actuator: str
    #: The index of the CDU that it is about. For "tower", the CDU that decides it, if one does.
    cdu: int | None = None
    #: The sensor behind it, by its name in a point map.
    point: str | None = None
    change: float = math.nan
    move: float = math.nan
    limit: float = math.nan
    other: str | None = None

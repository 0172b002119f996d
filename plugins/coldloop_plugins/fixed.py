"""`fixed`: constant setpoints and equal valves. The yardstick for every other controller."""

import math
from typing import Any

import coldloop
from coldloop import Because, Reason


class FixedOptions(coldloop.Options):
    supply_k: coldloop.Kelvin = 301.15
    dp_kpa: coldloop.Positive = 27.5
    #: The facility water's setpoint, over the wet bulb or, for want of one, the dry bulb.
    approach_k: coldloop.NotNegative = 5.556
    #: A constant setpoint for the facility water, in place of `approach_k`.
    tower_k: coldloop.Kelvin | None = None


class Fixed:
    """Constant setpoints and equal valves, with the facility water constant or over the air."""

    def __init__(self, site: coldloop.Site, options: dict[str, Any]) -> None:
        self._site = site
        self._options = coldloop.parse_table(FixedOptions, options, "controllers.fixed")
        held: list[str] = [name for name in ("supply", "dp", "tower") if name in site.actuators]
        self._reasons = [Reason(Because.CONSTANT, name) for name in held or ["valve"]]

    def decide(self, observation: coldloop.Observation) -> coldloop.Proposal:
        wet_bulb_k = observation.wet_bulb_k
        air_k = observation.dry_bulb_k if math.isnan(wet_bulb_k) else wet_bulb_k
        tower_k = self._options.tower_k or air_k + self._options.approach_k
        return coldloop.Proposal(
            supply_k=self._options.supply_k,
            dp_kpa=self._options.dp_kpa,
            valves=self._site.equal_shares,
            tower_k=None if math.isnan(tower_k) else tower_k,
            reasons=self._reasons,
        )


@coldloop.hookimpl
def coldloop_controllers() -> dict[str, coldloop.Factory]:
    return {"fixed": Fixed}

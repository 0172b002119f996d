"""`fixed`: constant setpoints and equal valves. The yardstick for every other controller."""

import math
from typing import Any

import coldloop


class FixedOptions(coldloop.Options):
    supply_k: coldloop.Kelvin = 301.15
    dp_kpa: coldloop.Positive = 27.5
    approach_k: coldloop.NotNegative = 5.556


class Fixed:
    """Constant setpoints and equal valves, with the tower a constant approach over the wet bulb."""

    def __init__(self, site: coldloop.Site, options: dict[str, Any]) -> None:
        self._site = site
        self._options = coldloop.parse_table(FixedOptions, options, "controllers.fixed")

    def decide(self, observation: coldloop.Observation) -> coldloop.Proposal:
        tower_k = observation.wet_bulb_k + self._options.approach_k
        return coldloop.Proposal(
            supply_k=self._options.supply_k,
            dp_kpa=self._options.dp_kpa,
            valves=self._site.equal_shares,
            tower_k=None if math.isnan(tower_k) else tower_k,
            rationale="It holds the configured setpoints, whatever the load.",
        )


@coldloop.hookimpl
def coldloop_controllers() -> dict[str, coldloop.Factory]:
    return {"fixed": Fixed}

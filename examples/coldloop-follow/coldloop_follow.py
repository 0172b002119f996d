from typing import Any

import numpy as np

import coldloop


class FollowOptions(coldloop.Options):
    full_load_w: coldloop.Positive = 200_000.0


class Follow:
    """Pump pressure and valve shares follow the load."""

    needs = ("branch_power", "dp", "valve")
    period_s = 5.0

    def __init__(self, site: coldloop.Site, options: dict[str, Any]) -> None:
        self.site = site
        self.options = coldloop.parse_table(FollowOptions, options, "controllers.follow")

    def decide(self, observation: coldloop.Observation) -> coldloop.Proposal:
        load = self.site.sum_by_cdu(observation.branch_power_w) / self.options.full_load_w
        return coldloop.Proposal(
            dp_kpa=np.interp(np.nan_to_num(load), (0, 1), observation.limits.dp_kpa),
            valves=self.site.shares(observation.branch_power_w),
            abstain=np.isnan(load),  # A CDU whose load is unknown is left to the baseline.
            rationale="Flow goes where the heat is.",
        )


@coldloop.hookimpl
def coldloop_controllers() -> dict[str, coldloop.Factory]:
    return {"follow": Follow}

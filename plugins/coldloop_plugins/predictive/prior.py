"""The hall that learning starts from, and how far it is doubted."""

from dataclasses import replace

import numpy as np

from coldloop import Floats, Limits, Site
from coldloop.model import Hall, Origin, Rejection, hall_for

#: With nothing else to go by, a CDU is taken to be built for a load that warms its water so much.
_DESIGN_RISE_K = 12.0
# Where chips are measured that the model lacks: their plates at that load, and the flow's part.
_PLATE_K, _CHIP_LAW = 30.0, 0.15
_DRAWS, _EXCHANGER_DOUBT = 40, (0.025, 0.2)
_ACTUATORS = frozenset({"supply", "dp", "valve", "tower"})


def prior(site: Site, hall: Hall, limits: Limits) -> Hall:
    """The site's model. Frontier's gives way to a usual hall where the site is plainly not it."""
    chilled = "chiller_power" in site.sensors
    like_kpa = 0.5 < np.mean(limits.dp_kpa) / np.mean(hall.rated_dp_kpa) < 2
    if hall.origin is Origin.FRONTIER and (chilled or not like_kpa):
        dry = "dry_bulb" in site.sensors
        rejection = Rejection.DRY_COOLER if dry else Rejection.TOWER
        hall = hall_for(site, {"rejection": rejection, "chiller": chilled, "chips": True}, limits)
    # What cannot be written is held by the planner, at what the readings show it to be.
    hall = replace(hall, actuators=_ACTUATORS, sensors=site.sensors)
    if "chip_temperature" in site.sensors and not np.any(hall.chip_k_per_w):
        branch_w = site.per_branch(design_w(hall)) * site.equal_shares
        hall = replace(hall, chip_k_per_w=_PLATE_K / branch_w, chip_law=_CHIP_LAW)
    return hall


def is_the_sites(hall: Hall) -> bool:
    """Whether its sizes and heaviest loads are this site's, and no guess."""
    return hall.origin in (Origin.FITTED, Origin.WRITTEN)


def exchanger_doubt(hall: Hall) -> Floats:
    """How much smaller each CDU's exchanger may be than the fit found, as a logarithm."""

    def approach_k(each: Hall) -> Floats:
        heat_w = each.physics.cdu_heat_w(hall.full_load_w, hall.rated_dp_kpa)
        return each.physics.exchange(heat_w, hall.rated_dp_kpa, 0.0, 0.0).coldest_k

    spread_k = approach_k(hall.draw(np.random.default_rng(0), _DRAWS)).std(axis=0)
    per_log_k = (approach_k(hall.scaled({"exchanger": 0.9})) - approach_k(hall)) / -np.log(0.9)
    result: Floats = np.clip(1.3 * spread_k / per_log_k, *_EXCHANGER_DOUBT)
    return result


def design_w(hall: Hall) -> Floats:
    """A guess at each CDU's full load, as metered."""
    physics, site = hall.physics, hall.site
    heat_per_w = site.sum_by_cdu(physics.heat_w(site.equal_shares))
    return _DESIGN_RISE_K * physics.flow(hall.rated_dp_kpa) / heat_per_w

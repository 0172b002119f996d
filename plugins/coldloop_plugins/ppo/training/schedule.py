"""The cheapest setpoints at rest that leave room for the heaviest job, by load and weather."""

from dataclasses import dataclass

import numpy as np

from coldloop import Floats, Setpoints
from coldloop.config.settings import Settings
from coldloop.model import Hall, steady_state
from coldloop_plugins.ppo.contract import Sizes
from coldloop_plugins.ppo.training.scores import UNDER_TRIP_K

#: The axes: the share of full load, the dry bulb, and how far the wet bulb is under it.
KNOTS = np.linspace(0.1, 1.0, 4), np.arange(263.15, 320.0, 2.0), np.linspace(0.0, 16.0, 3)
#: Kept under each ceiling, for what the model does not know of itself.
MARGIN_K = 0.2
_WIDEST_GAP_K = 12.0
#: A kelvin over a ceiling costs this part of the power, which is more than it could save.
_OVER_PER_K = 2.0
_TRIES, _NARROWINGS = 7, 3


@dataclass(frozen=True)
class Schedule:
    #: Over the axes of `KNOTS`: the facility water, and how far over that the supply is.
    water_k: Floats
    gap_k: Floats


def sizes_of(hall: Hall, settings: Settings) -> Sizes:
    """Each CDU's rises at full load, in five of six halls as plausible as the model."""
    site, (low_kpa, high_kpa) = hall.site, settings.limits.of(hall.site).dp_kpa
    halls, high_kpa = hall.draw(np.random.default_rng(0), 60), np.maximum(high_kpa, 1.1 * low_kpa)
    slow_k, fast_k = (
        np.array([_high(site.max_by_cdu(k)) for k in halls.physics.rise(hall.full_load_w, dp_kpa)])
        for dp_kpa in (low_kpa, high_kpa)
    )
    law = np.fmax(np.log(slow_k / fast_k) / np.log(high_kpa / low_kpa), 0.01)
    rise_k = np.fmax(fast_k * (high_kpa / 100) ** law, 0.01)
    return {
        "full_load_w": site.sum_by_cdu(hall.full_load_w),
        "full_rise_k": rise_k[0],
        "rise_law": law[0],
        "full_chip_rise_k": rise_k[1],
        "chip_rise_law": law[1],
    }


def _high(values: Floats) -> Floats:
    return np.quantile(values.reshape(-1, values.shape[-1]), 5 / 6, axis=0)


def ceiling_k(settings: Settings) -> float:
    trip_k = settings.limits.of(settings.layout).branch_trip_k.min()
    return min(settings.objective.ceiling_k, float(trip_k) - UNDER_TRIP_K)


def search(hall: Hall, settings: Settings, sizes: Sizes) -> Schedule:
    rows = [_cheapest(hall, settings, sizes, dry_bulb_k) for dry_bulb_k in KNOTS[1]]
    return Schedule(*np.stack(rows, axis=2))


def _cheapest(hall: Hall, settings: Settings, sizes: Sizes, dry_bulb_k: float) -> Floats:
    """The water and the gap, for each load and wet bulb: a grid that narrows on its best point."""
    load = KNOTS[0][:, None, None, None] * hall.full_load_w
    wet_bulb_k = dry_bulb_k - KNOTS[2][:, None]
    ends = np.array([settings.limits.tower_k, (0.0, _WIDEST_GAP_K)]).T[..., None, None, None]
    steps = np.array(np.meshgrid(*[np.linspace(-1, 1, _TRIES)] * 2)).reshape(2, 1, 1, -1)
    best, reach = ends.mean(axis=0), np.ptp(ends, axis=0) / 2
    for _ in range(1 + _NARROWINGS):
        tried = np.clip(best + reach * steps, *ends) + np.zeros((*map(len, KNOTS[::2]), 1))
        cost = _cost(hall, settings, sizes, tried[0], tried[1], load, wet_bulb_k, dry_bulb_k)
        best, reach = np.take_along_axis(tried, cost.argmin(-1)[None, ..., None], -1), reach / 2.5
    return np.asarray(best[..., 0])


def _cost(
    hall: Hall,
    settings: Settings,
    sizes: Sizes,
    water_k: Floats,
    gap_k: Floats,
    load_w: Floats,
    wet_bulb_k: Floats,
    dry_bulb_k: float,
) -> Floats:
    site, physics, bounds = hall.site, hall.physics, settings.limits.of(hall.site)
    usual = hall.resting(wet_bulb_k)
    tops = [(ceiling_k(settings) - MARGIN_K, sizes["full_rise_k"], sizes["rise_law"])]
    if (chip_k := settings.objective.chip_ceiling_k) and "chip_temperature" in site.sensors:
        tops.append((chip_k - MARGIN_K, sizes["full_chip_rise_k"], sizes["chip_rise_law"]))
    if "tower" not in site.actuators:
        water_k = usual.tower_k + 0 * water_k
    supply_k = (water_k + gap_k)[..., None].clip(*bounds.supply_k)
    if "supply" not in site.actuators:
        supply_k = usual.supply_k + 0 * supply_k
    needed = [(rise / np.maximum(top - supply_k, 0.1)) ** (1 / law) for top, rise, law in tops]
    dp_kpa = np.clip(100 * np.max(needed, axis=0), *bounds.dp_kpa)
    if "dp" not in site.actuators:
        dp_kpa = usual.dp_kpa + 0 * dp_kpa
    asked = Setpoints(supply_k, dp_kpa, site.equal_shares, water_k)
    rest = steady_state(site, hall, asked, load_w, wet_bulb_k, dry_bulb_k=dry_bulb_k)

    # A job starts, and meets the water and the pressure as they are.
    full_w = physics.cdu_heat_w(hall.full_load_w, dp_kpa) + 0 * dp_kpa
    inlet_k = physics.inlet_k(full_w.sum(-1), rest.tower_temperature_k)
    reached_k = physics.exchange(full_w, dp_kpa, supply_k, inlet_k).supply_k
    over_k = np.max([reached_k + rise * (dp_kpa / 100) ** -law - top for top, rise, law in tops], 0)
    # Of settings that cost the same, the one that asks for no more than the plant can give.
    short_k = np.abs(rest.tower_temperature_k - water_k) + (reached_k - supply_k).clip(0).max(-1)
    power_w = np.maximum(rest.cooling_power_w, 1.0)
    return np.asarray(np.log(power_w) + _OVER_PER_K * over_k.max(-1).clip(0) + 0.02 * short_k)

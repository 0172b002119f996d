"""What trends must hold to be fitted at all, and what a fit must assume where they lack a point."""

from collections.abc import Mapping

import numpy as np

from coldloop.config.model import ModelSettings, Rejection
from coldloop.config.rules import Limits
from coldloop.errors import InputError
from coldloop.explain.units import Units
from coldloop.model.fitting.history import STANDS_FOR
from coldloop.model.trends import Trends
from coldloop.points import ACTUATORS, COOLING_POWER
from coldloop.site import Bools
from coldloop.text import some

_SHORTEST_S, _FEWEST_ROWS = 4 * 3600.0, 48


def check(trends: Trends, model: ModelSettings) -> None:
    site = trends.site
    outdoors = model.rejection is not Rejection.NONE
    wanted = {
        "return temperatures": ["branch_temperature"],
        "loads": ["branch_power"],
        "supply temperatures": ["supply_temperature", "supply"],
        "power meters": COOLING_POWER,
        "weather": ["dry_bulb", "wet_bulb"] * outdoors,
        "facility water": ["tower_temperature", "tower"] * outdoors,
    }
    lines = [
        f"The trends have no {what}, which a fit needs. Map {' or '.join(names)}."
        for what, names in wanted.items()
        if names and not any(name in trends for name in names)
    ]
    if lines:
        raise InputError("\n".join(lines))
    known = np.isfinite(trends["branch_temperature"]) & np.isfinite(trends["branch_power"])
    rows = known.any(-1).sum()
    if rows * trends.step_s < _SHORTEST_S or rows < _FEWEST_ROWS:
        raise InputError(
            f"The trends have {rows * trends.step_s / 3600:.1f} h of loads and temperatures, in "
            f"{rows:,} rows. A fit needs 4 h and {_FEWEST_ROWS} rows at the least, and does well "
            "on two weeks. Export a longer period."
        )
    supply_k = np.where(
        np.isnan(trends["supply_temperature"]), trends["supply"], trends["supply_temperature"]
    )
    if (lost := _never_known(trends, "branch_power") | np.isnan(supply_k).all(0)).any():
        raise InputError(
            f"{site.name_cdus(np.flatnonzero(lost))}: a load or the supply is never known. "
            "Mend its column, or take the CDU out of site.cdus."
        )
    load_w = np.nanmean(trends["branch_power"], axis=0)
    cooling_w = sum(np.nansum(trends[n]) / len(trends) for n in COOLING_POWER if n in trends)
    if not 1e-3 * load_w.sum() < cooling_w < 2 * load_w.sum():
        raise InputError(
            f"The loads average {load_w.sum() / 1e3:,.3g} kW and the cooling power "
            f"{cooling_w / 1e3:,.3g} kW, which cannot both be right. Check each column's unit."
        )
    rise_k = np.nansum(trends["branch_temperature"] - site.per_branch(supply_k), axis=0)
    cold = site.sum_by_cdu(rise_k * load_w) < -0.3 * len(trends) * site.sum_by_cdu(load_w)
    if cold.any():
        raise InputError(
            f"{site.name_cdus(np.flatnonzero(cold))}: the water comes back colder than it was "
            "supplied. branch_temperature is the return: are the two columns swapped?"
        )


def _never_known(trends: Trends, name: str) -> Bools:
    """The CDUs with a branch that has no value at all."""
    return trends.site.any_by_cdu(np.isfinite(trends[name]).sum(0) == 0)


def models(trends: Trends, model: ModelSettings) -> list[ModelSettings]:
    """The kinds of hall to try. What the config does not say, the trends decide."""
    chills = bool(np.nansum(trends["chiller_power"]) > 0)
    model = model.model_copy(update={"chiller": model.chiller or chills, "chips": False})
    if "rejection" in model.model_fields_set or "dry_bulb" not in trends:
        return [model]
    return [model.model_copy(update={"rejection": r}) for r in Rejection if r is not Rejection.NONE]


def assumptions(trends: Trends, model: ModelSettings, found: Rejection) -> list[str]:
    told = []
    if found is not model.rejection:
        told.append(f'It behaves as model.rejection = "{found}", and was fitted so.')
    if not model.chiller and np.nansum(trends["chiller_power"]) > 0:
        told.append("The chiller's meter moves, so it was fitted with model.chiller = true.")
    cooled = found is not Rejection.NONE
    meters = {"fan_power": cooled, "chiller_power": model.chiller}
    meters["pump_power"] = cooled or model.chiller or "cdu_pump_power" not in trends
    if lacking := [name for name, has in meters.items() if has and name not in trends]:
        told.append(f"There is no {some(lacking)}, so that power is the usual, and is not scored.")
    bulb = {Rejection.TOWER: "wet_bulb", Rejection.DRY_COOLER: "dry_bulb"}.get(found)
    if bulb and bulb not in trends:
        told.append(
            f"There is no {bulb}, so it was guessed from the other bulb. Map it if you can."
        )
    if "tower" not in trends and "tower_temperature" not in trends:
        told.append("The facility water is not recorded, so the exchangers' sizes are a guess.")
    for name, sensor in STANDS_FOR.items():
        if name not in trends and sensor in trends:
            told.append(
                f"The {ACTUATORS[name].label} setpoint is not recorded, so {sensor} stands for it, "
                "also in the rows held out."
            )
    if (blind := _never_known(trends, "branch_temperature")).any():
        told.append(
            f"{trends.site.name_cdus(np.flatnonzero(blind))}: a return temperature is never known, "
            "so that branch is taken to be like the others."
        )
    return told


def outside(ranges: Mapping[str, tuple[float, float]], limits: Limits, units: Units) -> list[str]:
    """Default limits are Frontier's, and would take another hall far from where it runs."""
    told = []
    for point in ACTUATORS.values():
        key, own = point.field, point.quantity.unit
        if key in ranges and key not in limits.model_fields_set:
            (low, high), (lowest, highest) = ranges[key], getattr(limits, key)
            if low < lowest - 0.1 or high > highest + 0.1:
                told.append(
                    f"limits.{key} is {units.show([lowest, highest], own)} by default, and the "
                    f"hall ran at {units.show([low, high], own)}. Set it before you use the model."
                )
    return told

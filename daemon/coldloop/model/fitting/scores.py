"""How well a model foretells days that it was not fitted to, and when that is not good enough."""

import numpy as np

from coldloop.explain.units import Units
from coldloop.model.fitting.history import History, Table, cooling_w, means
from coldloop.site import Bools, Floats

_DAY_S = 86_400.0
#: Far tighter than ASHRAE Guideline 14's 30% and 10%, which would not do for control.
_WORST = {"power_cvrmse": 0.20, "power_nmbe": 0.08, "branch_rmse_k": 1.2}


def held_out_rows(history: History) -> Bools:
    """Every fourth day that has data. Under four days, a quarter of the rows, in two spells."""
    known = np.isfinite(history.measured["branch_temperature"]).any(-1)
    length = min(round(_DAY_S / history.step_s), known.sum() // 4)
    length //= 1 if length * history.step_s >= _DAY_S else 2
    held: Bools = known & ((known.cumsum() - 1) // max(length, 1) % 4 == 2)
    return held


def hourly_power_w(history: History, modelled: Table, rows: Bools) -> tuple[Floats, Floats]:
    """Measured and modelled, over the same rows. NaN for an hour that is mostly unknown."""
    measured_w, count = cooling_w(history.measured), max(round(3600 / history.step_s), 1)
    known = rows & np.isfinite(measured_w)
    one, other = (
        means(np.where(known, power_w, np.nan), count, 0.3)
        for power_w in (measured_w, cooling_w(modelled, history.measured))
    )
    return one, other


def scores(history: History, modelled: Table, rows: Bools, bias_k: Floats) -> dict[str, float]:
    measured_w, modelled_w = hourly_power_w(history, modelled, rows)
    apart_w, mean_w = modelled_w - measured_w, _mean(measured_w)
    found = {"power_cvrmse": rms(apart_w) / mean_w, "power_nmbe": _mean(apart_w) / mean_w}
    for key, name, off_k in (
        ("branch_rmse_k", "branch_temperature", bias_k),
        ("chip_rmse_k", "chip_temperature", 0.0),
    ):
        if name in history.measured:
            found[key] = rms((modelled[name] + off_k - history.measured[name])[rows])
    return {key: value for key, value in found.items() if key in _WORST or np.isfinite(value)}


def verdict(found: dict[str, float], units: Units) -> str:
    return (
        f"hourly cooling power is off by {found['power_cvrmse']:.1%} (CV(RMSE)) with a bias of "
        f"{found['power_nmbe']:+.1%}, and branch temperatures by "
        f"{difference(found['branch_rmse_k'], units)} (RMS)"
    )


def refusal(found: dict[str, float], units: Units) -> str:
    """Why the model is no good, or nothing."""
    if not np.isfinite(list(found.values())).all():
        return "The meters were never all known in the rows held out. Export a longer period."
    causes = []
    if found["branch_rmse_k"] > _WORST["branch_rmse_k"]:
        causes.append(
            f"Branches should be within {difference(_WORST['branch_rmse_k'], units)}: check that "
            "each load and setpoint is mapped to its own CDU, and that all files share a clock."
        )
    if any(abs(found[key]) > _WORST[key] for key in ("power_cvrmse", "power_nmbe")):
        causes.append(
            f"Power should be within {_WORST['power_cvrmse']:.0%}, with a bias under "
            f"{_WORST['power_nmbe']:.0%}: check model.rejection and model.chiller, and that the "
            "meters serve these CDUs and nothing else."
        )
    told = f"The model is no good: on rows that it was not fitted to, {verdict(found, units)}."
    return " ".join([told, *causes]) if causes else ""


def difference(kelvin: float, units: Units) -> str:
    return f"{kelvin * units.scale('K'):.2f} {units.symbol('K')}" if kelvin >= 0 else "unknown"


def rms(apart: Floats) -> float:
    return float(np.sqrt(_mean(apart**2)))


def _mean(values: Floats) -> float:
    known = np.isfinite(values)
    return float(values[known].mean()) if known.any() else np.nan

"""The search for a hall's numbers: its structure, its state at rest, and then its lags."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from coldloop.config.model import ModelSettings, Rejection
from coldloop.model.fitting.comparison import Comparison
from coldloop.model.fitting.history import History, Table, means
from coldloop.model.fitting.replay import at_rest, given_the_water, stretches
from coldloop.model.fitting.unknowns import AT_REST, CDU_LAGS, PLANT_LAGS, Unknowns
from coldloop.model.hall import WATER_J_PER_KG_K, Hall
from coldloop.model.priors import sized
from coldloop.signals import ZERO_C_K
from coldloop.site import Floats

_BLOCK_S = 900.0
#: A model's misses last for hours, so trends hold far fewer independent samples than rows.
_INDEPENDENT_S, _FEWEST_SAMPLES, _MOST_SAMPLES = 7200.0, 40, 200
#: About so many values of one point are worked on at a time, whatever the size of the hall.
_VALUES, _FEWEST_ROWS, _MOST_ROWS = 60_000, 120, 1500
_STRETCH_S, _WARM_UP_S, _STRETCHES = 3600.0, 1200.0, 32
#: By how much a less usual structure must explain the data better, as a logarithm.
_UNUSUAL = 8.0
_PADS_FROM_C = (19.0, 29.0)
_FACILITY_PUMP: tuple[str, ...] = ("plant_pump_w", "plant_pump_idle_w")
_CDU_PUMPS: tuple[str, ...] = ("cdu_pump_w", "cdu_pump_idle_w")


def usual_hall(history: History, model: ModelSettings) -> Hall:
    """What is usual for these loads and setpoints, brought to the size of the meters."""
    site, given, measured = history.site, history.given, history.measured
    heaviest_w, lightest_w = np.quantile(given["branch_power"], [0.999, 0.01], axis=0)
    heaviest_w = np.maximum(heaviest_w, 0.02 * heaviest_w.mean())
    supply_k, dp_kpa, tower_k = (np.median(given[n], axis=0) for n in ("supply", "dp", "tower"))
    hall = sized(site, model, site.sum_by_cdu(heaviest_w), supply_k, dp_kpa.clip(1), float(tower_k))
    whole_w = np.quantile(given["branch_power"].sum(-1), 0.999)
    hall = replace(
        hall,
        heaviest_w=heaviest_w,
        lightest_w=lightest_w,
        branch_flow=site.shares(heaviest_w) / site.equal_shares,
        chip_k_per_w=hall.chip_k_per_w * hall.heaviest_w / heaviest_w,
        coincidence=min(float(whole_w / heaviest_w.sum()), 1.0),
        captured=0.95,
        shared_heat=0.03 * (site.n_branches > site.n_cdus),
        fan_idle_w=0.003 * hall.fan_w,
    )
    depression_k = float(np.mean(given["dry_bulb"] - given["wet_bulb"]))
    if depression_k >= 0:
        hall = replace(hall, wet_depression_k=depression_k)
    if model.rejection is Rejection.NONE and not model.chiller and "pump_power" not in measured:
        hall = replace(hall, plant_pump_w=0.0, plant_pump_idle_w=0.0)  # Somebody else's.
    modelled = given_the_water(hall, {name: a[::20] for name, a in given.items()}, tower_k)
    factors = {}
    if "fan_power" in measured and np.any(hall.fan_w):
        most_w = np.quantile(np.nan_to_num(measured["fan_power"]), 0.995)
        factors["fans"] = max(most_w / hall.fan_w, np.sqrt(most_w / hall.fan_w), 0.05)
    for meter, names in (("pump_power", _FACILITY_PUMP), ("cdu_pump_power", _CDU_PUMPS)):
        if meter in measured:
            ratio = np.nansum(measured[meter]) / np.isfinite(measured[meter]).sum().clip(1)
            ratio = np.clip(ratio / modelled[meter].mean(), 0.02, 50)
            names += _CDU_PUMPS * ("cdu_pump_power" not in measured)
            factors |= dict.fromkeys(names, ratio)
    return hall.scaled(factors, each=True)


class AtRest:
    """Means of a quarter of an hour, which a model at rest should match.

    They are not quite at rest. `moving`, a replay of the best model so far, tells by how much.
    """

    def __init__(
        self, history: History, moving: tuple[Hall, Table] | None = None, share: float = 1.0
    ) -> None:
        count, site = max(round(_BLOCK_S / history.step_s), 1), history.site
        measured = {n: means(a, count) for n, a in history.measured.items() if n != "pressure"}
        usable = np.flatnonzero(np.isfinite(measured["branch_temperature"]).any(-1))
        most = share * np.clip(_VALUES / site.n_branches, _FEWEST_ROWS, _MOST_ROWS)
        rows = usable[np.linspace(0, len(usable) - 1, min(len(usable), int(most))).astype(int)]
        self.given = {name: means(a, count, 1e-9)[rows] for name, a in history.given.items()}
        measured = {name: values[rows] for name, values in measured.items()}
        if moving:
            resting = at_rest(moving[0], self.given)
            for name, values in measured.items():
                seen = np.where(np.isnan(history.measured[name]), np.nan, moving[1][name])
                values -= means(seen, count)[rows] - resting[name]
        unrest = _unrest(history, 3 * count)[np.minimum((rows + 1) * count, len(history)) - 1]
        calm = 1 / (1 + (unrest / (0.15 if moving else 0.05)) ** 2)
        spanned_s = len(usable) * count * history.step_s
        samples = np.clip(spanned_s / _INDEPENDENT_S, _FEWEST_SAMPLES, _MOST_SAMPLES)
        self.data = Comparison(site, measured, calm * min(samples / calm.sum(), 1.0))
        self._water_k = measured.get("tower_temperature", np.full((len(rows), 1), np.nan))[:, 0]

    def fit(self, unknowns: Unknowns, passes: int) -> float:
        """Returns how unlikely the result is, as a logarithm."""
        for _ in range(passes):
            model = self._model(unknowns.hall)
            self.data.calibrate(model(unknowns.hall))
            unknowns.fit_all(AT_REST, model, self.data, rounds=8)
            self.data.calibrate(model(unknowns.hall))
            unknowns.fit_each(AT_REST, model, self.data, rounds=6)
            self._fit_branches(unknowns, model(unknowns.hall))
        return self.data.calibrate(model(unknowns.hall)) + unknowns.surprise

    def _model(self, hall: Hall) -> partial[Table]:
        modelled_k = at_rest(hall, self.given)["tower_temperature"]
        bias_k = self.data.bias("tower_temperature", modelled_k).clip(-0.4, 0.4)
        water_k = np.where(np.isnan(self._water_k), modelled_k[:, 0], self._water_k - bias_k)
        return partial(given_the_water, given=self.given, water_k=water_k)

    def _fit_branches(self, unknowns: Unknowns, modelled: Table) -> None:
        """What tells a branch from its siblings is a factor on its rise: a line's slope."""
        hall, site, measured = unknowns.usual, unknowns.usual.site, self.data.measured
        if site.n_branches == site.n_cdus:
            return
        inlet_k = site.per_branch(modelled["supply_temperature"])

        def factor(name: str, rise_k: Floats, bias_k: Floats | float) -> Floats:
            miss_k = measured[name] - bias_k - modelled[name]
            weight = np.isfinite(miss_k) * self.data.weight[:, None]
            # A bias could stand for the mean, so that counts for little beside the changes.
            mean_k = (weight * rise_k).sum(0) / (weight.sum(0) + 1e-9) * np.any(bias_k)
            lever_k = weight * (rise_k - 0.995 * mean_k)
            slope = (lever_k * np.nan_to_num(miss_k + bias_k)).sum(0) / (
                (lever_k * rise_k).sum(0) + 1
            )
            found: Floats = (1 + slope).clip(0.5, 2.0)
            return found

        rise_k = modelled["branch_temperature"] - inlet_k
        bias_k = self.data.bias("branch_temperature", modelled["branch_temperature"])
        changed = {"branch_flow": 1 / factor("branch_temperature", rise_k, bias_k)}
        if "chip_temperature" in measured:
            plate_k = modelled["chip_temperature"] - inlet_k - rise_k / 2
            chips = factor("chip_temperature", plate_k, 0.0)
            changed["chip_k_per_w"] = chips / site.per_branch(site.mean_by_cdu(chips))
        unknowns.usual = hall.scaled(changed, each=True)


def _unrest(history: History, rows: int) -> Floats:
    """How much the loads and the setpoints moved in the rows before each, as a share."""
    given = history.given
    load = given["branch_power"] / np.maximum(given["branch_power"].max(0), 1.0)
    moved = [load[:, :: math.ceil(load.shape[1] / 8)], given["supply"][:, :8] / 10]
    moved += [given["tower"] / 10, np.log(given["dp"][:, :8].clip(1))]
    spreads = [pd.DataFrame(a).rolling(rows, min_periods=1).std(ddof=0).mean(axis=1) for a in moved]
    return np.asarray(np.sum(spreads, axis=0))


def structure(
    history: History, models: list[ModelSettings], advance: Callable[[float], None]
) -> Unknowns:
    """The best of the ways in which such a hall may be built, roughly fitted."""
    data, tried = AtRest(history, share=0.3), list[tuple[float, Unknowns]]()
    # Fans may reach full speed too briefly for a mean to show it. The very highest may be noise.
    fans_w = np.sort(np.nan_to_num(history.measured.get("fan_power", np.zeros(1))), axis=None)
    least = {"fan_w": 0.96 * float(fans_w[-5:][0])}

    def attempt(unknowns: Unknowns, unusual: int, passes: int) -> None:
        unknowns.least = least
        tried.append((data.fit(unknowns, passes) + _UNUSUAL * unusual, unknowns))
        advance(len(tried) / (2 * len(models) + 3))

    def best() -> Unknowns:
        return min(tried, key=lambda each: np.nan_to_num(each[0], nan=np.inf))[1]

    for model in models:
        hall = usual_hall(history, model)
        attempt(Unknowns(hall), 0, 2)
        if model.rejection is Rejection.DRY_COOLER and not model.pads:
            attempt(Unknowns(replace(hall, pad_effectiveness=0.7)), 1, 2)
        if model.rejection is Rejection.TOWER:
            attempt(Unknowns(_isolated(hall)), 1, 2)
    found = best()
    padded = int(bool(found.usual.pad_effectiveness) and not models[0].pads)
    for hall in [
        found.usual,
        *[_isolated(found.usual)] * (found.usual.rejection is Rejection.TOWER),
    ]:
        bypassed = replace(hall, throttled=False, least_duty=0.05, plant_pump_idle_w=0.0)
        attempt(Unknowns(bypassed), 1 + padded + hall.isolated, 2)
    if (found := best()).usual.rejection is Rejection.DRY_COOLER:
        # The weather in which pads are wetted is a step, which no slope leads to from afar.
        for from_c in _PADS_FROM_C:
            wetted = replace(found.usual, pad_effectiveness=0.7, pads_from_k=from_c + ZERO_C_K)
            unknowns = found.copy(wetted)
            unknowns.common |= dict.fromkeys(("pad_effectiveness", "pads_from_k", "pads_span_k"), 0)
            attempt(unknowns, (not models[0].pads) + (not wetted.throttled), 1)
    return best()


def _isolated(hall: Hall) -> Hall:
    """With a plate exchanger between the tower's water and the CDUs'."""
    flow = hall.tower_design_kg_per_s
    plate = flow * WATER_J_PER_KG_K * 4
    return replace(hall, isolated=True, tower_kg_per_s=flow, plant_exchanger_w_per_k=plate)


def fit_timing(unknowns: Unknowns, history: History) -> tuple[Unknowns, int]:
    """The lags, and the history's `lead`. One can stand for the other, so each lead is fitted."""
    tried: list[tuple[float, int, Unknowns]] = []
    for lead in (0, 1, -1):
        each = unknowns.copy(unknowns.usual)
        tried.append(
            (fit_lags(each, replace(history, lead=lead)) + _UNUSUAL * abs(lead), lead, each)
        )
        if lead and tried[-1][0] < tried[0][0]:
            return each, lead
    return tried[0][2], 0


def fit_lags(unknowns: Unknowns, history: History) -> float:
    """On the hours in which the most happened. Returns how unlikely the result is."""
    length, site = math.ceil(_STRETCH_S / history.step_s), history.site
    firsts = np.arange(0, len(history) - length + 1, length)
    rows = firsts[:, None] + np.arange(length)
    known = np.isfinite(history.measured["branch_temperature"]).mean(-1)[rows].mean(-1)
    count = int(np.clip(_VALUES / 100 / site.n_branches, 6, _STRETCHES))
    # Pressure moves seldom, and only then does a pump show how quick it is.
    pumping = np.abs(np.diff(np.log(history.given["dp"].clip(1)), axis=0, append=np.nan))
    pumped = np.nansum(pumping, axis=-1)[rows[:, : -length // 4]].sum(-1) * known
    busy = _unrest(history, length)[rows[:, -1]] * known
    chosen = np.argsort(-pumped)[: min(count // 4, np.count_nonzero(pumped))]
    chosen = np.union1d(chosen, np.argsort(-busy)[: count - len(chosen)])
    rows = rows[chosen].ravel()
    measured = {name: values[rows] for name, values in history.measured.items()}
    data = Comparison(site, measured, np.full(len(rows), min(history.step_s / 600, 1.0)))

    def model(hall: Hall) -> Table:
        return stretches(hall, history, firsts[chosen], length, _WARM_UP_S)

    data.calibrate(model(unknowns.hall))
    unknowns.fit_all(CDU_LAGS | PLANT_LAGS, model, data, rounds=4)
    data.calibrate(model(unknowns.hall))
    unknowns.fit_each(CDU_LAGS, model, data, rounds=2)
    return data.calibrate(model(unknowns.hall)) + unknowns.surprise

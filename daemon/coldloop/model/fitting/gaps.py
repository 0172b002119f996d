"""What the trends could not determine, and the smallest safe step that would.

A step is safe if it stays within the limits and the dew point's margin, and either cools more or,
by the model, keeps every branch and chip under its ceiling at the heaviest load that was seen.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from coldloop.config.model import Rejection
from coldloop.explain.units import Units, duration
from coldloop.model.fitting.history import History, Table, means
from coldloop.model.fitting.replay import at_rest
from coldloop.model.hall import Hall
from coldloop.points import ACTUATORS
from coldloop.site import Bools, Floats

if TYPE_CHECKING:
    from coldloop.config.settings import Settings

#: Trends slower than this do not show how quickly a hall responds.
COARSE_S = 330.0
_BLOCK_S, _MOST_BLOCKS = 900.0, 1000
#: Something has been seen once it has lasted for so many blocks.
_SEEN = 3
_STEPS_K = np.arange(1.0, 9.0)
_PRESSURE_STEP = 0.15
_MARGIN_K = 1.0


@dataclass(frozen=True)
class StepTest:
    actuator: str
    #: The CDUs to step. Empty for the facility water.
    cdus: tuple[str, ...]
    #: From the setpoint in force, in K or kPa: one for each of those CDUs, or one.
    change: tuple[float, ...]
    hold_s: float
    text: str


@dataclass(frozen=True)
class Gap:
    text: str
    #: None where no step within the limits would tell.
    test: StepTest | None = None


class Survey:
    def __init__(self, hall: Hall, history: History, settings: "Settings", dew_k: float) -> None:
        """`dew_k` is the highest dew point that was seen, or NaN."""
        self._hall, self._site, self._step_s = hall, hall.site, history.step_s
        self._limits, self._objective = settings.limits, settings.objective
        self._units, self._bounds = Units(settings.web.unit), settings.limits.of(hall.site)
        self._coldest_k = np.fmax(self._bounds.supply_k[0], dew_k + self._limits.dew_point_margin_k)
        count = max(round(_BLOCK_S / history.step_s), 1)
        self._measured = {name: means(a, count) for name, a in history.measured.items()}
        self._all = {name: means(a, count, 1e-9) for name, a in history.given.items()}
        every = math.ceil(len(self._all["tower"]) / _MOST_BLOCKS)
        # A test starts from the usual setpoints, in weather and at loads like those seen.
        self._given = {name: values[::every] for name, values in self._all.items()}
        for name in ("supply", "dp"):
            self._given[name] = np.median(self._all[name], axis=0) + 0 * self._given[name]
        lags_s = hall.physics.lags_s
        settling_s = 4 * max(float(np.max(lag_s)) for lag_s in lags_s)
        self._hold_s = _BLOCK_S * (_SEEN + math.ceil(settling_s / _BLOCK_S))

    def gaps(self) -> list[Gap]:
        """The one that matters most to a saving comes first."""
        return [*self._central(), *self._pressure(), *self._exchangers(), *self._others()]

    def _central(self) -> Iterator[Gap]:
        hall, tower_k = self._hall, self._all["tower"]
        measured, nothing = self._measured, np.full((len(tower_k), 1), np.nan)
        least_w = 0.004 * hall.peak_load_w
        chilled = measured.get("chiller_power", nothing) > least_w
        if hall.has_chiller and "chiller_power" in measured and chilled.sum() < _SEEN:
            yield Gap(
                "The chiller never ran, so its efficiency is only the usual one.",
                self._colder_water(lambda table: table["chiller_power"] > 1.2 * least_w),
            )
        if hall.rejection is not Rejection.NONE and "fan_power" in measured:
            # The most that fans drew is their full speed only if it was not enough.
            short = chilled | (measured.get("tower_temperature", nothing) > tower_k[:, None] + 0.5)
            if (short & (measured["fan_power"] > 0.9 * hall.fan_w)).sum() < _SEEN:
                yield Gap(
                    "The fans never ran out, so the most heat that they can reject is a guess.",
                    self._colder_water(lambda table: table["fan_power"] > 0.99 * hall.fan_w),
                )
        if "tower" in hall.actuators and _spread(tower_k) < 0.9:
            said = (
                "The facility water's setpoint never moved, so its effect rests on physics alone."
            )
            room = np.median(tower_k) - 2.0 >= self._limits.tower_k[0]
            yield Gap(said, self._test("tower", None, np.array([-2.0])) if room else None)

    def _colder_water(self, shows: Callable[[Table], Bools]) -> StepTest | None:
        for step_k in _STEPS_K:
            tower_k = self._given["tower"] - step_k
            rows = shows(at_rest(self._hall, self._given | {"tower": tower_k}))[:, 0]
            rows &= tower_k >= self._limits.tower_k[0]
            if rows.mean() >= 0.03:
                bulb = "wet_bulb" if self._hall.rejection is Rejection.TOWER else "dry_bulb"
                when = self._when_loaded(rows)
                if np.isfinite(air_k := np.median(self._given[bulb][rows])):
                    label = "wet bulb" if bulb == "wet_bulb" else "outdoor air"
                    when += f" and the {label} is {self._units.show(air_k, 'K')} or more"
                return self._test("tower", None, np.array([-step_k]), when)
        return None

    def _pressure(self) -> Iterator[Gap]:
        usual_kpa, (low, high) = self._given["dp"][0], self._bounds.dp_kpa
        still = _spread(self._all["dp"]) < 0.06 * usual_kpa
        # CDUs share their pumps' laws, so one that moved tells of the rest.
        if "dp" not in self._hall.actuators or not still.all():
            return
        change_kpa = np.round(_PRESSURE_STEP * usual_kpa)
        up = usual_kpa + change_kpa <= high
        lowered = at_rest(self._hall, self._given | {"dp": self._given["dp"] - change_kpa})
        safe = up if up.any() else (usual_kpa - change_kpa >= low) & self._stays_cool(lowered)
        first = safe & (safe.cumsum() == 1)
        yield Gap(
            "No pressure setpoint ever moved, so how flow and pump power follow it is only the "
            "usual law.",
            self._test("dp", first, np.where(up, change_kpa, -change_kpa)),
        )

    def _stays_cool(self, modelled: Table) -> Bools:
        hot = modelled["branch_temperature"] > self._objective.ceiling_k - _MARGIN_K
        hot |= modelled["branch_temperature"] > self._bounds.branch_trip_k - 3 * _MARGIN_K
        if (ceiling_k := self._objective.chip_ceiling_k) and "chip_temperature" in modelled:
            hot |= modelled["chip_temperature"] > ceiling_k - _MARGIN_K
        return ~self._site.any_by_cdu(hot.sum(0) > 0)

    def _exchangers(self) -> Iterator[Gap]:
        nothing = np.nan * self._all["supply"]
        over_k = self._measured.get("supply_temperature", nothing) - self._all["supply"]
        wide_open = (over_k > 0.6) | (self._measured.get("primary_valve", nothing) > 0.93)
        unseen = wide_open.sum(0) < _SEEN
        if not unseen.any():
            return
        change_k, rows = np.zeros(self._site.n_cdus), np.zeros(len(self._given["tower"]), bool)
        for step_k in _STEPS_K:
            asked_k = self._given["supply"] - step_k
            modelled = at_rest(self._hall, self._given | {"supply": asked_k})
            missed = modelled["supply_temperature"] > asked_k + 0.8
            found = unseen & (change_k == 0) & (missed.mean(0) >= 0.1)
            found &= asked_k[0] >= self._coldest_k
            change_k[found] = -step_k
            rows |= missed[:, found].any(-1)
        yield Gap(
            f"{self._site.name_cdus(np.flatnonzero(unseen))} always held the supply setpoint, so "
            "the coldest supply that the exchanger can give is a guess.",
            self._test("supply", change_k < 0, change_k, self._when_loaded(rows)),
        )

    def _others(self) -> Iterator[Gap]:
        hall, units, load_w = self._hall, self._units, self._all["branch_power"].sum(-1)
        if _spread(load_w) < 0.2 * load_w.max():
            yield Gap(
                f"The load stayed at {units.show(load_w, 'W')}, so other loads rest on physics "
                "alone. Fit again on a period in which a job starts or ends."
            )
        air_k = np.fmax(self._all["dry_bulb"], self._all["wet_bulb"])
        if hall.rejection is not Rejection.NONE and np.ptp(air_k) < 8:
            yield Gap(
                f"The weather stayed at {units.show(air_k, 'K')}, so other weather rests on "
                "physics alone. Fit again in another season."
            )
        if hall.rejection is Rejection.DRY_COOLER and air_k.max() < hall.pads_from_k + 1:
            yield Gap(
                f"It was never over {units.show(air_k.max(), 'K')} outdoors, so what any pads do "
                "is not known. Fit again in warmer weather."
            )
        if self._step_s > COARSE_S:
            yield Gap(
                f"Rows are {duration(self._step_s)} apart, so how quickly the hall responds is "
                "only the usual. Export by the minute, or fit a journal from shadow mode."
            )

    def _when_loaded(self, rows: Bools) -> str:
        load_w = self._given["branch_power"][rows].sum(-1)
        shown = self._units.show(np.quantile(load_w, 0.25), "W") if rows.any() else ""
        return f", while the hall's load is {shown} or more"

    def _test(
        self, actuator: str, cdus: Bools | None, change: Floats, when: str = ""
    ) -> StepTest | None:
        point, where = ACTUATORS[actuator], np.flatnonzero(False if cdus is None else cdus)
        if cdus is not None and not len(where):
            return None
        change = change if cdus is None else change[where]
        sizes = sorted({float(np.abs(change).min()), float(np.abs(change).max())})
        by = " to ".join(self._units.difference(size, point.quantity.unit) for size in sizes)
        whose = f" of {self._site.name_cdus(where)}" if len(where) else ""
        text = (
            f"{'Raise' if change[0] > 0 else 'Lower'} the {point.label} setpoint{whose} by {by} "
            f"for {duration(self._hold_s)}{', one CDU at a time' * (len(where) > 1)}{when}."
        )
        if actuator != "dp":
            text += " Keep the water above the room's dew point."
        names = tuple(self._site.cdus[index] for index in where)
        return StepTest(actuator, names, tuple(change.tolist()), self._hold_s, text)


def _spread(values: Floats) -> Floats:
    """The range, without what lasted too briefly to be seen."""
    ordered, brief = np.sort(values, axis=0), min(_SEEN - 1, len(values) // 3)
    spread: Floats = ordered[-1 - brief] - ordered[brief]
    return spread

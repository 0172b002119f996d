"""A fit from end to end: on three days in four, scored on the fourth, and then on all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np

from coldloop.errors import InputError
from coldloop.explain.units import Units
from coldloop.model.evidence import Evidence
from coldloop.model.fitting import needs
from coldloop.model.fitting.gaps import COARSE_S, Gap, Survey
from coldloop.model.fitting.history import History, Table, means
from coldloop.model.fitting.replay import replay
from coldloop.model.fitting.scores import held_out_rows, refusal, rms, scores
from coldloop.model.fitting.stages import AtRest, fit_lags, fit_timing, structure
from coldloop.model.fitting.unknowns import Unknowns
from coldloop.model.hall import Hall, Origin
from coldloop.model.trends import Trends
from coldloop.points import ACTUATORS
from coldloop.site import Bools, Floats

if TYPE_CHECKING:
    from coldloop.config.settings import Settings

#: A twin offers these only where the hall was seen to have them.
_OPTIONAL = {"flow", "pressure", "primary_valve", "cdu_pump_power", "chip_temperature"}
_MOST_ROUNDS = 3


@dataclass(frozen=True, kw_only=True)
class Fit:
    #: Fitted to every row. `hall.draw` gives others that the trends allow as well.
    hall: Hall
    #: The scores of the model that had not seen the rows `held`.
    held_out: dict[str, float]
    held: Bools
    history: History
    #: What that model did, given only the loads, the weather and the setpoints. A branch's
    #: temperature is as its sensor would read it.
    modelled: Table
    #: What was left out of the trends, and what was assumed for want of a point.
    left_out: tuple[str, ...]
    assumed: tuple[str, ...]
    gaps: tuple[Gap, ...]
    #: Why the model is no good. Empty if it will do.
    refusal: str

    @property
    def warnings(self) -> list[str]:
        return [*self.left_out, *self.assumed, *(gap.text for gap in self.gaps)]


def fit(
    trends: Trends,
    settings: "Settings",
    progress: Callable[[float], None] | None = None,
    refuse: bool = True,
) -> Fit:
    """Raises InputError for trends that cannot be fitted and, with `refuse`, for a bad model."""
    advance, units = progress or (lambda _: None), Units(settings.web.unit)
    needs.check(trends, settings.model)
    # The model must heed every setpoint and show a supply, whichever of them were recorded.
    sensors = trends.site.sensors | {"supply_temperature", "tower_temperature"}
    site = replace(trends.site, sensors=sensors, actuators=frozenset(ACTUATORS))
    history = History.of(trends, site, settings.limits)
    held = held_out_rows(history)
    # A trial may go where the equations overflow. It is then dropped for its cost.
    with np.errstate(all="ignore"):
        models = needs.models(trends, settings.model)
        unknowns = structure(history.only(~held), models, lambda done: advance(0.25 * done))
        AtRest(history.only(~held)).fit(unknowns, passes=2)
        advance(0.3)
        if history.step_s <= COARSE_S:
            unknowns, lead = fit_timing(unknowns, history.only(~held))
            history = replace(history, lead=lead)
        modelled = _refine(unknowns, history.only(~held), advance)
        bias_k = _branch_bias_k(history.only(~held), modelled)
        held_out = scores(history, modelled, held, bias_k)
        if (why_not := refusal(held_out, units)) and refuse:
            raise InputError(why_not)
        advance(0.85)
        AtRest(history, (unknowns.hall, modelled)).fit(unknowns, passes=2)
    hall = unknowns.hall
    dew_k = float(np.fmax.reduce(trends["dew_point"]))
    offered = replace(
        hall,
        site=trends.site,
        origin=Origin.FITTED,
        sensors=hall.sensors - (_OPTIONAL - trends.site.sensors),
        actuators=_actuators(trends, settings),
        doubt=unknowns.doubt(),
    )
    gaps = Survey(replace(offered, site=site), history, settings, dew_k).gaps()
    first, last = (datetime.fromtimestamp(t, trends.zone).date() for t in trends.times[[0, -1]])
    evidence = Evidence(
        period=(first.isoformat(), last.isoformat()),
        ranges=_ranges(history, offered),
        held_out={key: value for key, value in held_out.items() if np.isfinite(value)},
        branch_bias_k=bias_k,
        undetermined=tuple(gap.text for gap in gaps),
    )
    assumed = needs.assumptions(trends, settings.model, hall.rejection)
    if held.sum() * history.step_s < 0.9 * 86_400:
        assumed.append(
            "Under four days were given, so hours and not days were held out to score it."
        )
    assumed += needs.outside(evidence.ranges, settings.limits, units)
    advance(1.0)
    return Fit(
        hall=replace(offered, evidence=evidence),
        held_out=held_out,
        held=held,
        history=history,
        modelled=modelled | {"branch_temperature": modelled["branch_temperature"] + bias_k},
        left_out=trends.notes,
        assumed=tuple(assumed),
        gaps=tuple(gaps),
        refusal=why_not,
    )


def _refine(unknowns: Unknowns, history: History, advance: Callable[[float], None]) -> Table:
    """The lags and the state at rest in turn, while that helps. Returns the model's replay."""

    def miss_k(modelled: Table) -> float:
        apart_k = modelled["branch_temperature"] - history.measured["branch_temperature"]
        return rms(apart_k + _branch_bias_k(history, modelled))

    for done in range(_MOST_ROUNDS):
        advance(0.5 + 0.35 * done / _MOST_ROUNDS)
        if done and history.step_s <= COARSE_S:
            fit_lags(unknowns, history)
        moving = replay(unknowns.hall, history)
        AtRest(history, (unknowns.hall, moving)).fit(unknowns, passes=2)
        modelled = replay(unknowns.hall, history)
        if not miss_k(modelled) < 0.95 * miss_k(moving):
            break
    return modelled


def _branch_bias_k(history: History, modelled: Table) -> Floats:
    """No sensor is taken to be off by more than 1 K: a larger miss is the model's."""
    apart_k = history.measured["branch_temperature"] - modelled["branch_temperature"]
    bias_k: Floats = np.nan_to_num(means(apart_k, len(apart_k), 1e-9)[0]).clip(-1.0, 1.0)
    return bias_k


def _actuators(trends: Trends, settings: "Settings") -> frozenset[str]:
    """Those that were recorded, or that a real plant's config writes. Every CDU has a supply."""
    written = settings.layout.actuators if settings.plant.is_real else frozenset()
    return trends.site.actuators | written | {"supply"}


def _ranges(history: History, hall: Hall) -> dict[str, tuple[float, float]]:
    given = history.given
    seen = {p.field: given[n] for n, p in ACTUATORS.items() if n in hall.actuators - {"valve"}}
    seen["load_w"] = given["branch_power"].sum(-1)
    seen |= {f"{name}_k": given[name] for name in ("dry_bulb", "wet_bulb")}
    ends = {name: np.quantile(values, [0.001, 0.999]) for name, values in seen.items()}
    return {name: (float(low), float(high)) for name, (low, high) in ends.items() if low <= high}

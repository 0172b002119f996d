"""An estimate as a report, and as JSON."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from coldloop.config.settings import Settings
from coldloop.explain import Units
from coldloop.explain.units import duration
from coldloop.model import warnings_for
from coldloop.model.trends import Trends
from coldloop.model.workload.weather import Weather
from coldloop.points import ACTUATORS
from coldloop.signals import Setpoints
from coldloop.text import plain
from coldloop.tools.estimate.figures import Estimate
from coldloop.tools.estimate.loop import PARTS, Side
from coldloop.tools.report import Grid, Plot, Report, Section, Series, local_times
from coldloop.tools.report.saving import Saving, amount_of, percent
from coldloop.tools.savings import Finding

_MOVED = [point for point in ACTUATORS.values() if point.name != "valve"]
_OVER_K = 0.5
_ADOPT = "The site could adopt these today, with no daemon, and keep the ceiling."
_NO_CONSTANT = "No constant setpoints within the limits keep the ceiling. These come nearest."
_METHOD = (
    "A model of the hall was fitted to {days} of its trends. On days that it was not fitted to, "
    "its hourly cooling power is {error} off the meters. The controller then ran that model in "
    "closed loop, through the guard, beside the setpoints that were in force.{year} {sampled}\n\n"
    "The interval adds the fit's uncertainty, the model's error and the sampling's. It widens with "
    "the part of the saving that comes from setpoints, loads or weather outside the trends, which "
    "here is {beyond} of it. This is a forecast: a trial measures the saving."
)


def told(
    found: Estimate,
    settings: Settings,
    trends: Trends,
    doubts: Sequence[str],
    fault: str,
    year: Weather | None,
) -> Finding:
    units, rates, period, bins = (
        Units(settings.web.unit),
        settings.metrics,
        found.period,
        found.bins,
    )
    saving, constant = found.saving(Side.CONTROLLER), found.saving(Side.CONSTANT)
    month = period.month[bins.middle]
    months = {period.months[n]: found.saving(Side.CONTROLLER, month == n) for n in np.unique(month)}
    parts_kwh = dict(zip(PARTS, found.parts_kwh.tolist(), strict=True))
    length, simulated = (
        duration(len(each) * bins.hours * 3600) for each in (bins, found.sample.counted)
    )
    is_year = year is not None and len(year.month) >= 8760
    beyond = min(found.beyond(Side.CONTROLLER) / max(abs(saving.fraction), 1e-9), 1.0)
    method = _METHOD.format(
        days=duration(len(trends) * trends.step_s),
        error=percent(found.error),
        year=f" The weather is {year.place}'s, and the loads and those setpoints repeat."
        if year
        else "",
        sampled="All of the time was simulated."
        if len(found.sample.counted) == len(bins)
        else f"It ran for {simulated}, from the cheapest hours to the dearest, and each other hour "
        "is scaled from those most like it.",
        beyond=percent(beyond),
    )
    by_month = [
        [name, amount_of(s.other_kwh), amount_of(s.kwh), percent(s.fraction), s.span()]
        for name, s in months.items()
    ]
    by_part = [
        [name, amount_of(kwh), percent(kwh / saving.other_kwh)]
        for name, kwh in parts_kwh.items()
        if abs(kwh) > 1e-6
    ]
    too_hot = bool(_overs(found, settings, Side.CONSTANT, units))
    sections = [
        Section("Cooling energy", plots=[_energy(found, months, trends)]),
        Section(
            "Where the saving comes from",
            tables=[Grid(["", "Saved, kWh", "Of all cooling"], {"": by_part})],
        ),
        Section(
            "The best constant setpoints",
            f"{_NO_CONSTANT if too_hot else _ADOPT} " + constant.sentence(units, "would use"),
            tables=[_sides(found, saving, constant, units)],
        ),
        *[
            Section(
                "By month",
                tables=[
                    Grid(["", "BMS, kWh", "Saved, kWh", "Saved", "95% interval"], {"": by_month})
                ],
            )
        ]
        * (len(months) > 1),
        Section("Method", method),
        *[Section("Left out of the trends", items=trends.notes)] * bool(trends.notes),
    ]
    warnings = [*_upsets(found, settings, fault, units), *doubts, *_outside(found, units)]
    report = Report(
        "Coldloop's estimated saving",
        saving.sentence(units, "would use", " in a year" if is_year else f" in {length}"),
        sections,
        [warning for warning in warnings if warning not in trends.notes],
        saving.figures(rates),
    )
    best = {
        p.field: getattr(found.constant.setpoints, p.field)
        for p in _MOVED
        if p.name in found.hall.site.actuators
    }
    facts: dict[str, Any] = {
        "controller": found.controller,
        "hours": len(bins) * bins.hours,
        "peak_k": found.peak_k(Side.CONTROLLER),
        "chip_peak_k": found.peak_k(Side.CONTROLLER, chips=True),
        "baseline_peak_k": found.peak_k(Side.BMS),
        "ceiling_k": settings.objective.ceiling_k,
        "saved_kwh_by_part": {
            name.lower().replace(" ", "_"): kwh for name, kwh in parts_kwh.items()
        },
        "beyond_the_data": beyond,
        "best_constant": best | constant.document(rates) | {"keeps_ceiling": not too_hot},
        "months": [{"month": name} | each.document(rates) for name, each in months.items()],
        "held_out": dict(found.hall.evidence.held_out) if found.hall.evidence else {},
        "left_out": list(trends.notes),
    }
    return Finding(saving, report, rates, facts)


def _energy(found: Estimate, months: dict[str, Saving], trends: Trends) -> Plot:
    times, bins = found.period.times, found.bins
    if times is None or len(months) > 2:
        bms_kwh = np.array([each.other_kwh for each in months.values()])
        used = 1 - np.array([[each.fraction, *each.interval] for each in months.values()]).T
        ours = Series(
            "Coldloop",
            list(months),
            used[0] * bms_kwh,
            "bars",
            (used[2] * bms_kwh, used[1] * bms_kwh),
        )
        return Plot("kWh a month", [ours, Series("BMS", list(months), bms_kwh, "bars")])
    size = max(round(1 / bins.hours), 1)
    firsts = np.arange(0, len(bins), size)
    lines = {
        "Coldloop": found.bms_w[:, 0] - found.saved_w[:, Side.CONTROLLER, 0],
        "BMS": found.bms_w[:, 0],
    }
    x, counts = (
        local_times(times[bins.middle[firsts]], trends.zone),
        np.diff(firsts, append=len(bins)),
    )
    return Plot(
        "Cooling power, kW",
        [Series(name, x, np.add.reduceat(w, firsts) / counts / 1e3) for name, w in lines.items()],
    )


def _sides(found: Estimate, saving: Saving, constant: Saving, units: Units) -> Grid:
    bms, rows = found.period.rows.bms, []
    for point, asked in zip(_MOVED, found.played.asked.T, strict=True):
        if point.name in found.hall.site.actuators:
            spans = (
                getattr(bms, point.field),
                getattr(found.constant.setpoints, point.field),
                np.quantile(asked, [0.05, 0.95]),
            )
            rows.append(
                [
                    point.label.capitalize(),
                    *(units.show(span, point.quantity.unit) for span in spans),
                ]
            )
    sides = Side.BMS, Side.CONSTANT, Side.CONTROLLER
    for title, chips in (("Hottest branch", False), ("Hottest chip", True)):
        if math.isfinite(found.peak_k(Side.BMS, chips)):
            rows.append([title, *(units.show(found.peak_k(side, chips), "K") for side in sides)])
    rows.append(["Saved", "", *(f"{percent(s.fraction)} ({s.span()})" for s in (constant, saving))])
    return Grid(["", "BMS", "Best constants", plain(found.controller, 40)], {"": rows})


def _overs(found: Estimate, settings: Settings, side: Side, units: Units) -> str:
    """Such as `a branch 2.0 °C`. Empty if the ceilings are kept."""
    objective = settings.objective
    ceilings_k = {"branch": objective.ceiling_k, "chip": objective.chip_ceiling_k or math.nan}
    overs_k = {what: found.peak_k(side, what == "chip") - k for what, k in ceilings_k.items()}
    overs = [f"a {what} {units.difference(k, 'K')}" for what, k in overs_k.items() if k > _OVER_K]
    return " and ".join(overs)


def _upsets(found: Estimate, settings: Settings, fault: str, units: Units) -> list[str]:
    name, (tripped, stood_in) = plain(found.controller, 60), found.played.upset.mean(axis=0)
    objective, said = settings.objective, []
    if stood_in > 0.05:
        cause = f" Its last fault was {fault}." if fault else ""
        said.append(f"The baseline stood in for {name} {percent(stood_in)} of the time.{cause}")
    if tripped > 0:
        said.append(f"{name} reached the trip temperature, and the guard cooled for it.")
    for side, who in ((Side.CONTROLLER, name), (Side.CONSTANT, "the best constant setpoints")):
        if overs := _overs(found, settings, side, units):
            said.append(f"Under {who}, {overs} over its ceiling is to be expected.")
    if objective.kind != "energy":
        said.append('objective.kind is not "energy", so the controller is not trying to save.')
    return said


def _outside(found: Estimate, units: Units) -> list[str]:
    rows = found.period.rows[found.bins.middle]
    supply_k, dp_kpa, tower_k = found.played.asked.T
    return warnings_for(
        found.hall,
        setpoints=Setpoints(supply_k, dp_kpa, found.hall.site.equal_shares, tower_k),
        wet_bulb_k=rows.wet_bulb_k,
        dry_bulb_k=rows.dry_bulb_k,
        unit=units.unit,
    )

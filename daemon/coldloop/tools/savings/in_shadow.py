"""What Coldloop would have saved in shadow mode, where it runs only the site's model."""

import math
from typing import Any

import numpy as np

from coldloop.control.record import Rules
from coldloop.explain.units import duration
from coldloop.tools.report import Grid, Plot, Report, Section, Series, local_times, shown
from coldloop.tools.report.saving import Basis, Saving, percent
from coldloop.tools.savings.doubt import model_interval
from coldloop.tools.savings.finding import Finding, Minutes, Run, highest, means

_GAP_S = 1800.0
_MOST_SPELLS = 100
#: What stands for the model's error where no meter can show it.
_UNMETERED_ERROR = 0.3
_POOR_ERROR = 0.15
_METHOD = (
    "Nothing was sent to the plant. The site's model ran twice on the real loads and weather: once "
    "under the controller and the guard, in closed loop, and once under the BMS's own setpoints. "
    "The saving is the difference between those two, as a share of the metered energy.\n\n"
    "{check} The interval grows with that error. It also takes the whole saving to rest on "
    "setpoints that the model has never seen. Only a trial measures a saving."
)


def in_shadow(minutes: Minutes, rules: Rules, run: Run, doubts: list[str]) -> Finding:
    """`doubts` are what the daemon said of its model."""
    time, seconds, units = minutes["time"], minutes["seconds"], run.units
    would_j, model_j = (float(minutes[n] @ seconds) for n in ("would_power_w", "model_power_w"))
    fraction = 1 - would_j / model_j if model_j > 0 else math.nan
    scale, error = _against_the_meters(minutes)
    doubt = _UNMETERED_ERROR if math.isnan(error) else error
    # Where the hall runs hotter than its model, the margin is that much less.
    low_k = means(np.zeros(len(time), int), minutes["peak_k"] - minutes["model_peak_k"], seconds)
    would_k = highest(minutes["would_peak_k"])
    peak_k = would_k + float(np.fmax(low_k[0], 0.0))
    saving = Saving(
        basis=Basis.MODEL,
        name="Coldloop",
        other="the BMS",
        other_kwh=scale * model_j / 3.6e6,
        fraction=fraction,
        interval=model_interval(fraction, beyond=fraction, error=doubt),
        peak_change_k=would_k - highest(minutes["model_peak_k"]),
    )
    margins_k = {
        "trip": float(rules.limits.of(rules.site).branch_trip_k.min()) - peak_k,
        "ceiling": rules.objective.ceiling_k - peak_k,
    }
    spells = {name: _spells(minutes, f"would_{name}") for name in ("tripped", "hand_back")}

    rows = [
        ["Hottest branch, as measured under the BMS", units.show(highest(minutes["peak_k"]), "K")]
    ]
    rows.append(["Hottest branch, as it would have been", units.show(peak_k, "K")])
    for name, margin_k in margins_k.items():
        way = "under" if margin_k >= 0 else "over"
        rows.append([f"Least margin to the {name}", f"{units.difference(margin_k, 'K')} {way}"])
    groups = {"": rows}
    for title, name in (("Would have tripped", "tripped"), ("Would have handed back", "hand_back")):
        rows.append([f"{title}, times", str(len(spells[name]))])
        told = [[run.clock(s["time"]), duration(s["seconds"])] for s in spells[name][:_MOST_SPELLS]]
        groups |= {title: told} if told else {}

    check = f"Hour by hour, the model of the BMS is {percent(error)} off the power meters."
    check = "No power meter is mapped, so the model is unchecked." if math.isnan(error) else check
    warnings = [f"{check} Fit it, with `coldloop fit --journal`."] * (doubt > _POOR_ERROR)
    if seconds.sum() < 86_400:
        warnings.append("This is less than a day, and other loads and weather will save otherwise.")
    since, until = time.min(), (time + seconds).max()
    report = Report(
        f"Coldloop's modelled saving in shadow, {run.clock(since)} to {run.clock(until)}",
        saving.sentence(units, "would have used", f" in {duration(seconds.sum())}"),
        [
            Section("Beside the real readings", plots=_plots(minutes, rules, run)),
            Section("Margins", tables=[Grid(["", ""], groups)]),
            Section("Method", _METHOD.format(check=check)),
        ],
        [*warnings, *doubts],
        saving.figures(run.rates),
    )
    facts = {"since": since, "until": until, "proven": False, "model_error": error}
    facts |= {"least_margin_k": margins_k["trip"], "least_ceiling_margin_k": margins_k["ceiling"]}
    facts |= {"trips": spells["tripped"], "hand_backs": spells["hand_back"]}
    return Finding(saving, report, run.rates, facts)


def _against_the_meters(minutes: Minutes) -> tuple[float, float]:
    """Metered over modelled energy under the BMS, and the model's hourly CV(RMSE)."""
    known = np.isfinite(minutes["cooling_power_w"])
    _, hours = np.unique(minutes["time"][known] // 3600, return_inverse=True)
    seconds = minutes["seconds"][known]
    metered_w, model_w = (
        means(hours, minutes[n][known], seconds) for n in ("cooling_power_w", "model_power_w")
    )
    weights = np.bincount(hours, seconds) / max(seconds.sum(), 1e-9)
    if not (metered_w @ weights > 0 and model_w @ weights > 0):
        return 1.0, math.nan
    error = math.sqrt(np.square(model_w - metered_w) @ weights) / (metered_w @ weights)
    return float((metered_w @ weights) / (model_w @ weights)), float(error)


def _spells(minutes: Minutes, name: str) -> list[dict[str, Any]]:
    rows, time = np.flatnonzero(minutes[name] > 0), minutes["time"]
    breaks = np.flatnonzero((np.diff(rows) > 1) | (np.diff(time[rows]) > _GAP_S)) + 1
    return [
        {"time": time[spell[0]], "seconds": minutes[name][spell] @ minutes["seconds"][spell]}
        for spell in np.split(rows, breaks)
        if len(spell)
    ]


def _plots(minutes: Minutes, rules: Rules, run: Run) -> list[Plot]:
    time, units = minutes["time"], run.units
    x, gaps = (
        local_times(time, run.zone),
        np.where(np.diff(time, prepend=time[0]) > _GAP_S, np.nan, 1),
    )

    def lines(columns: tuple[str, str, str], own: str) -> list[Series]:
        names = "Coldloop, on the model", "BMS, measured", "BMS, on the model"
        return [
            Series(
                name, x, gaps * shown(minutes[column], own, units), "dashed" if n == 2 else "line"
            )
            for n, (name, column) in enumerate(zip(names, columns, strict=True))
        ]

    ceiling = {"ceiling": float(shown(rules.objective.ceiling_k, "K", units))}
    peaks = lines(("would_peak_k", "peak_k", "model_peak_k"), "K")
    return [
        Plot(
            "Cooling power, kW", lines(("would_power_w", "cooling_power_w", "model_power_w"), "W")
        ),
        Plot(f"Hottest branch, {units.symbol('K')}", peaks, levels=ceiling, height=220),
    ]

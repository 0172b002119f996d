"""A fit as a report: measured against modelled, for the hall and for each CDU."""

import math

import numpy as np

from coldloop.explain.units import Units
from coldloop.model import Hall, Rejection
from coldloop.model.fitting import Fit
from coldloop.model.fitting.history import means
from coldloop.model.fitting.scores import difference, hourly_power_w, rms, verdict
from coldloop.model.trends import Trends
from coldloop.points import POINTS, Scope
from coldloop.site import Floats
from coldloop.text import counted, some
from coldloop.tools.report import Grid, Plot, Report, Section, Series, local_times, shown

#: Past so many CDUs, only those that are fitted worst get plots, and all still get a row.
_MOST_PLOTTED = 120
_METHOD = """\
The model was given the loads, the weather and the setpoints, and no temperature or power. It was \
fitted to three days in four and scored on the fourth, which the plots mark as held out. The file \
is that model after one more pass over all the days.

Power is scored by the hour, and temperatures row by row. Each branch's sensor is allowed a \
constant offset of up to 1 °C (1.8 °F), found on the days that were fitted."""


def headline(found: Fit, units: Units) -> str:
    scored = verdict(found.held_out, units)
    return found.refusal or f"On rows that the model was not fitted to, {scored}."


def parts(hall: Hall) -> str:
    """Such as `3 CDUs on a dry cooler with pads and a chiller`."""
    cooler = "a dry cooler" + " with pads" * bool(hall.pad_effectiveness)
    rejects = {Rejection.TOWER: ["a wet tower"], Rejection.DRY_COOLER: [cooler]}
    plant = some(rejects.get(hall.rejection, []) + ["a chiller"] * hall.has_chiller)
    return f"{counted(hall.site.n_cdus, 'CDU')} on {plant or 'facility water'}"


class _Plots:
    def __init__(self, found: Fit, trends: Trends, units: Units) -> None:
        self._found, self._units, self._site = found, units, found.hall.site
        self._times = local_times(trends.times, trends.zone)
        self._hour = max(round(3600 / trends.step_s), 1)
        # A large hall's file stays small enough to open.
        self._count = math.ceil(len(trends) / np.clip(20_000 / self._site.n_cdus, 200, 1400))

    def _over_time(self, title: str, own: str, one: Floats, other: Floats, count: int) -> Plot:
        times, held = self._times[::count], means(self._found.held.astype(float), count, 1e-9) > 0.5
        one, other = shown(one, own, self._units), shown(other, own, self._units)
        series = [
            Series("Measured", times, one),
            Series("Modelled", times, np.where(held, np.nan, other)),
            Series("Modelled, held out", times, np.where(held, other, np.nan)),
        ]
        return Plot(f"{title.capitalize()}, {self._units.symbol(own)}", series)

    def power(self) -> list[Plot]:
        found = self._found
        hours_w = hourly_power_w(found.history, found.modelled, np.ones_like(found.held))
        measured_w, modelled_w = hourly_power_w(found.history, found.modelled, found.held)
        ends = np.array([0.0, np.fmax.reduce(measured_w) / 1e3])
        against = [
            Series("Modelled, held out", measured_w / 1e3, modelled_w / 1e3, "dots"),
            Series("Equal", ends, ends, "dashed"),
        ]
        return [
            self._over_time("cooling power by the hour", "W", *hours_w, self._hour),
            Plot("Modelled, kW", against, x_title="Measured, kW"),
        ]

    def point(self, name: str, cdu: int = 0) -> Plot:
        """Of a CDU's branches, the one that runs hottest."""
        point, found = POINTS[name], self._found
        place = 0 if point.scope is Scope.SITE else cdu
        if point.scope is Scope.BRANCH:
            mine = np.flatnonzero(self._site.cdu_of_branch == cdu)
            place = int(mine[found.modelled[name][:, mine].mean(0).argmax()])
        measured = found.history.measured[name][:, place]
        modelled = np.where(np.isnan(measured), np.nan, found.modelled[name][:, place])
        both = (means(values, self._count, 0.3) for values in (measured, modelled))
        return self._over_time(
            point.label, point.quantity.unit or "1", next(both), next(both), self._count
        )


def report(found: Fit, trends: Trends, units: Units) -> Report:
    hall, site, measured = found.hall, found.hall.site, found.history.measured
    plots, scores = _Plots(found, trends, units), found.held_out
    apart_k = (found.modelled["branch_temperature"] - measured["branch_temperature"])[found.held]
    misses_k = [rms(apart_k[:, site.cdu_of_branch == cdu]) for cdu in range(site.n_cdus)]
    of_site = [name for name in measured if POINTS[name].scope is Scope.SITE]
    of_cdu = [name for name in measured if name not in (*of_site, "pressure")]
    of_cdu = of_cdu[: 2 if site.n_cdus > 20 else None]
    load_w = site.sum_by_cdu(hall.full_load_w)
    rise_k = site.max_by_cdu(hall.physics.rise(hall.full_load_w, hall.rated_dp_kpa)[0])
    rows = [
        [
            name,
            units.show(load_w[cdu], "W"),
            *(difference(k[cdu], units) for k in (rise_k, misses_k)),
        ]
        for cdu, name in enumerate(site.cdus)
    ]
    header = ["CDU", "Heaviest load", "Rise at that load", "Miss when held out (RMS)"]
    gaps = [" ".join([gap.text, *([gap.test.text] if gap.test else [])]) for gap in found.gaps]
    plotted = np.sort(np.argsort(-np.nan_to_num(misses_k))[:_MOST_PLOTTED])
    sections = [
        Section("The hall", f"{parts(hall)}.", plots.power()),
        Section(
            "What the trends could not determine", "" if gaps else "Nothing of note.", items=gaps
        ),
        Section("The central plant", plots=[plots.point(name) for name in of_site]),
        Section("The CDUs", tables=[Grid(header, {"": rows})]),
        *(
            Section(
                f"CDU {site.cdus[cdu]}",
                plots=[plots.point(name, cdu) for name in of_cdu],
                folded=site.n_cdus > 4,
            )
            for cdu in plotted
        ),
        Section("What was left out", "" if found.left_out else "Nothing.", items=found.left_out),
        Section("Method", _METHOD),
    ]
    figures = [
        (f"{scores['power_cvrmse']:.1%}", "hourly power, CV(RMSE)"),
        (f"{scores['power_nmbe']:+.1%}", "bias in power"),
        (difference(scores["branch_rmse_k"], units), "branches, RMS"),
    ]
    return Report("The hall's model", headline(found, units), sections, found.assumed, figures)

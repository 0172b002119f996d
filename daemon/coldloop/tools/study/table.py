"""A study as rows of text: the terminal and the report show the same."""

import math

from rich.console import Console
from rich.text import Text

from coldloop.explain import Units
from coldloop.text import counted, plain
from coldloop.tools.report import Grid
from coldloop.tools.report.saving import amount_of
from coldloop.tools.report.terminal import print_grid
from coldloop.tools.study.metrics import BY_KEY, METRICS, Metric
from coldloop.tools.study.results import TESTED, Result, Study

UNKNOWN = "–"
_CLOCKS = {"paused": "waits for each answer", "running": "runs on while a controller thinks"}


def label(result: Result) -> str:
    return plain(result.label, 60) + " *" * result.mostly_fallback


def finding(study: Study) -> str:
    """The sentence that a study opens with."""
    units, first = Units(study.settings.web.unit), study.results[0]
    when = (
        f" in {study.scored_h:,.3g} h" if study.scored_h < 100 else f" in {study.scored_h:,.0f} h"
    )
    if study.saving:
        return study.saving.sentence(units, when=when)
    peak = f"at {units.show(first.highest_peak_k, 'K')}"
    if math.isnan(kwh := first["cooling_power_w"] * study.scored_h / 1000):
        return f"{label(first)} peaked {peak}. The plant has no power meter."
    return f"{label(first)} used {amount_of(kwh)} kWh for cooling{when}, and peaked {peak}."


def describe(study: Study) -> str:
    """What was run."""
    settings, plan, table = study.settings, study.plan, study.settings.workload
    count, objective = plan.episode_count, settings.objective
    workload = f"generated jobs from seed {table.seed}" if table.path is None else table.path.name
    plant, rates, units = settings.plant.label, settings.metrics, Units(settings.web.unit)
    clocks = ", or ".join(_CLOCKS[clock] for clock in plan.clocks)
    latency = "" if plan.latency_s is None else f" ({plan.latency_s:g} s an answer)"
    return plain(
        f"{counted(count, 'episode')} of {study.results[0].outcomes[0]['steps']:,} scored "
        f"steps of {plan.step_s:g} s, after {plan.unscored_s / 60:g} min of warm-up, on {plant} "
        f"with {counted(settings.layout.n_cdus, 'CDU')} and {workload}. "
        f"Objective: {objective.kind}, with target {units.show(objective.target_k, 'K')} "
        f"and ceiling {units.show(objective.ceiling_k, 'K')}. "
        f"The plant {clocks}{latency}. Cooling power is "
        f"fans, all pumps and chillers, at {rates.tariff_usd_per_kwh:g} USD and "
        f"{rates.carbon_kg_per_kwh:g} kg of CO₂ a kWh. Energy efficiency counts fans only."
        + " Figures are mean ± standard deviation over the episodes."
        * (count > 1)
    )


def scores(study: Study) -> Grid:
    groups = {
        title: [
            [metric.label, *(_spread(result, key, metric) for result in study.columns)]
            for key in metrics
            if any(math.isfinite(result[key]) for result in study.columns)
            for metric in [metrics[key].in_unit(study.settings.web.unit)]
        ]
        for title, metrics in METRICS.items()
    }
    if len(study.columns) > 1 and study.saving:
        saved = (_number(100 * study.saved(result).fraction, 1) for result in study.columns)
        groups["Energy"].append([f"Saved on {label(study.yardstick)}, %", *saved])
    if study.bound is not None:
        closed = (_number(100 * study.gap_closed(result), 0) for result in study.columns)
        groups["Scores"].append([f"From {study.yardstick.controller} to the bound, %", *closed])
    order = ["Energy", "Temperature"] * (study.aim == "cooling_power_w") + list(groups)
    return Grid(["", *map(label, study.columns)], {t: groups[t] for t in order if groups[t]})


def p_values(study: Study) -> Grid | None:
    if not study.tests:
        return None
    tests = list(study.tests.values())
    labels = [plain(result.label, 60) for result in study.results]
    anova = [
        ["ANOVA, one-way", *(_p(test.anova_p) for test in tests)],
        ["ANOVA, by episode", *(_p(test.blocked_anova_p) for test in tests)],
    ]
    pairs = [
        [f"{labels[a]} – {labels[b]}", *(_p(test.pair_p[a, b]) for test in tests)]
        for a, b in tests[0].pair_p
    ]
    header = ["p-values", *(BY_KEY[key].label.partition(",")[0] for key in TESTED)]
    return Grid(header, {"All controllers": anova, "Paired t-tests, Holm-corrected": pairs})


def print_study(study: Study, console: Console) -> None:
    console.print(Text(finding(study), style="bold"), end="\n\n")
    console.print(Text(describe(study)))
    for grid in filter(None, [scores(study), p_values(study)]):
        print_grid(grid, console)
    for warning in study.warnings:
        console.print(Text(f"Warning: {plain(warning)}", style="bold yellow"), soft_wrap=True)


def _spread(result: Result, key: str, metric: Metric) -> str:
    middle, deviation = _number(metric.shown(result[key]), metric.digits), result.deviation(key)
    if math.isnan(deviation):
        return middle
    return f"{middle} ± {_number(deviation * metric.scale, metric.digits)}"


def _number(value: float, digits: int) -> str:
    return f"{value:z,.{digits}f}" if math.isfinite(value) else UNKNOWN


def _p(value: float) -> str:
    return "<0.001" if value < 0.001 else _number(value, 3)

"""A study as rows of text: the terminal and the report show the same."""

import math
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from coldloop.signals import ZERO_C_K
from coldloop.study.metrics import BY_KEY, METRICS
from coldloop.study.results import TESTED, YARDSTICK, Result, Study
from coldloop.text import plain

UNKNOWN = "–"
_CLOCKS = {"paused": "waits for each answer", "running": "runs on while a controller thinks"}


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    #: Rows of cells, under their group's title.
    groups: dict[str, list[list[str]]]


def describe(study: Study) -> str:
    """What was run."""
    settings, plan, table = study.settings, study.plan, study.settings.workload
    count, objective = plan.episode_count, settings.objective
    workload = f"generated jobs from seed {table.seed}" if table.path is None else table.path.name
    plant = settings.plant.path.name if settings.plant.kind == "fmu" else "the twin"
    clocks = ", or ".join(_CLOCKS[clock] for clock in plan.clocks)
    latency = "" if plan.latency_s is None else f" ({plan.latency_s:g} s an answer)"
    return plain(
        f"{count} episode{'s' * (count > 1)} of {study.results[0].outcomes[0]['steps']:,} scored "
        f"steps of {plan.step_s:g} s, after {plan.unscored_s / 60:g} min of warm-up, on {plant} "
        f"with {settings.layout.n_cdus:,} CDUs and {workload}. Objective: {objective.kind}, with "
        f"target {objective.target_k - ZERO_C_K:.4g} °C and ceiling "
        f"{objective.ceiling_k - ZERO_C_K:.4g} °C. The plant {clocks}{latency}."
        + " Figures are mean ± standard deviation over the episodes."
        * (count > 1)
    )


def scores(study: Study) -> Sheet:
    groups = {
        title: [
            [metric.label, *(_spread(result, key) for result in study.columns)]
            for key, metric in metrics.items()
            if any(math.isfinite(result[key]) for result in study.columns)
        ]
        for title, metrics in METRICS.items()
    }
    if study.bound is not None:
        closed = (_number(100 * study.gap_closed(result), 0) for result in study.columns)
        groups["Scores"].append([f"From {YARDSTICK} to the bound, %", *closed])
    header = [plain(result.label, 60) + " *" * result.mostly_fallback for result in study.columns]
    return Sheet(["", *header], {title: rows for title, rows in groups.items() if rows})


def p_values(study: Study) -> Sheet | None:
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
    return Sheet(header, {"All controllers": anova, "Paired t-tests, Holm-corrected": pairs})


def print_study(study: Study, console: Console) -> None:
    console.print(Text(describe(study)))
    for sheet in filter(None, [scores(study), p_values(study)]):
        for part in _fitted(sheet, console.width if console.is_terminal else math.inf):
            console.print(_table(part), crop=False)
    for warning in study.warnings:
        console.print(Text(f"Warning: {plain(warning)}", style="bold yellow"), soft_wrap=True)


def _fitted(sheet: Sheet, width: float) -> list[Sheet]:
    """Splits the columns among several tables, since a figure that is cut or folded misleads."""
    widths = _widths(sheet)
    parts: list[list[int]] = [[0]]
    for column in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[c] + 3 for c in [*parts[-1], column]) > width:
            parts.append([0])
        parts[-1].append(column)
    return [
        Sheet(
            [sheet.header[c] for c in part],
            {title: [[r[c] for c in part] for r in rows] for title, rows in sheet.groups.items()},
        )
        for part in parts
    ]


def _widths(sheet: Sheet) -> list[int]:
    rows = [sheet.header, *(row for rows in sheet.groups.values() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [max(widths[0], *map(len, sheet.groups)), *widths[1:]]


def _table(sheet: Sheet) -> Table:
    widths = _widths(sheet)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, width=sum(widths) + 3 * len(widths))
    for place, title in enumerate(sheet.header):
        table.add_column(Text(title), justify="right" if place else "left", no_wrap=True)
    for title, rows in sheet.groups.items():
        table.add_row(Text(title, style="bold cyan"))
        for row in rows:
            table.add_row(*map(Text, row))
    return table


def _spread(result: Result, key: str) -> str:
    metric, deviation = BY_KEY[key], result.deviation(key)
    middle = _number(metric.shown(result[key]), metric.digits)
    if math.isnan(deviation):
        return middle
    return f"{middle} ± {_number(deviation * metric.scale, metric.digits)}"


def _number(value: float, digits: int) -> str:
    return f"{value:z,.{digits}f}" if math.isfinite(value) else UNKNOWN


def _p(value: float) -> str:
    return "<0.001" if value < 0.001 else _number(value, 3)

"""A study as a report: the saving first, and the paper's scores after it."""

from dataclasses import replace

import numpy as np

from coldloop.explain import Units
from coldloop.site import Floats
from coldloop.text import plain
from coldloop.tools import report
from coldloop.tools.report import Plot, Report, Section, Series
from coldloop.tools.study.metrics import BY_KEY
from coldloop.tools.study.results import Result, Study
from coldloop.tools.study.table import describe, finding, label, p_values, scores

_PLOTTED_EPISODES = 10
#: The characters that fit across a page.
_PAGE_WIDTH = 112
_TESTS = (
    "The one-way ANOVA is the paper's. It takes the spread between episodes for noise, so it can "
    "miss a real difference. The other tests use the fact that every controller met the same ones."
)
_REWARD = (
    "The paper's score: 0.7 of temperature stability, and 0.3 of energy efficiency, which counts "
    "fans only. Higher is better, but a hot plant gains by stopping its fans."
)
_ACTIONS = (
    "The share of steps nearest to each of the paper's nine offsets from its resting approach."
)


def render(study: Study) -> str:
    return report.render(report_of(study))


def report_of(study: Study) -> Report:
    saving, tests = study.saving, p_values(study)
    episodes = [
        Section(f"Episode {number + 1}", plots=_through(study, number), folded=number > 0)
        for number in range(min(study.plan.episode_count, _PLOTTED_EPISODES))
    ]
    episodes[0] = replace(episodes[0], title="Through the first episode")
    sections = [
        Section("Power and peak temperature", plots=_power(study)),
        Section("Method", f"{describe(study)}\n\nCompare these figures with each other only."),
        Section("All metrics", tables=scores(study).split(_PAGE_WIDTH)),
        *([Section("Significance", _TESTS, tables=[tests])] if tests else []),
        Section(
            "Weighted reward",
            _REWARD,
            [_bars(study, "weighted_reward")],
            folded=study.aim != "weighted_reward",
        ),
        *episodes,
        Section("Tower actions", _ACTIONS, [_tower_actions(study)], folded=True),
    ]
    return Report(
        "Coldloop evaluation",
        finding(study),
        sections,
        [plain(warning) for warning in study.warnings],
        saving.figures(study.settings.metrics) if saving else (),
    )


def _shown(study: Study, result: Result, key: str) -> Floats:
    metric = BY_KEY[key].in_unit(study.settings.web.unit)
    return result.by_episode(key) * metric.scale + metric.offset


def _bars(study: Study, key: str) -> Plot:
    names = [label(result) for result in study.columns]
    means = [_shown(study, result, key).mean() for result in study.columns]
    series = [Series(name, [name], [y], "bars") for name, y in zip(names, means, strict=True)]
    return Plot(BY_KEY[key].label, series, height=230)


def _power(study: Study) -> list[Plot]:
    series = []
    for result in study.columns:
        x, y = (_shown(study, result, key) for key in ("peak_k", "cooling_power_w"))
        series += [Series(label(result), [x.mean()], [y.mean()], "marks")]
        series += [Series(label(result), x, y, "dots")] * (len(x) > 1)
    title = "Lower and further left is better." + " Small marks are single episodes." * (len(x) > 1)
    peak = BY_KEY["peak_k"].in_unit(study.settings.web.unit).label
    return [_bars(study, "cooling_power_w"), Plot("Cooling power, kW", series, peak, title)]


def _through(study: Study, number: int) -> list[Plot]:
    objective, units = study.settings.objective, Units(study.settings.web.unit)
    panels = [
        ("it_power_w", "IT load", "W", {}),
        ("cooling_power_w", "Cooling power", "W", {}),
        ("peak_k", "Hottest branch", "K", {"ceiling": objective.ceiling_k}),
        ("chip_peak_k", "Hottest chip", "K", {"ceiling": objective.chip_ceiling_k or np.nan}),
        ("mean_k", "Mean branch", "K", {"target": objective.target_k}),
        ("supply_k", "Supply", "K", {}),
        ("dp_kpa", "Pressure", "kPa", {}),
        ("tower_k", "Facility water", "K", {}),
    ]
    plots = []
    for key, title, own, levels in panels:
        # The load is the same for all, so it is drawn once.
        results = study.columns[: 1 if key == "it_power_w" else None]
        found = [(label(result), result.outcomes[number]["series"]) for result in results]
        series = [
            Series(name, each["time_s"] / 3600, report.shown(each[key], own, units))
            for name, each in found
            if np.isfinite(each[key]).any()
        ]
        if series and (key != "mean_k" or study.aim == "weighted_reward"):
            heights = {name: float(report.shown(k, own, units)) for name, k in levels.items()}
            plots.append(Plot(f"{title}, {units.symbol(own)}", series, levels=heights, height=170))
    return [*plots[:-1], replace(plots[-1], x_title="Hours into the episode", height=200)]


def _tower_actions(study: Study) -> Plot:
    shares = [(label(result), result.tower_actions) for result in study.columns]
    series = [Series(name, list(s), 100 * np.array(list(s.values())), "bars") for name, s in shares]
    return Plot("Steps, %", series, "Offset, °C")

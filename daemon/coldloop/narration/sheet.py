"""The record in plain sentences, for the model to work from. It does not grow with the site."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from coldloop.claims import Summary
from coldloop.claims.facts import Series
from coldloop.claims.lexicon import DIMENSIONS
from coldloop.signals import ZERO_C_K
from coldloop.site import Site
from coldloop.text import plain, some

_MOST_BRANCHES = 4
_ROUNDING = 1e-6
_NOUNS = {
    "supply": "supply setpoint",
    "dp": "pressure setpoint",
    "valve": "valve share",
    "tower": "tower setpoint",
    "wet_bulb": "wet bulb",
    "dew_point": "dew point",
    "load": "total load",
    "fan": "fan power",
    "pump": "pump power",
}
_EVENTS = {
    "fallback": "The baseline stood in for the controller",
    "pause": "Control was paused",
    "hand_back": "The plant was handed back to its BMS",
    "leak": "A leak was signalled",
    "missed": "The loop had missed its deadline",
    "unsent": "Commands did not reach the plant",
}


def sheet(summary: Summary, cdus: int) -> str:
    """`cdus` is how many get a line of their own: the tripped and the hottest come first."""
    branch = summary.series("branch")
    peak_k = np.nan_to_num(summary.site.max_by_cdu(branch.get("high", branch["now"])))
    urgent = summary.site.any_by_cdu(summary.tripped | summary.blind)
    chosen = np.lexsort((-peak_k, ~urgent))[:cdus]
    # What matters most comes first, because a small model mostly copies from the top.
    parts: list[Iterable[str]] = [
        chain(_hottest(summary), _events(summary)),
        *(_cdu(summary, int(c)) for c in chosen),
    ]
    parts += [[what_was_sent(summary)], _plant(summary), _setting(summary)]
    return "\n".join(filter(None, map(" ".join, parts)))


def what_was_sent(summary: Summary) -> str:
    """Where the guard changed an action, what was asked and what really went out."""
    if summary.ticks > 1:
        if not summary.counts["guard"]:
            return ""
        rules = some(rule.replace("_", " ") for rule in summary.rules)
        return f"The guard intervened in {summary.counts['guard']} of the ticks (rules: {rules})."
    sentences = {}
    for each in summary.last.interventions:
        series = summary.series(each.actuator)
        asked, sent = (series[role].reshape(-1)[each.where] for role in ("asked", "now"))
        worst = int(np.argmax(np.nan_to_num(np.abs(asked - sent))))
        if abs(asked[worst] - sent[worst]) < _ROUNDING:  # Valve weights, only scaled to sum to 1.
            continue
        where = _where(summary.site, each.actuator, int(each.where[worst]))
        # Of several rules on one actuator the last is the strongest, and decides what is sent.
        sentences[each.actuator] = (
            f"The guard changed the {_NOUNS[each.actuator]}{where}"
            f"{' among others' if len(each.where) > 1 else ''} "
            f"(rule: {each.rule.replace('_', ' ')}): {_show(each.actuator, asked[worst])} was "
            f"asked, and {_show(each.actuator, sent[worst])} was sent."
        )
    return " ".join(sentences.values())


def _setting(summary: Summary) -> Iterator[str]:
    first, last = summary.first, summary.last
    start, end = (f"{datetime.fromtimestamp(r.time, UTC):%F %T} UTC" for r in (first, last))
    if summary.ticks == 1:
        yield f"This is tick {last.tick}, at {end}."
    else:
        yield f"This covers {summary.ticks} ticks, from {start} to {end}."
    yield f"The site has {summary.site.n_cdus} CDUs."
    yield f"The controller that acted was {some(summary.actors)}."
    objective = last.rules.objective
    if objective.kind == "track":
        yield f"The target is {_show('branch', objective.target_k)}."
    else:
        yield f"It saves power under a ceiling of {_show('branch', objective.ceiling_k)}."
    yield f"The trip limit is {_show('branch', last.rules.limits.branch_trip_k)}."


def _hottest(summary: Summary) -> Iterator[str]:
    branch = summary.series("branch")
    peak_k = branch.get("high", branch["now"])
    if np.isfinite(peak_k).any():
        hottest = int(np.nanargmax(peak_k))
        where = _where(summary.site, "valve", hottest).removeprefix(" of ")
        yield f"The hottest was {where}, at {_show('branch', peak_k[hottest])}."


def _plant(summary: Summary) -> Iterator[str]:
    for quantity in ("load", "fan", "pump", "wet_bulb", "dew_point", "tower"):
        series = summary.series(quantity)
        if np.isfinite(series["now"]).any() and (
            quantity != "tower" or "tower" in summary.site.actuators
        ):
            ends = {
                role: np.asarray(np.nansum(series[role]))
                for role in ("before", "now")
                if role in series
            }
            yield f"The {_NOUNS[quantity]} {_course(quantity, ends)}."


def _events(summary: Summary) -> Iterator[str]:
    site = summary.site
    for event, words in _EVENTS.items():
        if count := summary.counts[event]:
            yield f"{words}." if summary.ticks == 1 else f"{words} in {count} of the ticks."
    for flags, words in ((summary.tripped, "tripped"), (summary.blind, "had a missing reading")):
        for branch in np.flatnonzero(flags)[:_MOST_BRANCHES]:
            yield f"{_where(site, 'valve', int(branch)).removeprefix(' of ')} {words}."
    for text in summary.notices.values():
        yield f'Notice: "{plain(text, 200)}"'
    if summary.reason:
        yield f'The controller gave this reason: "{plain(summary.reason, 400)}"'


def _cdu(summary: Summary, cdu: int) -> Iterator[str]:
    site = summary.site
    branch = summary.series("branch")
    members = np.flatnonzero(site.cdu_of_branch == cdu)
    hottest = members[np.argsort(-np.nan_to_num(branch["now"][members]))][:_MOST_BRANCHES]
    for index in np.sort(hottest[np.isfinite(branch["now"][hottest])]):
        course = _course(
            "branch", {role: values[index] for role, values in branch.items() if values.ndim}
        )
        yield f"{_where(site, 'valve', int(index)).removeprefix(' of ')} {course}."
    for quantity in ("supply", "dp"):
        if quantity in site.actuators:
            ends = {role: values[cdu] for role, values in summary.series(quantity).items()}
            yield f"The {_NOUNS[quantity]}{_where(site, quantity, cdu)} {_course(quantity, ends)}."


def _course(quantity: str, series: Series) -> str:
    now = _show(quantity, series["now"])
    if "rate" in series and abs(per_minute := 60 * float(series["rate"])) >= 0.005:
        heading = "rising" if per_minute > 0 else "falling"
        return f"was at {now}, {heading} {abs(per_minute):.2f} K per minute"
    if np.isnan(series.get("before", np.nan)):
        return f"was {now}"
    before = _show(quantity, series["before"])
    if abs(series["now"] - series["before"]) < _ROUNDING:
        return f"began and ended at {now}" if "high" in series else f"was {now}, as before"
    verb = "rose" if series["now"] > series["before"] else "fell"
    return f"{verb} slightly, to {now}" if before == now else f"{verb} from {before} to {now}"


def _where(site: Site, actuator: str, index: int) -> str:
    if actuator == "valve":
        return " of CDU {} branch {}".format(*site.branch_names[index])
    return "" if actuator == "tower" else f" of CDU {site.cdus[index]}"


def _show(quantity: str, value: ArrayLike) -> str:
    number = float(np.asarray(value))
    return {
        "K": f"{number - ZERO_C_K:.1f} °C",
        "W": f"{number / 1000:.1f} kW",
        "kPa": f"{number:.1f} kPa",
        "1": f"{100 * number:.1f}%",
    }[DIMENSIONS[quantity]]

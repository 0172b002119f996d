"""`/metrics`. The names are a promise: docs/page.md lists them, and alert rules rely on them."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from coldloop.codes import Mode
from coldloop.control.record import TickRecord
from coldloop.points import ACTUATORS, SENSORS, Combine, Point, Scope
from coldloop.signals import ZERO_C_K
from coldloop.site import Site
from coldloop.web.live import Live

_COUNTERS = {
    "ticks": "Ticks made in this run.",
    "missed_ticks": "Ticks skipped because the loop was late.",
    "fallback_ticks": "Ticks in which the baseline stood in.",
    "dropped_records": "Ticks that the journal could not take.",
}
#: For each of Coldloop's own units: how a name ends, and the scale and offset to that unit.
_UNITS = {
    "K": ("_celsius", 1.0, -ZERO_C_K),
    "W": ("_watts", 1.0, 0.0),
    "kPa": ("_pascals", 1000.0, 0.0),
    "L/s": ("_litres_per_second", 1.0, 0.0),
    "1": ("_ratio", 1.0, 0.0),
    None: ("", 1.0, 0.0),
}
#: The sensors whose metric is not named after them.
_STEMS = {"branch_temperature": "peak", "branch_power": "load", "tower_temperature": "tower"}

Labels = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Snapshot(Collector):
    live: Live

    def collect(self) -> Iterable[Metric]:
        live = self.live
        yield _gauge("ticking", "1 while the daemon answers and ticks.", not live.problem)
        if live.status is not None:
            yield from _daemon(live.status)
        # Old readings would pass for new ones.
        if live.record is not None and not live.problem:
            yield from _control(live.record)
            yield from _sensors(live.record)
            yield from _setpoints(live.record)


def _gauge(
    name: str,
    meaning: str,
    values: ArrayLike,
    unit: str | None = None,
    labels: Labels | None = None,
) -> Metric:
    """One sample for each value that is known. Each label has a text for each value."""
    (suffix, scale, offset), labels = _UNITS[unit], labels or {}
    gauge = GaugeMetricFamily(f"coldloop_{name}{suffix}", meaning, labels=list(labels))
    numbers = (np.ravel(values).astype(float) * scale + offset).tolist()
    for number, *texts in zip(numbers, *labels.values(), strict=True):
        if not math.isnan(number):
            gauge.add_metric(texts, number)
    return gauge


def _tally(name: str, meaning: str, label: str, counts: Mapping[str, int]) -> Metric:
    return _gauge(name, meaning, list(counts.values()), labels={label: list(map(str, counts))})


def _each(name: str, meaning: str, label: str, texts: Iterable[str]) -> Metric:
    return _tally(name, meaning, label, dict.fromkeys(texts, 1))


def _daemon(status: dict[str, Any]) -> Iterator[Metric]:
    for name, meaning in _COUNTERS.items():
        yield CounterMetricFamily(f"coldloop_{name}", meaning, status[name])
    yield _gauge("since_tick_seconds", "Time since the last tick.", status["since_tick_s"])
    for share in ("p50", "p99"):
        yield _gauge(f"tick_{share}_seconds", "A tick's length.", status[f"tick_ms_{share}"] / 1000)
    yield _gauge("paused", "1 while an operator has paused control.", status["paused"])
    yield _gauge("in_control", "1 while commands reach the plant.", status["in_control"])
    yield _each("controller", "The controller in charge.", "name", [status["controller"]])
    yield _gauge("alarms", "How many alarms stand.", len(status["alarms"]))
    loud = [alarm for alarm in status["alarms"] if not alarm["shelved_until"]]
    yield _each(
        "alarm", "1 for each that stands, unless shelved.", "code", (a["code"] for a in loud)
    )
    unheeded = Counter(alarm["priority"] for alarm in loud if alarm["acknowledged"] is None)
    yield _tally("unacknowledged_alarms", "Alarms that nobody has answered.", "priority", unheeded)


def _control(record: TickRecord) -> Iterator[Metric]:
    rules, site = record.rules, record.rules.site
    cdus = {"cdu": site.cdus}
    yield _gauge("fallback", "1 while the baseline stands in.", record.fallback)
    stepped_in = (each.rule for each in record.interventions)
    yield _each("guard_rule", "1 for each rule that changed the command.", "rule", stepped_in)
    yield _gauge("tripped_cdus", "CDUs that have tripped.", site.any_by_cdu(record.tripped).sum())
    yield _each(
        "with_bms", "1 for why the BMS has the plant.", "reason", filter(None, [record.custody()])
    )
    yield _gauge("cdu_in_control", "1 while commands reach this CDU.", record.sent, labels=cdus)
    modes = cdus | {"mode": list(map(str, record.modes))}
    yield _gauge("cdu_mode", "1 for its mode.", np.ones(site.n_cdus), labels=modes)
    yield _gauge("overrides", "Setpoints that operators hold.", len(record.orders.overrides))
    for name, meaning, kelvin in (
        ("target", "objective.target_k.", rules.objective.target_k),
        ("ceiling", "objective.ceiling_k.", rules.objective.ceiling_k),
        ("chip_ceiling", "objective.chip_ceiling_k.", rules.objective.chip_ceiling_k or math.nan),
        ("trip", "limits.branch_trip_k.", rules.limits.branch_trip_k),
    ):
        yield _gauge(name, meaning, kelvin, "K")


def _sensors(record: TickRecord) -> Iterator[Metric]:
    """A branch's points are given by CDU, which bounds the number of series."""
    site, reading = record.rules.site, record.reading
    for point in SENSORS.values():
        values, meaning = getattr(reading, point.field), f"Measured: {point.label}."
        if point.scope is Scope.BRANCH:
            summed = point.combine is Combine.SUM
            values = site.sum_by_cdu(values) if summed else site.max_by_cdu(values)
            meaning = (
                f"Measured: {point.label}, {'summed over' if summed else 'highest of'} branches."
            )
        name, labels = _name(point, _STEMS.get(point.name, point.name), site)
        if point.name not in site.sensors:
            values, labels = (), dict.fromkeys(labels, ())
        yield _gauge(name, meaning, values, point.quantity.unit, labels)
    serving = site.per_branch(np.array(record.modes) != Mode.OUT)
    peak_k = np.fmax.reduce(reading.branch_temperature_k, where=serving, initial=math.nan)
    yield _gauge("peak", "The hottest branch in service.", peak_k, "K")
    yield _gauge(
        "load", "Of the branches in service.", reading.branch_power_w.sum(where=serving), "W"
    )
    yield _gauge("cooling_power", "Fans, pumps and chillers.", reading.cooling_power_w(site), "W")


def _setpoints(record: TickRecord) -> Iterator[Metric]:
    site = record.rules.site
    for stage, setpoints, meaning in (
        ("setpoint", record.command, "What Coldloop asks for. The plant gets it only in control."),
        ("in_force", record.in_force, "The setpoint that the plant holds, whoever set it."),
    ):
        for point in ACTUATORS.values():
            if point.name in site.actuators and point.scope is not Scope.BRANCH:
                name, labels = _name(point, f"{point.name}_{stage}", site)
                values = getattr(setpoints, point.field)
                yield _gauge(name, meaning, values, point.quantity.unit, labels)


def _name(point: Point, stem: str, site: Site) -> tuple[str, Labels]:
    if point.scope is Scope.SITE:
        return stem, {}
    if point.scope is Scope.UNIT:
        cdus, units = zip(*site.unit_names, strict=True)
        return f"unit_{stem}", {"cdu": cdus, "unit": units}
    return f"cdu_{stem.removeprefix('cdu_')}", {"cdu": site.cdus}

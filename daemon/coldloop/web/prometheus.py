"""`/metrics`. The names are a promise: docs/page.md lists them, and alert rules rely on them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from coldloop.control.record import TickRecord
from coldloop.signals import ZERO_C_K
from coldloop.web.daemon import Health

_COUNTERS = {
    "ticks": "Ticks made in this run.",
    "missed_ticks": "Ticks skipped because the loop was late.",
    "fallback_ticks": "Ticks in which the baseline stood in.",
    "dropped_records": "Ticks that the journal could not take.",
}


@dataclass(frozen=True)
class Snapshot(Collector):
    health: Health
    record: TickRecord | None

    def collect(self) -> Iterable[Metric]:
        yield _gauge("ticking", "1 while the daemon answers and ticks.", not self.health.problem)
        if self.health.status is not None:
            yield from _daemon(self.health.status)
        # Old readings would pass for new ones.
        if self.record is not None and not self.health.problem:
            yield from _plant(self.record)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    gauge = GaugeMetricFamily(f"coldloop_{name}", meaning)
    if not math.isnan(value):
        gauge.add_metric([], value)
    return gauge


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"coldloop_{name}", meaning, labels=[label])
    for key, value in values.items():
        if not math.isnan(value):
            gauge.add_metric([key], value)
    return gauge


def _daemon(status: dict[str, Any]) -> Iterator[Metric]:
    for name, meaning in _COUNTERS.items():
        yield CounterMetricFamily(f"coldloop_{name}", meaning, status[name])
    yield _gauge("since_tick_seconds", "Time since the last tick.", status["since_tick_s"])
    for share in ("p50", "p99"):
        took_ms = status[f"tick_ms_{share}"]
        yield _gauge(f"tick_{share}_seconds", "A tick's length.", took_ms / 1000)
    yield _gauge("paused", "1 while an operator has paused control.", status["paused"])
    yield _gauge("in_control", "1 while commands reach the plant.", status["in_control"])
    yield _gauges("controller", "The controller in charge.", "name", {status["controller"]: 1})
    codes = [alarm["code"] for alarm in status["alarms"]]
    yield _gauges("alarm", "1 for each alarm that stands.", "code", dict.fromkeys(codes, 1))
    yield _gauge("alarms", "How many alarms stand.", len(codes))


def _plant(record: TickRecord) -> Iterator[Metric]:
    rules, reading, command = record.rules, record.reading, record.command
    site = rules.site
    yield _gauge("fallback", "1 while the baseline stands in.", record.fallback)
    stepped_in = dict.fromkeys((each.rule for each in record.interventions), 1)
    yield _gauges("guard_rule", "1 for each rule that changed the command.", "rule", stepped_in)
    yield _gauge("tripped_cdus", "CDUs that have tripped.", site.any_by_cdu(record.tripped).sum())
    for name, meaning, kelvin in (
        ("peak", "The hottest branch.", np.fmax.reduce(reading.branch_temperature_k)),
        ("target", "objective.target_k.", rules.objective.target_k),
        ("ceiling", "objective.ceiling_k.", rules.objective.ceiling_k),
        ("trip", "limits.branch_trip_k.", rules.limits.branch_trip_k),
        ("wet_bulb", "The outdoor wet bulb.", reading.wet_bulb_k),
        ("tower", "The water that leaves the tower.", reading.tower_temperature_k),
    ):
        yield _gauge(f"{name}_celsius", meaning, kelvin - ZERO_C_K)
    yield _gauge("load_watts", "The sum of the branches' power.", reading.branch_power_w.sum())
    yield _gauge("fan_power_watts", "The tower's fans.", reading.fan_power_w)
    yield _gauge("pump_power_watts", "The pumps.", reading.pump_power_w)

    def by_cdu(name: str, meaning: str, values: Iterable[float]) -> Metric:
        return _gauges(f"cdu_{name}", meaning, "cdu", dict(zip(site.cdus, values, strict=True)))

    peak_k = site.max_by_cdu(reading.branch_temperature_k)
    yield by_cdu("peak_celsius", "Its hottest branch.", peak_k - ZERO_C_K)
    if "supply" in site.actuators:
        yield by_cdu("supply_setpoint_celsius", "As sent.", command.supply_k - ZERO_C_K)
    if "dp" in site.actuators:
        yield by_cdu("dp_setpoint_pascals", "As sent.", command.dp_kpa * 1000)
    if "tower" in site.actuators:
        yield _gauge("tower_setpoint_celsius", "As sent.", float(command.tower_k) - ZERO_C_K)

"""What must hold through a soak. None of it calls the guard, whose work it checks."""

import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.rig.hall import memory_mb
from coldloop import Floats, Limits, Setpoints
from coldloop.control.record import TickRecord
from coldloop.journal.reader import Reader

#: How much the last quarter's median may exceed the second's.
MOST_GROWTH = {"daemon MB": 5.0, "largest child MB": 10.0, "open files": 4.0, "children": 1.0}
_SAMPLES = 200
_ROUNDING = 1e-6


def outside_limits(record: TickRecord) -> list[str]:
    site, limits, sent = record.rules.site, record.rules.limits, record.command
    dt_s = record.time_s - record.before.time_s if record.before else record.rules.period_s
    by_cdu = site.any_by_cdu(record.tripped)
    rules: dict[str, tuple[Any, float, Any]] = {
        "supply_k": (limits.supply_k, limits.supply_slew_k_per_s, by_cdu),
        "dp_kpa": (limits.dp_kpa, limits.dp_slew_kpa_per_s, by_cdu),
        "tower_k": (limits.tower_k, limits.tower_slew_k_per_s, by_cdu.any()),
        "valves": (
            (limits.valve_floor * site.equal_shares, 1.0),
            limits.valve_slew_per_s,
            site.per_branch(by_cdu),
        ),
    }
    found = []
    for name, ((lowest, highest), slew, tripped) in rules.items():
        value, before = getattr(sent, name), getattr(record.previous, name)
        if not _within(value, lowest, highest):
            found.append(f"{name} is out of range")
        # A setpoint that the plant held outside the limits comes inside at once.
        free = tripped | (not _within(before, lowest, highest))
        if not (free | (np.abs(value - before) <= slew * dt_s + _ROUNDING)).all():
            found.append(f"{name} moved too fast")
    if not _within(site.sum_by_cdu(sent.valves), 1.0, 1.0):
        found.append("valve shares do not sum to 1")
    hot = site.any_by_cdu(record.reading.branch_temperature_k >= limits.branch_trip_k)
    if not _within(sent.supply_k[hot], limits.supply_k[0], limits.supply_k[0]):
        found.append("a hot CDU did not get full cooling")
    return found


def _within(value: Floats, lowest: Floats | float, highest: Floats | float) -> bool:
    return bool(((value >= lowest - _ROUNDING) & (value <= highest + _ROUNDING)).all())


def _digest(command: Setpoints) -> int:
    return zlib.crc32(np.concatenate(command.arrays(), axis=None).tobytes())


class Checks:
    """A sink for the loop. What it keeps does not grow, so that it cannot pass for a leak."""

    def __init__(self, ticks: int, limits: Limits) -> None:
        self.breaches: Counter[str] = Counter()
        #: How many ticks showed each alarm, plugin fault and rule of the guard.
        self.seen: Counter[str] = Counter()
        self.writes = 0
        self.last: TickRecord | None = None
        self._limits = limits
        self._sent = np.full(ticks, -1)
        self._every = max(ticks // _SAMPLES, 1)
        self._used: list[tuple[float, ...]] = []

    def __call__(self, record: TickRecord) -> None:
        self.last = record
        self.breaches.update(outside_limits(record))
        self._sent[record.tick] = _digest(record.command)
        self.seen.update({f"alarm {alarm.code}" for alarm in record.alarms})
        self.seen.update({f"guard {each.rule}" for each in record.interventions})
        if record.offer.fault:
            self.seen[f"plugin {record.offer.fault.kind}"] += 1
        if record.tick % self._every == 0:
            us = psutil.Process()
            children_mb = [memory_mb(child) for child in us.children()]
            largest_mb = max(children_mb, default=0.0)
            self._used.append((memory_mb(us), largest_mb, us.num_fds(), len(children_mb)))

    def written(self, topic: str, payload: bytes, _retained: bool) -> None:
        """Takes each setpoint that reaches the broker."""
        limits, name = self._limits, topic.split("/")[-2]
        bounds = {"supply_sp": limits.supply_k, "dp_sp": limits.dp_kpa, "sp": limits.tower_k}
        lowest, highest = bounds.get(name, (limits.valve_floor / 3 - 0.001, 1.0))
        self.writes += 1
        if not lowest <= float(payload) <= highest:
            self.breaches[f"a write to {topic} is out of range"] += 1

    def growth(self) -> dict[str, tuple[float, float]]:
        """The medians of the second quarter, by when all is warm, and of the last."""
        _, early, _, late = (np.median(q, axis=0) for q in np.array_split(np.array(self._used), 4))
        found = dict(zip(MOST_GROWTH, zip(early, late, strict=True), strict=True))
        for name, (before, after) in found.items():
            if after - before > MOST_GROWTH[name]:
                self.breaches[f"{name} grew from {before:.0f} to {after:.0f}"] += 1
        return found

    def journal(self, state_dir: Path) -> int:
        """Each tick must be there as it was sent, or in a reported gap. Returns those in gaps."""
        recorded, reported = np.full_like(self._sent, -1), np.zeros(len(self._sent), bool)
        with Reader(state_dir) as reader:
            for record in reader.ticks():
                recorded[record.tick] = _digest(record.command)
                if record.before is not None:
                    periods = (record.time_s - record.before.time_s) / record.rules.period_s
                    if round(periods) != 1 + record.missed:
                        self.breaches["time passed that no tick counts as missed"] += 1
            for gap in reader.events(["gap"], limit=len(recorded)):
                reported[gap.facts["first"] : gap.facts["last"] + 1] = True
        absent = recorded < 0
        self.breaches += Counter(
            {
                "a tick is missing from the journal, unreported": int(
                    (absent & ~reported & (self._sent >= 0)).sum()
                ),
                "the journal holds another command than was sent": int(
                    (~absent & (recorded != self._sent)).sum()
                ),
            }
        )
        return int((absent & reported).sum())

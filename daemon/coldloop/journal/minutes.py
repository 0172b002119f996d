"""Ticks summed up by the minute: what energy totals, savings and long trends are made from."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import zstandard

from coldloop.codes import Custody, Mode
from coldloop.control.record import Rules, TickRecord
from coldloop.explain.stages import asked
from coldloop.journal.packing import pack, unpack
from coldloop.journal.store import FIGURES
from coldloop.points import ACTUATORS, SENSORS, Scope
from coldloop.reasons import Because
from coldloop.site import Floats

MINUTE_S = 60.0
#: These change commands in a healthy hall, and would bury the guard's other rules.
ROUTINE = {Because.SLEW, Because.WEAR, Because.HEADROOM, Because.OBSERVED, Because.OVERRIDE}
_IS_PEAK = [name.endswith("peak_k") for name in FIGURES]
_SITE_SENSORS = [point.field for point in SENSORS.values() if point.scope is Scope.SITE]


@dataclass(frozen=True, slots=True, kw_only=True)
class Minute:
    """Consecutive ticks with the same rules, custody and block of the trial. Values are means,
    NaN where unknown, but for a peak, which is the highest."""

    rules: Rules
    time: float
    #: How long the ticks cover. Weigh by this: a row may hold one tick, or a quarter of an hour.
    seconds: float
    tick: int
    last_tick: int
    custody: Custody
    block: int | None
    bms_block: bool
    #: For the whole site.
    figures: dict[str, float]
    #: At full size: each mapped sensor and command by its field, `asked.FIELD`, `in_force.FIELD`,
    #: and `peak_k`, `peak_offset` (from `tick`), `sent` and `tripped` for each CDU.
    arrays: dict[str, Floats]


def of_tick(record: TickRecord) -> Minute:
    site, reading, command = record.rules.site, record.reading, record.command
    in_force, wanted, sent = record.in_force, asked(record), record.sent
    temperature_k, load_w = reading.branch_temperature_k, reading.branch_power_w
    serving: Any = slice(None)
    branches: Any = slice(None)
    if Mode.OUT in record.orders.modes:
        serving = np.array(record.orders.modes) != Mode.OUT
        branches = site.per_branch(serving)
        temperature_k, load_w = temperature_k[branches], load_w[branches]

    rules = {each.rule for each in record.interventions}
    figures = {name: getattr(reading, name) for name in _SITE_SENSORS} | {
        "peak_k": float(np.fmax.reduce(temperature_k, initial=np.nan)),
        "chip_peak_k": float(np.fmax.reduce(reading.chip_temperature_k[branches], initial=np.nan)),
        "mean_k": _mean(temperature_k),
        "it_power_w": float(load_w.sum()),
        "cdu_pump_power_w": float(reading.cdu_pump_power_w[serving].sum()),
        "cooling_power_w": reading.cooling_power_w(site),
        "sent": np.count_nonzero(sent) / site.n_cdus,
        "bms": not sent.any(),
        "tripped": bool(record.tripped.any()),
        "fallback": record.fallback,
        "overridden": bool(record.orders.overrides),
        "interventions": len(record.interventions),
        "guarded": bool(rules - ROUTINE),
    }
    if modelled := record.modelled:
        figures |= {each.name: getattr(modelled, each.name) for each in fields(modelled)}
    arrays = {
        p.field: getattr(reading, p.field) for p in SENSORS.values() if p.name in site.sensors
    }
    for point in ACTUATORS.values():
        if point.name not in site.actuators:
            continue
        name = point.field
        arrays |= {name: getattr(command, name), f"in_force.{name}": getattr(in_force, name)}
        if point.scope is not Scope.BRANCH:
            arrays[f"asked.{name}"] = getattr(wanted, name)
            among = serving if point.scope is Scope.CDU else ...
            figures[name] = _mean(getattr(command, name)[among])
            figures[f"in_force_{name}"] = _mean(getattr(in_force, name)[among])
    arrays["peak_k"] = site.max_by_cdu(reading.branch_temperature_k)
    arrays |= {"sent": sent, "tripped": site.any_by_cdu(record.tripped)}
    return Minute(
        rules=record.rules,
        time=record.time,
        seconds=record.rules.period_s,
        tick=record.tick,
        last_tick=record.tick,
        custody=Custody.COLDLOOP if sent.any() else record.custody(),
        block=record.orders.block,
        bms_block=record.orders.bms_block,
        figures=figures,
        arrays=arrays,
    )


def _mean(values: Floats) -> float:
    if math.isnan(whole := float(values.sum())):
        values = values[np.isfinite(values)]
        whole = float(values.sum())
    return whole / values.size if values.size else math.nan


class Tally:
    """Sums up parts, which are ticks or shorter minutes, from the first one on."""

    def __init__(self, first: Minute) -> None:
        self._first, self._last_tick, self._seconds = first, first.last_tick, 0.0
        self._shapes = {k: np.shape(v) for k, v in first.arrays.items() if k != "peak_offset"}
        size = len(FIGURES) + sum(map(math.prod, self._shapes.values()))
        self._total, self._weight = np.zeros(size), np.zeros(size)
        self._highest = np.full(len(FIGURES), np.nan)
        self._peak_k = np.full(self._shapes.get("peak_k", 0), np.nan)
        self._peak_offset = np.zeros_like(self._peak_k)
        self.add(first)

    def follows(self, part: Minute, width_s: float) -> bool:
        first = self._first
        return (
            part.rules is first.rules
            and part.tick == self._last_tick + 1
            and part.time // width_s == first.time // width_s
            and (part.custody, part.block) == (first.custody, first.block)
            and bool(part.arrays) == bool(first.arrays)
        )

    def add(self, part: Minute) -> None:
        figures = [part.figures.get(name, math.nan) for name in FIGURES]
        arrays = [part.arrays[name] for name in self._shapes]
        vector = np.concatenate([figures, *arrays], axis=None, dtype=float)
        known = np.isfinite(vector)
        np.add(self._total, vector * part.seconds, out=self._total, where=known)
        np.add(self._weight, part.seconds, out=self._weight, where=known)
        self._last_tick, self._seconds = part.last_tick, self._seconds + part.seconds
        np.fmax(self._highest, vector[: len(FIGURES)], out=self._highest)
        if self._shapes:
            self._peak_k = np.fmax(self._peak_k, part.arrays["peak_k"])
            offset = part.arrays.get("peak_offset", 0) + (part.tick - self._first.tick)
            np.copyto(self._peak_offset, offset, where=self._peak_k == part.arrays["peak_k"])

    def result(self) -> Minute:
        means = self._total / np.where(self._weight > 0, self._weight, np.nan)
        end = len(FIGURES)
        figures = np.where(_IS_PEAK, self._highest, means[:end]).tolist()
        arrays = {
            name: means[end : (end := end + math.prod(shape))].reshape(shape)
            for name, shape in self._shapes.items()
        }
        if arrays:
            arrays |= {"peak_k": self._peak_k, "peak_offset": self._peak_offset}
        return replace(
            self._first,
            seconds=self._seconds,
            last_tick=self._last_tick,
            figures=dict(zip(FIGURES, figures, strict=True)),
            arrays=arrays,
        )


def total(parts: Iterator[Minute]) -> Minute:
    """Of one or more with the same site, whatever else changed between them."""
    tally = Tally(next(parts))
    for part in parts:
        tally.add(part)
    return tally.result()


def summed(parts: Iterable[Minute], width_s: float = MINUTE_S) -> Iterator[Minute]:
    """One for each `width_s` of the clock, or more where the rules, custody or block change."""
    tally: Tally | None = None
    for part in parts:
        if tally is not None and tally.follows(part, width_s):
            tally.add(part)
            continue
        if tally is not None:
            yield tally.result()
        tally = Tally(part)
    if tally is not None:
        yield tally.result()


def pack_arrays(arrays: dict[str, Floats]) -> bytes | None:
    if not arrays:
        return None
    sizes = {name: values.size if values.ndim else 0 for name, values in arrays.items()}
    vector = np.concatenate(list(arrays.values()), axis=None, dtype="<f4")
    # By significance, so that the bytes that hardly vary lie together.
    return zstandard.compress(pack((sizes, vector.view(np.uint8).reshape(-1, 4).T.tobytes())), 1)


def unpack_arrays(data: bytes | None) -> dict[str, Floats]:
    if data is None:
        return {}
    sizes, planes = unpack(zstandard.decompress(data))
    vector = np.frombuffer(planes, np.uint8).reshape(4, -1).T.copy().view("<f4").astype(float)
    end = 0
    return {
        name: vector[end : (end := end + (size or 1))].reshape(size or ())
        for name, size in sizes.items()
    }

"""Gathers the facts of one tick, or of a span of them, in memory that does not grow with it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from coldloop.claims.facts import Facts, Series, numbers_in, series_of
from coldloop.claims.lexicon import CONTROLLERS, DIMENSIONS, MARKS
from coldloop.claims.places import names_of
from coldloop.claims.sentences import read
from coldloop.control.record import BASELINE, TickRecord
from coldloop.control.sensing import smooth
from coldloop.errors import InputError
from coldloop.signals import Measurements, Setpoints
from coldloop.site import ACTUATORS, Bools, Floats

_QUANTITIES = [name for name in DIMENSIONS if name not in MARKS]
_BATCH_VALUES = 2**13
_MOST_NOTICES = 8


class Summary:
    """For a span, "before" is its first tick and "now" its last."""

    def __init__(self, records: Iterable[TickRecord]) -> None:
        ticks = iter(records)
        first = next(ticks, None)
        if first is None:
            raise InputError("There is no tick to explain. Give a time that the journal covers.")
        self.first = self.last = first
        self.site = site = first.rules.site
        self.ticks = 0
        #: How many ticks had each event, each acting controller, and each of the guard's rules.
        self.counts: Counter[str] = Counter()
        self.actors: Counter[str] = Counter()
        self.rules: Counter[str] = Counter()
        #: The first text of each alarm and fault.
        self.notices: dict[str, str] = {}
        self.tripped: Bools = np.zeros(site.n_branches, dtype=bool)
        self.blind: Bools = np.zeros(site.n_branches, dtype=bool)
        self.guarded: Bools = np.zeros(site.n_cdus, dtype=bool)
        self._over_time: dict[str, dict[str, Floats]] = {name: {} for name in _QUANTITIES}
        batch = [first]
        for record in ticks:
            if record.rules is not first.rules and record.rules != first.rules:
                raise InputError(
                    f"The site, limits or objective changed at tick {record.tick}. "
                    "Explain the ticks before it and after it apart."
                )
            if len(batch) * site.n_branches >= _BATCH_VALUES:
                self._add(batch)
                batch = []
            batch.append(record)
        self._add(batch)

    @property
    def duration_s(self) -> float:
        return self.last.time - self.first.time + self.last.rules.period_s

    @property
    def reason(self) -> str:
        """Why whoever acted in a single tick did so, if they said and it passed the check."""
        last, offer = self.last, self.last.offer
        if self.ticks > 1:
            return ""
        if last.controller == BASELINE or offer.proposal is None:
            return last.baseline_reason
        return "" if offer.doubts else offer.proposal.rationale

    def series(self, quantity: str) -> Series:
        last = self.last
        if self.ticks == 1:
            roles = {"now": last.command, "before": last.previous, "asked": _asked(last)}
            series = series_of(quantity, last.reading, roles)
            if quantity == "branch" and last.before is not None:
                series["rate"] = _trend(last)
            return series
        series = series_of(quantity, last.reading, {"now": last.command})
        for role, values in series_of(
            quantity, self.first.reading, {"now": self.first.previous}
        ).items():
            series["before" if role == "now" else "measured_before"] = values
        over_time = dict(self._over_time.get(quantity, {}))
        if over_time:
            with np.errstate(invalid="ignore"):
                over_time["mean"] = over_time.pop("sum") / over_time.pop("known")
        return series | over_time

    def facts(self) -> Facts:
        series = {quantity: self.series(quantity) for quantity in DIMENSIONS}
        cited = list(self._cited())
        return Facts(
            names=names_of(self.site),
            limits=self.last.rules.limits,
            objective=self.last.rules.objective,
            series=series.__getitem__,
            happened=self._happened,
            cited=lambda: iter(cited),
            complete=True,
            words=frozenset(" ".join(self.notices.values()).lower().replace(".", " ").split()),
            times=(self.first.time, self.last.time),
        )

    def _add(self, batch: list[TickRecord]) -> None:
        for record in batch:
            self._count(record)
        self.last, self.ticks = batch[-1], self.ticks + len(batch)
        readings, commands = [r.reading for r in batch], [r.command for r in batch]
        measured = Measurements(**_stacked(Measurements, readings))
        sent = Setpoints(**_stacked(Setpoints, commands))
        self.blind |= np.isnan(measured.branch_temperature_k).any(axis=0)
        for quantity, gathered in self._over_time.items():
            values = series_of(quantity, measured, {"now": sent})["now"]
            parts = [
                ("low", np.fmin, values),
                ("high", np.fmax, values),
                ("sum", np.add, np.nan_to_num(values)),
                ("known", np.add, np.isfinite(values).astype(float)),
            ]
            if quantity in ("branch", "load"):
                pool = np.fmax.reduce(values, 1) if quantity == "branch" else np.nansum(values, 1)
                parts += [("low_pool", np.fmin, pool), ("high_pool", np.fmax, pool)]
            for role, fold, each in parts:
                part = fold.reduce(each, axis=0)
                gathered[role] = np.asarray(
                    fold(gathered[role], part) if role in gathered else part
                )

    def _count(self, record: TickRecord) -> None:
        offer = record.offer
        events = {
            "trip": record.tripped.any(),
            "guard": record.interventions,
            "fallback": record.fallback,
            "pause": record.paused,
            "hand_back": record.hand_back,
            "alarm": record.alarms,
            "leak": record.reading.leak == 1 or record.hand_back == "leak",
            "fault": offer.fault,
            "missed": record.missed,
            "swap": offer.controller != self.first.offer.controller,
            "unsent": not record.reading.in_control,
        }
        self.counts.update(name for name, happened in events.items() if happened)
        self.actors[record.controller] += 1
        self.rules.update({each.rule for each in record.interventions})
        self.tripped |= record.tripped
        for each in record.interventions:
            cdus = self.site.cdu_of_branch[each.where] if each.actuator == "valve" else each.where
            self.guarded[slice(None) if each.actuator == "tower" else cdus] = True
        if len(self.notices) < _MOST_NOTICES:
            for alarm in record.alarms[:_MOST_NOTICES]:
                self.notices.setdefault(alarm.code, alarm.text)
            if offer.fault:
                self.notices.setdefault(offer.fault.kind, f"{offer.controller}: {offer.fault.text}")

    def _happened(self, event: str) -> Bools:
        flags = {"trip": self.tripped, "blind": self.blind, "guard": self.guarded}
        if event in flags:
            return flags[event]
        if event in CONTROLLERS:
            named = {*self.actors, self.first.offer.controller, self.last.offer.controller}
            named |= {shadow.offer.controller for shadow in self.last.shadows}
            advised = "hybrid" in named and event in ("ppo", "llm")
            return np.asarray(advised or any(event in name.lower() for name in named))
        if event == "alarm" and self.notices and set(self.notices) <= {"trip", "sensor"}:
            local = self.site.any_by_cdu(self.tripped | self.blind)
            return local if local.any() else np.asarray(True)
        if event == "full_cooling":
            supply_k = self.series("supply")
            coldest = supply_k.get("low", supply_k["now"]) <= self.last.rules.limits.supply_k[0]
            return coldest | self.site.any_by_cdu(self.tripped | self.blind)
        if event == "operator":
            return np.asarray(bool(self.counts["pause"] or self.counts["swap"]))
        if event == "failure":
            return np.asarray(
                bool(self.counts["fault"] or self.counts["fallback"] or self.blind.any())
            )
        return np.asarray(self.counts[event] > 0)

    def _cited(self) -> Iterator[tuple[str, Floats]]:
        first, last = self.first, self.last
        tallies = np.array([*self.counts.values(), *self.actors.values(), *self.rules.values()])
        tallies = np.concatenate([tallies, self.ticks - tallies, [self.ticks]]).astype(float)
        yield "count", np.array([first.tick, last.tick, last.missed, *tallies], dtype=float)
        yield "s", np.array([last.rules.period_s, last.offer.age_s, last.offer.latency_s or 0.0])
        if self.ticks > 1:
            yield "s", np.array([last.time - first.time, *(tallies * last.rules.period_s)])
            yield "share of ticks", tallies / self.ticks
            for quantity in ("load", "fan", "pump", "cooling"):
                yield "J", np.asarray(np.nansum(self.series(quantity)["mean"]) * self.duration_s)
        elif last.offer.proposal is not None and not last.offer.doubts:
            yield from numbers_in(last.offer.proposal.details)
        for sentence in read("\n".join([*self.notices.values(), self.reason]), names_of(self.site)):
            for number in (t.value for t in sentence.tokens if t.kind == "number"):
                if number.unit is None or number.unit.dimension not in DIMENSIONS.values():
                    unit = number.unit
                    dimension, scale = (unit.dimension, unit.scale) if unit else ("count", 1.0)
                    yield dimension, np.asarray(number.value * scale)


def _stacked(kind: type, items: list[Any]) -> dict[str, Any]:
    return {f.name: np.array([getattr(item, f.name) for item in items]) for f in fields(kind)}


def _asked(record: TickRecord) -> Setpoints:
    """What the guard was asked for: what it sent, with its changes undone."""
    asked = {field: np.array(getattr(record.command, field)) for field in ACTUATORS.values()}
    for each in record.interventions:
        asked[ACTUATORS[each.actuator]].flat[each.where] = each.asked
    return Setpoints(**asked | {"valves": record.rules.site.shares(asked["valves"])})


def _trend(record: TickRecord) -> Floats:
    assert record.before is not None
    dt_s = record.time_s - record.before.time_s
    return smooth(record.before.smoothed_k, record.reading.branch_temperature_k, dt_s)[1]

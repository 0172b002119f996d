"""Feeds a journal's readings through the pure step again, and compares the commands.

The plant does not respond: this shows what would have been sent for the same readings, not what
would then have happened. `coldloop evaluate` answers that.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from coldloop.clock import VirtualClock
from coldloop.config.settings import Settings
from coldloop.config.table import parse_table
from coldloop.control.guard import guard
from coldloop.control.proposals import complete
from coldloop.control.record import BASELINE, Rules, State, TickRecord
from coldloop.control.step import Sensed, state_after, step
from coldloop.errors import InputError
from coldloop.explain import Units, asked
from coldloop.host.hosted import HostedController
from coldloop.journal.reader import Reader
from coldloop.journal.rerun import sense_again
from coldloop.points import ACTUATORS

_LOAD_S = 60.0
#: Format 1 kept what the baseline asked for only where the guard changed it by more than 1e-4.
_FORMAT_1_SLACK = 2e-4


@dataclass
class Comparison:
    ticks: int = 0
    different_ticks: int = 0
    first_different_tick: int | None = None
    fallback_ticks: int = 0
    #: Ticks of format 1, for which only the guard was run again.
    guard_only_ticks: int = 0
    #: For each actuator, over all its CDUs or branches.
    largest_difference: dict[str, float] = field(default_factory=dict)
    mean_difference: dict[str, float] = field(default_factory=dict)
    #: How many ticks each of the guard's rules acted in: as recorded, and as replayed.
    interventions: dict[str, list[int]] = field(default_factory=dict)

    def add(self, recorded: TickRecord, replayed: TickRecord, slack: float) -> None:
        self.ticks += 1
        self.fallback_ticks += replayed.fallback
        different = False
        for point in ACTUATORS.values():
            if point.name in recorded.rules.site.actuators:
                name = point.field
                change = getattr(replayed.command, name) - getattr(recorded.command, name)
                change = np.where(np.abs(change) <= slack, 0.0, change)
                largest, mean = float(np.abs(change).max()), self.mean_difference.get(name, 0.0)
                self.largest_difference[name] = max(self.largest_difference.get(name, 0.0), largest)
                self.mean_difference[name] = mean + (float(change.mean()) - mean) / self.ticks
                different |= largest > 0
        self.different_ticks += different
        if different and self.first_different_tick is None:
            self.first_different_tick = recorded.tick
        for side, record in enumerate((recorded, replayed)):
            for rule in {each.rule for each in record.interventions}:
                self.interventions.setdefault(rule, [0, 0])[side] += 1


async def replay(
    reader: Reader,
    first: int = 0,
    last: int | None = None,
    changes: Mapping[str, Mapping[str, Any]] | None = None,
    other: tuple[str, Settings] | None = None,
) -> Comparison:
    """`changes` holds new values for `limits`, `objective` or `tuning`. `other` is a controller
    to ask in place of the recorded proposals, and the settings that hold its options."""
    changes, comparison = changes or {}, Comparison()
    needs_baseline = other is not None or bool(changes.keys() - {"limits"})
    earlier: TickRecord | None = None
    state: State | None = None
    hosted: HostedController | None = None
    async with contextlib.AsyncExitStack() as stack:
        for block in reader.blocks(first, last):
            guard_alone = block.format == 1 and not needs_baseline
            for number, record in enumerate(block.records):
                if earlier is None or record.rules is not earlier.rules:
                    rules = _changed(record.rules, changes)
                afresh = earlier is None or not _follows(record, earlier, starts_block=not number)
                if afresh and other is not None:
                    await stack.aclose()
                    hosted = await _hosted(*other, rules, stack)
                if afresh or not (number or changes or other):
                    state = record.before
                earlier = record
                if record.tick < first:
                    state = state_after(replace(record, before=state))
                    continue
                sensed = sense_again(record, state, rules)
                if guard_alone:
                    replayed = _guarded_again(record, sensed)
                    comparison.guard_only_ticks += 1
                else:
                    offer = await hosted.ask(sensed.observation) if hosted else record.offer
                    replayed = step(sensed, offer, time=record.time, orders=record.orders)
                comparison.add(record, replayed, _FORMAT_1_SLACK if guard_alone else 0.0)
                state = state_after(replayed)
    return comparison


def _follows(record: TickRecord, earlier: TickRecord, *, starts_block: bool) -> bool:
    return record.tick == earlier.tick + 1 and not (starts_block and record.before is None)


def _guarded_again(record: TickRecord, sensed: Sensed) -> TickRecord:
    """Format 1 was written under another baseline, and with nothing between a controller and the
    guard. So what was then asked goes straight to today's guard."""
    rules, reading, before = sensed.rules, sensed.reading, sensed.before
    proposal = None if record.controller == BASELINE else record.offer.proposal
    previous = sensed.observation.command if before else record.previous
    verdict = guard(
        rules.site,
        rules.limits,
        complete(proposal, asked(record), rules.site),
        previous=previous,
        tripped=before.tripped if before else np.zeros_like(record.tripped),
        branch_temperature_k=reading.branch_temperature_k,
        branch_power_w=reading.branch_power_w,
        dew_point_k=state_after(replace(record, before=before)).dew_point_k,
        dt_s=rules.period_s,
    )
    return replace(
        record,
        # Each command moved on from the last, even from one that was not sent.
        reading=replace(reading, in_control=True, has_bms=False),
        before=before,
        command=verdict.command,
        tripped=verdict.tripped,
        interventions=verdict.interventions,
    )


def _changed(rules: Rules, changes: Mapping[str, Mapping[str, Any]]) -> Rules:
    tables: dict[str, Any] = {}
    for name, values in changes.items():
        table = getattr(rules, name)
        tables[name] = parse_table(type(table), table.model_dump() | dict(values), name)
    return replace(rules, **tables)


async def _hosted(
    name: str, settings: Settings, rules: Rules, stack: contextlib.AsyncExitStack
) -> HostedController:
    """The controller sees the journal's site and period, whatever the config says."""
    clock = VirtualClock(latency_s=0.0)
    hosted = HostedController(name, settings, clock, lambda *_: None, rules=rules)
    stack.push_async_callback(hosted.close)
    await hosted.prepare(0.0, _LOAD_S)
    if trouble := hosted.trouble():
        raise InputError(trouble)
    return hosted


def changes_in(settings: Settings, overrides: Sequence[str] | None) -> dict[str, dict[str, Any]]:
    """The rules that a config sets; or, given `--set` arguments, only those that they set."""
    keys = None if overrides is None else {text.partition("=")[0].strip() for text in overrides}
    places = {"limits": "limits", "objective": "objective", "tuning": "controllers.baseline"}
    changes = {}
    for name, place in places.items():
        values = getattr(settings.rules, name).model_dump(exclude_unset=True)
        changes[name] = {k: v for k, v in values.items() if keys is None or f"{place}.{k}" in keys}
    return {name: values for name, values in changes.items() if values}


def describe(found: Comparison, units: Units) -> str:
    outcome = "every command is identical."
    if found.different_ticks:
        outcome = (
            f"{found.different_ticks:,} commands differ, first at tick "
            f"{found.first_different_tick}. The baseline stood in for {found.fallback_ticks:,}."
        )
    lines = [f"Replayed {found.ticks:,} ticks: {outcome}"]
    if found.guard_only_ticks:
        lines.append(
            f"{found.guard_only_ticks:,} are of format 1, whose baseline was not today's. What was "
            "then asked was passed through today's guard, and nothing else was run again."
        )
    if not found.different_ticks:
        return "\n".join(lines)
    lines.append(f"\n{'Setpoint':<22}{'Mean change':>12}{'Largest':>12}")
    for point in ACTUATORS.values():
        if point.field in found.largest_difference:
            own = point.quantity.unit
            mean = units.scale(own) * found.mean_difference[point.field]
            largest = units.scale(own) * found.largest_difference[point.field]
            lines.append(
                f"{f'{point.label}, {units.symbol(own)}':<22}{mean:>+12.3f}{largest:>12.3f}"
            )
    if found.interventions:
        lines.append(f"\n{'Rule':<22}{'Ticks then':>12}{'Now':>12}")
        lines += [f"{r:<22}{then:>12,}{now:>12,}" for r, (then, now) in found.interventions.items()]
    return "\n".join(lines)

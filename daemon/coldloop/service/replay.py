"""Feeds a journal's readings through the pure step again, and compares the commands.

The plant does not respond: this shows what would have been sent for the same readings, not what
would then have happened. `coldloop evaluate` answers that.
"""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from coldloop.clock import VirtualClock
from coldloop.config.settings import Settings
from coldloop.config.table import parse_table
from coldloop.control.record import Rules, State, TickRecord
from coldloop.control.step import observe, state_after, step
from coldloop.errors import InputError
from coldloop.host.team import Team
from coldloop.site import ACTUATORS

_LOAD_S = 60.0


@dataclass
class Comparison:
    ticks: int = 0
    different_ticks: int = 0
    first_different_tick: int | None = None
    fallback_ticks: int = 0
    #: For each actuator, over all its CDUs or branches.
    largest_difference: dict[str, float] = field(default_factory=dict)
    mean_difference: dict[str, float] = field(default_factory=dict)
    #: How many ticks each of the guard's rules acted in: as recorded, and as replayed.
    interventions: dict[str, list[int]] = field(default_factory=dict)

    def add(self, recorded: TickRecord, replayed: TickRecord) -> None:
        self.ticks += 1
        self.fallback_ticks += replayed.fallback
        different = False
        for actuator, name in ACTUATORS.items():
            if actuator in recorded.rules.site.actuators:
                change = getattr(replayed.command, name) - getattr(recorded.command, name)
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
    records: Iterable[TickRecord],
    changes: Mapping[str, Mapping[str, Any]] | None = None,
    other: tuple[str, Settings] | None = None,
) -> Comparison:
    """`changes` holds new values for `limits`, `objective` or `tuning`. `other` is a controller
    to ask in place of the recorded proposals, and the settings that hold its options."""
    comparison = Comparison()
    last: TickRecord | None = None
    state: State | None = None
    team: Team | None = None
    async with contextlib.AsyncExitStack() as stack:
        for record in records:
            if last is None or record.rules is not last.rules:
                rules = _changed(record.rules, changes or {})
            if last is None or record.before is None or record.tick != last.tick + 1:
                state = record.before
                if other is not None:
                    await stack.aclose()
                    team = await _seat(*other, rules, stack)
            sensed = observe(record.reading, state, rules, record.tick, record.time_s)
            offer = record.offer if team is None else await team.ask(sensed.observation)
            replayed = step(sensed, offer, time=record.time, paused=record.paused)
            comparison.add(record, replayed)
            last, state = record, state_after(replayed)
    return comparison


def _changed(rules: Rules, changes: Mapping[str, Mapping[str, Any]]) -> Rules:
    tables: dict[str, Any] = {}
    for name, values in changes.items():
        table = getattr(rules, name)
        tables[name] = parse_table(type(table), table.model_dump() | dict(values), name)
    return replace(rules, **tables)


async def _seat(
    name: str, settings: Settings, rules: Rules, stack: contextlib.AsyncExitStack
) -> Team:
    """The controller sees the journal's site and period, whatever the config says."""
    team = Team(name, settings, VirtualClock(latency_s=0.0), lambda *_: None, rules=rules)
    stack.push_async_callback(team.close)
    await team.prepare(0.0, _LOAD_S)
    if trouble := team.trouble():
        raise InputError(trouble)
    return team


def changes_in(settings: Settings, overrides: Sequence[str] | None) -> dict[str, dict[str, Any]]:
    """The rules that a config sets; or, given `--set` arguments, only those that they set."""
    keys = None if overrides is None else {text.partition("=")[0].strip() for text in overrides}
    places = {"limits": "limits", "objective": "objective", "tuning": "controllers.baseline"}
    changes = {}
    for name, place in places.items():
        values = getattr(settings.rules, name).model_dump(exclude_unset=True)
        changes[name] = {k: v for k, v in values.items() if keys is None or f"{place}.{k}" in keys}
    return {name: values for name, values in changes.items() if values}


def describe(found: Comparison) -> str:
    if not found.different_ticks:
        return f"Replayed {found.ticks:,} ticks: every command is identical."
    lines = [
        f"Replayed {found.ticks:,} ticks: {found.different_ticks:,} commands differ, first at "
        f"tick {found.first_different_tick}. The baseline stood in for {found.fallback_ticks:,}.",
        f"\n{'Setpoint':<14}{'Mean change':>12}{'Largest':>12}",
        *(
            f"{name:<14}{found.mean_difference[name]:>+12.3f}{largest:>12.3f}"
            for name, largest in found.largest_difference.items()
        ),
    ]
    if found.interventions:
        lines.append(f"\n{'Guard rule':<14}{'Ticks then':>12}{'Now':>12}")
        lines += [f"{r:<14}{then:>12,}{now:>12,}" for r, (then, now) in found.interventions.items()]
    return "\n".join(lines)

"""Whose proposal counts: one controller's health, as a state machine with no I/O.

A fault leaves the last valid proposal in force until it expires. A dead worker, or three faults
in a row, is a failure: the worker is restarted after a back-off, and its answers count again only
after a healthy spell. Too many failures lock it out.
"""

import math
from dataclasses import dataclass, replace
from typing import Protocol

from coldloop.codes import FAULTS, Effect, FaultKind, Health
from coldloop.control.record import Fault, Offer

STRIKES = 3
LONGEST_BACKOFF_S = 60.0
#: How often a controller is loaded again, while something that it needs for that is away.
LOAD_AGAIN_S = 10.0
_ROUNDING_S = 1e-6


class Patience(Protocol):
    @property
    def healthy_s(self) -> float: ...
    @property
    def max_trips(self) -> int: ...
    @property
    def trip_window_s(self) -> float: ...


@dataclass(frozen=True, slots=True)
class HealthState:
    #: The last valid answer that counted, and the time of the observation that it answered.
    held: Offer | None = None
    held_s: float = -math.inf
    fault: Fault | None = None
    strikes: int = 0
    failures_s: tuple[float, ...] = ()
    restart_s: float = -math.inf
    #: After a failure, answers count from this time on. It is infinite until the spell begins.
    trusted_s: float = -math.inf
    locked_out: bool = False


LOCKED_OUT_BEFORE = HealthState(
    fault=Fault(FaultKind.EXITED, "was locked out before the restart"),
    trusted_s=math.inf,
    locked_out=True,
)


def answered(state: HealthState, answer: Offer, asked_s: float, patience: Patience) -> HealthState:
    """After a valid answer to the observation of `asked_s`."""
    trusted_s = min(state.trusted_s, asked_s + patience.healthy_s)
    if asked_s + _ROUNDING_S < trusted_s:
        return replace(state, strikes=0, trusted_s=trusted_s)
    return HealthState(answer, asked_s, failures_s=state.failures_s)


def faulted(state: HealthState, fault: Fault, now_s: float, patience: Patience) -> HealthState:
    recovering = state.trusted_s > -math.inf
    state = replace(state, fault=fault, trusted_s=math.inf if recovering else -math.inf)
    effect = FAULTS[FaultKind(fault.kind)]
    if effect is Effect.NONE:
        return state
    if effect is Effect.STRIKE and state.strikes + 1 < STRIKES:
        return replace(state, strikes=state.strikes + 1)
    failures_s = (*(s for s in state.failures_s if now_s - s < patience.trip_window_s), now_s)
    return replace(
        state,
        strikes=0,
        failures_s=failures_s,
        restart_s=now_s + min(2.0 ** min(len(failures_s) - 1, 16), LONGEST_BACKOFF_S),
        trusted_s=math.inf,
        locked_out=len(failures_s) >= patience.max_trips,
    )


def postponed(state: HealthState, now_s: float) -> HealthState:
    """After a load that could not be done yet. That is no failure, so it locks nothing out."""
    return replace(state, restart_s=now_s + LOAD_AGAIN_S)


def unlocked(state: HealthState) -> HealthState:
    if not state.locked_out:
        return state
    return replace(state, locked_out=False, failures_s=(), restart_s=-math.inf)


def offer(
    state: HealthState, idle: Offer, now_s: float, max_age_s: float, latency_s: float | None
) -> Offer:
    """What the controller offers now. `idle` names it, for when no proposal of its counts."""
    age_s = now_s - state.held_s
    held = state.held if age_s <= max_age_s + _ROUNDING_S else None
    if state.locked_out:
        health = Health.LOCKED_OUT
    elif math.isfinite(state.trusted_s):
        health = Health.RECOVERING
    elif state.fault is not None:
        health = Health.FAILING
    elif held is None:
        health = Health.STARTING
    else:
        health = Health.ABSTAINED if held.proposal is None else Health.ACTIVE
    return replace(
        held or idle,
        age_s=age_s if held else 0.0,
        standing=health,
        fault=state.fault,
        latency_s=latency_s,
    )

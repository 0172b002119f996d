"""Whose proposal counts: one controller's standing, as a state machine with no I/O.

A fault leaves the last valid proposal in force until it expires. A dead worker, or three faults
in a row, is a trip: the worker is restarted after a back-off, and its answers count again only
after a healthy spell. Too many trips lock it out.
"""

import math
from dataclasses import dataclass, replace
from typing import Protocol

from coldloop.control.record import Fault, Offer

STRIKES = 3
LONGEST_BACKOFF_S = 60.0
_FATAL = frozenset({"hung", "crashed", "exited", "flood", "memory", "load"})
_ROUNDING_S = 1e-6


class Patience(Protocol):
    @property
    def healthy_s(self) -> float: ...
    @property
    def max_trips(self) -> int: ...
    @property
    def trip_window_s(self) -> float: ...


@dataclass(frozen=True, slots=True)
class Standing:
    #: The last valid answer that counted, and the time of the observation that it answered.
    held: Offer | None = None
    held_s: float = -math.inf
    fault: Fault | None = None
    strikes: int = 0
    trips_s: tuple[float, ...] = ()
    restart_s: float = -math.inf
    #: After a trip, answers count from this time on. It is infinite until the spell begins.
    trusted_s: float = -math.inf
    locked_out: bool = False


def answered(standing: Standing, answer: Offer, asked_s: float, patience: Patience) -> Standing:
    """After a valid answer to the observation of `asked_s`."""
    trusted_s = min(standing.trusted_s, asked_s + patience.healthy_s)
    if asked_s + _ROUNDING_S < trusted_s:
        return replace(standing, strikes=0, trusted_s=trusted_s)
    return Standing(answer, asked_s, trips_s=standing.trips_s)


def faulted(standing: Standing, fault: Fault, now_s: float, patience: Patience) -> Standing:
    on_trial = standing.trusted_s > -math.inf
    standing = replace(standing, fault=fault, trusted_s=math.inf if on_trial else -math.inf)
    if fault.kind == "unavailable":
        return standing
    if fault.kind not in _FATAL and standing.strikes + 1 < STRIKES:
        return replace(standing, strikes=standing.strikes + 1)
    trips_s = (*(s for s in standing.trips_s if now_s - s < patience.trip_window_s), now_s)
    return replace(
        standing,
        strikes=0,
        trips_s=trips_s,
        restart_s=now_s + min(2.0 ** min(len(trips_s) - 1, 16), LONGEST_BACKOFF_S),
        trusted_s=math.inf,
        locked_out=len(trips_s) >= patience.max_trips,
    )


def offer(
    standing: Standing, idle: Offer, now_s: float, max_age_s: float, latency_s: float | None
) -> Offer:
    """Where the controller stands now. `idle` names it, for when no proposal of its counts."""
    age_s = now_s - standing.held_s
    held = standing.held if age_s <= max_age_s + _ROUNDING_S else None
    if standing.locked_out:
        word = "locked_out"
    elif math.isfinite(standing.trusted_s):
        word = "recovering"
    elif standing.fault is not None:
        word = "failing"
    elif held is None:
        word = "starting"
    else:
        word = "abstained" if held.proposal is None else "active"
    return replace(
        held or idle,
        age_s=age_s if held else 0.0,
        standing=word,
        fault=standing.fault,
        latency_s=latency_s,
    )

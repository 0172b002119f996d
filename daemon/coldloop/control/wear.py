"""Spares the plant from a temperature setpoint that hunts. Cooling is never held back.

Each setpoint's recent moves up and down are summed, fading over twenty minutes. Once it has come
down far enough, it may go back up only as fast as `limits.travel_k_per_h` allows.
"""

import math
from dataclasses import replace

import numpy as np

from coldloop.control.record import Rules, State, TickRecord
from coldloop.reasons import Because
from coldloop.signals import Setpoints
from coldloop.site import Floats, clip

_FADE_S = 1200.0
#: No more of one move counts, or a wild setpoint from a plant would take days to fade.
_LONGEST_K = 20.0
#: The guard's own moves are no controller's hunting.
_EXCUSED = (Because.TRIP, Because.BLIND, Because.OVERRIDE)


def travelled(record: TickRecord, moved_to: Setpoints) -> Floats:
    """Up and down, for each CDU's supply and then for the facility water."""
    move_k = _temperatures(moved_to) - _temperatures(record.previous)
    for each in record.interventions:
        if each.rule in _EXCUSED and each.actuator in ("supply", "tower"):
            move_k[each.where if each.actuator == "supply" else -1] = 0.0
    travel_k: Floats = clip(np.array([move_k, -move_k]), 0.0, _LONGEST_K)
    if (before := record.before) is not None and before.travel_k is not None:
        travel_k += before.travel_k * math.exp((before.time_s - record.time_s) / _FADE_S)
    return travel_k


def spared(rules: Rules, asked: Setpoints, held: Setpoints, state: State | None) -> Setpoints:
    if state is None or state.travel_k is None:
        return asked
    up_k, down_k = state.travel_k
    # An hour of hunting goes up by three times this and once more, and comes down as far, or a
    # little further.
    allowance_k = rules.limits.travel_k_per_h / 10
    hunting = down_k > 0.6 * allowance_k
    if not np.count_nonzero(hunting):
        return asked
    spare_k = np.maximum(allowance_k - up_k * math.exp(-rules.period_s / _FADE_S), 0.0)
    warmest_k = _temperatures(held) + np.where(hunting, spare_k, np.inf)
    spared_k = np.minimum(_temperatures(asked), warmest_k)
    return replace(asked, supply_k=spared_k[:-1], tower_k=spared_k[-1, ...])


def _temperatures(setpoints: Setpoints) -> Floats:
    return np.concatenate((setpoints.supply_k, setpoints.tower_k), axis=None)

"""What is Coldloop's to move in this tick, and what is the BMS's or an operator's."""

import math
from functools import lru_cache

import numpy as np

from coldloop.codes import Custody, Mode
from coldloop.control.record import Rules
from coldloop.orders import Orders
from coldloop.points import ACTUATORS
from coldloop.signals import Reading, Setpoints
from coldloop.site import Bools, Site

_BY_MODE = {Mode.CONTROL: Custody.COLDLOOP, Mode.OBSERVE: Custody.OBSERVE, Mode.OUT: Custody.OUT}


def hand_back(rules: Rules, reading: Reading, orders: Orders, blind_s: float) -> Custody:
    """Why the whole site is the BMS's. An interlock that cannot be read is never taken for safe."""
    sensors = rules.site.sensors
    leak = reading.leak if "leak" in sensors else 0.0
    enable = reading.enable if "enable" in sensors else 1.0
    if leak > 0:
        return Custody.LEAK
    if enable < 1:
        return Custody.DISABLED
    if math.isnan(leak + enable):
        return Custody.INTERLOCK_UNKNOWN
    if orders.paused:
        return Custody.PAUSED
    if reading.has_bms and blind_s > rules.limits.blind_s:
        return Custody.BLIND
    return Custody.TRIAL if reading.has_bms and orders.bms_block else Custody.COLDLOOP


def left(site: Site, reading: Reading, modes: tuple[Mode, ...]) -> tuple[Custody, ...]:
    """Why each CDU is the BMS's, by its mode or its own interlocks. Empty where none is."""
    by_mode = _left_by_mode(modes)
    if not {"cdu_leak", "cdu_enable"} & site.sensors:
        return by_mode
    leak = reading.cdu_leak if "cdu_leak" in site.sensors else np.zeros(site.n_cdus)
    enable = reading.cdu_enable if "cdu_enable" in site.sensors else np.ones(site.n_cdus)
    barred = np.flatnonzero((leak != 0) | (enable != 1))
    if not barred.size:
        return by_mode
    causes = list(by_mode or (Custody.COLDLOOP,) * site.n_cdus)
    for cdu in barred:
        if causes[cdu] is not Custody.OUT:
            withdrawn = Custody.DISABLED if enable[cdu] < 1 else Custody.INTERLOCK_UNKNOWN
            causes[cdu] = Custody.LEAK if leak[cdu] > 0 else withdrawn
    return tuple(causes)


@lru_cache(maxsize=2)
def _left_by_mode(modes: tuple[Mode, ...]) -> tuple[Custody, ...]:
    causes = tuple(_BY_MODE[mode] for mode in modes)
    return causes if any(causes) else ()


@lru_cache(maxsize=8)
def having(causes: tuple[Custody, ...], *wanted: Custody) -> Bools | None:
    """The CDUs that are left for one of those causes, or for any. None where there are none."""
    flags = np.array([cause in wanted if wanted else bool(cause) for cause in causes], bool)
    flags.flags.writeable = False
    return flags if flags.any() else None


def overridden(site: Site, reading: Reading, orders: Orders) -> Setpoints | None:
    """What people hold, and NaN for the rest. A hand at the BMS outranks an order here."""
    if not orders.overrides:
        return reading.in_hand
    held = Setpoints(*(np.array(values) for values in Setpoints.unknown(site).arrays()))
    for override in orders.overrides:
        values = getattr(held, ACTUATORS[override.actuator].field)
        values[... if override.cdu is None or not values.ndim else override.cdu] = override.value
    return reading.in_hand.over(held) if reading.in_hand else held

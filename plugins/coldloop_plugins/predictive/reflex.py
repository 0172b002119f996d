"""What is done between plans: more cooling at once where it is lacking, and less only slowly."""

import numpy as np

from coldloop import Bools, Floats, Setpoints
from coldloop_plugins.predictive.estimator import Estimator
from coldloop_plugins.predictive.learning import fade
from coldloop_plugins.predictive.scope import Scope

_PUSHES = np.linspace(0.0, 1.0, 9)[:, None]
#: The part of a rise that is on its way round the loop which will get past the primary valve.
_LEAKS = 0.5
#: The same for a whole job, in the minutes that the valve takes to catch up with it.
_JOB_LEAKS = 0.35
#: The time constants with which the supply, the pressure and the facility water give up cooling.
_SUPPLY_S, _PRESSURE_S, _WATER_S = 60.0, 40.0, 60.0
#: How far a supply setpoint rises in one lag of its loop. Any faster would shut an idle CDU's
#: valve, and then be overshot.
_CREEP_K = 1.0
#: A loop that no fit has seen may be this many times slower than a usual one.
_GUESSED_LAG = 2.5
_STARVED_K = 0.3


def paced(
    asked: Setpoints, held: Setpoints, surging: Bools, dt_s: float, model: Estimator
) -> Setpoints:
    """A warmer supply would keep a primary valve from opening, so a CDU that is `surging` waits."""
    site = model.site

    def warmer(asked: Floats, held: Floats, time_s: float, near: float) -> Floats:
        return np.minimum(asked, held + fade(dt_s, time_s) * (asked - held + near))

    supply_k = warmer(asked.supply_k, held.supply_k, _SUPPLY_S, 0.2)
    if model.hall.throttled:
        lag_s = model.lags_s.supply * (1 if model.hall.fitted else _GUESSED_LAG)
        crept_k = held.supply_k + _CREEP_K * dt_s / lag_s
        supply_k = np.minimum(supply_k, np.fmax(crept_k, model.readings.now.supply_k))
    supply_k = np.where(surging, np.minimum(supply_k, held.supply_k), supply_k)
    dp_kpa = -warmer(-asked.dp_kpa, -held.dp_kpa, _PRESSURE_S, 0.01 * float(held.dp_kpa.max()))
    tower_k = warmer(asked.tower_k, held.tower_k, _WATER_S, 0.2)
    return Setpoints(
        supply_k if "supply" in site.actuators else asked.supply_k,
        dp_kpa if "dp" in site.actuators else asked.dp_kpa,
        asked.valves,
        np.asarray(tower_k if "tower" in site.actuators else asked.tower_k),
    )


def rescued(
    model: Estimator, scope: Scope, asked: Setpoints, usual_w: Floats, margin_k: float, dt_s: float
) -> tuple[Setpoints, Bools]:
    """With the cooling that this tick's load needs, on the supply that there really is.

    Also the CDUs that would have been heading over a ceiling without it.
    """
    physics, now, power_w = model.hall.physics, model.readings.now, model.readings.power_w
    coming_w = physics.heat_w([_LEAKS * (power_w - now.felt_w), _JOB_LEAKS * (power_w - usual_w)])
    leak_k = model.site.sum_by_cdu(coming_w).max(axis=0, initial=0.0) / physics.flow(now.dp_kpa)
    supply_k, spare_kpa = model.supply_k(now), scope.high.dp_kpa - asked.dp_kpa
    rises_k = physics.rise(power_w, asked.dp_kpa + _PUSHES * spare_kpa, asked.valves)
    over_k = supply_k + leak_k - scope.room_k(model, *rises_k, margin_k)
    over_k = np.where(scope.planned, over_k, 0.0)
    if not (hot := over_k[0] > 0).any():
        return asked, hot
    parts = np.clip(over_k[:-1] / np.maximum(over_k[:-1] - over_k[1:], 1e-9), 0.0, 1.0)
    dp_kpa = asked.dp_kpa + parts.mean(axis=0) * spare_kpa
    # A lower setpoint opens the primary valve before the supply has had to stray.
    short_k = np.where(over_k[-1] > 0, over_k[-1], np.nan)
    kicked_k = np.maximum(np.fmin(asked.supply_k, supply_k - short_k), scope.low.supply_k)
    starved = (supply_k > now.supply_set_k + _STARVED_K) & ~(now.valve < 0.9)
    lack_k = np.fmax.reduce(np.where(starved, short_k - leak_k, 0.0), initial=0.0)
    tower_k = asked.tower_k
    if lack_k > 0:
        colder_k = model.water_k - lack_k
        colder_k = now.tower_k + fade(dt_s, _WATER_S) * min(colder_k - now.tower_k, 0.0)
        tower_k = np.asarray(np.clip(colder_k, scope.low.tower_k, tower_k))
    return Setpoints(kicked_k, dp_kpa, asked.valves, tower_k), hot

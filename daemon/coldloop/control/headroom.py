"""How little cooling the hall can bear, whoever asks. It needs no model.

A job starts faster than the plant can cool down, so the room for it must be there beforehand.
Each branch's rise over its supply is learned, and bounds the setpoints twice:

- `reserve` keeps room for the heaviest job. Until the hall has shown one, a usual rise stands in,
  but that guess never asks for more cooling than the setpoints that Coldloop took over.
- `rescue` acts on the load of this tick, which leads the temperature, where that is heading
  over a ceiling.

Both are Setpoints: the warmest supply and facility water, and the lowest pressure.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coldloop.control.record import Learned, Rules, State
from coldloop.signals import RESTING_APPROACH_K, Measurements, Setpoints
from coldloop.site import Bools, Floats, clip

#: Supply this far over its setpoint: the primary valve has no more to give.
STARVED_K = 0.7
_WIDE_OPEN = 0.9
#: With its primary valve wide open, a CDU's supply is over the facility water by this much of
#: its rise, until the hall shows otherwise.
_APPROACH = 0.4
#: The part of `margin_k` that is kept where cooling costs power. Cold supply alone costs little.
DEAR_MARGIN = 0.25
#: How far a slow primary valve lets the supply run off, as a part of where a stuck one would.
_RUNAWAY = 0.3
#: A hall whose branches have never risen by this much has only idled, and may be built for more.
_IDLE_K, _USUAL_RISE_K, _GREATEST_RISE_K = 5.0, 11.0, 18.0
#: Load and flow are smoothed for longer than the rises, which racks and pipes have delayed already.
_RECENT_S = np.array([[100.0], [60.0], [60.0], [240.0]])
_EXCHANGER_S, _HEAVIEST_S, _GUESS_S = 600.0, 30 * 86_400.0, 7 * 86_400.0
#: A controller may run at the ceiling. Past it by this much, it is helped.
_OVER_K = 0.25
#: The time in which each kelvin of that excess moves a temperature setpoint by 1 K.
_RESCUE_S = 20.0


@dataclass(frozen=True, slots=True)
class Headroom:
    reserve: Setpoints
    #: None while nothing is heading over a ceiling.
    rescue: Setpoints | None
    #: Each CDU's hottest rise at this load.
    rise_k: Floats
    #: What the facility pump draws over the least that it has shown, or NaN. A pump of constant
    #: speed has none, so colder water would save it nothing.
    spare_pump_w: float


def learn(
    rules: Rules, seen: Measurements, held: Setpoints, state: State | None, time_s: float
) -> tuple[Floats, Learned]:
    """Each branch's recent load, rise, chip's rise and flow, and what they add up to."""
    site, flow = rules.site, _flow(held.dp_kpa)
    supply_k = site.per_branch(_supply_k(seen, held))
    rises_k = seen.branch_temperature_k - supply_k, seen.chip_temperature_k - supply_k
    now = np.array([seen.branch_power_w, *rises_k, site.per_branch(flow)])
    recent, known, dt_s = now, rules.learned, 0.0
    if state is not None and state.recent is not None:
        dt_s, known = time_s - state.time_s, state.learned
        recent = now + (state.recent - now) * np.exp(-dt_s / _RECENT_S)
        recent = np.where(np.isnan(recent), now, recent)
    known = known or Learned(np.zeros_like(now[:3]), (_APPROACH + 0.5) / flow, 0.0, math.nan)
    # Faster pumps count only once the rise has followed, or they would seem to call for more.
    at_one_kpa = recent[1] * np.minimum(recent[3], now[3])
    shown = np.array([recent[0], at_one_kpa, recent[2] + (at_one_kpa - recent[1]) / 2])
    heaviest = np.fmax(known.heaviest * math.exp(-dt_s / _HEAVIEST_S), shown)

    # Load says better than the rise how much of the heaviest this is, whatever the pumps do.
    rise_k, most_k = site.max_by_cdu(recent[1]), np.maximum(site.max_by_cdu(heaviest[1]), 1.0)
    part = site.sum_by_cdu(recent[0]) / np.maximum(site.sum_by_cdu(heaviest[0]), 1.0)
    part = np.maximum(np.where(np.isnan(part), rise_k * flow / most_k, part), 0.1)
    water_k = held.tower_k if math.isnan(seen.tower_temperature_k) else seen.tower_temperature_k
    drop = (seen.supply_temperature_k + rise_k / 2 - water_k) / (part * most_k)
    # A valve that still holds its supply shows that the exchanger is better than that. One that is
    # only slow to open must not pass for a poor exchanger, so the figure worsens slowly.
    wide_open = starved(rules, seen, held) & ~(seen.primary_valve < _WIDE_OPEN)
    drop = np.minimum(drop, known.exchanger / 0.9) * np.where(wide_open, 1.0, 0.9)
    loaded = (rise_k > _IDLE_K) & (part > 0.6)
    change = np.where(loaded & np.isfinite(drop), drop - known.exchanger, 0.0)
    exchanger = known.exchanger + min(dt_s / _EXCHANGER_S, 1.0) * change
    least_pump_w = known.least_pump_w
    if seen.pump_power_w > 0:  # An unknown least comes last in `min`, which then passes over it.
        least_pump_w = min(seen.pump_power_w, least_pump_w * math.exp(dt_s / _HEAVIEST_S))
    return recent, Learned(heaviest, exchanger, known.watched_s + dt_s, least_pump_w)


def headroom(rules: Rules, seen: Measurements, held: Setpoints, state: State | None) -> Headroom:
    """`held` are the setpoints in force."""
    site = rules.site
    if state is None or state.recent is None or state.learned is None:
        recent, known = learn(rules, seen, held, None, 0.0)
    else:
        recent, known = state.recent, state.learned
    heaviest, flow = known.heaviest, _flow(held.dp_kpa)
    # Half of the water's rise reaches a chip, and the rest of the chip's is its cold plate's.
    most_k = heaviest[1] / site.per_branch(flow)
    plate_k = heaviest[2] - heaviest[1] / 2

    # The last minute says best what a watt does now, unless the branch was idle.
    load = seen.branch_power_w / np.maximum(recent[0] + heaviest[0] / 10, 1.0)
    rise_k = np.minimum(load * (recent[1] + most_k / 10), 2 * _GREATEST_RISE_K)
    supply_k = site.per_branch(_supply_k(seen, held))

    def chips_k() -> Floats:
        chip_k = np.minimum(load * (recent[2] + (plate_k + most_k / 2) / 10), 100.0)
        hottest_k: Floats = np.fmax(seen.chip_temperature_k, supply_k + chip_k)
        return hottest_k

    excess_k = over_k(rules, np.fmax(seen.branch_temperature_k, supply_k + rise_k), chips_k)
    now_k = np.fmax(site.max_by_cdu(np.fmin(rise_k, recent[1])), 0.0)
    started = state.started.over(held) if state and state.started else held
    reserve = _reserve(rules, seen, held, started, flow, most_k, plate_k, now_k, known)
    rescue = _rescue(rules, seen, held, excess_k - _OVER_K)
    return Headroom(reserve, rescue, now_k, seen.pump_power_w - known.least_pump_w)


def ceilings_k(rules: Rules) -> tuple[Floats, float]:
    """For each branch, and for any chip."""
    objective, trip_k = rules.objective, rules.limits.of(rules.site).branch_trip_k
    return np.minimum(objective.ceiling_k, trip_k - 1.0), objective.chip_ceiling_k or math.nan


def over_k(rules: Rules, branch_k: Floats, chips_k: Callable[[], Floats]) -> Floats:
    """How far over its nearer ceiling each CDU is, or NaN. Most halls need no `chips_k`."""
    branch_ceiling_k, chip_ceiling_k = ceilings_k(rules)
    excess_k = branch_k - branch_ceiling_k
    if not math.isnan(chip_ceiling_k):
        excess_k = np.fmax(excess_k, chips_k() - chip_ceiling_k)
    return rules.site.max_by_cdu(excess_k)


def starved(rules: Rules, seen: Measurements, held: Setpoints) -> Bools:
    """The CDUs that their own supply setpoint can no longer help."""
    if "supply" not in rules.site.actuators:
        return np.ones(rules.site.n_cdus, bool)
    flags: Bools = held.supply_k <= coldest_supply_k(rules, seen) + 0.01
    return flags | (seen.supply_temperature_k > held.supply_k + STARVED_K)


def coldest_supply_k(rules: Rules, seen: Measurements) -> Floats:
    low, high = rules.limits.of(rules.site).supply_k
    if math.isnan(seen.dew_point_k):
        return low
    return clip(seen.dew_point_k + rules.limits.dew_point_margin_k, low, high)


def air_k(seen: Measurements) -> float:
    """What the facility water is cooled towards, or NaN."""
    return seen.dry_bulb_k if math.isnan(seen.wet_bulb_k) else seen.wet_bulb_k


def coldest_water_k(rules: Rules, seen: Measurements) -> float:
    """A setpoint under this would only run the fans flat out. A chiller goes to the limit."""
    low, high = rules.limits.tower_k
    nearest_k = air_k(seen) + rules.tuning.approach_k[0]
    if math.isnan(nearest_k) or "chiller_power" in rules.site.sensors:
        return low
    return min(max(nearest_k, low), high)


def for_observed(
    rules: Rules, seen: Measurements, held: Setpoints, rise_k: Floats, observed: Bools
) -> float:
    """The warmest facility water on which the BMS's CDUs can hold their supply."""
    warmest_k = (held.supply_k - np.maximum(_APPROACH * rise_k, 1.0))[observed].min()
    return max(float(warmest_k), coldest_water_k(rules, seen))


def within(asked: Setpoints, bound: Setpoints) -> Setpoints:
    """Never less cooling than either. A bound that is NaN is none."""
    return Setpoints(
        np.fmin(asked.supply_k, bound.supply_k),
        np.fmax(asked.dp_kpa, bound.dp_kpa),
        asked.valves,
        np.asarray(np.fmin(asked.tower_k, bound.tower_k)),
    )


def _reserve(
    rules: Rules,
    seen: Measurements,
    held: Setpoints,
    started: Setpoints,
    held_flow: Floats,
    most_k: Floats,
    plate_k: Floats,
    now_k: Floats,
    known: Learned,
) -> Setpoints:
    site, tuning = rules.site, rules.tuning
    # What the fans make cheaply. Where the reserve would need colder, the pumps make up for it.
    cheap_k = max(rules.limits.tower_k[0], air_k(seen) + RESTING_APPROACH_K)
    chilled = "chiller_power" in site.sensors or math.isnan(air_k(seen))
    usual_k = float(started.tower_k) if chilled else cheap_k

    flow = held_flow / _flow(started.dp_kpa)
    shown_k = most_k * site.per_branch(flow)
    guess_k = tuning.reserve_k
    if guess_k is None:
        idled = shown_k.max() < _IDLE_K
        fading = math.exp(-((known.watched_s / _GUESS_S) ** 2))
        guess_k = (_GREATEST_RISE_K if idled else _USUAL_RISE_K) * fading
    growth = np.maximum(guess_k / np.maximum(shown_k, 0.1), 1.0)

    guessed_k = np.maximum(most_k, 0.1) * growth
    # Two rows: for what the hall has shown, and for the guess.
    rises_k = np.array([most_k, guessed_k])
    warmest_k = -over_k(rules, rises_k, lambda: np.array([plate_k, plate_k * growth]) + rises_k / 2)
    cdu_rises_k = site.max_by_cdu(rises_k)
    supplies_k, pressures_kpa, waters_k = _bearable(
        rules, held_flow, warmest_k, cdu_rises_k, known.exchanger, cheap_k
    )
    # What slower pumps than those of the take-over would add to the rise.
    full_k = cdu_rises_k[1]
    slowed_k = np.maximum(full_k * (1 - flow), 0.0)
    usual_k -= float(slowed_k.max())
    supply_k = np.fmin(supplies_k[0], np.fmax(supplies_k[1], started.supply_k - slowed_k))
    dp_kpa = np.fmax(pressures_kpa[0], np.fmin(pressures_kpa[1], started.dp_kpa))
    tower_k = max(min(waters_k[0], max(waters_k[1], usual_k)), coldest_water_k(rules, seen))
    if rules.slow_valves:
        # At idle a primary valve is nearly shut, unless its supply is close to the water.
        water_k = np.fmin(seen.tower_temperature_k, held.tower_k)
        slack_k = np.fmax(supplies_k[1] - _APPROACH * full_k - water_k, 0.0)
        opened_k = water_k + now_k * (_APPROACH + slack_k / (_RUNAWAY * full_k))
        supply_k = np.fmin(supply_k, opened_k)
    bounds = rules.limits.of(site)
    return Setpoints(
        np.maximum(supply_k, coldest_supply_k(rules, seen)),
        np.minimum(dp_kpa, bounds.dp_kpa[1]),
        held.valves,
        np.asarray(tower_k),
    )


def _bearable(
    rules: Rules, flow: Floats, supply_k: Floats, rise_k: Floats, drop: Floats, cheap_k: float
) -> tuple[Floats, Floats, list[float]]:
    """For each row of CDUs' rises, and of supplies that would just meet the ceilings under them:
    the supply, pressure and facility water that keep the margin."""
    margin_k, rise_k = rules.tuning.margin_k, np.maximum(rise_k, 0.1)
    approach = np.maximum(drop * flow - 0.5, 0.05)
    water_k = supply_k - approach * rise_k - DEAR_MARGIN * margin_k
    bearable = np.maximum(1 + (water_k - cheap_k) / rise_k, 0.1)
    return supply_k - margin_k, (flow / bearable) ** 2, water_k.min(-1).tolist()


def _rescue(
    rules: Rules, seen: Measurements, held: Setpoints, excess_k: Floats
) -> Setpoints | None:
    over = excess_k > 0
    if not np.count_nonzero(over):
        return None
    limits, (low_kpa, high_kpa) = rules.limits, rules.limits.of(rules.site).dp_kpa
    push_k = np.where(over, excess_k, np.nan) * min(rules.period_s / _RESCUE_S, 1.0)
    water_k = np.fmax.reduce(np.where(starved(rules, seen, held), push_k, np.nan))
    return Setpoints(
        np.maximum(held.supply_k - push_k, coldest_supply_k(rules, seen)),
        np.minimum(held.dp_kpa + push_k * (high_kpa - low_kpa) / 4, high_kpa),
        held.valves,
        np.asarray(np.maximum(held.tower_k - water_k, limits.tower_k[0])),
    )


def _supply_k(seen: Measurements, held: Setpoints) -> Floats:
    return np.where(np.isnan(seen.supply_temperature_k), held.supply_k, seen.supply_temperature_k)


def _flow(dp_kpa: Floats) -> Floats:
    """Against the flow at 1 kPa."""
    return np.sqrt(np.maximum(dp_kpa, 1.0))

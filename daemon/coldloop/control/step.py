"""One tick, as two pure functions on either side of asking the controller."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from coldloop.control.baseline import baseline
from coldloop.control.guard import Verdict, guard
from coldloop.control.proposals import complete, is_silent
from coldloop.control.record import BASELINE, Offer, Rules, Shadow, State, TickRecord
from coldloop.control.sensing import overlay, sense, sensor_alarm, smooth
from coldloop.signals import Alarm, Observation, Proposal, Reading, Setpoints
from coldloop.site import SENSORS, Floats

_HAND_BACK = {
    "leak": "A leak is reported, or cannot be ruled out.",
    "disabled": "The plant's enable signal is withdrawn, or cannot be read.",
}


@dataclass(frozen=True, slots=True)
class Sensed:
    rules: Rules
    before: State | None
    reading: Reading
    observation: Observation
    baseline_reason: str


def observe(
    reading: Reading, state: State | None, rules: Rules, tick: int, time_s: float
) -> Sensed:
    """Sensing and the baseline. `state` is None in a run's first tick."""
    reading = sense(reading)
    previous = overlay(
        _resting(reading, rules) if state is None else state.command, reading.in_force
    )
    _, trend_k_per_s = _smoothed(reading, state, time_s)
    standby, reason = baseline(rules, reading, trend_k_per_s, previous)
    site = rules.site
    observation = Observation(
        **{name: getattr(reading, name) for name in SENSORS.values()},
        tick=tick,
        time_s=time_s,
        branch_trend_k_per_s=trend_k_per_s,
        command=previous,
        baseline=standby,
        tripped=np.zeros(site.n_cdus, bool) if state is None else site.any_by_cdu(state.tripped),
        limited=() if state is None else state.limited,
        limits=rules.limits,
        objective=rules.objective,
    )
    return Sensed(rules, state, reading, observation, reason)


def step(
    sensed: Sensed,
    offer: Offer,
    *,
    time: float,
    paused: bool = False,
    missed: int = 0,
    shadows: Sequence[Offer] = (),
    alarms: Sequence[Alarm] = (),
) -> TickRecord:
    """Chooses whose proposal counts, and passes it through the guard."""
    rules, reading, observation = sensed.rules, sensed.reading, sensed.observation
    silent = is_silent(offer.proposal, rules.site)
    verdict = _guarded(sensed, None if paused else offer.proposal)
    fallback = silent and not paused and offer.controller != BASELINE
    hand_back = _hand_back(rules, reading, paused)
    if hand_back and reading.has_bms:
        reading = replace(reading, in_control=False)
    return TickRecord(
        rules=rules,
        tick=observation.tick,
        time=time,
        time_s=observation.time_s,
        missed=missed,
        before=sensed.before,
        reading=reading,
        offer=offer,
        paused=paused,
        hand_back=hand_back,
        controller=BASELINE if paused or silent else offer.controller,
        fallback=fallback,
        baseline_reason=sensed.baseline_reason,
        previous=observation.command,
        command=verdict.command,
        interventions=verdict.interventions,
        tripped=verdict.tripped,
        alarms=(*_alarms(sensed, verdict, offer, fallback, hand_back), *reading.alarms, *alarms),
        shadows=tuple(_shadow(sensed, each) for each in shadows),
    )


def state_after(record: TickRecord) -> State:
    """The state follows from the record, so a journal need hold it only once in a while."""
    return State(
        time_s=record.time_s,
        command=record.command,
        tripped=record.tripped,
        limited=tuple(dict.fromkeys(each.rule for each in record.interventions)),
        smoothed_k=_smoothed(record.reading, record.before, record.time_s)[0],
        dew_point_k=_dew_point_k(record.reading, record.before),
    )


def _guarded(sensed: Sensed, proposal: Proposal | None) -> Verdict:
    site, before, reading = sensed.rules.site, sensed.before, sensed.reading
    return guard(
        site,
        sensed.rules.limits,
        complete(proposal, sensed.observation.baseline, site),
        previous=sensed.observation.command,
        tripped=np.zeros(site.n_branches, bool) if before is None else before.tripped,
        branch_temperature_k=reading.branch_temperature_k,
        branch_power_w=reading.branch_power_w,
        dew_point_k=_dew_point_k(reading, before),
        # One period even after missed ticks, so that a stall is not made up in a leap.
        dt_s=sensed.rules.period_s,
    )


def _shadow(sensed: Sensed, offer: Offer) -> Shadow:
    acts = offer.proposal is not None or offer.controller == BASELINE
    return Shadow(offer, _guarded(sensed, offer.proposal).command if acts else None)


def _resting(reading: Reading, rules: Rules) -> Setpoints:
    return Setpoints.resting(rules.site, reading.wet_bulb_k).within(rules.limits)


def _smoothed(reading: Reading, state: State | None, time_s: float) -> tuple[Floats, Floats]:
    temperature_k = reading.branch_temperature_k
    if state is None:
        return smooth(temperature_k, temperature_k, 0.0)
    return smooth(state.smoothed_k, temperature_k, time_s - state.time_s)


def _dew_point_k(reading: Reading, state: State | None) -> float:
    if state is not None and math.isnan(reading.dew_point_k):
        return state.dew_point_k
    return reading.dew_point_k


def _hand_back(rules: Rules, reading: Reading, paused: bool) -> str:
    # Written so that an unknown value hands the plant back too.
    if "leak" in rules.site.sensors and reading.leak != 0:
        return "leak"
    if "enable" in rules.site.sensors and reading.enable != 1:
        return "disabled"
    return "paused" if paused else ""


def _alarms(
    sensed: Sensed, verdict: Verdict, offer: Offer, fallback: bool, hand_back: str
) -> list[Alarm]:
    site, limits = sensed.rules.site, sensed.rules.limits
    alarms = []
    if verdict.tripped.any():
        cdus = site.name_cdus(np.flatnonzero(site.any_by_cdu(verdict.tripped)))
        alarms.append(Alarm("trip", f"A branch reached the trip temperature on {cdus}."))
    if hand_back in _HAND_BACK:
        alarms.append(Alarm("hand_back", _HAND_BACK[hand_back]))
    if sensed.reading.dew_point_k + limits.dew_point_margin_k > limits.supply_k[1]:
        alarms.append(Alarm("dew_point", "limits.supply_k is too low to clear the dew point."))
    if offer.standing == "locked_out":
        text = f"{offer.controller} is locked out. Mend it, then swap to it, or resume."
        alarms.append(Alarm("locked_out", text))
    elif fallback and offer.fault is not None:
        text = f"The baseline stands in for {offer.controller}, which {offer.fault.text}."
        alarms.append(Alarm("fallback", text))
    return [*alarms, *sensor_alarm(site, sensed.reading)]

"""One tick, as two pure functions on either side of asking the controller."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from coldloop.alarms import Alarm
from coldloop.codes import Custody
from coldloop.control import custody, headroom, watch, wear
from coldloop.control.baseline import baseline, errors_k
from coldloop.control.baseline_reasons import baseline_reasons
from coldloop.control.guard import Verdict, guard
from coldloop.control.proposals import complete, is_silent, leaves_some
from coldloop.control.record import (
    BASELINE,
    Intervention,
    Offer,
    Rules,
    Shadow,
    State,
    TickRecord,
)
from coldloop.control.sensing import overlay, sense, sensor_alarm, smooth
from coldloop.orders import Orders
from coldloop.points import ACTUATORS, SENSORS
from coldloop.reasons import Because, Reason
from coldloop.signals import Observation, Proposal, Reading, Setpoints
from coldloop.site import Bools, Floats, Site

_NO_ORDERS = Orders()
#: A CDU that is the BMS's for one of these causes still needs the facility water.
_STILL_SERVED = (Custody.OBSERVE, Custody.LEAK, Custody.DISABLED, Custody.INTERLOCK_UNKNOWN)


@dataclass(frozen=True, slots=True)
class Sensed:
    rules: Rules
    orders: Orders
    before: State | None
    reading: Reading
    observation: Observation
    headroom: headroom.Headroom
    #: How far over the baseline's aim each CDU is heading.
    error_k: Floats
    #: Why each CDU is the BMS's. Empty where none is.
    left: tuple[Custody, ...]
    #: What people hold, and NaN for the rest.
    overridden: Setpoints | None

    @property
    def out(self) -> Bools | None:
        return custody.having(self.left, Custody.OUT)


def observe(
    reading: Reading,
    state: State | None,
    rules: Rules,
    tick: int,
    time_s: float,
    orders: Orders = _NO_ORDERS,
) -> Sensed:
    """Sensing and the baseline. `state` is None in a run's first tick."""
    site, reading = rules.site, sense(reading)
    ours = state.command if state else Setpoints.starting(site, rules.limits, reading.wet_bulb_k)
    previous = overlay(ours, reading.in_force)
    left = custody.left(site, reading, orders.modes)
    held = overridden = custody.overridden(site, reading, orders)
    if (theirs := custody.having(left)) is not None:
        others = overridden or Setpoints.unknown(site)
        held = replace(previous.where(site, theirs, others), tower_k=others.tower_k)
    seen = _in_service(site, reading, left)
    _, trend_k_per_s = _smoothed(seen, state, time_s)
    room = headroom.headroom(rules, seen, previous, state)
    error_k = errors_k(rules, seen, trend_k_per_s)
    observation = Observation(
        **{point.field: getattr(seen, point.field) for point in SENSORS.values()},
        tick=tick,
        time_s=time_s,
        branch_trend_k_per_s=trend_k_per_s,
        command=previous,
        baseline=baseline(rules, seen, trend_k_per_s, error_k, previous, room),
        tripped=np.zeros(site.n_cdus, bool) if state is None else site.any_by_cdu(state.tripped),
        limited=() if state is None else state.limited,
        limits=rules.limits,
        objective=rules.objective,
        modes=orders.modes,
        held=held,
        notices=orders.notices,
    )
    return Sensed(rules, orders, state, reading, observation, room, error_k, left, overridden)


def step(
    sensed: Sensed,
    offer: Offer,
    *,
    time: float,
    orders: Orders | None = None,
    missed: int = 0,
    shadows: Sequence[Offer] = (),
    alarms: Sequence[Alarm] = (),
) -> TickRecord:
    """Chooses whose proposal counts, and passes it through the guard."""
    rules, reading, seen = sensed.rules, sensed.reading, sensed.observation
    orders, site = orders or sensed.orders, rules.site
    silent = is_silent(offer.proposal, site)
    verdict = _guarded(sensed, None if orders.paused else offer.proposal)
    fallback = silent and not orders.paused and offer.controller != BASELINE
    reasons: tuple[Reason, ...] = ()
    if orders.paused or leaves_some(offer.proposal, site):
        reasons = baseline_reasons(rules, seen, sensed.error_k, sensed.headroom.reserve)
    blind_s = _blind_s(seen.branch_temperature_k, sensed.before, seen.time_s)
    hand_back = custody.hand_back(rules, reading, orders, blind_s)
    if hand_back and reading.has_bms:
        reading = replace(reading, in_control=False)
    own = [
        *watch.heat_alarms(rules, seen, verdict),
        *watch.custody_alarms(site, reading, hand_back, sensed.left),
        *watch.controller_alarms(offer, fallback),
        *sensor_alarm(site, reading, sensed.out),
    ]
    if sensed.before and sensed.before.costly_s >= watch.COSTLY_S:
        own += watch.costly_alarms(site, watch.costly(rules, seen, float(seen.command.tower_k)))
    return TickRecord(
        rules=rules,
        tick=seen.tick,
        time=time,
        time_s=seen.time_s,
        missed=missed,
        before=sensed.before,
        reading=reading,
        offer=offer,
        paused=orders.paused,
        hand_back=hand_back,
        controller=BASELINE if orders.paused or silent else offer.controller,
        fallback=fallback,
        previous=seen.command,
        command=verdict.command,
        interventions=verdict.interventions,
        tripped=verdict.tripped,
        alarms=(*own, *reading.alarms, *alarms),
        shadows=tuple(_shadow(sensed, each) for each in shadows),
        orders=orders,
        baseline_reasons=reasons,
        left=sensed.left,
    )


def state_after(record: TickRecord) -> State:
    """The state follows from the record, so a journal need hold it only once in a while."""
    rules, before, sent = record.rules, record.before, record.sent
    seen = _in_service(rules.site, record.reading, record.left)
    costly = watch.costly(rules, seen, float(record.previous.tower_k)) is not None
    command: Setpoints = record.command
    started = before.started.over(record.previous) if before and before.started else record.previous
    if not sent.all():
        # What was not sent is not in force, so nothing winds up while the BMS has the plant.
        command = command.where(rules.site, sent, record.previous)
        started = started.where(rules.site, sent, Setpoints.unknown(rules.site))
    recent, learned = headroom.learn(rules, seen, record.previous, before, record.time_s)
    return State(
        time_s=record.time_s,
        command=command,
        tripped=record.tripped,
        limited=tuple(dict.fromkeys(each.rule for each in record.interventions)),
        smoothed_k=_smoothed(seen, before, record.time_s)[0],
        dew_point_k=_dew_point_k(record.reading, before),
        started=started,
        recent=recent,
        learned=learned,
        travel_k=wear.travelled(record, command),
        blind_s=_blind_s(seen.branch_temperature_k, before, record.time_s),
        costly_s=before.costly_s + record.time_s - before.time_s if before and costly else 0.0,
    )


def _guarded(sensed: Sensed, proposal: Proposal | None) -> Verdict:
    site, before, reading = sensed.rules.site, sensed.before, sensed.reading
    asked = complete(proposal, sensed.observation.baseline, site)
    stages = [(Because.FINITE, asked), *_tempered(sensed, proposal, asked)]
    verdict = guard(
        site,
        sensed.rules.limits,
        stages[-1][1],
        previous=sensed.observation.command,
        tripped=np.zeros(site.n_branches, bool) if before is None else before.tripped,
        branch_temperature_k=reading.branch_temperature_k,
        branch_power_w=reading.branch_power_w,
        dew_point_k=_dew_point_k(reading, before),
        # One period even after missed ticks, so that a stall is not made up in a leap.
        dt_s=sensed.rules.period_s,
        dry_supply_k=before.started.supply_k if before and before.started else None,
        out=sensed.out,
    )
    earlier = [
        each
        for (_, old), (rule, new) in pairwise(stages)
        if new is not old
        for each in _noted(site, rule, old, new, verdict.command)
    ]
    return Verdict(verdict.command, verdict.tripped, (*earlier, *verdict.interventions))


def _tempered(
    sensed: Sensed, proposal: Proposal | None, asked: Setpoints
) -> Iterator[tuple[Because, Setpoints]]:
    """What was asked, after each thing that comes between a controller and the guard."""
    rules, seen, room = sensed.rules, sensed.observation, sensed.headroom
    # Constant setpoints are a person's choice, and the yardstick for every other controller.
    if not (proposal and any(each.kind is Because.CONSTANT for each in proposal.reasons)):
        if proposal and not proposal.keeps_reserve:
            asked = headroom.within(asked, room.reserve)
        if room.rescue is not None:
            asked = headroom.within(asked, room.rescue)
        yield Because.HEADROOM, asked
        if (observed := custody.having(sensed.left, *_STILL_SERVED)) is not None:
            warmest_k = headroom.for_observed(rules, seen, seen.command, room.rise_k, observed)
            asked = replace(asked, tower_k=np.asarray(np.fmin(asked.tower_k, warmest_k)))
            yield Because.OBSERVED, asked
        yield Because.WEAR, (asked := wear.spared(rules, asked, seen.command, sensed.before))
    if sensed.overridden is not None:
        yield Because.OVERRIDE, sensed.overridden.over(asked)


def _noted(
    site: Site, rule: Because, asked: Setpoints, changed: Setpoints, command: Setpoints
) -> list[Intervention]:
    noted = []
    for name, old, new, sent in zip(
        ACTUATORS, asked.arrays(), changed.arrays(), command.arrays(), strict=True
    ):
        if name not in site.actuators or new is old:
            continue
        if np.count_nonzero(at := np.abs(new - old) > 1e-4):
            noted.append(Intervention(rule, name, np.flatnonzero(at), old[at], sent[at]))
    return noted


def _shadow(sensed: Sensed, offer: Offer) -> Shadow:
    acts = offer.proposal is not None or offer.controller == BASELINE
    return Shadow(offer, _guarded(sensed, offer.proposal).command if acts else None)


def _in_service(site: Site, reading: Reading, left: tuple[Custody, ...]) -> Reading:
    """A CDU that is out counts for nothing: it has no load, and no temperature to act on."""
    if (out := custody.having(left, Custody.OUT)) is None:
        return reading
    idle = site.per_branch(out)
    return replace(
        reading,
        branch_temperature_k=np.where(idle, np.nan, reading.branch_temperature_k),
        chip_temperature_k=np.where(idle, np.nan, reading.chip_temperature_k),
        branch_power_w=np.where(idle, 0.0, reading.branch_power_w),
    )


def _smoothed(reading: Reading, state: State | None, time_s: float) -> tuple[Floats, Floats]:
    temperature_k = reading.branch_temperature_k
    if state is None:
        return smooth(temperature_k, temperature_k, 0.0)
    return smooth(state.smoothed_k, temperature_k, time_s - state.time_s)


def _dew_point_k(reading: Reading, state: State | None) -> float:
    if state is not None and math.isnan(reading.dew_point_k):
        return state.dew_point_k
    return reading.dew_point_k


def _blind_s(temperature_k: Floats, state: State | None, time_s: float) -> float:
    if state is None or np.count_nonzero(np.isnan(temperature_k)) < temperature_k.size:
        return 0.0
    return state.blind_s + time_s - state.time_s

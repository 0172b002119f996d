"""Why a command is not what was asked: trips, people's holds, and Coldloop's other rules."""

from collections.abc import Set

import numpy as np

from coldloop.control.record import Intervention, TickRecord
from coldloop.explain.stages import (
    branch_of,
    cdus_of,
    concerned,
    hottest_among,
    setpoint_name,
)
from coldloop.explain.units import Unit, Units, duration, sentence
from coldloop.points import ACTUATORS, Scope
from coldloop.reasons import Because
from coldloop.site import Bools
from coldloop.text import plain, some

_GUARD, _COLDLOOP = "The guard", "Coldloop"
#: The rules that mean trouble in the plant.
GRAVE = (Because.TRIP, Because.BLIND, Because.DEW_POINT)
#: Who does what, the most important first.
_DOES = {
    Because.TRIP: (_GUARD, "set", "{what} for a tripped branch"),
    Because.BLIND: (_GUARD, "keep", "{what} {more}, as a branch temperature is unknown"),
    Because.DEW_POINT: (_GUARD, "keep", "{what} above the dew point"),
    Because.OVERRIDE: ("An operator's override", "hold", "{what}"),
    Because.HEADROOM: (_COLDLOOP, "keep", "{what} {more}, to leave headroom for the load"),
    Because.OBSERVED: (_COLDLOOP, "keep", "{what} cold enough for a CDU that the BMS runs"),
    Because.RANGE: (_GUARD, "keep", "{what} within the limits"),
    Because.VALVE_FLOOR: (_GUARD, "keep", "{what} above the floor"),
    Because.FINITE: (_GUARD, "hold", "{what}, as no number was given"),
    Because.WEAR: (_COLDLOOP, "hold", "back a reversal of {what}, to spare the plant"),
    Because.SLEW: (_GUARD, "slow", "{what} to the slew limit"),
}
_MORE_COOLING = {"supply": "colder", "tower": "colder", "dp": "higher", "valve": "open to the heat"}
#: The rules whose own sentence does not say what was sent.
_UNTOLD = dict.fromkeys(Scope, (Because.OVERRIDE,)) | {Scope.BRANCH: (Because.RANGE,)}


def describe_intervention(
    record: TickRecord, intervention: Intervention, unit: Unit = "C", cdu: int | None = None
) -> str:
    """Empty for a change that is too small to show, or that another sentence tells of."""
    site, units, point = record.rules.site, Units(unit), ACTUATORS[intervention.actuator]
    own, asked, applied = point.quantity.unit, intervention.asked, intervention.applied
    shows = ~(np.abs(asked - applied) < units.step(own))
    if intervention.rule is Because.RANGE and point.scope is Scope.BRANCH:
        shows &= asked < 0  # The rest are weights, which were only scaled to sum to 1.
    cdus, sent = cdus_of(site, intervention), record.sent
    if intervention.rule not in (Because.TRIP, Because.DEW_POINT):
        tripped = site.any_by_cdu(record.tripped)
        shows &= ~(tripped[cdus] if cdus.size else tripped.any())
    if intervention.rule is Because.SLEW:
        shows &= ~_also(record, intervention, _DOES.keys() - {Because.SLEW, *_UNTOLD[point.scope]})
    if point.scope is not Scope.SITE:
        shows &= concerned(record, cdu)[cdus]
        sent = sent[cdus] & shows
        shows = sent if sent.any() else shows
        cdus = np.unique(cdus[shows])
    if not shows.any():
        return ""
    who, verb, rest = _DOES[intervention.rule]
    does, goes = (f"{verb}s", "is") if sent.any() else (f"would {verb}", "would be")
    rest = rest.format(what=setpoint_name(site, point.name, cdus), more=_MORE_COOLING[point.name])
    was, now = (units.show(values[shows], own) for values in (asked, applied))
    if was == now:  # Two spans may be alike where their places are not.
        return f"{who} {does} {rest}."
    slowed = intervention.rule is not Because.SLEW
    slowed = slowed and bool(_also(record, intervention, {Because.SLEW})[shows].all())
    pace = ", moving at the slew limit" * slowed
    return f"{who} {does} {rest}: {was} was asked, and {now} {goes} sent{pace}."


def _also(record: TickRecord, intervention: Intervention, rules: Set[Because]) -> Bools:
    """Which of its places one of those rules changed too."""
    alike = (i for i in record.interventions if i.actuator == intervention.actuator)
    return np.isin(
        intervention.where, np.concatenate([(), *(i.where for i in alike if i.rule in rules)])
    )


def interventions(record: TickRecord, unit: Unit, cdu: int | None) -> list[tuple[Because, str]]:
    """Those that show, the most important first. Trips and overrides are told apart."""
    told = (Because.TRIP, Because.OVERRIDE)
    ranked = sorted(record.interventions, key=lambda each: list(_DOES).index(each.rule))
    said = [
        (i.rule, describe_intervention(record, i, unit, cdu)) for i in ranked if i.rule not in told
    ]
    return [(rule, text) for rule, text in said if text]


def trip(record: TickRecord, units: Units, cdu: int | None) -> list[str]:
    """What has tripped, and what is sent for it. `custody.uncooled` warns where nothing is."""
    site, command = record.rules.site, record.command
    tripped = site.any_by_cdu(record.tripped)
    if not tripped.any() or not site.actuators:
        return []
    here, sent = tripped & concerned(record, cdu), record.sent
    ours = bool((here & sent).any())
    said = []
    # The facility water is cooled for any trip, whoever has the CDU.
    apart = "tower" in site.actuators and not ours and bool(sent.any() or not here.any())
    if apart:
        said.append(
            f"The facility water {'is' if sent.any() else 'would be'} set to "
            f"{units.show(command.tower_k, 'K')}, for the trip on "
            f"{site.name_cdus(np.flatnonzero(tripped))}."
        )
    if not here.any():
        return said
    here &= sent if ours else True
    cdus = np.flatnonzero(here)
    places = {Scope.CDU: here} | ({} if apart else {Scope.SITE: ...})
    values = [
        f"{p.label} {units.show(getattr(command, p.field)[places[p.scope]], p.quantity.unit)}"
        for p in ACTUATORS.values()
        if p.name in site.actuators and p.scope in places
    ]
    damp = any(each.rule is Because.DEW_POINT for each in record.interventions)
    how = "all the cooling that the dew point allows" if damp else "full cooling"
    how += f": {some(values)}" if values else ""
    if not ours:
        return [*said, f"With control of {site.name_cdus(cdus)}, the guard would send {how}."]
    cause = f"{site.name_cdus(cdus)} {'has' if len(cdus) == 1 else 'have'} tripped"
    if (branch := hottest_among(record, record.tripped & site.per_branch(here))) is not None:
        now_k = record.reading.branch_temperature_k[branch]
        trip_k = record.rules.limits.of(site).branch_trip_k[branch]
        limit = f"against a trip temperature of {units.show(trip_k, 'K')}"
        if now_k < trip_k:
            clear_k = trip_k - record.rules.limits.trip_hysteresis_k
            limit = f"and the trip clears at {units.show(clear_k, 'K')}"
        subject = branch_of(site, branch, "its" if len(cdus) == 1 else "")
        cause += f": {subject} is at {units.show(now_k, 'K')}, {limit}"
    return [f"{cause}.", f"The guard sends {how}."]


def holds(record: TickRecord, units: Units, cdu: int | None) -> list[str]:
    """What people hold. It is what they ask for: the guard may still change it."""
    site, said = record.rules.site, []
    here = concerned(record, cdu)
    for each in record.orders.overrides:
        point = ACTUATORS[each.actuator]
        shared = each.cdu is None or point.scope is Scope.SITE
        cdus = np.flatnonzero(here & (shared or np.arange(site.n_cdus) == each.cdu))
        if not cdus.size:
            continue
        sent = record.sent if point.scope is Scope.SITE else record.sent[cdus]
        command = getattr(record.command, point.field)
        there = np.abs((command[cdus] if command.ndim else command) - each.value) < 1e-3
        verb = "holds" if sent.any() and there.all() else "asks for" if sent.any() else "would hold"
        said.append(
            f"An override{f' by {plain(each.by, 60)}' if each.by else ''} {verb} "
            f"{setpoint_name(site, point.name, cdus)} at "
            f"{units.show(each.value, point.quantity.unit)}, for another "
            f"{duration(each.until - record.time)}"
            + (f": “{plain(each.reason, 200)}”." if each.reason else ".")
        )
    for point in ACTUATORS.values() if record.reading.in_hand else ():
        values = getattr(record.reading.in_hand, point.field)
        places = np.arange(0) if point.scope is Scope.SITE else site.cdu_of(point.scope)
        held = np.isfinite(values) & (here[places] if places.size else True)
        if held.any():
            what = setpoint_name(
                site, point.name, np.unique(places[held]) if places.size else places
            )
            shown = units.show(values[held], point.quantity.unit)
            said.append(sentence(f"somebody at the BMS holds {what} in hand, at {shown}"))
    return said

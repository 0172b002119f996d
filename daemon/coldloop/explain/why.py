"""A reason as a sentence. The reason gives the cause, and the record every value beside it."""

import math
from collections.abc import Sequence

import numpy as np

from coldloop.control.record import TickRecord
from coldloop.explain.moves import Move
from coldloop.explain.stages import concerned
from coldloop.explain.units import Units, sentence
from coldloop.points import ACTUATORS, POINTS, Combine, Scope
from coldloop.reasons import Because, Reason

_SPENDERS = {
    "fan_power": "fans",
    "pump_power": "pumps",
    "cdu_pump_power": "pumps",
    "chiller_power": "chillers",
}
_FURTHER = {"dp": "any lower", "valve": "any other"}
_TAILS = {
    Because.BALANCE: ", following the branches' loads",
    Because.LEARNING: ", while the controller learns how the hall responds",
    Because.CONSTANT: ", as the config sets it",
}


def because(record: TickRecord, reasons: Sequence[Reason], move: Move, units: Units) -> str:
    """`reasons` are of one kind, about one setpoint. Only changed readings are told together."""
    reason, site = reasons[0], record.rules.site
    own = ACTUATORS[reason.actuator].quantity.unit
    effect = f"{move.name} {move.words}"
    # The second mention of a CDU in a sentence is "its".
    place = "" if reason.cdu is None else f"CDU {site.cdus[reason.cdu]}'s "

    def so(cause: str) -> str:
        again = place and cause.startswith(place)
        return sentence(f"{cause}, so {effect.replace(place, 'its ', 1) if again else effect}")

    def since(cause: str) -> str:
        again = place and effect.startswith(place)
        return sentence(f"{effect}, {cause.replace(place, 'its ', 1) if again else cause}")

    what, value = _measured(record, reason)
    unit = POINTS[reason.point or "branch_temperature"].quantity.unit
    aim = _aim(record, reason, units, unit)
    level = f"{what} is at {units.show(value, unit)}"
    match reason.kind:
        case Because.READING:
            changes = [_change(record, each, units) for each in reasons[:2]]
            changes[1:] = [each.replace(place, "its ", bool(place)) for each in changes[1:]]
            return so(" and ".join(changes))
        case Because.OVER_AIM | Because.UNDER_AIM:
            over = reason.kind is Because.OVER_AIM
            side = "over" if over else "under"
            if math.isnan(value):
                return so(f"{what} was last {side} {aim}")
            past = (value - reason.limit) * (1 if over else -1)
            if abs(past) < units.step(unit):
                return so(f"{level}, close to {aim}")
            return so(f"{level}{' and heading' if past < 0 else ','} {side} {aim}")
        case Because.AT_AIM:
            now = "" if math.isnan(value) else f", now {units.show(value, unit)},"
            return since(f"since with less cooling {what}{now} would pass {aim}")
        case Because.RESERVE:
            rise = units.difference(reason.change, "W")
            rise = "a sudden job" if math.isnan(reason.change) else f"{rise} more load"
            under = "" if math.isnan(reason.limit) else f" under {aim}"
            return since(f"to keep room for {rise}{under}")
        case Because.NOTICE:
            size = (
                "" if math.isnan(reason.change) else f" of {units.difference(reason.change, 'W')}"
            )
            return so(f"a job{size} is announced")
        case Because.CHEAPEST if reason.point in _SPENDERS and reason.other in _SPENDERS:
            further = _FURTHER.get(reason.actuator, "any warmer")
            dearer, cheaper = _SPENDERS[reason.point], _SPENDERS[reason.other]
            beyond = "" if move.still else " than that"
            return since(
                f"since {further}{beyond} would cost more in {dearer} than it saves in {cheaper}"
            )
        case Because.CHEAPEST:
            return since("which takes the least power")
        case Because.AT_LIMIT:
            limit = units.show(reason.limit, own)
            if math.isnan(reason.limit) or effect.endswith(f" {limit}"):
                return since(_end_of_range(record, reason, move))
            return since(f"and can go no further than {limit}")
    return sentence(effect + _TAILS.get(reason.kind, ""))


def _end_of_range(record: TickRecord, reason: Reason, move: Move) -> str:
    """A controller may keep to a narrower range than the guard's."""
    point = ACTUATORS[reason.actuator]
    if point.scope is not Scope.BRANCH:
        limits = record.rules.limits
        ends = getattr(
            limits.of(record.rules.site) if point.scope is Scope.CDU else limits, point.field
        )
        for end, word in zip(ends, ("lowest", "highest"), strict=True):
            there = np.asarray(end)[move.cdus] if np.ndim(end) else end
            if np.all(np.abs(there - reason.limit) < 1e-3):
                return f"the {word} that the limits allow"
    return "the end of its range"


def _is_target(record: TickRecord, reason: Reason) -> bool:
    objective = record.rules.objective
    return objective.kind == "track" and abs(reason.limit - objective.target_k) < 1e-3


def _aim(record: TickRecord, reason: Reason, units: Units, unit: str | None) -> str:
    if math.isnan(reason.limit):
        return "its aim"
    objective, word = record.rules.objective, "aim"
    ceilings_k = objective.ceiling_k, objective.chip_ceiling_k
    if _is_target(record, reason):
        word = "target"
    elif any(k and abs(reason.limit - k) < 1e-3 for k in ceilings_k):
        word = "ceiling"
    return f"the {units.show(reason.limit, unit)} {word}"


def _measured(record: TickRecord, reason: Reason) -> tuple[str, float]:
    """What the reason's point is called at its place, and its value there."""
    site, point = record.rules.site, POINTS[reason.point or "branch_temperature"]
    if point.name in ACTUATORS:
        label, values = f"{point.label} setpoint", getattr(record.in_force, point.field)
    else:
        label, values = point.label, getattr(record.reading, point.field)
    if point.scope is Scope.SITE:
        return f"the {label}", float(values)
    values = values[concerned(record, reason.cdu)[site.cdu_of(point.scope)]]
    known, combine = values[~np.isnan(values)], point.combine
    if combine is Combine.MAX and _is_target(record, reason):
        label, combine = f"mean {label}", Combine.MEAN
    elif combine is Combine.MAX:
        label = f"hottest {label.removesuffix(' temperature')}"
    if combine is Combine.SUM or not known.size:
        value = float(values.sum()) if known.size else math.nan
    else:
        value = float(known.max() if combine is Combine.MAX else known.mean())
    if reason.cdu is not None:
        return f"CDU {site.cdus[reason.cdu]}'s {label}", value
    return f"the hall's {label}" if combine is Combine.SUM else f"the {label}", value


def _change(record: TickRecord, reason: Reason, units: Units) -> str:
    what, _ = _measured(record, reason)
    if reason.point is None:
        return "the readings changed"
    if not (reason.change and math.isfinite(reason.change)):
        return f"{what} changed"
    verb = "rose" if reason.change > 0 else "fell"
    return f"{what} {verb} by {units.difference(reason.change, POINTS[reason.point].quantity.unit)}"

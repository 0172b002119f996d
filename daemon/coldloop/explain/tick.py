"""One tick in a few sentences: who has the plant, what moved and why, the most important first."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from coldloop.alarms import CONSEQUENCES
from coldloop.control.record import BASELINE, Shadow, TickRecord
from coldloop.explain import guard
from coldloop.explain.custody import controller, custody, own_words, uncooled
from coldloop.explain.moves import Move, Moves
from coldloop.explain.stages import concerned, hottest, hottest_name, is_out, reasons_of
from coldloop.explain.units import Unit, Units, sentence, within
from coldloop.explain.why import because
from coldloop.points import ACTUATORS, Scope
from coldloop.reasons import Because, Reason
from coldloop.signals import Command
from coldloop.site import Bools

_LEAD = 2
_MOST_REASONS = 4
#: These tell of a change, so they are never called steady.
_STIRRING = (Because.READING, Because.OVER_AIM, Because.NOTICE)
#: These name no reading of one CDU's, so all the CDUs that share one are told of together.
_SHARED = (Because.AT_LIMIT, Because.CHEAPEST, Because.CONSTANT, Because.LEARNING, Because.RESERVE)
#: These come and go with every move, and are told last.
_ROUTINE = (Because.SLEW, Because.WEAR)

_BySetpoint = dict[tuple[str, int | None], list[Reason]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    """Each part is empty where there is nothing to say."""

    #: Who has what Coldloop has not, and a warning if that is hot.
    custody: str
    #: A pause, a fallback or a controller's fault.
    controller: str = ""
    #: The answer, in one sentence or two. It is drawn from `guard` and `reasons`.
    why: tuple[str, ...] = ()
    #: Trips, holds, and each change to what was asked that is large enough to show.
    guard: tuple[str, ...] = ()
    #: The acting controller's.
    reasons: tuple[str, ...] = ()
    #: The hottest branch, and the load.
    state: str
    #: The controller's free text, quoted.
    own_words: str = ""
    challengers: tuple[str, ...] = ()
    #: The guard is answering a trip, so `why` goes before all else.
    leads: bool = False

    @property
    def text(self) -> str:
        who = [self.custody, self.controller]
        parts = [*self.why, *who] if self.leads else [*who, *self.why]
        return " ".join(filter(None, [*parts, self.own_words]))

    @property
    def rest(self) -> list[str]:
        """All that `text` leaves out."""
        told = self.text.lower()
        more = (self.state, *self.guard, *self.reasons, *self.challengers)
        return [each for each in more if each.lower() not in told]


def explain(record: TickRecord, unit: Unit = "C", cdu: int | None = None) -> str:
    return tell(replace(record, shadows=()) if record.shadows else record, unit, cdu).text


def tell(record: TickRecord, unit: Unit = "C", cdu: int | None = None) -> Explanation:
    """`cdu` is an index. With it, only what bears on that CDU is told."""
    units = Units(unit)
    if is_out(record, cdu):
        return Explanation(custody=custody(record, cdu), state=_state(record, units, cdu)[0])
    changes = guard.interventions(record, unit, cdu)
    urgent = [*guard.trip(record, units, cdu), *guard.holds(record, units, cdu)]
    ours = record.sent & concerned(record, cdu)
    last = _ROUTINE if record.sent.any() else (*_ROUTINE, Because.OBSERVED)
    urgent += [text for rule, text in changes if rule not in last]
    routine = [text for rule, text in changes if rule in last]
    reasons, moving, steady = _reasons(record, units, cdu)
    state, calm = _state(record, units, cdu)
    warning = uncooled(record, units, cdu)

    # Where somebody else has the plant, that is the first of the two sentences.
    lead = _LEAD if (urgent or moving) and (record.sent.any() or record.tripped.any()) else 1
    why = [*urgent, *reasons, *routine][:lead] or [state]
    if steady and calm and not urgent and not moving and ours.any():
        why = [f"Steady: {within(why[0])}"]
    elif not calm and len(why) < _LEAD and state not in why and not warning:
        why.append(state)
    challengers = (_challenger(record, shadow, units, cdu) for shadow in record.shadows)
    return Explanation(
        custody=" ".join(filter(None, [custody(record, cdu), warning])),
        controller=controller(record),
        why=tuple(why),
        guard=(*urgent, *routine),
        reasons=tuple(reasons),
        state=state,
        own_words=own_words(record),
        challengers=tuple(filter(None, challengers)),
        leads=bool((record.rules.site.any_by_cdu(record.tripped) & ours).any()) and not warning,
    )


def alarm_texts(record: TickRecord, unit: Unit = "C", cdu: int | None = None) -> list[str]:
    """Without those that only follow from a fault of the whole site, such as a lost broker."""
    hidden = {code for a in record.alarms if not a.cdus for code in CONSEQUENCES.get(a.code, ())}
    return [
        Units(unit).restate(each.text)
        for each in record.alarms
        if each.code not in hidden and (cdu is None or not each.cdus or cdu in each.cdus)
    ]


def situation(record: TickRecord) -> Hashable:
    """It changes when somebody should be told: not with the figures, nor with routine moves."""
    offer = record.offer
    return (
        (record.sent.tobytes(), record.custody(), record.left, record.paused),
        (record.controller, offer.controller, offer.standing),
        record.rules.site.any_by_cdu(record.tripped).tobytes(),
        frozenset(each.rule for each in record.interventions if each.rule in guard.GRAVE),
        record.orders.overrides,
    )


def gist(record: TickRecord) -> Hashable:
    """The situation, and what the first sentence is about, at whichever CDU."""
    if any(each.rule is Because.HEADROOM for each in record.interventions):
        return situation(record), Because.HEADROOM
    return situation(record), *((r.kind, r.actuator, r.point) for r in reasons_of(record)[:1])


def _reasons(record: TickRecord, units: Units, cdu: int | None) -> tuple[list[str], bool, bool]:
    """The sentences; whether any setpoint moves enough to show; and whether the first is steady."""
    moves, site = Moves(record, units), record.rules.site
    by_setpoint: _BySetpoint = {}
    # What is done matters more than what would be.
    sent = record.sent
    for reason in sorted(reasons_of(record), key=lambda reason: not _is_sent(reason, sent)):
        shared = ACTUATORS[reason.actuator].scope is Scope.SITE
        if cdu is None or shared or reason.cdu in (None, cdu):
            place = None if shared else reason.cdu if cdu is None else cdu
            alike = by_setpoint.setdefault((reason.actuator, place), [])
            alike += [reason] if not alike or reason.kind is alike[0].kind else []
    # A second CDU's supply says less than the first word about another actuator.
    first = {actuator: (actuator, place) for actuator, place in reversed(by_setpoint)}
    ranked = sorted(by_setpoint, key=lambda key: key != first[key[0]])
    told: list[tuple[list[Reason], Move]] = []
    for key in ranked:
        if len(told) == _MOST_REASONS or key not in by_setpoint:
            continue
        reasons, places = by_setpoint[key], _sharing(by_setpoint, key)
        move = moves.of(key[0], places or key[1])
        # A changed reading explains a move, and nothing where there is none.
        if move and not (move.still and reasons[0].kind is Because.READING):
            if len(told) == 1 and _cause(reasons) == _cause(told[0][0]):
                told[0] = told[0][0], told[0][1].and_(move)
            elif not told or move.digits >= 1 or ACTUATORS[key[0]].scope is not Scope.BRANCH:
                told.append((reasons, move))
    said = [because(record, reasons, move, units) for reasons, move in told]
    steady = all(move.still and why[0].kind not in _STIRRING for why, move in told[:1])

    offered = (name for name, p in ACTUATORS.items() if name in site.actuators)
    whole = {name: move for name in offered if (move := moves.of(name, cdu))}
    shown = {n: m for n, m in whole.items() if m.digits >= 1 and n != "valve"}
    unexplained = [move for name, move in shown.items() if name not in first]
    if not said and not unexplained:
        unexplained = [move for name, move in whole.items() if not move.still and name != "valve"]
        steady = not unexplained
        if steady and not all(move.sent for move in whole.values()):
            unexplained = list(whole.values())[:1]
    if unexplained:
        both = reduce(Move.and_, unexplained[:_LEAD])
        # A move that shows matters more than the reason for one that does not.
        said.insert(
            len(said) if shown.keys() & first.keys() else 0, sentence(f"{both.name} {both.words}")
        )
    return said, bool(shown), steady


def _is_sent(reason: Reason, sent: Bools) -> bool:
    shared = reason.cdu is None or ACTUATORS[reason.actuator].scope is Scope.SITE
    return bool(sent.any() if shared else sent[reason.cdu])


def _sharing(by_setpoint: _BySetpoint, key: tuple[str, int | None]) -> list[int]:
    """The CDUs that have the same reason for that actuator. They are taken out."""

    def cause(reason: Reason) -> str:
        return repr(replace(reason, cdu=None, move=0.0))

    own = by_setpoint[key][0]
    if own.kind not in _SHARED or key[1] is None:
        return []
    alike = [k for k, (first, *_) in by_setpoint.items() if cause(first) == cause(own)]
    for each in alike:
        del by_setpoint[each]
    return [cdu for _, cdu in alike if cdu is not None]


def _cause(reasons: list[Reason]) -> list[str]:
    """Reasons with the same cause are told in one sentence."""
    own = (Because.CHEAPEST, Because.AT_LIMIT, Because.BALANCE)
    return [
        repr((r.kind, r.cdu, r.point, r.change, r.limit, r.kind in own and r.actuator))
        for r in reasons
    ]


def _state(record: TickRecord, units: Units, cdu: int | None) -> tuple[str, bool]:
    """And whether all is under the ceiling."""
    site, objective, reading = record.rules.site, record.rules.objective, record.reading
    if (branch := hottest(record, cdu)) is None:
        return "No branch temperature is known.", False
    here = site.per_branch(concerned(record, cdu))
    peak_k = reading.branch_temperature_k[branch]
    text = f"{hottest_name(site, branch, cdu)} is at {units.show(peak_k, 'K')}"
    calm = bool(peak_k <= objective.ceiling_k)
    if objective.kind == "energy" or not calm:
        text += f", {_gap(peak_k, objective.ceiling_k, 'ceiling', units)}"
    else:
        mean_k = np.nanmean(reading.branch_temperature_k[here])
        text += f", and the mean is {_gap(mean_k, objective.target_k, 'target', units)}"
    load_w = reading.branch_power_w[here].sum()
    if not math.isnan(load_w):
        text += f"; {'hall' if cdu is None else 'CDU'} load is {units.show(load_w, 'W')}"
    return f"{text}.", calm


def _gap(value_k: float, aim_k: float, aim: str, units: Units) -> str:
    side = "above" if value_k > aim_k else "below"
    near = abs(value_k - aim_k) < units.step("K") / 2
    distance = "at" if near else f"{units.difference(value_k - aim_k, 'K')} {side}"
    return f"{distance} the {units.show(aim_k, 'K')} {aim}"


def _challenger(record: TickRecord, shadow: Shadow, units: Units, cdu: int | None) -> str:
    """Told as if it had acted, with nothing sent."""
    if shadow.command is None:
        return ""
    proposal, name = shadow.offer.proposal, shadow.offer.controller
    wanted = {p.field: getattr(proposal, p.field, None) for p in ACTUATORS.values()}
    command = replace(shadow.command, **{k: v for k, v in wanted.items() if v is not None})
    imagined = replace(
        record,
        offer=shadow.offer,
        controller=BASELINE if proposal is None else name,
        reading=replace(record.reading, in_control=False, taken=None, readback=record.in_force),
        command=Command(*command.arrays()),
        interventions=(),
    )
    said, *_ = _reasons(imagined, units, cdu)
    return f"Under {name}, a challenger: {said[0]}" if said else ""

"""Where a setpoint is going, in words: from what is in force to what was asked."""

from dataclasses import dataclass, replace

import numpy as np

from coldloop.control.record import TickRecord
from coldloop.explain.stages import asked, cdus_of, concerned, setpoint_name
from coldloop.explain.units import Units
from coldloop.points import ACTUATORS, Scope
from coldloop.reasons import Because
from coldloop.site import Ints

#: After these, what was asked still says where the setpoint is going, or which way.
_STILL_FOLLOWED = (Because.SLEW, Because.RANGE, Because.VALVE_FLOOR, Because.WEAR)
#: A setpoint that would take longer than this to move by one shown digit is standing still.
_STILL_S = 120.0


@dataclass(frozen=True, slots=True)
class Move:
    #: "CDU 3's supply".
    name: str
    #: "is going from 31.0 to 29.5 °C".
    words: str
    cdus: Ints
    #: The largest change, in shown digits.
    digits: float
    still: bool
    sent: bool
    #: The words of several moves, with only commas between them.
    listed: str = ""

    def and_(self, other: "Move") -> "Move":
        """Both in one clause, or the one that moves. A second mention of the CDU is "its"."""
        if self.still != other.still:
            return other if self.still else self
        mine, theirs = self.name.rpartition("'s ")[0], other.name.rpartition("'s ")
        name = f"its {theirs[2]}" if mine and mine == theirs[0] else other.name
        head, tail = self.listed or self.words, f"{name} {other.words}"
        return replace(self, words=f"{head} and {tail}", listed=f"{head}, {tail}")


class Moves:
    def __init__(self, record: TickRecord, units: Units) -> None:
        self._record, self._units = record, units
        self._asked, self._in_force, self._sent = asked(record), record.in_force, record.sent

    def of(self, actuator: str, cdu: int | list[int] | None) -> Move | None:
        """None where a trip, an override or the like has taken it from the controller."""
        record, point = self._record, ACTUATORS[actuator]
        site, shared = record.rules.site, point.scope is Scope.SITE
        old, new = (np.ravel(getattr(s, point.field)) for s in (self._in_force, self._asked))
        command = np.ravel(getattr(record.command, point.field))
        new = site.shares(new) if point.scope is Scope.BRANCH else new
        tripped = site.any_by_cdu(record.tripped)
        free = concerned(record, None) if shared else concerned(record, cdu) & ~tripped
        if shared and tripped.any():
            return None
        for each in record.interventions:
            if each.actuator != actuator or each.rule is Because.SLEW:
                continue
            new = np.where(np.isin(np.arange(new.size), each.where), command, new)
            if each.rule not in _STILL_FOLLOWED:
                free[slice(None) if shared else cdus_of(site, each)] = False
        sent = bool((free & self._sent).any())
        free &= self._sent if sent else True
        if not free.any():
            return None
        own, units = point.quantity.unit, self._units
        if (
            point.scope is Scope.CDU
            and (moving := free & (np.abs(new - old) >= units.step(own))).any()
        ):
            free = moving
        if not shared:
            at = free[site.cdu_of(point.scope)]
            old, new = old[at], new[at]

        change = (new - old) / units.step(own)
        up, down = (float(np.fmax.reduce(side, initial=0.0)) for side in (change, -change))
        least = min(record.rules.period_s / _STILL_S, 0.5)
        still, now = max(up, down) < least, units.show(new, own)
        one_way, way = min(up, down) < least, "up" if up > down else "down"
        if point.scope is Scope.BRANCH:
            verbs = ("stay", "would stay") if still else ("are shifting", "would shift")
            rest = f"at {now}" if still else f"to {now}" if max(up, down) >= 1 else "a little"
        elif np.isnan(old).all():
            verbs, rest, still = ("is set", "would be set"), f"to {now}", False
        elif still:
            verbs, rest = ("stays", "would stay"), f"at {now}"
        elif not one_way:
            verbs, rest = ("is being adjusted", "would be adjusted"), f"to {now}"
        elif units.show(old, own) == now:
            verbs, rest = ("is edging", "would edge"), f"{way} from {now}"
        else:
            verbs, rest = ("is going", "would go"), f"from {units.number(old, own)} to {now}"
        cdus = np.flatnonzero(free)
        name = setpoint_name(site, actuator, cdus)
        return Move(name, f"{verbs[not sent]} {rest}", cdus, max(up, down), still, sent)

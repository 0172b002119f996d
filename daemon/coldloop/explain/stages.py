"""What follows from a record alone: what was asked, for what reasons, and where it is hottest."""

from dataclasses import replace

import numpy as np

from coldloop.codes import Mode
from coldloop.control.record import BASELINE, Intervention, TickRecord
from coldloop.points import ACTUATORS, Scope
from coldloop.reasons import Because, Reason
from coldloop.signals import Setpoints
from coldloop.site import Bools, Ints, Site

#: The reading behind each of Coldloop's own rules that has one.
_BEHIND = {
    Because.TRIP: "branch_temperature",
    Because.BLIND: "branch_temperature",
    Because.OBSERVED: "branch_temperature",
    Because.HEADROOM: "branch_power",
    Because.DEW_POINT: "dew_point",
}


def asked(record: TickRecord) -> Setpoints:
    """What the controller that acted asked for, before any override and before the guard."""
    wanted = Setpoints(*record.command.arrays())
    for each in reversed(record.interventions):
        name = ACTUATORS[each.actuator].field
        values = np.array(getattr(wanted, name))
        values.flat[each.where] = each.asked
        wanted = replace(wanted, **{name: values})
    return wanted


def reasons_of(record: TickRecord) -> list[Reason]:
    """The controller's reasons where it acted, and the baseline's where that did."""
    proposal = None if record.controller == BASELINE else record.offer.proposal

    def spoke(reason: Reason) -> bool:
        point = ACTUATORS[reason.actuator]
        if proposal is None or getattr(proposal, point.field) is None:
            return False
        if proposal.abstain is None or point.scope is Scope.SITE:
            return True
        return not np.all(np.asarray(proposal.abstain)[... if reason.cdu is None else reason.cdu])

    given = [*filter(spoke, proposal.reasons)] if proposal else []
    given += [reason for reason in record.baseline_reasons if not spoke(reason)]
    offered = record.rules.site.actuators
    return [
        reason for reason in given if reason.actuator in offered and not is_out(record, reason.cdu)
    ]


def guard_reasons(record: TickRecord) -> list[Reason]:
    """One for each intervention. Its `move` is the largest change to what was asked."""
    site, limits, found = record.rules.site, record.rules.limits, []
    for each in record.interventions:
        changes, cdus = each.applied - each.asked, cdus_of(site, each)
        worst = int(np.nan_to_num(np.abs(changes)).argmax())
        limit = np.nan
        if each.rule in (Because.RANGE, Because.DEW_POINT):
            limit = each.applied[worst]
        elif each.rule is Because.TRIP:
            limit = limits.of(site).branch_trip_k[record.tripped].min(initial=np.inf)
        cdu = int(cdus[0]) if cdus.size and cdus[0] == cdus[-1] else None
        point, move = _BEHIND.get(each.rule), float(changes[worst])
        found.append(Reason(each.rule, each.actuator, cdu, point, move=move, limit=float(limit)))
    return found


def is_out(record: TickRecord, cdu: int | None) -> bool:
    return cdu is not None and record.orders.modes[cdu : cdu + 1] == (Mode.OUT,)


def concerned(record: TickRecord, cdu: int | list[int] | None) -> Bools:
    """Those CDUs, or else all that are in service."""
    count = record.rules.site.n_cdus
    if cdu is not None:
        chosen = np.zeros(count, bool)
        chosen[cdu] = True
        return chosen
    modes = record.orders.modes
    return np.array(modes) != Mode.OUT if Mode.OUT in modes else np.ones(count, bool)


def hottest(record: TickRecord, cdu: int | None = None) -> int | None:
    """The flat index of the hottest branch in service, or None if no temperature is known."""
    return hottest_among(record, record.rules.site.per_branch(concerned(record, cdu)))


def hottest_among(record: TickRecord, branches: Bools) -> int | None:
    temperature_k = record.reading.branch_temperature_k
    known = branches & ~np.isnan(temperature_k)
    return int(np.where(known, temperature_k, -np.inf).argmax()) if known.any() else None


def cdus_of(site: Site, intervention: Intervention) -> Ints:
    """The CDU of each of its places. The facility water has none."""
    scope = ACTUATORS[intervention.actuator].scope
    return intervention.where[:0] if scope is Scope.SITE else site.cdu_of(scope)[intervention.where]


def branch_name(site: Site, branch: int) -> str:
    cdu, name = site.branch_names[branch]
    return f"CDU {cdu}" + f", branch {name}" * bool(site.branch_counts.max() > 1)


def hottest_name(site: Site, branch: int, cdu: int | str | None) -> str:
    """Of the hall, or of one CDU."""
    if cdu is None:
        return f"The hottest branch ({branch_name(site, branch)})"
    owner, name = site.branch_names[branch]
    return f"CDU {owner}'s hottest branch" + f" ({name})" * bool(site.branch_counts.max() > 1)


def branch_of(site: Site, branch: int, owner: str = "") -> str:
    """`CDU 3's branch 2`, or `CDU 3's branch` where each has one. `owner` may be "its"."""
    cdu, name = site.branch_names[branch]
    owner = owner or f"CDU {cdu}'s"
    return f"{owner} branch" + f" {name}" * bool(site.branch_counts.max() > 1)


def setpoint_name(site: Site, actuator: str, cdus: Ints) -> str:
    """`CDU 3's supply`, `the supply on CDUs 1 and 2`, or `the facility water`."""
    point = ACTUATORS[actuator]
    if point.scope is Scope.SITE:
        return f"the {point.label}"
    if len(cdus) == 1:
        return f"{site.name_cdus(cdus)}'s {point.label}"
    return (
        f"the {point.label} on {'every CDU' if len(cdus) == site.n_cdus else site.name_cdus(cdus)}"
    )

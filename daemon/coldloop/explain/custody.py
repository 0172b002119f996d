"""Who has the plant, and which controller acted."""

import numpy as np

from coldloop.alarms import AlarmCode
from coldloop.codes import Custody, Health
from coldloop.control.record import Offer, TickRecord
from coldloop.explain.stages import branch_of, concerned, hottest_among
from coldloop.explain.units import Units, duration
from coldloop.site import Ints, Site
from coldloop.text import counted, plain

_QUOTE_LIMIT = 600
_WHY = {
    Custody.PAUSED: "control is paused",
    Custody.LEAK: "a leak is reported",
    Custody.DISABLED: "the enable signal is withdrawn",
    Custody.INTERLOCK_UNKNOWN: "a leak or enable signal cannot be read",
    Custody.BLIND: "no branch temperature can be read",
    Custody.TRIAL: "it is the BMS's turn in the trial",
    Custody.OBSERVE: "Coldloop is in observe mode there",
    Custody.SHADOW: "Coldloop is in shadow mode, and sends nothing",
    Custody.WAITING: "Coldloop is waiting to take over",
    Custody.CUT_OFF: "Coldloop is cut off from the broker or device, and sends nothing",
}
_OTHERS = {
    Custody.RIVAL: "Another Coldloop claims {place}, so this one sends nothing",
    Custody.STANDBY: "This Coldloop is the standby for {place}, and sends nothing",
}
# Format 1 did not record the plant's own reason. Its alarms tell some of them.
_BY_ALARM = {AlarmCode.BROKER: Custody.CUT_OFF, AlarmCode.RIVAL: Custody.RIVAL}


def left_to_others(record: TickRecord, cdu: int | None = None) -> dict[Custody, Ints]:
    """The CDUs whose command was not sent, by the cause."""
    unsent = ~record.sent
    if cdu is not None:
        unsent &= concerned(record, cdu)
    groups = [np.flatnonzero(unsent)]
    if record.left and groups[0].size:
        left = np.array(record.left)
        groups = [np.flatnonzero(unsent & (left == why)) for why in dict.fromkeys(record.left)]
    causes: dict[Custody, Ints] = {}
    for cdus in filter(len, groups):
        cause = record.custody(int(cdus[0]))
        if cause is Custody.WAITING:
            cause = next((_BY_ALARM[a.code] for a in record.alarms if a.code in _BY_ALARM), cause)
        causes[cause] = np.union1d(causes[cause], cdus) if cause in causes else cdus
    return causes


def custody(record: TickRecord, cdu: int | None = None) -> str:
    """Who has what Coldloop has not, and why. Empty while Coldloop has it all."""
    site, said = record.rules.site, []
    if not site.actuators:
        return "The site maps no setpoint, so Coldloop only watches."
    for cause, cdus in left_to_others(record, cdu).items():
        words = who_has(site, cause, cdus)
        if cause is Custody.WAITING and record.baseline_reason and not record.baseline_reasons:
            words = words.replace(" is waiting", " is in shadow mode, or is waiting")
        said.append(f"{words}.")
    return " ".join(said)


def who_has(site: Site, cause: Custody, cdus: Ints) -> str:
    place = "the plant" if len(cdus) == site.n_cdus else site.name_cdus(cdus)
    if cause is Custody.OUT:
        return f"{site.name_cdus(cdus)} {'is' if len(cdus) == 1 else 'are'} out of service"
    if cause in _OTHERS:
        return _OTHERS[cause].format(place=place)
    return f"The BMS has {place}: {_WHY[cause]}"


def uncooled(record: TickRecord, units: Units, cdu: int | None) -> str:
    """A warning, for a hot branch that Coldloop can do nothing for."""
    site, ceiling_k = record.rules.site, record.rules.objective.ceiling_k
    temperature_k = record.reading.branch_temperature_k
    theirs = concerned(record, cdu) & (~record.sent if site.actuators else True)
    hot = site.per_branch(theirs) & (record.tripped | (temperature_k > ceiling_k))
    if (branch := hottest_among(record, hot)) is None:
        return ""
    limit = f"over the {units.show(ceiling_k, 'K')} ceiling"
    if record.tripped[branch]:
        trip_k = record.rules.limits.of(site).branch_trip_k[branch]
        limit = f"having reached the {units.show(trip_k, 'K')} trip temperature"
    more = int(site.any_by_cdu(hot).sum()) - 1
    others = f", nor {counted(more, 'other hot CDU')}" if more else ""
    level = f"{branch_of(site, branch)} is at {units.show(temperature_k[branch], 'K')}"
    who = "this Coldloop" if record.custody() in _OTHERS else "Coldloop"
    return f"Warning: {level}, {limit}, and {who} is not cooling it{others}."


def controller(record: TickRecord) -> str:
    """Empty while the controller in charge acts on an answer of its own."""
    offer, proposal, sent = record.offer, record.offer.proposal, record.sent.any()
    if record.paused:
        return "Control is paused, which leaves the baseline." if sent else ""
    if record.fallback:
        verb = "stands" if sent else "would stand"
        return f"The baseline {verb} in for {offer.controller}, which {absence(offer)}."
    said = []
    if offer.fault is not None and proposal is not None:
        said.append(
            f"{offer.controller} {offer.fault.text}, so its proposal of "
            f"{duration(offer.age_s)} ago holds until it expires."
        )
    if proposal is not None and proposal.abstain is not None:
        cdus = record.rules.site.name_cdus(np.flatnonzero(proposal.abstain))
        said.append(f"{offer.controller} leaves {cdus} to the baseline.")
    return " ".join(said)


def absence(offer: Offer) -> str:
    """It continues "the controller, which …"."""
    if offer.fault is None:
        return "has no current proposal" if offer.standing == Health.STARTING else "abstains"
    since: dict[str, str] = {
        Health.LOCKED_OUT: ", and is locked out until an operator swaps or resumes",
        Health.RECOVERING: ", and must now answer well for a spell",
    }
    return offer.fault.text + since.get(offer.standing, "")


def own_words(record: TickRecord) -> str:
    offer, proposal = record.offer, record.offer.proposal
    if record.controller != offer.controller or proposal is None:
        words = "" if record.baseline_reasons else record.baseline_reason
        return words and f"In the baseline's own words: “{words}”"
    if offer.doubts:
        return f"{offer.controller}'s own words are withheld, as the record does not bear them out."
    words = plain(proposal.rationale, _QUOTE_LIMIT)
    return words and f"In {offer.controller}'s own words: “{words}”"

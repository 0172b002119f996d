"""The alarms that follow from a tick's own readings and verdict."""

import math

import numpy as np

from coldloop.alarms import Alarm, AlarmCode
from coldloop.codes import Custody, Health
from coldloop.control.custody import having
from coldloop.control.guard import Verdict
from coldloop.control.headroom import coldest_water_k
from coldloop.control.record import Offer, Rules
from coldloop.reasons import Because
from coldloop.signals import Measurements, Reading
from coldloop.site import Bools, Site

#: A few hot CDUs may hold the facility water at its coldest for this long before it is an alarm.
COSTLY_S = 1800.0
#: The other CDUs have at least this much room under the ceiling, or the cold is theirs too.
_SPARE_K = 4.0
#: A controller that runs at the ceiling is not over it.
_OVER_K = 0.05

_HANDED_BACK = {
    Custody.LEAK: "A leak is reported{on}.",
    Custody.DISABLED: "The enable signal is withdrawn{on}.",
    Custody.INTERLOCK_UNKNOWN: "A leak or enable signal cannot be read{on}.",
    Custody.BLIND: "No branch temperature has been known for longer than limits.blind_s.",
}


def _on(site: Site, code: AlarmCode, text: str, cdus: Bools | None) -> list[Alarm]:
    """An alarm on the flagged CDUs, which `text` names as {cdus}; or none."""
    if cdus is None or not np.count_nonzero(cdus):
        return []
    where = np.flatnonzero(cdus)
    return [Alarm(code, text.format(cdus=site.name_cdus(where)), tuple(where.tolist()))]


def heat_alarms(rules: Rules, seen: Measurements, verdict: Verdict) -> list[Alarm]:
    site, objective = rules.site, rules.objective
    alarms = []
    if np.count_nonzero(verdict.tripped):
        text = "A branch reached the trip temperature on {cdus}."
        alarms += _on(site, AlarmCode.TRIP, text, site.any_by_cdu(verdict.tripped))
    over = seen.branch_temperature_k > objective.ceiling_k + _OVER_K
    if np.count_nonzero(over):
        text = "A branch is over its ceiling on {cdus}."
        alarms += _on(site, AlarmCode.CEILING, text, site.any_by_cdu(over))
    if objective.chip_ceiling_k is not None:
        over = seen.chip_temperature_k > objective.chip_ceiling_k + _OVER_K
        text = "A chip is over its ceiling on {cdus}."
        alarms += _on(site, AlarmCode.CEILING, text, site.any_by_cdu(over))
    return alarms + _dew_point_alarms(rules, seen, verdict)


def _dew_point_alarms(rules: Rules, seen: Measurements, verdict: Verdict) -> list[Alarm]:
    site, limits = rules.site, rules.limits
    if "dew_point" not in site.sensors:
        return []
    alarms = []
    if (seen.dew_point_k + limits.dew_point_margin_k > limits.of(site).supply_k[1]).any():
        text = "limits.supply_k is too low to clear the dew point."
        alarms.append(Alarm(AlarmCode.DEW_POINT, text))
    held_up = np.zeros(site.n_cdus, bool)
    for each in verdict.interventions:
        held_up[each.where if each.rule is Because.DEW_POINT else []] = True
    dew_point = "The unknown dew point" if math.isnan(seen.dew_point_k) else "The dew point"
    text = f"{dew_point} keeps full cooling from a trip on {{cdus}}. Check the humidity sensor."
    conflict = held_up & site.any_by_cdu(verdict.tripped)
    return alarms + _on(site, AlarmCode.DEW_POINT, text, conflict)


def custody_alarms(
    site: Site, reading: Reading, hand_back: Custody, left: tuple[Custody, ...]
) -> list[Alarm]:
    """What cannot be read because the plant is cut off is the plant's own alarm to raise."""
    alarms = []
    for cause, text in _HANDED_BACK.items() if hand_back or left else ():
        if reading.custody is Custody.CUT_OFF and cause not in (Custody.LEAK, Custody.DISABLED):
            continue
        if hand_back is cause:
            flagged = {Custody.LEAK: reading.cdu_leak > 0, Custody.DISABLED: reading.cdu_enable < 1}
            where = np.flatnonzero(flagged.get(cause, []))
            on = f" on {site.name_cdus(where)}" if where.size else ""
            alarms.append(Alarm(AlarmCode.HAND_BACK, text.format(on=on)))
        alarms += _on(site, AlarmCode.HAND_BACK, text.format(on=" on {cdus}"), having(left, cause))
    return alarms


def controller_alarms(offer: Offer, fallback: bool) -> list[Alarm]:
    if offer.standing == Health.LOCKED_OUT:
        text = f"{offer.controller} is locked out. Mend it, then swap to it, or resume."
        return [Alarm(AlarmCode.LOCKED_OUT, text)]
    if fallback and offer.fault is not None:
        text = f"The baseline stands in for {offer.controller}, which {offer.fault.text}."
        return [Alarm(AlarmCode.FALLBACK, text)]
    return [
        Alarm(alarm.code, f"{offer.controller} says: “{alarm.text}”", alarm.cdus)
        for alarm in (offer.proposal.alarms if offer.proposal else ())
    ]


def costly(rules: Rules, seen: Measurements, tower_k: float) -> Bools | None:
    """The few CDUs that stay hot on the coldest facility water, while the rest have room."""
    site, tuning = rules.site, rules.tuning
    if "tower" not in site.actuators or tower_k > coldest_water_k(rules, seen) + 1.0:
        return None
    room_k = rules.objective.ceiling_k - site.max_by_cdu(seen.branch_temperature_k)
    hot: Bools = room_k < tuning.margin_k
    few = 0 < 3 * hot.sum() <= np.count_nonzero(room_k > -np.inf) + 1
    return hot if few and not (~hot & (room_k < _SPARE_K)).any() else None


def costly_alarms(site: Site, cdus: Bools | None) -> list[Alarm]:
    text = (
        "The whole hall's facility water is at its coldest for {cdus} alone. "
        "Check the flow and the sensors there."
    )
    return _on(site, AlarmCode.COSTLY, text, cdus)

"""One tick as the page shows it: every CDU's peak, and the worst few in full. Values are SI.

A proposal's details are left out, since they may hold a model's unchecked text.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from coldloop.control.guard import Intervention
from coldloop.control.proposals import complete
from coldloop.control.record import BASELINE, Offer, TickRecord
from coldloop.control.step import observe
from coldloop.journal.explain import describe_intervention, sentences
from coldloop.signals import Setpoints
from coldloop.site import Floats, Ints, Site
from coldloop.text import plain

LISTED_CDUS = 12
LISTED_BRANCHES = 6


def tick_view(record: TickRecord, wanted_cdu: str = "") -> dict[str, Any]:
    """`wanted_cdu` names one to list first, however well it is doing."""
    rules, reading = record.rules, record.reading
    site, temperature_k = rules.site, reading.branch_temperature_k
    baseline = observe(
        reading, record.before, rules, record.tick, record.time_s
    ).observation.baseline
    stages = {
        "proposed": complete(None if record.paused else record.offer.proposal, baseline, site),
        "sent": record.command,
    }
    # What a shadow asks for says more than the one step towards it that the guard would allow.
    shadows = [
        None if shadow.command is None else complete(shadow.offer.proposal, baseline, site)
        for shadow in record.shadows
    ]
    peak_k, tripped = site.max_by_cdu(temperature_k), site.any_by_cdu(record.tripped)
    blind = site.any_by_cdu(np.isnan(temperature_k))
    listed = _worst_first(peak_k + 1e3 * blind + 1e6 * tripped, LISTED_CDUS).tolist()
    if wanted_cdu in site.cdus and site.n_cdus > LISTED_CDUS:
        wanted = site.cdus.index(wanted_cdu)
        listed = [wanted, *(cdu for cdu in listed if cdu != wanted)][:LISTED_CDUS]
    return {
        "tick": record.tick,
        "time": record.time,
        "acting": record.controller,
        "fallback": record.fallback,
        "paused": record.paused,
        "hand_back": record.hand_back,
        "in_control": reading.in_control,
        "offer": _offer(record.offer, record),
        "shadows": [_offer(shadow.offer, record) for shadow in record.shadows],
        "why": why(record),
        "alarms": [{"code": alarm.code, "text": plain(alarm.text)} for alarm in record.alarms],
        "interventions": [
            {"rule": each.rule, "text": describe_intervention(site, each)}
            for each in record.interventions
        ],
        "objective": rules.objective.model_dump(),
        "trip_k": rules.limits.branch_trip_k,
        "actuators": sorted(site.actuators),
        "plant": {
            "wet_bulb_k": reading.wet_bulb_k,
            "tower_temperature_k": reading.tower_temperature_k,
            "fan_power_w": reading.fan_power_w,
            "pump_power_w": reading.pump_power_w,
            "load_w": reading.branch_power_w.sum(),
            **{name: stage.tower_k for name, stage in stages.items()},
            "shadows": [None if each is None else each.tower_k for each in shadows],
        },
        "hall": {
            "names": site.cdus,
            "peak_k": peak_k.round(2),
            "tripped": np.flatnonzero(tripped),
            "blind": np.flatnonzero(blind),
        },
        "cdus": [_cdu(record, cdu, stages, shadows) for cdu in listed],
    }


def why(record: TickRecord) -> str:
    """The explanation up to what was sent: the plant's state, and who acted for what reason."""
    return " ".join(sentences(replace(record, interventions=(), shadows=(), alarms=()))[:-1])


def _worst_first(badness: Floats, most: int) -> Ints:
    """All in their own order if they are few, so that a small site's rows hold still."""
    if len(badness) <= most:
        return np.arange(len(badness))
    return np.argsort(-np.nan_to_num(badness, nan=1e5), kind="stable")[:most]


def _offer(offer: Offer, record: TickRecord) -> dict[str, Any]:
    rationale = "" if offer.proposal is None else offer.proposal.rationale
    if offer.controller == BASELINE:
        rationale = record.baseline_reason
    return {
        "controller": offer.controller,
        "version": plain(offer.version, 60),
        "standing": offer.standing,
        "age_s": offer.age_s,
        "fault": "" if offer.fault is None else plain(offer.fault.text, 300),
        "rationale": "" if offer.doubts else plain(rationale),
        "withheld": bool(offer.doubts),
    }


def _cdu(
    record: TickRecord, cdu: int, stages: dict[str, Setpoints], shadows: list[Setpoints | None]
) -> dict[str, Any]:
    site, reading = record.rules.site, record.reading
    own = site.first_branch[cdu] + np.arange(site.branch_counts[cdu])
    shown = own[_worst_first(reading.branch_temperature_k[own], LISTED_BRANCHES)]

    def setpoints(stage: Setpoints | None) -> dict[str, Any] | None:
        if stage is None:
            return None
        return {
            "supply": stage.supply_k[cdu],
            "dp": stage.dp_kpa[cdu],
            "valve": stage.valves[shown],
        }

    return {
        "place": cdu,
        "name": site.cdus[cdu],
        "supply_temperature_k": reading.supply_temperature_k[cdu],
        "load_w": reading.branch_power_w[own].sum(),
        "more_branches": len(own) - len(shown),
        "branches": [
            {
                "name": site.branch_names[branch][1],
                "temperature_k": reading.branch_temperature_k[branch],
                "power_w": reading.branch_power_w[branch],
                "tripped": record.tripped[branch],
            }
            for branch in shown
        ],
        "rules": [
            {"rule": each.rule, "actuator": each.actuator}
            for each in record.interventions
            if each.actuator != "tower" and cdu in _cdus(site, each)
        ],
        **{name: setpoints(stage) for name, stage in stages.items()},
        "shadows": [setpoints(each) for each in shadows],
    }


def _cdus(site: Site, intervention: Intervention) -> Ints:
    by_branch = intervention.actuator == "valve"
    return np.unique(site.cdu_of_branch[intervention.where]) if by_branch else intervention.where

"""One tick as the page shows it. Every amount is rounded here, once, as the sentences round it.

A proposal's details are left out, since they may hold a model's unchecked text.
"""

from typing import Any

import numpy as np

from coldloop.codes import Mode
from coldloop.config.model import ModelSettings
from coldloop.control.record import TickRecord
from coldloop.errors import InputError
from coldloop.explain import Units, describe_intervention, tell
from coldloop.text import did_you_mean, plain
from coldloop.web.cards import Cards, worst_first
from coldloop.web.words import holder, sent

LISTED_CDUS = 12


def cdu_index(record: TickRecord, name: str) -> int | None:
    names = record.rules.site.cdus
    if name and name not in names:
        raise InputError(
            f"The site has no CDU named “{plain(name, 100)}”.{did_you_mean(name, names)}"
        )
    return names.index(name) if name else None


def tick_view(
    record: TickRecord, model: ModelSettings, units: Units, cdu: int | None = None
) -> dict[str, Any]:
    """With `cdu`, that one in full. Otherwise every CDU's peak, and the worst few as cards."""
    site, cards = record.rules.site, Cards(record, units)
    said = [
        (each.rule, describe_intervention(record, each, units.unit, cdu))
        for each in record.interventions
    ]
    view = {
        "tick": record.tick,
        "time": record.time,
        "sent": sent(record).any(),
        "control": _control(record, units, cdu),
        "alarms": [
            {"code": alarm.code, "text": units.restate(alarm.text)}
            for alarm in record.alarms
            if cdu is None or not alarm.cdus or cdu in alarm.cdus
        ],
        "interventions": [{"rule": rule, "text": text} for rule, text in said if text],
        "facility": cards.facility(model),
    }
    if cdu is not None:
        return view | {"cdu": cards.in_full(cdu), "hall": {"names": site.cdus}}

    temperature_k = record.reading.branch_temperature_k
    peak_k, tripped = site.max_by_cdu(temperature_k), site.any_by_cdu(record.tripped)
    blind, out = site.any_by_cdu(np.isnan(temperature_k)), np.array(record.modes) == Mode.OUT
    badness = np.where(out, -1.0, np.nan_to_num(peak_k) + 1e3 * blind + 1e6 * tripped)
    return view | {
        "scale": cards.scale(None),
        "figures": cards.figures(None),
        "cdus": [cards.cdu(each) for each in worst_first(badness, LISTED_CDUS).tolist()],
        "hall": {
            "names": site.cdus,
            "peak_k": peak_k.round(2),
            "peaks": [units.show(each, "K") for each in peak_k.tolist()],
            "tripped": np.flatnonzero(tripped),
            "blind": np.flatnonzero(blind),
            "out": np.flatnonzero(out),
        },
    }


def _control(record: TickRecord, units: Units, cdu: int | None) -> dict[str, Any]:
    told, (who, badges) = tell(record, units.unit, cdu), holder(record, cdu)
    apart = {*told.guard, *told.challengers}
    return {
        "who": who,
        "version": plain(record.offer.version, 60) if who == record.offer.controller else "",
        "badges": badges,
        "why": told.text,
        "more": " ".join(each for each in told.rest if each not in apart),
        "challengers": [
            {
                "name": (name := plain(shadow.offer.controller, 100)),
                "health": shadow.offer.standing,
                "why": next((each for each in told.challengers if f" {name}," in each), ""),
            }
            for shadow in record.shadows
        ],
    }

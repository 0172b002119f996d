"""The page's short words: who has the plant, and the badges that say why."""

from typing import TypedDict

import numpy as np

from coldloop.codes import Custody
from coldloop.control.record import TickRecord
from coldloop.explain import left_to_others
from coldloop.site import Bools
from coldloop.text import plain

_BMS = "The plant's BMS"
#: For each reason why Coldloop sends nothing: who has the plant, a badge's text, and its tone.
_CUSTODY = {
    Custody.PAUSED: (_BMS, "paused", "warn"),
    Custody.LEAK: (_BMS, "handed back: leak", "bad"),
    Custody.DISABLED: (_BMS, "handed back: not enabled", "warn"),
    Custody.INTERLOCK_UNKNOWN: (_BMS, "handed back: interlock unknown", "bad"),
    Custody.BLIND: (_BMS, "handed back: no sensors", "bad"),
    Custody.TRIAL: (_BMS, "the BMS's turn in the trial", "note"),
    Custody.OBSERVE: (_BMS, "observed", "note"),
    Custody.OUT: ("Not Coldloop", "out of service", ""),
    Custody.SHADOW: (_BMS, "shadow mode", "note"),
    Custody.WAITING: (_BMS, "not taken over", "warn"),
    Custody.CUT_OFF: (_BMS, "no connection", "bad"),
    Custody.RIVAL: ("Another Coldloop", "rival", "bad"),
    Custody.STANDBY: ("Not this Coldloop", "standby", "note"),
}


class Badge(TypedDict):
    text: str
    #: "good", "note", "warn", "bad", or "" for grey.
    tone: str


def badge(text: str, tone: str = "") -> Badge:
    return {"text": text, "tone": tone}


def sent(record: TickRecord) -> Bools:
    """A site that maps no setpoint is sent nothing, whatever its mode."""
    return record.sent & bool(record.rules.site.actuators)


def holder(record: TickRecord, cdu: int | None = None) -> tuple[str, list[Badge]]:
    """Who has that CDU, or the site, and why Coldloop has not all of it."""
    site, ours = record.rules.site, sent(record)
    if not site.actuators:
        return _BMS, [badge("no setpoint is mapped", "note")]
    causes = left_to_others(record, cdu)
    if ours.any() if cdu is None else ours[cdu]:
        badges = [badge("paused", "warn")] * record.paused
        badges += [badge("fallback", "warn")] * record.fallback
        if cdu is None and not ours.all():
            badges += [badge(f"{np.count_nonzero(ours):,} of {site.n_cdus:,} CDUs", "note")]
        return plain(record.controller, 100), badges
    # A CDU that is out says nothing of who has the others.
    rows = [_CUSTODY[cause] for cause in causes if cause is not Custody.OUT or len(causes) == 1]
    return rows[0][0], [badge(text, tone) for _, text, tone in rows]

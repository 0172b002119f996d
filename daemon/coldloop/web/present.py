"""What the page shows of the present, whatever moment the rest of it is about."""

from typing import Any

import numpy as np

from coldloop.control.record import TickRecord
from coldloop.explain import Units, custody, uncooled
from coldloop.points import ACTUATORS, Scope
from coldloop.text import plain
from coldloop.web.live import Live
from coldloop.web.words import holder, sent

MOST_ALARMS = 200

Row = dict[str, Any]


def present(live: Live, units: Units) -> Row:
    status, record = live.status, live.record
    if status is None or record is None:
        return {"status": None, "problem": live.problem}
    site, trial = record.rules.site, status["trial"]
    return {
        "status": {key: value for key, value in status.items() if key != "alarms"},
        "problem": live.problem,
        "now": _now(record, units),
        "alarms": [_alarm(row, units) for row in status["alarms"][:MOST_ALARMS]],
        "alarm_count": len(status["alarms"]),
        "loud": sum(not row["shelved_until"] for row in status["alarms"]),
        "orders": [
            *(_override(row, units) for row in status["overrides"]),
            *(_notice(row, units) for row in status["notices"]),
        ],
        "trial": trial
        and {
            "text": f"Trial: it is {'the BMS' if trial['bms'] else 'Coldloop'}'s block",
            "until": trial["until"],
        },
        "actuators": {
            point.name: point.label
            for point in ACTUATORS.values()
            if point.name in site.actuators and point.scope is not Scope.BRANCH
        },
    }


def _now(record: TickRecord, units: Units) -> Row:
    site, ours, (who, badges) = record.rules.site, sent(record), holder(record)
    warning = uncooled(record, units, None)
    if not warning and (lost := np.flatnonzero(site.any_by_cdu(record.tripped) & ~ours)).size:
        warning = (
            f"Warning: {site.name_cdus(lost)} had tripped when last read, "
            "and Coldloop is not cooling it."
        )
    if ours.any():
        part = "the plant" if ours.all() else badges[-1]["text"]
        text, tone = f"Coldloop has {part}", "warn" if record.paused else "good"
        text += ": paused" * record.paused
    else:
        text, tone = f"{who}: {badges[0]['text']}", badges[0]["tone"]
    return {"holder": text, "tone": tone, "warning": warning and f"{warning} {custody(record)}"}


def _alarm(row: Row, units: Units) -> Row:
    return row | {"text": units.restate(row["text"]), "advice": f"{row['doing']} {row['advice']}"}


def _override(row: Row, units: Units) -> Row:
    point = ACTUATORS[row["actuator"]]
    whose = "the" if point.scope is Scope.SITE else "every CDU's"
    whose = whose if row["cdu"] is None else f"CDU {row['cdu']}'s"
    text = f"Hold {whose} {point.label} at {units.show(row['value'], point.quantity.unit)}"
    return _order(row, text, "until", row["until"])


def _notice(row: Row, units: Units) -> Row:
    where = f" on CDU {', '.join(row['cdus'][:5])}" if row["cdus"] else ""
    where += f" and {len(row['cdus']) - 5} more" * (len(row["cdus"]) > 5)
    return _order(row, f"Expect {units.show(row['load_w'], 'W')}{where}", "from", row["start"])


def _order(row: Row, text: str, preposition: str, time: float) -> Row:
    by = plain(": ".join(filter(None, [row["by"], row["reason"]])), 300)
    return {"id": row["id"], "text": text, "preposition": preposition, "time": time, "by": by}

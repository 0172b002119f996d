"""The alarm history and the audit trail, from a journal's events. No daemon need be running."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from coldloop.alarms import ALARMS, AlarmCode
from coldloop.codes import Channel, EventKind, Use
from coldloop.journal.reader import Reader
from coldloop.service.annunciator import AlarmRow, SavedAlarms
from coldloop.service.saved import ALARMS_FILE, read

_ALL = 2**31
_ON_ALARMS = (EventKind.ALARM, EventKind.CLEARED, EventKind.REQUEST, EventKind.EXPIRED)
_AUDITED = [kind for kind in EventKind if Use.AUDIT in kind.use]
_ORDERS = (EventKind.REQUEST, EventKind.REQUEST_FAILED, EventKind.COMMAND_REFUSED)
#: Format 1 said only "by", which began with one of these.
_OLD_CHANNELS = {"mqtt": Channel.MQTT, "SIGHUP": Channel.SIGNAL}


def alarm_rows(
    state_dir: Path, since: float | None = None, limit: int | None = None
) -> list[dict[str, Any]]:
    """The alarms that have stood at any time since then, the newest first."""
    with Reader(state_dir) as reader:
        # An order may be about no alarm, so each kind has the limit to itself.
        events = [
            event
            for kind in _ON_ALARMS
            for event in reader.events([kind], since, None, limit or _ALL)
        ]
        starts = [event.time for event in reader.events([EventKind.START], since, None, _ALL)]
    rows: dict[tuple[int, float], AlarmRow] = {}
    old: dict[str, AlarmRow] = {}
    for event in sorted(events, key=lambda event: event.id):
        if "alarms" in event.facts:
            told = _rows(event.facts["alarms"])
        elif (code := event.facts.get("code")) in ALARMS:
            # Format 1 has an event for each code, and repeats it while the text changes.
            row = old.setdefault(
                code, AlarmRow(-event.id, AlarmCode(code), None, event.text, event.time)
            )
            cleared = event.kind == EventKind.CLEARED
            told = [replace(old.pop(code), cleared=event.time) if cleared else row]
        else:
            continue
        rows |= {(row.id, row.raised): row for row in told}
    saved = read(state_dir, ALARMS_FILE, SavedAlarms)
    for row in saved.rows if saved else ():
        if rows.get((row.id, row.raised), row).cleared is None or row.cleared is not None:
            rows[row.id, row.raised] = row
    for key in rows.keys() - {(row.id, row.raised) for row in (saved.rows if saved else ())}:
        # One that a later run did not carry on ended, at the latest, when that run began.
        if (row := rows[key]).cleared is None:
            rows[key] = replace(
                row, cleared=min((t for t in starts if t > row.raised), default=None)
            )
    wanted = [
        row for row in rows.values() if since is None or row.cleared is None or row.cleared >= since
    ]
    wanted.sort(key=lambda row: (row.raised, row.id), reverse=True)
    return [row.document() for row in wanted[:limit]]


def _rows(facts: list[dict[str, Any]]) -> list[AlarmRow]:
    return [msgspec.convert(each, AlarmRow) for each in facts if each["code"] in ALARMS]


def audit_rows(
    state_dir: Path, since: float | None = None, limit: int | None = None
) -> list[dict[str, Any]]:
    """Who did what, when, through which channel and why. The newest first."""
    with Reader(state_dir) as reader:
        events = reader.events(_AUDITED, since, None, limit or _ALL)
    rows = []
    for event in events:
        facts, kind = event.facts, EventKind(event.kind)
        by = str(facts.get("by", ""))
        usual = Channel.PAGE if "the page" in by else Channel.CLI if by else Channel.MQTT
        channel = _OLD_CHANNELS.get(by, usual) if kind in _ORDERS else Channel.DAEMON
        rows.append(
            {
                "id": event.id,
                "time": event.time,
                "tick": event.tick,
                "kind": kind,
                "user": facts.get("user", "" if by in _OLD_CHANNELS else by),
                "channel": facts.get("channel", channel),
                "action": facts.get("action", kind),
                "ok": Use.BOUNDED not in kind.use,
                "text": event.text.removeprefix(f"{by}: "),
                "reason": facts.get("reason", ""),
                "changes": facts.get("changes", []),
            }
        )
    return rows

"""Alarms in the manner of ISA-18.2: from each tick's conditions to alarms that have a life.

An alarm's identity is its code and place. It is raised, may be acknowledged or shelved, and clears.
"""

import math
from collections.abc import Callable, Iterable
from itertools import compress, groupby
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from coldloop.alarms import ALARMS, CONSEQUENCES, RAISE_AFTER_S, Alarm, AlarmCode
from coldloop.codes import Channel, Custody, EventKind, Mode
from coldloop.config.alarms import AlarmSettings
from coldloop.control.record import TickRecord
from coldloop.service.events import Events
from coldloop.service.saved import ALARMS_FILE, Store, read
from coldloop.text import plain, some

#: A code, and a CDU's name or None for the site.
Identity = tuple[AlarmCode, str | None]

#: An alarm that returns within this time is chattering, and takes longer to clear.
_CHATTER_S, _LONGEST_CLEAR_S = 600.0, 300.0
#: After a start, the cause of an alarm that stood before has this long to show itself again.
_GRACE_S = 10.0
#: The other daemon's acknowledgements count for this long after it gave up the plant.
_INHERIT_S = 60.0
_MOST_UNANSWERED = 200
#: Where one of these is on every CDU, it has one cause, and is one alarm.
_SITE_WIDE = {code for codes in CONSEQUENCES.values() for code in codes} - {AlarmCode.HAND_BACK}
_REPORTED = (Custody.LEAK, Custody.DISABLED)


class AlarmRow(msgspec.Struct, frozen=True, omit_defaults=True):
    id: int
    code: AlarmCode
    cdu: str | None
    text: str
    raised: float
    cleared: float | None = None
    acknowledged: float | None = None
    acknowledged_by: str | None = None
    shelved_until: float | None = None

    @property
    def identity(self) -> Identity:
        return self.code, self.cdu

    @property
    def urgency(self) -> tuple[bool, int, bool, float]:
        """What sorts the most urgent first."""
        rank = ALARMS[self.code].priority.rank
        return bool(self.shelved_until), rank, bool(self.acknowledged), -self.raised

    def document(self) -> dict[str, Any]:
        meaning = ALARMS[self.code]
        told = {"priority": meaning.priority, "doing": meaning.doing, "advice": meaning.advice}
        return msgspec.structs.asdict(self) | told


class SavedAlarms(msgspec.Struct, frozen=True, kw_only=True):
    """`alarms.json`."""

    format: Literal[1] = 1
    #: Those that stand, and the latest that cleared before anybody acknowledged them.
    rows: tuple[AlarmRow, ...] = ()
    shelves: tuple[tuple[AlarmCode, str | None, float], ...] = ()
    next_id: int = 1
    #: When the run began that wrote it. None once that run has stopped in good order.
    running_since: float | None = None


class Answers(msgspec.Struct, frozen=True):
    """What people have done about the alarms, as the two daemons of a pair share it."""

    acknowledged: tuple[tuple[AlarmCode, str | None, float, str], ...] = ()
    shelves: tuple[tuple[AlarmCode, str | None, float], ...] = ()


class Annunciator:
    def __init__(self, settings: AlarmSettings, store: Store, event: Events) -> None:
        self._clear_s, self._store, self._event = settings.clear_after_s, store, event
        self.saved = saved = read(store.folder, ALARMS_FILE, SavedAlarms) or SavedAlarms()
        self._active = {row.identity: row for row in saved.rows if row.cleared is None}
        self._unanswered = {row.id: row for row in saved.rows if row.cleared is not None}
        self._shelves = {(code, cdu): until for code, cdu, until in saved.shelves}
        self._next_id = saved.next_id
        self._carried = set(self._active)
        #: Since when, on the run's clock, a condition has lasted without being an alarm yet.
        self._coming: dict[Identity, float] = {}
        #: When the cause of an alarm went: on the run's clock, and since the epoch.
        self._going: dict[Identity, tuple[float, float]] = {}
        #: When each last cleared, and for how long it waits before it does.
        self._chatter: dict[Identity, tuple[float, float]] = {}
        self._inherited: dict[Identity, tuple[float, str]] = {}
        self._standby_s = 0.0
        self._record: TickRecord | None = None
        self._settled_on: tuple[tuple[Alarm, ...], tuple[Mode, ...]] | None = None
        #: Each is given the alarms of one code as they are raised or cleared, unless shelved.
        self.listeners: list[Callable[[list[AlarmRow], str], None]] = []

    @property
    def active(self) -> list[AlarmRow]:
        return sorted(self._active.values(), key=lambda row: row.urgency)

    @property
    def answerable(self) -> list[AlarmRow]:
        return [*self._active.values(), *self._unanswered.values()]

    def documents(self, rows: Iterable[AlarmRow]) -> list[dict[str, Any]]:
        """Each says what Coldloop is doing now, unless that is another daemon's to say."""
        record = self._record
        if record is None or record.reading.custody in (Custody.STANDBY, Custody.RIVAL):
            return [row.document() for row in rows]
        site = record.rules.site
        ours = set(compress(site.cdus, record.sent)) if site.actuators else set()
        return [
            row.document() | {"doing": ALARMS[row.code].doing_where(ours=row.cdu in ours)}
            for row in rows
        ]

    def watch(self, record: TickRecord) -> None:
        self._record = record
        if record.reading.custody is Custody.STANDBY:
            self._standby_s = record.time_s
        if self._shelves and (now := self._event.now()) >= min(self._shelves.values()):
            self._end_shelves(now)
        if self._settled_on == (record.alarms, record.orders.modes):
            return
        conditions, urgent = _conditions(record)
        conditions = self._without_consequences(conditions, urgent)
        cleared = self._clear(conditions, record)
        raised = self._raise(conditions, urgent, record)
        unsettled = cleared or raised or self._coming or self._going
        self._settled_on = None if unsettled else (record.alarms, record.orders.modes)
        self._tell(EventKind.CLEARED, cleared)
        self._tell(EventKind.ALARM, raised)
        if cleared or raised:
            self.save()

    def acknowledge(self, rows: Iterable[AlarmRow], now: float, by: str) -> list[AlarmRow]:
        done = [replace(row, acknowledged=now, acknowledged_by=by) for row in rows]
        for row in done:
            if self._unanswered.pop(row.id, None) is None:
                self._active[row.identity] = row
        self.save()
        return done

    def shelve(self, identities: Iterable[Identity], until: float | None) -> list[AlarmRow]:
        """With no time, they come off the shelf. Returns those of them that stand."""
        rows = []
        for identity in identities:
            self._shelves.pop(identity, None)
            self._shelves |= {identity: until} if until else {}
            if row := self._active.get(identity):
                rows.append(replace(row, shelved_until=until))
                self._active[identity] = rows[-1]
        self.save()
        return rows

    @property
    def shelved(self) -> list[Identity]:
        return list(self._shelves)

    def shift(self, step_s: float) -> None:
        for identity, until in list(self._shelves.items()):
            self.shelve([identity], until + step_s)

    def answers(self) -> Answers:
        own = {
            identity: (row.acknowledged, row.acknowledged_by or "")
            for identity, row in self._active.items()
            if row.acknowledged is not None
        }
        acknowledged = tuple((*identity, *answer) for identity, answer in own.items())
        return Answers(acknowledged, self.saved.shelves)

    def adopt(self, answers: Answers) -> None:
        self._inherited = {(code, cdu): (at, by) for code, cdu, at, by in answers.acknowledged}
        for identity, row in self._active.items():
            if (answer := self._inherited.pop(identity, None)) and row.acknowledged is None:
                self._active[identity] = _acknowledged(row, answer)
        self.shelve(self.shelved, None)
        for code, cdu, until in answers.shelves:
            self.shelve([(code, cdu)], until)

    def save(self, **changes: Any) -> None:
        shelves = tuple((*identity, until) for identity, until in self._shelves.items())
        rows = tuple(self.answerable)
        self.saved = replace(
            self.saved, rows=rows, shelves=shelves, next_id=self._next_id, **changes
        )
        self._store.put(ALARMS_FILE, self.saved)

    def _without_consequences(
        self, conditions: dict[Identity, str], urgent: set[Identity]
    ) -> dict[Identity, str]:
        """A cause counts until its alarm has cleared, since what followed from it lingers."""
        hidden = {
            (follows, cdu)
            for code, cdu in (*conditions, *self._active)
            for follows in CONSEQUENCES.get(code, ())
        }
        return {
            identity: text
            for identity, text in conditions.items()
            if identity in urgent or hidden.isdisjoint((identity, (identity[0], None)))
        }

    def _clear(self, conditions: dict[Identity, str], record: TickRecord) -> list[AlarmRow]:
        now_s, out, cleared = record.time_s, _out(record), []
        gone = [identity for identity in self._active if identity not in conditions]
        self._going = {each: self._going.get(each, (now_s, record.time)) for each in gone}
        self._carried.intersection_update(gone)
        for identity in gone:
            since_s, since = self._going[identity]
            wait_s = self._chatter.get(identity, (0.0, self._clear_s))[1]
            due_s = since_s + max(wait_s, _GRACE_S * (identity in self._carried))
            if now_s >= due_s or identity[1] in out:
                del self._going[identity]
                self._chatter[identity] = now_s, wait_s
                cleared.append(row := replace(self._active.pop(identity), cleared=since))
                self._unanswered |= {} if row.acknowledged else {row.id: row}
        for oldest in list(self._unanswered)[:-_MOST_UNANSWERED]:
            del self._unanswered[oldest]
        return cleared

    def _raise(
        self, conditions: dict[Identity, str], urgent: set[Identity], record: TickRecord
    ) -> list[AlarmRow]:
        now_s, coming, raised = record.time_s, self._coming, []
        self._coming = {}
        for identity, text in conditions.items():
            if row := self._active.get(identity):
                self._active[identity] = row if row.text == text else replace(row, text=text)
                continue
            since_s = coming.get(identity, now_s)
            if identity not in urgent and now_s - since_s < RAISE_AFTER_S.get(identity[0], 0.0):
                self._coming[identity] = since_s
                continue
            last_s, wait_s = self._chatter.pop(identity, (-math.inf, 0.0))
            if now_s - last_s < _CHATTER_S:
                self._chatter[identity] = last_s, max(min(3 * wait_s, _LONGEST_CLEAR_S), wait_s)
            shelf = self._shelves.get(identity)
            row = AlarmRow(self._next_id, *identity, text, record.time, shelved_until=shelf)
            answer = self._inherited.pop(identity, None)
            if answer and now_s - self._standby_s < _INHERIT_S:
                row = _acknowledged(row, answer)
            self._active[identity], self._next_id = row, self._next_id + 1
            raised.append(row)
        return raised

    def _end_shelves(self, now: float) -> None:
        over = [identity for identity, until in self._shelves.items() if until <= now]
        rows = self.shelve(over, None)
        names = some(spelt(identity) for identity in over)
        facts = {"channel": Channel.DAEMON, "alarms": msgspec.to_builtins(rows)}
        self._event(EventKind.EXPIRED, f"The shelving of {names} has run out.", facts)
        for group in _by_code(rows):
            self._notify(group, _summary(group))

    def _tell(self, kind: EventKind, rows: list[AlarmRow]) -> None:
        for group in _by_code(rows):
            text = f"{'Cleared: ' * (kind is EventKind.CLEARED)}{_summary(group)}"
            self._event(kind, text, {"code": group[0].code, "alarms": msgspec.to_builtins(group)})
            self._notify(group, text)

    def _notify(self, group: list[AlarmRow], text: str) -> None:
        heard = [row for row in group if not row.shelved_until]
        if not heard or not self.listeners:
            return
        if heard[0].cleared is None:
            meaning, told = ALARMS[heard[0].code], {row["doing"] for row in self.documents(heard)}
            text = f"{text} {told.pop() if len(told) == 1 else meaning.doing} {meaning.advice}"
        for listener in self.listeners:
            listener(heard, text)


def spelt(identity: Identity) -> str:
    """As an order names it."""
    return ":".join(filter(None, identity))


def _acknowledged(row: AlarmRow, answer: tuple[float, str]) -> AlarmRow:
    return replace(row, acknowledged=answer[0], acknowledged_by=answer[1])


def _by_code(rows: list[AlarmRow]) -> list[list[AlarmRow]]:
    rows = sorted(rows, key=lambda row: (ALARMS[row.code].priority.rank, row.code))
    return [list(group) for _, group in groupby(rows, lambda row: row.code)]


def _summary(rows: list[AlarmRow]) -> str:
    others = [f"CDU {row.cdu}" if row.cdu else "the site" for row in rows[1:]]
    return rows[0].text + (f" Also on {some(others)}." if others else "")


def _out(record: TickRecord) -> set[str]:
    pairs = zip(record.rules.site.cdus, record.orders.modes, strict=False)
    return {name for name, mode in pairs if mode is Mode.OUT}


def _conditions(record: TickRecord) -> tuple[dict[Identity, str], set[Identity]]:
    """The text of each condition in this tick; and those that nothing may delay or hide."""
    site, out = record.rules.site, _out(record)
    texts: dict[Identity, dict[str, None]] = {}
    urgent: set[Identity] = set()
    for alarm in record.alarms:
        code = AlarmCode(alarm.code) if alarm.code in ALARMS else AlarmCode.OTHER
        cdus = [index for index in alarm.cdus if site.cdus[index] not in out]
        everywhere = code in _SITE_WIDE and 1 < len(cdus) == site.n_cdus - len(out)
        named = site.name_cdus(np.array(alarm.cdus)) if alarm.cdus else ""
        for index in [None] if everywhere or not alarm.cdus else cdus:
            name = None if index is None else site.cdus[index]
            text = alarm.text.replace(named, f"CDU {name}") if name else alarm.text
            texts.setdefault((code, name), {})[text] = None
            if code is AlarmCode.HAND_BACK:
                cause = (
                    record.left[index] if index is not None and record.left else record.hand_back
                )
                urgent |= {(code, name)} if cause in _REPORTED else set()
    return {identity: plain(" ".join(each), 600) for identity, each in texts.items()}, urgent

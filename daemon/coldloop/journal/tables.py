"""Rules, events and minutes, to and from their rows."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

import zstandard

from coldloop.codes import Custody, EventKind
from coldloop.control.record import Rules
from coldloop.journal import format1
from coldloop.journal.minutes import Minute, pack_arrays, unpack_arrays
from coldloop.journal.packing import build, pack, unpack
from coldloop.journal.store import FIGURES

#: Events whose facts hold a run's settings. A journal that replaces a lost one repeats them.
SETTING_KINDS = (EventKind.START, EventKind.CONFIG, EventKind.JOURNAL)
_HEAD = ("tick", "last_tick", "time", "seconds", "custody", "block", "bms_block")
#: A minute's columns for the whole site. `rules` and `arrays` follow them in a whole row.
MINUTE_COLUMNS = (*_HEAD, *FIGURES)
WHOLE_MINUTE = ", ".join((*MINUTE_COLUMNS, "rules", "arrays"))
_INSERT_MINUTE = (
    f"REPLACE INTO minutes ({WHOLE_MINUTE}, merged) VALUES (?, ?, ?{', ?' * len(MINUTE_COLUMNS)})"
)
_FROM_A_BLOCK = {
    **{name: name for name in ("tick", "last_tick", "time", "peak_k", "mean_k", "it_power_w")},
    **{name: name for name in ("wet_bulb_k", "fan_power_w", "pump_power_w", "fallback")},
    "seconds": "(last_tick - tick + 1) * coalesce((last_time - time) / (last_tick - tick), 1)",
    "cooling_power_w": "coalesce(fan_power_w + pump_power_w, fan_power_w, pump_power_w)",
    "custody": f"'{Custody.WAITING}'",
    "bms_block": "0",
}
_OF_FORMAT_1 = ", ".join(f"{_FROM_A_BLOCK.get(name, 'NULL')} AS {name}" for name in MINUTE_COLUMNS)
#: Format 1 had no minutes, so its blocks' summaries stand for them. They do not say who had the
#: plant: `sent` is unknown, and no saving is ever credited to them.
FORMAT_1_MINUTES = f"SELECT {_OF_FORMAT_1}, rules FROM blocks WHERE bytes IS NULL"
KEEP_FORMAT_1 = f"REPLACE INTO minutes ({', '.join(MINUTE_COLUMNS)}, rules) {FORMAT_1_MINUTES}"


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened beside the ticks. `text` is for people; `facts` are for tools."""

    id: int
    tick: int
    time: float
    kind: str
    text: str
    facts: dict[str, Any]


def insert_event(database: sqlite3.Connection, event: Event) -> None:
    facts = json.dumps(
        event.facts, skipkeys=True, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)
    )
    database.execute(
        "INSERT INTO events (tick, time, kind, text, facts) VALUES (?, ?, ?, ?, ?)",
        (event.tick, event.time, event.kind, event.text, facts),
    )


def event_of(row: Sequence[Any]) -> Event:
    number, tick, time, kind, text, facts = row
    return Event(number, tick, time, kind, text, json.loads(facts, parse_constant=lambda _: None))


def insert_rules(database: sqlite3.Connection, rules: Rules) -> int:
    data = zstandard.compress(pack(rules))
    return database.execute("INSERT INTO rules (data) VALUES (?)", [data]).lastrowid or 0


def rules_of(data: bytes) -> tuple[Rules, int]:
    """The rules, and the format of the ticks that were written under them."""
    stored = unpack(zstandard.decompress(data))
    if isinstance(stored, list):
        return build(Rules, format1.rules_by_name(stored)), 1
    return build(Rules, stored), 2


def site_columns(minute: Minute) -> list[Any]:
    return [*(getattr(minute, name) for name in _HEAD), *map(minute.figures.get, FIGURES)]


def insert_minute(
    database: sqlite3.Connection, minute: Minute, rules_id: int, merged: bool = False
) -> None:
    row = (*site_columns(minute), rules_id, pack_arrays(minute.arrays), merged)
    database.execute(_INSERT_MINUTE, row)


def minute_of(row: Sequence[Any], rules: Rules) -> Minute:
    head = dict(zip(_HEAD, row, strict=False))
    head |= {"custody": Custody(head["custody"]), "bms_block": bool(head["bms_block"])}
    stored = zip(FIGURES, row[len(_HEAD) :], strict=False)
    figures = {name: nan if value is None else value for name, value in stored}
    return Minute(rules=rules, **head, figures=figures, arrays=unpack_arrays(row[-1]))

"""How the daemon is, from its memory, so that no disk can hide it."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from coldloop.alarms import AlarmCode
from coldloop.codes import Custody
from coldloop.control import custody
from coldloop.control.record import TickRecord
from coldloop.explain import custody as who_has
from coldloop.service.annunciator import Annunciator
from coldloop.service.book import OrderBook
from coldloop.service.loop import Loop

#: A status goes out every second, so it lists only so many alarms of one code.
MOST_OF_A_CODE = 20
#: How long an order's answer waits to see whether the plant is taken over.
_TAKE_OVER_S = 4.0
_IN_THE_WAY = (AlarmCode.NOT_READY, AlarmCode.RIVAL, AlarmCode.BROKER, AlarmCode.BMS_HEARTBEAT)


class Status:
    def __init__(self, loop: Loop, book: OrderBook, alarms: Annunciator) -> None:
        self._loop, self._book, self._alarms = loop, book, alarms
        #: Each adds to the document.
        self.extras: list[Callable[[], dict[str, Any]]] = []

    def document(self, *, every_alarm: bool = False) -> dict[str, Any]:
        loop, host = self._loop, self._loop.host
        record, offer = loop.record, host.offer
        p50, p99 = np.percentile(loop.tick_ms, [50, 99]).round(3) if loop.tick_ms else (0.0, 0.0)
        hello = next((each.hello for each in host.in_charge.workers), None)
        active, seen, alarms = self._alarms.active, Counter[str](), []
        for row in active:
            seen[row.code] += 1
            if every_alarm or seen[row.code] <= MOST_OF_A_CODE:
                alarms.append(row)
        ours = int(record.sent.sum()) if record else 0
        return {
            "controller": host.in_charge.name,
            "acting": record and record.controller,
            "standing": offer.standing,
            "version": record and offer.version,
            "hash": record and offer.digest,
            "fault": offer.fault and {"kind": offer.fault.kind, "text": offer.fault.text},
            "max_age_s": hello and hello.max_age_s,
            "shadows": [host.challenger.name] if host.challenger else [],
            "paused": self._book.saved.paused,
            "in_control": ours > 0,
            "hand_back": record.hand_back if record else "",
            "custody": record.custody() if record else Custody.WAITING,
            "plant_state": _plant_state(record),
            "cdus": loop.rules.site.n_cdus,
            "cdus_in_control": ours,
            **self._book.rows(),
            "ticks": loop.ticks,
            "missed_ticks": loop.missed_ticks,
            "fallback_ticks": loop.fallback_ticks,
            "tick_ms_p50": float(p50),
            "tick_ms_p99": float(p99),
            "tick": record and record.tick,
            "time": record and record.time,
            "period_s": loop.rules.period_s,
            "since_tick_s": round(loop.since_tick_s, 3),
            "alarms": self._alarms.documents(alarms),
            "alarm_count": len(active),
        } | {key: value for more in self.extras for key, value in more().items()}

    async def obstacle(self, cdus: tuple[str, ...]) -> str:
        """Why the orders in force write nothing to some of those CDUs. Empty if they do write."""
        wanted = np.isin(self._loop.rules.site.cdus, cdus)
        until_s = time.monotonic() + _TAKE_OVER_S
        while (record := self._foreseen()) is not None:
            unsent = wanted & ~record.sent
            if not unsent.any():
                return ""
            taking = record.custody(int(unsent.argmax())) in (Custody.WAITING, Custody.RIVAL)
            if not taking or time.monotonic() >= until_s:
                what = "not all is" if (wanted & record.sent).any() else "nothing is"
                where = "" if wanted.all() else " there"
                causes = [alarm.text for alarm in record.alarms if alarm.code in _IN_THE_WAY]
                return " ".join([f"But {what} being written{where}.", who_has(record), *causes[:3]])
            await asyncio.sleep(0.05)
        return "Coldloop has not made its first tick yet."

    def _foreseen(self) -> TickRecord | None:
        """The latest tick, as if it had had the orders that are now in force."""
        record, orders = self._loop.record, self._book.orders()
        if record is None:
            return None
        blind_s = record.before.blind_s if record.before else 0.0
        return replace(
            record,
            orders=orders,
            hand_back=custody.hand_back(record.rules, record.reading, orders, blind_s),
            left=custody.left(record.rules.site, record.reading, orders.modes),
        )


def _plant_state(record: TickRecord | None) -> str:
    if record is None:
        return "Coldloop has not made its first tick yet."
    if record.orders.bms_block and not record.reading.has_bms and not record.paused:
        return f"It is the BMS's turn in the trial, and {record.offer.controller} stands for it."
    theirs = who_has(record)
    if theirs and record.sent.any() and record.rules.site.actuators:
        return f"Coldloop has {record.sent.sum():,} of {record.rules.site.n_cdus:,} CDUs. {theirs}"
    return theirs or "Coldloop has the plant."

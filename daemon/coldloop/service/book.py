"""The orders in force: saved as they change, ended when they run out, and shown to each tick."""

import math
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from coldloop.alarms import Alarm, AlarmCode
from coldloop.codes import Channel, EventKind, Mode
from coldloop.config.settings import Settings
from coldloop.explain import Units
from coldloop.orders import Notice, Orders, Override
from coldloop.points import ACTUATORS
from coldloop.service.events import Events
from coldloop.service.saved import FILE_NAME, Saved, SavedNotice, SavedOverride, Store
from coldloop.text import some
from coldloop.tools.trial import Block, block_at

_LOST = (
    f"{FILE_NAME} was damaged, or is of a newer Coldloop, so control is paused. A copy is beside "
    "it. Set the modes and overrides again, then resume."
)


class OrderBook:
    def __init__(self, settings: Settings, saved: Saved, store: Store, event: Events) -> None:
        self._store, self._event, self._trial = store, event, settings.trial
        self._site, self._zone = settings.layout, settings.site.zone
        self._units = Units(settings.web.unit)
        self._index = {name: index for index, name in enumerate(self._site.cdus)}
        self._orders, self._holds_until = Orders(), -math.inf
        self.block: Block | None = None
        before, now = set(saved.observe), set(settings.site.observe)
        modes = {
            name: mode
            for name, mode in (dict.fromkeys(now - before, Mode.OBSERVE) | saved.modes).items()
            if not (mode is Mode.OBSERVE and name in before - now)
        }
        self.saved = self.fitted(replace(saved, modes=modes, observe=settings.site.observe))

    def fitted(self, saved: Saved) -> Saved:
        """Without what is about a CDU or a setpoint that the site does not have."""
        known = {None, *self._index}
        return replace(
            saved,
            modes={name: saved.modes[name] for name in self._index if name in saved.modes},
            overrides=tuple(
                each
                for each in saved.overrides
                if each.cdu in known and each.actuator in self._site.actuators
            ),
            notices=tuple(each for each in saved.notices if known.issuperset(each.cdus)),
        )

    def change(self, **changes: Any) -> None:
        self.saved, self._holds_until = replace(self.saved, **changes), -math.inf
        self._store.put(FILE_NAME, self.saved)

    def shift(self, step_s: float) -> None:
        """After a step of the clock, everything has as long left as it had."""
        saved = self.saved
        self.change(
            overrides=tuple(replace(each, until=each.until + step_s) for each in saved.overrides),
            notices=tuple(
                replace(each, start=each.start + step_s, until=each.until + step_s)
                for each in saved.notices
            ),
        )

    def at(self, time_s: float) -> Orders:
        """The same object, until an order comes or ends."""
        if (now := self._event.now()) >= self._holds_until:
            self._expire(now)
            self._follow_trial(now)
            self._orders = self.orders(time_s - now)
            ends = [each.until for each in self.timed] + [
                self.block.until if self.block else math.inf
            ]
            self._holds_until = min(ends)
        return self._orders

    def orders(self, offset_s: float = 0.0) -> Orders:
        """`offset_s` takes a time since the epoch to the run's own clock."""
        saved, index = self.saved, self._index
        modes = tuple(saved.modes.get(name, Mode.CONTROL) for name in index) if saved.modes else ()
        return Orders(
            paused=saved.paused,
            modes=modes,
            overrides=tuple(
                Override(o.actuator, index.get(o.cdu or ""), o.value, o.until, o.by, o.reason)
                for o in saved.overrides
            ),
            notices=tuple(
                Notice(
                    each.load_w,
                    tuple(index[name] for name in each.cdus),
                    each.start + offset_s,
                    each.until + offset_s,
                )
                for each in saved.notices
            ),
            block=self.block.number if self.block else None,
            bms_block=bool(self.block and self.block.is_bms),
        )

    @property
    def timed(self) -> tuple[SavedOverride | SavedNotice, ...]:
        return *self.saved.overrides, *self.saved.notices

    def remove(self, *ids: int) -> None:
        self.change(
            overrides=tuple(each for each in self.saved.overrides if each.id not in ids),
            notices=tuple(each for each in self.saved.notices if each.id not in ids),
        )

    def alarms(self) -> list[Alarm]:
        return [Alarm(AlarmCode.STATE, _LOST)] if self.saved.lost else []

    def rows(self) -> dict[str, Any]:
        def row(order: SavedOverride | SavedNotice) -> dict[str, Any]:
            return {**msgspec.structs.asdict(order), "text": self.describe(order)}

        block = self.block
        return {
            "modes": self.saved.modes,
            "overrides": [row(each) for each in self.saved.overrides],
            "notices": [row(each) for each in self.saved.notices],
            "trial": block and {"block": block.number, "bms": block.is_bms, "until": block.until},
        }

    def describe(self, order: SavedOverride | SavedNotice) -> str:
        if isinstance(order, SavedNotice):
            place = f" on CDU{'s' * (len(order.cdus) > 1)} {some(order.cdus)}" if order.cdus else ""
            return f"{self._units.show(order.load_w, 'W')} more{place}"
        point = ACTUATORS[order.actuator]
        whose = f"CDU {order.cdu}'s" if order.cdu else "every CDU's"
        whose = "the" if order.actuator == "tower" else whose
        return f"{whose} {point.label} at {self._units.show(order.value, point.quantity.unit)}"

    def clock_time(self, when: float) -> str:
        return f"{datetime.fromtimestamp(when, self._zone):%a %d %b %H:%M:%S %Z}"

    def _expire(self, now: float) -> None:
        over = [each for each in self.timed if each.until <= now]
        for each in over:
            kind = "override" if isinstance(each, SavedOverride) else "notice"
            text = f"{kind.title()} {each.id}, of {self.describe(each)}, has run out."
            self._event(EventKind.EXPIRED, text, {"id": each.id, "channel": Channel.DAEMON})
        if over:
            self.remove(*(each.id for each in over))

    def _follow_trial(self, now: float) -> None:
        if self._trial is None or (block := block_at(self._trial, now)) == self.block:
            return
        self.block = block
        whose = "the BMS's" if block.is_bms else "Coldloop's"
        text = f"It is {whose} turn in the trial, until {self.clock_time(block.until)}."
        self._event(EventKind.TRIAL, text, self.rows()["trial"] | self._trial.model_dump())

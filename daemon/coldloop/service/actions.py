"""What each order does. `dispatch` brings them here from every channel."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from coldloop.admin import Action
from coldloop.codes import Mode
from coldloop.errors import ColdloopError, InputError
from coldloop.explain import Units
from coldloop.points import ACTUATORS
from coldloop.service.annunciator import AlarmRow, Annunciator, Identity, spelt
from coldloop.service.book import OrderBook
from coldloop.service.changes import Reloader
from coldloop.service.events import Events
from coldloop.service.loop import Loop
from coldloop.service.requests import Request, shown
from coldloop.service.saved import SavedNotice, SavedOverride
from coldloop.text import some

#: How long after its start a notice lapses, unless it says.
NOTICE_S = 600.0
MAX_NOTICES = 200
_MAX_LOAD_W = 1e10
_NAME = re.compile(r"\w[\w.-]{0,99}")
_MODES = {
    Mode.CONTROL: "in control mode",
    Mode.OBSERVE: "in observe mode",
    Mode.OUT: "out of service",
}


@dataclass(frozen=True)
class Done:
    text: str
    #: For the audit trail.
    facts: dict[str, Any] = field(default_factory=dict)
    #: The CDUs on which it has no effect unless Coldloop has them.
    needs: tuple[str, ...] = ()


class Actions:
    def __init__(
        self, loop: Loop, book: OrderBook, alarms: Annunciator, reloader: Reloader, event: Events
    ) -> None:
        self._loop, self._host, self._book, self._alarms = loop, loop.host, book, alarms
        self._reloader, self._now, self._site = reloader, event.now, loop.rules.site
        #: Held while a candidate is tried, so that no reload is lost to a swap.
        self.changing = asyncio.Lock()
        self._reading = asyncio.Lock()
        #: Each order, with the fields that it takes.
        self.table: dict[str, tuple[Callable[[Request], Awaitable[Done]], tuple[str, ...]]] = {
            Action.PAUSE: (self._pause, ()),
            Action.RESUME: (self._resume, ()),
            Action.SWAP: (self._swap, ("controller",)),
            Action.SHADOW: (self._challenge, ("controller",)),
            Action.RELOAD: (self._reload, ()),
            Action.MODE: (self._mode, ("mode", "cdus", "cdu")),
            Action.OVERRIDE: (self._override, ("actuator", "value", "cdu", "cdus", "for")),
            Action.EXPECT: (self._expect, ("load", "in", "cdus", "cdu", "for")),
            Action.CANCEL: (self._cancel, ()),
            Action.ACK: (self._acknowledge, ()),
            Action.SHELVE: (self._shelve, ("for",)),
            Action.UNSHELVE: (self._unshelve, ()),
            Action.HANDOVER: (self._hand_over, ()),
        }

    async def _pause(self, _: Request) -> Done:
        self._book.change(paused=True)
        return Done("Paused.")

    async def _resume(self, _: Request) -> Done:
        was_paused = self._book.saved.paused
        self._host.unlock()
        getattr(self._loop.plant, "resume", lambda: None)()
        self._book.change(paused=False, lost=False)
        text = "The pause is lifted." if was_paused else "Control was not paused."
        modes = self._book.saved.modes
        ours = tuple(name for name in self._site.cdus if name not in modes)
        return Done(text, needs=ours or self._site.cdus)

    async def _swap(self, request: Request) -> Done:
        name = _controller(request)
        self._one_at_a_time()
        async with self.changing:
            await self._host.try_out(name)
        self._book.change(swapped=name)
        still = " Control is still paused." if self._book.saved.paused else ""
        return Done(f"{name} is in charge.{still}")

    async def _challenge(self, request: Request) -> Done:
        if not request.given("controller"):
            await self._host.stop_challenger()
            return Done("No controller is shadowing.")
        name = _controller(request)
        self._one_at_a_time()
        async with self.changing:
            await self._host.try_out(name, as_challenger=True)
        return Done(f"{name} is shadowing {self._host.in_charge.name}.")

    def _one_at_a_time(self) -> None:
        if self.changing.locked():
            raise ColdloopError("Another controller is still being tried. Try again after it.")

    async def _reload(self, _: Request) -> Done:
        async with self.changing:
            return Done(*await self._reloader.reload())

    async def _mode(self, request: Request) -> Done:
        mode, cdus = Mode(request.choice("mode", Mode)), request.cdus(self._site.cdus)
        if not cdus:
            raise InputError(f"mode needs one CDU or more. They are {some(self._site.cdus, 9)}.")
        before = self._book.saved.modes
        modes = before | dict.fromkeys(cdus, mode)
        self._book.change(modes={cdu: m for cdu, m in modes.items() if m is not Mode.CONTROL})
        changes = [
            {"key": f"mode.{cdu}", "old": before.get(cdu, Mode.CONTROL), "new": mode}
            for cdu in cdus
        ]
        subject = f"CDU {cdus[0]} is" if len(cdus) == 1 else f"CDUs {some(cdus, 9)} are"
        facts = {"mode": mode, "cdus": cdus, "changes": changes}
        return Done(f"{subject} {_MODES[mode]}.", facts, cdus if mode is Mode.CONTROL else ())

    async def _override(self, request: Request) -> Done:
        offered = [name for name in ("supply", "dp", "tower") if name in self._site.actuators]
        if not offered:
            raise ColdloopError("This site maps no setpoint that can be held.")
        actuator: Any = request.choice("actuator", offered)
        cdus = request.cdus(self._site.cdus)
        if cdus and actuator == "tower":
            raise InputError("The facility water is the whole site's. Leave the CDU out.")
        if 1 < len(cdus) < self._site.n_cdus:
            raise InputError("An override is for one CDU, or for all. Give one for each.")
        cdu = cdus[0] if len(cdus) == 1 else None
        value, for_s = await self._setpoint(request, actuator, cdu), request.duration("for")
        request.need_reason()
        saved = self._book.saved
        order = SavedOverride(
            id=saved.next_id,
            actuator=actuator,
            cdu=cdu,
            value=value,
            until=self._now() + for_s,
            by=request.by,
            reason=request.reason,
        )
        old = [o for o in saved.overrides if o.actuator == actuator and cdu in (None, o.cdu)]
        kept = [each for each in saved.overrides if each not in old]
        self._book.change(overrides=(*kept, order), next_id=order.id + 1)
        text = (
            f"Override {order.id} holds {self._book.describe(order)} until "
            f"{self._book.clock_time(order.until)}."
        )
        text += f" It replaces {some(f'override {each.id}' for each in old)}." if old else ""
        serving = tuple(name for name in self._site.cdus if name not in saved.modes)
        return Done(text, _facts(order), (cdu,) if cdu else serving or self._site.cdus)

    async def _amount(self, request: Request, key: str, own: str, example: str) -> float:
        """A new unit may load pint, which would cost a tick. Orders still keep their order."""
        async with self._reading:
            return await asyncio.to_thread(request.amount, key, own, example)

    async def _setpoint(self, request: Request, actuator: str, cdu: str | None) -> float:
        """The guard would hold one that is out of range at its limit, which nobody asked for."""
        point, limits = ACTUATORS[actuator], self._loop.rules.limits
        own = str(point.quantity.unit)
        value = await self._amount(request, "value", own, '"82 degF"' if own == "K" else '"26 psi"')
        low, high = limits.tower_k
        if actuator != "tower":
            at = self._site.cdus.index(cdu) if cdu else slice(None)
            lows, highs = getattr(limits.of(self._site), point.field)
            low, high = lows[at].max(), highs[at].min()
        units = Units(self._host.settings.web.unit)
        if not low - 1e-6 <= value <= high + 1e-6:
            allowed = units.show([low, high], own) if low <= high else "nothing for every CDU"
            raise InputError(
                f"{units.show(value, own)} is outside limits.{point.field}, which allows "
                f"{allowed}. Check the unit, or change the limit and reload."
            )
        return value

    async def _expect(self, request: Request) -> Done:
        load_w = await self._amount(request, "load", "W", '"4 MW"')
        saved = self._book.saved
        if not 0 < load_w <= _MAX_LOAD_W:
            raise InputError('load is what the job adds, above 0 and up to 10 GW, as in "4 MW".')
        if len(saved.notices) >= MAX_NOTICES:
            raise ColdloopError(f"{MAX_NOTICES} notices stand already. Announce only large jobs.")
        start = self._now() + request.duration("in", 0.0)
        order = SavedNotice(
            id=saved.next_id,
            load_w=load_w,
            cdus=request.cdus(self._site.cdus),
            start=start,
            until=start + (request.duration("for") if request.given("for") else NOTICE_S),
            by=request.by,
            reason=request.reason,
        )
        self._book.change(notices=(*saved.notices, order), next_id=order.id + 1)
        when = self._book.clock_time(start)
        text = f"Notice {order.id} expects {self._book.describe(order)}, from {when}."
        return Done(text, _facts(order))

    async def _cancel(self, request: Request) -> Done:
        wanted, timed = request.text("id", "3"), self._book.timed
        order = next((each for each in timed if str(each.id) == wanted), None)
        if order is None:
            ids = some((str(each.id) for each in timed), 9)
            rest = f"There are {ids}." if len(timed) > 1 else f"There is {ids or 'none'}."
            raise ColdloopError(f"No override or notice has the id {shown(wanted)}. {rest}")
        self._book.remove(order.id)
        kind = "Override" if isinstance(order, SavedOverride) else "Notice"
        text = f"{kind} {order.id}, of {self._book.describe(order)}, is cancelled."
        return Done(text, {"id": order.id})

    async def _acknowledge(self, request: Request) -> Done:
        rows = self._named(request)
        if not (fresh := [row for row in rows if row.acknowledged is None]):
            return Done(f"{rows[0].acknowledged_by} has already acknowledged {_listed(rows)}.")
        done = self._alarms.acknowledge(fresh, self._now(), request.by)
        return Done(f"Acknowledged {_listed(done)}.", {"alarms": msgspec.to_builtins(done)})

    async def _shelve(self, request: Request) -> Done:
        rows, until = self._named(request), self._now() + request.duration("for")
        request.need_reason()
        done = self._alarms.shelve({row.identity for row in rows}, until)
        text = f"Shelved {_listed(rows)} until {self._book.clock_time(until)}."
        return Done(text, {"alarms": msgspec.to_builtins(done), "until": until})

    async def _unshelve(self, request: Request) -> Done:
        wanted = request.text("id", "12")
        by_id = {row.identity for row in self._alarms.answerable if str(row.id) == wanted}
        found = [each for each in self._alarms.shelved if each in by_id or _means(wanted, each)]
        if not found:
            raise ColdloopError(f"No alarm {shown(wanted)} is shelved.")
        done = self._alarms.shelve(found, None)
        return Done(f"Unshelved {some(map(spelt, found))}.", {"alarms": msgspec.to_builtins(done)})

    def _named(self, request: Request) -> list[AlarmRow]:
        wanted = request.text("id", '12, "trip" or "trip:2"')
        rows = [
            r for r in self._alarms.answerable if str(r.id) == wanted or _means(wanted, r.identity)
        ]
        if not rows:
            raise ColdloopError(
                f"No alarm {shown(wanted)} stands or awaits an answer. See `coldloop alarms`."
            )
        return rows

    async def _hand_over(self, _: Request) -> Done:
        hand_over = getattr(self._loop.plant, "handover", None)
        if hand_over is None:
            raise ColdloopError("This plant has no standby. A pair needs plant.standby = true.")
        return Done(await hand_over())


def _controller(request: Request) -> str:
    name = request.text("controller", "one that `coldloop controllers` lists")
    if not _NAME.fullmatch(name):
        raise ColdloopError("Name a controller that `coldloop controllers` lists.")
    return name


def _facts(order: SavedOverride | SavedNotice) -> dict[str, Any]:
    return {**msgspec.structs.asdict(order), "order_id": order.id}


def _means(wanted: str, identity: Identity) -> bool:
    return wanted.casefold() in ("all", identity[0], spelt(identity).casefold())


def _listed(rows: list[AlarmRow]) -> str:
    return some(f"alarm {row.id} ({spelt(row.identity)})" for row in rows)

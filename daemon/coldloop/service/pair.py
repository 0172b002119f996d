"""The orders that the two daemons of a pair share. The plant carries them between the two."""

from typing import Any, Literal

import msgspec

from coldloop.codes import Channel, EventKind
from coldloop.errors import ColdloopError
from coldloop.host.host import Host
from coldloop.service.actions import Actions
from coldloop.service.annunciator import Annunciator, Answers
from coldloop.service.book import OrderBook
from coldloop.service.dispatch import Dispatcher
from coldloop.service.saved import Saved
from coldloop.signals import EventSink
from coldloop.text import plain

_SHARED = ("paused", "modes", "overrides", "notices", "next_id", "changed")


class Shared(msgspec.Struct, frozen=True, kw_only=True):
    """The trial's schedule is not here, since it follows from the config and the time."""

    format: Literal[1] = 1
    changed: float
    controller: str
    orders: Saved
    answers: Answers


class Pair:
    def __init__(
        self,
        host: Host,
        book: OrderBook,
        alarms: Annunciator,
        actions: Actions,
        dispatcher: Dispatcher,
        event: EventSink,
    ) -> None:
        self._host, self._book, self._alarms, self._event = host, book, alarms, event
        self._changing, self._keep = actions.changing, dispatcher.keep
        self._sources: tuple[object, ...] = ()
        self._shared: Shared | None = None
        self._document: dict[str, Any] = {}
        self._wanted = ""

    def orders(self) -> dict[str, Any]:
        """The same object, until something in it changes."""
        saved, name = self._book.saved, self._host.in_charge.name
        sources = saved, self._alarms.saved, name
        if sources != self._sources:
            orders = Saved(**{key: getattr(saved, key) for key in _SHARED})
            shared = Shared(
                changed=saved.changed,
                controller=name,
                orders=orders,
                answers=self._alarms.answers(),
            )
            if shared != self._shared:
                self._shared, self._document = shared, msgspec.to_builtins(shared)
            self._sources = sources
        return self._document

    def adopt(self, document: dict[str, Any]) -> None:
        try:
            shared = msgspec.convert(document, Shared, strict=False)
        except msgspec.ValidationError as error:
            text = f"The other daemon's orders cannot be read: {plain(str(error), 200)}."
            self._tell(EventKind.COMMAND_REFUSED, text)
            return
        theirs, ours = self._book.fitted(shared.orders), self._book.saved
        self._alarms.adopt(shared.answers)
        if any(getattr(theirs, key) != getattr(ours, key) for key in _SHARED):
            self._book.change(lost=False, **{key: getattr(theirs, key) for key in _SHARED})
        if theirs.changed != ours.changed:
            counts = len(theirs.modes), len(theirs.overrides), len(theirs.notices)
            self._tell(
                EventKind.REQUEST,
                f"Took the other daemon's orders: {'paused' if theirs.paused else 'not paused'}; "
                "CDUs not in control, {}; overrides, {}; notices, {}.".format(*counts),
            )
        if shared.controller != self._wanted:
            self._wanted = shared.controller
            self._keep(self._follow())

    async def _follow(self) -> None:
        async with self._changing:
            if (name := self._wanted) == self._host.in_charge.name:
                return
            try:
                await self._host.try_out(name)
            except ColdloopError as error:
                self._tell(EventKind.REQUEST_FAILED, f"The other daemon's controller: {error}")
                return
        self._book.change(swapped=name)
        self._tell(EventKind.REQUEST, f"{name} is in charge, as on the other daemon.")

    def _tell(self, kind: EventKind, text: str) -> None:
        self._event(kind, text, {"channel": Channel.STANDBY, "action": "adopt"})

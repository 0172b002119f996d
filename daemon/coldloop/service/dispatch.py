"""The one path of every order: check it, carry it out, record it, save it, and tell the truth."""

import asyncio
import base64
import pickle
from collections.abc import Coroutine
from typing import Any

import msgspec

from coldloop.admin import ACTIONS, Action
from coldloop.codes import Channel, Custody, EventKind
from coldloop.control.record import TickRecord
from coldloop.errors import ColdloopError, InputError
from coldloop.host.catalogue import list_controllers
from coldloop.service.actions import Actions, Done
from coldloop.service.annunciator import Annunciator
from coldloop.service.book import OrderBook
from coldloop.service.events import Events
from coldloop.service.loop import Loop
from coldloop.service.requests import Request
from coldloop.service.saved import ALARMS_FILE, FILE_NAME, Store
from coldloop.service.status import Status
from coldloop.text import did_you_mean, plain, some

#: What a standby does for itself. All else is for the daemon that has the plant.
_OWN = (Action.RELOAD, Action.SHADOW, Action.HANDOVER)
_ON_ALARMS = (Action.ACK, Action.SHELVE, Action.UNSHELVE)


class Dispatcher:
    def __init__(
        self,
        loop: Loop,
        actions: Actions,
        book: OrderBook,
        alarms: Annunciator,
        status: Status,
        store: Store,
        event: Events,
    ) -> None:
        self._loop, self._actions, self._book, self._alarms = loop, actions, book, alarms
        self._status, self._store, self._event = status, store, event
        self._tasks: set[asyncio.Task[Any]] = set()
        self._listing = asyncio.Lock()

    async def request(
        self, fields: dict[str, Any], channel: str, login: str = ""
    ) -> dict[str, Any]:
        """Never raises. `login` is the user whom the system vouches for, if it does."""
        request = Request(fields, channel, login)
        try:
            if request.action not in self._actions.table:
                return {"ok": True, "message": "", **await self._answer(request)}
            done = await self._carry_out(request)
        except Exception as error:
            if not isinstance(error, ColdloopError):
                self._event.failed(f"The order {request.action}", error)
                error = ColdloopError(f"It failed inside Coldloop: {plain(repr(error), 200)}.")
            self._record(EventKind.REQUEST_FAILED, request, Done(str(error)), fields)
            invalid = {"invalid": True} if isinstance(error, InputError) else {}
            return {"ok": False, "message": str(error), **invalid}
        self._record(EventKind.REQUEST, request, done, fields)
        return await self._reply(request, done)

    def request_soon(self, fields: dict[str, Any], channel: str) -> None:
        self.keep(self.request(fields, channel))

    def keep(self, work: Coroutine[Any, Any, Any]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def watch(self, _: TickRecord) -> None:
        """Remembers a lock-out, so that a restart is not a way round it."""
        in_charge = self._loop.host.in_charge
        locked_out = in_charge.name if in_charge.locked_out else None
        if locked_out != self._book.saved.locked_out:
            self._book.change(locked_out=locked_out)

    async def close(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=2)

    async def _answer(self, request: Request) -> dict[str, Any]:
        match request.action:
            case Action.STATUS:
                return {"status": self._status.document()}
            case Action.ALARMS:
                return {"alarms": self._alarms.documents(self._alarms.active)}
            case Action.ORDERS:
                return self._book.rows()
            case Action.LIVE if request.channel == Channel.CLI:
                record = base64.b64encode(pickle.dumps(self._loop.record)).decode()
                return {"status": self._status.document(every_alarm=True), "record": record}
            case Action.CONTROLLERS if request.channel != Channel.MQTT:
                async with self._listing:
                    return {"controllers": await list_controllers(self._loop.host.settings)}
            case Action.REFUSED if request.channel == Channel.PAGE:
                facts = {"user": request.user, "channel": request.channel, "ok": False}
                self._event(EventKind.COMMAND_REFUSED, request.reason, facts)
                return {}
        raise _no_such(request.action)

    async def _carry_out(self, request: Request) -> Done:
        if request.channel == Channel.MQTT and request.action not in ACTIONS:
            raise _no_such(request.action)
        do, keys = self._actions.table[request.action]
        # The first orders took any other keys, and sites' scripts may send them.
        if request.action not in (Action.PAUSE, Action.RESUME, Action.SWAP, *_OWN):
            request.allow(*keys)
        record = self._loop.record
        if record and record.reading.custody is Custody.STANDBY and request.action not in _OWN:
            raise ColdloopError("This daemon is the standby. Give the order to the other one.")
        done = await do(request)
        if request.action not in _OWN:
            self._book.change(changed=max(self._event.now(), self._book.saved.changed + 0.001))
            # A standby hears of it before it is answered, in case this daemon dies next.
            if ordered := getattr(self._loop.plant, "ordered", None):
                await ordered()
        return done

    def _record(
        self, kind: EventKind, request: Request, done: Done, fields: dict[str, Any]
    ) -> None:
        facts = msgspec.to_builtins(done.facts) | {
            "action": request.action,
            "by": request.by,
            "user": request.user,
            "channel": request.channel,
            "reason": request.reason,
            "ok": kind is EventKind.REQUEST,
        }
        if isinstance(name := fields.get("controller"), str):
            facts["controller"] = plain(name, 100)
        self._event(kind, f"{request.by}: {done.text}", facts)

    async def _reply(self, request: Request, done: Done) -> dict[str, Any]:
        warnings = [await self._status.obstacle(done.needs)] if done.needs else []
        text = done.text
        if request.action == Action.RESUME and not any(warnings):
            text = f"Resumed, with {self._loop.host.in_charge.name}."
        file = ALARMS_FILE if request.action in _ON_ALARMS else FILE_NAME
        if problem := await self._store.problem(file):
            warnings.append(
                f"That could not be saved ({problem}). Coldloop goes on trying, and until it has, "
                "a restart would undo it."
            )
        reply = {"ok": True, "message": " ".join(filter(None, [text, *warnings]))}
        if "order_id" in done.facts:
            reply |= dict.fromkeys(("id", "order_id"), done.facts["order_id"])
        return reply | ({"warning": True} if any(warnings) else {})


def _no_such(action: str) -> InputError:
    hint = did_you_mean(action, ACTIONS) or f" Write one of {some(ACTIONS, 20)}."
    return InputError(f"{action!r} is not an action that this channel takes.{hint}")

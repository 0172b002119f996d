"""Carries out operators' requests, wherever they come from, and remembers what must outlive us."""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from coldloop.config.settings import Settings
from coldloop.control.record import TickRecord
from coldloop.errors import ColdloopError
from coldloop.service import saved
from coldloop.service.loop import Loop
from coldloop.signals import EventSink
from coldloop.text import plain, some

#: The tables that only a restart can change.
RESTART_TABLES = ("site", "plant", "workload", "journal", "explain", "web")
_NAME = re.compile(r"\w[\w.-]{0,99}")


class Desk:
    def __init__(
        self,
        loop: Loop,
        event: EventSink,
        state_dir: Path | None,
        choices: saved.Saved,
        reread: Callable[[], Settings] | None,
    ) -> None:
        self._loop, self._event, self._state_dir = loop, event, state_dir
        self._choices, self._reread = choices, reread
        self._started_with = loop.host.settings
        self._saving = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        #: Each adds to the loop's status.
        self.extras: list[Callable[[], dict[str, Any]]] = []

    def status(self) -> dict[str, Any]:
        return self._loop.status() | {k: v for more in self.extras for k, v in more().items()}

    async def request(self, request: dict[str, Any], who: str) -> dict[str, Any]:
        action, name = request.get("action"), request.get("controller")
        if action == "status":
            return {"ok": True, "message": "", "status": self.status()}
        try:
            ok, message = True, await self._carry_out(action, name)
        except ColdloopError as error:
            ok, message = False, str(error)
        facts = {"action": plain(str(action), 40), "by": plain(who, 100), "ok": ok}
        facts |= {} if name is None else {"controller": plain(str(name), 100)}
        self._event("request" if ok else "request_failed", f"{facts['by']}: {message}", facts)
        return {"ok": ok, "message": message}

    def request_soon(self, request: dict[str, Any], who: str) -> None:
        self._keep(asyncio.create_task(self.request(request, who)))

    def watch(self, record: TickRecord) -> None:
        """Remembers a lock-out, so that a restart is not a way round it."""
        locked_out = record.offer.controller if record.offer.standing == "locked_out" else None
        if locked_out != self._choices.locked_out:
            self._choices = self._choices.model_copy(update={"locked_out": locked_out})
            self._keep(asyncio.create_task(self.remember()))

    async def close(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=2)

    async def _carry_out(self, action: object, name: object) -> str:
        loop, host = self._loop, self._loop.host
        match action:
            case "pause":
                loop.paused = True
                return "Paused." + await self.remember(paused=True)
            case "resume":
                loop.paused = False
                host.unlock()
                return f"Resumed, with {host.team.name}." + await self.remember(paused=False)
            case "swap":
                await host.try_out(_named(name))
                still = " Control is still paused." if loop.paused else ""
                return f"{name} is in charge.{still}" + await self.remember(swapped=name)
            case "shadow" if name is None:
                host.stop_shadow()
                return "No controller is shadowing."
            case "shadow":
                await host.try_out(_named(name), as_shadow=True)
                return f"{name} is shadowing {host.team.name}."
            case "reload":
                return await self._reload()
        raise ColdloopError("The action must be status, pause, resume, swap, shadow or reload.")

    async def _reload(self) -> str:
        """All that can change live changes together, or nothing does."""
        loop, host = self._loop, self._loop.host
        if self._reread is None:
            raise ColdloopError("This run has no config to reload.")
        old, running = host.settings, self._started_with
        try:
            read = await asyncio.to_thread(self._reread)
            waiting = [
                name for name in RESTART_TABLES if getattr(read, name) != getattr(running, name)
            ]
            waiting += ["loop.period_s"] * (read.loop.period_s != running.loop.period_s)
            timing = running.loop.model_copy(update={"controller": read.loop.controller})
            kept = {name: getattr(running, name) for name in RESTART_TABLES}
            host.settings = fresh = read.model_copy(update=kept | {"loop": timing})
            chosen = fresh.loop.controller != old.loop.controller
            if chosen or not host.team.fits(fresh):
                await host.try_out(fresh.controller if chosen else host.team.name)
        except ColdloopError as error:
            host.settings = old
            raise ColdloopError(
                f"The config was not reloaded, and nothing changed. {error}"
            ) from None
        loop.rules = fresh.rules
        message = "The config is reloaded."
        if waiting:
            message += f" The changes to {some(waiting, 9)} need a restart."
        if chosen:
            message += await self.remember(swapped=None, configured=fresh.loop.controller)
        return message

    async def remember(self, **changes: object) -> str:
        """Returns a warning if the choice will not outlive this run."""
        self._choices = self._choices.model_copy(update=changes)
        if self._state_dir is not None:
            try:
                async with self._saving:
                    await asyncio.to_thread(saved.save, self._state_dir, self._choices)
            except OSError as error:
                return f" That could not be saved ({error.strerror}), so a restart would undo it."
        return ""

    def _keep(self, task: asyncio.Task[Any]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _named(name: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ColdloopError("Name a controller that `coldloop controllers` lists.")
    return name

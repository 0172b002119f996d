"""Puts a loop together from settings: for the daemon, for evaluation and for tests alike."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import dataclass
from pathlib import Path

from coldloop import __version__
from coldloop.clock import Clock, VirtualClock
from coldloop.config.settings import Settings
from coldloop.host.host import Host
from coldloop.journal.explain import explain
from coldloop.journal.writer import Writer
from coldloop.plants import open_plant
from coldloop.plants.base import Link
from coldloop.service import saved
from coldloop.service.desk import Desk
from coldloop.service.events import Events
from coldloop.service.loop import Loop, Sink
from coldloop.service.socket import serve

_JOURNAL_PATIENCE_S = 30.0


@dataclass(frozen=True)
class Assembly:
    loop: Loop
    desk: Desk
    event: Events


@contextlib.asynccontextmanager
async def assemble(
    settings: Settings,
    clock: Clock,
    state_dir: Path | None = None,
    controller: str | None = None,
    reread: Callable[[], Settings] | None = None,
) -> AsyncIterator[Assembly]:
    """Starts everything, and stops it in reverse. Without `state_dir`, nothing is stored."""
    async with contextlib.AsyncExitStack() as stack:
        journal, choices = None, saved.Saved()
        if state_dir is not None:
            stack.enter_context(saved.claim(state_dir))
            choices = saved.load(state_dir)
            patience_s = clock.patience(0.0, _JOURNAL_PATIENCE_S)
            journal = Writer(state_dir, settings.journal.max_mb, patience_s)
            stack.callback(journal.close)
        event = Events(clock, journal)

        swapped = choices.standing_swap(settings.loop.controller, controller)
        name = swapped or controller or settings.controller
        choices = choices.model_copy(
            update={
                "swapped": swapped,
                "configured": settings.loop.controller,
                "flagged": controller,
            }
        )
        host = Host(settings, name, clock, event, locked_out=choices.locked_out == name)
        link = Link(
            clock, lambda *asked: desk.request(*asked), event, lambda: desk.status(), explain
        )
        loop = Loop(
            open_plant(settings, link),
            host,
            clock,
            settings.rules,
            journal.next_tick if journal else 0,
        )
        loop.paused = choices.paused
        desk: Desk = Desk(loop, event, state_dir, choices, reread)
        loop.sinks += [event.watch, desk.watch]
        if journal is not None:
            loop.sinks.append(journal.publish)
            loop.alarm_sources.append(journal.alarms)
            desk.extras.append(lambda: {"dropped_records": journal.dropped})

        stack.push_async_callback(desk.close)
        stack.push_async_callback(host.close)
        stack.push_async_callback(loop.plant.close)
        # A swapped-in controller that has broken since must not keep the plant from its baseline.
        await _together(loop.plant.start(), host.start(must_load=swapped is None))
        if state_dir is not None:
            await desk.remember()
            await stack.enter_async_context(serve(state_dir, desk.request))
        how = " It was swapped in; `coldloop swap` changes that." if swapped else ""
        how += " Control is paused until `coldloop resume`." if loop.paused else ""
        facts = {"controller": name, "plant": settings.plant.kind, "version": __version__}
        event("start", f"Started, with {name} in charge.{how}", facts)
        yield Assembly(loop, desk, event)


async def _together(*starts: Coroutine[None, None, None]) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for start in starts:
                group.create_task(start)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


@contextlib.asynccontextmanager
async def open_loop(
    settings: Settings,
    clock: Clock,
    sinks: Sequence[Sink] = (),
    state_dir: Path | None = None,
    controller: str | None = None,
) -> AsyncIterator[Loop]:
    async with assemble(settings, clock, state_dir, controller) as assembly:
        assembly.loop.sinks += sinks
        yield assembly.loop


async def run_episode(
    settings: Settings,
    controller: str,
    duration_s: float,
    sink: Sink,
    latency_s: float | None = 0.0,
) -> None:
    """One run in virtual time, with no journal. `latency_s` is as for VirtualClock."""
    clock = VirtualClock(latency_s=latency_s)
    async with open_loop(settings, clock, [sink], controller=controller) as loop:
        await loop.run(duration_s)

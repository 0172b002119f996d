"""Puts a loop together from settings: for the daemon, for evaluation and for tests alike."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from pathlib import Path

from msgspec.structs import replace

from coldloop import __version__
from coldloop.clock import Clock, VirtualClock
from coldloop.codes import EventKind
from coldloop.config.settings import Settings
from coldloop.control.record import Modelled, Rules, TickRecord
from coldloop.errors import ColdloopError
from coldloop.explain import explain
from coldloop.explain.units import duration
from coldloop.host.host import Host
from coldloop.host.learned import Memory
from coldloop.journal.reader import Reader
from coldloop.journal.writer import Writer
from coldloop.model import hall_of
from coldloop.orders import Orders
from coldloop.plants import open_plant
from coldloop.plants.base import Link
from coldloop.service import saved
from coldloop.service.actions import Actions
from coldloop.service.annunciator import Annunciator
from coldloop.service.book import OrderBook
from coldloop.service.changes import Reloader
from coldloop.service.dispatch import Dispatcher
from coldloop.service.events import Events
from coldloop.service.loop import Loop, Sink
from coldloop.service.modelling import ClosedLoop
from coldloop.service.pair import Pair
from coldloop.service.socket import AdminSocket
from coldloop.service.status import Status

_JOURNAL_PATIENCE_S = 30.0


@dataclasses.dataclass(frozen=True)
class Assembly:
    loop: Loop
    dispatcher: Dispatcher
    status: Status
    alarms: Annunciator
    event: Events
    #: What is put here is closed only once the plant has been released.
    after: contextlib.AsyncExitStack


@contextlib.asynccontextmanager
async def assemble(
    settings: Settings,
    clock: Clock,
    state_dir: Path | None = None,
    controller: str | None = None,
    reread: Callable[[], Settings] | None = None,
) -> AsyncIterator[Assembly]:
    """Starts everything, and stops it in reverse.

    Without `state_dir`, nothing is stored, and so there is no trial.
    """
    async with contextlib.AsyncExitStack() as stack:
        journal, orders, store = None, saved.Saved(), saved.Store(state_dir)
        if state_dir is None:
            settings = settings.model_copy(update={"trial": None})
        else:
            stack.enter_context(saved.claim(state_dir))
            orders = saved.load(state_dir)
            patience_s = clock.patience(0.0, _JOURNAL_PATIENCE_S)
            journal = Writer(state_dir, settings.journal.max_mb, patience_s)
            stack.callback(journal.close)
        event = Events(clock, journal)
        stack.callback(event.close)
        stack.push_async_callback(store.close)
        after = await stack.enter_async_context(contextlib.AsyncExitStack())

        swapped = orders.swap_in_force(settings.loop.controller, controller)
        name = swapped or controller or settings.controller
        chosen = {"swapped": swapped, "configured": settings.loop.controller, "flagged": controller}
        book = OrderBook(settings, replace(orders, **chosen), store, event)
        alarms = Annunciator(settings.alarms, store, event)
        host = Host(settings, name, clock, event, Memory(state_dir), orders.locked_out == name)
        link = Link(
            clock=clock,
            request=lambda *asked: dispatcher.request(*asked),
            event=event,
            status=lambda: status.document(),
            explain=lambda record: explain(record, settings.web.unit),
            orders=lambda: pair.orders(),
            adopt=lambda theirs: pair.adopt(theirs),
        )
        first_tick = journal.next_tick if journal else 0
        rules = _with_learned(settings, state_dir) if state_dir else settings.rules
        loop = Loop(open_plant(settings, link), host, clock, rules, first_tick, book.at)
        status: Status = Status(loop, book, alarms)
        reloader = Reloader(loop, book, store, reread)
        actions = Actions(loop, book, alarms, reloader, event)
        dispatcher: Dispatcher = Dispatcher(loop, actions, book, alarms, status, store, event)
        pair: Pair = Pair(host, book, alarms, actions, dispatcher, event)

        event.on_step += [book.shift, alarms.shift]
        loop.alarm_sources += [book.alarms, store.alarms, event.alarms]
        sinks: list[Sink] = [event.watch, alarms.watch, dispatcher.watch]
        if journal is not None:
            sinks.append(journal.publish)
            loop.alarm_sources.append(journal.alarms)
            status.extras.append(lambda: {"dropped_records": journal.dropped})
        loop.sinks += [*map(event.guarded, sinks), event.advance]

        stack.push_async_callback(dispatcher.close)
        stack.push_async_callback(host.close)
        stack.push_async_callback(loop.plant.close)
        # A swapped-in controller that has broken since must not keep the plant from its baseline.
        await _together(loop.plant.start(), host.start(must_load=swapped is None))
        _tell_start(settings, name, book.saved, event)
        if state_dir is not None:
            _tell_outage(state_dir, alarms, event)
            alarms.save(running_since=event.now())
            reloader.started(event)
            book.change()
            await store.problem(saved.FILE_NAME)
            socket = AdminSocket(state_dir, dispatcher.request, store.put_again)
            stack.callback(socket.close)
            await socket.start()
            loop.alarm_sources.append(socket.alarms)
            if settings.plant.is_real and settings.loop.model_in_shadow:
                await _model_in_shadow(loop, event, after)
        yield Assembly(loop, dispatcher, status, alarms, event, after)
        alarms.save(running_since=None)


def _with_learned(settings: Settings, state_dir: Path) -> Rules:
    """The config's rules, with what the journal's last run learned of this same hall."""
    rules = settings.rules
    with contextlib.suppress(ColdloopError), Reader(state_dir) as reader:
        last = reader.latest()
        if last and (last.rules.site, last.reading.has_bms) == (rules.site, settings.plant.is_real):
            before = next(next(reader.blocks(last.tick)).records).before
            return dataclasses.replace(
                rules, learned=before.learned if before else last.rules.learned
            )
    return rules


def _tell_start(settings: Settings, name: str, orders: saved.Saved, event: Events) -> None:
    how = " It was swapped in; `coldloop swap` changes that." if orders.swapped else ""
    how += " Control is paused until `coldloop resume`." if orders.paused else ""
    facts = {"controller": name, "plant": settings.plant.kind, "version": __version__}
    shown = {"timezone": settings.site.timezone, "unit": settings.web.unit}
    event(EventKind.START, f"Started, with {name} in charge.{how}", facts | shown)


def _tell_outage(state_dir: Path, alarms: Annunciator, event: Events) -> None:
    """If the last run did not stop in good order."""
    if (since := alarms.saved.running_since) is None:
        return
    with contextlib.suppress(ColdloopError), Reader(state_dir) as reader:
        since = max(since, last.time) if (last := reader.latest()) else since
    outage_s = max(event.now() - since, 0.0)
    text = f"The last run did not stop in good order. Coldloop was away for {duration(outage_s)}."
    if count := len(alarms.active):
        text += f" The alarms that stood then ({count}) are carried on, and clear if they are over."
    event(EventKind.OUTAGE, text, {"outage_s": outage_s, "since": since})


async def _model_in_shadow(loop: Loop, event: Events, after: contextlib.AsyncExitStack) -> None:
    settings = loop.host.settings
    if "branch_power" not in settings.layout.sensors:
        return
    try:
        hall = await asyncio.to_thread(hall_of, settings)
    except ColdloopError:
        return  # It is among the model's warnings.
    closed_loop = ClosedLoop(hall, loop.host, loop.clock, event)
    after.push_async_callback(closed_loop.close)

    async def advance(record: TickRecord) -> Modelled | None:
        try:
            return await closed_loop.advance(record)
        except Exception as error:
            event.failed("The closed loop on the model", error)
            return None

    loop.model = advance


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
    orders: Orders | Callable[[float], Orders] | None = None,
) -> None:
    """One run in virtual time, with no journal. `latency_s` is as for VirtualClock. `orders`
    stand throughout, or are a function of the time into the run."""
    clock = VirtualClock(latency_s=latency_s)
    async with open_loop(settings, clock, [sink], controller=controller) as loop:
        if orders is not None:
            loop.orders = orders if callable(orders) else lambda _: orders
        await loop.run(duration_s)

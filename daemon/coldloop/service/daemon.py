"""The loop as a service: with signals, systemd, logs, the page and the narrator around it."""

import asyncio
import contextlib
import gc
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

from coldloop.admin import Action
from coldloop.clock import Clock
from coldloop.codes import Channel, EventKind
from coldloop.config.settings import Settings
from coldloop.errors import ColdloopError
from coldloop.service.assembly import Assembly, assemble
from coldloop.service.checkup import model_warnings
from coldloop.service.notify import Target
from coldloop.service.output import Output
from coldloop.service.systemd import Notifier
from coldloop.text import counted

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


async def serve(
    settings: Settings,
    clock: Clock,
    state_dir: Path,
    *,
    controller: str | None,
    reread: Callable[[], Settings],
    duration_s: float,
    log_every_s: float,
) -> dict[str, Any]:
    """Runs until the time is up or a signal comes, and returns the last status."""
    signals, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    for number in _STOP_SIGNALS:
        signals.add_signal_handler(number, task.cancel)  # Until there is a loop to stop.
    signals.add_signal_handler(signal.SIGHUP, lambda: None)
    async with contextlib.AsyncExitStack() as stack:
        output, notifier = Output(log_every_s, settings.web.unit), Notifier(settings)
        stack.callback(output.close)
        try:
            parts = await stack.enter_async_context(
                assemble(settings, clock, state_dir, controller, reread)
            )
        except asyncio.CancelledError:
            raise ColdloopError("Stopped before the first tick.") from None
        loop, event = parts.loop, parts.event
        for number in _STOP_SIGNALS:
            signals.add_signal_handler(number, loop.stop)
        reload = {"action": Action.RELOAD}, Channel.SIGNAL
        signals.add_signal_handler(signal.SIGHUP, parts.dispatcher.request_soon, *reload)
        parts.status.extras.append(lambda: {"dropped_log_lines": output.dropped})
        output.status = parts.status.document
        loop.sinks += map(event.guarded, [notifier.publish, output.publish])
        _start_extras(settings, state_dir, parts, stack)
        gc.freeze()  # A full collection would otherwise walk every import, inside some tick.
        try:
            await loop.run(duration_s)
        except ColdloopError as error:
            event(EventKind.RUN_FAILED, str(error), {})
            raise
        finally:
            notifier.close()
        event(EventKind.STOP, f"Stopped after {counted(loop.ticks, 'tick')}.", {})
    return parts.status.document()


def _start_extras(
    settings: Settings, state_dir: Path, parts: Assembly, stack: contextlib.AsyncExitStack
) -> None:
    for warning in model_warnings(settings):
        parts.event(EventKind.MODEL, warning, {})
    for number in range(len(settings.alarms.notify)):
        target = Target(number, settings, parts.event)
        parts.alarms.listeners.append(target.hear)
        parts.after.push_async_callback(target.close)
    if settings.web.listen:
        from coldloop.web import Page

        page = Page(settings, state_dir, parts.event)
        page.start()
        stack.push_async_callback(page.close)
        parts.status.extras.append(lambda: {"page": page.address})
    if settings.explain.background:
        from coldloop.tools.narration import Narrator

        narrator = Narrator(settings, parts.event)
        stack.push_async_callback(narrator.close)
        parts.loop.sinks.append(parts.event.guarded(narrator.publish))

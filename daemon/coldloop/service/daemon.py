"""The loop as a service: with signals, systemd, logs, the page and the narrator around it."""

import asyncio
import contextlib
import gc
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

from coldloop.clock import Clock
from coldloop.config.settings import Settings
from coldloop.errors import ColdloopError
from coldloop.service.assembly import Assembly, assemble
from coldloop.service.output import Output
from coldloop.service.systemd import Notifier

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
        output, notifier = Output(log_every_s), Notifier()
        stack.callback(output.close)
        try:
            parts = await stack.enter_async_context(
                assemble(settings, clock, state_dir, controller, reread)
            )
        except asyncio.CancelledError:
            raise ColdloopError("Stopped before the first tick.") from None
        loop, desk = parts.loop, parts.desk
        for number in _STOP_SIGNALS:
            signals.add_signal_handler(number, loop.stop)
        signals.add_signal_handler(signal.SIGHUP, desk.request_soon, {"action": "reload"}, "SIGHUP")
        desk.extras.append(lambda: {"dropped_log_lines": output.dropped})
        output.status = loop.status
        loop.sinks += [notifier.publish, output.publish]
        _start_extras(settings, state_dir, parts, stack)
        gc.freeze()  # A full collection would otherwise walk every import, inside some tick.
        try:
            await loop.run(duration_s)
        except ColdloopError as error:
            parts.event("run_failed", str(error), {})
            raise
        finally:
            notifier.stopping()
        parts.event("stop", f"Stopped after {loop.ticks:,} ticks.", {})
    return desk.status()


def _start_extras(
    settings: Settings, state_dir: Path, parts: Assembly, stack: contextlib.AsyncExitStack
) -> None:
    if settings.web.listen:
        from coldloop.web import Page

        page = Page(settings, state_dir, parts.event)
        page.start()
        stack.push_async_callback(page.close)
        parts.desk.extras.append(lambda: {"page": page.address})
    if settings.explain.background:
        from coldloop.narration import Narrator

        narrator = Narrator(settings, parts.event)
        stack.push_async_callback(narrator.close)
        parts.loop.sinks.append(narrator.publish)

"""Questions about plugins that need no running loop. A worker answers, so none is imported here."""

from typing import Any

from coldloop.child import Gone
from coldloop.config.settings import Settings
from coldloop.control.record import BASELINE
from coldloop.errors import ColdloopError, InputError
from coldloop.host.seat import start_worker
from coldloop.host.spec import Hello, spec_for

#: A controller's own check may have to wait for a slow server.
CHECK_TIMEOUT_S = 180.0


async def list_controllers(settings: Settings) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = (await _ask("catalogue", BASELINE, settings))["rows"]
    return rows


async def check_controller(name: str, settings: Settings) -> tuple[Hello, list[str]]:
    """Loads it as a run would, and runs its own check. Returns what it has to say."""
    reply = await _ask("check", name, settings)
    if "refused" in reply:
        error = InputError if reply["status"] == InputError.exit_status else ColdloopError
        raise error(f"{name} cannot be used: {reply['refused']}")
    return Hello(**reply["hello"]), reply["lines"]


async def _ask(job: str, name: str, settings: Settings) -> Any:
    child = start_worker(job, spec_for(name, settings))
    try:
        reply = await child.receive(settings.plugins.start_timeout_s + CHECK_TIMEOUT_S)
    except Gone as gone:
        raise ColdloopError(f"{name} {gone} while loading. {child.take_output()}") from None
    finally:
        await child.close()
    if reply is None:
        raise ColdloopError(f"{name} did not finish loading.")
    return reply

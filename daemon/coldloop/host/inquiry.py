"""Questions about plugins that need no running loop. A worker answers, so none is imported here."""

from typing import Any

from coldloop import __version__
from coldloop.child import Gone
from coldloop.config.settings import Settings
from coldloop.control.record import BASELINE
from coldloop.errors import ColdloopError, InputError
from coldloop.host.seat import start_worker
from coldloop.host.spec import Hello, spec_for

#: A controller's own check may have to wait for a slow server.
CHECK_TIMEOUT_S = 180.0


async def list_controllers(settings: Settings) -> list[dict[str, Any]]:
    """The baseline, each plugin's controllers, the config's aliases, and what failed to load."""
    found = (await _ask("catalogue", BASELINE, settings))["rows"]
    built_in = {"name": BASELINE, "source": "built in", "version": __version__, "error": ""}
    about = "Trim and respond, with valves following load. Every other falls back on it."
    aliases = [
        row | {"name": name, "source": f"{row['name']}, with the options of controllers.{name}"}
        for name, table in settings.controllers.items()
        for row in found
        if row["name"] == table.use != name
    ]
    return [built_in | {"about": about, "needs": [], "lacks": []}, *found, *aliases]


async def check_controller(
    name: str, settings: Settings, *, thorough: bool
) -> tuple[Hello, list[str]]:
    """Loads it as a run would. If `thorough`, runs its own check, and returns what that says."""
    reply = await _ask("check" if thorough else "serve", name, settings)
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

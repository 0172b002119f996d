"""Questions about plugins that need no running loop. A worker answers, so none is imported here."""

from typing import Any

from coldloop import __version__
from coldloop.child import Gone
from coldloop.config.settings import Settings
from coldloop.control.record import BASELINE
from coldloop.errors import ColdloopError
from coldloop.host.messages import Hello, ListControllers, Load
from coldloop.host.spec import spec_for
from coldloop.host.supervised import start_worker

#: A controller's own check may have to wait for a slow server.
CHECK_TIMEOUT_S = 180.0


async def list_controllers(settings: Settings) -> list[dict[str, Any]]:
    """The baseline, each plugin's controllers, the config's aliases, and what failed to load."""
    found = (await _ask(ListControllers(spec_for(BASELINE, settings)), settings)).rows
    built_in = {"name": BASELINE, "source": "built in", "version": __version__, "error": ""}
    about = "Trim and respond, with valves following load. Every other falls back on it."
    aliases = [
        row | {"name": name, "source": f"{row['name']}, with the options of controllers.{name}"}
        for name, table in settings.controllers.items()
        for row in found
        if row["name"] == table.use != name
    ]
    return [built_in | {"about": about, "needs": [], "lacks": [], "tables": []}, *found, *aliases]


async def check_controller(name: str, settings: Settings, *, thorough: bool) -> Hello:
    """Loads it as a run would. If `thorough`, runs its own check too."""
    try:
        hello: Hello = await _ask(Load(spec_for(name, settings), check=thorough), settings)
    except ColdloopError as error:
        raise type(error)(f"{name} cannot be used: {error}") from None
    return hello


async def _ask(request: Load | ListControllers, settings: Settings) -> Any:
    child = start_worker(request.spec)
    try:
        return await child.ask(request, settings.plugins.start_timeout_s + CHECK_TIMEOUT_S)
    except Gone as gone:
        raise ColdloopError(f"it {gone} while loading. {child.take_output()}") from None
    finally:
        await child.close()

"""An account on request, for `coldloop why --llm`."""

import asyncio
from dataclasses import replace
from pathlib import Path

from coldloop.chat import Client
from coldloop.config.explain import Detail
from coldloop.config.settings import Settings
from coldloop.errors import ColdloopError
from coldloop.journal.writer import append_event
from coldloop.tools.narration.author import Account, write
from coldloop.tools.narration.facts import Facts


def account(settings: Settings, state_dir: Path, facts: Facts, detail: Detail) -> Account:
    """Journals every prompt and reply. It blocks."""
    writing = write(Client(settings.llm), facts, detail, settings.explain.retries)
    result, entries = asyncio.run(writing)
    try:
        for entry in entries:
            append_event(state_dir, *entry)
    except ColdloopError as error:
        return replace(result, note=f"{result.note} It was not journalled: {error}")
    return result

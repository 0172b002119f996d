"""An account on request, for `coldloop why --llm`."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from coldloop.chat import Client
from coldloop.claims import Summary
from coldloop.config.explain import Detail
from coldloop.config.settings import Settings
from coldloop.control.record import TickRecord
from coldloop.errors import ColdloopError
from coldloop.journal.writer import append_event
from coldloop.narration.author import Account, write


def account(
    settings: Settings, state_dir: Path, records: Iterable[TickRecord], detail: Detail
) -> Account:
    """Explains one tick or a span, and journals every prompt and reply. It blocks."""
    summary = Summary(records)
    writing = write(Client(settings.llm), summary, detail, settings.explain.retries)
    result, entries = asyncio.run(writing)
    try:
        for entry in entries:
            append_event(state_dir, *entry)
    except ColdloopError as error:
        return replace(result, note=f"{result.note} It was not journalled: {error}")
    return result

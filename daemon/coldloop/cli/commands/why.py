from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from coldloop.cli import options
from coldloop.errors import InputError

if TYPE_CHECKING:
    from coldloop.control.record import TickRecord
    from coldloop.journal.reader import Reader

app = typer.Typer()


class Detail(StrEnum):
    brief = "brief"
    detailed = "detailed"
    very_detailed = "very-detailed"


# Unknown options are let through so that `-5m` can be a time.
@app.command(rich_help_panel="Look back", context_settings={"ignore_unknown_options": True})
def why(
    time: Annotated[
        str | None,
        typer.Argument(
            metavar="TIME",
            help="13:05:10, an ISO date and time, a tick's number, +2h (into the last run) or "
            "'5m ago'. By default, the latest tick.",
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Explain the span from TIME to this.")
    ] = None,
    llm: Annotated[
        bool, typer.Option("--llm", help="Ask the language model, and check what it says.")
    ] = False,
    detail: Annotated[
        Detail, typer.Option(case_sensitive=False, help="The length of the model's account.")
    ] = Detail.brief,
    config: options.ConfigOption = None,
    state_dir: options.StateDir = options.STATE_DIR,
    overrides: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Explain a tick, or a span of them."""
    from coldloop.journal.document import as_dict
    from coldloop.journal.moments import ends, find
    from coldloop.journal.reader import Reader

    if as_json and until and not llm:
        raise InputError("--json takes one tick. For a span, use `coldloop export --since`.")
    with Reader(state_dir) as reader:
        if until is None:
            first = last = find(reader, time)
        else:
            first, last = ends(reader, time, until)
        if llm:
            from coldloop.narration import account

            settings = options.settings(config, overrides)
            told = account(settings, state_dir, reader.ticks(first.tick, last.tick), detail.value)
            if as_json:
                options.print_json(
                    {"text": told.text, "by_model": told.by_model, "note": told.note}
                )
            else:
                _print([_heading(first), told.text, told.note])
        elif as_json:
            options.print_json(as_dict(first))
        else:
            _print(_built_in(reader, first, last))


def _built_in(reader: "Reader", first: "TickRecord", last: "TickRecord") -> Iterable[str]:
    from coldloop.journal.document import local_time
    from coldloop.journal.explain import explain

    yield from (_heading(first), explain(first))
    for event in reader.events_between(first.tick, last.tick):
        yield f"{local_time(event.time)}  {event.text}" if event.text else ""
    if last.tick != first.tick:
        yield from (_heading(last), explain(last))


def _heading(record: "TickRecord") -> str:
    from coldloop.journal.document import local_time

    offer = record.offer
    build = ", ".join(filter(None, [offer.version, offer.digest]))
    return f"Tick {record.tick}, {local_time(record.time)} ({offer.controller} {build})"


def _print(paragraphs: Iterable[str]) -> None:
    import shutil
    import sys
    import textwrap

    from coldloop.text import plain

    width = min(shutil.get_terminal_size().columns, 100)
    for paragraph in filter(None, paragraphs):
        for line in paragraph.splitlines():
            safe = plain(line, 20_000)
            print(textwrap.fill(safe, width) if sys.stdout.isatty() else safe)

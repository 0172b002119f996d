import csv
import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from enum import StrEnum
from typing import Annotated, Any

import typer

from coldloop.cli import options
from coldloop.text import cell

app = typer.Typer()


class Format(StrEnum):
    jsonl = "jsonl"
    csv = "csv"


@app.command(rich_help_panel="Look back")
def export(
    state_dir: options.StateDir = options.STATE_DIR,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.jsonl,
    since: options.Since = None,
    until: options.Until = None,
    events: Annotated[
        bool, typer.Option("--events", help="Faults, alarms, requests and gaps, in place of ticks.")
    ] = False,
) -> None:
    """Write the journal to standard output, a line for each tick."""
    from coldloop.journal.document import as_dict, as_row, timestamp
    from coldloop.journal.moments import span
    from coldloop.journal.reader import Reader

    with Reader(state_dir) as reader:
        first, last = span(reader, since, until)
        lines: Iterable[dict[str, Any]]
        if events:
            found = reader.events_between(first, last)
            lines = (asdict(event) | {"time": timestamp(event.time)} for event in found)
            if form is Format.csv:
                lines = (
                    e | {"text": cell(e["text"]), "facts": json.dumps(e["facts"])} for e in lines
                )
        else:
            lines = map(as_row if form is Format.csv else as_dict, reader.ticks(first, last))
        if form is Format.csv:
            _write_csv(lines)
        else:
            sys.stdout.writelines(f"{json.dumps(line, allow_nan=False)}\n" for line in lines)


def _write_csv(rows: Iterable[dict[str, Any]]) -> None:
    """A new header is written wherever the site, and so the columns, changed."""
    writer = csv.writer(sys.stdout)
    header: list[str] = []
    for row in rows:
        if list(row) != header:
            writer.writerow(header := list(row))
        writer.writerow(row.values())

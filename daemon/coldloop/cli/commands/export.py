import csv
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coldloop.cli import options
from coldloop.errors import InputError
from coldloop.text import cell

if TYPE_CHECKING:
    from coldloop.journal.reader import Reader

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
    every: Annotated[
        str | None,
        typer.Option(
            "--every",
            "--resample",
            metavar="DURATION",
            help="A line of means, peaks and kWh for each interval, such as 15m. Whole minutes "
            "reach back past the oldest tick.",
        ),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME,...",
            help="Only the time and these columns of the CSV, such as 'supply_k,*_power_w'.",
        ),
    ] = None,
) -> None:
    """Write the journal to standard output, a line for each tick."""
    from coldloop.journal.reader import Reader

    wanted = [name.strip() for names in columns or () for name in names.split(",") if name.strip()]
    if events and (every or wanted):
        raise InputError("--every and --columns are for ticks. Leave them out, or --events.")
    with Reader(state_dir) as reader:
        lines: Iterable[dict[str, Any]]
        if events:
            lines = _events(reader, since, until, form)
        elif every is not None:
            lines = _resampled(reader, since, until, options.seconds(every, "--every"), wanted)
        else:
            lines = _ticks(reader, since, until, wanted, flat=form is Format.csv or bool(wanted))
        if form is Format.csv:
            _write_csv(lines)
        else:
            sys.stdout.writelines(f"{json.dumps(line, allow_nan=False)}\n" for line in lines)


def _ticks(
    reader: "Reader", since: str | None, until: str | None, wanted: list[str], *, flat: bool
) -> Iterator[dict[str, Any]]:
    from coldloop.journal import rows
    from coldloop.journal.document import as_dict
    from coldloop.journal.moments import span

    records, unit = reader.ticks(*span(reader, since, until)), reader.unit
    if flat:
        return rows.flat((rows.of_record(record, unit) for record in records), wanted)
    return (as_dict(record, unit) for record in records)


def _resampled(
    reader: "Reader", since: str | None, until: str | None, every_s: float, wanted: list[str]
) -> Iterator[dict[str, Any]]:
    from coldloop.journal import rows
    from coldloop.journal.minutes import MINUTE_S, of_tick
    from coldloop.journal.moments import span, window

    if every_s < 0.001:
        raise InputError("--every must be longer than nothing. Write 10s, 15m or 1d.")
    if every_s % MINUTE_S:
        parts = (of_tick(record) for record in reader.ticks(*span(reader, since, until)))
        return rows.flat(rows.resampled(parts, every_s, reader.zone), wanted)
    minutes = reader.minute_details(*window(reader, since, until))
    return rows.flat(rows.resampled(minutes, every_s, reader.zone), wanted)


def _events(
    reader: "Reader", since: str | None, until: str | None, form: Format
) -> Iterator[dict[str, Any]]:
    from coldloop.journal.document import timestamp
    from coldloop.journal.moments import events_within

    for event in events_within(reader, since, until):
        line = asdict(event) | {"time": timestamp(event.time)}
        if form is Format.csv:
            line |= {"text": cell(event.text), "facts": json.dumps(event.facts)}
        yield line


def _write_csv(rows: Iterable[dict[str, Any]]) -> None:
    """A new header is written wherever the site, and so the columns, changed."""
    writer = csv.writer(sys.stdout)
    header: list[str] = []
    for row in rows:
        if list(row) != header:
            writer.writerow(header := list(row))
        writer.writerow(row.values())

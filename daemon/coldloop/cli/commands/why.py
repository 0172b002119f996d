from collections.abc import Iterable
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from coldloop.cli import options
from coldloop.errors import InputError
from coldloop.text import did_you_mean, plain, some

if TYPE_CHECKING:
    from coldloop.control.record import TickRecord
    from coldloop.explain import Story, Unit
    from coldloop.journal.reader import Reader

app = typer.Typer()

_MOST_LISTED = 8
_FRESH_S = 30.0
_SAMPLED = (
    "\nA span this long is told from a sample of its ticks, with its peak, trips, fallbacks and "
    "hand-backs in full."
)
_DROPPED = (
    "\nThe journal has no earlier tick. `coldloop export --every 15m`, `audit` and `alarms` reach "
    "further back."
)


class Detail(StrEnum):
    brief = "brief"
    detailed = "detailed"
    very_detailed = "very-detailed"


class Degrees(StrEnum):
    C = "C"
    F = "F"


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
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Tell the story from this time on.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Tell the story from TIME to this.")
    ] = None,
    cdu: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only what bears on this CDU.")
    ] = None,
    unit: Annotated[
        Degrees | None, typer.Option(case_sensitive=False, help="By default, the run's web.unit.")
    ] = None,
    llm: Annotated[
        bool, typer.Option("--llm", help="Let the language model choose and join the facts.")
    ] = False,
    detail: Annotated[
        Detail, typer.Option(case_sensitive=False, help="How much is told.")
    ] = Detail.brief,
    config: options.ConfigOption = None,
    state_dir: options.StateDir = options.STATE_DIR,
    overrides: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Explain a tick, or tell the story of a span."""
    from coldloop.journal.document import as_dict
    from coldloop.journal.moments import ends, find
    from coldloop.journal.reader import MOST_TOLD, Reader

    if time is not None and since is not None:
        raise InputError("TIME and --since both give the span's start. Leave one out.")
    settings = options.settings(config, overrides) if llm or config or overrides else None
    with Reader(state_dir) as reader:
        shown = reader.unit
        if settings and "unit" in settings.web.model_fields_set:
            shown = settings.web.unit
        if settings and settings.site.timezone:
            reader.zone = settings.site.zone
        shown = unit.value if unit else shown
        if since is None and until is None:
            first = last = find(reader, time)
        else:
            first, last = ends(reader, since or time or "0", until)
        index = None if cdu is None else _index(last, cdu)
        story = _story(reader, first, last, shown, index) if last.tick > first.tick else None
        heading = _heading(reader, first, last) + (_age(last) if time is until is None else "")
        if llm and settings:
            from coldloop.tools.narration import account, facts_of_span, facts_of_tick

            facts = facts_of_tick(last, detail.value, shown, index)
            facts = facts_of_span(story, first, last) if story else facts
            told = account(settings, state_dir, facts, detail.value)
            document, lines = asdict(told), [heading, told.text, told.note]
        elif story:
            text = "\n\n".join(story.paragraphs)
            document = {"ticks": [first.tick, last.tick], "text": text, **asdict(story)}
            lines = [heading, text, _SAMPLED * (last.tick - first.tick > MOST_TOLD)]
            lines += [_DROPPED] if first.tick and reader.before(first.tick) is None else []
        else:
            document = as_dict(last, shown, index)
            lines = [heading, *_tick(reader, last, shown, index, detail)]
    if as_json:
        options.print_json(document)
    else:
        _print(lines)


def _index(record: "TickRecord", name: str) -> int:
    """By its name as it stands, or else in any case, with or without "CDU" before it."""
    names = record.rules.site.cdus
    if name in names:
        return names.index(name)
    bare = [each.strip().lower().removeprefix("cdu").lstrip(" -_") for each in (*names, name)]
    if bare.count(bare[-1]) == 2:
        return bare.index(bare[-1])
    hint = did_you_mean(name, names) or f" It has {some(names, 12)}."
    raise InputError(f"--cdu: the site has no CDU {plain(name, 60)!r}.{hint}")


def _story(
    reader: "Reader", first: "TickRecord", last: "TickRecord", unit: "Unit", cdu: int | None
) -> "Story":
    from coldloop.explain import story

    name = None if cdu is None else last.rules.site.cdus[cdu]
    records = reader.outline(first.tick, last.tick, name)
    return story(records, reader.events_between(first.tick, last.tick), unit, name, reader.zone)


def _tick(
    reader: "Reader", record: "TickRecord", unit: "Unit", cdu: int | None, detail: Detail
) -> Iterable[str]:
    from coldloop.explain import Units, alarm_texts, tell
    from coldloop.journal.document import local_time

    told, restate = tell(record, unit, cdu), Units(unit).restate
    yield told.text
    brief = detail is Detail.brief
    yield from (each for each in told.rest if not brief or each in (told.state, *told.challengers))
    alarms = alarm_texts(record, unit, cdu)
    yield from (f"Alarm: {text}" for text in alarms[: _MOST_LISTED if brief else None])
    for event in reader.events_between(record.tick, record.tick):
        if event.text and not any(text in restate(event.text) for text in alarms):
            yield f"{local_time(event.time, reader.zone)}  {restate(event.text)}"


def _heading(reader: "Reader", first: "TickRecord", last: "TickRecord") -> str:
    from coldloop.journal.document import local_time

    start, end = (f"{each.tick}, {local_time(each.time, reader.zone)}" for each in (first, last))
    offer = last.offer
    build = ", ".join(filter(None, [offer.version, offer.digest]))
    span = start if first.tick == last.tick else f"{start}, to tick {end}"
    return f"Tick {span} ({f'{offer.controller} {build}'.strip()})"


def _age(latest: "TickRecord") -> str:
    """A stopped daemon or a full disk leaves an old tick, which must not pass for the present."""
    from time import time

    from coldloop.explain.units import duration

    age_s = time() - latest.time
    if age_s < _FRESH_S + 2 * latest.rules.period_s:
        return ""
    return f"\nThe journal ends {duration(age_s)} ago. `coldloop status` shows the present."


def _print(paragraphs: Iterable[str]) -> None:
    import shutil
    import sys
    import textwrap

    width = min(shutil.get_terminal_size().columns, 100)
    for paragraph in filter(None, paragraphs):
        for line in paragraph.splitlines():
            safe = plain(line, 20_000)
            print(textwrap.fill(safe, width) if sys.stdout.isatty() else safe)

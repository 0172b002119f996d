"""Runs today's control step over recorded ticks. Nothing else in the journal needs it."""

from collections.abc import Iterator
from dataclasses import replace

from coldloop.control.record import Rules, State, TickRecord
from coldloop.control.step import Sensed, observe, state_after
from coldloop.journal.reader import Reader
from coldloop.signals import Observation


def sense_again(record: TickRecord, state: State | None, rules: Rules) -> Sensed:
    return observe(record.reading, state, rules, record.tick, record.time_s, orders=record.orders)


def observations(
    reader: Reader, first: int | None = None, last: int | None = None
) -> Iterator[tuple[TickRecord, Observation]]:
    """Each tick, with what its controller was shown."""
    for _, record, sensed in restored(reader, first, last):
        yield record, sensed.observation


def restored(
    reader: Reader, first: int | None = None, last: int | None = None
) -> Iterator[tuple[int, TickRecord, Sensed]]:
    """Each tick's format, its record, and its sensing from the state that it started with."""
    for block in reader.blocks(first, last):
        state = None
        for number, record in enumerate(block.records):
            sensed = sense_again(record, state if number else record.before, record.rules)
            if record.tick >= (first or 0):
                yield block.format, record, sensed
            state = state_after(replace(record, before=sensed.before))

from coldloop.journal.writer import Writer
from tests.running import STATE


def store(records, events=(), max_mb=100, state_dir=STATE):
    """Each event is a record, a kind, a text and facts."""
    writer = Writer(state_dir, max_mb, patience_s=60)
    for record, *event in events:
        writer.note(record.tick, record.time, *event)
    for record in records:
        writer.publish(record)
    writer.close()
    assert not writer.dropped

"""What real gateways do, which `simulate --habit` does too."""

from enum import StrEnum


class Habit(StrEnum):
    #: Values are sent when they change, and retained. A mapped heartbeat implies it.
    ON_CHANGE = "on-change"
    #: Read-backs are polled once a minute.
    SLOW_READBACK = "slow-readback"
    #: The fields of one topic come in a message each.
    SPLIT = "split"
    #: Numbers come as `30.0 °C {ok}`.
    STATUS_TEXT = "status-text"
    NANOSECONDS = "nanoseconds"
    #: Timestamps are in the site's time, with no zone.
    LOCAL_TIME = "local-time"
    #: Each live value that has a timestamp is followed by one from 20 minutes ago.
    BACKLOG = "backlog"
    #: Read-backs say 0 for the first 3 s of a connection.
    BOOT_ZEROS = "boot-zeros"
    #: Writes are cut to whole numbers.
    TRUNCATE = "truncate"
    #: Once a minute, a branch says 85 °C for one sample.
    SPIKES = "spikes"

"""The words of a record: modes, custody, faults and events. Journals store them: only add."""

from enum import Enum, Flag, StrEnum, auto
from typing import Self


class Mode(StrEnum):
    """What a CDU is to Coldloop."""

    CONTROL = "control"
    #: The BMS runs it. Coldloop reads it, and keeps the facility water cold enough for it.
    OBSERVE = "observe"
    #: Out of service: it raises no alarms, and counts for nothing.
    OUT = "out"


class Custody(StrEnum):
    """Why the BMS has the plant, or one CDU. It is false while Coldloop has it."""

    COLDLOOP = ""
    # The control step's reasons.
    PAUSED = "paused"
    LEAK = "leak"
    DISABLED = "disabled"
    #: A leak or an enable point cannot be read.
    INTERLOCK_UNKNOWN = "interlock_unknown"
    #: No branch temperature has been known for too long.
    BLIND = "blind"
    #: It is the BMS's block of the trial.
    TRIAL = "trial"
    OBSERVE = "observe"
    OUT = "out"
    # The plant's reasons.
    SHADOW = "shadow"
    #: A point that taking over needs is missing, or the BMS holds a value outside the limits.
    WAITING = "waiting"
    #: The broker or the device cannot be reached.
    CUT_OFF = "cut_off"
    RIVAL = "rival"
    STANDBY = "standby"


class Health(StrEnum):
    """How a controller is doing. Records call it `standing`."""

    ACTIVE = "active"
    ABSTAINED = "abstained"
    STARTING = "starting"
    FAILING = "failing"
    RECOVERING = "recovering"
    LOCKED_OUT = "locked_out"


class FaultKind(StrEnum):
    """How a controller, or any child process, went wrong."""

    RAISED = "raised"
    #: Its answer was not a valid proposal.
    INVALID = "invalid"
    #: It answered after its deadline.
    LATE = "late"
    #: Something that it relies on is away.
    UNAVAILABLE = "unavailable"
    HUNG = "hung"
    #: It died of a signal.
    CRASHED = "crashed"
    EXITED = "exited"
    #: It printed without end.
    FLOOD = "flood"
    MEMORY = "memory"
    #: Its code or its options are wrong, so it cannot be made.
    LOAD = "load"


class Effect(Enum):
    """What a fault does to a worker."""

    NONE = auto()
    #: A few in a row are a failure.
    STRIKE = auto()
    #: It is restarted.
    FAILURE = auto()


FAULTS = dict.fromkeys(FaultKind, Effect.FAILURE) | {
    FaultKind.RAISED: Effect.STRIKE,
    FaultKind.INVALID: Effect.STRIKE,
    FaultKind.LATE: Effect.STRIKE,
    FaultKind.UNAVAILABLE: Effect.NONE,
}


class Channel(StrEnum):
    """How an order came."""

    CLI = "cli"
    PAGE = "page"
    MQTT = "mqtt"
    SIGNAL = "signal"
    #: Coldloop's own doing, such as a start, or an override that ran out.
    DAEMON = "daemon"
    #: From the other daemon of a pair.
    STANDBY = "standby"


class Use(Flag):
    """What is done with an event, besides journalling and logging it."""

    NOTE = 0
    #: It is logged as a warning.
    WARNING = auto()
    #: `coldloop audit` lists it.
    AUDIT = auto()
    #: Outsiders can cause it at will, so its rate is bounded.
    BOUNDED = auto()
    REFUSAL = WARNING | AUDIT | BOUNDED


class EventKind(StrEnum):
    """What happened beside the ticks."""

    use: Use

    def __new__(cls, word: str, use: Use = Use.NOTE) -> Self:
        kind = str.__new__(cls, word)
        kind._value_, kind.use = word, use
        return kind

    START = "start", Use.AUDIT
    STOP = "stop", Use.AUDIT
    RUN_FAILED = "run_failed", Use.AUDIT | Use.WARNING
    #: The last run did not stop in good order.
    OUTAGE = "outage", Use.AUDIT | Use.WARNING
    #: The machine's clock was stepped.
    CLOCK = "clock", Use.AUDIT | Use.WARNING
    #: Ticks were carried out, but not recorded.
    GAP = "gap"
    JOURNAL = "journal", Use.WARNING
    ALARM = "alarm", Use.WARNING
    CLEARED = "cleared"
    #: An order was carried out.
    REQUEST = "request", Use.AUDIT
    REQUEST_FAILED = "request_failed", Use.REFUSAL
    #: A channel refused an order itself, as for a wrong token.
    COMMAND_REFUSED = "command_refused", Use.REFUSAL
    #: An override, a notice or a shelf ran out.
    EXPIRED = "expired", Use.AUDIT
    #: The config differs from the last one in force.
    CONFIG = "config", Use.AUDIT
    #: A block of the trial began.
    TRIAL = "trial"
    FAULT = "fault", Use.WARNING
    RECOVERED = "recovered"
    LOCKED_OUT = "locked_out", Use.WARNING
    #: What a controller had learned was restored, or could not be, or could not be saved.
    LEARNED = "learned"
    #: A worker printed something.
    OUTPUT = "output"
    PLANT = "plant"
    #: The site's model may not fit this hall.
    MODEL = "model", Use.WARNING
    #: In shadow mode, a controller began to run the site's model.
    CLOSED_LOOP = "closed_loop"
    CONTROL_TAKEN = "control_taken"
    CONTROL_GIVEN = "control_given"
    #: The BMS could not be told that it has the plant.
    NOT_RELEASED = "not_released", Use.WARNING
    #: Messages from the plant were dropped.
    DROPPED = "dropped"
    PAGE = "page"
    PAGE_FAILED = "page_failed", Use.WARNING
    NOTIFY_FAILED = "notify_failed", Use.WARNING
    #: A request to a language model, with its reply.
    EXCHANGE = "exchange"
    #: A language model's account of some ticks.
    ACCOUNT = "account"

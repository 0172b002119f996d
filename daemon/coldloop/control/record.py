"""What one tick leaves behind: all that was read, proposed and sent, and who decided."""

from dataclasses import dataclass, field

from coldloop.config.rules import Limits, Objective, Tuning
from coldloop.control.guard import Intervention
from coldloop.signals import Alarm, Command, Proposal, Reading, Setpoints
from coldloop.site import Bools, Floats, Site

BASELINE = "baseline"


@dataclass(frozen=True, slots=True)
class Rules:
    """All of the config that a command depends on."""

    site: Site
    limits: Limits
    objective: Objective
    period_s: float
    tuning: Tuning = field(default_factory=Tuning)


@dataclass(frozen=True, slots=True)
class State:
    """All that the pure step carries from one tick to the next."""

    time_s: float
    command: Setpoints
    tripped: Bools
    limited: tuple[str, ...]
    smoothed_k: Floats
    #: The last that was known.
    dew_point_k: float


@dataclass(frozen=True, slots=True)
class Fault:
    """`kind` is raised, invalid, late, hung, crashed, exited, flood, memory or unavailable."""

    kind: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Offer:
    """Where one controller stands in this tick."""

    controller: str
    version: str = ""
    #: A hash of its code, its model files and its options.
    digest: str = ""
    #: Its valid, unexpired proposal, with arrays at full size. None leaves all to the baseline.
    proposal: Proposal | None = None
    #: What the proposal's rationale says that its own facts do not bear out. If there is
    #: anything, the rationale is journalled but never shown.
    doubts: tuple[str, ...] = ()
    #: Counted from the observation that the proposal answered.
    age_s: float = 0.0
    #: active, abstained, starting, failing, recovering or locked_out.
    standing: str = "active"
    #: What went wrong last, until it answers well again.
    fault: Fault | None = None
    #: How long the answer took, in the tick that it arrives; otherwise None.
    latency_s: float | None = None


@dataclass(frozen=True, slots=True)
class Shadow:
    """A controller that runs beside the one in charge, and what the guard would have sent."""

    offer: Offer
    command: Setpoints | None


@dataclass(frozen=True, slots=True, kw_only=True)
class TickRecord:
    rules: Rules
    #: Counts on across runs that share a journal.
    tick: int
    #: Seconds since the Unix epoch, real or simulated.
    time: float
    #: Seconds since the run began.
    time_s: float
    #: Ticks skipped just before this one, because the loop was late.
    missed: int
    #: The state that this tick started from. None in a run's first tick.
    before: State | None
    #: As sensing passed it: implausible values are NaN.
    reading: Reading
    #: The controller in charge.
    offer: Offer
    paused: bool
    #: Why a real plant belongs to its BMS in this tick: "paused", "leak", "disabled", or "".
    hand_back: str
    #: Who really acted.
    controller: str
    #: True when the baseline stood in for the controller in charge.
    fallback: bool
    #: Why the baseline did, or would have done, what it did.
    baseline_reason: str = ""
    #: The setpoints that the command moved from.
    previous: Setpoints
    command: Command
    interventions: tuple[Intervention, ...]
    #: Which branches are tripped.
    tripped: Bools
    alarms: tuple[Alarm, ...]
    shadows: tuple[Shadow, ...] = ()

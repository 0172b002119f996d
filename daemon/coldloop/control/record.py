"""What one tick leaves behind: all that was read, proposed and sent, and who decided."""

from dataclasses import dataclass, field

import numpy as np

from coldloop.alarms import Alarm
from coldloop.codes import Custody, FaultKind, Health, Mode
from coldloop.config.rules import Limits, Objective, Tuning
from coldloop.orders import Orders
from coldloop.reasons import Because, Reason
from coldloop.signals import Command, Proposal, Reading, Setpoints
from coldloop.site import Bools, Floats, Ints, Site

BASELINE = "baseline"


@dataclass(frozen=True, slots=True)
class Learned:
    """What a hall has shown of itself. `headroom.learn` makes it."""

    #: Each branch's heaviest load, rise and chip's rise. The rises are as they would be at 1 kPa.
    heaviest: Floats
    #: Each CDU's mean coolant over the facility water, with the primary valve wide open, for each
    #: kelvin of rise at 1 kPa.
    exchanger: Floats
    watched_s: float
    #: The least that the facility pump has drawn while it ran, or NaN.
    least_pump_w: float


@dataclass(frozen=True, slots=True)
class Rules:
    """All that a command depends on, and that a run does not change by itself."""

    site: Site
    limits: Limits
    objective: Objective
    period_s: float
    tuning: Tuning = field(default_factory=Tuning)
    #: Whether the CDUs' primary valves take minutes to open, as Frontier's do.
    slow_valves: bool = False
    #: By earlier runs.
    learned: Learned | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class State:
    """All that the pure step carries from one tick to the next."""

    time_s: float
    #: What is in force, as far as we know: the last command, where it was sent.
    command: Setpoints
    tripped: Bools
    limited: tuple[str, ...]
    smoothed_k: Floats
    #: The last that was known.
    dew_point_k: float
    #: What each CDU had when it was taken over, which is taken to be safe. NaN until it is.
    started: Setpoints | None = None
    #: What `headroom.learn` and `wear.travelled` return.
    recent: Floats | None = None
    learned: Learned | None = None
    travel_k: Floats | None = None
    #: For how long no branch temperature has been known.
    blind_s: float = 0.0
    #: For how long a few hot CDUs have held the facility water at its coldest.
    costly_s: float = 0.0


@dataclass(frozen=True, slots=True)
class Intervention:
    """One rule's change to one actuator. `where` holds flat indices of CDUs or branches."""

    rule: Because
    actuator: str
    where: Ints
    asked: Floats
    applied: Floats


@dataclass(frozen=True, slots=True)
class Fault:
    kind: FaultKind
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
    standing: Health = Health.ACTIVE
    #: What went wrong last, until it answers well again.
    fault: Fault | None = None
    #: How long the answer took, in the tick that it arrives; otherwise None.
    latency_s: float | None = None


@dataclass(frozen=True, slots=True)
class Shadow:
    """A controller that runs beside the one in charge, and what the guard would have sent."""

    offer: Offer
    command: Setpoints | None


@dataclass(frozen=True, slots=True)
class Modelled:
    """In shadow mode, the site's model on the real loads and weather: as it `would` be under the
    controller, and as the `model` has it under the BMS's setpoints."""

    would_power_w: float
    model_power_w: float
    would_peak_k: float
    model_peak_k: float
    would_tripped: bool
    would_hand_back: bool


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
    #: Why the step gives the whole of a real plant to its BMS: one of `Custody`, or "".
    hand_back: str
    #: Who really acted.
    controller: str
    #: True when the baseline stood in for the controller in charge.
    fallback: bool
    #: In a record of format 1, the baseline's reason, which was text.
    baseline_reason: str = ""
    #: The setpoints that the command moved from.
    previous: Setpoints
    command: Command
    interventions: tuple[Intervention, ...]
    #: Which branches are tripped.
    tripped: Bools
    alarms: tuple[Alarm, ...]
    shadows: tuple[Shadow, ...] = ()
    orders: Orders = field(default_factory=Orders)
    #: Why the baseline did, or would have done, what it did.
    baseline_reasons: tuple[Reason, ...] = ()
    #: Why the step leaves each CDU to the BMS, while the site is not handed back. Empty for none.
    left: tuple[Custody, ...] = ()
    modelled: Modelled | None = None

    @property
    def modes(self) -> tuple[Mode, ...]:
        return self.orders.modes or (Mode.CONTROL,) * self.rules.site.n_cdus

    @property
    def wanted(self) -> Bools:
        """The CDUs that the plant should take over, or keep."""
        handed_back = bool(self.hand_back) and self.reading.has_bms
        if handed_back or not self.left:
            return np.full(self.rules.site.n_cdus, not handed_back)
        return np.array([not why for why in self.left])

    @property
    def sent(self) -> Bools:
        """The CDUs whose command was sent. The facility's is sent if any CDU's is."""
        reading = self.reading
        return self.wanted & (reading.in_control if reading.taken is None else reading.taken)

    def custody(self, cdu: int | None = None) -> Custody:
        """Why the BMS has that CDU, or the whole site. False if Coldloop has it, or any of it."""
        sent, reading = self.sent, self.reading
        if sent.any() if cdu is None else sent[cdu]:
            return Custody.COLDLOOP
        left = self.left[cdu or 0] if self.left else Custody.COLDLOOP
        if left is Custody.OUT and cdu is not None:
            return left
        return reading.custody or Custody(self.hand_back) or left or Custody.WAITING

    @property
    def in_force(self) -> Setpoints:
        """What the plant held as the tick began: its read-backs, or else our last command where
        that is sent. NaN where nobody knows."""
        site, reading = self.rules.site, self.reading
        known = self.previous
        if reading.has_bms:
            known = known.where(site, self.sent, Setpoints.unknown(site))
        told = reading.readback or reading.in_force
        return told.over(known) if told else known

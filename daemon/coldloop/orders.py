"""What operators have ordered, as a tick sees it."""

from dataclasses import dataclass

from coldloop.codes import Mode


@dataclass(frozen=True, slots=True)
class Override:
    """One setpoint, held by a person. It still passes through the guard."""

    #: "supply", "dp" or "tower".
    actuator: str
    #: A CDU's index; or None, for the facility water or for every CDU.
    cdu: int | None
    value: float
    #: When it ends, in seconds since the Unix epoch.
    until: float
    by: str = ""
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Notice:
    """A job that has been announced. Its times are on the clock of `Observation.time_s`."""

    #: What it will add to the load, shared evenly between the branches of its CDUs.
    load_w: float
    #: Their indices. Empty for the whole hall.
    cdus: tuple[int, ...]
    start_s: float
    #: When the notice lapses, whether or not the job came.
    end_s: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Orders:
    """Replaced, never changed, and only when an order comes or ends."""

    paused: bool = False
    #: One for each CDU. Empty while all are in control.
    modes: tuple[Mode, ...] = ()
    overrides: tuple[Override, ...] = ()
    notices: tuple[Notice, ...] = ()
    #: The number of the trial's present block, or None without a trial.
    block: int | None = None
    #: True in a block of the trial that is the BMS's.
    bms_block: bool = False

"""Every alarm, and the one table of what each means."""

from dataclasses import dataclass
from enum import StrEnum


class AlarmCode(StrEnum):
    """A code's place here is its bit in MQTT's alarm word. BMSs are programmed to it: append."""

    TRIP = "trip"
    SENSOR = "sensor"
    FALLBACK = "fallback"
    LOCKED_OUT = "locked_out"
    HAND_BACK = "hand_back"
    JOURNAL = "journal"
    LATE = "late"
    DEW_POINT = "dew_point"
    BROKER = "broker"
    BAD_VALUE = "bad_value"
    STALE = "stale"
    WAITING = "waiting"
    CLOCK_SKEW = "clock_skew"
    DROPPED = "dropped"
    NOT_HONOURED = "not_honoured"
    NOT_READY = "not_ready"
    RIVAL = "rival"
    BMS_HEARTBEAT = "bms_heartbeat"
    ADVISOR = "advisor"
    OTHER = "other"
    PLANT_SLOW = "plant_slow"
    CEILING = "ceiling"
    SUSPECT = "suspect"
    COSTLY = "costly"
    DRIFT = "drift"
    STATE = "state"
    INTERNAL = "internal"
    STANDBY = "standby"
    DEVICE = "device"


@dataclass(frozen=True, slots=True)
class Alarm:
    """A condition that needs a person. It is repeated for as long as it lasts."""

    code: AlarmCode
    text: str
    #: The indices of the CDUs that it stands on, each an alarm of its own. Empty for the site.
    cdus: tuple[int, ...] = ()


class Priority(StrEnum):
    """How soon a person must act, the most urgent first."""

    #: Now: racks are at risk.
    CRITICAL = "critical"
    #: Within the hour: control is lost or impaired.
    HIGH = "high"
    #: In this shift.
    MEDIUM = "medium"
    #: When convenient.
    LOW = "low"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {priority: rank for rank, priority in enumerate(Priority)}


_IF_OURS = "If it controls that CDU, "


@dataclass(frozen=True, slots=True)
class Meaning:
    bit: int
    priority: Priority
    means: str
    #: What Coldloop does about it.
    doing: str
    #: What a person should do.
    advice: str

    def doing_where(self, *, ours: bool) -> str:
        """`doing`, once it is known whether Coldloop controls the alarm's CDU."""
        if ours or not self.doing.startswith(_IF_OURS):
            return self.doing.removeprefix(_IF_OURS)
        return "Coldloop is not cooling it."


_C = AlarmCode
_CRITICAL, _HIGH, _MEDIUM, _LOW = Priority
_UNKNOWN = "Coldloop treats the value as unknown."
_GOES_ON = "Control goes on."

_ROWS = {
    _C.TRIP: (
        _CRITICAL,
        "A branch is at its trip temperature",
        f"{_IF_OURS}Coldloop gives it full cooling.",
        "Check the CDU's pump, valves and facility water. Shed load if it goes on rising.",
    ),
    _C.SENSOR: (
        _MEDIUM,
        "A mapped sensor has no usable reading",
        "Coldloop gives up no cooling where it cannot see.",
        "Check the sensor and its mapping.",
    ),
    _C.FALLBACK: (
        _MEDIUM,
        "The baseline stands in for the controller",
        "Coldloop goes on trying the controller.",
        "Read the fault in `coldloop status`.",
    ),
    _C.LOCKED_OUT: (
        _HIGH,
        "A controller failed too often",
        "The baseline acts in its place.",
        "Mend it and resume, or swap to another.",
    ),
    _C.HAND_BACK: (
        _CRITICAL,
        "A leak, a withdrawn enable or lost sensors have handed control back",
        "Coldloop leaves the setpoints to the BMS until the cause is gone.",
        "Find the cause, and see that the BMS is cooling.",
    ),
    _C.JOURNAL: (
        _MEDIUM,
        "The journal is not being written, or was damaged",
        _GOES_ON,
        "Check the state folder's disk.",
    ),
    _C.LATE: (
        _LOW,
        "A tick was missed in the last minute",
        "Coldloop skips a late tick, and never makes it up.",
        "Look for other work on this machine.",
    ),
    _C.DEW_POINT: (
        _HIGH,
        "The dew point conflicts with a limit or a trip",
        "Coldloop keeps the supply as far over the dew point as it can.",
        "Check the humidity sensor and the room's air, and look for condensation.",
    ),
    _C.BROKER: (
        _HIGH,
        "The broker is away, or refuses something",
        "Coldloop goes on trying. While it cannot write, the BMS's watchdog acts.",
        "Check the broker, the network and the login.",
    ),
    _C.BAD_VALUE: (
        _MEDIUM,
        "A point is unreadable, implausible or of bad quality",
        _UNKNOWN,
        "Run `coldloop points`, and check the point's unit and its sensor.",
    ),
    _C.STALE: (
        _MEDIUM,
        "A point is older than its maximum age",
        _UNKNOWN,
        "Check the gateway. If it sends only changes, map its heartbeat.",
    ),
    _C.WAITING: (
        _LOW,
        "A point has not been heard since the start",
        _UNKNOWN,
        "If it lasts, run `coldloop points`, and check the point's address.",
    ),
    _C.CLOCK_SKEW: (
        _LOW,
        "A timestamp disagrees with Coldloop's clock",
        _GOES_ON,
        "Set both clocks by NTP, and check `site.timezone`.",
    ),
    _C.DROPPED: (
        _LOW,
        "Oversized or flooding messages were dropped",
        "Coldloop keeps each point's last good value until that is too old.",
        "Find what is publishing them.",
    ),
    _C.NOT_HONOURED: (
        _HIGH,
        "A read-back does not follow its setpoint",
        "Coldloop keeps its requests near the read-back.",
        "Check that the BMS accepts the point, and what limits it sets.",
    ),
    _C.NOT_READY: (
        _MEDIUM,
        "Control mode is waiting to take over",
        "Coldloop leaves to the BMS what is not ready.",
        "Mend what the alarm names, or put that CDU out of service.",
    ),
    _C.RIVAL: (
        _HIGH,
        "Another daemon claims this plant",
        "Coldloop writes nothing while the other holds the plant.",
        "Stop one of them, or make them a pair with `plant.standby`.",
    ),
    _C.BMS_HEARTBEAT: (
        _HIGH,
        "The heartbeat of the BMS or its gateway has stopped",
        "Coldloop believes nothing that it vouched for. Under DSX it gives up control.",
        "Check the BMS and its link to the broker.",
    ),
    _C.ADVISOR: (
        _LOW,
        "The controller's advisor is failing",
        "The controller goes on without advice.",
        "Check the advisor, and any server that it uses.",
    ),
    _C.OTHER: (_MEDIUM, "Any other alarm", _GOES_ON, "See the plugin's own manual."),
    _C.PLANT_SLOW: (
        _LOW,
        "A simulated plant is behind the clock",
        "Coldloop uses the last readings until they are too old.",
        "Raise `loop.period_s`, or run with --fast.",
    ),
    _C.CEILING: (
        _HIGH,
        "A branch or a chip is over its ceiling",
        f"{_IF_OURS}Coldloop goes on, and gives full cooling at the trip.",
        "Check the CDU's load and flow, and whether an override or a limit holds it back.",
    ),
    _C.SUSPECT: (
        _MEDIUM,
        "A sensor seems frozen, or jumps as no real one can",
        _UNKNOWN,
        "Compare it with a gauge, and check its wiring.",
    ),
    _C.COSTLY: (
        _MEDIUM,
        "One CDU keeps the whole hall's facility water cold",
        "Coldloop goes on cooling for that CDU.",
        "Check its sensor, strainer and valves, or put it out of service.",
    ),
    _C.DRIFT: (
        _LOW,
        "The hall has drifted from the controller's model",
        _GOES_ON,
        "Look for fouling or a changed plant, then run `coldloop fit` again.",
    ),
    _C.STATE: (
        _HIGH,
        "The state folder cannot be written, or its orders were damaged",
        "Coldloop obeys the orders that it has, and goes on trying to save them.",
        "Mend the disk before any restart, and check the modes and overrides.",
    ),
    _C.INTERNAL: (
        _MEDIUM,
        "A part of Coldloop beside the control step has failed",
        _GOES_ON,
        "Report it, with the log.",
    ),
    _C.STANDBY: (
        _MEDIUM,
        "The other daemon of the pair is missing or unfit",
        "Coldloop goes on alone.",
        "Start the other daemon, or read its alarms.",
    ),
    _C.DEVICE: (
        _HIGH,
        "A device does not answer",
        "Coldloop treats that device's points as unknown, and goes on with the others.",
        "Check the device and its network.",
    ),
}

ALARMS = {code: Meaning(bit, *_ROWS[code]) for bit, code in enumerate(AlarmCode)}

_UNHEARD = (_C.STALE, _C.WAITING, _C.NOT_HONOURED, _C.SENSOR, _C.NOT_READY, _C.HAND_BACK)
#: The alarms that follow from another in the same place, and are not raised beside it. A leak or
#: a withdrawn enable that is really reported follows from nothing.
CONSEQUENCES = {
    _C.BROKER: (*_UNHEARD, _C.BMS_HEARTBEAT, _C.STANDBY),
    _C.DEVICE: _UNHEARD,
    _C.BMS_HEARTBEAT: (_C.NOT_READY, _C.HAND_BACK),
    _C.RIVAL: (_C.NOT_READY,),
    _C.PLANT_SLOW: (_C.SENSOR,),
    _C.STALE: (_C.SENSOR,),
    _C.BAD_VALUE: (_C.SENSOR,),
    _C.WAITING: (_C.SENSOR,),
    _C.SUSPECT: (_C.SENSOR,),
}

#: For how many seconds a condition must last to be an alarm. The others are raised at once.
RAISE_AFTER_S = {
    # Time for their cause to show itself.
    **dict.fromkeys((_C.STALE, _C.SENSOR, _C.CEILING), 2.0),
    # Every start passes through these.
    **dict.fromkeys((_C.WAITING, _C.NOT_READY, _C.HAND_BACK, _C.STANDBY), 5.0),
}

"""The one table of points: all that a plant can measure, and all that it can be told.

Config, sensing, the wire, the journal, export, metrics, the simulator and trend files are driven
from it. A new sensor is a row here, and a field in `signals.Measurements`.
"""

import math
from dataclasses import dataclass
from enum import StrEnum


class Scope(StrEnum):
    """What a point has one value for."""

    BRANCH = "branch"
    CDU = "cdu"
    #: One machine of an N+1 group. A CDU that is no group is one unit.
    UNIT = "unit"
    SITE = "site"


class Combine(StrEnum):
    """How several sources make one value. The safe side wins where there is one."""

    #: Of those that are known.
    MEAN = "mean"
    MAX = "max"
    #: Unknown if any is.
    SUM = "sum"
    #: True if any is. Otherwise unknown if any is.
    ANY = "any"
    #: False if any is. Otherwise unknown if any is.
    ALL = "all"


@dataclass(frozen=True, slots=True)
class Quantity:
    #: Coldloop's own unit, as a config spells it. None for a flag, which is 1 or 0.
    unit: str | None
    #: A value outside this is a failed sensor's.
    plausible: tuple[float, float]
    #: Readings are rounded before anything is decided, so that the journal can store small
    #: integers and still replay exactly.
    decimals: int
    #: The fastest that it can really change, each second. A faster jump needs a second sample.
    rate_per_s: float = math.inf
    #: How long a sample holds, unless the config says.
    max_age_s: float = 60.0


COOLANT = Quantity("K", (273.15, 423.15), 3, rate_per_s=3.0)
FACILITY_WATER = Quantity("K", (253.15, 373.15), 3, rate_per_s=3.0)
CHIP = Quantity("K", (273.15, 423.15), 3)
AIR = Quantity("K", (203.15, 333.15), 3, rate_per_s=0.05, max_age_s=900.0)
POWER = Quantity("W", (0.0, 1e10), 1)
PRESSURE = Quantity("kPa", (0.0, 2000.0), 3)
FLOW = Quantity("L/s", (0.0, 1e5), 3)
SHARE = Quantity("1", (0.0, 1.0), 3)
FLAG = Quantity(None, (0.0, 1.0), 3)


@dataclass(frozen=True, slots=True)
class Point:
    #: Its key in a point map.
    name: str
    #: Its field in a Reading and an Observation, or in Setpoints and a Proposal.
    field: str
    quantity: Quantity
    scope: Scope
    combine: Combine
    #: What a sentence calls it.
    label: str


def _by_name(*rows: tuple[str, str, Quantity, Scope, Combine, str]) -> dict[str, Point]:
    return {row[0]: Point(*row) for row in rows}


_BRANCH, _CDU, _UNIT, _SITE = Scope
_MEAN, _MAX, _SUM, _ANY, _ALL = Combine

SENSORS = _by_name(
    ("branch_temperature", "branch_temperature_k", COOLANT, _BRANCH, _MAX, "branch temperature"),
    ("branch_power", "branch_power_w", POWER, _BRANCH, _SUM, "load"),
    ("supply_temperature", "supply_temperature_k", COOLANT, _CDU, _MEAN, "supply temperature"),
    ("wet_bulb", "wet_bulb_k", AIR, _SITE, _MEAN, "wet bulb"),
    ("tower_temperature", "tower_temperature_k", FACILITY_WATER, _SITE, _MEAN, "facility water"),
    ("fan_power", "fan_power_w", POWER, _SITE, _SUM, "fan power"),
    ("pump_power", "pump_power_w", POWER, _SITE, _SUM, "pump power"),
    ("dew_point", "dew_point_k", AIR, _SITE, _MAX, "dew point"),
    ("leak", "leak", FLAG, _SITE, _ANY, "leak"),
    ("enable", "enable", FLAG, _SITE, _ALL, "enable"),
    ("dry_bulb", "dry_bulb_k", AIR, _SITE, _MEAN, "outdoor air"),
    ("chiller_power", "chiller_power_w", POWER, _SITE, _SUM, "chiller power"),
    ("cdu_pump_power", "cdu_pump_power_w", POWER, _CDU, _SUM, "CDU pump power"),
    ("flow", "flow_l_per_s", FLOW, _CDU, _SUM, "flow"),
    ("pressure", "pressure_kpa", PRESSURE, _CDU, _MEAN, "pressure"),
    ("primary_valve", "primary_valve", SHARE, _CDU, _MEAN, "primary valve"),
    ("chip_temperature", "chip_temperature_k", CHIP, _BRANCH, _MAX, "chip temperature"),
    ("running", "running", FLAG, _UNIT, _ANY, "running"),
    # What `leak` and `enable` become with scope = "cdu".
    ("cdu_leak", "cdu_leak", FLAG, _CDU, _ANY, "leak"),
    ("cdu_enable", "cdu_enable", FLAG, _CDU, _ALL, "enable"),
)

#: In the order of Setpoints' fields. `tower` is the facility water, whatever rejects the heat.
ACTUATORS = _by_name(
    ("supply", "supply_k", COOLANT, _CDU, _MEAN, "supply"),
    ("dp", "dp_kpa", PRESSURE, _CDU, _MEAN, "pressure"),
    ("valve", "valves", SHARE, _BRANCH, _MEAN, "valve shares"),
    ("tower", "tower_k", FACILITY_WATER, _SITE, _MEAN, "facility water"),
)

POINTS = SENSORS | ACTUATORS

#: The sensors whose sum is the cooling power.
COOLING_POWER = ("fan_power", "pump_power", "cdu_pump_power", "chiller_power")

"""Coldloop's public API for plants: with `coldloop` itself, all that a protocol's plugin needs."""

from coldloop.admin import ACTIONS
from coldloop.alarms import ALARMS
from coldloop.clock import Clock
from coldloop.codes import Custody, EventKind
from coldloop.config.plant import PlantTable
from coldloop.config.points import ReadPoint, WritePoint
from coldloop.config.settings import Settings
from coldloop.config.table import ConfigPath
from coldloop.config.units import Conversion, conversion
from coldloop.control.channels import HEARTBEAT, Input, Output
from coldloop.control.combining import fill
from coldloop.control.record import TickRecord
from coldloop.control.samples import Samples
from coldloop.control.writing import Write, bounds_of
from coldloop.errors import PlantError, missing_extra
from coldloop.plants.base import Link, Plant
from coldloop.plants.bms import Bms
from coldloop.plants.live import MAX_COUNT, Contact, LivePlant, LiveTable
from coldloop.plants.pointmap import PointMap
from coldloop.points import POINTS
from coldloop.text import plain, some

__all__ = [
    "ACTIONS",
    "ALARMS",
    "HEARTBEAT",
    "MAX_COUNT",
    "POINTS",
    "Bms",
    "Clock",
    "ConfigPath",
    "Contact",
    "Conversion",
    "Custody",
    "EventKind",
    "Input",
    "Link",
    "LivePlant",
    "LiveTable",
    "Output",
    "Plant",
    "PlantError",
    "PlantTable",
    "PointMap",
    "ReadPoint",
    "Samples",
    "Settings",
    "TickRecord",
    "Write",
    "WritePoint",
    "bounds_of",
    "conversion",
    "fill",
    "missing_extra",
    "plain",
    "some",
]

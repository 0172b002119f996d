"""A tick as `export` writes it in JSON."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime, tzinfo
from typing import Any

import numpy as np

from coldloop.control.record import Offer, TickRecord
from coldloop.explain import Unit, explain
from coldloop.explain.stages import guard_reasons, reasons_of
from coldloop.points import ACTUATORS, SENSORS, Point
from coldloop.signals import Setpoints
from coldloop.site import Site

#: Scripts count on these, mapped or not. The others are written where the site has them.
ALWAYS = tuple(SENSORS.values())[: list(SENSORS).index("enable") + 1]


def timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")


def local_time(time: float, zone: tzinfo | None = None) -> str:
    return f"{datetime.fromtimestamp(time, UTC).astimezone(zone):%F %X %Z}"


def other_sensors(site: Site) -> list[Point]:
    return [p for p in list(SENSORS.values())[len(ALWAYS) :] if p.name in site.sensors]


def as_dict(record: TickRecord, unit: Unit = "C", cdu: int | None = None) -> dict[str, Any]:
    """Fit for strict JSON: an unknown value, or an actuator that the site lacks, is None.
    `unit` and `cdu` are the explanation's."""
    site, reading = record.rules.site, record.reading
    sensors = (*ALWAYS, *other_sensors(site))
    reasons = (*guard_reasons(record), *reasons_of(record))
    return {
        "tick": record.tick,
        "time": timestamp(record.time),
        "time_s": record.time_s,
        "controller": record.controller,
        "fallback": record.fallback,
        "paused": record.paused,
        "in_control": bool(record.sent.any()),
        "hand_back": record.hand_back or None,
        "custody": record.custody() or None,
        "missed": record.missed,
        "modes": list(record.modes),
        "sent": record.sent.tolist(),
        "overrides": jsonable(record.orders.overrides),
        "notices": jsonable(record.orders.notices),
        "block": record.orders.block,
        "reading": {point.field: jsonable(getattr(reading, point.field)) for point in sensors},
        "in_force": _setpoints(site, record.in_force),
        "offer": _offer(record.offer),
        "command": _setpoints(site, record.command),
        "interventions": jsonable(record.interventions),
        "reasons": jsonable(reasons),
        "alarms": jsonable(record.alarms),
        "shadows": [
            _offer(shadow.offer) | {"command": shadow.command and _setpoints(site, shadow.command)}
            for shadow in record.shadows
        ],
        "explanation": explain(record, unit, cdu),
    }


def _offer(offer: Offer) -> dict[str, Any]:
    return {"hash" if key == "digest" else key: value for key, value in jsonable(offer).items()}


def _setpoints(site: Site, setpoints: Setpoints) -> dict[str, Any]:
    return {
        point.field: jsonable(getattr(setpoints, point.field)) if name in site.actuators else None
        for name, point in ACTUATORS.items()
    }


def jsonable(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else jsonable(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if is_dataclass(value):
        return {each.name: jsonable(getattr(value, each.name)) for each in fields(value)}
    return repr(value)

"""A tick as `export` writes it: a JSON object, or a flat row for a spreadsheet."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import numpy as np

from coldloop.control.record import Offer, TickRecord
from coldloop.journal.explain import explain
from coldloop.signals import Setpoints
from coldloop.site import ACTUATORS, SENSORS, Site
from coldloop.text import cell

_PER_BRANCH = ("branch_temperature_k", "branch_power_w", "valves")


def timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")


def local_time(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC).astimezone():%F %X %Z}"


def as_dict(record: TickRecord) -> dict[str, Any]:
    """Fit for strict JSON: an unknown value, or an actuator that the site lacks, is None."""
    site, reading = record.rules.site, record.reading
    return {
        "tick": record.tick,
        "time": timestamp(record.time),
        "time_s": record.time_s,
        "controller": record.controller,
        "fallback": record.fallback,
        "paused": record.paused,
        "in_control": reading.in_control,
        "hand_back": record.hand_back or None,
        "missed": record.missed,
        "reading": {name: jsonable(getattr(reading, name)) for name in SENSORS.values()},
        "offer": _offer(record.offer),
        "command": _setpoints(site, record.command),
        "interventions": [
            {
                "rule": each.rule,
                "actuator": each.actuator,
                "where": each.where.tolist(),
                "asked": jsonable(each.asked),
                "applied": jsonable(each.applied),
            }
            for each in record.interventions
        ],
        "alarms": [asdict(alarm) for alarm in record.alarms],
        "shadows": [
            _offer(shadow.offer) | {"command": shadow.command and _setpoints(site, shadow.command)}
            for shadow in record.shadows
        ],
        "explanation": explain(record),
    }


def as_row(record: TickRecord) -> dict[str, Any]:
    site, document = record.rules.site, as_dict(record)
    row = {key: document[key] for key in ("tick", "time", "time_s")}
    row["controller"] = cell(record.controller)
    row |= {key: document[key] for key in ("fallback", "paused", "in_control")}
    for name, value in (document["reading"] | document["command"]).items():
        if not isinstance(value, list):
            row[name] = value
        elif name in _PER_BRANCH:
            labels = (f"{name}[{cdu}:{branch}]" for cdu, branch in site.branch_names)
            row |= zip(labels, value, strict=True)
        else:
            row |= zip((f"{name}[{cdu}]" for cdu in site.cdus), value, strict=True)
    return row | {
        "fault": cell(record.offer.fault.kind) if record.offer.fault else "",
        "interventions": " ".join(f"{i.rule}:{i.actuator}" for i in record.interventions),
        "alarms": " ".join(alarm.code for alarm in record.alarms),
        "explanation": cell(document["explanation"]),
    }


def _offer(offer: Offer) -> dict[str, Any]:
    proposal = offer.proposal
    return {
        "controller": offer.controller,
        "version": offer.version,
        "hash": offer.digest,
        "standing": offer.standing,
        "fault": offer.fault and asdict(offer.fault),
        "age_s": offer.age_s,
        "latency_s": offer.latency_s,
        "proposal": proposal and {n: jsonable(getattr(proposal, n)) for n in proposal.__slots__},
        "doubts": list(offer.doubts),
    }


def _setpoints(site: Site, setpoints: Setpoints) -> dict[str, Any]:
    return {
        name: jsonable(getattr(setpoints, name)) if actuator in site.actuators else None
        for actuator, name in ACTUATORS.items()
    }


def jsonable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist() if np.isfinite(value).all() else jsonable(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    return value if value is None or isinstance(value, str | int) else repr(value)

"""The recorded ticks that the explanations are about.

They came from the real control step, guard and twin, under the baseline and under scripted
proposals and faults. They are frozen here, because the explanations quote their numbers.
"""

import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np

from coldloop import Command, Limits, Objective, Proposal, Reading, Setpoints, Site
from coldloop.control.guard import Intervention
from coldloop.control.record import Fault, Offer, Rules, State, TickRecord
from coldloop.signals import Alarm

_KINDS = (
    TickRecord,
    State,
    Reading,
    Offer,
    Fault,
    Proposal,
    Command,
    Setpoints,
    Intervention,
    Alarm,
)
_BY_NAME = {kind.__name__: kind for kind in _KINDS}


def load() -> dict[str, list[TickRecord]]:
    stored = json.loads(gzip.decompress(Path(__file__).with_name("scenes.json.gz").read_bytes()))
    scenes = {}
    for name, scene in stored.items():
        site = Site(tuple(scene["cdus"]), tuple(map(tuple, scene["branches"])))
        rules = Rules(site, Limits(), Objective(kind=scene["objective"]), scene["period_s"])
        scenes[name] = [_revive(tick | {"rules": rules}) for tick in scene["ticks"]]
    return scenes


def _revive(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_revive, value))
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return np.array(value["array"])
    fields = {key: _revive(item) for key, item in value.items() if key != "type"}
    return _BY_NAME[value["type"]](**fields) if "type" in value else fields

"""What the daemon and a controller's worker say to each other."""

import pickle
from functools import lru_cache
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from coldloop.child import Message
from coldloop.codes import FaultKind
from coldloop.config.rules import Limits, Objective
from coldloop.host.spec import Spec
from coldloop.points import SENSORS, Scope
from coldloop.signals import Observation, Proposal, Setpoints, unknown
from coldloop.site import Site

_ARRAYS = [point.field for point in SENSORS.values() if point.scope is not Scope.SITE]
_ALWAYS = ("branch_temperature_k", "branch_power_w", "supply_temperature_k", "branch_trend_k_per_s")
_OPTIONAL = [name for name in _ARRAYS if name not in _ALWAYS]
_PACKED = {*_ALWAYS, *_OPTIONAL, "command", "baseline", "tripped", "limits", "objective"}
_PLAIN = [name for name in Observation.__dataclass_fields__ if name not in _PACKED]


class ListControllers(Message):
    spec: Spec


class Listed(Message):
    rows: list[dict[str, Any]]


class Load(Message):
    spec: Spec
    #: Whether to run the controller's own check.
    check: bool = False
    learned: bytes | Path | None = None


class Hello(Message):
    """A controller that is loaded and ready."""

    period_s: float
    deadline_s: float
    max_age_s: float
    advisor: str | None
    version: str
    digest: str
    #: The tables of the config that it asked for.
    tables: list[str]
    #: Whether it can save what it learns; whether it got that back; and if not, why.
    saves: bool
    restored: bool = False
    not_restored: str = ""
    #: What its own check said.
    lines: list[str] = msgspec.field(default_factory=list)


class Decide(Message):
    """An observation. Pickled array by array, it would cost a tenth of the tick."""

    sizes: dict[str, int]
    floats: bytearray
    tripped: bytearray
    tables: bytes
    plain: list[Any]


#: A valid Proposal, field for field. Only its arrays need a narrower type.
Proposed: Any = msgspec.defstruct(
    "Proposed",
    [
        (name, np.ndarray | None if kind == ArrayLike | None else kind)
        for name, kind in (get_type_hints(Proposal) | {"details": dict[Any, Any]}).items()
    ],
)


class Answer(Message):
    proposal: Proposed | None
    doubts: tuple[str, ...] = ()


class Faulted(Message):
    kind: FaultKind
    text: str


class Save(Message):
    pass


class Learned(Message):
    data: bytes
    problem: str = ""


Reply = Listed | Hello | Answer | Faulted | Learned


def pack_observation(seen: Observation) -> Decide:
    arrays = {name: getattr(seen, name) for name in _ALWAYS}
    for name in _OPTIONAL:
        if (values := getattr(seen, name)) is not unknown(len(values)):
            arrays[name] = values
    parts = [*seen.command.arrays(), *seen.baseline.arrays(), *arrays.values()]
    return Decide(
        {name: len(values) for name, values in arrays.items()},
        bytearray(np.concatenate(parts, axis=None)),
        bytearray(seen.tripped),
        _dump(seen.limits, seen.objective),
        [getattr(seen, name) for name in _PLAIN],
    )


def unpack_observation(message: Decide, site: Site) -> Observation:
    sizes, floats, tripped, tables, plain = msgspec.structs.astuple(message)
    flat, cdus = np.frombuffer(floats), site.n_cdus
    parts: list[Any] = []
    start = 0
    for size in (*(cdus, cdus, site.n_branches, 1) * 2, *sizes.values()):
        parts.append(flat[start : start + size])
        start += size
    limits, objective = _load(tables)
    return Observation(
        **dict(zip((*_PLAIN, *sizes), (*plain, *parts[8:]), strict=True)),
        command=Setpoints(parts[0], parts[1], parts[2], parts[3].reshape(())),
        baseline=Setpoints(parts[4], parts[5], parts[6], parts[7].reshape(())),
        tripped=np.frombuffer(tripped, bool),
        limits=limits,
        objective=objective,
    )


_dumped: tuple[Limits | None, Objective | None, bytes] = None, None, b""


def _dump(limits: Limits, objective: Objective) -> bytes:
    """They are the same objects until a reload, and hashing them would cost more than the rest."""
    global _dumped
    if _dumped[0] is not limits or _dumped[1] is not objective:
        _dumped = limits, objective, pickle.dumps((limits, objective))
    return _dumped[2]


_load = lru_cache(maxsize=1)(pickle.loads)

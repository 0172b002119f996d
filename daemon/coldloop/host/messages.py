"""An observation on its way to a worker. Pickled array by array, it costs a tenth of the tick."""

import pickle
from functools import lru_cache
from typing import Any

import numpy as np

from coldloop.config.rules import Limits, Objective
from coldloop.signals import Observation, Setpoints
from coldloop.site import Site

_ARRAYS = ("branch_temperature_k", "branch_power_w", "branch_trend_k_per_s", "supply_temperature_k")
_PACKED = {*_ARRAYS, "command", "baseline", "tripped", "limits", "objective"}
_PLAIN = [name for name in Observation.__dataclass_fields__ if name not in _PACKED]

Message = tuple[bytearray, bytearray, bytes, list[Any]]


def pack_observation(seen: Observation) -> Message:
    arrays = [getattr(seen, name) for name in _ARRAYS]
    flat = np.concatenate([*arrays, *seen.command.arrays(), *seen.baseline.arrays()], axis=None)
    plain = [getattr(seen, name) for name in _PLAIN]
    return bytearray(flat), bytearray(seen.tripped), _dump(seen.limits, seen.objective), plain


def unpack_observation(message: Message, site: Site) -> Observation:
    floats, tripped, tables, plain = message
    flat, cdus, branches = np.frombuffer(floats), site.n_cdus, site.n_branches
    parts: list[Any] = []
    start = 0
    for size in (branches, branches, branches, cdus, *(cdus, cdus, branches, 1) * 2):
        parts.append(flat[start : start + size])
        start += size
    limits, objective = _load(tables)
    return Observation(
        **dict(zip((*_PLAIN, *_ARRAYS), (*plain, *parts), strict=False)),
        command=Setpoints(parts[4], parts[5], parts[6], parts[7].reshape(())),
        baseline=Setpoints(parts[8], parts[9], parts[10], parts[11].reshape(())),
        tripped=np.frombuffer(tripped, bool),
        limits=limits,
        objective=objective,
    )


@lru_cache(maxsize=1)
def _dump(limits: Limits, objective: Objective) -> bytes:
    return pickle.dumps((limits, objective))


_load = lru_cache(maxsize=1)(pickle.loads)

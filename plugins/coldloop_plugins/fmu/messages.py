"""What passes between a simulated plant and the child process that steps its model."""

from pathlib import Path
from typing import Any

import numpy as np

from coldloop import Floats, Setpoints, Site
from coldloop.child import Message
from coldloop.points import SENSORS


class Start(Message):
    site: Site
    plant: dict[str, Any]
    #: The config's `site`, `workload`, `model` and `limits`.
    tables: dict[str, Any]
    period_s: float
    #: Where an FMU is unpacked. With none, the twin is stepped directly.
    folder: Path | None


class Advance(Message):
    """Run towards so many periods from the start, and by one at least."""

    periods: int
    setpoints: bytes


class Stop(Message):
    pass


class Measured(Message):
    #: How many periods the model has run.
    reached: int
    #: Laid out by `sensor_slices`.
    values: Any
    #: Those that it started from, in the first reply.
    setpoints: bytes = b""
    #: What had to be done to make it run, for the log.
    note: str = ""


class Failed(Message):
    reason: str


Reply = Measured | Failed | Stop


def sensor_slices(site: Site) -> dict[str, slice]:
    """Where each of the site's sensors lies in one flat array. The last ends it."""
    slices, start = {}, 0
    for name, point in SENSORS.items():
        if name in site.sensors:
            slices[name] = slice(start, start + site.size(point.scope))
            start = slices[name].stop
    return slices


def packed(setpoints: Setpoints) -> bytes:
    return np.concatenate(setpoints.arrays(), None, dtype=float).tobytes()


def unpacked(data: bytes, site: Site) -> Setpoints:
    flat: Floats = np.frombuffer(data)
    cdus = site.n_cdus
    return Setpoints(flat[:cdus], flat[cdus : 2 * cdus], flat[2 * cdus : -1], flat[-1:].reshape(()))

"""A mapped point with nothing left implicit: every place spelt out, every default filled in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from coldloop.config.units import Conversion
from coldloop.control.combining import Places
from coldloop.points import POINTS, Quantity
from coldloop.site import Bools
from coldloop.text import some

HEARTBEAT = "read.heartbeat"
_NAMED = 3


@dataclass(frozen=True, eq=False)
class Channel:
    #: Its name in the table of points.
    name: str
    #: Its table in the config, which has the plant's own keys too.
    point: Any
    places: Places
    #: From the config's unit to Coldloop's. The config's `scale` comes before it.
    conversion: Conversion

    @property
    def scale(self) -> float:
        return float(self.point.scale or 1.0)

    def to_own(self, raw: float) -> float:
        return self.conversion.to_own(raw * self.scale)

    def to_plant(self, value: float) -> float:
        return self.conversion.from_own(value) / self.scale


@dataclass(frozen=True, eq=False)
class Input(Channel):
    """One quantity that the plant reports. Its limits are in Coldloop's unit."""

    #: Its place under `[plant]`, such as "write.supply.readback".
    key: str
    quantity: Quantity
    plausible: tuple[float, float]
    max_age_s: float
    #: It is sent when it changes, so silence and an old timestamp are no faults of its own.
    on_change: bool
    #: Where its places begin among the samples.
    first: int

    @property
    def is_heartbeat(self) -> bool:
        return self.key == HEARTBEAT

    @property
    def slots(self) -> slice:
        return slice(self.first, self.first + len(self.places))

    @property
    def unit(self) -> str:
        return str(self.point.unit or self.quantity.unit or "")


@dataclass(frozen=True, eq=False)
class Output(Channel):
    """One actuator. Its amounts are in Coldloop's unit."""

    deadband: float
    #: 0 where the device takes any value.
    step: float
    tolerance: float
    confirm_s: float
    readback: Input | None
    in_hand: Input | None

    @property
    def own(self) -> str:
        return str(POINTS[self.name].quantity.unit)

    @property
    def unit(self) -> str:
        return str(self.point.unit or self.own)

    @property
    def leash(self) -> float:
        """How far a request may stray from a read-back that does not follow it.

        Asking for the read-back itself would clear the alarm, and hide when the BMS obeys again.
        """
        return 1.5 * self.tolerance + self.deadband + self.step


C = TypeVar("C", bound=Channel)


def list_places(
    flagged: Iterable[tuple[C, Bools]],
    note: Callable[[C, int], str] = lambda source, index: "",
) -> str:
    """The first few flagged places, and a count of the rest."""
    names: list[str] = []
    total = 0
    for source, flags in flagged:
        indices = np.flatnonzero(flags)
        total += len(indices)
        first = indices[: _NAMED - len(names)].tolist()
        names += [source.places.label(index) + note(source, index) for index in first]
    return some([*names, f"{total - len(names)} more"] if total > len(names) else names)

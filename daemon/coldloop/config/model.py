"""The `[model]` table: what a hall is made of, and the file that `fit` wrote."""

from enum import StrEnum
from typing import Annotated, Any

from pydantic import PlainValidator, StrictBool

from coldloop.config.table import ConfigPath, Table
from coldloop.config.units import quantity


class Rejection(StrEnum):
    TOWER = "tower"
    DRY_COOLER = "dry_cooler"
    #: The facility water is somebody else's, or a chiller makes all of it.
    NONE = "none"


def _power_w(given: Any) -> float:
    power_w = quantity(given, "W", "model.rated_w") if isinstance(given, str) else given
    if type(power_w) not in (int, float) or not 5e3 <= power_w <= 1e8:
        raise ValueError('is not from 5 kW to 100 MW. Write a power with its unit: "1.35 MW".')
    return float(power_w)


def _rated_w(given: Any) -> float | dict[str, float] | None:
    if isinstance(given, dict):
        return {cdu: _power_w(each) for cdu, each in given.items()}
    return None if given is None else _power_w(given)


class ModelSettings(Table):
    rejection: Rejection = Rejection.TOWER
    chiller: StrictBool = False
    path: ConfigPath | None = None
    #: These describe a hall that has not been fitted. `fit` finds them out for itself.
    rated_w: Annotated[Any, PlainValidator(_rated_w)] = None
    pads: StrictBool = False
    chips: StrictBool = False

    @property
    def is_frontier(self) -> bool:
        """Whether it says nothing that Frontier's file does not."""
        told = self.chiller, self.path, self.rated_w, self.pads, self.chips
        return self.rejection is Rejection.TOWER and not any(told)

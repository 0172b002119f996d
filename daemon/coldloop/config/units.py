"""Units at the plant's edge. Pint is consulted once, at load; the tick only multiplies and adds."""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from coldloop.errors import InputError
from coldloop.site import Floats

#: Coldloop's own unit for each point that has one.
OWN_UNIT = {
    "branch_temperature": "K",
    "supply_temperature": "K",
    "tower_temperature": "K",
    "wet_bulb": "K",
    "dew_point": "K",
    "supply": "K",
    "tower": "K",
    "branch_power": "W",
    "fan_power": "W",
    "pump_power": "W",
    "dp": "kPa",
    "valve": "1",
}

# Pint reads C as coulombs and F as farads, which nobody means here.
_SPELLINGS = {"1": "dimensionless", "%": "percent", "k": "K", "w": "W", "kw": "kW", "kpa": "kPa"}
_SPELLINGS |= dict.fromkeys(["c", "°c", "degc", "deg c", "celsius"], "degC")
_SPELLINGS |= dict.fromkeys(["f", "°f", "degf", "deg f", "fahrenheit"], "degF")
_SPELLINGS |= dict.fromkeys(["psi", "psid"], "psi")

V = TypeVar("V", float, Floats)


@dataclass(frozen=True, slots=True)
class Conversion:
    scale: float = 1.0
    offset: float = 0.0

    def to_own(self, value: V) -> V:
        return value * self.scale + self.offset

    def from_own(self, value: V) -> V:
        return (value - self.offset) / self.scale


@cache
def _registry() -> Any:
    import pint  # It takes half a second, which the twin's start-up need not pay.

    return pint.UnitRegistry()


def conversion(unit: str | None, own: str, key: str) -> Conversion:
    """From `unit` to `own`. `key` names the place in an error."""
    if unit is None or unit == own:
        return Conversion()
    theirs, ours = (_SPELLINGS.get(u.strip().lower(), u.strip()) for u in (unit, own))
    # Only plain names reach pint, whose parser would also evaluate arithmetic.
    if len(theirs) <= 32 and theirs.replace("/", "").isidentifier():
        import pint

        try:
            zero, far = (_registry().Quantity(x, theirs).m_as(ours) for x in (0.0, 1e6))
            return Conversion(float(f"{(far - zero) / 1e6:.12g}"), float(f"{zero:.12g}"))
        except (pint.PintError, ValueError):
            pass
    usual = {"K": "degC, degF or K", "W": "W or kW", "kPa": "kPa, bar or psi"}.get(own, "% or 1")
    raise InputError(f"{key} = {unit[:40]!r} is not a unit of this point. Write {usual}.")

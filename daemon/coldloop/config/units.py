"""Units at the edges. Pint is consulted once, at load; the tick only multiplies and adds."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from coldloop.errors import InputError
from coldloop.site import Floats
from coldloop.text import seconds

#: The unit of a key's number, by how the key ends. The first that fits counts.
SUFFIXES = {
    "_k_per_s": "K/s",
    "_k_per_h": "K/h",
    "_kpa_per_s": "kPa/s",
    "_l_per_s": "L/s",
    "_kg_per_s": "kg/s",
    "_per_s": "1/s",
    "_w_per_k": "W/K",
    "_kg_per_kwh": "kg/kWh",
    "_k": "K",
    "_kpa": "kPa",
    "_w": "W",
    "_kw": "kW",
    "_s": "s",
    "_mb": "MB",
}

# In lower case, and without spaces. Pint reads C as coulombs and F as farads, which nobody means.
_SPELLINGS = {
    spelling: unit
    for unit, spellings in {
        "degC": "c °c ºc ℃ degc celsius degreesc degreescelsius degrees-celsius",
        "degF": "f °f ºf ℉ degf fahrenheit degreesf degreesfahrenheit degrees-fahrenheit",
        "K": "k kelvin degreeskelvin degrees-kelvin",
        "W": "w watts",
        "kW": "kw kilowatts",
        "MW": "mw megawatts",
        "kPa": "kpa kilopascals",
        "psi": "psi psid psig poundsforcepersquareinch",
        "bar": "bar bars",
        "L": "l",
        "meter**3": "m3 m³",
        "gallon/minute": "gpm usgallonsperminute",
        "L/minute": "lpm litersperminute",
        "L/s": "lps literspersecond",
        "percent": "% %rh percent percentrelativehumidity",
        "dimensionless": "1",
    }.items()
    for spelling in spellings.split()
}
_USUAL = {
    "K": "degC, degF or K",
    "W": "W, kW or MW",
    "kPa": "kPa, bar or psi",
    "L/s": "L/s, L/min, m3/h or gpm",
    "1": "% or 1",
}
_WITH_UNIT = re.compile(r"\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\s\d.,].*?)\s*")

V = TypeVar("V", float, Floats)


@dataclass(frozen=True, slots=True)
class Conversion:
    scale: float = 1.0
    offset: float = 0.0

    def to_own(self, value: V) -> V:
        return value * self.scale + self.offset

    def from_own(self, value: V) -> V:
        return (value - self.offset) / self.scale


# Importing pint takes half a second, which a config in °C need not add to every start.
_KNOWN = {
    ("degC", "K"): Conversion(1.0, 273.15),
    ("degF", "K"): Conversion(0.555555555556, 255.372222222),
    ("kW", "W"): Conversion(1000.0),
}


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def _spelt(unit: str) -> str | None:
    """As pint spells it. Only plain names reach pint, whose parser would also do arithmetic."""
    parts = ["".join(part.split()) for part in unit.split("/")]
    if len(unit) > 40 or not all(p.isidentifier() or p.lower() in _SPELLINGS for p in parts):
        return None
    return "/".join(_SPELLINGS.get(part.lower(), part) for part in parts)


def conversion(unit: str | None, own: str, key: str) -> Conversion:
    """From `unit` to `own`. `key` names the place in an error."""
    theirs, ours = _spelt(own if unit is None else unit), _spelt(own)
    if theirs == ours:
        return Conversion()
    if theirs is not None and ours is not None:
        if known := _KNOWN.get((theirs, ours)):
            return known
        import pint

        try:
            zero, far = (_registry().Quantity(x, theirs).m_as(ours) for x in (0.0, 1e6))
            return Conversion(float(f"{(far - zero) / 1e6:.12g}"), float(f"{zero:.12g}"))
        except (pint.PintError, ValueError):
            pass
    usual = _USUAL.get(own, own)
    raise InputError(f"{key} = {str(unit)[:40]!r} is not a unit of this point. Write {usual}.")


def quantity(text: str, own: str, key: str, *, difference: bool = False) -> float:
    """Text such as "82 degF" or "4 MW", as a number of `own`. `key` names the place in an error.

    With `difference`, "9 degF" is 5 K. An empty `key` leaves the sentence for a caller to begin.
    """
    place = f"{key} {text[:40]!r} " if key else ""
    match = _WITH_UNIT.fullmatch(text[:100])
    if match is None:
        raise InputError(
            f"{place}is not a number with a unit. Write one with {_USUAL.get(own, own)}."
        )
    try:
        if own == "s" and re.fullmatch(r"(\s*[\d.]+\s*(ms|sec|min|[smhdw]))+\s*", text[:40]):
            return seconds(text, key)
        convert = conversion(match[2], own, key)
    except InputError:
        raise InputError(f"{place}has the wrong unit. Write {_USUAL.get(own, own)}.") from None
    number = float(match[1]) * convert.scale + (0.0 if difference else convert.offset)
    return float(f"{number:.10g}")


def unit_of(key: str) -> str | None:
    return next((unit for suffix, unit in SUFFIXES.items() if key.endswith(suffix)), None)

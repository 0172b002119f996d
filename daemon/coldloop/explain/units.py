"""Figures as people read them. All rounding is done here, once, from the record's own value."""

import math
import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from coldloop.signals import ZERO_C_K

Unit = Literal["C", "F"]

UNKNOWN = "–"
#: By Coldloop's own unit: the symbol, the scale, the offset and the decimals.
_SHOWN: dict[str | None, tuple[str, float, float, int]] = {
    "K": ("°C", 1.0, -ZERO_C_K, 1),
    "W": ("kW", 1e-3, 0.0, 1),
    "kPa": ("kPa", 1.0, 0.0, 1),
    "L/s": ("L/s", 1.0, 0.0, 1),
    "1": ("%", 100.0, 0.0, 0),
    None: ("", 1.0, 0.0, 0),
}
_TABLES = {"C": _SHOWN, "F": _SHOWN | {"K": ("°F", 1.8, 32 - 1.8 * ZERO_C_K, 1)}}
_LEVEL = re.compile(r"(?<![\w.–-])(?<!\d to )(?<!by )(-?\d+(?:\.\d+)?) °C")


@dataclass(frozen=True, slots=True)
class Units:
    """`own` is Coldloop's unit of the value, as in `points.Quantity`."""

    unit: Unit = "C"

    def symbol(self, own: str | None) -> str:
        return _TABLES[self.unit][own][0]

    def scale(self, own: str | None) -> float:
        """What a difference is multiplied by."""
        return _TABLES[self.unit][own][1]

    def number(self, values: ArrayLike, own: str | None) -> str:
        """With no symbol. Of many values, the span of those that are known."""
        _, scale, offset, decimals = _TABLES[self.unit][own]
        ends = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        return "–".join(
            dict.fromkeys(_rounded(end * scale + offset, decimals, own) for end in ends)
        )

    def show(self, values: ArrayLike, own: str | None) -> str:
        return self._with_symbol(self.number(values, own), own)

    def difference(self, change: float, own: str | None) -> str:
        """Its size, without the sign."""
        _, scale, _, decimals = _TABLES[self.unit][own]
        size = abs(change) * scale
        if 0 < size < 0.5 * 10.0**-decimals:
            return f"less than {self._with_symbol(f'{10.0**-decimals:.{decimals}f}', own)}"
        return self._with_symbol(_rounded(size, decimals, own), own)

    def step(self, own: str | None) -> float:
        """The least change, in `own`, that is sure to show."""
        _, scale, _, decimals = _TABLES[self.unit][own]
        return 10.0**-decimals / scale

    def restate(self, text: str) -> str:
        """An alarm's or an event's text, which is stored with its temperatures in °C."""
        if self.unit == "C":
            return text
        return _LEVEL.sub(lambda found: self.show(float(found[1]) + ZERO_C_K, "K"), text)

    def _with_symbol(self, number: str, own: str | None) -> str:
        if number == UNKNOWN:
            return "unknown"
        return f"{number}{'' if own in ('1', None) else ' '}{self.symbol(own)}"


def _rounded(value: float, decimals: int, own: str | None) -> str:
    if math.isnan(value):
        return UNKNOWN
    if abs(value) >= 1e9:
        return f"{value:.3g}"
    return f"{value:z,.{0 if own == 'W' and abs(value) >= 99.95 else decimals}f}"


def duration(seconds: float) -> str:
    """`40 s`, `2 min 30 s`, `12 min`, `2 h 5 min` or `3 days`."""
    if seconds < 89.5:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 599.5:
        return "{} min {} s".format(*divmod(round(seconds), 60)).removesuffix(" 0 s")
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{seconds / 86400:.0f} days"
    return " ".join(f"{count} {name}" for count, name in ((hours, "h"), (minutes, "min")) if count)


def sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}." if words else ""


def within(words: str) -> str:
    """A sentence, as the rest of another."""
    return words if words.startswith("CDU") else words[0].lower() + words[1:]

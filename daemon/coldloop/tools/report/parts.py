"""What a report is made of. All text is plain, and stays text on the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coldloop.explain import Units
from coldloop.signals import ZERO_C_K
from coldloop.site import Floats


@dataclass(frozen=True)
class Series:
    """`x` holds numbers, names or `local_times`. NaN in `y` is a gap. One name has one colour."""

    name: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dashed", "dots", "marks", "bars"] = "line"
    #: The ends of an interval around each `y`.
    interval: tuple[ArrayLike, ArrayLike] | None = None


@dataclass(frozen=True)
class Plot:
    y_title: str
    series: Sequence[Series]
    x_title: str = ""
    title: str = ""
    #: Named heights, such as a ceiling, each drawn as a dotted line.
    levels: Mapping[str, float] = field(default_factory=dict)
    height: int = 270


@dataclass(frozen=True)
class Grid:
    header: list[str]
    #: Rows of cells, under their group's title, which may be "".
    groups: dict[str, list[list[str]]]

    def widths(self) -> list[int]:
        rows = [self.header, *(row for rows in self.groups.values() for row in rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [max(widths[0], *map(len, self.groups)), *widths[1:]]

    def split(self, width: float) -> list["Grid"]:
        """Grids of so many characters across, since a figure that is cut or folded misleads."""
        widths = self.widths()
        parts: list[list[int]] = [[0]]
        for column in range(1, len(widths)):
            if len(parts[-1]) > 1 and sum(widths[c] + 3 for c in [*parts[-1], column]) > width:
                parts.append([0])
            parts[-1].append(column)
        return [
            Grid(
                [self.header[c] for c in part],
                {
                    title: [[r[c] for c in part] for r in rows]
                    for title, rows in self.groups.items()
                },
            )
            for part in parts
        ]


@dataclass(frozen=True)
class Section:
    title: str
    #: Paragraphs, with an empty line between them.
    text: str = ""
    plots: Sequence[Plot] = ()
    tables: Sequence[Grid] = ()
    items: Sequence[str] = ()
    #: Closed until it is clicked, and not printed while it is.
    folded: bool = False


@dataclass(frozen=True)
class Report:
    title: str
    #: The finding, for somebody who reads nothing else.
    sentence: str
    sections: Sequence[Section]
    #: Shown after the first section.
    warnings: Sequence[str] = ()
    #: A few large figures under the sentence, each with its caption.
    figures: Sequence[tuple[str, str]] = ()


def shown(values: ArrayLike, own: str, units: Units) -> Floats:
    """Values in Coldloop's own unit, in the one that people read."""
    freezing = {"C": 0.0, "F": 32.0}[units.unit]
    zero, origin = (ZERO_C_K, freezing) if own == "K" else (0.0, 0.0)
    return np.asarray((np.asarray(values, float) - zero) * units.scale(own) + origin)


def local_times(times: Floats, zone: tzinfo) -> NDArray[Any]:
    """Seconds since the epoch, as the site's clock showed them."""
    hours, index = np.unique(np.asarray(times) // 3600, return_inverse=True)
    offsets = [datetime.fromtimestamp(3600 * hour, zone).utcoffset() for hour in hours]
    offsets_s = np.array([each.total_seconds() if each else 0.0 for each in offsets])
    return np.asarray(np.round(times + offsets_s[index]).astype("datetime64[s]"))

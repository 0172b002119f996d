"""The `[trends]` table: a trend export's columns, mapped as a plant's points are."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from coldloop.config.points import ReadMap, ReadPoint, WriteMap
from coldloop.config.table import Table


def _is_an_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError('is not an encoding. Write one such as "cp1250" or "shift_jis".') from None
    return codecs.lookup(name).name


class TrendSettings(Table):
    """A point's `at` is a column's name or, in a long export, the name beside each value."""

    read: ReadMap[ReadPoint] = Field(default={})  # type: ignore[arg-type]
    #: What was in force.
    setpoints: WriteMap[ReadPoint] = Field(default={})  # type: ignore[arg-type]
    # The rest is for files that leave room for doubt.
    #: The names of the time column, and of a long export's columns of points and of values.
    time: str | None = None
    point: str | None = None
    value: str | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    encoding: Annotated[str, AfterValidator(_is_an_encoding)] | None = None

    def mapped(self) -> dict[str, ReadPoint]:
        return self.read.mapped() | self.setpoints.mapped()

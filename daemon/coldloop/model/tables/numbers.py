"""Cells as numbers: with decimal commas, grouped digits, or a unit of their own."""

import contextlib
import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from coldloop.config.units import conversion
from coldloop.errors import InputError
from coldloop.model.tables.file import Cells, TableFile, words
from coldloop.site import Floats, Ints

#: What stands for a cell with nothing in it, and for one that holds no number.
EMPTY, JUNK = math.nan, math.inf

_PADDING = str.maketrans({"−": "-"} | dict.fromkeys(" \t\n'’\u00a0\u202f\u2009"))
#: A number, its unit, and the status that Niagara writes after a good value.
_CELL = re.compile(r"([-+]?[\d.,]*\d[.,]?(?:e[-+]?\d+)?)([^{]*)(?:\{(?:ok|overridden)\}.*)?", re.I)
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d?\d?(?:[{g}]\d{{2,3}})*[{g}]\d{{3}}(?:[{mark}]\d*)?")
    for mark, g in (".,", ",.")
}
_ON = "true on yes active run running started enabled ein an ja wahr marche oui vrai si aan"
_OFF = "false off no inactive stop stopped standby disabled aus nein falsch arret non faux uit"
_FLAGS = dict.fromkeys(_ON.split(), 1.0) | dict.fromkeys(_OFF.split(), 0.0)


def parse(cell: str, decimal: str) -> tuple[float, str]:
    """A cell's number and its unit."""
    text = cell[:100].translate(_PADDING)
    if not (match := _CELL.fullmatch(text)):
        return _FLAGS.get(words(text.removesuffix("{ok}")), JUNK) if text else EMPTY, "flag"
    number, group = match[1], "," if decimal == "." else "."
    if number.count(decimal) > 1 or (group in number and not _GROUPED[decimal].fullmatch(number)):
        return JUNK, ""
    return float(number.replace(group, "").replace(decimal, ".")), match[2]


def _decimal_mark(file: TableFile, columns: Sequence[int], small: Sequence[int]) -> str:
    """The mark under which more cells are numbers. Those in `small` never reach a thousand."""
    doubt = None
    for lines, cells in file.chunks():
        marked = [c for c in pd.unique(cells[:, columns].ravel()) if "." in c or "," in c]
        low = set(cells[:, small].ravel())
        votes = dict.fromkeys(".,", 0)
        for cell in marked:
            point, comma = (abs(parse(cell, mark)[0]) for mark in votes)
            if point != comma and (JUNK in (point, comma) or cell in low):
                votes["." if point < comma else ","] += 1
                if sum(votes.values()) > 500:
                    break
            elif point != comma and not doubt and (file.separator == ";" or "," in cell):
                row, column = np.argwhere(cells[:, columns] == cell)[0]
                doubt = lines[row], columns[column]
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
    if doubt:
        mend = "may or may not be in thousands. Save the file without digit grouping."
        raise file.error(*doubt, mend)
    return "."


class Numbers:
    """Reads some columns of a file, which keeps to one decimal mark."""

    def __init__(
        self,
        file: TableFile,
        columns: Sequence[int],
        small: Sequence[int] = (),
        decimal: str | None = None,
    ) -> None:
        self.decimal = decimal or _decimal_mark(file, list(columns), list(small))

    def read(self, cells: Cells, units: Sequence[str | None], which: Ints | None = None) -> Floats:
        """Each cell in its column's unit, or in `units[which]`. None is a flag's: on or off."""
        flat, texts = pd.factorize(cells.ravel())
        codes = np.reshape(flat, np.shape(cells))
        with contextlib.suppress(ValueError):
            if self.decimal == ".":  # A clean file is spared the patterns.
                plain = texts.astype(float)
                return np.where(np.isfinite(plain), plain, JUNK)[codes]
        numbers, suffixes = zip(*(parse(text, self.decimal) for text in texts), strict=True)
        values: Floats = np.array(numbers)[codes]
        kinds, written = pd.factorize(np.where(np.isfinite(numbers), np.array(suffixes), ""))
        for kind, suffix in enumerate(written):
            if suffix:
                has = (kinds == kind)[codes]
                wanted = np.broadcast_to(
                    np.arange(len(units)) if which is None else which, has.shape
                )
                scale, offset = np.array([_between(suffix, unit) for unit in units])[wanted[has]].T
                values[has] = values[has] * scale + offset
        return values

    def complaint(self, cell: str) -> str:
        """Why a cell is no number."""
        if parse(cell, self.decimal)[0] == JUNK != parse(cell, ".,"[self.decimal == "."])[0]:
            return f"does not use {self.decimal!r} as its decimal mark, as other cells do. Use one."
        return "is not a number in this column's unit. Write one, or delete the row."


def _between(written: str, unit: str | None) -> tuple[float, float]:
    """The scale and offset from a cell's own unit to its column's."""
    if written == "flag" or unit is None:
        return (1.0, 0.0) if (written, unit) == ("flag", None) else (0.0, JUNK)
    try:
        found = conversion(written, unit, "")
    except InputError:
        return 0.0, JUNK
    return found.scale, found.offset

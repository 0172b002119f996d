"""A CSV file as people save it: any usual separator, title rows, decimal commas, grouped digits."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from coldloop.errors import InputError
from coldloop.site import Floats
from coldloop.text import plain

MAX_BYTES = 256 * 2**20
MAX_TITLE_LINES = 50
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
#: A spreadsheet's #N/A or #REF! is no comment.
_COMMENT = re.compile(r"#(?![A-Z/0#]+[!?]?$)")
_UNIT = re.compile(r"[\s(\[]*([°º]?[^\W\d_]*)[\s)\]-]*")
_PADDING = str.maketrans({"−": "-"} | dict.fromkeys(" '’\u00a0\u202f\u2009"))


@dataclass(frozen=True)
class Sheet:
    path: Path
    separator: str
    header: list[str]
    rows: list[list[str]]
    #: Each row's line in the file.
    lines: list[int]

    def column(self, index: int) -> list[str]:
        return [row[index].strip() for row in self.rows]

    def error(self, row: int, column: int, complaint: str) -> InputError:
        name, value = plain(self.header[column], 60), plain(self.rows[row][column].strip(), 60)
        return InputError(f"{self.path}, line {self.lines[row]}: {name} = {value!r} {complaint}")

    def numbers(self, columns: Sequence[int], small: int) -> Floats:
        """Those columns, as [rows, columns]. The column `small` never reaches a thousand."""
        cells = [row[column].replace("\n", " ").strip() for row in self.rows for column in columns]
        text = "\n".join(cells).translate(_PADDING)

        def error(cell: int, complaint: str) -> InputError:
            return self.error(cell // len(columns), columns[cell % len(columns)], complaint)

        decimal = _decimal_mark(text, "".join(self.column(small)))
        if decimal is None and (mark := re.search("[.,]" if self.separator == ";" else ",", text)):
            mend = "may or may not be in thousands. Save the file without digit grouping."
            raise error(text.count("\n", 0, mark.start()), mend)
        decimal = decimal or "."
        group = "," if decimal == "." else "."
        if group in text:
            grouped = (
                rf"[-+]?[1-9]\d?\d?(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}(?:[{decimal}]\d*)?$"
            )
            if odd := re.search(rf"(?m)^(?!{grouped}).*[{group}]", text):
                mend = f"does not use {decimal!r} as its decimal mark, as other cells do. Use one."
                raise error(text.count("\n", 0, odd.start()), mend)
        cells = text.replace(group, "").replace(decimal, ".").split("\n")
        try:
            values = np.array(cells, dtype=float)
        except ValueError:
            values = np.array([_number_or_nan(cell) for cell in cells])
        if not (finite := np.isfinite(values)).all():
            raise error(int(finite.argmin()), "is not a number. Write one, or delete the row.")
        return values.reshape(len(self.rows), len(columns))


def _number_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def _decimal_mark(text: str, small: str) -> str | None:
    """The mark that some cell shows to be decimal, since it cannot be grouping digits there."""
    for mark in ".,":
        if mark in small:
            return mark
    for mark, other in (".,", ",."):
        m, o = re.escape(mark), re.escape(other)
        sure = rf"(?m){m}(?!\d{{3}}(?![\deE])|\d\d{m})|(?:^-?0?|\d{{4}}){m}|{o}\d{{3}}{m}"
        if mark in text and re.search(sure, text):
            return mark
        if other in text and re.search(rf"{o}\d{{3}}{o}", text):
            return mark
    return None


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a workload CSV.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MB. Keep fewer rows or columns.")
    text = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not a text file. Save it as CSV in UTF-8.")
    return str(text)


def _with_unit(name: str, cell: str) -> str:
    """A column's name, with what a row of units below the header adds to it."""
    unit = cell.strip(" ()[]-°º")
    return name if re.search(rf"(?i)[\W_]{re.escape(unit)}\W*$", name) else f"{name} {unit}".strip()


def read_sheet(path: Path, known: Callable[[str], bool]) -> Sheet:
    """The header is the line, near the top, with the most names that are `known`."""
    lines = io.StringIO(_text(path), newline=None).readlines()
    try:
        found, above, separator = max(
            (
                (
                    sum(map(known, next(csv.reader([line], delimiter=separator), []))),
                    -top,
                    separator,
                )
                for top, line in enumerate(lines[: MAX_TITLE_LINES + 1])
                for separator in ",;\t|"
                if separator in line and re.search("[a-df-zA-DF-Z]", line)
            ),
            default=(0, 0, ","),
        )
        reader = csv.reader(lines[-above:], delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num - above, row) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path} is not CSV: {error}. Look for an unclosed quote.") from None
    if not found:
        raise InputError(
            f"{path} has no header that names its columns. Begin it with a line such as "
            "time_s,cdu1_branch1_w,cdu1_branch2_w,wet_bulb_c or time_s,power[1],wet_bulb_c."
        )
    names = rows[0][1]
    sheet = Sheet(path, separator, [name.strip() for name in names], [], [])
    for line, row in rows[1:]:
        if not sheet.rows and len(row) == len(names) and all(map(_UNIT.fullmatch, row)):
            sheet.header[:] = map(_with_unit, sheet.header, row)
            continue
        # Empty rows, remarks, and the header again where two files were joined.
        is_remark = not "".join(row[1:]).strip() and not "".join(row[:1])[:1].isdigit()
        if is_remark or _COMMENT.match(row[0]) or row == names:
            continue
        if "".join(row[len(names) :]).strip():
            raise InputError(
                f"{path}, line {line} has {len(row)} cells, but the header has {len(names)}. "
                "If numbers have commas in them, separate the cells with semicolons."
            )
        sheet.rows.append(row + [""] * (len(names) - len(row)))
        sheet.lines.append(line)
    if not sheet.rows:
        raise InputError(f"{path} has no rows below its header. Add at least one.")
    return sheet

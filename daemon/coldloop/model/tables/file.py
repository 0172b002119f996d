"""A CSV file with any usual separator, title lines, a row of units and remarks, read in chunks."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes
from numpy.typing import NDArray

from coldloop.errors import InputError
from coldloop.site import Ints
from coldloop.text import plain

MAX_TITLE_LINES = 50
MAX_COLUMNS = 200_000
_CHUNK_CELLS = 200_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
#: A spreadsheet's #N/A or #REF! is no comment.
_COMMENT = re.compile(r"#(?![A-Z/0#]+[!?]?$)")
_UNIT = re.compile(r"[\s(\[]*([°º]?[^\W\d_]*(?:[³3]?/\w+)?|%)[\s)\]-]*")

Cells = NDArray[np.object_]


class Rows(NamedTuple):
    #: Each row's line in the file.
    lines: Ints
    #: Text, as [rows, columns].
    cells: Cells


def words(name: str) -> str:
    """`CDU01_Rücklauf-2 (°C)` and `cdu1 rucklauf 2 c` are one name."""
    bare = unicodedata.normalize("NFKD", name[:250].replace("º", " ").casefold())
    found = re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", bare))
    return re.sub(r"(?<!\d)0+(?=\d)", "", " ".join(found))


@dataclass(frozen=True)
class TableFile:
    path: Path
    encoding: str
    separator: str
    #: The columns' names, with what a row of units adds to them.
    header: list[str]
    _names: list[str]
    _lines_above: int
    _width: int
    n_lines: int

    def chunks(self) -> Iterator[Rows]:
        """The rows of data. Memory follows a chunk's size, and not the file's."""
        named, found = len(self.header), False
        for lines, cells in self._raw():
            codes, firsts = pd.factorize(cells[:, 0])
            # Empty rows, remarks, and the header again where two files were joined.
            keep = np.array([not _COMMENT.match(first) for first in firsts])[codes]
            for row in np.flatnonzero(np.array([not c[:1].isdigit() for c in firsts])[codes]):
                texts = cells[row].tolist()
                keep[row] &= bool("".join(texts[1:]).strip()) and texts[:named] != self._names
            for row in np.flatnonzero(keep & (cells[:, named:] != "").any(axis=1))[:1]:
                raise InputError(
                    f"{self.path}, line {lines[row]} has {np.flatnonzero(cells[row])[-1] + 1} "
                    f"cells, but the header has {named}. If numbers have commas in them, "
                    "separate the cells with semicolons."
                )
            if keep.any():
                found = True
                yield Rows(lines[keep], cells[keep, :named])
        if not found:
            raise InputError(f"{self.path} has no rows below its header. Add at least one.")

    def _raw(self) -> Iterator[Rows]:
        with self.path.open(encoding=self.encoding, errors="replace") as file:
            for _ in islice(file, self._lines_above):
                pass
            try:
                for frame in pd.read_csv(
                    file,
                    sep=self.separator,
                    names=range(self._width),
                    index_col=False,
                    dtype=object,
                    na_filter=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    chunksize=max(_CHUNK_CELLS // self._width, 500),
                ):
                    if len(frame):
                        yield Rows(frame.index.to_numpy() + self._lines_above + 1, frame.to_numpy())
            except pd.errors.ParserError as error:
                raise _not_csv(self.path, error) from None

    def error(self, line: int, column: int, complaint: str) -> InputError:
        """Finds the cell's text again, since it was not kept."""
        lines, cells = next(rows for rows in self._raw() if line in rows.lines)
        name, text = self.header[column], cells[line - lines[0], column].strip()
        return InputError(
            f"{self.path}, line {line}: {plain(name, 60)} = {plain(text, 60)!r} {complaint}"
        )


def _not_csv(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is not CSV: {plain(str(error), 120)}. Look for an unclosed quote.")


def _encoding(path: Path, max_bytes: int, given: str | None) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is over {max_bytes >> 20:,} MB. Keep fewer rows or columns.")
        with path.open("rb") as file:
            head = file.read(2**20) + file.readline(2**20)
            head += file.read(1).strip(bytes(range(1, 256)))  # The rest of a newline in UTF-16.
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a CSV file.") from None
    text = from_bytes(head, cp_isolation=[given] if given else _ENCODINGS, threshold=1.0).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not a text file. Save it as CSV in UTF-8.")
    return "utf_8_sig" if text.encoding == "utf_8" else text.encoding


def _with_unit(name: str, cell: str) -> str:
    unit = cell.strip(" ()[]-")
    said = re.search(rf"(?i)[\W_]{re.escape(unit.lstrip('°º'))}\W*$", name)
    return name if said or not unit else f"{name} ({unit})"


def open_table(
    path: Path,
    score: Callable[[str], int],
    *,
    max_bytes: int,
    example: str,
    encoding: str | None = None,
) -> TableFile:
    """The header is the line, near the top, whose cells have the highest `score` as names."""
    encoding = _encoding(path, max_bytes, encoding)
    with path.open(encoding=encoding, errors="replace") as file:
        top = list(islice(file, MAX_TITLE_LINES + 10))
        try:
            best, above, separator = max(
                (
                    (sum(map(score, next(csv.reader([line], delimiter=separator)))), -n, separator)
                    for n, line in enumerate(top[: MAX_TITLE_LINES + 1])
                    for separator in ",;\t|"
                    if separator in line and re.search(r"[^\W\d_eE]", line)
                ),
                default=(0, 0, ","),
            )
            if not best:
                raise InputError(
                    f"{path} has no header that names its columns. Begin it with a line such as "
                    f"{example}."
                )
            reader = csv.reader(top[-above:], delimiter=separator, skipinitialspace=True)
            names = next(reader)
            header, used = [name.strip() for name in names], reader.line_num
            for row in reader:
                if len(row) == len(names) and all(map(_UNIT.fullmatch, row)):
                    header, used = list(map(_with_unit, header, row)), reader.line_num
                elif "".join(row[1:]).strip() and not _COMMENT.match(row[0]):
                    break
        except csv.Error as error:
            raise _not_csv(path, error) from None
        file.seek(0)
        counts = np.fromiter((line.count(separator) for line in file), np.int32)
    if (width := max(int(counts.max()) + 1, len(names))) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS:,} columns. Keep fewer.")
    return TableFile(path, encoding, separator, header, names, used - above, width, len(counts))

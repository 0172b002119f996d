"""Tables of data as people save them. This imports pandas, so import it only when needed."""

from coldloop.model.tables.file import Rows, TableFile, open_table, words
from coldloop.model.tables.numbers import EMPTY, JUNK, Numbers
from coldloop.model.tables.times import Times, is_time

__all__ = [
    "EMPTY",
    "JUNK",
    "Numbers",
    "Rows",
    "TableFile",
    "Times",
    "is_time",
    "open_table",
    "words",
]

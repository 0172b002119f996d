"""Text from and for people. What users, plugins and models write stays text wherever it goes."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

from coldloop.errors import InputError

_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d*)?|\.\d+)\s*(ms|sec|min|[smhdw])\s*"
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")


def plain(text: str, limit: int = 2000) -> str:
    """One line of at most `limit` characters, without escapes or invisible characters."""
    cut = text[: 2 * limit]
    if not cut.isprintable():
        spaced = " ".join(_ESCAPE.sub("", cut).split())
        cut = "".join(c for c in spaced if not unicodedata.category(c).startswith("C"))
    return cut if len(cut) <= limit else cut[: limit - 1] + "…"


def cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def did_you_mean(wrong: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest matches, with a space before it, or nothing."""
    by_lower = {name.lower(): name for name in known}
    near = difflib.get_close_matches(wrong.lower(), by_lower, n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(by_lower[name] for name in near)}?" if near else ""


def some(names: Iterable[str], most: int = 4) -> str:
    """`a, b and c`, cut short so that a large site does not make a long sentence."""
    items = list(names)
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: int, one: str, many: str = "") -> str:
    """`1 CDU` or `1,000 CDUs`. `many` is a plural that takes more than an s."""
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def seconds(text: str, option: str) -> float:
    """A duration such as 90, 90s, 30m, 1h30m or 7d."""
    spelt = text.strip().lower()
    spelt += "s" if re.fullmatch(r"[\d.]+", spelt) else ""
    if len(spelt) > 40 or not re.fullmatch(f"(?:{_PART})+", spelt):
        raise InputError(f"{option} {text[:40]!r} is not a duration. Write 90s, 30m, 1h30m or 7d.")
    return float(sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, spelt)))

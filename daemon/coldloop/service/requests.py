"""Reads the fields of an order, as people and their scripts really write them."""

import math
from collections.abc import Iterable
from typing import Any

from coldloop.config.units import quantity
from coldloop.errors import InputError
from coldloop.text import did_you_mean, plain, seconds, some

#: Any order may have these.
_COMMON = ("action", "id", "reason", "user", "channel", "by", "format")
MAX_REASON = 500
LONGEST_S = 30 * 86_400.0


def shown(value: object) -> str:
    return plain(repr(value), 60) if isinstance(value, str | int | float | None) else "That"


class Request:
    """Each method raises an InputError that names the field and the mend."""

    def __init__(self, fields: dict[str, Any], channel: str, login: str) -> None:
        self._fields, self.channel = fields, channel
        self.action = self._loosely("action", 40).strip().lower()
        self.reason = self._loosely("reason", MAX_REASON).strip()
        claimed = self._loosely("user", 100).strip()
        #: Where the system knows who it is, a name that is claimed stands beside that.
        self.user = f"{claimed} (as {login})" if login and claimed not in ("", login) else login
        self.user = self.user or claimed

    @property
    def by(self) -> str:
        return self.user or self.channel

    def given(self, key: str) -> bool:
        return self._fields.get(key) not in (None, "", [])

    def allow(self, *keys: str) -> None:
        """A misspelt `cdu` must not make an order for every CDU."""
        if strangers := sorted(self._fields.keys() - {*keys, *_COMMON}):
            hint = (
                did_you_mean(strangers[0][:100], keys) or f" It has {some([*keys, 'reason'], 9)}."
            )
            raise InputError(f"{self.action} has no {shown(strangers[0])}.{hint}")

    def need_reason(self) -> None:
        if not self.reason:
            raise InputError(f"{self.action} needs a reason, for whoever finds it later. Give one.")

    def text(self, key: str, example: str) -> str:
        value = self._fields.get(key)
        if not self.given(key):
            raise InputError(f"{self.action} needs {key}, such as {example}.")
        if (word := _word(value)) is None:
            raise InputError(f"{key} should be text, such as {example}.")
        return word

    def choice(self, key: str, choices: Iterable[str]) -> str:
        known = list(choices)
        listed = some(known, 9).replace(" and ", " or ")
        if (word := self.text(key, listed).lower()) not in known:
            raise InputError(f"{key} {shown(word)} is not known here. Write {listed}.")
        return word

    def amount(self, key: str, own: str, example: str) -> float:
        """It must have its unit: 28 could be °C, °F or psi."""
        return quantity(self.text(key, example), own, key)

    def duration(self, key: str, least_s: float = 1.0) -> float:
        value_s = seconds(self.text(key, '"2h"'), key)
        if not least_s <= value_s <= LONGEST_S:
            raise InputError(f"{key} should be from {least_s:g} s to 30 days.")
        return value_s

    def cdus(self, known: tuple[str, ...]) -> tuple[str, ...]:
        """From `cdu` or `cdus`: a list, or names with commas between. Empty if none is given."""
        words: list[str | None] = []
        for value in (self._fields[key] for key in ("cdu", "cdus") if self.given(key)):
            words += map(_word, value if isinstance(value, list) else [value])
        if None in words:
            raise InputError('cdus should be names, as in ["1", "2"].')
        names = [name.strip() for word in filter(None, words) for name in word.split(",")]
        exact, folded = set(known), dict[str, list[str]]()
        for name in known:
            folded.setdefault(name.casefold(), []).append(name)
        found: set[str] = set()
        for name in filter(None, names):
            alike = [name] if name in exact else folded.get(name.casefold(), [])
            if not alike and name.lower() == "all":
                alike = list(known)
            elif len(alike) != 1:
                hint = did_you_mean(name[:100], known) or f" They are {some(known, 9)}."
                raise InputError(f"{shown(name)} is not one of this site's CDUs.{hint}")
            found.update(alike)
        if words and not found:
            raise InputError(f"cdus names none. They are {some(known, 9)}.")
        return tuple(name for name in known if name in found)

    def _loosely(self, key: str, limit: int) -> str:
        return plain(_word(self._fields.get(key)) or "", limit)


def _word(value: object) -> str | None:
    """JSON from a gateway may hold 3.0 for the name 3."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < math.inf:
        return None
    return str(int(value)) if value == int(value) else str(value)

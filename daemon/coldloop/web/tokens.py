"""Who may give orders. The tokens are read afresh, so adding or removing one needs no restart."""

import hmac
import os
import re
from collections.abc import Callable

from coldloop.config.web import WebSettings
from coldloop.errors import InputError

_MAX_CHARACTERS = 100_000
_TOKEN = re.compile(r"[!-~]{16,256}")
#: `Ada Lovelace: TOKEN`, `ada = "TOKEN"`, `ada,TOKEN` and `ada TOKEN` all do.
_NAMED = re.compile(rf"(\w[\w .@'-]{{0,59}}?)(?:\s*[:=,;]\s*|\s+)(\"?)({_TOKEN.pattern})\2")


class Tokens:
    """`warn` is told, once for each mistake, why the page is read-only."""

    def __init__(self, web: WebSettings, warn: Callable[[str], None]) -> None:
        self._web, self._warn, self._mistake = web, warn, ""

    def people(self) -> dict[str, str]:
        """Each token, and whose it is. One that stands alone needs no name."""
        try:
            people, self._mistake = _read(self._web), ""
        except InputError as error:
            if str(error) != self._mistake:
                self._warn(f"The page is read-only. {error}")
            people, self._mistake = {}, str(error)
        return people


def bearer(people: dict[str, str], authorization: str) -> str | None:
    """The name of whoever sent that header, or None for a wrong token."""
    given = authorization.encode()
    matches = (n for t, n in people.items() if hmac.compare_digest(given, f"Bearer {t}".encode()))
    return next(matches, None)


def _read(web: WebSettings) -> dict[str, str]:
    place, text = web.token_env, os.environ.get(web.token_env, "")
    if web.token_file is not None:
        place = f"web.token_file ({web.token_file})"
        try:
            with web.token_file.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(_MAX_CHARACTERS + 1)
        except OSError as error:
            raise InputError(f"{place}: {error.strerror}. Check its path.") from None
        if not 0 < len(text.strip()) < _MAX_CHARACTERS:
            raise InputError(
                f"{place} should hold tokens, in under {_MAX_CHARACTERS:,} characters."
            )
    if _TOKEN.fullmatch(text.strip()):
        return {text.strip(): ""}
    people: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        if len(line) > 400 or not (match := _NAMED.fullmatch(line)):
            raise InputError(
                f"{place}, line {number}: write a name, a space, and a token of 16 to 256 letters, "
                "digits or punctuation marks. `openssl rand -hex 16` makes one."
            )
        if match[3] in people:
            raise InputError(f"{place}, line {number}: that token is another's. Make a new one.")
        people[match[3]] = match[1]
    return people

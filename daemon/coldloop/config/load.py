"""Reads a config file, and applies `--set` to it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli

from coldloop.config.settings import Settings
from coldloop.config.table import parse_table
from coldloop.errors import InputError
from coldloop.text import plain

DEFAULT_PATH = Path("config.toml")
MAX_BYTES = 16_000_000


def load(path: Path | None = None, overrides: Sequence[str] = ()) -> Settings:
    """The settings in `path`, or in ./config.toml if that exists, or the defaults."""
    if path is None and DEFAULT_PATH.exists():
        path = DEFAULT_PATH
    values = {} if path is None else _read(path)
    keys = tuple(_apply(values, override) for override in overrides)
    try:
        return parse_table(Settings, values, base=path.absolute().parent if path else None)
    except InputError as error:
        lines = [
            f"{'--set' if line.startswith(keys) or path is None else path}: {line}"
            for line in str(error).splitlines()
        ]
        raise InputError("\n".join(lines)) from None


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES:,} bytes. Is it the config?")
        return tomli.loads(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the config's path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _apply(values: dict[str, Any], override: str) -> str:
    """Sets one `table.key=VALUE` in `values`, and returns the key."""
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not re.fullmatch(r"trial|[\w-]+(\.[\w-]+)+", key):
        raise InputError(f"--set {plain(key, 80)}: write table.key=VALUE, as in loop.period_s=2.")
    try:
        value = tomli.loads(f"value = {text}")["value"]
    except (tomli.TOMLDecodeError, RecursionError):
        if text.startswith(("[", "{", '"', "'")):
            raise InputError(f"--set {key}: the value is not valid TOML.") from None
        value = text  # The shell has taken the quotes off a string.
    *tables, last = key.split(".")
    for name in tables:
        values = values.setdefault(name, {})
        if not isinstance(values, dict):
            raise InputError(f"--set {key}: {name} is a value, not a table.")
    values[last] = value
    return key

"""Changes of config: what differs from the last one in force, and putting a new one in force."""

import asyncio
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from coldloop.codes import Channel, EventKind
from coldloop.config.settings import Settings
from coldloop.errors import ColdloopError
from coldloop.explain import Units
from coldloop.service.book import OrderBook
from coldloop.service.loop import Loop
from coldloop.service.saved import CONFIG_FILE, SavedConfig, Store, read
from coldloop.signals import EventSink
from coldloop.text import plain, some

#: The tables that only a restart can change.
RESTART_TABLES = ("site", "plant", "workload", "journal", "explain", "web", "alarms", "trial")
SECRET = "(secret)"
_SECRET_KEY = re.compile(
    r"pass(w|$|phrase)|secret|token|key$|credential|auth|header|webhook|^alarms\.notify.*url$", re.I
)
_SECRET_VALUE = re.compile(r"://[^/\s]*@|://\S*\?")
_LONGEST_VALUE = 500
#: No difference of temperature in a config is this large, and no temperature this small.
_LEAST_KELVIN = 200.0

Change = dict[str, Any]


def snapshot(settings: Settings) -> SavedConfig:
    values = _without_secrets(settings.model_dump(mode="json", by_alias=True))
    return SavedConfig(values=dict(_flat(values)))


def last_config(state_dir: Path) -> dict[str, Any]:
    """Each key's value in the config that was last in force. Empty if that is not known."""
    config = read(state_dir, CONFIG_FILE, SavedConfig)
    return config.values if config else {}


def differences(old: SavedConfig, new: SavedConfig) -> list[Change]:
    return [
        {"key": key, "old": _told(old.values.get(key)), "new": _told(new.values.get(key))}
        for key in new.values | old.values
        if old.values.get(key) != new.values.get(key)
    ]


def describe(changes: list[Change], settings: Settings) -> str:
    units = Units(settings.web.unit)
    told = [
        f"{plain(each['key'], 100)} from {_shown(each['key'], each['old'], units)} "
        f"to {_shown(each['key'], each['new'], units)}"
        for each in changes
    ]
    return some(told, 8)


class Reloader:
    def __init__(
        self, loop: Loop, book: OrderBook, store: Store, reread: Callable[[], Settings] | None
    ) -> None:
        self._loop, self._book, self._store, self._reread = loop, book, store, reread

    def started(self, event: EventSink) -> None:
        """Records how this run's config differs from the last run's."""
        settings = self._loop.host.settings
        old, new = read(self._store.folder, CONFIG_FILE, SavedConfig), snapshot(settings)
        if old is not None and (changes := differences(old, new)):
            text = f"The config has changed since the last run: {describe(changes, settings)}."
            event(EventKind.CONFIG, text, {"changes": changes, "channel": Channel.DAEMON})
        self._store.put(CONFIG_FILE, new)

    async def reload(self) -> tuple[str, dict[str, Any]]:
        """All that can change live changes together, or nothing does."""
        host, old = self._loop.host, self._loop.host.settings
        if self._reread is None:
            raise ColdloopError("This run has no config to reload.")
        try:
            read = await asyncio.to_thread(self._reread)
            timing = old.loop.model_copy(update={"controller": read.loop.controller})
            kept = {name: getattr(old, name) for name in RESTART_TABLES} | {"loop": timing}
            fresh = read.model_copy(update=kept)
            if strangers := fresh.limits.cdu.keys() - set(old.site.cdus):
                raise ColdloopError(f"limits.cdu.{min(strangers)} needs a restart, for its CDU.")
            before, asked, after = await asyncio.to_thread(
                lambda: list(map(snapshot, (old, read, fresh)))
            )
            rules, host.settings = fresh.rules, fresh
            chosen = fresh.loop.controller != old.loop.controller
            if chosen or not host.in_charge.fits(fresh):
                await host.try_out(fresh.controller if chosen else host.in_charge.name)
        except ColdloopError as error:
            host.settings = old
            text = f"The config was not reloaded, and nothing changed. {error}"
            raise ColdloopError(text) from None
        self._loop.rules = rules
        host.refresh()
        self._store.put(CONFIG_FILE, after)
        if chosen:
            self._book.change(swapped=None, configured=fresh.loop.controller)
        made, waiting = differences(before, after), differences(after, asked)
        text = "The config is reloaded" + (f": {describe(made, fresh)}." if made else ".")
        if waiting:
            tables = dict.fromkeys(_table(each["key"]) for each in waiting)
            text += f" The changes to {some(tables, 9)} need a restart."
        return text, {"changes": made + [each | {"needs_restart": True} for each in waiting]}


def _table(key: str) -> str:
    return key if key.startswith("loop.") else key.partition(".")[0]


def _without_secrets(value: Any, key: str = "") -> Any:
    """A secret leaves too little of its hash to find it by, but enough to see that it changed."""
    if isinstance(value, dict):
        return {k: _without_secrets(v, f"{key}.{k}".lstrip(".")) for k, v in value.items()}
    if isinstance(value, list):
        return [_without_secrets(each, key) for each in value]
    if not isinstance(value, str) or key.endswith(("_env", "_file")) or key.startswith("site."):
        return value
    if _SECRET_KEY.search(re.sub(r"^controllers\.[^.]*", "", key)) or _SECRET_VALUE.search(value):
        return SECRET + hashlib.sha256(value.encode(errors="replace")).hexdigest()[:4]
    return value


def _flat(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _flat(each, f"{key}.{name}" if key else name)
    elif isinstance(value, list) and any(isinstance(each, dict) for each in value):
        for number, each in enumerate(value):
            yield from _flat(each, f"{key}.{number}")
    elif value not in (None, []):
        yield key, value


def _told(value: Any) -> Any:
    text = json.dumps(value, ensure_ascii=False)
    if SECRET in text:
        return SECRET
    return value if len(text) <= _LONGEST_VALUE else plain(text, _LONGEST_VALUE)


def _shown(key: str, value: Any, units: Units) -> str:
    numbers = value if isinstance(value, list) else [value]
    if key.endswith("_k") and all(type(each) in (int, float) for each in numbers):
        if min(numbers) > _LEAST_KELVIN:
            return units.show(numbers, "K")
        return "–".join(f"{'-' * (each < 0)}{units.difference(each, 'K')}" for each in numbers)
    if value is None or value == SECRET:
        return value or "nothing"
    return plain(json.dumps(value, ensure_ascii=False), 60)

"""Where events go: the log, and the journal. Alarms become events as they come and go."""

from typing import Any

import structlog

from coldloop.clock import Clock
from coldloop.control.record import TickRecord
from coldloop.journal.writer import Writer
from coldloop.text import plain

_WARNINGS = ("alarm", "fault", "locked_out", "_failed")
_LOGGED_FACTS = ("controller", "fault", "code", "action", "by")
#: An alarm whose text keeps changing is reported again no more often than this.
_REPEAT_S = 60.0


class Events:
    def __init__(self, clock: Clock, journal: Writer | None) -> None:
        self._clock, self._journal = clock, journal
        self._tick = journal.next_tick if journal else 0
        self._raised: dict[str, tuple[str, float]] = {}

    def __call__(self, kind: str, text: str, facts: dict[str, Any]) -> None:
        if self._journal is not None:
            self._journal.note(self._tick, self._clock.wall(self._clock.now()), kind, text, facts)
        if structlog.is_configured():
            log = structlog.get_logger()
            say = log.warning if kind.endswith(_WARNINGS) else log.info
            say(
                plain(text), kind=kind, **{key: facts[key] for key in _LOGGED_FACTS if key in facts}
            )

    def watch(self, record: TickRecord) -> None:
        self._tick = record.tick
        texts: dict[str, str] = {}
        for alarm in record.alarms:
            texts[alarm.code] = f"{texts.get(alarm.code, '')} {alarm.text}".lstrip()
        for code in sorted(self._raised.keys() - texts.keys()):
            self("cleared", f"Cleared: {self._raised.pop(code)[0]}", {"code": code})
        for code, text in texts.items():
            told = self._raised.get(code)
            if told is None or (text != told[0] and record.time_s - told[1] >= _REPEAT_S):
                self._raised[code] = text, record.time_s
                self("alarm", text, {"code": code})
        self._tick += 1

"""Tells people of alarms, through apprise. That blocks, so it runs in a process of its own."""

import asyncio
import os
import socket
from collections import deque
from datetime import datetime
from typing import Any

from coldloop.alarms import ALARMS, Priority
from coldloop.child import Child, Gone, Message, Parent
from coldloop.codes import EventKind
from coldloop.config.alarms import NotifySettings
from coldloop.config.settings import Settings
from coldloop.errors import ColdloopError, InputError
from coldloop.service.annunciator import AlarmRow
from coldloop.service.events import Bucket
from coldloop.signals import EventSink
from coldloop.text import some

BURST = 5
MOST_WAITING = 1000
_MOST_TOLD = 10
_SEND_S, _FIRST_RETRY_S, _LONGEST_RETRY_S, _CLOSE_S = 60.0, 1.0, 60.0, 5.0
_CLEARED = len(Priority)
_TONES = ("failure", "failure", "warning", "info", "success")


class Send(Message):
    target: NotifySettings
    title: str
    body: str
    tone: str


class Sent(Message):
    pass


def service_for(target: NotifySettings) -> Any:
    """The URL is read afresh, and never shown."""
    import apprise

    url = target.url or os.environ.get(target.url_env or "", "")
    if target.url_file is not None:
        try:
            url = target.url_file.read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise InputError(f"{target.url_file}: {error.strerror}. Check its path.") from None
    service = apprise.Apprise()
    if not service.add(url.strip()):
        place = target.url_file or target.url_env or "Its url"
        raise InputError(f"{place} holds no URL that apprise can use, such as json://host/path.")
    return service


class Target:
    """One `[[alarms.notify]]`. What cannot be sent yet waits, and goes out in one message."""

    def __init__(self, number: int, settings: Settings, event: EventSink) -> None:
        self._target, self._name = settings.alarms.notify[number], f"alarms.notify[{number}]"
        self._zone, self._event = settings.site.zone, event
        self._bucket = Bucket(BURST, 3600 / self._target.max_per_hour)
        self._waiting: deque[tuple[int, str, str]] = deque(maxlen=MOST_WAITING)
        self._task: asyncio.Task[None] | None = None

    def hear(self, rows: list[AlarmRow], text: str) -> None:
        first, meaning = rows[0], ALARMS[rows[0].code]
        if meaning.priority.rank > self._target.priority.rank:
            return
        when = datetime.fromtimestamp(first.cleared or first.raised, self._zone)
        ids = some(str(row.id) for row in rows)
        line = f"{when:%H:%M:%S %Z}, alarm{'s' * (len(rows) > 1)} {ids}: {text}"
        if first.cleared is None:
            self._waiting.append((meaning.priority.rank, f"{meaning.priority}: {first.code}", line))
        else:
            self._waiting.append((_CLEARED, f"cleared: {first.code}", line))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())

    async def close(self) -> None:
        if self._task is not None:
            await asyncio.wait([self._task], timeout=_CLOSE_S)
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _work(self) -> None:
        retry_s, batch = _FIRST_RETRY_S, list[tuple[int, str, str]]()
        while self._waiting or batch:
            await asyncio.sleep(self._bucket.wait_s())
            batch = sorted([*batch, *self._waiting], key=lambda each: each[0])[:MOST_WAITING]
            self._waiting.clear()
            problem = await self._send(batch)
            if not problem:
                self._bucket.take()
                retry_s, batch = _FIRST_RETRY_S, []
                continue
            if retry_s == _FIRST_RETRY_S:
                text = (
                    f"{self._name} could not be told of an alarm. {problem} Coldloop tries again."
                )
                self._event(EventKind.NOTIFY_FAILED, text, {})
            await asyncio.sleep(retry_s)
            retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    async def _send(self, batch: list[tuple[int, str, str]]) -> str:
        rank, headline, _ = batch[0]
        title = f"Coldloop on {socket.gethostname()}, {headline}"
        title += f", and {len(batch) - 1} more" if batch[1:] else ""
        lines = [line for *_, line in batch[:_MOST_TOLD]]
        lines += ["`coldloop alarms` has the rest."] if batch[_MOST_TOLD:] else []
        child = Child("coldloop.service.notify", Sent)
        try:
            await child.ask(Send(self._target, title, "\n".join(lines), _TONES[rank]), _SEND_S)
        except Gone as gone:
            return f"Its process {gone}."
        except ColdloopError as error:
            return str(error)
        finally:
            await child.close()
        return ""


def main() -> None:
    with Parent() as parent:
        request = parent.receive()
        service = service_for(request.target)
        if not service.notify(request.body, request.title, request.tone, body_format="text"):
            raise ColdloopError("The service refused it, or did not answer.")
        parent.send(Sent())


if __name__ == "__main__":
    main()

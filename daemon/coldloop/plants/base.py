"""What the loop asks of a plant, and what it lends to one."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

from coldloop.clock import Clock, VirtualClock
from coldloop.control.record import TickRecord
from coldloop.signals import EventSink, Reading


class Plant(Protocol):
    """It may also have `async handover() -> str` and `resume()`, for those two orders; and
    `async ordered()`, which is awaited after every order."""

    async def start(self) -> None:
        """Gets ready for the first read. Raises InputError where the config does not fit."""

    async def read(self, time_s: float) -> Reading:
        """The plant `time_s` into the run, within a bounded wait. May raise PlantError."""

    def send(self, record: TickRecord) -> None:
        """Takes a completed tick, without waiting. The next read is one period later, or more."""

    async def close(self) -> None:
        """Releases the plant, within a bounded wait. It is called even if `start` failed."""


@dataclass(frozen=True)
class Link:
    clock: Clock
    #: Carries out an operator's request, such as {"action": "swap", "controller": "ppo"}, given
    #: who sent it. It is journalled. Returns {"ok": bool, "message": str}, and never raises.
    request: Callable[[dict[str, Any], str], Awaitable[dict[str, Any]]]
    event: EventSink
    #: What `coldloop status --json` prints.
    status: Callable[[], dict[str, Any]]
    #: The plain-language account of a tick.
    explain: Callable[[TickRecord], str]
    #: All the orders that survive a restart, fit for JSON, for the other daemon of a pair. It is
    #: the same object until they change, and its "changed" grows with each order.
    orders: Callable[[], dict[str, Any]] = dict
    #: Makes such orders ours. It never raises.
    adopt: Callable[[dict[str, Any]], None] = lambda _: None

    @classmethod
    def without_loop(cls) -> Self:
        """For a plant that is only checked or trained on, in virtual time."""

        async def refuse(_request: dict[str, Any], _who: str) -> dict[str, Any]:
            return {"ok": False, "message": "No loop is running."}

        return cls(VirtualClock(), refuse, lambda *_: None, dict, lambda _: "")

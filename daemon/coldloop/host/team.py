"""A controller and its advisor, each in a worker of its own. The baseline needs neither."""

import asyncio
from dataclasses import replace

from coldloop import __version__
from coldloop.clock import Clock
from coldloop.config.settings import Settings
from coldloop.control.record import BASELINE, Offer, Rules
from coldloop.control.supervisor import Standing
from coldloop.host.seat import Seat
from coldloop.host.spec import spec_for
from coldloop.signals import Alarm, EventSink, Observation

_BASELINE_OFFER = Offer(controller=BASELINE, version=__version__)


class Team:
    def __init__(
        self,
        name: str,
        settings: Settings,
        clock: Clock,
        event: EventSink,
        standing: Standing | None = None,
        rules: Rules | None = None,
    ) -> None:
        """`rules` gives another site and period than the settings', as a replay needs."""
        self.name, self._rules = name, rules
        self._settings, self._clock, self._event = settings, clock, event
        #: The controller's, and then its advisor's once the controller has named one.
        self.seats = [] if name == BASELINE else [self._seat(name, standing or Standing())]

    @property
    def loaded(self) -> bool:
        return all(seat.hello for seat in self.seats)

    async def prepare(self, now_s: float, budget_s: float = 0.0) -> None:
        """Starts each worker that is due, and waits at most `budget_s` for each to load."""
        # The list grows as it is walked, once the controller has named its advisor.
        for seat in self.seats:
            await seat.prepare(now_s, budget_s)
            if len(self.seats) == 1 and seat.hello and seat.hello.advisor:
                self.seats.append(self._seat(seat.hello.advisor, Standing()))

    async def ask(self, observation: Observation, *, wait: bool = False) -> Offer:
        if not self.seats:
            return _BASELINE_OFFER
        await self.prepare(observation.time_s)
        for advisor in self.seats[1:]:
            advice = await advisor.ask(observation, wait=False)
            if advice.proposal is not None:
                observation = replace(
                    observation, advice=advice.proposal, advice_age_s=advice.age_s
                )
        return await self.seats[0].ask(observation, wait=wait)

    def trouble(self, *, loading_only: bool = False) -> str:
        """A sentence on the first fault that stands in the way of using it, or nothing."""
        for seat in self.seats:
            fault = seat.standing.fault
            # A controller does without advice, so its advisor need only load.
            counts = not loading_only and (seat is self.seats[0] or seat.hello is None)
            if fault and (counts or fault.kind == "load"):
                role = "" if seat is self.seats[0] else f", the advisor of {self.name},"
                return f"{seat.spec.name}{role} {fault.text}."
        return ""

    def alarms(self) -> list[Alarm]:
        return [
            Alarm("advisor", f"The advisor {seat.spec.name} {seat.standing.fault.text}.")
            for seat in self.seats[1:]
            if seat.standing.fault
        ]

    def fits(self, settings: Settings) -> bool:
        """Whether these settings would start the same workers."""
        for seat in self.seats:
            fresh = spec_for(seat.spec.name, settings)
            used = seat.hello.tables if seat.hello else fresh.tables
            tables = seat.spec.tables | {name: fresh.tables[name] for name in used}
            if replace(fresh, tables=tables) != seat.spec:
                return False
        return True

    def kill(self) -> None:
        for seat in self.seats:
            seat.kill()

    async def close(self) -> None:
        await asyncio.gather(*(seat.close() for seat in self.seats))

    def _seat(self, name: str, standing: Standing) -> Seat:
        spec = spec_for(name, self._settings)
        if self._rules is not None:
            spec = replace(spec, site=self._rules.site, loop_period_s=self._rules.period_s)
        return Seat(spec, self._settings.plugins, self._clock, self._event, standing)

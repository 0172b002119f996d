"""Who is in charge, who shadows, and how a candidate replaces either between two ticks."""

import asyncio
import math
from dataclasses import dataclass, field

from coldloop.clock import Clock
from coldloop.config.settings import Settings
from coldloop.control.record import Fault, Offer
from coldloop.control.supervisor import Standing
from coldloop.errors import ColdloopError, InputError
from coldloop.host.team import Team
from coldloop.signals import Alarm, EventSink, Observation

#: A candidate must hold a valid answer, with no fault, for so many ticks.
TRIAL_TICKS = 3
#: The first tick waits no longer than this for a controller to load. The baseline acts meanwhile.
FIRST_LOAD_S = 15.0


@dataclass
class _Trial:
    team: Team
    as_shadow: bool
    good_ticks: int = 0
    #: Why it failed, or nothing.
    outcome: asyncio.Future[str] = field(default_factory=asyncio.Future)


class Host:
    def __init__(
        self,
        settings: Settings,
        name: str,
        clock: Clock,
        event: EventSink,
        locked_out: bool = False,
    ) -> None:
        #: What the next candidate starts from.
        self.settings = settings
        self._clock, self._event = clock, event
        standing = Standing()
        if locked_out:
            fault = Fault("exited", "was locked out before the restart")
            standing = Standing(fault=fault, trusted_s=math.inf, locked_out=True)
        self.team = Team(name, settings, clock, event, standing)
        self.shadow: Team | None = None
        self._trial: _Trial | None = None

    async def start(self, *, must_load: bool) -> None:
        await self.team.prepare(0.0, FIRST_LOAD_S)
        if must_load and (trouble := self.team.trouble(loading_only=True)):
            raise InputError(trouble)

    async def ask(self, observation: Observation) -> tuple[Offer, list[Offer]]:
        """The offer of the controller in charge, and those of the ones that run beside it."""
        self._conclude_trial()
        offer = await self.team.ask(observation, wait=True)
        beside = [await self.shadow.ask(observation)] if self.shadow else []
        if trial := self._trial:
            beside.append(await trial.team.ask(observation))
            holding = beside[-1].standing in ("active", "abstained")
            if trial.team.loaded and (holding or beside[-1].latency_s is not None):
                trial.good_ticks += 1
        return offer, beside

    def alarms(self) -> list[Alarm]:
        return self.team.alarms()

    async def try_out(self, name: str, *, as_shadow: bool = False) -> None:
        """Returns once `name` is in charge, or is the shadow. A failure changes nothing."""
        if self._trial is not None:
            raise ColdloopError(f"{self._trial.team.name} is still on trial. Try again after it.")
        team = Team(name, self.settings, self._clock, self._event)
        self._trial = _Trial(team, as_shadow)
        if trouble := await asyncio.shield(self._trial.outcome):
            raise ColdloopError(f"{trouble} {self.team.name} is still in charge.")

    def stop_shadow(self) -> None:
        if self.shadow is not None:
            self.shadow.kill()
        self.shadow = None

    def unlock(self) -> None:
        for seat in [*self.team.seats, *(self.shadow.seats if self.shadow else ())]:
            seat.unlock()

    async def close(self) -> None:
        teams = [self.team, self.shadow]
        if trial := self._trial:
            trial.outcome.set_result("The daemon stopped before the trial was over.")
            teams.append(trial.team)
        self._trial = None
        await asyncio.gather(*(team.close() for team in teams if team is not None))

    def _conclude_trial(self) -> None:
        trial = self._trial
        if trial is None:
            return
        if trouble := trial.team.trouble():
            trial.team.kill()
        elif trial.good_ticks < TRIAL_TICKS:
            return
        elif trial.as_shadow:
            self.stop_shadow()
            self.shadow = trial.team
        else:
            self.team.kill()
            self.team = trial.team
            if self.shadow is not None and self.shadow.name == self.team.name:
                self.stop_shadow()
        self._trial = None
        trial.outcome.set_result(trouble)

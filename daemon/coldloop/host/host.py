"""Who is in charge, who challenges, and how a candidate replaces either between two ticks."""

import asyncio
from dataclasses import dataclass, field

from coldloop.alarms import Alarm
from coldloop.clock import Clock
from coldloop.codes import Health
from coldloop.config.settings import Settings
from coldloop.control import supervisor
from coldloop.control.record import Offer
from coldloop.errors import ColdloopError, InputError
from coldloop.host.hosted import HostedController
from coldloop.host.learned import Memory
from coldloop.signals import EventSink, Observation

#: A candidate must hold a valid answer, with no fault, for so many ticks.
PROVING_TICKS = 3
#: The first tick waits no longer than this for a controller to load. The baseline acts meanwhile.
FIRST_LOAD_S = 15.0
_STOPPED = "The daemon stopped before the candidate had answered."


@dataclass
class _Candidate:
    controller: HostedController
    as_challenger: bool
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
        memory: Memory,
        locked_out: bool = False,
    ) -> None:
        #: What the next candidate starts from.
        self.settings = settings
        self._clock, self._event, self._memory = clock, event, memory
        self.in_charge = self._hosted(name)
        for worker in self.in_charge.workers if locked_out else ():
            worker.health = supervisor.LOCKED_OUT_BEFORE
        self.challenger: HostedController | None = None
        self._candidate: _Candidate | None = None
        self._closed = False
        #: The latest offer of the one in charge.
        self.offer = Offer(controller=name, standing=Health.STARTING)
        #: In a trial on a plant that has no BMS, this acts in the BMS's blocks.
        stand_in = settings.trial and settings.plant.stand_in
        self._stand_in = self._hosted(stand_in) if stand_in else None

    async def start(self, *, must_load: bool) -> None:
        for controller in filter(None, (self.in_charge, self._stand_in)):
            await controller.prepare(0.0, FIRST_LOAD_S)
            trouble = controller.trouble(loading_only=True)
            if not trouble or (controller is self.in_charge and not must_load):
                continue
            if any(isinstance(worker.refusal, InputError) for worker in controller.workers):
                raise InputError(trouble)
            # A real plant is better off with the baseline, until the fault has passed.
            if not self.settings.plant.is_real:
                raise ColdloopError(trouble)

    async def ask(
        self, observation: Observation, bms_block: bool = False
    ) -> tuple[Offer, list[Offer]]:
        """The offer that is to act, and those of the controllers that run beside it."""
        self._conclude()
        self.offer = offer = await self.in_charge.ask(observation, wait=True)
        beside = [await self.challenger.ask(observation)] if self.challenger else []
        if candidate := self._candidate:
            beside.append(await candidate.controller.ask(observation))
            holding = beside[-1].standing in (Health.ACTIVE, Health.ABSTAINED)
            if candidate.controller.loaded and (holding or beside[-1].latency_s is not None):
                candidate.good_ticks += 1
        if bms_block and self._stand_in:
            return await self._stand_in.ask(observation, wait=True), [offer, *beside]
        return offer, beside

    def alarms(self) -> list[Alarm]:
        return self.in_charge.alarms()

    async def try_out(self, name: str, *, as_challenger: bool = False) -> None:
        """Returns once `name` is in charge, or challenges. A failure changes nothing.

        The caller sees to it that there is one candidate at a time.
        """
        await self._save()
        if self._closed:
            raise ColdloopError(_STOPPED)
        self._candidate = _Candidate(self._hosted(name), as_challenger)
        if trouble := await asyncio.shield(self._candidate.outcome):
            raise ColdloopError(f"{trouble} {self.in_charge.name} is still in charge.")

    async def stop_challenger(self) -> None:
        await self._save()
        self._replace_challenger(None)

    def refresh(self) -> None:
        """Starts afresh those beside the one in charge whose settings have changed."""
        if self.challenger and not self.challenger.fits(self.settings):
            self._replace_challenger(self._hosted(self.challenger.name))
        if self._stand_in and not self._stand_in.fits(self.settings):
            self._stand_in.kill()
            self._stand_in = self._hosted(self._stand_in.name)

    def unlock(self) -> None:
        for controller in filter(None, (self.in_charge, self.challenger, self._stand_in)):
            for worker in controller.workers:
                worker.health = supervisor.unlocked(worker.health)

    async def close(self) -> None:
        self._closed = True
        if self._memory.folder is not None:
            await self._save()
        controllers = [self.in_charge, self.challenger, self._stand_in]
        if candidate := self._candidate:
            candidate.outcome.set_result(_STOPPED)
            controllers.append(candidate.controller)
        self._candidate = None
        await asyncio.gather(*(each.close() for each in filter(None, controllers)))

    def _hosted(self, name: str) -> HostedController:
        return HostedController(name, self.settings, self._clock, self._event, memory=self._memory)

    async def _save(self) -> None:
        # The one in charge is last, in case both go by one name.
        for controller in filter(None, (self.challenger, self.in_charge)):
            await controller.save()

    def _replace_challenger(self, controller: HostedController | None) -> None:
        if self.challenger is not None:
            self.challenger.kill()
        self.challenger = controller

    def _conclude(self) -> None:
        candidate = self._candidate
        if candidate is None:
            return
        if trouble := candidate.controller.trouble():
            candidate.controller.kill()
        elif candidate.good_ticks < PROVING_TICKS:
            return
        elif candidate.as_challenger:
            self._replace_challenger(candidate.controller)
        else:
            self.in_charge.kill()
            self.in_charge = candidate.controller
            if self.challenger is not None and self.challenger.name == self.in_charge.name:
                self._replace_challenger(None)
        self._candidate = None
        candidate.outcome.set_result(trouble)

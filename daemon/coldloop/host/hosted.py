"""A controller and its advisor, each in a worker of its own. The baseline needs neither."""

import asyncio
from dataclasses import replace

from coldloop import __version__
from coldloop.alarms import Alarm, AlarmCode
from coldloop.clock import Clock
from coldloop.config.settings import Settings
from coldloop.control.record import BASELINE, Offer, Rules
from coldloop.host.learned import Memory
from coldloop.host.spec import spec_for
from coldloop.host.supervised import SupervisedWorker
from coldloop.signals import EventSink, Observation

_BASELINE_OFFER = Offer(controller=BASELINE, version=__version__)


class HostedController:
    def __init__(
        self,
        name: str,
        settings: Settings,
        clock: Clock,
        event: EventSink,
        *,
        memory: Memory | None = None,
        rules: Rules | None = None,
    ) -> None:
        """`rules` gives another site and period than the settings', as a replay needs."""
        self.name, self._rules, self._memory = name, rules, memory or Memory()
        self._settings, self._clock, self._event = settings, clock, event
        #: The controller's, and then its advisor's once the controller has named one.
        self.workers = [] if name == BASELINE else [self._worker(name)]

    @property
    def loaded(self) -> bool:
        return all(worker.hello for worker in self.workers)

    @property
    def locked_out(self) -> bool:
        return bool(self.workers) and self.workers[0].health.locked_out

    async def prepare(self, now_s: float, budget_s: float = 0.0) -> None:
        """Starts each worker that is due, and waits at most `budget_s` for each to load."""
        # The list grows as it is walked, once the controller has named its advisor.
        for worker in self.workers:
            await worker.prepare(now_s, budget_s)
            if len(self.workers) == 1 and worker.hello and worker.hello.advisor:
                self.workers.append(self._worker(worker.hello.advisor))

    async def ask(self, observation: Observation, *, wait: bool = False) -> Offer:
        if not self.workers:
            return _BASELINE_OFFER
        await self.prepare(observation.time_s)
        for advisor in self.workers[1:]:
            advice = await advisor.ask(observation, wait=False)
            if advice.proposal is not None:
                observation = replace(
                    observation, advice=advice.proposal, advice_age_s=advice.age_s
                )
        return await self.workers[0].ask(observation, wait=wait)

    def trouble(self, *, loading_only: bool = False) -> str:
        """A sentence on the first fault that stands in the way of using it, or nothing."""
        for worker in self.workers:
            fault, first = worker.health.fault, worker is self.workers[0]
            # A controller does without advice, so its advisor need only load.
            counts = not loading_only and (first or worker.hello is None)
            if fault and (counts or worker.refusal):
                role = "" if first else f", the advisor of {self.name},"
                return f"{worker.spec.name}{role} {fault.text}."
        return ""

    def alarms(self) -> list[Alarm]:
        return [
            Alarm(AlarmCode.ADVISOR, f"The advisor {worker.spec.name} {worker.health.fault.text}.")
            for worker in self.workers[1:]
            if worker.health.fault
        ]

    def fits(self, settings: Settings) -> bool:
        """Whether these settings would start the same workers."""
        for worker in self.workers:
            fresh = spec_for(worker.spec.name, settings)
            used = worker.hello.tables if worker.hello else fresh.tables
            tables = worker.spec.tables | {name: fresh.tables[name] for name in used}
            if replace(fresh, tables=tables) != worker.spec:
                return False
        return True

    async def save(self) -> None:
        await asyncio.gather(*(worker.save() for worker in self.workers))

    def kill(self) -> None:
        for worker in self.workers:
            worker.kill()

    async def close(self) -> None:
        await asyncio.gather(*(worker.close() for worker in self.workers))

    def _worker(self, name: str) -> SupervisedWorker:
        spec = spec_for(name, self._settings)
        if self._rules is not None:
            spec = replace(spec, site=self._rules.site, loop_period_s=self._rules.period_s)
        plugins = self._settings.plugins
        return SupervisedWorker(spec, plugins, self._clock, self._event, self._memory)

"""The daemon's side of one worker: starts it, asks it, times it, and restarts it."""

import asyncio
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from coldloop.child import Child, Gone
from coldloop.clock import Clock
from coldloop.codes import EventKind, FaultKind
from coldloop.config.host import PluginSettings
from coldloop.control import supervisor
from coldloop.control.proposals import Invalid, validate
from coldloop.control.record import Fault, Offer
from coldloop.errors import ColdloopError, InputError
from coldloop.host.learned import Memory
from coldloop.host.messages import (
    Answer,
    Faulted,
    Hello,
    Learned,
    Load,
    Reply,
    Save,
    pack_observation,
)
from coldloop.host.spec import Spec
from coldloop.signals import EventSink, Observation, Proposal
from coldloop.text import plain

#: The most of its period that a tick spends waiting for an answer. A slower one counts later.
WAIT_SHARE = 0.25
_LEAST_HANG_S = 2.0
_OUTPUT_EVERY_S = 60.0
_SAVE_S = 5.0


def start_worker(spec: Spec, heard: Callable[[Any], bool] = lambda _: False) -> Child:
    env = {name: value for name, value in os.environ.items() if name not in spec.secrets}
    return Child("coldloop.host.worker", Reply, cwd=spec.base, env=env, heard=heard)


@dataclass
class _Request:
    asked_s: float
    sent_s: float
    reply: Reply | None = None
    latency_s: float = math.inf
    late: bool = False


class SupervisedWorker:
    def __init__(
        self,
        spec: Spec,
        plugins: PluginSettings,
        clock: Clock,
        event: EventSink,
        memory: Memory,
    ) -> None:
        self.spec = spec
        self.health = supervisor.HealthState()
        self.hello: Hello | None = None
        #: Why it would not load, until it has.
        self.refusal: ColdloopError | None = None
        self._plugins, self._clock, self._event, self._memory = plugins, clock, event, memory
        self._idle = Offer(controller=spec.name)
        self._wait_s = WAIT_SHARE * spec.loop_period_s
        self._child: Child | None = None
        self._ready = False
        self._started_s = 0.0
        self._request: _Request | None = None
        self._next_ask_s = self._next_output_s = -math.inf
        self._quick = True
        self._next_save_s, self._save_problem = math.inf, ""
        self._learned: asyncio.Future[Learned] | None = None
        self._saving: asyncio.Task[None] | None = None

    async def prepare(self, now_s: float, budget_s: float = 0.0) -> bool:
        """Starts the worker if that is due. Returns whether it is ready to be asked."""
        if self._ready or self.health.locked_out or now_s < self.health.restart_s:
            return self._ready
        if self._child is None:
            self._child, self._started_s = start_worker(self.spec, self._heard), time.monotonic()
            # What it restores may be why it fails, so the last try before a lock-out goes without.
            afresh = len(self.health.failures_s) >= max(self._plugins.max_trips - 1, 1)
            learned = None if afresh else self._memory.recall(self.spec.name)
            self._child.send(Load(self.spec, learned=learned))
        deadline_s = self._started_s + self._plugins.start_timeout_s
        try:
            wait_s = self._clock.patience(budget_s, deadline_s - time.monotonic())
            reply = await self._child.receive(wait_s)
        except Gone as gone:
            self._fail(gone.kind, f"{gone} while it was loading", now_s)
        except ColdloopError as error:
            self.refusal, wrong = error, isinstance(error, InputError)
            kind = FaultKind.LOAD if wrong else FaultKind.UNAVAILABLE
            self._fail(kind, f"cannot be used: {error}", now_s)
            if not wrong:
                self._end_child()
                self.health = supervisor.postponed(self.health, now_s)
        else:
            if isinstance(reply, Hello):
                self._greet(reply, now_s)
            elif time.monotonic() >= deadline_s:
                self._fail(FaultKind.HUNG, "did not load within plugins.start_timeout_s", now_s)
        return self._ready

    async def ask(self, observation: Observation, *, wait: bool) -> Offer:
        """Asks if that is due, and returns what the controller offers. Any wait is bounded."""
        now_s, latency_s = observation.time_s, None
        if await self.prepare(now_s):
            try:
                latency_s = await self._converse(observation, wait)
            except Gone as gone:
                self._fail(gone.kind, str(gone), now_s)
            except ColdloopError as error:
                self._fail(FaultKind.EXITED, f"ended: {error}", now_s)
        max_age_s = self.hello.max_age_s if self.hello else 0.0
        return supervisor.offer(self.health, self._idle, now_s, max_age_s, latency_s)

    async def save(self) -> None:
        """Keeps what it has learned, within a bounded wait. One that is at fault is not asked."""
        if self.hello and self.hello.saves and self._ready:
            self._begin_saving()
        if self._saving is not None:
            await asyncio.wait([self._saving], timeout=_SAVE_S)

    def kill(self) -> None:
        if self._child is not None:
            self._child.kill()
        if self._learned is not None:
            self._learned.cancel()

    async def close(self) -> None:
        self.kill()
        if self._child is not None:
            await self._child.close()

    async def _converse(self, observation: Observation, wait: bool) -> float | None:
        assert self._child is not None
        assert self.hello is not None
        now_s = observation.time_s
        latency_s = await self._collect(now_s, 0.0)
        if self._ready and self._request is None and now_s + 1e-6 >= self._next_ask_s:
            self._next_ask_s = now_s + self.hello.period_s
            self._request = _Request(now_s, time.monotonic())
            self._child.send(pack_observation(observation))
            # A controller that was slow last time is not waited for.
            budget_s = self._wait_s if wait and self._quick else 0.0
            fresh_s = await self._collect(now_s, budget_s)
            latency_s = latency_s if fresh_s is None else fresh_s
        if self._ready and time.monotonic() >= self._next_output_s:
            self._report_output(self._child)
        return latency_s

    async def _collect(self, now_s: float, budget_s: float) -> float | None:
        """Takes the answer to the request in flight, if it is due. Returns how long it took."""
        assert self._child is not None
        assert self.hello is not None
        request, deadline_s = self._request, self.hello.deadline_s
        if request is None:
            await self._child.receive(0.0)  # Notices a worker that died while idle.
            return None
        if request.reply is None:
            hang_s = max(2 * deadline_s, _LEAST_HANG_S)
            left_s = request.sent_s + hang_s - time.monotonic()
            request.reply = await self._child.receive(self._clock.patience(budget_s, left_s))
            if request.reply is not None:
                request.latency_s = self._child.arrived_s - request.sent_s
            elif time.monotonic() >= request.sent_s + hang_s:
                self._fail(FaultKind.HUNG, f"hung: it gave no answer in {hang_s:g} s", now_s)
                return None
        took_s = math.inf if request.reply is None else self._clock.latency(request.latency_s)
        self._quick = took_s <= self._wait_s
        arrived = took_s <= now_s - request.asked_s + self._wait_s
        if not request.late and (took_s if arrived else now_s - request.asked_s) > deadline_s:
            request.late = True
            self._fail(FaultKind.LATE, f"was late: its deadline is {deadline_s:g} s", now_s)
        if not arrived or not self._ready:
            return None
        self._request = None
        if not request.late:
            self._accept(request, now_s)
        return request.latency_s

    def _accept(self, request: _Request, now_s: float) -> None:
        reply = request.reply
        if isinstance(reply, Faulted):
            self._fail(reply.kind, reply.text, now_s)
            return
        try:
            if not isinstance(reply, Answer):
                raise Invalid
            # The worker has checked it, but the worker is the plugin's own process.
            given = reply.proposal and Proposal(**msgspec.structs.asdict(reply.proposal))
            proposal = validate(given, self.spec.site)
        except Invalid:
            self._fail(FaultKind.INVALID, "sent an answer that could not be read", now_s)
            return
        before, answer = self.health, replace(self._idle, proposal=proposal, doubts=reply.doubts)
        self.health = supervisor.answered(before, answer, request.asked_s, self._plugins)
        if before.fault is not None and self.health.fault is None:
            self._tell(EventKind.RECOVERED, "answers well again", {})
        if now_s >= self._next_save_s:
            # Just after an answer, the worker has the most time to spare.
            self._next_save_s = now_s + self._plugins.save_every_s
            self._begin_saving()

    def _greet(self, hello: Hello, now_s: float) -> None:
        self.hello, self._ready, self.refusal = hello, True, None
        self._idle = replace(self._idle, version=hello.version, digest=hello.digest)
        self._next_save_s = now_s + self._plugins.save_every_s if hello.saves else math.inf
        if hello.restored:
            self._tell(EventKind.LEARNED, "has back what it had learned", {"restored": True})
        elif hello.not_restored:
            text = f"starts afresh: its saved state {plain(hello.not_restored).rstrip('.')}"
            self._tell(EventKind.LEARNED, text, {"restored": False})

    def _begin_saving(self) -> None:
        if self._child and not self.health.fault and (not self._saving or self._saving.done()):
            self._learned = asyncio.Future()
            self._child.send(Save())
            self._saving = asyncio.create_task(self._keep(self._learned))

    def _heard(self, message: object) -> bool:
        if isinstance(message, Learned) and self._learned and not self._learned.done():
            self._learned.set_result(message)
        return isinstance(message, Learned)

    async def _keep(self, coming: asyncio.Future[Learned]) -> None:
        learned = await coming
        problem = learned.problem
        if not problem:
            try:
                await self._memory.keep(self.spec.name, learned.data)
            except OSError as error:
                problem = str(error.strerror)
        if problem and problem != self._save_problem:
            self._tell(EventKind.LEARNED, f"could not save what it has learned: {problem}", {})
        self._save_problem = problem

    def _fail(self, kind: FaultKind, text: str, now_s: float) -> None:
        before, fault = self.health, Fault(kind, plain(text).rstrip("."))
        self.health = after = supervisor.faulted(before, fault, now_s, self._plugins)
        facts: dict[str, Any] = {"fault": kind}
        if after.failures_s is not before.failures_s:
            facts["output"] = self._end_child()
            facts["restart_in_s"] = None if after.locked_out else after.restart_s - now_s
        if kind is not FaultKind.UNAVAILABLE or before.fault is None:
            self._tell(EventKind.FAULT, fault.text, facts)
        if after.locked_out:
            text = f"is locked out after {len(after.failures_s)} failures"
            self._tell(EventKind.LOCKED_OUT, text, {})

    def _end_child(self) -> str:
        """Returns the last that it printed."""
        self.kill()
        child, self._child, self._ready, self._request = self._child, None, False, None
        self._next_ask_s, self._quick = -math.inf, True
        return child.take_output() if child else ""

    def _report_output(self, child: Child) -> None:
        if output := child.take_output():
            self._next_output_s = time.monotonic() + _OUTPUT_EVERY_S
            self._tell(EventKind.OUTPUT, f"printed: {output[-300:]}", {})

    def _tell(self, kind: EventKind, text: str, facts: dict[str, Any]) -> None:
        self._event(kind, f"{self.spec.name} {text}.", {"controller": self.spec.name, **facts})

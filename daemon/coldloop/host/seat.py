"""The daemon's side of one worker: starts it, asks it, times it, and restarts it."""

import math
import os
import time
from dataclasses import dataclass, replace
from typing import Any

from coldloop.child import Child, Gone
from coldloop.clock import Clock
from coldloop.config.settings import PluginSettings
from coldloop.control import supervisor
from coldloop.control.proposals import Invalid, validate
from coldloop.control.record import Fault, Offer
from coldloop.control.supervisor import Standing
from coldloop.host.messages import pack_observation
from coldloop.host.spec import Hello, Spec
from coldloop.signals import EventSink, Observation, Proposal
from coldloop.text import plain

#: The most of its period that a tick spends waiting for an answer. A slower one counts later.
WAIT_SHARE = 0.25
_LEAST_HANG_S = 2.0
_OUTPUT_EVERY_S = 60.0


def start_worker(job: str, spec: Spec) -> Child:
    env = {name: value for name, value in os.environ.items() if name not in spec.secrets}
    child = Child("coldloop.host.worker", cwd=spec.base, env=env)
    child.send((job, spec))
    return child


@dataclass
class _Request:
    asked_s: float
    sent_s: float
    reply: dict[str, Any] | None = None
    latency_s: float = math.inf
    late: bool = False


class Seat:
    def __init__(
        self,
        spec: Spec,
        plugins: PluginSettings,
        clock: Clock,
        event: EventSink,
        standing: Standing,
    ) -> None:
        self.spec = spec
        self.standing = standing
        self.hello: Hello | None = None
        self._plugins, self._clock, self._event = plugins, clock, event
        self._idle = Offer(controller=spec.name)
        self._wait_s = WAIT_SHARE * spec.loop_period_s
        self._child: Child | None = None
        self._ready = False
        self._started_s = 0.0
        self._request: _Request | None = None
        self._next_ask_s = self._next_output_s = -math.inf
        self._quick = True

    async def prepare(self, now_s: float, budget_s: float = 0.0) -> bool:
        """Starts the worker if that is due. Returns whether it is ready to be asked."""
        if self._ready or self.standing.locked_out or now_s < self.standing.restart_s:
            return self._ready
        try:
            if self._child is None:
                self._child, self._started_s = start_worker("serve", self.spec), time.monotonic()
            left_s = self._started_s + self._plugins.start_timeout_s - time.monotonic()
            reply = await self._child.receive(self._clock.patience(budget_s, left_s))
        except Gone as gone:
            self._fail(Fault(gone.kind, f"{gone} while it was loading"), now_s)
            return False
        except OSError as error:
            self._fail(Fault("exited", f"could not be started: {error}"), now_s)
            return False
        if reply is None:
            if time.monotonic() >= self._started_s + self._plugins.start_timeout_s:
                self._fail(Fault("hung", "did not load within plugins.start_timeout_s"), now_s)
        elif "hello" in reply:
            self.hello, self._ready = Hello(**reply["hello"]), True
            self._idle = replace(self._idle, version=self.hello.version, digest=self.hello.digest)
        else:
            self._fail(Fault("load", f"cannot be used: {reply['refused']}"), now_s)
        return self._ready

    async def ask(self, observation: Observation, *, wait: bool) -> Offer:
        """Asks if that is due, and says where the controller stands. Any wait is bounded."""
        now_s, latency_s = observation.time_s, None
        if await self.prepare(now_s):
            try:
                latency_s = await self._converse(observation, wait)
            except Gone as gone:
                self._fail(Fault(gone.kind, str(gone)), now_s)
        max_age_s = self.hello.max_age_s if self.hello else 0.0
        return supervisor.offer(self.standing, self._idle, now_s, max_age_s, latency_s)

    def unlock(self) -> None:
        if self.standing.locked_out:
            self.standing = replace(
                self.standing, locked_out=False, trips_s=(), restart_s=-math.inf
            )

    def kill(self) -> None:
        if self._child is not None:
            self._child.kill()

    async def close(self) -> None:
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
                self._fail(Fault("hung", f"hung: it gave no answer in {hang_s:g} s"), now_s)
                return None
        took_s = math.inf if request.reply is None else self._clock.latency(request.latency_s)
        self._quick = took_s <= self._wait_s
        arrived = took_s <= now_s - request.asked_s + self._wait_s
        if not request.late and (took_s if arrived else now_s - request.asked_s) > deadline_s:
            request.late = True
            self._fail(Fault("late", f"was late: its deadline is {deadline_s:g} s"), now_s)
        if not arrived or not self._ready:
            return None
        self._request = None
        if not request.late:
            self._accept(request, now_s)
        return request.latency_s

    def _accept(self, request: _Request, now_s: float) -> None:
        reply = request.reply
        try:
            assert reply is not None
            if "fault" in reply:
                self._fail(Fault(*map(str, reply["fault"])), now_s)
                return
            # The worker has checked it, but the worker is the plugin's own process.
            fields = reply["proposal"]
            proposal = validate(fields and Proposal(**fields), self.spec.site)
            answer = replace(self._idle, proposal=proposal, doubts=tuple(map(str, reply["doubts"])))
        except (Invalid, TypeError, KeyError):
            self._fail(Fault("invalid", "sent an answer that could not be read"), now_s)
            return
        before = self.standing
        self.standing = supervisor.answered(before, answer, request.asked_s, self._plugins)
        if before.fault is not None and self.standing.fault is None:
            self._tell("recovered", "answers well again", {})

    def _fail(self, fault: Fault, now_s: float) -> None:
        before = self.standing
        fault = Fault(plain(fault.kind, 20), plain(fault.text).rstrip("."))
        self.standing = after = supervisor.faulted(before, fault, now_s, self._plugins)
        facts: dict[str, Any] = {"fault": fault.kind}
        if after.trips_s is not before.trips_s:
            if self._child is not None:
                self._child.kill()
                facts["output"] = self._child.take_output()
            self._child, self._ready, self._request = None, False, None
            self._next_ask_s, self._quick = -math.inf, True
            facts["restart_in_s"] = None if after.locked_out else after.restart_s - now_s
        if fault.kind != "unavailable" or before.fault is None:
            self._tell("fault", fault.text, facts)
        if after.locked_out:
            self._tell("locked_out", f"is locked out after {len(after.trips_s)} trips", {})

    def _report_output(self, child: Child) -> None:
        if output := child.take_output():
            self._next_output_s = time.monotonic() + _OUTPUT_EVERY_S
            self._tell("output", f"printed: {output[-300:]}", {})

    def _tell(self, kind: str, text: str, facts: dict[str, Any]) -> None:
        self._event(kind, f"{self.spec.name} {text}.", {"controller": self.spec.name, **facts})

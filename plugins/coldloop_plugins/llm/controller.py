"""Asks about every group of CDUs, and makes one proposal of the answers."""

import asyncio
import math
import time
from collections import deque
from dataclasses import dataclass
from itertools import islice
from statistics import median_low
from typing import Any

import numpy as np

import coldloop
from coldloop import MAX_REASONS, Mode
from coldloop.chat import Client, LlmSettings, Message
from coldloop_plugins.llm import direction, examples, lesson
from coldloop_plugins.llm.asking import Answer, Exchange, ask
from coldloop_plugins.llm.compact import Compact
from coldloop_plugins.llm.fine import Fine
from coldloop_plugins.llm.form import Form
from coldloop_plugins.llm.options import LlmOptions
from coldloop_plugins.llm.probe import probe, sample
from coldloop_plugins.llm.prompt import Prompt
from coldloop_plugins.llm.reasoned import Reasoned
from coldloop_plugins.llm.terms import Action, Frame, View, branches, groups, scales_w, views

FORMS: dict[str, type[Form]] = {"reasoned": Reasoned, "compact": Compact, "fine": Fine}

#: The share of the host's deadline that goes to requests. The rest is for putting them together.
_ASKING = 0.9
#: The most that one proposal carries to the journal. Failed ones go first.
_MAX_EXCHANGES = 64


@dataclass(frozen=True)
class _Held:
    action: Action
    time_s: float


class Llm:
    """A language model on an OpenAI-compatible server, asked about a group of CDUs at a time."""

    tables = ("llm", "limits", "objective")
    period_s = 15.0
    #: The host sets it: the config's, or else the longer of two deadlines and five periods.
    max_age_s: float | None = None

    def __init__(self, site: coldloop.Site, options: dict[str, Any]) -> None:
        own = {key: value for key, value in options.items() if key not in self.tables}
        self._site = site
        self._options = chosen = coldloop.parse_table(LlmOptions, own, "controllers.llm")
        server = options.get("llm", {}) | chosen.model_dump(
            include={"model", "base_url"}, exclude_none=True
        )
        settings = coldloop.parse_table(LlmSettings, server, "controllers.llm")
        limits = coldloop.parse_table(coldloop.Limits, options.get("limits", {}), "limits")
        objective = coldloop.parse_table(
            coldloop.Objective, options.get("objective", {}), "objective"
        )
        shown = chosen.examples_file or examples.SHIPPED[objective.kind]
        self.files = (shown, *filter(None, [chosen.prompt_file]))
        self._examples = examples.load(shown, site.actuators)
        self._prompt = Prompt(chosen.prompt_file)
        self._groups = groups(site, chosen.group_size)
        self._most_w = scales_w(site, chosen)
        self._configured = form, _ = self._prompting(limits, objective)
        form.ask(sample(site, form.frame, self._groups[0]))  # A wrong template fails here.
        if chosen.model_file:
            served = lesson.of(chosen.form, form.frame, self._prompt.digest)
            lesson.check(chosen.model_file, served, chosen.tuned)
        self._client = Client(settings)
        self.deadline_s = settings.timeout_s / _ASKING
        self._held: dict[int, _Held] = {}
        #: When the oldest action in the last proposal expires, if that is before the proposal does.
        self._expires_s = math.inf
        self._asked_s = [-math.inf] * len(self._groups)
        # A decision that fails makes no proposal, so the next one reports its requests.
        self._failed: deque[Exchange] = deque(maxlen=_MAX_EXCHANGES)
        self._requests = 0

    def decide(self, observation: coldloop.Observation) -> coldloop.Proposal | None:
        began = time.monotonic()
        form, prefix = self._prompting(observation.limits, observation.objective)
        shown = views(self._site, observation, self._groups, self._most_w)
        live = [i for i, view in enumerate(shown) if form.sees(view) and _in_service(view)]
        until = began + _ASKING * min(self.deadline_s, self._expires_s - observation.time_s)
        answers = asyncio.run(self._ask_all(form, prefix, shown, live, until))
        for index, answer in enumerate(answers):
            if answer.exchanges:
                self._asked_s[index] = observation.time_s
            if answer.action is not None:
                self._held[index] = _Held(answer.action, observation.time_s)
        exchanges = [exchange for answer in answers for exchange in answer.exchanges]
        valid = [exchange for exchange in exchanges if not exchange["problem"]]
        self._failed.extend(exchange for exchange in exchanges if exchange["problem"])
        self._requests += len(exchanges)
        if not valid and self._expires_s == math.inf and live:
            # The last proposal is as old as its actions, so the host drops it at the right time.
            raise coldloop.Unavailable(_why_not(exchanges))
        took_s = time.monotonic() - began
        held = self._lasting(observation.time_s, took_s)
        if not held:
            return None
        details = {
            "model": self._client.settings.model,
            "llm_latency_s": took_s,
            "requests": self._requests,
            "valid_replies": len(valid),
            "prefix": prefix,
            "exchanges": [*self._failed, *valid][:_MAX_EXCHANGES],
        }
        self._failed.clear()
        self._requests = 0
        return self._propose(form.frame, observation, shown, held, details)

    def check(self) -> list[str]:
        lines = asyncio.run(probe(self._client, *self._configured, self._site, self._groups[0]))
        if self._options.model_file:
            lines.append(f"Nothing in {self._options.model_file} differs from this config.")
        elif self._options.tuned:
            lines.append(
                "Note: set model_file, to have what it learned checked against the config."
            )
        return lines

    def _lasting(self, now_s: float, took_s: float) -> dict[int, _Held]:
        """The new actions, and those that will outlast another decision as slow as this one.

        The host would keep an old one for as long as the proposal that carries it. So the next
        decision is made to end, and to give a proposal or None, before the oldest expires.
        """
        max_age_s = self.max_age_s or 0.0
        oldest_s = min(now_s + max(self.period_s, took_s) + took_s / _ASKING - max_age_s, now_s)
        held = {index: each for index, each in self._held.items() if each.time_s >= oldest_s}
        times_s = (each.time_s for each in held.values() if each.time_s < now_s)
        self._expires_s = min(times_s, default=math.inf) + max_age_s
        return held

    def _prompting(
        self, limits: coldloop.Limits, objective: coldloop.Objective
    ) -> tuple[Form, list[Message]]:
        options = self._options
        form = FORMS[options.form](Frame.of(self._site, limits, objective, options), self._prompt)
        return form, form.prefix(options.tuned, self._examples.fitted(form.frame, options.examples))

    async def _ask_all(
        self, form: Form, prefix: list[Message], views: list[View], live: list[int], until: float
    ) -> list[Answer]:
        answers = [Answer() for _ in views]
        # Where time is too short for every group, those that were passed over go first next time.
        waiting = deque(sorted(live, key=self._asked_s.__getitem__))

        async def work() -> None:
            while waiting:
                index = waiting.popleft()
                answers[index] = await ask(
                    self._client, form, prefix, views[index], self._options.retries, until
                )

        await asyncio.gather(*(work() for _ in range(self._options.concurrency)))
        return answers

    def _propose(
        self,
        frame: Frame,
        observation: coldloop.Observation,
        views: list[View],
        held: dict[int, _Held],
        details: dict[str, Any],
    ) -> coldloop.Proposal:
        site, checking = self._site, self._options.direction_checks
        baseline = observation.baseline
        supply_k, dp_kpa = baseline.supply_k.copy(), baseline.dp_kpa.copy()
        valves, goals_k = baseline.valves.copy(), np.full(site.n_cdus, frame.target_k)
        abstain = np.ones(site.n_cdus, dtype=bool)
        corrections: list[direction.Correction] = []
        for index, each in held.items():
            action = each.action
            if checking:
                action = direction.checked_supplies(frame, views[index], action, corrections)
            for cdu, setting in zip(self._groups[index], action.cdus, strict=True):
                abstain[cdu] = bool(observation.modes) and observation.modes[cdu] != Mode.CONTROL
                goals_k[cdu] = setting.goal_k
                if setting.supply_k is not None:
                    supply_k[cdu] = setting.supply_k
                if setting.dp_kpa is not None:
                    dp_kpa[cdu] = setting.dp_kpa
                if setting.valves is not None:
                    valves[branches(site, cdu)] = setting.valves

        tower_k = None
        votes = [e.action.approach_k for e in held.values() if e.action.approach_k is not None]
        if votes and math.isfinite(datum_k := frame.datum_k(observation.wet_bulb_k)):
            approach_k, now_k = median_low(votes), float(observation.command.tower_k) - datum_k
            if checking:
                approach_k = direction.checked_approach(
                    frame, views, approach_k, now_k, corrections
                )
            tower_k = datum_k + approach_k

        fresh = [index for index, each in held.items() if each.time_s == observation.time_s]
        furthest = max(
            fresh,
            key=lambda i: max(examples.off_target_k(frame, cdu) for cdu in views[i].cdus),
            default=None,
        )
        reasons = (direction.reason(site, frame, each) for each in corrections)
        return coldloop.Proposal(
            supply_k=supply_k if "supply" in site.actuators else None,
            dp_kpa=dp_kpa if "dp" in site.actuators else None,
            valves=valves if "valve" in site.actuators else None,
            tower_k=tower_k,
            abstain=abstain,
            keeps_reserve=self._options.keeps_reserve,
            rationale="" if furthest is None else held[furthest].action.reasoning,
            reasons=list(islice(filter(None, reasons), MAX_REASONS)),
            details={"goals_k": goals_k, "corrections": corrections, **details},
        )


def _in_service(view: View) -> bool:
    return any(cdu.mode is not Mode.OUT for cdu in view.cdus)


def _why_not(exchanges: list[Exchange]) -> str:
    """Never in the model's words, which belong in the journal alone."""
    if not exchanges:
        return "deadline_s left no time to ask the model."
    if exchanges[-1]["reply"] is None:
        return exchanges[-1]["problem"]
    return "The model gave no reply that fits the schema. `coldloop check` tells more."

"""Asks about every group of CDUs, and makes one proposal of the answers."""

import asyncio
import math
import time
from collections import deque
from dataclasses import dataclass
from statistics import median_low
from typing import Any

import numpy as np

import coldloop
from coldloop.chat import Client, LlmSettings, Message
from coldloop_plugins.llm import examples
from coldloop_plugins.llm.asking import Answer, Exchange, ask
from coldloop_plugins.llm.compact import Compact
from coldloop_plugins.llm.direction import Correction, checked_approach, checked_supplies
from coldloop_plugins.llm.form import Form
from coldloop_plugins.llm.options import LlmOptions
from coldloop_plugins.llm.probe import probe
from coldloop_plugins.llm.reasoned import Reasoned
from coldloop_plugins.llm.terms import Action, Frame, View, branches, groups, view

FORMS: dict[str, type[Form]] = {"reasoned": Reasoned, "compact": Compact}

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

    tables = ("llm",)
    period_s = 15.0
    #: The host sets it: the config's, or else the longer of two deadlines and five periods.
    max_age_s: float | None = None

    def __init__(self, site: coldloop.Site, options: dict[str, Any]) -> None:
        own = {key: value for key, value in options.items() if key != "llm"}
        self._site = site
        self._options = chosen = coldloop.parse_table(LlmOptions, own, "controllers.llm")
        server = options.get("llm", {}) | chosen.model_dump(
            include={"model", "base_url"}, exclude_none=True
        )
        settings = coldloop.parse_table(LlmSettings, server, "controllers.llm")
        self.files = (chosen.examples_file or examples.SHIPPED,)
        self._examples = examples.load(self.files[0], site.actuators)
        self._client = Client(settings)
        self.deadline_s = settings.timeout_s / _ASKING
        self._groups = groups(site, chosen.group_size)
        self._held: dict[int, _Held] = {}
        self._asked_s = [-math.inf] * len(self._groups)
        # A decision that fails makes no proposal, so the next one reports its requests.
        self._failed: deque[Exchange] = deque(maxlen=_MAX_EXCHANGES)
        self._requests = 0

    def decide(self, observation: coldloop.Observation) -> coldloop.Proposal:
        began = time.monotonic()
        form, prefix = self._prompting(observation.limits, observation.objective)
        views = [view(self._site, observation, group) for group in self._groups]
        until = began + _ASKING * self.deadline_s
        answers = asyncio.run(self._ask_all(form, prefix, views, until))
        for index, answer in enumerate(answers):
            if answer.exchanges:
                self._asked_s[index] = observation.time_s
            if answer.action is not None:
                self._held[index] = _Held(answer.action, observation.time_s)
        exchanges = [exchange for answer in answers for exchange in answer.exchanges]
        valid = [exchange for exchange in exchanges if not exchange["problem"]]
        self._failed.extend(exchange for exchange in exchanges if exchange["problem"])
        self._requests += len(exchanges)
        if not valid:
            # Proposing the old actions again would make them young. The host holds them instead.
            raise coldloop.Unavailable(_why_not(exchanges))
        details = {
            "model": self._client.settings.model,
            "llm_latency_s": time.monotonic() - began,
            "requests": self._requests,
            "valid_replies": len(valid),
            "prefix": prefix,
            "exchanges": [*self._failed, *valid][:_MAX_EXCHANGES],
        }
        self._failed.clear()
        self._requests = 0
        return self._propose(form.frame, observation, views, details)

    def check(self) -> list[str]:
        form, prefix = self._prompting(coldloop.Limits(), coldloop.Objective())
        return asyncio.run(probe(self._client, form, prefix, self._site, self._groups[0]))

    def _prompting(
        self, limits: coldloop.Limits, objective: coldloop.Objective
    ) -> tuple[Form, list[Message]]:
        options = self._options
        form = FORMS[options.form](Frame.of(self._site, limits, objective, options))
        return form, form.prefix(options.tuned, self._examples.fitted(form.frame, options.examples))

    async def _ask_all(
        self, form: Form, prefix: list[Message], views: list[View], until: float
    ) -> list[Answer]:
        answers = [Answer() for _ in views]
        # Where time is too short for every group, those that were passed over go first next time.
        waiting = deque(sorted(range(len(views)), key=self._asked_s.__getitem__))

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
        details: dict[str, Any],
    ) -> coldloop.Proposal:
        site, checking = self._site, self._options.direction_checks
        # A proposal stands for about a period, and a held action must not expire within it.
        oldest_s = observation.time_s - max((self.max_age_s or 0.0) - self.period_s, 0.0)
        held = {index: each for index, each in self._held.items() if each.time_s >= oldest_s}
        baseline = observation.baseline
        supply_k, dp_kpa = baseline.supply_k.copy(), baseline.dp_kpa.copy()
        valves, goals_k = baseline.valves.copy(), np.full(site.n_cdus, frame.target_k)
        abstain = np.ones(site.n_cdus, dtype=bool)
        corrections: list[Correction] = []
        for index, each in held.items():
            action = each.action
            if checking:
                action = checked_supplies(frame, views[index], action, corrections)
            for cdu, setting in zip(self._groups[index], action.cdus, strict=True):
                abstain[cdu], goals_k[cdu] = False, setting.goal_k
                if setting.supply_k is not None:
                    supply_k[cdu] = setting.supply_k
                if setting.dp_kpa is not None:
                    dp_kpa[cdu] = setting.dp_kpa
                if setting.valves is not None:
                    valves[branches(site, cdu)] = setting.valves

        tower_k = None
        votes = [e.action.approach_k for e in held.values() if e.action.approach_k is not None]
        if votes and math.isfinite(observation.wet_bulb_k):
            approach_k = median_low(votes)
            if checking:
                approach_k = checked_approach(frame, views, approach_k, corrections)
            tower_k = observation.wet_bulb_k + approach_k

        fresh = [index for index, each in held.items() if each.time_s == observation.time_s]
        furthest = max(
            fresh, key=lambda i: max(examples.off_target_k(frame, cdu) for cdu in views[i].cdus)
        )
        return coldloop.Proposal(
            supply_k=supply_k if "supply" in site.actuators else None,
            dp_kpa=dp_kpa if "dp" in site.actuators else None,
            valves=valves if "valve" in site.actuators else None,
            tower_k=tower_k,
            abstain=abstain,
            rationale=held[furthest].action.reasoning,
            details={"goals_k": goals_k, "corrections": corrections, **details},
        )


def _why_not(exchanges: list[Exchange]) -> str:
    """Never in the model's words, which belong in the journal alone."""
    if not exchanges:
        return "deadline_s left no time to ask the model."
    if exchanges[-1]["reply"] is None:
        return exchanges[-1]["problem"]
    return "The model gave no reply that fits the schema. `coldloop check` tells more."

"""What a student would lose if it learned its teacher without error. See docs/finetune.md."""

from dataclasses import replace
from typing import Any

import numpy as np
import typer

from coldloop import Controller, Observation, Proposal
from coldloop.cli import options
from coldloop.config.settings import Settings
from coldloop.control.proposals import validate
from coldloop.control.record import Offer
from coldloop.host.loading import make
from coldloop.host.spec import spec_for
from coldloop.tools.study.metrics import score
from coldloop.tools.study.trace import Recorder
from coldloop_plugins.llm import direction
from coldloop_plugins.llm.controller import FORMS
from coldloop_plugins.llm.options import LlmOptions
from coldloop_plugins.llm.terms import Frame, scales_w, views
from coldloop_plugins.llm.training.dataset import STEP_S
from coldloop_plugins.llm.training.harvest import label
from coldloop_plugins.llm.training.rehearsal import rehearse

COMPACT: dict[str, Any] = {"form": "compact", "approach_k": (2.5, 10.5)}
#: The teacher, how often it is asked, and the options of the form that its answers go through.
STUDENTS = {
    "the fine form": ("predictive", STEP_S, {"form": "fine", "direction_checks": False}),
    "the compact form": ("predictive", STEP_S, COMPACT | {"direction_checks": False}),
    "compact, with the checks on direction": ("predictive", STEP_S, COMPACT),
    "the same, of ppo's steps, once a minute": ("ppo", 60.0, COMPACT),
}
_WARMUP_S = 900.0


class Flawless:
    """Writes what its teacher asks for as a reply, and acts on that reply."""

    def __init__(
        self, settings: Settings, teacher: str, period_s: float, chosen: dict[str, Any]
    ) -> None:
        self.period_s, self._site, self._options = period_s, settings.layout, LlmOptions(**chosen)
        self._teacher, _ = make(spec_for(teacher, settings))
        frame = Frame.of(self._site, settings.limits, settings.objective, self._options)
        self._form = FORMS[self._options.form](frame)

    def decide(self, observation: Observation) -> Proposal | None:
        site, form, group = self._site, self._form, range(self._site.n_cdus)
        asked = validate(self._teacher.decide(observation), site)
        action = label(site, form.frame, observation, Offer(controller="", proposal=asked), group)
        if asked is None or action is None:
            return asked
        shown = views(site, observation, [group], scales_w(site, self._options))
        action = form.parse(shown[0], form.exchange(shown[0], action)[1]["content"])
        approach_k, datum_k = action.approach_k or 0.0, form.frame.datum_k(observation.wet_bulb_k)
        if self._options.direction_checks:
            action = direction.checked_supplies(form.frame, shown[0], action, [])
            now_k = float(observation.command.tower_k) - datum_k
            approach_k = direction.checked_approach(form.frame, shown, approach_k, now_k, [])
        return replace(
            asked,
            supply_k=[each.supply_k or 0.0 for each in action.cdus],
            dp_kpa=[each.dp_kpa or 0.0 for each in action.cdus],
            valves=[share for each in action.cdus for share in each.valves or ()],
            tower_k=datum_k + approach_k,
        )


def reward(settings: Settings, controller: str | Controller) -> float:
    recorder = Recorder(settings, _WARMUP_S)
    for record, _ in rehearse(settings, controller, 7200.0):
        recorder(record)
    return score(recorder.trace(), settings)["weighted_reward"]


def main(episodes: int = 5) -> None:
    """Under `track` on Frontier's twin: the share of the teacher's gain over `fixed`."""
    sets = ["objective.kind=track", f"loop.period_s={STEP_S}", "controllers.predictive.paced=false"]
    configs = [options.settings(None, [*sets, f"workload.seed={n}"]) for n in range(episodes)]
    names = ("fixed", "predictive", "ppo")
    own = {name: np.mean([reward(each, name) for each in configs]) for name in names}
    for title, student in STUDENTS.items():
        reached = np.mean([reward(each, Flawless(each, *student)) for each in configs])
        share = (reached - own["fixed"]) / (own[student[0]] - own["fixed"])
        print(f"{title}: {share:.1%} of {student[0]}'s gain", flush=True)


if __name__ == "__main__":
    typer.run(main)

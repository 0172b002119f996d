"""Turns an observation into a policy's inputs, and its answers into a proposal."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

import coldloop
from coldloop import Bools, Floats, InputError, Observation, Proposal
from coldloop_plugins.ppo import reasons
from coldloop_plugins.ppo.contract import (
    CABINET_OUTPUTS,
    HALL,
    INPUTS,
    META_OUTPUTS,
    Grid,
    Tensors,
)
from coldloop_plugins.ppo.policy import SHIPPED, Policy

_BY_OBJECTIVE = {"track": "tuned", "energy": "tuned-energy"}
_FIELDS = {"supply": "supply_k", "dp": "dp_kpa", "valve": "valves"}
#: Up to so many CDUs, probing them all along with the action costs less than a second call does.
_PROBED_WHOLE = 16


class PpoOptions(coldloop.Options):
    #: A shipped policy's name, or a file. By default, the shipped one for the objective.
    policy: str | None = None
    objective: coldloop.Objective = Field(default_factory=coldloop.Objective)


@dataclass(frozen=True)
class _Plan:
    """The meta policy's last answer, which holds until it is due or what it rested on changes."""

    due_s: float
    basis: tuple[object, ...]
    goals_k: Floats
    tower_k: float
    effects: reasons.Effects


class Ppo:
    """A hierarchical PPO policy, run from its ONNX file."""

    tables = ("objective",)

    def __init__(self, site: coldloop.Site, options: dict[str, Any]) -> None:
        self._site = site
        self._grid = Grid(site)
        parsed = coldloop.parse_table(PpoOptions, options, "controllers.ppo")
        self._named = parsed.policy
        self._policies: dict[str, Policy] = {}
        self._plan: _Plan | None = None
        self._policy = self._policy_for(parsed.objective)
        self.period_s = self._policy.metadata.step_s
        self.files = (self._policy.path,)

    def check(self) -> list[str]:
        about = self._policy.metadata
        return [
            f"{self._policy.path.name}: recipe {about.recipe}, seed {about.seed}, "
            f"{about.steps:,} steps of {about.step_s:g} s, for the {about.objective} objective"
        ]

    def decide(self, observation: Observation) -> Proposal | None:
        return self.pursue(observation, lambda goals_k: goals_k)

    def pursue(
        self, observation: Observation, amend: Callable[[Floats], Floats]
    ) -> Proposal | None:
        """As `decide`, but the cabinet policy is given `amend` of the meta policy's goals."""
        self._policy = policy = self._policy_for(observation.objective)
        names = (*policy.metadata.inputs, *reasons.NEEDED, "branch_temperature_k")
        values = {name: np.asarray(INPUTS[name].read(observation))[None] for name in names}
        inputs = self._grid.tensors(values)
        seen = self._seen(inputs)
        if not seen.any():
            return None
        if not seen.all():
            inputs = reasons.some_cdus(inputs, seen)
        plan = self._planned(observation, inputs, seen)
        goals_k = amend(plan.goals_k)
        inputs["goal_k"] = goals_k[None, seen].astype(np.float32)
        cdu = self._most_pressing(observation, goals_k, seen)
        action, effects = self._ask_cabinet(inputs, int(np.count_nonzero(seen[:cdu])))

        site, limits, held = self._site, observation.limits, observation.baseline
        supply_k = _spread(action["supply_k"].astype(float).clip(*limits.supply_k), seen)
        dp_kpa = _spread(action["dp_kpa"].astype(float).clip(*limits.dp_kpa), seen)
        valves = self._floored(self._grid.flat(_spread(action["valves"], seen)), limits.valve_floor)
        tower_k, abstain = plan.tower_k, None
        if not seen.all():
            supply_k = np.where(seen, supply_k, held.supply_k)
            dp_kpa = np.where(seen, dp_kpa, held.dp_kpa)
            valves = np.where(site.per_branch(seen), valves, held.valves)
            tower_k, abstain = self._wary_tower_k(observation, seen, tower_k), ~seen
        return Proposal(
            supply_k=supply_k,
            dp_kpa=dp_kpa,
            valves=valves,
            tower_k=np.clip(tower_k, *limits.tower_k),
            abstain=abstain,
            rationale=reasons.rationale(site.cdus[cdu], effects, plan.effects),
            details={
                "policy": policy.path.name,
                "goals_k": goals_k,
                "explained_cdu": site.cdus[cdu],
                "effects": effects | plan.effects,
            },
        )

    def _policy_for(self, objective: coldloop.Objective) -> Policy:
        name = _BY_OBJECTIVE[objective.kind] if self._named is None else self._named
        if name not in self._policies:
            policy = Policy(SHIPPED.get(name.lower()) or Path(name).expanduser())
            policy.check_fits(self._site)
            self._try_out(policy, objective)
            self._policies[name] = policy
        return self._policies[name]

    def _try_out(self, policy: Policy, objective: coldloop.Objective) -> None:
        """Asks once about a plant at rest, so that a broken graph is refused before it acts."""
        shape = (1, *self._grid.present.shape)
        typical = {"K": objective.target_k, "W": 1e4, "kPa": 30.0, "K/s": 0.0, "1": 1.0}
        inputs = {
            name: np.full(shape[: each.rank], typical[each.unit], dtype=np.float32)
            for name, each in INPUTS.items()
        }
        answers = policy.meta(inputs) | policy.cabinet(inputs)
        for name, rank in (META_OUTPUTS | CABINET_OUTPUTS).items():
            answer = np.asarray(answers[name])
            if answer.shape != shape[:rank] or answer.dtype.kind != "f":
                raise InputError(
                    f"{policy.path} gives {name} as {answer.dtype} {list(answer.shape)}, where "
                    f"this site needs float32 {list(shape[:rank])}. Export it again."
                )
            if not np.isfinite(answer).all():
                raise InputError(
                    f"{policy.path} gives a {name} that is not a number, so its weights are "
                    "corrupt. Train or export it again."
                )

    def _seen(self, inputs: Tensors) -> Bools:
        """The CDUs for which all that the policy takes is known. It would answer anyway."""
        seen = np.ones(self._site.n_cdus, dtype=bool)
        if np.isfinite(np.concatenate(list(inputs.values()), axis=None)).all():
            return seen
        for known in map(np.isfinite, inputs.values()):
            seen &= known.all() if known.ndim == HALL else known.reshape(len(seen), -1).all(axis=1)
        return seen

    def _planned(self, observation: Observation, inputs: Tensors, seen: Bools) -> _Plan:
        basis = (observation.objective, observation.limits, seen.tobytes())
        plan, about = self._plan, self._policy.metadata
        interval_s = about.meta_steps * about.step_s
        if plan and plan.basis == basis and 0 < plan.due_s - observation.time_s <= interval_s:
            return plan
        moved = ["tower_k"] if "tower" in self._site.actuators else []
        answer, effects = reasons.probe(self._policy.meta, inputs, moved)
        self._plan = _Plan(
            # Half a step early, so that jitter in the clock does not cost a whole step.
            due_s=observation.time_s + interval_s - about.step_s / 2,
            basis=basis,
            goals_k=_spread(answer["meta_goal_k"], seen),
            tower_k=float(answer["tower_k"]),
            effects=effects,
        )
        return self._plan

    def _most_pressing(self, observation: Observation, goals_k: Floats, seen: Bools) -> int:
        """The CDU to explain: the farthest from its goal, or under a ceiling the nearest to it."""
        error_k = observation.branch_temperature_k - self._site.per_branch(goals_k)
        if self._policy.metadata.objective == "track":
            error_k = np.abs(error_k)
        return int(np.where(seen, self._site.max_by_cdu(error_k), -np.inf).argmax())

    def _ask_cabinet(self, inputs: Tensors, explained: int) -> tuple[Tensors, reasons.Effects]:
        """The action for each CDU in `inputs`, and what moved that of one of them."""
        ask = self._policy.cabinet
        moved = [field for name, field in _FIELDS.items() if name in self._site.actuators]
        if self._site.n_cdus <= _PROBED_WHOLE:
            return reasons.probe(ask, inputs, moved, explained)
        one = reasons.some_cdus(inputs, slice(explained, explained + 1))
        _, effects = reasons.probe(ask, one, moved)
        return {name: answer[0] for name, answer in ask(inputs).items()}, effects

    def _wary_tower_k(self, observation: Observation, seen: Bools, tower_k: float) -> float:
        """The tower also serves the CDUs that the policy cannot see, and one may be the hottest."""
        peaks_k = np.nan_to_num(self._site.max_by_cdu(observation.branch_temperature_k))
        hidden = peaks_k[~seen].max() > peaks_k[seen].max()
        return min(tower_k, float(observation.baseline.tower_k)) if hidden else tower_k

    def _floored(self, valves: Floats, valve_floor: float) -> Floats:
        """What the guard would make of them, so that it has no cause to step in."""
        site = self._site
        lifted = site.lift(site.shares(valves), valve_floor * site.equal_shares)
        return np.where(np.isfinite(valves), lifted, np.nan)


def _spread(values: np.ndarray, seen: Bools) -> Floats:
    """The answers for the CDUs that were seen, among NaN for the rest."""
    if len(values) == len(seen):
        return values.astype(float, copy=False)
    whole = np.full((len(seen), *values.shape[1:]), np.nan)
    whole[seen] = values
    return whole

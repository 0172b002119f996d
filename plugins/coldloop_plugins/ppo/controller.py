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
        action = {name: _spread(answer[0], seen) for name, answer in policy.cabinet(inputs).items()}
        rationale, facts = self._explain(observation, inputs, seen, goals_k, plan)

        limits, held = observation.limits, observation.baseline
        valves = self._floored(self._grid.flat(action["valves"]), limits.valve_floor)
        return Proposal(
            supply_k=np.where(seen, np.clip(action["supply_k"], *limits.supply_k), held.supply_k),
            dp_kpa=np.where(seen, np.clip(action["dp_kpa"], *limits.dp_kpa), held.dp_kpa),
            valves=np.where(self._site.per_branch(seen), valves, held.valves),
            tower_k=np.clip(self._tower_k(observation, seen, plan), *limits.tower_k),
            abstain=None if seen.all() else ~seen,
            rationale=rationale,
            details={"policy": policy.path.name, "goals_k": goals_k, **facts},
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
        for known in map(np.isfinite, inputs.values()):
            if not known.all():
                seen &= known.ndim != HALL and known.reshape(len(seen), -1).all(axis=1)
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

    def _tower_k(self, observation: Observation, seen: Bools, plan: _Plan) -> float:
        """The tower also serves the CDUs that the policy cannot see, and one may be the hottest."""
        if seen.all():
            return plan.tower_k
        peaks_k = np.nan_to_num(self._site.max_by_cdu(observation.branch_temperature_k))
        hidden = peaks_k[~seen].max() > peaks_k[seen].max()
        return min(plan.tower_k, float(observation.baseline.tower_k)) if hidden else plan.tower_k

    def _floored(self, valves: Floats, valve_floor: float) -> Floats:
        """What the guard would make of them, so that it has no cause to step in."""
        floor = valve_floor * self._site.equal_shares
        surplus = np.maximum(self._site.shares(valves) - floor, 0.0)
        return np.where(
            np.isfinite(valves), floor + (1 - valve_floor) * self._site.shares(surplus), np.nan
        )

    def _explain(
        self, observation: Observation, inputs: Tensors, seen: Bools, goals_k: Floats, plan: _Plan
    ) -> tuple[str, dict[str, Any]]:
        """Explains one CDU: the farthest from its goal, or under a ceiling the nearest to it."""
        site, about = self._site, self._policy.metadata
        error_k = observation.branch_temperature_k - site.per_branch(goals_k)
        pressing = site.max_by_cdu(np.abs(error_k) if about.objective == "track" else error_k)
        chosen = int(np.argmax(pressing[seen]))
        cdu = site.cdus[np.flatnonzero(seen)[chosen]]
        moved = [field for name, field in _FIELDS.items() if name in site.actuators]
        one = reasons.some_cdus(inputs, slice(chosen, chosen + 1))
        _, found = reasons.probe(self._policy.cabinet, one, moved)
        parts = [f"At CDU {cdu}, {reasons.sentence(found)}"] if found else []
        parts += [f"For the hall, {reasons.sentence(plan.effects)}"] if plan.effects else []
        rationale = " ".join(["The policy was asked again with each reading changed.", *parts])
        return rationale, {"explained_cdu": cdu, "effects": found | plan.effects}


def _spread(values: np.ndarray, seen: Bools) -> Floats:
    """The answers for the CDUs that were seen, among NaN for the rest."""
    whole = np.full((len(seen), *values.shape[1:]), np.nan)
    whole[seen] = values
    return whole

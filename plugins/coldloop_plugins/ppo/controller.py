"""Turns an observation into a policy's inputs, and its answers into a proposal."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

import coldloop
from coldloop import (
    Alarm,
    AlarmCode,
    Because,
    Bools,
    Floats,
    InputError,
    Observation,
    Proposal,
    Reason,
)
from coldloop.model import hall_for
from coldloop.points import ACTUATORS, POINTS
from coldloop_plugins.ppo import reasons
from coldloop_plugins.ppo.contract import (
    CABINET_OUTPUTS,
    HALL,
    INPUTS,
    META_OUTPUTS,
    Grid,
    Sight,
    Sizes,
    Tensors,
    some_cdus,
)
from coldloop_plugins.ppo.policy import SHIPPED, Policy

_BY_OBJECTIVE = {"track": "tuned", "energy": "tuned-energy"}
#: What every decision reads, beside the inputs of the policy itself.
_ALWAYS = ("branch_temperature_k", "branch_present", "goal_k")


class PpoOptions(coldloop.Options):
    #: A shipped policy's name, or a file. By default, the shipped one for the objective.
    policy: str | None = None
    objective: coldloop.Objective = Field(default_factory=coldloop.Objective)
    limits: coldloop.Limits = Field(default_factory=coldloop.Limits)
    model: dict[str, Any] = Field(default_factory=dict)


@dataclass
class _Course:
    """What is remembered, for as long as the policy, the rules and the CDUs in sight stay."""

    basis: tuple[object, ...]
    meta: reasons.Memory
    cabinet: reasons.Memory
    #: The meta policy's last answer, and when the next is due.
    goals_k: Floats
    tower_k: float = math.nan
    due_s: float = -math.inf


class Ppo:
    """A hierarchical PPO policy, run from its ONNX file."""

    tables = ("objective", "limits", "model")

    def __init__(self, site: coldloop.Site, options: dict[str, Any]) -> None:
        self._site = site
        self._grid = Grid(site)
        self._options = coldloop.parse_table(PpoOptions, options, "controllers.ppo")
        self.model = hall_for(site, self._options.model, self._options.limits)
        self._policies: dict[str, Policy] = {}
        self._sizes: Sizes = {}
        self._course: _Course | None = None
        self._most_load_w = 0.0
        self._policy = self._policy_for(self._options.objective)
        self.period_s = self._policy.metadata.step_s
        self.files = self._policy.files

    def check(self) -> list[str]:
        about, options = self._policy.metadata, self._options
        misgivings = self._policy.misgivings(self.model, options.limits, options.objective)
        return [
            f"{self._policy.path.name}: recipe {about.recipe}, seed {about.seed}, "
            f"{about.steps:,} steps of {about.step_s:g} s, for the {about.objective} objective",
            *[f"Warning: {misgivings}"] * bool(misgivings),
        ]

    def decide(self, observation: Observation) -> Proposal | None:
        return self.pursue(observation, lambda goals_k: goals_k)

    def pursue(
        self, observation: Observation, amend: Callable[[Floats], Floats]
    ) -> Proposal | None:
        """As `decide`, but the cabinet policy is given `amend` of the meta policy's goals."""
        self._policy = policy = self._policy_for(observation.objective)
        site, sight = self._site, Sight(self._site, observation, self._sizes)
        inputs = self._grid.tensors(sight.values({*policy.metadata.inputs, *_ALWAYS}))
        in_service = observation.in_service
        seen = self._seen(inputs) & in_service
        if not seen.any():
            return None
        if not seen.all():
            inputs = some_cdus(inputs, seen)
        course = self._course_for(observation, seen)
        moved = self._plan(course, sight, inputs, seen)
        goals_k = amend(course.goals_k)
        inputs["goal_k"] = goals_k[None, seen].astype(np.float32)
        action = {name: _spread(each[0], seen) for name, each in policy.cabinet(inputs).items()}
        asked = {name: action[name].clip(*sight.ranges[name]) for name in ("supply_k", "dp_kpa")}
        course.cabinet.add(inputs, dict(asked))
        moved = self._moves(course.cabinet, sight, "supply", "dp") + moved

        tower_k, standby = course.tower_k, observation.baseline
        if (hidden := in_service & ~seen).any():
            tower_k = self._wary_tower_k(observation, seen, hidden, tower_k)
        asked["tower_k"] = np.asarray(np.clip(tower_k, *sight.ranges["tower_k"]))
        steady = reasons.steady(sight, asked, goals_k, policy.metadata.objective == "track")
        why = moved + [each for each in steady if all(each.actuator != m.actuator for m in moved)]
        valves = self._floored(self._grid.flat(action["valves"]), observation.limits.valve_floor)
        alarms = self._alarms(observation)
        return Proposal(
            supply_k=np.where(seen, asked["supply_k"], standby.supply_k),
            dp_kpa=np.where(seen, asked["dp_kpa"], standby.dp_kpa),
            valves=np.where(site.per_branch(seen), valves, standby.valves),
            tower_k=asked["tower_k"],
            abstain=None if seen.all() else ~seen,
            # On another hall, the room that it keeps may be too little.
            keeps_reserve=policy.metadata.keeps_reserve and not alarms,
            reasons=why,
            alarms=alarms,
            details={"policy": policy.path.name, "goals_k": goals_k, **_summary(site, why)},
        )

    def _policy_for(self, objective: coldloop.Objective) -> Policy:
        named = self._options.policy
        name = _BY_OBJECTIVE[objective.kind] if named is None else named
        if name not in self._policies:
            policy = Policy(SHIPPED.get(name.lower()) or Path(name).expanduser())
            policy.check_fits(self._site)
            self._try_out(policy, objective)
            self._policies[name], self._sizes = policy, policy.metadata.sizes(self._site)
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

    def _course_for(self, observation: Observation, seen: Bools) -> _Course:
        basis, policy = (observation.objective, observation.limits, seen.tobytes()), self._policy
        if self._course is None or self._course.basis != basis:
            memories = reasons.Memory(policy.meta, seen), reasons.Memory(policy.cabinet, seen)
            self._course = _Course(basis, *memories, goals_k=np.empty(0))
        return self._course

    def _plan(self, course: _Course, sight: Sight, inputs: Tensors, seen: Bools) -> list[Reason]:
        """Asks the meta policy if that is due, and returns why it moved the facility water."""
        about, now_s = self._policy.metadata, sight.seen.time_s
        interval_s = about.meta_steps * about.step_s
        if 0 < course.due_s - now_s <= interval_s:
            return []
        answer = self._policy.meta(inputs)
        # Half a step early, so that jitter in the clock does not cost a whole step.
        course.due_s = now_s + interval_s - about.step_s / 2
        course.goals_k = _spread(answer["meta_goal_k"][0], seen)
        course.tower_k = float(answer["tower_k"][0])
        tower_k = np.asarray(np.clip(course.tower_k, *sight.ranges["tower_k"]))
        course.meta.add(inputs, {"tower_k": tower_k})
        return self._moves(course.meta, sight, "tower")

    def _moves(self, memory: reasons.Memory, sight: Sight, *actuators: str) -> list[Reason]:
        return [
            reason
            for name in actuators
            if name in self._site.actuators
            for reason in memory.explain(name, sight.ranges[ACTUATORS[name].field])
        ]

    def _wary_tower_k(
        self, seen: Observation, shown: Bools, hidden: Bools, tower_k: float
    ) -> float:
        """The tower also serves the CDUs that the policy cannot see, and one may be the hottest."""
        peaks_k = np.nan_to_num(self._site.max_by_cdu(seen.branch_temperature_k))
        hotter = peaks_k[hidden].max() > peaks_k[shown].max()
        return min(tower_k, float(seen.baseline.tower_k)) if hotter else tower_k

    def _alarms(self, seen: Observation) -> list[Alarm]:
        """The highest load so far counts, so that the alarm does not come and go with the jobs."""
        loads_w = self._site.sum_by_cdu(seen.branch_power_w)
        self._most_load_w = float(np.fmax.reduce(loads_w, initial=self._most_load_w))
        text = self._policy.misgivings(self.model, seen.limits, seen.objective, self._most_load_w)
        return [Alarm(AlarmCode.DRIFT, text)] if text else []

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


def _summary(site: coldloop.Site, why: list[Reason]) -> dict[str, Any]:
    """The reasons by name: how far each reading moved each setpoint, and the first CDU named."""
    effects: dict[str, dict[str, float]] = {}
    for each in why:
        if each.kind is Because.READING and each.point:
            moves = effects.setdefault(ACTUATORS[each.actuator].field, {})
            moves[POINTS[each.point].field] = round(each.move, 3)
    cdus = (site.cdus[each.cdu] for each in why if each.cdu is not None)
    return {"explained_cdu": next(cdus, None), "effects": effects}

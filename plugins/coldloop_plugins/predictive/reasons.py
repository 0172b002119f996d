"""Why each setpoint is where it is, from the plan that put it there."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coldloop import MAX_REASONS, Because, Bools, Floats, Observation, Reason, Setpoints
from coldloop_plugins.predictive.ceilings import FIRM, GUESS, NOW
from coldloop_plugins.predictive.learning import OFFSET
from coldloop_plugins.predictive.planner import Plan, Planner
from coldloop_plugins.predictive.scope import Scope

#: A limit that is this near decides the setpoint, and a move under this part of its range is none.
_BINDS_K, _STILL = 0.25, 0.002
_MOST_CDUS = (MAX_REASONS - 2) // 2
_FIELDS = {"supply": "supply_k", "dp": "dp_kpa", "tower": "tower_k"}


@dataclass(frozen=True)
class Account:
    """One decision. `changed_w` is how far each CDU's load has lately moved, where it has."""

    seen: Observation
    planner: Planner
    scope: Scope
    plan: Plan
    asked: Setpoints
    hot: Bools
    changed_w: Floats
    learning: bool

    def reasons(self) -> list[Reason]:
        """For the water, and for the supply and the pressure of a few CDUs.

        What moves most comes first, and then the CDUs with the least room.
        """
        site, planned = self.planner.model.site, self.scope.planned
        moves = {name: self._move(name) for name in _FIELDS if name in site.actuators}
        reasons = []
        for name in sorted(moves, key=lambda name: -max(np.abs(moves[name]).max(), _STILL)):
            if name == "tower":
                reasons.append(self._water())
                continue
            keys = -self.plan.over_k.max(axis=0), -np.maximum(np.abs(moves[name]), _STILL), ~planned
            cdus = np.lexsort(keys)[: min(_MOST_CDUS, planned.sum())].tolist()
            reasons += [self._cdu(name, cdu, float(moves[name][cdu])) for cdu in cdus]
        if "valve" in site.actuators and site.n_branches > site.n_cdus:
            reasons.append(Reason(Because.BALANCE, "valve"))
        return reasons

    def _move(self, name: str) -> Floats:
        """As a part of its range."""
        ends = self.asked, self.seen.command, self.scope.high, self.scope.low
        asked, held, high, low = (getattr(each, _FIELDS[name]) for each in ends)
        move: Floats = (asked - held) / np.maximum(high - low, 1e-9) * (high > low)
        return move if name == "tower" else move * self.scope.planned

    def _cdu(self, name: str, cdu: int, move: float) -> Reason:
        over_k, field, moving = self.plan.over_k, _FIELDS[name], abs(move) > _STILL
        value, low, high = (
            float(getattr(each, field)[cdu])
            for each in (self.asked, self.scope.low, self.scope.high)
        )
        colder = moving and (move < 0) == (name == "supply")
        if moving and self.changed_w[cdu] and colder == (self.changed_w[cdu] > 0):
            by = move * (high - low)
            return Reason(Because.READING, name, cdu, "branch_power", self.changed_w[cdu], by)
        if self.hot[cdu] and colder:
            return self._ceiling(Because.OVER_AIM, name, cdu)
        if low < high and not low < value < high:
            return Reason(Because.AT_LIMIT, name, cdu, limit=value)
        if name == "supply" and over_k[:, cdu].max() < -_BINDS_K:
            if self.seen.objective.kind == "track":
                target_k = self.seen.objective.target_k
                return Reason(Because.AT_AIM, name, cdu, "branch_temperature", limit=target_k)
        elif name == "supply" or self.planner.loads.announced_w.any() or self._alone("dp"):
            return self._bound(name, cdu, over_k)
        return Reason(Because.CHEAPEST, name, cdu, self._chiller_or_fans(), other="pump_power")

    def _alone(self, name: str) -> bool:
        return self.planner.model.site.actuators - {"valve"} == {name}

    def _water(self) -> Reason:
        plan, scope, tower_k = self.plan, self.scope, float(self.asked.tower_k)
        cdu = _tightest(plan.over_k, scope)
        if plan.over_k[NOW, cdu] > _BINDS_K:
            return self._ceiling(Because.OVER_AIM, "tower", cdu)
        if scope.low.tower_k < scope.high.tower_k and not (
            scope.low.tower_k < tower_k < scope.high.tower_k
        ):
            return Reason(Because.AT_LIMIT, "tower", limit=tower_k)
        warmer_k = np.where(np.isnan(plan.warmer_over_k), plan.over_k, plan.warmer_over_k)
        cdu = _tightest(warmer_k, scope)
        if warmer_k[:, cdu].max() > 1e-3:
            return self._bound("tower", cdu, warmer_k)
        if self.seen.objective.kind == "track":
            target_k = self.seen.objective.target_k
            return Reason(Because.AT_AIM, "tower", None, "branch_temperature", limit=target_k)
        return Reason(Because.CHEAPEST, "tower", None, "pump_power", other=self._chiller_or_fans())

    def _chiller_or_fans(self) -> str:
        return "chiller_power" if self.plan.central.chill_w > 0 else "fan_power"

    def _bound(self, name: str, cdu: int, over_k: Floats) -> Reason:
        """The load that leaves this CDU no more room."""
        model, loads, load = self.planner.model, self.planner.loads, _binding(over_k[:, cdu])
        own = model.site.cdu_of_branch == cdu
        if loads.announced_w[own].any() and load != GUESS:
            return Reason(Because.NOTICE, name, cdu, change=float(loads.announced_w.sum()))
        if load == GUESS and self.learning:
            return Reason(Because.LEARNING, name, cdu)
        ready_w = (loads.high_w, loads.firm_w, loads.guess_w)[load]
        more_w = float((ready_w - model.readings.power_w)[own].sum())
        if more_w < 0.05 * ready_w[own].sum():
            return self._ceiling(Because.AT_AIM, name, cdu)
        return self._ceiling(Because.RESERVE, name, cdu, more_w)

    def _ceiling(self, kind: Because, name: str, cdu: int, change: float = np.nan) -> Reason:
        """With whichever ceiling is the nearer, at the heaviest load."""
        model, scope = self.planner.model, self.scope
        own = model.site.cdu_of_branch == cdu
        point, limit_k = "branch_temperature", float(scope.ceiling_k[own].min())
        if not np.isnan(scope.chip_ceiling_k):
            loads = self.planner.loads
            power_w = loads.firm_w if kind is Because.RESERVE else loads.high_w
            rise_k, chip_k = model.hall.physics.rise(power_w, self.asked.dp_kpa, self.asked.valves)
            if chip_k[own].max() - scope.chip_ceiling_k > rise_k[own].max() - limit_k:
                point, limit_k = "chip_temperature", scope.chip_ceiling_k
        return Reason(kind, name, cdu, point, change, limit=limit_k)


def details(planner: Planner, scope: Scope, plan: Plan, in_force: Setpoints) -> dict[str, Any]:
    model, site, chosen = planner.model, planner.model.site, plan.setpoints
    cdu = _tightest(plan.over_k, scope)
    over_k = plan.over_k[:, cdu]
    binding = ("ceiling", "reserve", "unseen")[_binding(over_k)]
    if over_k[[NOW, FIRM]].max() > _BINDS_K:
        binding = "capacity"
    elif over_k.max() < -_BINDS_K:
        binding = "target" if planner.objective.kind == "track" else "none"
        binding = "range" if chosen.tower_k >= scope.high.tower_k > scope.low.tower_k else binding
    peak_k = plan.reached_k + site.max_by_cdu(planner.above_k(chosen.dp_kpa))
    heaviest_k = site.max_by_cdu(scope.ceiling_k) - planner.margin_k + plan.over_k[FIRM]
    both = zip(in_force.arrays(), chosen.arrays(), strict=True)
    power_w = planner.power_w(Setpoints(*map(np.array, both)))
    return {
        "binding": binding,
        "binding_cdu": site.cdus[cdu],
        "predicted_peak_k": round(float(peak_k[scope.planned].max()), 2),
        "reserve_peak_k": round(float(heaviest_k[scope.planned].max()), 2),
        "saved_w": round(float(power_w[0] - power_w[1]), 1),
        "model_error_k": round(float(model.error_k.max()), 2),
        "air_offset_k": round(float(model.central[OFFSET]), 2),
        "factors": model.factors(),
    }


def _tightest(over_k: Floats, scope: Scope) -> int:
    return int(np.where(scope.planned, over_k.max(axis=0), -np.inf).argmax())


def _binding(over_k: Floats) -> int:
    """Of loads that bind nearly alike, the surest."""
    return int(np.argmax(over_k >= over_k.max() - 0.1))

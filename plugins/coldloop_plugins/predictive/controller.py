"""One decision: correct the model, update the reserve, plan, and say why."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

import coldloop
from coldloop_plugins.predictive.estimator import LONGEST_GAP_S, Estimator
from coldloop_plugins.predictive.planner import Planner
from coldloop_plugins.predictive.reasons import explain, explain_abstention
from coldloop_plugins.predictive.reserve import Reserve

_PUMPS_PERIOD_S = 240.0


class PredictiveOptions(coldloop.Options):
    margin_k: coldloop.NotNegative = 0.1
    tolerance_k: coldloop.Positive = 1.5
    full_load_w: coldloop.Positive | None = None


class Predictive:
    """Plans on a twin that it corrects from the readings, with reserve for the next job."""

    needs = ("branch_temperature", "branch_power")
    period_s = 30.0

    def __init__(self, site: coldloop.Site, options: dict[str, Any]) -> None:
        self._site = site
        self._options = coldloop.parse_table(PredictiveOptions, options, "controllers.predictive")
        self._reserve = Reserve(site, self._options.full_load_w)
        self._model: Estimator | None = None
        self._time_s = self._pumps_time_s = -math.inf
        self._dp_kpa = np.zeros(site.n_cdus)

    def decide(self, observation: coldloop.Observation) -> coldloop.Proposal:
        site, seen = self._site, observation
        if self._model is None and np.isnan(seen.branch_temperature_k + seen.branch_power_w).all():
            return coldloop.Proposal(rationale="It is waiting for its first readings.")
        model = self._follow(seen)
        planned = ~(model.lost | model.blind)
        if not planned.any():
            self._pumps_time_s = -math.inf
            return explain_abstention(site, model)

        planner = Planner(site, model, seen, planned, self._options.margin_k)
        follow = seen.objective.kind == "track" and "valve" in site.actuators
        loads = self._reserve.loads(model.plant, usual=False, valves_follow=follow)
        valves = planner.valves(loads)
        if not 0 <= seen.time_s - self._pumps_time_s < _PUMPS_PERIOD_S:
            usual = self._reserve.loads(model.plant, usual=True, valves_follow=follow)
            self._dp_kpa, self._pumps_time_s = planner.pumps(usual, valves), seen.time_s
        self._dp_kpa = np.where(planned, self._dp_kpa, seen.command.dp_kpa)
        plan = planner.plan(loads, valves, self._dp_kpa)

        chosen = plan.setpoints
        if not planned.all() and seen.baseline.tower_k < chosen.tower_k:
            # The tower also serves the CDUs that were left out of the plan.
            chosen = replace(chosen, tower_k=seen.baseline.tower_k)
        rationale, details = explain(site, seen, model, plan)
        offered = site.actuators
        return coldloop.Proposal(
            supply_k=chosen.supply_k if "supply" in offered else None,
            dp_kpa=chosen.dp_kpa if "dp" in offered else None,
            valves=chosen.valves if "valve" in offered else None,
            tower_k=chosen.tower_k if "tower" in offered else None,
            abstain=~planned,
            rationale=rationale,
            details=details,
        )

    def _follow(self, seen: coldloop.Observation) -> Estimator:
        dt_s, self._time_s = seen.time_s - self._time_s, seen.time_s
        if self._model is None:
            self._model = Estimator(self._site, seen, self._options.tolerance_k)
        model = self._model
        if 0 < dt_s <= LONGEST_GAP_S:
            model.update(seen, dt_s)
        else:
            model.restart(seen)
            dt_s = 0.0
        self._reserve.update(model.plant.mixed(model.power_w), model.blind, model.lost, dt_s)
        return model

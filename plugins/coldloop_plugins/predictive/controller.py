"""One decision: correct the model, update the reserve, plan, and say why."""

import math
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

import coldloop
from coldloop import Observation, Proposal, Setpoints
from coldloop.model import Hall, hall_for
from coldloop_plugins.predictive import reflex, valves
from coldloop_plugins.predictive.caution import Caution
from coldloop_plugins.predictive.ceilings import FIRM
from coldloop_plugins.predictive.drift import Drift
from coldloop_plugins.predictive.estimator import Estimator
from coldloop_plugins.predictive.learning import like
from coldloop_plugins.predictive.planner import Planner
from coldloop_plugins.predictive.prior import prior
from coldloop_plugins.predictive.reasons import Account, details
from coldloop_plugins.predictive.reserve import Loads, Reserve
from coldloop_plugins.predictive.scope import Scope
from coldloop_plugins.predictive.surge import Surge

_PLAN_S = 120.0
#: A load that has moved by this part of its heaviest is planned for at once.
_MOVED = 0.04
#: A hall in which no branch has shown this part of its guessed load has only idled.
_IDLED = 0.35
#: After a longer silence the hall is taken to be at rest.
_LONGEST_GAP_S = 3600.0


class PredictiveOptions(coldloop.Options):
    margin_k: coldloop.NotNegative = 0.1
    tolerance_k: coldloop.Positive = 1.5
    full_load_w: coldloop.Positive | None = None
    reserve: Annotated[coldloop.NotNegative, Field(le=1)] = 1.0
    paced: bool = True


class Predictive:
    """Plans on the site's model, which it corrects as it runs, with reserve for the next job."""

    needs = ("branch_temperature", "branch_power")
    tables = ("model", "limits")
    period_s = 5.0
    state_version = 1

    def __init__(
        self, site: coldloop.Site, options: dict[str, Any], hall: Hall | None = None
    ) -> None:
        """`hall` stands in for the model that the config names."""
        own = {key: value for key, value in options.items() if key not in self.tables}
        self._site = site
        self._options = coldloop.parse_table(PredictiveOptions, own, "controllers.predictive")
        limits = coldloop.parse_table(coldloop.Limits, options.get("limits", {}), "limits")
        given = hall or hall_for(site, options.get("model"), limits)
        hall = prior(site, given, limits)
        self.files = [path] if (path := options.get("model", {}).get("path")) else []
        self._model = Estimator(
            hall, given.sensors if given.fitted else frozenset(), self._options.tolerance_k
        )
        self._reserve = Reserve(hall, self._options.full_load_w, self._options.reserve)
        self._surge, self._caution, self._drift = Surge(), Caution(hall), Drift(hall)
        self._time_s = self._aimed_s = -math.inf
        #: How long a job may go unseen: the time between decisions.
        self._delay_s = math.nan
        self._started: Setpoints | None = None
        self._planned_for = self._held = np.empty(0)
        self._details: dict[str, Any] = {}

    def save(self) -> dict[str, Any]:
        return {
            "model": self._model.save(),
            "reserve": self._reserve.save(),
            "caution_k": self._caution.extra_k,
            "age_s": self._drift.age_s,
            "started": self._started and list(self._started.arrays()),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._reserve.restore(state["reserve"])
        if state["started"]:
            pairs = zip(Setpoints.unknown(self._site).arrays(), state["started"], strict=True)
            self._started = Setpoints(*(like(*pair) for pair in pairs))
        if self._model.restore(state["model"]):
            self._caution.extra_k = like(self._caution.extra_k, state["caution_k"])
            self._drift.age_s = float(state["age_s"])

    def decide(self, observation: Observation) -> Proposal:
        site, model, seen = self._site, self._model, observation
        dt_s = self._follow(seen)
        free = Scope.of(seen, model)
        alarms, left_out = self._drift.alarms(model), _left_out(model, free)
        if not free.planned.any():
            self._aimed_s = -math.inf
            return Proposal(rationale=left_out, alarms=alarms)
        # With nothing ours to move, as in shadow mode, it says what it would do with all of it.
        theirs = free.theirs(seen.held, site)
        scope = free if seen.held is None or theirs[free.planned].all() else free.holding(seen.held)
        loads = self._reserve.loads(seen, model, self._delay_s)
        self._plan(seen, scope, free, loads)
        plan = self._safe
        ready = (plan.over_k[FIRM] < 0.1) & ~theirs
        self._caution.update(seen, model, scope, loads, ready, dt_s)

        step_s = min(dt_s, 4 * self._delay_s)
        asked = plan.setpoints
        if self._options.paced:
            asked = reflex.paced(asked, seen.command, loads.surging, step_s, model)
        margin_k = self._options.margin_k / 2
        asked, hot = reflex.rescued(model, scope, asked, loads.usual_w, margin_k, step_s)
        if left_out and seen.baseline.tower_k < asked.tower_k:
            # The facility water also serves the CDUs that were left out of the plan.
            asked = replace(asked, tower_k=seen.baseline.tower_k)
        changed_w, learning = self._reserve.changed_w, self._drift.learning
        account = Account(seen, self._planner, scope, plan, asked, hot, changed_w, learning)
        if scope is not free and theirs.any():
            asked = replace(self._would.where(site, theirs, asked), tower_k=asked.tower_k)
        asked, offered = free.within(asked), site.actuators
        # Tracking all but shuts an idle hall's valves, so there the daemon's wider guess holds too.
        idled = (site.max_by_cdu(loads.peak_w) < _IDLED * site.mean_by_cdu(loads.guess_w)).all()
        return Proposal(
            supply_k=asked.supply_k if "supply" in offered else None,
            dp_kpa=asked.dp_kpa if "dp" in offered else None,
            valves=asked.valves if "valve" in offered else None,
            tower_k=asked.tower_k if "tower" in offered else None,
            abstain=free.serving & ~free.planned,
            keeps_reserve=not (seen.objective.kind == "track" and idled),
            rationale=left_out,
            reasons=account.reasons(),
            alarms=alarms,
            details=self._details,
        )

    def _follow(self, seen: Observation) -> float:
        """Returns the time since the last decision, which after a gap is infinite."""
        model = self._model
        dt_s, self._time_s = seen.time_s - self._time_s, seen.time_s
        if math.isnan(self._delay_s):
            self._delay_s = self.period_s
        if 0 <= dt_s <= _LONGEST_GAP_S:
            self._delay_s += 0.3 * (max(dt_s, 1.0) - self._delay_s)
        else:
            dt_s, self._aimed_s = math.inf, -math.inf
        model.update(seen, dt_s)
        self._reserve.update(model, dt_s)
        if dt_s < math.inf:
            self._drift.update(model, dt_s)
        return dt_s

    def _plan(self, seen: Observation, scope: Scope, free: Scope, loads: Loads) -> None:
        """The cheapest setpoints are sought now and then, and made safe whenever the load moves."""
        model, now, limits = self._model, self._model.readings.now, seen.limits
        facts = np.array([loads.low_w, loads.high_w, loads.firm_w])
        movable = map(np.less, scope.low.arrays(), scope.high.arrays())
        held = np.concatenate([*movable, scope.planned], axis=None)
        waited_s = seen.time_s - self._aimed_s
        due = waited_s >= _PLAN_S - 1e-6 or not np.array_equal(held, self._held)
        if not due:
            # A rise in the load, or a fall in the lightest, cannot wait as the rest can.
            moved = (facts - self._planned_for) * [[-1], [1], [1]] / (loads.peak_w + 1.0)
            if moved.max() <= _MOVED and moved.min() >= -3 * _MOVED:
                return
        self._planned_for, self._held = facts, held
        job_w = np.maximum(loads.heaviest_w, loads.guess_w)
        self._surge.update(model, scope, limits, job_w, self._delay_s)
        in_force = Setpoints(now.supply_set_k, now.dp_kpa, now.valves, now.tower_k)
        self._started = started = self._started or in_force
        if not np.any(model.hall.usual_tower_k) and "tower" in self._site.actuators:
            resting_k = np.clip(model.hall.resting(now.wet_bulb_k).tower_k, *limits.tower_k)
            started = replace(started, tower_k=np.asarray(resting_k))
        openings = valves.openings(model, loads, limits, seen.objective)
        self._planner = planner = Planner(
            model=model,
            loads=loads,
            table=self._surge.table,
            valves=openings,
            uneven=valves.uneven(model, loads, limits, openings, self._delay_s),
            started=started,
            doubt=self._reserve.doubt,
            margin_k=self._options.margin_k,
            caution_k=self._caution.extra_k,
            objective=seen.objective,
        )
        if due:
            near = self._aim if waited_s < math.inf else in_force
            self._aim: Setpoints = planner.cheapest(scope, near).setpoints
            self._would, self._aimed_s = self._aim, seen.time_s
            if scope is not free:
                water = replace(Setpoints.unknown(self._site), tower_k=self._aim.tower_k)
                self._would = planner.cheapest(free.holding(water), in_force).setpoints
        self._safe = planner.safe(scope, self._aim)
        if due:
            self._details = details(planner, scope, self._safe, in_force)


def _left_out(model: Estimator, scope: Scope) -> str:
    blind = model.readings.blind & scope.serving
    causes = (
        (blind, "for want of a reading"),
        (model.lost & scope.serving & ~blind, "since its predictions there have been poor"),
    )
    return " ".join(
        f"It leaves {model.site.name_cdus(np.flatnonzero(cdus))} to the baseline, {why}."
        for cdus, why in causes
        if cdus.any()
    )

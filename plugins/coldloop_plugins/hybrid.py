"""`hybrid`: PPO advised by a language model, as in section 4.2 and appendix E of the paper.

The advice's goals condition the cabinet policy, and the two actions blend as
(1 − α)·RL + α·LLM. The advisor runs in a process of its own, so PPO never waits for it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

import coldloop
from coldloop import Because, Bools, Floats, Observation, Proposal, Reason
from coldloop.points import ACTUATORS
from coldloop_plugins.ppo.contract import Sight
from coldloop_plugins.ppo.controller import Ppo, PpoOptions

Share = Annotated[coldloop.Number, Field(ge=0, le=1)]

_FIELDS = tuple(point.field for point in ACTUATORS.values())
#: What the advisor's details say of its own requests, for the evaluation's LLM metrics.
_PASSED_ON = ("llm_latency_s", "requests", "valid_replies")
#: Fans over this share of their rating are in high use, and a slower trend than this is stable.
_HIGH_ENERGY, _STABLE_K_PER_S = 0.5, 0.2 / 60


class HybridOptions(PpoOptions):
    temperature_weight: Share = 0.15
    energy_weight: Share = 0.15
    #: The target's range. Outside it, advice may not push the temperature further away.
    near_k: coldloop.Positive = 2.0
    #: From this deviation on, α is multiplied by `far_factor`.
    far_k: coldloop.Positive = 5.0
    far_factor: Share = 0.25
    #: Multiplies α while the fans are in high use and the temperature is stable and near.
    saving_factor: Annotated[coldloop.Number, Field(ge=1)] = 1.5
    half_life_s: coldloop.Positive = 60.0
    #: The furthest that advice may move a goal from the meta policy's.
    goal_reach_k: coldloop.NotNegative = 2.0
    #: By default the model's.
    rated_fan_power_w: coldloop.Positive | None = None


class Hybrid:
    """PPO, advised by a language model. With no advice it is exactly `ppo`."""

    advisor = "llm"
    tables = Ppo.tables

    def __init__(self, site: coldloop.Site, options: dict[str, Any]) -> None:
        self._site = site
        self._options = coldloop.parse_table(HybridOptions, options, "controllers.hybrid")
        shared = {key: options[key] for key in PpoOptions.model_fields if key in options}
        self._ppo = Ppo(site, shared)
        self.period_s, self.files, self.check = self._ppo.period_s, self._ppo.files, self._ppo.check
        self._rated_w = self._options.rated_fan_power_w or self._ppo.model.nominal_power_w / 2

    def decide(self, observation: Observation) -> Proposal | None:
        site, advice = self._site, observation.advice
        if advice is None:
            rl = self._ppo.decide(observation)
            facts = {"alpha": np.zeros(site.n_cdus), "llm": None}
            return rl and replace(rl, details={**rl.details, "rl": _action(rl), **facts})

        deviation_k = self._deviation_k(observation)
        heeded = np.isfinite(deviation_k) & ~observation.tripped & ~_abstains(advice, site)
        freshness = heeded * 0.5 ** (observation.advice_age_s / self._options.half_life_s)
        rl = self._ppo.pursue(
            observation, lambda own_k: own_k + freshness * self._intent_k(observation, own_k)
        )
        if rl is None:
            return None
        heeded &= ~_abstains(rl, site)
        deviation_k = np.where(heeded, deviation_k, 0.0)
        alpha = heeded * freshness * self._alpha(observation, np.abs(deviation_k))
        # The tower serves every CDU, so it heeds advice no more than the most wary of them.
        wary = heeded | observation.tripped
        tower_alpha = float(alpha[wary].min()) if wary.any() else 0.0

        own, llm = _action(rl), _action(advice)
        checked, blocked = self._checked(observation, own, llm, deviation_k)
        weights: dict[str, Any] = dict(
            zip(_FIELDS, (alpha, alpha, site.per_branch(alpha), tower_alpha), strict=True)
        )
        blend: dict[str, Any] = {
            name: own[name] + weights[name] * (checked[name] - own[name]) for name in checked
        }
        details = {name: advice.details[name] for name in _PASSED_ON if name in advice.details}
        details |= {"alpha": alpha, "tower_alpha": tower_alpha, "rl": own, "llm": llm}
        details |= {"blocked": blocked, "advice_age_s": observation.advice_age_s}
        said = ""
        if alpha.any():
            details["most_advice_percent"] = percent = math.ceil(100 * alpha.max())
            said = f"The advisor's share of the blend is at most {percent}%."
        why = _blended(rl.reasons, weights, own, blend, observation.command)
        # The policy's reserve is in its own setpoints, and a blend may have less.
        kept = rl.keeps_reserve and (advice.keeps_reserve or not alpha.any())
        details = {**rl.details, **details}
        return replace(
            rl, **blend, keeps_reserve=kept, rationale=said, reasons=why, details=details
        )

    def _deviation_k(self, observation: Observation) -> Floats:
        """Each CDU's, signed. Under a ceiling, a CDU is far off when its peak is at the ceiling."""
        site, objective = self._site, observation.objective
        if objective.kind == "track":
            return site.mean_by_cdu(observation.branch_temperature_k) - objective.target_k
        peak_k = site.max_by_cdu(observation.branch_temperature_k)
        chip_k = site.max_by_cdu(observation.chip_temperature_k)
        over_k = np.fmax(
            peak_k - objective.ceiling_k, chip_k - (objective.chip_ceiling_k or np.nan)
        )
        return np.maximum(over_k + self._options.far_k, 0.0)

    def _intent_k(self, observation: Observation, own_k: Floats) -> Floats:
        """How far the advice would move each goal. It may lower a ceiling, but never raise it."""
        assert observation.advice is not None
        try:
            wanted_k = np.asarray(observation.advice.details.get("goals_k"), dtype=float)
            shift_k = np.broadcast_to(wanted_k, own_k.shape) - own_k
        except (TypeError, ValueError):  # Any controller may advise, and not all give goals.
            return np.zeros_like(own_k)
        reach_k = self._options.goal_reach_k
        most_k = reach_k if observation.objective.kind == "track" else 0.0
        return np.where(np.isfinite(shift_k), shift_k.clip(-reach_k, most_k), 0.0)

    def _alpha(self, observation: Observation, off_k: Floats) -> Floats:
        options, site = self._options, self._site
        temperature = np.maximum(1 - off_k / options.far_k, 0.0)
        energy = min(np.nan_to_num(observation.fan_power_w) / self._rated_w, 1.0)
        alpha = options.temperature_weight * temperature + options.energy_weight * energy
        steady = site.max_by_cdu(np.abs(observation.branch_trend_k_per_s)) < _STABLE_K_PER_S
        saving = steady & (off_k <= options.near_k) & (energy >= _HIGH_ENERGY)
        factor = np.select(
            [off_k >= options.far_k, saving], [options.far_factor, options.saving_factor], 1.0
        )
        return np.asarray(np.minimum(alpha * factor, 1.0))

    def _checked(
        self,
        observation: Observation,
        own: dict[str, Floats],
        llm: dict[str, Floats],
        deviation_k: Floats,
    ) -> tuple[dict[str, Floats], dict[str, Any]]:
        """The advice within the limits, less what pushes the wrong way, and where that was.

        The advisor checked it against the plant as it was when asked, which may be a minute ago.
        """
        bounds, near_k = Sight(self._site, observation).ranges, self._options.near_k
        checked = {name: llm[name].clip(*bounds[name]) for name in bounds if name in llm}
        if "valves" in llm:
            checked["valves"] = self._site.shares(llm["valves"].clip(min=0.0))
        hall_k = deviation_k[np.abs(deviation_k).argmax()]
        blocked = {}
        for name, off_k in (("supply_k", deviation_k), ("tower_k", hall_k)):
            if name in checked:
                push_k = checked[name] - getattr(observation.command, name)
                blocked[name] = np.asarray((np.abs(off_k) > near_k) & (push_k * off_k > 0))
                checked[name] = np.where(blocked[name], own[name], checked[name])
        return checked, blocked


def _action(proposal: Proposal) -> dict[str, Floats]:
    given = {name: getattr(proposal, name) for name in _FIELDS}
    return {name: np.asarray(value, float) for name, value in given.items() if value is not None}


def _blended(
    reasons: Sequence[Reason],
    weights: dict[str, Any],
    own: dict[str, Floats],
    blend: dict[str, Floats],
    in_force: coldloop.Setpoints,
) -> list[Reason]:
    """The policy's reasons at its share of the blend, less those for a move that advice undid."""
    kept = []
    for reason in reasons:
        name = ACTUATORS[reason.actuator].field
        if name in blend:
            at: Any = reason.cdu if np.ndim(own[name]) else ()
            was, alpha = getattr(in_force, name)[at], float(np.asarray(weights[name])[at])
            if (own[name][at] - was) * (blend[name][at] - was) < 0:
                continue
            if reason.kind is Because.AT_LIMIT and not np.isclose(own[name][at], blend[name][at]):
                continue
            reason = replace(reason, move=(1 - alpha) * reason.move)
        kept.append(reason)
    return kept


def _abstains(proposal: Proposal, site: coldloop.Site) -> Bools:
    return np.broadcast_to(np.asarray(proposal.abstain, dtype=bool), site.n_cdus)


@coldloop.hookimpl
def coldloop_controllers() -> dict[str, coldloop.Factory]:
    return {"hybrid": Hybrid}

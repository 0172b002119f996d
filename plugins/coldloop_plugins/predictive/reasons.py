"""Says what a plan rests on. Every number in the text is also in the details."""

from typing import Any

import numpy as np

from coldloop import ZERO_C_K, Floats, Observation, Proposal, Site
from coldloop_plugins.predictive.estimator import Estimator
from coldloop_plugins.predictive.planner import Plan
from coldloop_plugins.predictive.reserve import HEAVIEST, NOW, UNSEEN

_BINDS_K = 0.5
_NEGLIGIBLE_W = 50.0

_BINDING = {
    "capacity": "The plant's capacity binds: it has no more cooling to give {cdu}.",
    "ceiling": "The {limit} binds on {cdu}.",
    "reserve": "The reserve for the next job on {cdu} binds.",
    "range": "The setpoint's range binds.",
    "target": "No limit binds, so it weighs distance from the target against power.",
    "unseen": "The reserve for a heavier job than it has yet seen binds.",
    "none": "No limit binds.",
}


def explain(
    site: Site, seen: Observation, model: Estimator, plan: Plan
) -> tuple[str, dict[str, Any]]:
    left_out = model.lost | model.blind
    peak_k = np.where(left_out, -np.inf, plan.peak_k)
    slack_k = plan.limit_k - peak_k
    cdu = int(slack_k[HEAVIEST].argmin())
    binding = _binding(seen, plan, slack_k, cdu)
    now_k, heaviest_k = float(peak_k[NOW].max()), float(peak_k[HEAVIEST].max())

    limit = "ceiling" if seen.objective.kind == "energy" else "margin to the trip temperature"
    sentences = [
        _BINDING[binding].format(cdu=site.name_cdus(np.array([cdu])), limit=limit),
        f"It predicts a peak of {now_k - ZERO_C_K:.1f} °C at the present load, "
        f"and {heaviest_k - ZERO_C_K:.1f} °C at the heaviest that it is ready for.",
        _saving(seen, plan.saved_w),
        *_left_out(site, model),
    ]
    details = {
        "binding": binding,
        "binding_cdu": site.cdus[cdu],
        "predicted_peak_k": now_k,
        "reserve_peak_k": heaviest_k,
        "saved_w": plan.saved_w,
    }
    return " ".join(sentences), details | _learned(model)


def explain_abstention(site: Site, model: Estimator) -> Proposal:
    return Proposal(rationale=" ".join(_left_out(site, model)), details=_learned(model))


def _binding(seen: Observation, plan: Plan, slack_k: Floats, cdu: int) -> str:
    now_k, heaviest_k = slack_k[[NOW, HEAVIEST], cdu]
    if heaviest_k < _BINDS_K:
        if plan.flat_out[cdu] and heaviest_k < 0:
            return "capacity"
        return "ceiling" if now_k - heaviest_k < _BINDS_K else "reserve"
    if plan.at_least:
        return "range"
    if seen.objective.kind == "track":
        return "target"
    return "unseen" if slack_k[UNSEEN].min() < _BINDS_K else "none"


def _saving(seen: Observation, saved_w: float) -> str:
    if abs(saved_w) < _NEGLIGIBLE_W:
        return "It expects the same power as holding still."
    verb = "save" if saved_w > 0 else "spend"
    unchecked = ", by a model that no meter checks" * bool(
        np.isnan(seen.fan_power_w + seen.pump_power_w)
    )
    return f"It expects to {verb} {abs(saved_w) / 1e3:.1f} kW against holding still{unchecked}."


def _left_out(site: Site, model: Estimator) -> list[str]:
    causes = (
        (model.blind, "for want of a reading"),
        (model.lost & ~model.blind, "since its predictions there have been poor"),
    )
    return [
        f"It leaves {site.name_cdus(np.flatnonzero(cdus))} to the baseline, {why}."
        for cdus, why in causes
        if cdus.any()
    ]


def _learned(model: Estimator) -> dict[str, Any]:
    factors = {name: round(float(value), 3) for name, value in model.plant.factor.items()}
    return {"model_error_k": round(float(model.error_k.max()), 2), "factors": factors}

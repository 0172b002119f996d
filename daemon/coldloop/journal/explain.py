"""The built-in explanation: a tick in plain words, from nothing but its own record."""

import math

import numpy as np

from coldloop.control.guard import Intervention
from coldloop.control.record import BASELINE, Offer, TickRecord
from coldloop.signals import ZERO_C_K, Setpoints
from coldloop.site import ACTUATORS, Floats, Site
from coldloop.text import plain

_NOUNS = {"supply": "supply", "dp": "pressure", "valve": "valve shares", "tower": "tower"}
_BECAUSE = {
    "finite": "held {what}, as no number was given",
    "range": "kept {what} in range",
    "valve_floor": "kept {what} above their floor",
    "slew": "slowed {what} to the slew limit",
    "blind": "moved {what} towards full cooling, as a branch temperature is unknown",
    "trip": "set {what} for full cooling, as a branch has tripped",
    "dew_point": "kept {what} above the dew point",
}
_HANDED_BACK = {
    "paused": "the plant is with its BMS during the pause",
    "leak": "the plant is handed back to its BMS for a leak",
    "disabled": "the plant is handed back to its BMS, which has withdrawn its enable signal",
}
_QUOTE_LIMIT = 600


def explain(record: TickRecord) -> str:
    return " ".join(sentences(record))


def sentences(record: TickRecord) -> list[str]:
    """The state, who acted and why, what was sent, what the guard did, and any alarms."""
    said = [_state(record), *_reasons(record), _sent(record), *_guard(record)]
    for shadow in record.shadows:
        if shadow.command is not None:
            would = _setpoints(record.rules.site, shadow.command, record.previous)
            said.append(f"Beside it, {shadow.offer.controller} would have had {would}.")
    told = ("fallback", "locked_out") if record.fallback else ()
    return said + [f"Alarm: {alarm.text}" for alarm in record.alarms if alarm.code not in told]


def _state(record: TickRecord) -> str:
    site, objective, reading = record.rules.site, record.rules.objective, record.reading
    temperature_k = reading.branch_temperature_k
    known_k = temperature_k[np.isfinite(temperature_k)]
    if not known_k.size:
        return "No branch temperature is known."
    peak_k, mean_k = known_k.max(), known_k.mean()
    cdu, branch = site.branch_names[int((temperature_k == peak_k).argmax())]
    text = f"The hottest branch (CDU {cdu}, branch {branch}) is at {_amount('supply', peak_k)}"
    if objective.kind == "energy":
        text += f", {_gap(peak_k, objective.ceiling_k, 'ceiling')}"
    else:
        text += f", and the mean is {_amount('supply', mean_k)}"
        text += f", {_gap(mean_k, objective.target_k, 'target')}"
    load_w = reading.branch_power_w.sum()
    return text + ("." if math.isnan(load_w) else f", under {load_w / 1000:,.0f} kW of load.")


def _gap(value_k: float, aim_k: float, aim: str) -> str:
    side = "above" if value_k > aim_k else "below"
    distance = f"{abs(value_k - aim_k):.1f} K {side}" if abs(value_k - aim_k) >= 0.05 else "at"
    return f"{distance} the {aim_k - ZERO_C_K:g} °C {aim}"


def _reasons(record: TickRecord) -> list[str]:
    offer, proposal = record.offer, record.offer.proposal
    if record.paused:
        return ["Control is paused, which leaves the baseline.", record.baseline_reason]
    if record.fallback:
        why = f"The baseline stands in for {offer.controller}, which {_absence(offer)}."
        return [why, record.baseline_reason]
    if record.controller == BASELINE or proposal is None:
        return ["The baseline is in charge.", record.baseline_reason]
    age = f", on its proposal of {offer.age_s:.0f} s ago" if offer.age_s >= 0.5 else ""
    said = [f"{offer.controller} is in charge{age}."]
    if offer.fault is not None:
        said.append(f"That holds until it expires, as {offer.controller} {offer.fault.text}.")
    if offer.doubts:
        said.append("Its own reason is withheld, as the record does not bear it out.")
    elif proposal.rationale:
        said.append(f"Its reason: “{plain(proposal.rationale, _QUOTE_LIMIT)}”")
    if proposal.abstain is not None:
        cdus = record.rules.site.name_cdus(np.flatnonzero(proposal.abstain))
        said.append(f"It leaves {cdus} to the baseline.")
    return said


def _absence(offer: Offer) -> str:
    if offer.fault is None:
        return "has no current proposal" if offer.standing == "starting" else "abstains"
    since = {
        "locked_out": ", and is locked out until an operator swaps or resumes",
        "recovering": ", and must now answer well for a spell",
    }
    return offer.fault.text + since.get(offer.standing, "")


def _sent(record: TickRecord) -> str:
    if not record.rules.site.actuators:
        return "The site maps no setpoint, so there is nothing to send."
    setpoints = _setpoints(record.rules.site, record.command, record.previous)
    if record.reading.in_control:
        return f"Sent: {setpoints}."
    why = _HANDED_BACK.get(record.hand_back, "Coldloop is not writing")
    return f"Not sent, as {why}: {setpoints}."


def _setpoints(site: Site, command: Setpoints, previous: Setpoints) -> str:
    parts = []
    for actuator, name in ACTUATORS.items():
        if actuator in site.actuators:
            now = getattr(command, name)
            change = now - getattr(previous, name)
            moves = {(True, False): "raised to", (False, True): "lowered to"}
            up, down = bool(change.max() > 1e-6), bool(change.min() < -1e-6)
            verb = moves.get((up, down), "adjusted to" if up else "held at")
            parts.append(f"{_NOUNS[actuator]} {verb} {_amount(actuator, now, 2)}")
    return ", ".join(parts)


def _guard(record: TickRecord) -> list[str]:
    return [describe_intervention(record.rules.site, each) for each in record.interventions]


def describe_intervention(site: Site, intervention: Intervention) -> str:
    actuator, where = intervention.actuator, intervention.where
    what = "the tower"
    if actuator != "tower":
        cdus = np.unique(site.cdu_of_branch[where]) if actuator == "valve" else where
        everywhere = len(cdus) == site.n_cdus > 1
        what = f"{_NOUNS[actuator]} on {'every CDU' if everywhere else site.name_cdus(cdus)}"
    asked, applied = (_amount(actuator, x, 2) for x in (intervention.asked, intervention.applied))
    did = _BECAUSE[intervention.rule].format(what=what)
    return f"The guard {did}: asked {asked}, applied {applied}."


def _amount(actuator: str, values: Floats | float, decimals: int = 1) -> str:
    """One value, or the span of many, in the unit that people use."""
    offset, scale, unit = {"dp": (0.0, 1, " kPa"), "valve": (0.0, 100, "%")}.get(
        actuator, (ZERO_C_K, 1, " °C")
    )
    places = 0 if actuator == "valve" else decimals
    ends = [(float(end) - offset) * scale for end in (np.min(values), np.max(values))]
    shown = [f"{end:.{places}f}" if abs(end) < 1e6 else f"{end:.3g}" for end in ends]
    return "–".join(dict.fromkeys(shown)) + unit

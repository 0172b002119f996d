"""The paper's checks on direction (appendices E and G.1): no heating when hot, nor the reverse."""

from dataclasses import replace
from statistics import fmean
from typing import TypedDict

from coldloop import Because, Mode, Reason, Site
from coldloop_plugins.llm.terms import Action, Cdu, Frame, Side, View

# A smaller change is rounding.
_NOTICEABLE_K = 1e-6


class Correction(TypedDict):
    rule: str
    actuator: str
    #: None for the tower, whose values are over `Frame.datum_k`.
    cdu: str | None
    asked_k: float
    applied_k: float


def checked_supplies(
    frame: Frame, view: View, action: Action, corrections: list[Correction]
) -> Action:
    """A supply setpoint that would move the wrong way stays where it is."""
    settings = []
    for cdu, setting in zip(view.cdus, action.cdus, strict=True):
        if setting.supply_k is not None:
            side = _side(frame, [cdu])
            supply_k = _check(side, setting.supply_k, cdu.supply_k, cdu.name, corrections)
            setting = replace(setting, supply_k=supply_k)
        settings.append(setting)
    return replace(action, cdus=tuple(settings))


def checked_approach(
    frame: Frame, views: list[View], approach_k: float, in_force_k: float, made: list[Correction]
) -> float:
    """The paper's tower action is an offset that does not add up, so the middle level is "stay"."""
    side = _side(frame, [cdu for view in views for cdu in view.cdus if cdu.mode is not Mode.OUT])
    if not frame.absolute:
        return _check(side, approach_k, fmean(frame.approach_k), None, made)
    # Colder water can be the cheaper here, since it spares the facility's pump.
    return _check(side, approach_k, in_force_k, None, made) if side == "above" else approach_k


def reason(site: Site, frame: Frame, correction: Correction) -> Reason | None:
    """Why a setpoint was kept from warming. The model's own reasons are not known."""
    if correction["applied_k"] > correction["asked_k"]:
        return None
    cdu = None if correction["cdu"] is None else site.cdus.index(correction["cdu"])
    # Under a ceiling, it may have been a chip.
    if frame.saving and frame.chip_ceiling_k:
        return Reason(Because.AT_AIM, correction["actuator"], cdu)
    limit_k = frame.target_k + frame.band_k
    return Reason(Because.AT_AIM, correction["actuator"], cdu, "branch_temperature", limit=limit_k)


def _side(frame: Frame, cdus: list[Cdu]) -> Side:
    """A cool CDU may be cooled ahead of a job."""
    side = frame.side(*cdus)
    return "near" if side == "below" and any(cdu.announced_w for cdu in cdus) else side


def _check(
    side: Side,
    asked_k: float,
    stay_k: float,
    cdu: str | None,
    corrections: list[Correction],
) -> float:
    if side == "above" and asked_k > stay_k + _NOTICEABLE_K:
        rule = "no_heating_above_target"
    elif side == "below" and asked_k < stay_k - _NOTICEABLE_K:
        rule = "no_cooling_below_target"
    else:
        return asked_k
    actuator = "tower" if cdu is None else "supply"
    corrections.append(
        Correction(rule=rule, actuator=actuator, cdu=cdu, asked_k=asked_k, applied_k=stay_k)
    )
    return stay_k

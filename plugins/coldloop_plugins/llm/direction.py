"""The paper's checks on direction (appendices E and G.1): no heating when hot, nor the reverse."""

from dataclasses import replace
from statistics import fmean
from typing import TypedDict

from coldloop_plugins.llm.terms import Action, Frame, Standing, View

# A smaller change is rounding.
_NOTICEABLE_K = 1e-6


class Correction(TypedDict):
    rule: str
    actuator: str
    #: None for the tower, whose values are over the wet bulb.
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
            standing = frame.standing(cdu.known_k)
            supply_k = _check(standing, setting.supply_k, cdu.supply_k, cdu.name, corrections)
            setting = replace(setting, supply_k=supply_k)
        settings.append(setting)
    return replace(action, cdus=tuple(settings))


def checked_approach(
    frame: Frame, views: list[View], approach_k: float, corrections: list[Correction]
) -> float:
    """The paper's tower action is an offset that does not add up, so the middle level is "stay"."""
    known_k = [value for view in views for cdu in view.cdus for value in cdu.known_k]
    return _check(frame.standing(known_k), approach_k, fmean(frame.approach_k), None, corrections)


def _check(
    standing: Standing,
    asked_k: float,
    stay_k: float,
    cdu: str | None,
    corrections: list[Correction],
) -> float:
    if standing == "above" and asked_k > stay_k + _NOTICEABLE_K:
        rule = "no_heating_above_target"
    elif standing == "below" and asked_k < stay_k - _NOTICEABLE_K:
        rule = "no_cooling_below_target"
    else:
        return asked_k
    actuator = "tower" if cdu is None else "supply"
    corrections.append(
        Correction(rule=rule, actuator=actuator, cdu=cdu, asked_k=asked_k, applied_k=stay_k)
    )
    return stay_k

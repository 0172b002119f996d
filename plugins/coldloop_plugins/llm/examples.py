"""An expert's decisions, kept as facts so that either form can show them as few-shot examples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

import coldloop
from coldloop_plugins.llm.form import clip
from coldloop_plugins.llm.terms import Action, Cdu, Frame, Setting, View, celsius

#: By the objective.
SHIPPED = {kind: Path(__file__).with_name(f"examples-{kind}.json") for kind in ("track", "energy")}
_MAX_BYTES = 2**22


@dataclass(frozen=True)
class Example:
    view: View
    action: Action


class Examples(BaseModel):
    """In the order to show them, so that the first few cover the most kinds of case."""

    version: Literal[1] = 1
    teacher: str
    target_k: float
    examples: list[Example]
    #: The teacher's range of pressure, and whether its facility water is counted from 0 °C.
    dp_kpa: tuple[float, float] = (25.0, 38.0)
    absolute: bool = False
    #: Whether the teacher kept room for a sudden job itself.
    keeps_reserve: bool = False

    def fitted(self, frame: Frame, count: int) -> list[tuple[View, Action]]:
        """Moved to this site's target and range of pressure, and brought inside its limits."""
        shift_k = frame.target_k - self.target_k

        def pressure(dp_kpa: float) -> float:
            return float(np.interp(dp_kpa, self.dp_kpa, frame.dp_kpa))

        fitted = []
        for example in self.examples[:count]:
            view, approach_k = example.view, example.action.approach_k
            cdus = [_moved(cdu, shift_k, pressure) for cdu in view.cdus]
            settings = [_fitted(each, frame, shift_k, pressure) for each in example.action.cdus]
            if approach_k is not None and self.absolute != frame.absolute:
                air_c = celsius(view.wet_bulb_k or view.dry_bulb_k or coldloop.ZERO_C_K)
                approach_k += air_c if frame.absolute else -air_c
            whole = view.whole and replace(view.whole, hottest_k=view.whole.hottest_k + shift_k)
            view = replace(view, cdus=tuple(cdus), whole=whole)
            action = _offered(Action(tuple(settings), approach_k), frame)
            fitted.append((view, replace(action, reasoning=reasoning(frame, view, action))))
        return fitted


def load(path: Path, actuators: frozenset[str]) -> Examples:
    place = f"controllers.llm.examples_file = {str(path)!r}"
    try:
        with path.open("rb") as file:
            examples = Examples.model_validate_json(file.read(_MAX_BYTES))
    except OSError as error:
        raise coldloop.InputError(f"{place} cannot be read: {error.strerror}.") from None
    except ValidationError:
        examples = None
    if examples is None or not all(_whole(each, actuators) for each in examples.examples):
        raise coldloop.InputError(
            f"{place} does not hold examples for this site's actuators. "
            "Name the examples.json that `coldloop dataset` wrote with this config."
        )
    return examples


def reasoning(frame: Frame, view: View, action: Action) -> str:
    """Why an expert acted so, from the facts alone: of the CDU that is furthest from its target."""
    pairs = [pair for pair in zip(view.cdus, action.cdus, strict=True) if pair[0].known_k]
    if not pairs:
        return "No branch temperature is known."
    cdu, setting = max(pairs, key=lambda pair: off_target_k(frame, pair[0]))
    side = frame.side(cdu)
    trend = "" if cdu.trend == "unknown" else f" and {cdu.trend}"
    # Under a ceiling the target is ours alone, and a reader knows only the ceiling.
    sentences = [] if frame.saving else [f"CDU {cdu.name} is {side} target{trend}."]
    sentences.append(f"CDU {cdu.name}'s hottest branch is at {celsius(max(cdu.known_k)):.1f} °C.")
    if "supply" in frame.actuators and setting.supply_k is not None:
        supply_c = round(celsius(setting.supply_k))
        move_k = supply_c - celsius(cdu.supply_k)
        verb = "Lower" if move_k <= -1 else "Raise" if move_k >= 1 else "Set"
        sentences.append(f"{verb} its supply to {supply_c} °C.")
    if "valve" in frame.actuators and setting.valves and unevenness(cdu) > 0.5:
        busiest = cdu.powers_w.index(max(power_w or 0.0 for power_w in cdu.powers_w))
        if setting.valves[busiest] == max(setting.valves) > min(setting.valves):
            sentences.append("Its heat is uneven, so its busiest branch gets the most flow.")
    return " ".join(sentences)


def off_target_k(frame: Frame, cdu: Cdu) -> float:
    return abs(frame.level_k([cdu]) - frame.target_k) if cdu.known_k else 0.0


def unevenness(cdu: Cdu) -> float:
    """0 where all branches have the same heat, and 1 where one has none."""
    known_w = [power_w for power_w in cdu.powers_w if power_w is not None]
    return 1 - min(known_w) / max(known_w) if max(known_w, default=0.0) > 0 else 0.0


def _whole(example: Example, actuators: frozenset[str]) -> bool:
    cdus, settings = example.view.cdus, example.action.cdus
    given = {
        "supply": all(setting.supply_k is not None for setting in settings),
        "dp": all(setting.dp_kpa is not None for setting in settings),
        "valve": [len(each.valves or ()) for each in settings] == [len(c.powers_w) for c in cdus],
        "tower": example.action.approach_k is not None,
    }
    return len(cdus) == len(settings) and all(given[name] for name in actuators)


def _offered(action: Action, frame: Frame) -> Action:
    fields = {"supply": "supply_k", "dp": "dp_kpa", "valve": "valves"}
    absent: dict[str, Any] = {
        field: None for a, field in fields.items() if a not in frame.actuators
    }
    settings = tuple(replace(setting, **absent) for setting in action.cdus)
    return Action(settings, action.approach_k if "tower" in frame.actuators else None)


def _moved(cdu: Cdu, shift_k: float, pressure: Callable[[float], float]) -> Cdu:
    moved_k = tuple(None if value is None else value + shift_k for value in cdu.temperatures_k)
    return replace(
        cdu, temperatures_k=moved_k, supply_k=cdu.supply_k + shift_k, dp_kpa=pressure(cdu.dp_kpa)
    )


def _fitted(
    setting: Setting, frame: Frame, shift_k: float, pressure: Callable[[float], float]
) -> Setting:
    supply_k = setting.supply_k
    supply_k = None if supply_k is None else clip(supply_k + shift_k, frame.supply_k)
    dp_kpa = setting.dp_kpa and pressure(setting.dp_kpa)
    return Setting(setting.goal_k + shift_k, supply_k, dp_kpa, setting.valves)

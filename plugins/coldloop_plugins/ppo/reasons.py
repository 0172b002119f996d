"""Finds the readings behind a move, by asking the policy again with each put back as it was."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from coldloop import Because, Bools, Floats, Reason
from coldloop.points import ACTUATORS
from coldloop_plugins.ppo.contract import BRANCH, INPUTS, Sight, Tensors, some_cdus

#: For each setpoint that has a range: whether raising it cools.
COOLS = {"supply": -1, "dp": 1, "tower": -1}
#: How many answers ago a reading may have changed. A policy that eases, or that was held back,
#: goes on moving for some.
_AGO = (1, 2, 4, 8, 16, 32)
#: Parts of a move: a reading that accounts for less than the first is not named, and one that
#: accounts for the second ends the search further back.
_WORTH_NAMING, _MOST = 0.25, 0.6
#: The least move that is explained, as a part of the actuator's range.
_NOTICEABLE = 0.005
_NEAR_K = 1.5
#: A hall's move is tried on so many of its CDUs at most, since the tick waits for each trial.
_SAMPLE = 32
_NOTICE = "notice"
#: For each cause, the inputs that carry it. A point's name, or `_NOTICE`.
_CAUSES = {each.sensor: (name,) for name, each in INPUTS.items() if each.sensor} | {
    "branch_temperature": ("branch_temperature_k", "branch_trend_k_per_s"),
    "tower": ("tower_in_force_k",),
    "supply": ("supply_in_force_k",),
    _NOTICE: ("announced_w",),
}


@dataclass(frozen=True)
class _Answer:
    inputs: Tensors
    #: Within their ranges, with a value for each CDU of the site, or one for the hall.
    setpoints: dict[str, Floats]


class Memory:
    """One level of the hierarchy's last few answers, all of them about the same CDUs."""

    def __init__(self, ask: Callable[[Tensors], Tensors], seen: Bools) -> None:
        self._ask, self._seen = ask, seen
        self._answers: deque[_Answer] = deque(maxlen=max(_AGO) + 1)

    def add(self, inputs: Tensors, setpoints: dict[str, Floats]) -> None:
        self._answers.appendleft(_Answer(dict(inputs), setpoints))

    def explain(self, actuator: str, bounds: tuple[Any, Any]) -> list[Reason]:
        """Its largest move, by the most recent changes that account for most of it."""
        if len(self._answers) < 2:
            return []
        field = ACTUATORS[actuator].field
        values, before = (self._answers[ago].setpoints[field] for ago in (0, 1))
        moves = np.where(bounds[0] < bounds[1], np.nan_to_num(values - before), 0.0)
        at = np.unravel_index(np.abs(moves).argmax(), moves.shape)
        move, (low, high) = float(moves[at]), (np.asarray(bound)[at] for bound in bounds)
        if abs(move) <= _NOTICEABLE * (high - low):
            return []
        cdu = int(at[0]) if at else None
        shown = [self._answers[ago].inputs for ago in (0, *_AGO) if ago < len(self._answers)]
        if cdu is not None:
            row = int(np.count_nonzero(self._seen[:cdu]))
            shown = [some_cdus(each, slice(row, row + 1)) for each in shown]
        now, *earlier = _sampled(shown)
        causes = {
            cause: given
            for cause, names in _CAUSES.items()
            if cause != actuator and (given := [name for name in names if name in now])
        }
        # Each cause is put back in a hall of its own.
        trials = [now | {n: then[n] for n in ns} for then in earlier for ns in causes.values()]
        asked = self._ask({n: np.concatenate([each[n] for each in (now, *trials)]) for n in now})
        answers = asked[field].ravel().clip(low, high)
        parts = (answers[0] - answers[1:].reshape(len(earlier), -1)) / move
        ago = int(np.minimum(parts.max(axis=1), _MOST).argmax())
        reasons, left = [], 1.0
        for part, cause in sorted(zip(parts[ago].tolist(), causes, strict=True), reverse=True):
            if (part := min(part, left)) < _WORTH_NAMING:
                break
            left -= part
            change = self._change(causes[cause][0], shown[0], shown[ago + 1])
            kind, point = (Because.NOTICE, None) if cause == _NOTICE else (Because.READING, cause)
            if point or change > 0:
                reasons.append(Reason(kind, actuator, cdu, point, change, part * move))
        # Otherwise it only follows its setpoint in force, which something else has moved.
        return reasons if left < 0.5 else []

    def _change(self, name: str, now: Tensors, then: Tensors) -> float:
        """In the sum of powers, and in the highest of temperatures."""
        each = INPUTS[name]
        if each.unit != "W":
            return float(now[name].max()) - float(then[name].max())
        counted = now["branch_present"] if each.rank == BRANCH else 1.0
        change_w = float(np.sum((now[name] - then[name]) * counted))
        return change_w * (len(self._seen) if name == "fan_power_per_cdu_w" else 1)


def _sampled(shown: list[Tensors]) -> list[Tensors]:
    """The same CDUs of each: the hottest and busiest at each time, and a spread of the others."""
    _, count, width = shown[0]["branch_present"].shape
    if count <= _SAMPLE:
        return shown
    worst: set[int] = set()
    for each in shown:
        heat_k = each["branch_temperature_k"]
        rise_k = heat_k - each.get("supply_temperature_k", each["goal_k"])[..., None]
        for grid in (heat_k, rise_k, each.get("branch_power_w", heat_k)):
            worst.add(int(grid.argmax()) // width)
    spread = np.linspace(0, count - 1, _SAMPLE - len(worst), dtype=int).tolist()
    return [some_cdus(each, np.array(sorted({*worst, *spread}))) for each in shown]


def steady(sight: Sight, asked: dict[str, Floats], goals_k: Floats, tracks: bool) -> list[Reason]:
    """What holds the setpoints where they are, at the CDU that is hardest to hold to its goal."""
    site, seen = sight.site, sight.seen
    level = site.mean_by_cdu if tracks else site.max_by_cdu
    over_k = level(seen.branch_temperature_k) - goals_k
    chip_k = site.max_by_cdu(seen.chip_temperature_k) - (seen.objective.chip_ceiling_k or np.nan)
    worst_k = np.abs(over_k) if tracks else np.where(chip_k > over_k, chip_k, over_k)
    cdu = int(np.nanargmax(worst_k))
    point, limit_k, off_k = "branch_temperature", float(goals_k[cdu]), over_k[cdu]
    if not tracks and chip_k[cdu] > off_k:
        point, limit_k, off_k = "chip_temperature", seen.objective.chip_ceiling_k or 0, chip_k[cdu]
    at_limit, free = [], []
    for actuator in (name for name in COOLS if name in site.actuators):
        field, at = ACTUATORS[actuator].field, () if actuator == "tower" else cdu
        low, high = (float(np.asarray(bound)[at]) for bound in sight.ranges[field])
        value, in_force = asked[field][at], getattr(seen.command, field)[at]
        # The end that it would pass: that of most cooling for a CDU that is over its goal.
        end = high if COOLS[actuator] * off_k > 0 else low
        if low == high:
            continue
        if abs(value - end) <= _NOTICEABLE * (high - low):
            at_limit.append(Reason(Because.AT_LIMIT, actuator, cdu, limit=end))
            continue
        cooling = COOLS[actuator] * (value - in_force) / (high - low)
        if abs(cooling) > _NOTICEABLE:
            kind = Because.OVER_AIM if cooling > 0 else Because.UNDER_AIM
            if cooling * off_k > 0:
                free.append(Reason(kind, actuator, cdu, point, limit=limit_k))
        elif off_k <= _NEAR_K and (off_k >= -_NEAR_K or not tracks):
            kind = Because.AT_AIM if off_k >= -_NEAR_K else Because.RESERVE
            free.append(Reason(kind, actuator, cdu, point, limit=limit_k))
    return free + at_limit

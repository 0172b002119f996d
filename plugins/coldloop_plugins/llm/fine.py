"""The fine form: numbers alone, each one of a hundred levels, for a model that is tuned on them."""

import math
from statistics import fmean
from typing import Any

from coldloop import ZERO_C_K, Mode
from coldloop_plugins.llm.form import Form, Json, from_level, record, shares, to_level
from coldloop_plugins.llm.terms import Action, Cdu, Setting, View

TOP = 99
_AIR_K = (ZERO_C_K - 9.5, ZERO_C_K + 40.0)
_TREND_K_PER_S = (-2 / 60, 2 / 60)
#: A branch's load or flow, over its CDU's mean.
_RELATIVE = (0.0, 3.0)


class Fine(Form):
    """Nothing shown is made from a setpoint in force. A student would learn to copy it, and then
    drift; or take a rise that has only shrunk because the setpoint moved for a lighter load.

    So it tells two CDUs of one size apart by their places, and learns what each needs.
    """

    def instructions(self) -> str:
        parts = {"supply": "its supply", "dp": "its pressure", "valve": "each branch's flow"}
        asked = ", ".join(text for name, text in parts.items() if self.offers(name))
        return (
            "Every number is a level from 00, the lowest, to 99. After hall come the outdoor air, "
            "the hall's load, its heaviest CDU's, and its hottest branch. After each cdu come its "
            "size, load, temperature, place in the hall, trend, and any branches' loads.\n"
            'Answer in JSON. In "set", write '
            + "the tower's level, then " * self.offers("tower")
            + f"for each CDU {asked}, each as a space and two digits."
        )

    def sees(self, view: View) -> bool:
        """It has no word for an unknown value."""
        serving = [cdu for cdu in view.cdus if cdu.mode is not Mode.OUT]
        return (
            view.whole is not None
            and all(getattr(view, bulb) for bulb in self.frame.bulbs)
            and all(cdu.known_k and not math.isnan(cdu.load) for cdu in serving)
        )

    def question(self, view: View) -> str:
        assert view.whole is not None
        hall = [(getattr(view, bulb), _AIR_K) for bulb in self.frame.bulbs]
        hall += [(view.whole.load, (0, 1)), (view.whole.heaviest, (0, 1))]
        hall.append((view.whole.hottest_k, self._temperatures_k()))
        return f"hall{_words(hall)}" + "".join(f" cdu{self._state(cdu)}" for cdu in view.cdus)

    def schema(self, view: View) -> Json:
        pattern = f"^( [0-9][0-9]){{{len(self._ranges(view))}}}$"
        return record({"set": {"type": "string", "pattern": pattern}})

    def max_tokens(self, view: View) -> int:
        return 48 + 3 * len(self._ranges(view))

    def _encode(self, view: View, action: Action) -> Json:
        given: list[Any] = [action.approach_k] * self.offers("tower")
        for setting in action.cdus:
            valves = (setting.valves or ()) * self.offers("valve")
            given += [setting.supply_k] * self.offers("supply")
            given += [setting.dp_kpa] * self.offers("dp")
            given += [share * len(valves) for share in valves]
        return {"set": _words(list(zip(given, self._ranges(view), strict=True)))}

    def _decode(self, view: View, reply: Json) -> Action:
        pairs = zip(reply["set"].split(), self._ranges(view), strict=True)
        values = iter([from_level(int(word), bounds, TOP) for word, bounds in pairs])

        def taken(actuator: str) -> float | None:
            return next(values) if self.offers(actuator) else None

        approach_k, settings = taken("tower"), []
        for cdu in view.cdus:
            supply_k, dp_kpa = taken("supply"), taken("dp")
            valves = shares([next(values) for _ in cdu.powers_w if self.offers("valve")])
            settings.append(Setting(self.frame.aim_k, supply_k, dp_kpa, valves or None))
        return Action(tuple(settings), approach_k)

    def _ranges(self, view: View) -> list[tuple[float, float]]:
        """Of each number in a reply. No branch is cooler than its supply."""
        frame, (low_k, high_k) = self.frame, self.frame.supply_k
        ranges = [frame.approach_k] * self.offers("tower")
        for cdu in view.cdus:
            ranges += [(low_k, max(low_k, min(high_k, frame.aim_k)))] * self.offers("supply")
            ranges += [frame.dp_kpa] * self.offers("dp")
            ranges += [_RELATIVE] * len(cdu.powers_w) * self.offers("valve")
        return ranges

    def _state(self, cdu: Cdu) -> str:
        # One that is out of service is shown idle, and its answer is not used.
        level_k = self.frame.level_k([cdu]) if cdu.known_k else cdu.supply_k
        known_w = [power_w for power_w in cdu.powers_w if power_w is not None]
        mean_w = max(fmean(known_w or [0.0]), 1.0)
        values = [
            (math.log10(cdu.most_w), (4.0, 6.5)),
            (cdu.load if known_w else 0.0, (0.0, 1.0)),
            (level_k, self._temperatures_k()),
            (cdu.place, (0.0, 1.0)),
            (cdu.trend_k_per_s or 0.0, _TREND_K_PER_S),
        ]
        if self.offers("valve"):
            values += [(1.0 if w is None else w / mean_w, _RELATIVE) for w in cdu.powers_w]
        return _words(values)

    def _temperatures_k(self) -> tuple[float, float]:
        below_k, above_k = (20.0, 5.0) if self.frame.saving else (8.0, 17.0)
        return self.frame.aim_k - below_k, self.frame.aim_k + above_k


def _words(values: list[tuple[float, tuple[float, float]]]) -> str:
    return "".join(f" {to_level(value, bounds, TOP):02}" for value, bounds in values)

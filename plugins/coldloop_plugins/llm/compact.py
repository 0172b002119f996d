"""The compact form: a digit for each setting, since every token costs a small model's time."""

from collections.abc import Sequence
from statistics import fmean
from string import ascii_uppercase

from coldloop import Mode
from coldloop_plugins.llm.form import (
    TOP_TOWER_LEVEL,
    Form,
    Json,
    from_level,
    record,
    shares,
    to_level,
)
from coldloop_plugins.llm.terms import GOALS_K, Action, Cdu, Setting, View, celsius

#: Temperatures go in steps of 2 K, with 5 for the target.
_TEMPERATURES_K = (-10.0, 8.0)


class Compact(Form):
    """Each word of the answer lines up with one of the question: valves with heats, and then the
    supply with the load. A small model can already copy, so it learns that in few examples.
    """

    def instructions(self) -> str:
        parts = {
            "valve": "a digit for each branch's valve (0 the least, 9 the most)",
            "supply": "one for the supply (0 is {:g} C, 9 is {:g} C)".format(
                *map(celsius, self._supply_k())
            ),
            "dp": "one for the pressure (0 the lowest, 9 the highest)",
        }
        digits = [text for name, text in parts.items() if self.offers(name)]
        digits.append("one for the temperature to aim for (5 is the target, in steps of 1 K)")
        tower = " End with the tower's level, from 0 to 8." if self.offers("tower") else ""
        return (
            "You are given, for each CDU: its letter; a digit for each branch's heat (9 the most); "
            "the mean kW of a branch, in two digits or more; after a colon, a digit for each "
            "branch's temperature (5 is the target, in steps of 2 K); whether it is above target, "
            "near it or below; and its trend. chip70 is its hottest chip in C, +40 a job that will "
            "add 40 kW to each branch, and observe or out a CDU that you do not set. Last come the "
            "outdoor air and the tower's water, in C. "
            "? is unknown.\n"
            f'Answer in JSON. In "set", write for each CDU its letter, then {", ".join(digits)}.'
            + tower
        )

    def question(self, view: View) -> str:
        dry = self.frame.absolute and view.dry_bulb_k
        air_k = view.dry_bulb_k if dry else view.wet_bulb_k
        air, tower = (
            "?" if kelvin is None else f"{round(celsius(kelvin)):02}"
            for kelvin in (air_k, view.tower_temperature_k)
        )
        cdus = (letter + self._state(cdu) for letter, cdu in _lettered(view))
        return f"{' '.join(cdus)} tower{air}/{tower}"

    def schema(self, view: View) -> Json:
        words = [f"{letter}[0-9]{{{self._width(cdu)}}}" for letter, cdu in _lettered(view)]
        words += [f"tower[0-{TOP_TOWER_LEVEL}]"] * self.offers("tower")
        return record({"set": {"type": "string", "pattern": f"^{' '.join(words)}$"}})

    def max_tokens(self, view: View) -> int:
        return 48 + sum(2 + self._width(cdu) for cdu in view.cdus)

    def _encode(self, view: View, action: Action) -> Json:
        pairs = zip(_lettered(view), action.cdus, strict=True)
        words = [letter + self._digits(setting) for (letter, _), setting in pairs]
        if self.offers("tower") and action.approach_k is not None:
            level = to_level(action.approach_k, self.frame.approach_k, TOP_TOWER_LEVEL)
            words.append(f"tower{level}")
        return {"set": " ".join(words)}

    def _decode(self, view: View, reply: Json) -> Action:
        words = reply["set"].split()
        approach_k = None
        if self.offers("tower"):
            approach_k = from_level(int(words.pop()[-1]), self.frame.approach_k, TOP_TOWER_LEVEL)
        return Action(tuple(self._setting([*map(int, word[1:])]) for word in words), approach_k)

    def _state(self, cdu: Cdu) -> str:
        known_w = [max(power_w, 0.0) for power_w in cdu.powers_w if power_w is not None]
        load = f"{fmean(known_w) / 1000:02.0f}" if known_w else "??"
        heats = _levels(cdu.powers_w, (0.0, max(known_w, default=0.0)))
        temperatures = _levels(cdu.temperatures_k, self._about_target(_TEMPERATURES_K))
        words = [f"{heats}{load}:{temperatures}", self.frame.side(cdu), cdu.trend]
        if self.frame.chip_ceiling_k and cdu.chip_k:
            words.append(f"chip{celsius(cdu.chip_k):.0f}")
        if cdu.announced_w:
            words.append(f"{cdu.announced_w / len(cdu.powers_w) / 1000:+.0f}")
        return " ".join(words + [cdu.mode] * (cdu.mode is not Mode.CONTROL))

    def _digits(self, setting: Setting) -> str:
        digits = ""
        if self.offers("valve") and setting.valves is not None:
            floor = self.frame.valve_floor / len(setting.valves)
            digits += _levels(setting.valves, (floor, max(setting.valves)))
        if self.offers("supply"):
            digits += _levels([setting.supply_k], self._supply_k())
        if self.offers("dp"):
            digits += _levels([setting.dp_kpa], self.frame.dp_kpa)
        return digits + _levels([setting.goal_k], self._about_target(GOALS_K))

    def _setting(self, digits: list[int]) -> Setting:
        goal_k = from_level(digits.pop(), self._about_target(GOALS_K), 9)
        dp_kpa = from_level(digits.pop(), self.frame.dp_kpa, 9) if self.offers("dp") else None
        supply_k = from_level(digits.pop(), self._supply_k(), 9) if self.offers("supply") else None
        # The digits share out the flow that is left above the guard's floor.
        floor = self.frame.valve_floor
        valves = tuple(floor / len(digits) + (1 - floor) * share for share in shares(digits))
        return Setting(goal_k, supply_k, dp_kpa, valves or None)

    def _width(self, cdu: Cdu) -> int:
        valves = len(cdu.temperatures_k) * self.offers("valve")
        return valves + self.offers("supply") + self.offers("dp") + 1

    def _supply_k(self) -> tuple[float, float]:
        """No branch is cooler than its supply, so no level is spent above the target."""
        low_k, high_k = self.frame.supply_k
        return low_k, max(low_k, min(high_k, self.frame.target_k))

    def _about_target(self, offsets_k: tuple[float, float]) -> tuple[float, float]:
        return self.frame.target_k + offsets_k[0], self.frame.target_k + offsets_k[1]


def _lettered(view: View) -> list[tuple[str, Cdu]]:
    return list(zip(ascii_uppercase, view.cdus, strict=False))


def _levels(values: Sequence[float | None], bounds: tuple[float, float]) -> str:
    return "".join("?" if value is None else str(to_level(value, bounds, 9)) for value in values)

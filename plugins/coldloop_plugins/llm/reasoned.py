"""The paper's form: the reasoning first, then the action in the actuators' own units."""

from collections.abc import Iterable

import coldloop
from coldloop_plugins.llm.form import (
    TOP_TOWER_LEVEL,
    Form,
    Json,
    clip,
    from_level,
    record,
    shares,
    to_level,
)
from coldloop_plugins.llm.terms import GOALS_K, Action, Cdu, Setting, View, celsius

MAX_REASONING = 500
_MODES = {
    coldloop.Mode.CONTROL: "",
    coldloop.Mode.OBSERVE: " The BMS runs it, but it needs the tower's water.",
    coldloop.Mode.OUT: " It is out of service.",
}


class Reasoned(Form):
    """Every number is whole, since llama-server enforces bounds only on integers."""

    def instructions(self) -> str:
        parts = {
            "supply": "supply_c",
            "dp": "dp_kpa",
            "valve": "valves_pct, each branch's share of the flow",
        }
        keys = [text for name, text in parts.items() if self.offers(name)]
        tower = ' End with "tower_level", from 0 (the coldest) to 8.' * self.offers("tower")
        return (
            'Answer in JSON, with whole numbers. First give your "reasoning" in two or three short '
            'sentences, using only the facts given. Then, under "cdus", give for each CDU: '
            f"{'; '.join(['goal_c, the temperature to aim for', *keys])}.{tower}"
        )

    def question(self, view: View) -> str:
        air = f"Wet bulb {_celsius([view.wet_bulb_k])} C."
        if self.frame.absolute and view.dry_bulb_k:
            air = f"Outdoor air {_celsius([view.dry_bulb_k])} C."
        weather = f"{air} Tower water {_celsius([view.tower_temperature_k])} C."
        return "\n".join([weather, *map(self._state, view.cdus)])

    def schema(self, view: View) -> Json:
        properties = {
            "reasoning": {"type": "string", "maxLength": MAX_REASONING},
            "cdus": record({cdu.name: self._cdu_schema(cdu) for cdu in view.cdus}),
        }
        if self.offers("tower"):
            properties["tower_level"] = _whole(0, TOP_TOWER_LEVEL)
        return record(properties)

    def max_tokens(self, view: View) -> int:
        """Enough for a model that indents its JSON, and reasons in digits."""
        cdus = sum(64 + len(cdu.name.encode()) + 8 * len(cdu.powers_w) for cdu in view.cdus)
        return 32 + MAX_REASONING + cdus

    def _encode(self, view: View, action: Action) -> Json:
        pairs = zip(view.cdus, action.cdus, strict=True)
        reply: Json = {
            "reasoning": action.reasoning,
            "cdus": {cdu.name: self._numbers(setting) for cdu, setting in pairs},
        }
        if self.offers("tower") and action.approach_k is not None:
            bounds = self.frame.approach_k
            reply["tower_level"] = to_level(action.approach_k, bounds, TOP_TOWER_LEVEL)
        return reply

    def _decode(self, view: View, reply: Json) -> Action:
        approach_k = None
        if self.offers("tower"):
            approach_k = from_level(reply["tower_level"], self.frame.approach_k, TOP_TOWER_LEVEL)
        settings = tuple(self._setting(reply["cdus"][cdu.name]) for cdu in view.cdus)
        return Action(settings, approach_k, reply["reasoning"])

    def _state(self, cdu: Cdu) -> str:
        side = self.frame.side(cdu)
        label = "unknown" if side == "unknown" else f"{side} target"
        heats = " ".join("?" if w is None else f"{w / 1000:.0f}" for w in cdu.powers_w)
        trend = cdu.trend
        if cdu.trend_k_per_s is not None and trend != "steady":
            trend += f" {abs(cdu.trend_k_per_s) * 60:.1f} K/min"
        more = ""
        if self.frame.chip_ceiling_k:
            more += f" Hottest chip {_celsius([cdu.chip_k])} C."
        if cdu.announced_w:
            more += f" A job adds {cdu.announced_w / 1000:.0f} kW in {cdu.announced_in_s:.0f} s."
        return (
            f"CDU {cdu.name}: branches {_celsius(cdu.temperatures_k)} C, {label}, {trend}; heat "
            f"{heats} kW; supply {celsius(cdu.supply_k):.0f} C, {cdu.dp_kpa:.0f} kPa."
            f"{more}{_MODES[cdu.mode]}"
        )

    def _cdu_schema(self, cdu: Cdu) -> Json:
        properties = {"goal_c": _whole(*map(celsius, self._goals_k()))}
        if self.offers("supply"):
            properties["supply_c"] = _whole(*map(celsius, self.frame.supply_k))
        if self.offers("dp"):
            properties["dp_kpa"] = _whole(*self.frame.dp_kpa)
        if self.offers("valve"):
            count = len(cdu.temperatures_k)
            sizes = {"minItems": count, "maxItems": count}
            properties["valves_pct"] = {"type": "array", "items": _whole(0, 100), **sizes}
        return record(properties)

    def _numbers(self, setting: Setting) -> Json:
        numbers: Json = {"goal_c": round(celsius(clip(setting.goal_k, self._goals_k())))}
        if self.offers("supply") and setting.supply_k is not None:
            numbers["supply_c"] = round(celsius(clip(setting.supply_k, self.frame.supply_k)))
        if self.offers("dp") and setting.dp_kpa is not None:
            numbers["dp_kpa"] = round(clip(setting.dp_kpa, self.frame.dp_kpa))
        if self.offers("valve") and setting.valves is not None:
            numbers["valves_pct"] = [round(100 * share) for share in setting.valves]
        return numbers

    def _setting(self, numbers: Json) -> Setting:
        """A bound that is not whole was rounded for the schema, so it is applied again."""
        frame, zero_k = self.frame, coldloop.ZERO_C_K
        return Setting(
            clip(numbers["goal_c"] + zero_k, self._goals_k()),
            clip(numbers["supply_c"] + zero_k, frame.supply_k) if self.offers("supply") else None,
            float(clip(numbers["dp_kpa"], frame.dp_kpa)) if self.offers("dp") else None,
            shares(numbers["valves_pct"]) if self.offers("valve") else None,
        )

    def _goals_k(self) -> tuple[float, float]:
        return self.frame.target_k + GOALS_K[0], self.frame.target_k + GOALS_K[1]


def _whole(low: float, high: float) -> Json:
    return {"type": "integer", "minimum": round(low), "maximum": round(high)}


def _celsius(temperatures_k: Iterable[float | None]) -> str:
    return " ".join("?" if value is None else f"{celsius(value):.1f}" for value in temperatures_k)

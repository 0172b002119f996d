"""What the forms of prompt and reply share. Serving and `coldloop dataset` both go through here."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from coldloop.chat import Message
from coldloop_plugins.llm.prompt import Prompt
from coldloop_plugins.llm.terms import Action, Frame, View, celsius

Json = dict[str, Any]

#: The paper's nine levels are numbered 0 to 8.
TOP_TOWER_LEVEL = 8

_PHYSICS = (
    "You control the liquid cooling of a data centre. Each CDU sends coolant through its branches. "
    "A colder supply, more pressure and a lower tower level cool more. Pressure costs pump power, "
    "and a low tower level costs fan power. Give a branch with more heat more of the flow."
)
_CHILLER = " Facility water that is colder than the outdoor air can make it costs chiller power."


class BadReply(Exception):
    """Says what is wrong, in words that the model is then shown."""


class Form(ABC):
    def __init__(self, frame: Frame, prompt: Prompt | None = None) -> None:
        self.frame, self._prompt = frame, prompt or Prompt(None)

    @abstractmethod
    def instructions(self) -> str: ...

    @abstractmethod
    def question(self, view: View) -> str: ...

    @abstractmethod
    def schema(self, view: View) -> Json: ...

    @abstractmethod
    def max_tokens(self, view: View) -> int: ...

    @abstractmethod
    def _encode(self, view: View, action: Action) -> Json: ...

    @abstractmethod
    def _decode(self, view: View, reply: Json) -> Action: ...

    def sees(self, view: View) -> bool:
        """Whether enough is known to ask."""
        return True

    def prefix(self, tuned: bool, examples: Sequence[tuple[View, Action]] = ()) -> list[Message]:
        """The same in every request, so that the server can cache it."""
        parts = {
            "physics": _PHYSICS + _CHILLER * self.frame.chiller,
            "limits": self._limits(),
            "instructions": self.instructions(),
        }
        default = parts["limits"] if tuned else "\n".join(parts.values())
        shown = (
            []
            if tuned
            else [each for one in examples if self.sees(one[0]) for each in self.exchange(*one)]
        )
        system = self._prompt.prefix(self.frame, default, parts)
        return [{"role": "system", "content": system}, *shown]

    def ask(self, view: View) -> Message:
        return {
            "role": "user",
            "content": self._prompt.state(self.frame, self.question(view), view),
        }

    def exchange(self, view: View, action: Action) -> list[Message]:
        answer = json.dumps(self._encode(view, action), separators=(",", ":"), ensure_ascii=False)
        return [self.ask(view), {"role": "assistant", "content": answer}]

    def parse(self, view: View, text: str) -> Action:
        """Holds the reply to the schema once more, since some servers ignore it."""
        from jsonschema import Draft202012Validator

        try:
            reply = json.loads(text)
            problem = next(Draft202012Validator(self.schema(view)).iter_errors(reply), None)
            # JSON can spell half of a surrogate pair, which nothing after this could store.
            json.dumps(reply, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            raise BadReply("it is not one JSON object") from None
        if problem is not None:
            raise BadReply(f"at {problem.json_path[:120]}, {problem.message[-200:]}")
        return self._decode(view, reply)

    def offers(self, actuator: str) -> bool:
        return actuator in self.frame.actuators

    def _limits(self) -> str:
        frame = self.frame
        target_c, ceiling_c = celsius(frame.target_k), celsius(frame.aim_k)
        aim = f"Hold {target_c:g} C."
        if frame.saving:
            aim = f"Save power. Hold the hottest branch at {target_c:g} C, under {ceiling_c:g} C."
            if frame.chip_ceiling_k:
                aim += f" Keep chips under {celsius(frame.chip_ceiling_k):g} C."
        datum = "C" if frame.absolute else "K over wet bulb"
        ranges = {
            "supply": "Supply {:g}-{:g} C.".format(*map(celsius, frame.supply_k)),
            "dp": "Pressure {:g}-{:g} kPa.".format(*frame.dp_kpa),
            "tower": "Tower {:g}-{:g} ".format(*frame.approach_k) + f"{datum}.",
        }
        return " ".join([aim, *(text for name, text in ranges.items() if self.offers(name))])


def clip(value: float, bounds: tuple[float, float]) -> float:
    return min(max(value, bounds[0]), bounds[1])


def to_level(value: float, bounds: tuple[float, float], top: int) -> int:
    """The nearest of the even steps from 0, at the lower bound, to `top`."""
    low, high = bounds
    return round(top * (clip(value, bounds) - low) / (high - low)) if high > low else 0


def from_level(level: int, bounds: tuple[float, float], top: int) -> float:
    return clip(bounds[0] + (bounds[1] - bounds[0]) * level / top, bounds)


def shares(weights: Sequence[float]) -> tuple[float, ...]:
    total = sum(weights)
    return tuple(weight / total if total else 1 / len(weights) for weight in weights)


def record(properties: Json) -> Json:
    """The schema of an object with just these keys, in this order."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }

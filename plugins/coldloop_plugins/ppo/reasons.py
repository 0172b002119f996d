"""Finds the inputs that moved an action, by asking the policy again with each set to neutral."""

from collections.abc import Callable, Iterable

import numpy as np

from coldloop import Bools
from coldloop_plugins.ppo.contract import HALL, Tensors

MILD_WET_BULB_K = 288.15

#: For each output, its name in a sentence and the least change that is worth a mention.
_OUTPUTS = {
    "supply_k": ("supply setpoint", 0.05),
    "dp_kpa": ("pump pressure", 0.05),
    "valves": ("valve split", 0.005),
    "tower_k": ("tower setpoint", 0.05),
}
_INPUTS = {
    "branch_temperature_k": "branch temperature",
    "branch_trend_k_per_s": "the temperature trend",
    "branch_power_w": "the load",
    "supply_temperature_k": "the measured supply temperature",
    "wet_bulb_k": "the wet bulb",
    "tower_temperature_k": "the tower's water temperature",
    "fan_power_per_cdu_w": "fan power",
}

#: For each output, how far each input moved it, in the output's unit.
Effects = dict[str, dict[str, float]]


#: What `probe` takes its neutral values from, beside the inputs of the policy itself.
NEEDED = ("goal_k", "supply_in_force_k", "tower_in_force_k")


def probe(
    ask: Callable[[Tensors], Tensors],
    inputs: Tensors,
    outputs: Iterable[str],
    cdu: int | None = None,
) -> tuple[Tensors, Effects]:
    """One hall's answers, and what moved them, or moved those for one CDU.

    Each reading is changed in a hall of its own.
    """
    neutral = {
        "branch_temperature_k": inputs["goal_k"][0, :, None],
        "supply_temperature_k": inputs["supply_in_force_k"][0],
        "wet_bulb_k": MILD_WET_BULB_K,
        "tower_temperature_k": inputs["tower_in_force_k"][0],
    }
    probed = [name for name in _INPUTS if name in inputs]
    halls = {name: tensor.repeat(len(probed) + 1, axis=0) for name, tensor in inputs.items()}
    for hall, name in enumerate(probed, start=1):
        halls[name][hall] = neutral.get(name, 0.0)
    answers = ask(halls)
    found: Effects = {}
    for output in outputs:
        wanted = answers[output] if cdu is None else answers[output][:, cdu]
        by_hall = wanted.reshape(len(probed) + 1, -1)
        moved = np.abs(by_hall[1:] - by_hall[0]).max(axis=1).tolist()
        found[output] = {name: round(m, 3) for name, m in zip(probed, moved, strict=True)}
    return {name: answer[0] for name, answer in answers.items()}, found


def some_cdus(inputs: Tensors, which: Bools | slice) -> Tensors:
    return {name: t if t.ndim == HALL else t[:, which] for name, t in inputs.items()}


def rationale(cdu: str, at_cdu: Effects, for_hall: Effects) -> str:
    parts = [f"At CDU {cdu}, {_sentence(at_cdu)}"] if at_cdu else []
    parts += [f"For the hall, {_sentence(for_hall)}"] if for_hall else []
    return " ".join(["The policy was asked again with each reading changed.", *parts])


def _sentence(found: Effects) -> str:
    """Such as "the supply setpoint follows the load and branch temperature." Strongest first."""
    said = []
    for output, moved in found.items():
        label, least = _OUTPUTS[output]
        least = max([least, *(change / 3 for change in moved.values())])
        strongest = sorted((n for n in moved if moved[n] >= least), key=lambda n: -moved[n])[:2]
        causes = " and ".join(_INPUTS[name] for name in strongest)
        said.append(f"the {label} follows {causes or 'no single reading'}")
    return "; ".join(said) + "."

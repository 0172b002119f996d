"""How far a model's answers are from its teacher's, in the actuators' own units."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

import torch

from coldloop_plugins.llm.form import BadReply
from coldloop_plugins.llm.terms import Action
from coldloop_plugins.llm.training.samples import Sample
from coldloop_plugins.llm.training.tokens import tokenise

_BATCH = 16


def report(model: Any, tokenizer: Any, samples: Sequence[Sample]) -> dict[str, Any]:
    """The model writes freely here, with no schema to hold it."""
    replies = [
        reply
        for first in range(0, len(samples), _BATCH)
        for reply in _replies(model, tokenizer, samples[first : first + _BATCH])
    ]
    return score(samples, replies)


def score(samples: Sequence[Sample], replies: Sequence[str]) -> dict[str, Any]:
    """Mean absolute errors. The best constant's show how much there was to learn."""
    errors: dict[str, list[float]] = defaultdict(list)
    taught: dict[str, list[float]] = defaultdict(list)
    valid = 0
    for sample, reply in zip(samples, replies, strict=True):
        wanted = _values(sample.facts.action)
        if sample.facts.form == "fine":
            del wanted["goal_k"]
        for name, values in wanted.items():
            taught[name] += values
        with contextlib.suppress(BadReply):
            given = _values(sample.facts.wording.parse(sample.facts.view, reply))
            valid += 1
            for name, values in wanted.items():
                errors[name] += [abs(a - b) for a, b in zip(values, given[name], strict=True)]
    middles = {name: median(values) for name, values in taught.items()}
    return {
        "samples": len(samples),
        "valid": valid,
        "error": {name: fmean(errors[name]) if errors[name] else None for name in taught},
        "constant_error": {
            name: fmean(abs(value - middles[name]) for value in values)
            for name, values in taught.items()
        },
    }


def _values(action: Action) -> dict[str, list[float]]:
    values = {
        "supply_k": [each.supply_k for each in action.cdus if each.supply_k is not None],
        "dp_kpa": [each.dp_kpa for each in action.cdus if each.dp_kpa is not None],
        "valve_share": [share for each in action.cdus for share in each.valves or ()],
        "tower_k": [] if action.approach_k is None else [action.approach_k],
        "goal_k": [each.goal_k for each in action.cdus],
    }
    return {name: found for name, found in values.items() if found}


def _replies(model: Any, tokenizer: Any, samples: Sequence[Sample]) -> list[str]:
    tokens = [tokenise(tokenizer, sample) for sample in samples]
    prompts = tokenizer.pad(
        {"input_ids": [each.prompt for each in tokens]}, padding_side="left", return_tensors="pt"
    ).to(model.device)
    with torch.inference_mode():
        written = model.eval().generate(
            **prompts,
            do_sample=False,
            use_cache=True,
            max_new_tokens=int(1.25 * max(len(each.reply) for each in tokens)),
            pad_token_id=tokenizer.pad_token_id,
        )
    replies = written[:, prompts["input_ids"].shape[1] :]
    return list(tokenizer.batch_decode(replies, skip_special_tokens=True))

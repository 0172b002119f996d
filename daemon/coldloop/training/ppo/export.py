"""Writes the two trained policies, with their features and scaling, as one ONNX file."""

import io
import warnings
from pathlib import Path

import onnx
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from coldloop.training.ppo.hall import STEP_S
from coldloop.training.ppo.recipe import META_STEPS, Recipe
from coldloop_plugins.ppo.contract import (
    CABINET_OUTPUTS,
    FORMAT_VERSION,
    INPUTS,
    META_OUTPUTS,
    METADATA_KEY,
    Metadata,
    Tensors,
)

OUTPUTS = META_OUTPUTS | CABINET_OUTPUTS


class Hierarchy(nn.Module):
    """Both policies without their exploration, from the contract's inputs to its outputs."""

    def __init__(
        self, recipe: Recipe, meta: ActorCriticPolicy, cabinet: ActorCriticPolicy, steps: int
    ) -> None:
        super().__init__()
        self.recipe, self.meta, self.cabinet, self.steps = recipe, meta, cabinet, steps

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        x, recipe = dict(zip(INPUTS, tensors, strict=True)), self.recipe
        return (
            *recipe.meta_outputs(x, _likeliest(self.meta, recipe.meta_features(x))),
            *recipe.cabinet_outputs(x, _likeliest(self.cabinet, recipe.cabinet_features(x))),
        )


def _likeliest(policy: ActorCriticPolicy, features: Tensor) -> Tensor:
    answer: Tensor = policy.action_net(policy.mlp_extractor.forward_actor(features))
    space = policy.action_space
    if isinstance(space, spaces.MultiDiscrete):
        return answer.reshape(answer.shape[0], -1, int(space.nvec[0])).argmax(-1)
    assert isinstance(space, spaces.Box)
    return answer.clamp(float(space.low.min()), float(space.high.max()))


def export(hierarchy: Hierarchy, sample: Tensors, seed: int, path: Path) -> None:
    recipe = hierarchy.recipe
    free = ["halls", "cdus", "branches"][: 3 if recipe.any_branches else 2]
    ranks = {name: each.rank for name, each in INPUTS.items()} | OUTPUTS
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor needs onnxscript and a minute.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            hierarchy,
            tuple(torch.from_numpy(sample[name]) for name in INPUTS),
            graph,  # type: ignore[arg-type]
            input_names=list(INPUTS),
            output_names=list(OUTPUTS),
            dynamic_axes={name: dict(enumerate(free[:rank])) for name, rank in ranks.items()},
            opset_version=18,
            dynamo=False,
        )
    model = onnx.load_from_string(graph.getvalue())
    metadata = Metadata(
        format_version=FORMAT_VERSION,
        inputs={tensor.name: INPUTS[tensor.name].unit for tensor in model.graph.input},
        step_s=STEP_S,
        meta_steps=META_STEPS,
        objective=recipe.objective,
        actuators=recipe.actuators,
        recipe=recipe.name,
        seed=seed,
        steps=hierarchy.steps,
    )
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
    partial = path.with_suffix(".partial")
    partial.write_bytes(model.SerializeToString())
    partial.replace(path)

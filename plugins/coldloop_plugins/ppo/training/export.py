"""Writes the two trained policies, with their features and scaling, as one ONNX file."""

import io
import warnings
from pathlib import Path

import onnx
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from coldloop_plugins.ppo.contract import (
    CABINET_OUTPUTS,
    FORMAT_VERSION,
    INPUTS,
    META_OUTPUTS,
    METADATA_KEY,
    Hall,
    Metadata,
    Size,
)
from coldloop_plugins.ppo.training.hall import STEP_S, Halls
from coldloop_plugins.ppo.training.recipe import META_STEPS, Recipe
from coldloop_plugins.ppo.training.scores import Score

OUTPUTS = META_OUTPUTS | CABINET_OUTPUTS


class Hierarchy(nn.Module):
    """Both policies without their exploration, from the contract's inputs to its outputs."""

    def __init__(
        self, recipe: Recipe, meta: ActorCriticPolicy, cabinet: ActorCriticPolicy, steps: int
    ) -> None:
        super().__init__()
        #: The inputs that `forward` takes, in order. The exporter drops those that are not used.
        self.names: list[str] = []
        #: What training added: the untrained recipe's scores, and these policies'.
        self.scores: dict[str, Score] = {}
        self.recipe, self.meta, self.cabinet, self.steps = recipe, meta, cabinet, steps

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        x, recipe = dict(zip(self.names, tensors, strict=True)), self.recipe
        return (
            *recipe.meta_outputs(x, likeliest(self.meta, recipe.meta_features(x))),
            *recipe.cabinet_outputs(x, likeliest(self.cabinet, recipe.cabinet_features(x))),
        )


def likeliest(policy: ActorCriticPolicy, features: Tensor) -> Tensor:
    answer: Tensor = policy.action_net(policy.mlp_extractor.forward_actor(features))
    space = policy.action_space
    if isinstance(space, spaces.MultiDiscrete):
        return answer.reshape(answer.shape[0], -1, int(space.nvec[0])).argmax(-1)
    assert isinstance(space, spaces.Box)
    return answer.clamp(float(space.low.min()), float(space.high.max()))


def export(hierarchy: Hierarchy, halls: Halls, seed: int, path: Path) -> None:
    sample, site, hall = halls.inputs(), halls.site, halls.model
    recipe, hierarchy.names = hierarchy.recipe, list(sample)
    free = ["halls", "cdus", "branches"][: 3 if recipe.any_branches else 2]
    ranks = {name: INPUTS[name].rank for name in sample} | OUTPUTS
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor needs onnxscript and a minute.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", "torch.tensor results are registered as constants")
        torch.onnx.export(
            hierarchy,
            tuple(map(torch.from_numpy, sample.values())),
            graph,  # type: ignore[arg-type]
            input_names=hierarchy.names,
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
        hall=Hall(
            rejection=hall.rejection,
            chiller=hall.has_chiller or "chiller_power" in site.sensors,
            dp_kpa=halls.limits.dp_kpa,
            cdu_load_w=float(site.sum_by_cdu(hall.full_load_w).max()),
        ),
        cdus={
            cdu: Size(**{name: float(values[at]) for name, values in recipe.sizes.items()})
            for at, cdu in enumerate(site.cdus)
            if recipe.sizes
        },
        keeps_reserve=recipe.keeps_reserve,
    )
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
    partial = path.with_suffix(".partial")
    partial.write_bytes(model.SerializeToString())
    partial.replace(path)

"""Observations and small policy files for the tests of `ppo` and `hybrid`."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import coldloop
from coldloop.control.record import Rules
from coldloop.control.step import observe
from coldloop.site import numbered
from coldloop_plugins.llm.training.rehearsal import rehearse
from tests.support import ROOT

C = coldloop.ZERO_C_K
SITE = coldloop.Site.uniform()
#: What version 0.1.0 wrote for `coldloop train --steps 0 --set objective.kind=energy`.
RELEASED = Path(__file__).with_name("released")
AI_HALL = ROOT / "examples/ai-hall.toml"
ENERGY = coldloop.Objective(kind="energy")


def ragged(counts, **more):
    return coldloop.Site(numbered(len(counts)), tuple(map(numbered, counts)), **more)


def observation(site=SITE, celsius=30.0, load_w=90e3, wet_bulb_c=15.0, **changes):
    """`celsius` and `load_w` are one number, or one for each CDU."""
    temperature_k = C + site.per_branch(np.broadcast_to(celsius, site.n_cdus))
    load_w = np.broadcast_to(load_w, site.n_cdus)
    reading = coldloop.Reading(
        branch_temperature_k=temperature_k,
        branch_power_w=site.per_branch(load_w) * site.equal_shares,
        supply_temperature_k=np.maximum(site.mean_by_cdu(temperature_k) - load_w / 17e3, C + 1),
        wet_bulb_k=C + wet_bulb_c,
        tower_temperature_k=C + wet_bulb_c + 5,
        fan_power_w=4e3 * site.n_cdus,
    )
    rules = Rules(site, changes.get("limits", coldloop.Limits()), coldloop.Objective(), 1.0)
    return replace(observe(reading, None, rules, 0, 0.0).observation, **changes)


def on_its_model(settings, controller, hours):
    loop = settings.loop.model_copy(update={"period_s": 15.0})
    run = rehearse(settings.model_copy(update={"loop": loop}), controller, hours * 3600)
    return [record for record, _ in run]


#: As docs/ppo.md gives it: supply is 6 K under the goal, and the tower 4 K over the wet bulb.
OWN_GRAPH = """
<ir_version: 10, opset_import: ["" : 18]>
own (float[halls, cdus] goal_k, float[halls, cdus] dp_in_force_kpa,
     float[halls, cdus, branches] branch_power_w, float[halls] wet_bulb_k)
    => (float[halls, cdus] meta_goal_k, float[halls] tower_k, float[halls, cdus] supply_k,
        float[halls, cdus] dp_kpa, float[halls, cdus, branches] valves)
    <float rise = {6.0}, float approach = {4.0}> {
  meta_goal_k = Identity(goal_k)
  tower_k = Add(wet_bulb_k, approach)
  supply_k = Sub(goal_k, rise)
  dp_kpa = Identity(dp_in_force_kpa)
  valves = Identity(branch_power_w)
}
"""
OWN_INPUTS = {"goal_k": "K", "dp_in_force_kpa": "kPa", "branch_power_w": "W", "wet_bulb_k": "K"}


def own_policy(path, graph=OWN_GRAPH, **changes):
    model = onnx.parser.parse_model(graph)
    about = {"format_version": 1, "inputs": OWN_INPUTS, "step_s": 5, "meta_steps": 3}
    about |= {"objective": "track", "recipe": "rule", "seed": 0}
    onnx.helper.set_model_props(model, {"coldloop": json.dumps(about | changes)})
    onnx.save(model, path)
    return str(path)

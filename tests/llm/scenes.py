"""Observations and replies for the tests of the `llm` controller."""

import json
from pathlib import Path

import numpy as np

import coldloop
from coldloop_plugins.llm.controller import Llm
from coldloop_plugins.llm.terms import views

C = coldloop.ZERO_C_K
SITE = coldloop.Site.uniform()
#: Two datasets that version 0.1.0 wrote, and an adapter for a tiny model, from the compact one.
RELEASED = Path(__file__).with_name("released")


def observation(site=SITE, celsius=30.0, time_s=0.0, **more):
    """`celsius` is one number, or one for each CDU. The supply in force is 28 °C."""
    resting = coldloop.Setpoints.resting(site, C + 20)
    fields = {
        "branch_temperature_k": C + site.per_branch(np.broadcast_to(celsius, site.n_cdus)),
        "branch_power_w": np.full(site.n_branches, 20e3),
        "supply_temperature_k": resting.supply_k,
        "wet_bulb_k": C + 20,
        "tower_temperature_k": C + 25,
        "branch_trend_k_per_s": np.zeros(site.n_branches),
        "tripped": np.zeros(site.n_cdus, bool),
        "limits": coldloop.Limits(),
        "objective": coldloop.Objective(),
    }
    return coldloop.Observation(
        **fields | more, tick=0, time_s=time_s, command=resting, baseline=resting, limited=()
    )


def view(site, seen, group):
    return views(site, seen, [group], np.full(site.n_cdus, 1e5))[0]


def controller(server, site=SITE, table=None, **options):
    return Llm(site, {"llm": server.table(**table or {}), **options})


def names_in(body):
    schema = body["response_format"]["json_schema"]["schema"]
    return list(schema["properties"]["cdus"]["properties"])


def sensible(supply_c=25, tower_level=4, reasoning="It needs cooling."):
    """A valid reply in the reasoned form, for CDUs of three branches."""

    def reply(body):
        cdu = {"goal_c": 29, "supply_c": supply_c, "dp_kpa": 33, "valves_pct": [50, 25, 25]}
        cdus = dict.fromkeys(names_in(body), cdu)
        return json.dumps({"reasoning": reasoning, "cdus": cdus, "tower_level": tower_level})

    return reply

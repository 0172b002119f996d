"""Observations and replies for the tests of the `llm` controller."""

import json

import numpy as np

import coldloop
from coldloop_plugins.llm.controller import Llm

C = coldloop.ZERO_C_K
SITE = coldloop.Site.uniform()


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

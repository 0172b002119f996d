"""Halls of every kind, and their trends."""

from dataclasses import replace

import numpy as np

from coldloop import parse_table
from coldloop.config.settings import Settings
from coldloop.model import hall_of
from coldloop.model.sampling import sample
from coldloop.model.trends import Trends
from coldloop.model.workload import open_workload
from coldloop.points import POINTS, Scope
from tests.support import ROOT

AI_HALL = ROOT / "examples/ai-hall.toml"
KINDS = {
    "dry cooler": {"rejection": "dry_cooler"},
    "pads and chiller": {"rejection": "dry_cooler", "pads": True, "chiller": True, "chips": True},
    "tower and chiller": {"rejection": "tower", "chiller": True},
    "chiller alone": {"rejection": "none", "chiller": True},
    "others' water": {"rejection": "none"},
}


def settings_of(model, branches=(1, 3, 2), **tables):
    rated_w = dict(zip("ABC", ["1.35 MW", "600 kW", "250 kW"], strict=True))
    config = {
        "site": {"cdus": list("ABC"), "branches": list(branches), "timezone": "UTC"},
        "limits": {"dp_kpa": [100, 250], "tower_k": ["12 degC", "35 degC"]},
        "model": {"rated_w": rated_w, **model},
    }
    return parse_table(Settings, config | tables)


def unusual(settings, seed=0):
    """Unlike the priors that a fit starts from."""
    return hall_of(settings).draw(np.random.default_rng(seed), 1).take(0)


def trends_of(hall, settings, days, without=(), seed=0):
    workload = open_workload(
        settings.workload.model_copy(update={"seed": seed}), hall.site, hall=hall
    )
    kept = (hall.site.sensors | hall.site.actuators).difference(without)
    hall = replace(hall, site=replace(hall.site, sensors=kept & hall.site.sensors))
    table = sample(hall, workload, settings.limits, days, seed)
    values = {
        n: a[:, 0] if POINTS[n].scope is Scope.SITE else a for n, a in table.items() if n in kept
    }
    return Trends.of(hall.site, 1.75e9, 60.0, values, [], settings.site.zone)

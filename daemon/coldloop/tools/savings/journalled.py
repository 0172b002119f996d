"""Finds in a journal what there is to compare: a trial's blocks, or else a spell in shadow."""

from itertools import takewhile
from typing import Any

import numpy as np

from coldloop.codes import Custody, EventKind
from coldloop.config.metrics import MetricSettings
from coldloop.config.trial import TrialSettings
from coldloop.errors import ColdloopError
from coldloop.explain import Units
from coldloop.journal.reader import Reader
from coldloop.tools.savings.finding import Finding, Run, rows_of
from coldloop.tools.savings.in_shadow import in_shadow
from coldloop.tools.savings.in_trial import in_trial

_MOST_TURNS = 5000


def savings(
    reader: Reader,
    since: float | None = None,
    until: float | None = None,
    rates: MetricSettings | None = None,
) -> Finding:
    """It reads only the minutes, which outlive the ticks."""
    run = Run(rates or MetricSettings(), Units(reader.unit), reader.zone)
    minutes = reader.minutes(since, until)
    shadow = minutes["custody"] == Custody.SHADOW
    modelled = np.isfinite(minutes["would_power_w"] + minutes["model_power_w"])
    drawn = np.isfinite(minutes["block"]) & ~shadow & ~modelled
    turns = list(reader.events([EventKind.TRIAL], limit=_MOST_TURNS)) if drawn.any() else []
    if turns:
        told = np.array(sorted((each.time, each.facts["bms_share"]) for each in turns)).T
        turn = told[0].searchsorted(minutes["time"] + minutes["seconds"] / 2, "right") - 1
        minutes["bms_share"] = told[1][turn.clip(0)]
    for event in turns:
        trial = TrialSettings(**{key: event.facts[key] for key in TrialSettings.model_fields})
        # Blocks of another length are another trial's.
        ours = drawn & (np.abs(minutes["time"] // trial.block_s - minutes["block"]) <= 1)
        if ours.any():
            return in_trial(rows_of(minutes, ours), trial, run)
    if modelled.any() and (latest := reader.latest()):
        events = reader.events([EventKind.MODEL, EventKind.START], limit=5)
        doubts = [each.text for each in takewhile(lambda e: e.kind == EventKind.MODEL, events)]
        return in_shadow(rows_of(minutes, modelled), latest.rules, run, doubts)
    if shadow.any():
        why = "".join(f" {e.text}" for e in reader.events([EventKind.CLOSED_LOOP], limit=1))
        raise ColdloopError(
            "In shadow mode, the site's model has not run yet. It needs every branch's load, and "
            f"the weather.{why}"
        )
    raise ColdloopError(
        "There is no trial and no spell in shadow mode to compare. Add a [trial] table to the "
        "config, or run in shadow mode."
    )


def saving_so_far(
    reader: Reader, since: float | None = None, until: float | None = None
) -> dict[str, Any]:
    """What `savings --json` prints, less the money. It raises where there is no figure yet."""
    document = savings(reader, since, until).document()
    if document["saved_fraction"] is None:
        raise ColdloopError(document["sentence"])
    return {key: value for key, value in document.items() if "usd" not in key and "kg" not in key}

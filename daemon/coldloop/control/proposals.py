"""What makes a proposal valid, and how the baseline fills what it leaves out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from coldloop.signals import Proposal, Setpoints
from coldloop.site import ACTUATORS, Floats, Site
from coldloop.text import plain

MAX_RATIONALE = 2000
DECIMALS = 6


class Invalid(Exception):
    """The message continues the sentence "The controller …"."""


def validate(answer: object, site: Site) -> Proposal | None:
    """The same proposal with finite, full-size arrays of its own. Raises Invalid."""
    if answer is None:
        return None
    if not isinstance(answer, Proposal):
        raise Invalid(f"returned a {type(answer).__name__}, not a coldloop.Proposal or None")
    if not isinstance(answer.rationale, str):
        raise Invalid(f"gave a {type(answer.rationale).__name__} as its rationale, not text")
    if not isinstance(answer.details, Mapping):
        raise Invalid(f"gave a {type(answer.details).__name__} as its details, not a dict")
    abstain = _array("abstain", answer.abstain, (site.n_cdus,), "b")
    return Proposal(
        supply_k=_numbers("supply_k", answer.supply_k, (site.n_cdus,)),
        dp_kpa=_numbers("dp_kpa", answer.dp_kpa, (site.n_cdus,)),
        valves=_numbers("valves", _flat_valves(answer.valves, site), (site.n_branches,)),
        tower_k=_numbers("tower_k", answer.tower_k, ()),
        abstain=abstain if abstain is not None and abstain.any() else None,
        rationale=plain(answer.rationale, MAX_RATIONALE),
        details=answer.details,
    )


def _flat_valves(valves: Any, site: Site) -> Any:
    """Where all CDUs are alike, a row for each CDU will do, and so will one row for them all."""
    width = len(site.branches[0])
    if valves is None or (site.branch_counts != width).any():
        return valves
    try:
        shape = np.shape(valves)
    except ValueError:
        return valves
    if shape in ((site.n_cdus, width), (width,)):
        return np.broadcast_to(valves, (site.n_cdus, width)).ravel()
    return valves


def _array(name: str, value: Any, shape: tuple[int, ...], kinds: str) -> Any:
    if value is None:
        return None
    try:
        array = np.array(value)
    except (ValueError, TypeError):
        raise Invalid(f"gave a ragged or unreadable {name}") from None
    if array.dtype.kind not in kinds:
        wanted = "True or False" if kinds == "b" else "numbers"
        raise Invalid(f"gave {name} of the wrong type: {type(value).__name__}, not {wanted}")
    if array.shape == shape:
        return array
    if array.ndim == 0 or (array.size == 1 and not shape):
        return np.full(shape, array.item())
    wanted = f"one number or {shape[0]}" if shape else "one number"
    raise Invalid(f"gave {name} of the wrong shape: {array.shape}, where this site takes {wanted}")


def _numbers(name: str, value: Any, shape: tuple[int, ...]) -> Floats | None:
    array = _array(name, value, shape, "fiu")
    if array is None:
        return None
    if not np.isfinite(array).all():
        raise Invalid(f"gave {'NaN' if np.isnan(array).any() else 'infinity'} in {name}")
    # No actuator resolves a millionth, and the journal would spend most of its bytes on the rest.
    bounded = np.minimum(np.maximum(array.astype(float), -1e12), 1e12)
    return np.asarray(np.rint(bounded * 10.0**DECIMALS) / 10.0**DECIMALS)


def complete(proposal: Proposal | None, baseline: Setpoints, site: Site) -> Setpoints:
    """A valid proposal as setpoints, with the baseline's where it is silent."""
    if proposal is None:
        return baseline
    given = {name: getattr(proposal, name) for name in ACTUATORS.values()}
    asked = replace(baseline, **{name: value for name, value in given.items() if value is not None})
    if proposal.abstain is None:
        return asked
    abstain = np.asarray(proposal.abstain)
    return Setpoints(
        np.where(abstain, baseline.supply_k, asked.supply_k),
        np.where(abstain, baseline.dp_kpa, asked.dp_kpa),
        np.where(site.per_branch(abstain), baseline.valves, asked.valves),
        asked.tower_k,
    )


def is_silent(proposal: Proposal | None, site: Site) -> bool:
    """Whether it leaves every actuator that the site has to the baseline."""
    if proposal is None:
        return True
    spoken = {name for name in site.actuators if getattr(proposal, ACTUATORS[name]) is not None}
    if proposal.abstain is not None and np.all(proposal.abstain):
        spoken &= {"tower"}
    return bool(site.actuators) and not spoken

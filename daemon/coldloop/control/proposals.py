"""What makes a proposal valid, and how the baseline fills what it leaves out."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from coldloop.alarms import Alarm, AlarmCode
from coldloop.points import ACTUATORS, POINTS
from coldloop.reasons import MAX_REASONS, PROPOSABLE, Because, Reason
from coldloop.signals import Proposal, Setpoints
from coldloop.site import Floats, Site
from coldloop.text import plain

MAX_RATIONALE = 2000
MAX_ALARMS = 4
DECIMALS = 6
_THEIRS_TO_RAISE = (AlarmCode.DRIFT, AlarmCode.OTHER)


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
        keeps_reserve=answer.keeps_reserve is True,
        rationale=plain(answer.rationale, MAX_RATIONALE),
        reasons=tuple(_reason(each, site) for each in _list("reasons", answer.reasons, Reason)),
        alarms=tuple(_alarm(each, site) for each in _list("alarms", answer.alarms, Alarm)),
        details=answer.details,
    )


def _list(name: str, items: Any, kind: type) -> Sequence[Any]:
    """The first few, since they come in order of importance."""
    if isinstance(items, list | tuple):
        first = items[: MAX_REASONS if kind is Reason else MAX_ALARMS]
        if all(isinstance(item, kind) for item in first):
            return first
    raise Invalid(f"gave {name} that are not a list of coldloop.{kind.__name__}")


def _reason(reason: Reason, site: Site) -> Reason:
    try:
        kind, actuator = Because(reason.kind), ACTUATORS[reason.actuator].name
        point, other = (None if n is None else POINTS[n].name for n in (reason.point, reason.other))
        cdu = None if reason.cdu is None else _cdu(reason.cdu, site)
        change, move, limit = map(float, (reason.change, reason.move, reason.limit))
    except (ValueError, TypeError, LookupError, OverflowError):
        raise Invalid(
            "gave a reason whose kind, actuator, point, CDU index or amount does not exist"
        ) from None
    if kind not in PROPOSABLE:
        raise Invalid(f"gave a reason of the kind {kind}, which only Coldloop may give")
    return Reason(kind, actuator, cdu, point, change, move, limit, other)


def _alarm(alarm: Alarm, site: Site) -> Alarm:
    if alarm.code not in _THEIRS_TO_RAISE or not isinstance(alarm.text, str):
        raise Invalid("gave an alarm that is not AlarmCode.DRIFT or AlarmCode.OTHER, with text")
    try:
        cdus = tuple(sorted({_cdu(index, site) for index in alarm.cdus}))
    except (TypeError, LookupError):
        raise Invalid("gave an alarm on a CDU index that does not exist") from None
    return Alarm(AlarmCode(alarm.code), plain(alarm.text, 300), cdus)


def _cdu(index: int, site: Site) -> int:
    return range(site.n_cdus)[operator.index(index)]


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
    given = {point.field: getattr(proposal, point.field) for point in ACTUATORS.values()}
    asked = replace(baseline, **{name: value for name, value in given.items() if value is not None})
    if proposal.abstain is None:
        return asked
    mixed = baseline.where(site, np.asarray(proposal.abstain), asked)
    return replace(mixed, tower_k=asked.tower_k)


def is_silent(proposal: Proposal | None, site: Site) -> bool:
    """Whether it leaves every actuator that the site has to the baseline."""
    if proposal is None:
        return True
    spoken = {n for n in site.actuators if getattr(proposal, ACTUATORS[n].field) is not None}
    if proposal.abstain is not None and np.all(proposal.abstain):
        spoken &= {"tower"}
    return bool(site.actuators) and not spoken


def leaves_some(proposal: Proposal | None, site: Site) -> bool:
    """Whether it leaves anything to the baseline."""
    if proposal is None or proposal.abstain is not None:
        return True
    return any(getattr(proposal, ACTUATORS[name].field) is None for name in site.actuators)

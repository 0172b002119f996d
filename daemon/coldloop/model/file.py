"""The model file: a hall as JSON that a person can read, with a section for each part."""

import json
import re
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from coldloop.config.model import Rejection
from coldloop.errors import InputError
from coldloop.model.evidence import Doubt, Evidence
from coldloop.model.hall import NUMBERS, Hall, Origin, Part, Value, scope_of
from coldloop.points import ACTUATORS, SENSORS, Scope
from coldloop.site import Site
from coldloop.text import did_you_mean, plain, some

FORMAT, VERSION = "coldloop-model", 1
#: A fitted hall of 1,000 CDUs takes about 2 MB.
MAX_BYTES = 64 << 20

_KIND = "origin", "rejection", "has_chiller", "throttled", "isolated", "cabinets"
_Numbers = dict[str, float | list[float]]


class _Strict(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _Together(_Strict):
    names: tuple[str, ...]
    correlation: list[list[list[float] | float]]


class _Doubt(_Strict):
    sd: _Numbers = {}
    together: list[_Together] = []


class _Evidence(_Strict):
    period: tuple[str, str]
    ranges: dict[str, tuple[float, float]]
    held_out: dict[str, float]
    branch_bias_k: list[float]
    undetermined: tuple[str, ...] = ()


class _Document(_Strict):
    format: str
    version: Literal[1]
    origin: Origin
    #: Each CDU's branches. With none the hall has any size, and numbers are one CDU's share.
    site: dict[str, tuple[str, ...]] | None
    sensors: frozenset[str]
    actuators: frozenset[str]
    rejection: Rejection
    has_chiller: bool
    throttled: bool
    isolated: bool
    cabinets: Annotated[int, msgspec.Meta(ge=1, le=1000)]
    branches: _Numbers
    cdus: _Numbers
    facility_loop: _Numbers
    fans: _Numbers = {}
    tower: _Numbers = {}
    dry_cooler: _Numbers = {}
    chiller: _Numbers = {}
    doubt: _Doubt = msgspec.field(default_factory=_Doubt)
    evidence: _Evidence | None = None


@lru_cache(maxsize=8)
def frontier(site: Site) -> Hall:
    """Frontier's CDUs, as many as the site has, on a central plant of their size."""
    return load_hall(Path(__file__).with_name("frontier.json"), site)


def load_hall(path: Path, site: Site) -> Hall:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MB")
        return from_document(json.loads(path.read_bytes()), site)
    except OSError as error:
        mend = "`coldloop fit --out` writes it."
        raise InputError(f"model.path: cannot read {path}: {error.strerror}. {mend}") from None
    except (ValueError, RecursionError, InputError) as error:
        raise InputError(f"model.path: {path} will not do: {plain(str(error), 400)}") from None


def save_hall(hall: Hall, path: Path) -> None:
    """The file appears whole or not at all."""
    text = json.dumps(to_document(hall, digits=6), indent=2, ensure_ascii=False, allow_nan=False)
    # A list of plain values reads better on one line.
    text = re.sub(r"\[\n[^][{}]{1,}?\n *\]", lambda m: json.dumps(json.loads(m[0])), text)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_text(text + "\n", encoding="utf-8")
        partial.replace(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Write it somewhere else.") from None


def to_document(hall: Hall, digits: int = 17) -> dict[str, Any]:
    def listed(value: Any, digits: int = digits) -> Any:
        rounded = [float(f"{number:.{digits}g}") for number in np.ravel(value)]
        return np.reshape(rounded, np.shape(value)).tolist()

    def short(value: Any, digits: int = digits) -> Any:
        return listed(value if np.ptp(value) else np.ravel(value)[0], digits)

    absent = {
        Part.FANS: hall.rejection is Rejection.NONE,
        Part.TOWER: hall.rejection is not Rejection.TOWER,
        Part.COOLER: hall.rejection is not Rejection.DRY_COOLER,
        Part.CHILLER: not hall.has_chiller,
    }
    document: dict[str, Any] = {"format": FORMAT, "version": VERSION}
    document |= msgspec.to_builtins({name: getattr(hall, name) for name in _KIND})
    document["site"] = dict(zip(hall.site.cdus, map(list, hall.site.branches), strict=True))
    document |= {"sensors": sorted(hall.sensors), "actuators": sorted(hall.actuators)}
    for name, number in NUMBERS.items():
        if not absent.get(number.part):
            document.setdefault(number.part.value, {})[name] = short(getattr(hall, name))
    if hall.evidence:
        facts = asdict(hall.evidence)
        document["evidence"] = facts | {
            "ranges": {name: listed(pair) for name, pair in facts["ranges"].items()},
            "held_out": {name: listed(error, 4) for name, error in facts["held_out"].items()},
            "branch_bias_k": listed(np.round(facts["branch_bias_k"], 3)),
        }
    document["doubt"] = {
        "sd": {name: short(sd, 4) for name, sd in hall.doubt.sd.items()},
        "together": [
            {"names": list(names), "correlation": np.round(matrix, 5).tolist()}
            for names, matrix in hall.doubt.together.items()
        ],
    }
    return document


def from_document(given: Any, site: Site) -> Hall:
    if not isinstance(given, dict) or given.get("format") != FORMAT:
        raise InputError("it is not a model of a hall. `coldloop fit --out` writes one.")
    if given.get("version") != VERSION:
        raise InputError(
            f"it has version {given.get('version')!r}, and this Coldloop reads {VERSION}. "
            "Upgrade Coldloop, or fit again."
        )
    try:
        document = msgspec.convert(given, _Document)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}. Mend that, or fit again.") from None
    if strangers := (document.sensors - SENSORS.keys()) | (document.actuators - ACTUATORS.keys()):
        raise InputError(f"{min(strangers)!r} is not a point.")
    places = _places(document.site, site)
    numbers: dict[str, Any] = {}
    for part in Part:
        for name, value in getattr(document, part).items():
            numbers[name] = _value(part, name, value, places)
            if document.site is None:
                numbers[name] = numbers[name] * _shares(NUMBERS[name].scope, site, name)
    evidence = None
    if document.evidence:
        facts = msgspec.structs.asdict(document.evidence)
        bias_k = _placed("evidence.branch_bias_k", facts["branch_bias_k"], places[Scope.BRANCH])
        evidence = Evidence(**facts | {"branch_bias_k": bias_k})
    return Hall(
        site=site,
        sensors=document.sensors,
        actuators=document.actuators,
        doubt=_doubt(document.doubt, places),
        evidence=evidence,
        **{name: getattr(document, name) for name in _KIND},
        **numbers,
    )


def _shares(scope: Scope, site: Site, name: str) -> Value:
    """What turns one CDU's share of a number into the site's, or into each branch's."""
    sizes: dict[Scope, Value] = {Scope.SITE: site.n_cdus, Scope.BRANCH: site.equal_shares}
    return sizes.get(scope, 1.0) ** NUMBERS[name].grows if NUMBERS[name].grows else 1.0


def _places(listed: dict[str, tuple[str, ...]] | None, site: Site) -> dict[Scope, list[int]]:
    """Where each of the site's CDUs and branches stands in the file, which may be in any order."""
    theirs = Site(tuple(listed), tuple(listed.values())) if listed else site
    if set(theirs.branch_names) != set(site.branch_names):
        name = min(set(theirs.branch_names) ^ set(site.branch_names))
        raise InputError(
            f"it is of a hall with the CDUs {some(theirs.cdus, 6)} and {theirs.n_branches} "
            f"branch(es), and [site] has {some(site.cdus, 6)} with {site.n_branches}: only one of "
            f"them has branch {name[1]} of CDU {name[0]}. Mend [site], or fit again."
        )
    cdus = {name: at for at, name in enumerate(theirs.cdus)}
    branches = {name: at for at, name in enumerate(theirs.branch_names)}
    return {
        Scope.SITE: [],
        Scope.CDU: [cdus[name] for name in site.cdus],
        Scope.BRANCH: [branches[name] for name in site.branch_names],
    }


def _placed(key: str, value: Any, order: list[int]) -> Any:
    if isinstance(value, list) and (not order or len(value) != len(order)):
        needed = f"one number, or a list of {len(order)}" if order else "one number"
        raise InputError(f"{key} is a list of {len(value)}. Write {needed}.")
    if not np.isfinite(value).all():
        raise InputError(f"{key} is not a finite number.")
    return np.array(value)[order] if isinstance(value, list) else value


def _value(part: Part, name: str, given: Any, places: dict[Scope, list[int]]) -> Any:
    if name not in NUMBERS or NUMBERS[name].part is not part:
        known = [key for key, number in NUMBERS.items() if number.part is part]
        raise InputError(f"{part}.{name} is not a known key.{did_you_mean(name, known)}")
    number = NUMBERS[name]
    value = _placed(f"{part}.{name}", given, places[number.scope])
    if np.min(value) < (1e-12 if number.positive else 0) or np.max(value) > number.most:
        least = "above 0" if number.positive else "from 0"
        raise InputError(f"{part}.{name} should be {least}, and at most {number.most:g}.")
    return value


def _doubt(given: _Doubt, places: dict[Scope, list[int]]) -> Doubt:
    sd = {}
    for name, value in given.sd.items():
        scope = scope_of(name)
        if not scope or not np.all((np.array(value) >= 0) & (np.array(value) <= 3)):
            raise InputError(f"doubt.sd.{name} should be a known key, with a value from 0 to 3.")
        sd[name] = _placed(f"doubt.sd.{name}", value, places[scope])
    together = {}
    for group in given.together:
        scopes = {scope_of(name) if name in sd else None for name in group.names}
        order = places.get(scopes.pop() or Scope.UNIT) if len(scopes) == 1 else None
        matrix, square = np.array(group.correlation), (len(group.names),) * 2
        shapes = () if order is None else (square, (len(order), *square))
        if matrix.shape not in shapes or not (np.abs(matrix) <= 1).all():
            raise InputError(f"doubt.together is wrong for {some(group.names, 3)}. Fit again.")
        together[group.names] = matrix[order] if matrix.ndim == 3 else matrix
    return Doubt(sd, together)

"""Inside a worker: finds a controller by name, checks that it fits the site, and makes it."""

import contextlib
import hashlib
import math
from numbers import Real
from pathlib import Path
from typing import Any

import coldloop
from coldloop.control.record import BASELINE
from coldloop.errors import InputError
from coldloop.host.learned import saves
from coldloop.host.messages import Hello
from coldloop.host.sources import Source, sources, survey
from coldloop.host.spec import TIMING_KEYS, Spec
from coldloop.text import did_you_mean, plain, some

DEFAULT_AGE_PERIODS = 5


def make(spec: Spec) -> tuple[coldloop.Controller, Hello]:
    source, factory = _find(spec.plugin, spec.folder)
    if lacking := lacks(factory, spec.site):
        raise InputError(
            f"it needs {some(lacking, 9)}, which this site does not map. Add it to plant.read or "
            "plant.write, or choose another controller"
        )
    tables = {name: spec.tables[name] for name in getattr(factory, "tables", ())}
    controller = factory(spec.site, spec.options | tables)
    if not callable(getattr(controller, "decide", None)):
        raise InputError("it has no decide(observation) method")
    advisor = spec.overrides.get("advisor", getattr(controller, "advisor", None))
    files = [*source.code(), *map(Path, getattr(controller, "files", ()))]
    timing = _timing(controller, spec)
    # A controller that declares a time is told the one in force, which the config may have set.
    for key, value in zip(TIMING_KEYS, timing, strict=True):
        if hasattr(controller, key):
            with contextlib.suppress(AttributeError):
                setattr(controller, key, value)
    return controller, Hello(
        *timing,
        advisor=str(advisor) if advisor else None,
        version=plain(str(getattr(controller, "version", source.version)), 80),
        digest=_digest(files, spec.options | tables),
        tables=list(tables),
        saves=saves(controller),
    )


def lacks(factory: coldloop.Factory, site: coldloop.Site) -> list[str]:
    return sorted(set(getattr(factory, "needs", ())) - site.sensors - site.actuators)


def _find(name: str, folder: Path) -> tuple[Source, coldloop.Factory]:
    """A source named after the controller is tried first, so that no other need be imported."""
    everywhere = sources(folder)
    for source in everywhere:
        if source.name == name and name in (factories := source.load()):
            return source, factories[name]
    known, broken = {BASELINE}, []
    with contextlib.closing(survey(everywhere, lambda source: list(source.load()))) as results:
        for source, names, problem in results:
            if name in (names or ()):
                results.close()
                return source, source.load()[name]
            known.update(names or ())
            broken += [f"\n{source.label} failed to load: {problem}"] * bool(problem)
    raise InputError(
        f"no controller of that name is installed, or in {folder}.{did_you_mean(name, known)} "
        f"There are {some(sorted(known), 20)}.{''.join(broken)}"
    )


def _timing(controller: coldloop.Controller, spec: Spec) -> tuple[float, float, float]:
    given: dict[str, float] = {}
    for key in TIMING_KEYS:
        value = spec.overrides.get(key, getattr(controller, key, None))
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise InputError(f"its {key} = {plain(repr(value), 40)} should be a time above 0")
        if value is not None:
            given[key] = float(value)
    # It can be asked only in a tick.
    ticks = max(math.ceil(given.get("period_s", 0.0) / spec.loop_period_s - 1e-6), 1)
    period_s = ticks * spec.loop_period_s
    usual_s = max(DEFAULT_AGE_PERIODS * period_s, 2 * given.get("deadline_s", 0.0))
    max_age_s = given.get("max_age_s", usual_s)
    if max_age_s < period_s - spec.loop_period_s:
        raise InputError(
            f"its proposals would expire after {max_age_s:g} s, but it is asked only every "
            f"{period_s:g} s. Raise controllers.{spec.name}.max_age_s"
        )
    return period_s, min(given.get("deadline_s", max_age_s / 2), max_age_s), max_age_s


def _digest(files: list[Path], options: dict[str, Any]) -> str:
    digest = hashlib.sha256(repr(sorted(options.items())).encode())
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def catalogue(spec: Spec) -> list[dict[str, Any]]:
    """A row for each controller, and for each source that failed to load."""

    def rows(source: Source) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "source": source.label,
                "version": str(getattr(factory, "version", source.version)),
                "about": (factory.__doc__ or "").strip().partition("\n")[0],
                "needs": sorted(map(str, getattr(factory, "needs", ()))),
                "lacks": lacks(factory, spec.site),
                "tables": sorted(map(str, getattr(factory, "tables", ()))),
                "error": "",
            }
            for name, factory in source.load().items()
        ]

    found: list[dict[str, Any]] = []
    for source, listed, problem in survey(sources(spec.folder), rows):
        failed = {"name": source.name, "source": source.label, "version": "", "about": ""}
        found += (
            [failed | {"needs": [], "lacks": [], "tables": [], "error": problem}]
            if problem
            else listed
        )
    return sorted(found, key=lambda row: (row["name"], row["source"]))

"""Trend exports as one table, by the `[trends]` map, with an account of what was left out."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from coldloop.config.points import ReadPoint, locate, point_name
from coldloop.config.units import Conversion, conversion, quantity
from coldloop.control.combining import Places, combine
from coldloop.errors import InputError
from coldloop.model.tables.times import likeliest_of
from coldloop.model.trends.cleaning import Flaw, Grid, on_grid, outages, stuck
from coldloop.model.trends.drafting import draft, unit_in
from coldloop.model.trends.export import Export, Samples, key
from coldloop.model.trends.ledger import Ledger
from coldloop.model.trends.trends import MIN_STEP_S, Trends
from coldloop.model.workload.weather import wet_bulb_k
from coldloop.points import ACTUATORS, FLAG, POINTS, SHARE, Combine, Point, Scope
from coldloop.site import Bools, Floats, Site
from coldloop.text import did_you_mean, plain

if TYPE_CHECKING:
    from coldloop.config.settings import Settings

#: Past this many values, rows are made longer. It is about a gigabyte.
MAX_VALUES = 120_000_000
MAX_FILES = 20_000
_STEPS_S = np.array([1, 2, 5, 10, 15, 30, 60]) * MIN_STEP_S
_STRAY_S = 60 * 86_400.0
_HUMIDITY = Point("humidity", "", SHARE, Scope.SITE, Combine.MEAN, "humidity")


@dataclass(frozen=True)
class Source:
    """One line of the map."""

    key: str
    point: Point
    column: ReadPoint
    places: Places

    def unit(self, name: str) -> str | None:
        """The map's, or else the one in the column's name, or else Coldloop's own."""
        own = self.point.quantity.unit
        return own and (self.column.unit or unit_in(name, own) or own)

    def conversion(self, name: str) -> Conversion:
        own = self.point.quantity.unit
        return conversion(self.unit(name), own, f"{self.key}.unit") if own else Conversion()

    def plausible(self, name: str) -> tuple[float, float] | None:
        if self.column.plausible is None:
            return None
        own, convert = self.point.quantity.unit or "1", self.conversion(name)
        low, high = (
            quantity(end, own, f"{self.key}.plausible")
            if isinstance(end, str)
            else convert.to_own(end)
            for end in self.column.plausible
        )
        return low, high


def read_trends(
    paths: Sequence[Path], settings: "Settings", progress: Callable[[float], None] | None = None
) -> Trends:
    """With no map in the config, the InputError holds a draft of one."""
    if not 1 <= len(paths) <= MAX_FILES:
        raise InputError(f"Give 1 to {MAX_FILES:,} CSV files, as in --trends export.csv.")
    if settings.trends is None or not settings.trends.mapped():
        raise InputError(
            "The config has no [trends] table, so here is a draft from the columns. "
            f"Check it, add it to the config, and run this again.\n\n{draft(paths, settings).toml}"
        )
    site, zone = settings.layout, settings.site.zone
    sources = sources_of(settings.trends.mapped(), site)
    units = {key(name): each.unit(name) for each in sources.values() for name in each.places.at}
    parts: dict[str, list[Samples]] = defaultdict(list)
    exports = [Export(Path(path), settings.trends) for path in dict.fromkeys(paths)]
    read = []
    for done, export in enumerate(exports):

        def advance(share: float, done: int = done) -> None:
            if progress:
                progress((done + share) / len(exports))

        read.append(list(export.samples(units, zone, advance)))
    for number, day_first in _misdated(exports):
        table = settings.trends.model_copy(update={"day_first": day_first})
        exports[number] = Export(exports[number].file.path, table)
        read[number] = list(exports[number].samples(units, zone, lambda _: None))
    for export in exports:
        found = read.pop(0)
        for name, part in found:
            parts[name].append(part)
        if not found:
            export.notes.append(f"{export.file.path} was left out: it has no mapped column.")
    _refuse_missing(sources, set(parts), exports)
    samples = {name: _merged(parts.pop(name)) for name in list(parts)}
    grid = _grid([samples[key(name)] for name in sources["branch_temperature"].places.at], samples)
    ledger = Ledger(grid, zone, [note for export in exports for note in export.notes])
    values = _values(sources, samples, site, ledger)
    return Trends.of(site, grid.start, grid.step_s, values, ledger.notes(), zone)


def sources_of(mapped: dict[str, ReadPoint], site: Site) -> dict[str, Source]:
    if "branch_temperature" not in mapped:
        raise InputError("trends.read.branch_temperature is missing. Map the return temperatures.")
    sources = {}
    for written, column in mapped.items():
        name = point_name(written, column)
        place = f"trends.{'setpoints' if name in ACTUATORS else 'read'}.{written}"
        sources[name] = Source(place, POINTS[name], column, locate(column.at, name, site, place))
        if name == "wet_bulb" and (humidity := column.humidity):
            place += ".humidity"
            places = locate(humidity.at, name, site, place)
            sources["humidity"] = Source(place, _HUMIDITY, humidity.filled(unit="%"), places)
    return sources


def _misdated(exports: list[Export]) -> list[tuple[int, bool]]:
    """A file of one day cannot tell 04/07 from 07/04, so the others decide, or a note says so."""
    clocks = [export.times for export in exports]
    unsure = [n for n, clock in enumerate(clocks) if abs(clock.first_s - clock.or_first_s) > 0]
    firsts_s = {
        order: np.array([c.first_s if c.day_first == order else c.or_first_s for c in clocks])
        for order in (False, True)
    }
    if len(orders := likeliest_of(firsts_s)) == 1:
        return [(n, orders[0]) for n in unsure if clocks[n].day_first != orders[0]]
    if unsure:
        clock = clocks[unsure[0]]
        taken, other = (datetime.fromtimestamp(s, UTC) for s in (clock.first_s, clock.or_first_s))
        clock.notes.append(
            f"The dates were read as {taken.day} {taken:%B}. If they mean {other.day} {other:%B}, "
            f"set trends.day_first = {str(not clock.day_first).lower()}."
        )
    return []


def _refuse_missing(sources: dict[str, Source], found: set[str], exports: list[Export]) -> None:
    missing = [
        (s, name) for s in sources.values() for name in s.places.at if key(name) not in found
    ]
    if not missing:
        return
    names = [name for export in exports for name in export.survey()]
    lines = [
        f"{source.key}: no file has {plain(name, 100)!r}.{plain(did_you_mean(name, names), 300)}"
        for source, name in missing[:5]
    ]
    lines += [f"And {len(missing) - 5:,} more."] * (len(missing) > 5)
    raise InputError("\n".join([*lines, "Mend [trends] or site.cdus, or add the missing file."]))


def _merged(parts: list[Samples]) -> Samples:
    """In order of time. Where files overlap, the first one's sample counts."""
    if len(parts) == 1 and (np.diff(parts[0].times) > 0).all():
        return parts[0]
    times, first = np.unique(np.concatenate([part.times for part in parts]), return_index=True)
    return Samples(times, np.concatenate([part.values for part in parts])[first])


def _grid(branches: list[Samples], samples: dict[str, Samples]) -> Grid:
    """It spans the branches' temperatures, at about their rate."""
    times = np.unique(np.concatenate([each.times for each in branches[:20]]))
    if len(times) < 2:
        raise InputError("The trends have fewer than two times with a branch's temperature.")
    # A clock that was reset stamps a few rows with 1970.
    spells = np.split(times, np.flatnonzero(np.diff(times) > _STRAY_S) + 1)
    times = np.concatenate([spell for spell in spells if len(spell) >= 0.01 * len(times)] or spells)
    gaps = np.concatenate([np.diff(each.times) for each in branches[:20]])
    usual_s = float(np.quantile(gaps, 0.25)) if len(gaps) else MIN_STEP_S
    step_s = float(_STEPS_S[np.abs(np.log(_STEPS_S / usual_s)).argmin()])
    step_s *= max(math.ceil(np.ptp(times) / step_s * len(samples) / MAX_VALUES), 1)
    start = round(times[0] / MIN_STEP_S) * MIN_STEP_S
    return Grid(start, step_s, int((times[-1] - start) / step_s + 0.5) + 1)


def _values(
    sources: dict[str, Source], samples: dict[str, Samples], site: Site, ledger: Ledger
) -> dict[str, Floats]:
    grid = ledger.grid
    tables, zeros = {}, np.zeros(grid.count)
    for name, source in sources.items():
        tables[name] = table = np.empty((grid.count, len(source.places)))
        for place, at in enumerate(source.places.at):
            series = on_grid(
                samples[key(at)],
                source.point,
                source.column,
                source.conversion(at),
                source.plausible(at),
                grid,
            )
            table[:, place] = series.values
            ledger.count(at, series.flaws)
            zeros[series.false_zeros] += source.point.quantity.unit == "K"
            if series.flaws[Flaw.IMPLAUSIBLE] > len(samples[key(at)].times) / 2:
                raise InputError(
                    f"{source.key}: most of {plain(at, 100)!r} cannot be a {source.point.label} in "
                    f"{source.unit(at)}. Give the column's `unit`, and its `scale` if it has one."
                )
    silent = outages([each.times for each in samples.values()], grid)
    ledger.spells("The export has no rows", silent)
    # A gateway that writes zero for the temperatures writes it for the meters too.
    temperatures = sum(len(s.places) for s in sources.values() if s.point.quantity.unit == "K")
    dark = zeros > temperatures / 2
    ledger.spells("Nearly every point read zero", dark)

    running = _running(sources, tables, site)
    values: dict[str, Floats] = {}
    for name in sorted(sources, key=lambda name: name != "branch_power"):
        source, table = sources[name], tables.pop(name)
        point, places = source.point, source.places
        counted = None if places.unit is None or name == "running" else running[:, places.unit]
        if name not in ACTUATORS and point.quantity is not FLAG:
            table[silent | dark] = np.nan
        for place, at in enumerate(places.at):
            load_w = values.get("branch_power") if point.scope is Scope.BRANCH else None
            flat = stuck(
                point,
                table[:, place]
                if counted is None
                else np.where(counted[:, place], table[:, place], np.nan),
                grid.step_s,
                None if load_w is None else load_w[:, places.owner[place]],
            )
            table[flat, place] = np.nan
            ledger.spells(f"{plain(at, 100)} was stuck at one value", flat)
        merged = combine(table, places, point, site, counted)
        values[name] = merged[:, 0] if point.scope is Scope.SITE else merged
    if "humidity" in values:
        values["wet_bulb"] = wet_bulb_k(values["wet_bulb"], values.pop("humidity"))
    for name in [name for name in values if not np.isfinite(values[name]).any()]:
        if name == "branch_temperature":
            raise InputError(" ".join([f"{sources[name].key} has no good value.", *ledger.notes()]))
        ledger.say(f"{sources[name].key} was left out: it has no good value.")
        del values[name]
    return values


def _running(sources: dict[str, Source], tables: dict[str, Floats], site: Site) -> Bools:
    """For each row and unit. With no `running` point, a unit's flow or its pump tells."""
    for name in ("running", "flow", "cdu_pump_power"):
        if name in sources and len(sources[name].places) == len(site.unit_names):
            table, units = tables[name], sources[name].places.unit
            stopped = table <= (
                0.5 if name == "running" else 0.1 * np.fmax.reduce(table, axis=None)
            )
            return ~stopped if units is None else ~stopped[:, np.argsort(units)]
    return np.ones((len(tables["branch_temperature"]), len(site.unit_names)), bool)

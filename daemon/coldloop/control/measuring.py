"""From samples to the measurements of a Reading, and to alarms about those that are missing."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import psychrolib

from coldloop.alarms import Alarm, AlarmCode
from coldloop.control.channels import HEARTBEAT, Input, list_places
from coldloop.control.combining import combine
from coldloop.control.samples import IMPLAUSIBLE, Samples
from coldloop.control.screening import Frozen, Jumps
from coldloop.points import POINTS, SENSORS, Scope
from coldloop.signals import ZERO_C_K, unknown
from coldloop.site import Bools, Floats, Site

_SEA_LEVEL_PA = 101_325.0
_FOLLOW_THE_LOAD = ("read.branch_temperature", "read.chip_temperature")
#: An alarm outlasts its cause by this long, so that a flapping point is one line in the log.
_LINGER_S = {AlarmCode.BAD_VALUE: 5.0, AlarmCode.CLOCK_SKEW: 60.0}

psychrolib.SetUnitSystem(psychrolib.SI)


class Meter:
    """After `measure`, its arrays say how each slot of `samples` stands in that tick."""

    def __init__(self, site: Site, inputs: Mapping[str, Input]) -> None:
        self._site, self._inputs = site, inputs
        self.samples = samples = Samples(site, inputs)
        self._jumps = Jumps(samples)
        loaded = "read.branch_power" in inputs
        self._frozen = {
            inputs[k]: Frozen(inputs[k]) for k in _FOLLOW_THE_LOAD if loaded and k in inputs
        }
        self._sensors = [
            (s, SENSORS[s.name])
            for s in inputs.values()
            if s.key.count(".") == 1 and s.key != HEARTBEAT
        ]
        # A leak counts whether or not its unit runs.
        exempt = ("running", "leak", "cdu_leak", "heartbeat")
        self._of_units = [
            s for s in inputs.values() if s.places.unit is not None and s.name not in exempt
        ]
        #: Values that can be believed, and NaN.
        self.known = samples.values
        #: The latest that are fresh and plausible, which a second sample may yet take back.
        self.current = samples.values
        self.fresh = self._all = np.ones(len(samples.values), dtype=bool)
        #: False for a unit that does not run, and for a CDU that is out of service.
        self.counted = self._running = self._all
        self._lingering: dict[AlarmCode, tuple[Alarm, float]] = {}
        self._began_s = math.inf

    def measure(self, now_s: float, out: Bools | None = None) -> dict[str, Any]:
        """The fields of a Reading that sensors give. `out` flags the CDUs out of service."""
        site, samples = self._site, self.samples
        self._began_s, self.fresh = min(self._began_s, now_s), samples.fresh(now_s)
        current = np.where(self.fresh, samples.good(samples.values), np.nan)
        self.known = self._jumps.screen(current, now_s)
        self.current, self._running = current, self._find_running()
        self.counted = self._running
        if out is not None:
            self.counted = self._running & ~np.append(out, False)[samples.cdu]
        for source, frozen in self._frozen.items():
            if frozen.is_due(now_s):
                self._look_for_stuck(source, frozen, now_s)
        fields: dict[str, Any] = {
            "branch_power_w": unknown(site.n_branches),
            "supply_temperature_k": unknown(site.n_cdus),
        }
        for source, point in self._sensors:
            if point.scope is not Scope.SITE:
                fields[point.field] = self.combined(source)
            elif humidity := self._inputs.get(f"{source.key}.humidity"):
                air_k = np.where(self.counted[source.slots], self.known[source.slots], np.nan)
                fields[point.field] = _derived_k(source.name, air_k, self.known[humidity.slots])
            else:
                fields[point.field] = self.combined(source).item()
                if source.name in ("leak", "enable") and fields[point.field] != (
                    source.name == "enable"
                ):
                    fields |= self._by_cdu(source)
        return fields

    def combined(self, source: Input, values: Floats | None = None) -> Floats:
        """An input's array. A CDU that is out keeps its own values, but adds none to the site's."""
        point = POINTS[source.name]
        counted = self.counted if point.scope is Scope.SITE else self._running
        mask = None if counted is self._all else counted[source.slots]
        values = self.known[source.slots] if values is None else values
        return combine(values, source.places, point, self._site, mask)

    def _find_running(self) -> Bools:
        """A unit whose state is unknown is taken to run."""
        running = self._inputs.get("read.running")
        if running is None or not self._of_units:
            return self._all
        states = combine(self.known[running.slots], running.places, SENSORS["running"], self._site)
        counted, runs = self._all.copy(), np.append(states != 0, True)
        for source in self._of_units:
            counted[source.slots] = runs[source.places.unit]
        return counted

    def _by_cdu(self, source: Input) -> dict[str, Floats]:
        """Says where a site's leak, or its withdrawn enable, is."""
        point, mine = SENSORS[f"cdu_{source.name}"], source.places.cdu >= 0
        harmless = float(source.name == "enable")
        flags, values = np.full(self._site.n_cdus, harmless), self.known[source.slots]
        mine &= self.counted[source.slots]
        flags[source.places.cdu[mine & np.isnan(values)]] = np.nan
        flags[source.places.cdu[mine & (values == 1 - harmless)]] = 1 - harmless
        return {point.field: flags}

    def _look_for_stuck(self, source: Input, frozen: Frozen, now_s: float) -> None:
        slots, places = source.slots, source.places
        load_w = self.combined(self._inputs["read.branch_power"])[places.owner]
        supply = self._inputs.get("read.supply_temperature")
        supply_k = self.combined(supply) if supply else unknown(self._site.n_cdus)
        vouched = source.on_change and (HEARTBEAT in self._inputs or source.max_age_s == math.inf)
        stuck = frozen.check(
            self.known[slots],
            np.where(self.fresh[slots] & vouched, now_s, self.samples.born_s[slots]),
            np.where(self.counted[slots], load_w, np.nan),
            supply_k[places.cdu],
            now_s,
        )
        if stuck.any():
            self.known = self.known.copy()
            self.known[slots][stuck] = np.nan

    def suspicions(self) -> tuple[Alarm, ...]:
        stuck = [
            (s, f.stuck & self.counted[s.slots]) for s, f in self._frozen.items() if f.stuck.any()
        ]
        if not stuck or not (listed := list_places(stuck)):
            return ()
        cdus = np.unique(np.concatenate([source.places.cdu[flags] for source, flags in stuck]))
        text = f"Stuck, and so not believed: {listed}. The load has moved, and the value has not."
        return (Alarm(AlarmCode.SUSPECT, text, tuple(cdus.tolist())),)

    def alarms(self, now_s: float) -> list[Alarm]:
        """A handful at most, whatever the size of the site."""
        alarms = [*self.suspicions(), *self._skew()]
        if np.isnan(self.known).any():
            alarms += self._missing(now_s)
        lasting = {code: held for code, held in self._lingering.items() if held[1] > now_s}
        lasting |= {a.code: (a, now_s + _LINGER_S.get(a.code, -math.inf)) for a in alarms}
        self._lingering = lasting
        return [alarm for alarm, _ in lasting.values()]

    def _skew(self) -> list[Alarm]:
        skew, self.samples.skew = self.samples.skew, None
        if skew is None:
            return []
        if held := self._lingering.get(AlarmCode.CLOCK_SKEW):
            return [held[0]]
        way = f"{min(abs(skew[1]), 1e10):,.0f} s {'ahead' if skew[1] > 0 else 'behind'}"
        text = f"A timestamp on {self.samples.place(skew[0])} was {way}."
        return [Alarm(AlarmCode.CLOCK_SKEW, f"{text} Check the clocks, and site.timezone.")]

    def _missing(self, now_s: float) -> list[Alarm]:
        samples, old = self.samples, ~self.fresh & self.counted
        bad = self.fresh & self.counted & np.isnan(samples.good(samples.values))
        # A point that is not yet overdue may just be a quiet one.
        listened_s = now_s - max(self._began_s, samples.listening_s)
        unheard = (samples.born_s == -np.inf) | (samples.born_s < samples.listening_s) & (
            samples.heard_s < samples.listening_s
        )
        waiting = old & unheard & (listened_s <= samples.max_age_s)
        stale, silent = old & ~waiting, np.zeros_like(old)
        if beat := self._inputs.get(HEARTBEAT):
            # A gateway that has gone is one alarm, and not one for each of its points.
            silent[beat.slots] = (stale | bad)[beat.slots]
            stale &= samples.alive(now_s)
            bad &= ~silent
        lists = [
            (AlarmCode.BAD_VALUE, "Bad values", bad, self._fault),
            (AlarmCode.STALE, "No fresh value", stale, self._overdue),
            (AlarmCode.WAITING, "Not heard live yet", waiting, self._absence),
            (AlarmCode.BMS_HEARTBEAT, "The gateway's heartbeat has stopped", silent, self._absence),
        ]
        return [
            Alarm(code, f"{head}: {self._list(flags, note)}.", self._cdus(flags))
            for code, head, flags, note in lists
            if flags.any()
        ]

    def _list(self, flags: Bools, note: Callable[[Input, int], str]) -> str:
        return list_places(((each, flags[each.slots]) for each in self._inputs.values()), note)

    def _cdus(self, flags: Bools) -> tuple[int, ...]:
        """None, where the trouble is the site's: on one of its own points, or on every CDU."""
        cdus = np.unique(self.samples.cdu[flags]).tolist()
        return () if cdus[0] < 0 or len(cdus) == self._site.n_cdus > 1 else tuple(cdus)

    def _fault(self, source: Input, index: int) -> str:
        return f" {self.samples.faults[source.first + index] or IMPLAUSIBLE}"

    def _absence(self, source: Input, index: int) -> str:
        fault = self.samples.faults[source.first + index]
        return f" ({fault})" if fault else ""

    def _overdue(self, source: Input, index: int) -> str:
        samples, slot = self.samples, source.first + index
        if source.on_change and HEARTBEAT in self._inputs:
            return self._absence(source, index) or " (not sent since connecting: have it retained)"
        if samples.born_s[slot] == -np.inf and samples.heard_s[slot] > -np.inf:
            return " (retained, of unknown age)"
        return self._absence(source, index) or f" (over {source.max_age_s:g} s)"


def _derived_k(name: str, air_k: Floats, humidity: Floats) -> float:
    known = np.isfinite(air_k + humidity)
    if not known.any():
        return np.nan
    air_c, humidity = air_k[known] - ZERO_C_K, humidity[known]
    try:
        if name == "wet_bulb":
            means = float(air_c.mean()), float(humidity.mean())
            return float(psychrolib.GetTWetBulbFromRelHum(*means, _SEA_LEVEL_PA)) + ZERO_C_K
        # Magnus's formula only ranks the sensors, so that the slow, exact one is solved once.
        wettest = np.argmax(humidity * np.exp(17.62 * air_c / (243.12 + air_c)))
        return (
            float(psychrolib.GetTDewPointFromRelHum(air_c[wettest], humidity[wettest])) + ZERO_C_K
        )
    except ValueError:  # A plausible range may be wider than the formulas'.
        return np.nan

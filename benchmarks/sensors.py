"""A simulated week of healthy but noisy, coarse and change-only sensors: are any alarms false?

The baseline controls the site's model, under generated jobs, through the code that every real
plant shares. Afterwards every branch sensor is frozen for a day, to show that the same code does
notice. The exit status is 1 if there was a false alarm.
"""

import argparse
import asyncio
import statistics
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tomli

from coldloop import AlarmCode
from coldloop.clock import VirtualClock
from coldloop.config.settings import Settings
from coldloop.config.table import parse_table
from coldloop.control.record import BASELINE, Offer, State, TickRecord
from coldloop.control.step import observe, state_after, step
from coldloop.plant import Bms, Contact, Link, LivePlant, LiveTable, ReadPoint, WritePoint

EXAMPLES = Path(__file__).parent.parent / "examples"
#: A temperature sensor's noise, and its resolution or the change on which it is sent, in kelvin.
#: They are dealt out in turn.
SENSORS = [(0.0, 0.001), (0.2, 0.01), (0.0, 0.1), (0.05, 0.5), (0.0, 0.5), (0.0, 5 / 9), (0.0, 1.0)]
#: For the others, by Coldloop's unit. A power's are parts of its value.
_OTHERS = {"W": (0.01, 0.02), "kPa": (0.0, 0.1), "1": (0.005, 0.01), None: (0.0, 0.5)}
_POLLS_S = (1, 1, 10, 30, 1)
#: A hall can really be hot, or costly. All other alarms would be false here.
_TRUE = (AlarmCode.CEILING, AlarmCode.TRIP, AlarmCode.COSTLY)
_DAY_S = 86_400.0


class Table(LiveTable[ReadPoint, WritePoint[ReadPoint]]):
    pass


def site(hall: str, on_change: bool, period_s: float, seed: int) -> Settings:
    tables: dict[str, Any] = {"site": {"cdus": 7}, "objective": {"kind": "energy"}}
    sensors = {"wet_bulb": "wet", "dew_point": {"at": "air", "humidity": "rh"}, "leak": "leak"}
    sensors |= {
        name: f"{name}/{{cdu}}/{{branch}}" for name in ("branch_temperature", "branch_power")
    }
    sensors |= {"supply_temperature": "supply/{cdu}", "tower_temperature": "water"}
    if hall == "ai-hall":
        tables = tomli.loads((EXAMPLES / "ai-hall.toml").read_text())
        sensors |= {"chip_temperature": "chip/{cdu}", "dry_bulb": "dry"}
    setpoints = {"supply": "supply_sp/{cdu}", "dp": "dp_sp/{cdu}", "tower": "water_sp"}
    plant = {
        "kind": "worn",
        "mode": "control",
        "read": sensors | ({"heartbeat": "beat"} if on_change else {}),
        "write": {
            n: {"at": f"{at}/set", "readback": at, "step": 0.1} for n, at in setpoints.items()
        },
    }
    tables |= {"plant": parse_table(Table, plant), "loop": {"period_s": period_s}}
    return parse_table(Settings, tables | {"workload": {"seed": seed}}, base=EXAMPLES)


class Worn(LivePlant):
    def __init__(self, settings: Settings, on_change: bool) -> None:
        assert isinstance(settings.plant, Table)
        link = replace(Link.without_loop(), clock=VirtualClock())
        super().__init__(settings.plant.point_map(settings), link)
        self._bms, self._on_change, self._rules = Bms(self.points), on_change, settings.rules
        self._dice, self._state = np.random.default_rng(settings.workload.seed), list[State]()
        self.branches = self.points.inputs["read.branch_temperature"].slots
        units = self.samples.column(lambda source: source.quantity.unit)
        self._is_power, self._said = units == "W", np.full(len(units), np.inf)
        self._beats = self.samples.column(lambda source: source.is_heartbeat)
        kinds = [_OTHERS.get(unit) or SENSORS[n % len(SENSORS)] for n, unit in enumerate(units)]
        self._noise, self._grain = np.array(kinds).T.copy()
        self._poll_s = np.resize(_POLLS_S, len(units))
        for source in self.points.inputs.values():
            if source.key.endswith(".readback"):
                self._noise[source.slots], self._grain[source.slots] = 0.0, 0.05
        self.frozen = False
        self.connected()

    def contact(self, now_s: float) -> Contact:
        return Contact()

    async def tick(self) -> TickRecord:
        period_s = self._rules.period_s
        await self.clock.sleep_until(now_s := self.clock.now() + period_s)
        self._bms.step(period_s, now_s)
        self._sample(now_s)
        before = self._state.pop() if self._state else None
        sensed = observe(await self.read(now_s), before, self._rules, 0, now_s)
        self.send(record := step(sensed, Offer(controller=BASELINE), time=now_s))
        self._state.append(state_after(record))
        self._bms.feed(now_s)
        for output, place, value in self.writes() or ():
            assert value is not None
            self._bms.write(output.name, place, output.to_own(value), now_s)
        return record

    def _sample(self, now_s: float) -> None:
        true = np.concatenate([self._bms.values(each) for each in self.points.inputs.values()])
        size = np.where(self._is_power, np.maximum(true, 1000.0), 1.0)
        value = true + size * self._noise * self._dice.standard_normal(len(true))
        if self._on_change:
            due = (np.abs(value - self._said) >= size * self._grain) | self._beats
        else:
            grain, zero = np.where(self._is_power, 100.0, self._grain), 273.15 * (true > 250)
            value = zero + np.rint((value - zero) / grain) * grain
            due = (now_s % self._poll_s < self._rules.period_s) | np.isinf(self._said)
        if self.frozen:
            value[self.branches] = self._said[self.branches]
            due[self.branches] &= not self._on_change
        self._said[due] = value[due]
        for slot in np.flatnonzero(due).tolist():
            self.samples.put(slot, self._said.item(slot), now_s)


async def run(settings: Settings, on_change: bool, days: float) -> bool:
    plant, alarms, unknown = Worn(settings, on_change), Counter[str](), 0
    standing, steps, load_w = set[str](), 0, np.full(plant.site.n_branches, np.nan)
    while plant.clock.now() < days * _DAY_S:
        record = await plant.tick()
        raised = [alarm for alarm in record.alarms if alarm.code not in standing]
        alarms.update(alarm.code for alarm in raised)
        for alarm in raised:
            if alarm.code not in _TRUE:
                print(f"  {record.time_s / 3600:.2f} h: {alarm.text}")
        standing = {alarm.code for alarm in record.alarms}
        unknown += bool(np.isnan(record.reading.branch_temperature_k).any())
        if record.time_s % 60 < settings.loop.period_s:
            before_w, load_w = load_w, record.reading.branch_power_w
            steps += np.sum(np.maximum(load_w, before_w) > 1.5 * np.minimum(load_w, before_w) + 3e3)
    false = sum(count for code, count in alarms.items() if code not in _TRUE)
    print(f"{days:g} days, {len(plant.samples.values)} points, {steps:,} steps of a branch's load")
    print(f"false alarms: {false}; ticks with an unknown branch: {unknown}")
    print(f"true alarms: { {str(code): alarms[code] for code in _TRUE} }")

    plant.frozen, began_s = True, plant.clock.now()
    found_s = np.full(plant.site.n_branches, np.inf)
    while (for_s := plant.clock.now() - began_s) < min(days, 1) * _DAY_S and np.isinf(
        found_s
    ).any():
        found = np.isnan((await plant.tick()).reading.branch_temperature_k)
        found_s[found] = np.minimum(found_s[found], for_s)
    median = f"half within {statistics.median(found_s) / 60:.0f} min"
    print(f"frozen: {np.isfinite(found_s).sum()} of {len(found_s)} found, {median}")
    return bool(false)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hall", choices=["frontier", "ai-hall"], default="frontier")
    parser.add_argument("--on-change", action="store_true", help="in place of polled sensors")
    parser.add_argument("--days", type=float, default=7.0)
    parser.add_argument("--period", type=float, default=10.0, help="the tick's, in seconds")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    settings = site(given.hall, given.on_change, given.period, given.seed)
    raise SystemExit(asyncio.run(run(settings, given.on_change, given.days)))


if __name__ == "__main__":
    main()

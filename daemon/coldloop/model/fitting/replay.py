"""What a hall's model does, given a history's loads, weather and setpoints, and nothing else."""

import math

import numpy as np

from coldloop.model.fitting.history import History, Table, asked, columns
from coldloop.model.hall import Hall
from coldloop.model.state import Outputs
from coldloop.model.twin import Twin, steady_state
from coldloop.site import Floats, Ints

_STEP_S = 15.0
_STRETCH_S, _WARM_UP_S = 4 * 3600.0, 2700.0


def at_rest(hall: Hall, given: Table) -> Table:
    air = {"wet_bulb_k": given["wet_bulb"], "dry_bulb_k": given["dry_bulb"]}
    return _table(hall, steady_state(hall.site, hall, asked(given), given["branch_power"], **air))


def given_the_water(hall: Hall, given: Table, water_k: Floats) -> Table:
    """At rest, with the CDUs on the facility water that they really had, so each stands alone."""
    physics, dp_kpa, power_w = hall.physics, given["dp"], given["branch_power"]
    heat_w = physics.cdu_heat_w(power_w, dp_kpa)
    total_w = heat_w.sum(-1)
    cdus = physics.exchange(heat_w, dp_kpa, given["supply"], physics.inlet_k(total_w, water_k))
    air_k = given["wet_bulb"], given["dry_bulb"]
    plant = physics.central(total_w, cdus.primary_w_per_k.sum(-1), given["tower"], *air_k)
    rise_k, chip_k = physics.rise(power_w, dp_kpa, given["valve"])
    inlet_k, pumps_w = hall.site.per_branch(cdus.supply_k), physics.cdu_pump_w(dp_kpa)
    metered = "cdu_pump_power" in hall.site.sensors
    outputs = Outputs(
        inlet_k + rise_k,
        cdus.supply_k,
        plant.water_k,
        plant.fan_w,
        plant.pump_w if metered else plant.pump_w + pumps_w.sum(-1),
        plant.chiller_w,
        pumps_w,
        physics.flow_l_per_s(dp_kpa),
        dp_kpa,
        physics.primary_valve(cdus.duty, cdus.primary_w_per_k),
        inlet_k + chip_k,
    )
    return _table(hall, outputs)


def replay(hall: Hall, history: History) -> Table:
    """All of it. Stretches run side by side, each from rest a while before its start."""
    length = min(math.ceil(_STRETCH_S / history.step_s), len(history))
    run = stretches(hall, history, np.arange(0, len(history), length), length, _WARM_UP_S)
    return {name: values[: len(history)] for name, values in run.items()}


def stretches(hall: Hall, history: History, firsts: Ints, length: int, warm_up_s: float) -> Table:
    """So many rows from each of `firsts`, end to end. A batch of halls needs a last axis of 1."""
    twin, parts = Twin(hall.site, hall, resolution_s=_STEP_S), math.ceil(history.step_s / _STEP_S)

    def row(offset: int) -> Table:
        rows = (firsts + offset).clip(0, len(history) - 1)
        return {name: values[rows] for name, values in history.given.items()}

    early = math.ceil(warm_up_s / history.step_s)
    now, kept = row(-early), dict[str, Floats]()
    twin.settle(asked(now), now["branch_power"], now["wet_bulb"], dry_bulb_k=now["dry_bulb"])
    for offset in range(1 - early, length):
        before, now = now, row(offset)
        # Where a change may have come at any time between two rows, a ramp is the mean of those.
        for share in ((np.arange(parts) + 0.5) / parts + history.lead).clip(0, 1):
            held = {name: before[name] + share * (now[name] - before[name]) for name in now}
            load = held["branch_power"], held["wet_bulb"]
            twin.step(asked(held), *load, history.step_s / parts, dry_bulb_k=held["dry_bulb"])
        for name, values in _table(hall, twin.outputs()).items() if offset >= 0 else ():
            if not offset:
                kept[name] = np.empty((*values.shape[:-1], length, values.shape[-1]))
            kept[name][..., offset, :] = values
    return {name: a.reshape(*a.shape[:-3], -1, a.shape[-1]) for name, a in kept.items()}


def _table(hall: Hall, outputs: Outputs) -> Table:
    return {name: columns(values, name) for name, values in outputs.by_point(hall.site).items()}

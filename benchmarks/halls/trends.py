"""A BMS's export of the dry hall: by the minute, with biased, noisy and coarse sensors."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.halls.days import DAY_S, Days
from benchmarks.halls.dry_hall import CDUS, DryHall, Variant
from coldloop import ZERO_C_K, Floats, Setpoints

NAMES = ("A", "B", "C")
START = "2025-05-19"
_CELSIUS, _KW, _SAME = (1.0, -ZERO_C_K), (1e-3, 0.0), (1.0, 0.0)
#: Each field's column, its scale and offset, and its noise: in its own unit, and as a fraction.
_COLUMNS = {
    "dry_bulb_k": ("Dry bulb (°C)", _CELSIUS, 0.1, 0.0),
    "wet_bulb_k": ("Wet bulb (°C)", _CELSIUS, 0.1, 0.0),
    "tower_k": ("Facility water setpoint (°C)", _CELSIUS, 0.0, 0.0),
    "tower_temperature_k": ("Facility water (°C)", _CELSIUS, 0.06, 0.0),
    "fan_power_w": ("Fans (kW)", _KW, 0.0, 0.01),
    "chiller_power_w": ("Chiller (kW)", _KW, 0.0, 0.01),
    "pump_power_w": ("Facility pump (kW)", _KW, 0.0, 0.01),
    "branch_power_w": ("CDU {} load (kW)", _KW, 0.0, 0.005),
    "supply_k": ("CDU {} supply setpoint (°C)", _CELSIUS, 0.0, 0.0),
    "supply_temperature_k": ("CDU {} supply (°C)", _CELSIUS, 0.06, 0.0),
    "branch_temperature_k": ("CDU {} return (°C)", _CELSIUS, 0.06, 0.0),
    "dp_kpa": ("CDU {} pressure setpoint (kPa)", _SAME, 0.0, 0.0),
    "pressure_kpa": ("CDU {} pressure (kPa)", _SAME, 0.0, 0.005),
    "flow_l_per_s": ("CDU {} flow (L/s)", _SAME, 0.0, 0.01),
    "primary_valve": ("CDU {} valve (%)", (100.0, 0.0), 0.0, 0.0),
    "cdu_pump_power_w": ("CDU {} pump (kW)", _KW, 0.0, 0.01),
    "chip_temperature_k": ("CDU {} hottest chip (°C)", _CELSIUS, 0.3, 0.0),
}


def write_trends(path: Path, variant: Variant, days: Days, seed: int = 0) -> None:
    """Each day somebody nudges one setpoint, as far as a careful operator would."""
    random, bms = np.random.default_rng(seed), variant.bms
    rows, per_day = len(days.power_w), round(DAY_S / days.step_s)
    supply_k, dp_kpa = np.tile(bms.supply_k, (rows, 1)), np.tile(bms.dp_kpa, (rows, 1))
    tower_k = np.full(rows, bms.tower_k)
    for day, noon in enumerate(range(per_day // 2, rows, per_day)):
        cdu, sign = random.integers(CDUS), random.choice([-1, 1])
        if day % 3 == 0:
            tower_k[noon:] = bms.tower_k + random.choice([-1, 1, 2, 3])
        elif day % 3 == 1:
            dp_kpa[noon:, cdu] = bms.dp_kpa[cdu] + sign * random.choice([20, 30])
        else:
            supply_k[noon:, cdu] = bms.supply_k[cdu] + sign
    held = Setpoints(supply_k, dp_kpa, bms.valves, tower_k)
    values = DryHall(variant).play(
        held, days.power_w, days.dry_bulb_k, days.wet_bulb_k, days.step_s
    )
    values |= {"supply_k": supply_k, "dp_kpa": dp_kpa, "tower_k": tower_k}
    values |= {"dry_bulb_k": days.dry_bulb_k, "wet_bulb_k": days.wet_bulb_k}
    values["branch_power_w"] = days.power_w

    table: dict[str, Floats] = {}
    for key, (column, (scale, offset), noise, fraction) in _COLUMNS.items():
        true = values[key][:: round(60 / days.step_s)] * scale + offset
        error = random.normal(size=true.shape) + random.normal(size=true.shape[1:])
        shown = np.round(true + error * (noise + fraction * true), 1)
        shown[random.uniform(size=true.shape) < 0.002] = np.nan
        names = [column.format(name) for name in NAMES] if true.ndim > 1 else [column]
        table |= dict(zip(names, shown.reshape(len(true), -1).T, strict=True))
    times = pd.date_range(START, periods=len(true), freq="min", name="Time")
    pd.DataFrame(table, times).to_csv(path)

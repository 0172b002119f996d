"""examples/other-plant's hall on a wet tower: a French BMS's export of it, and its state at rest.

Each of its three CDUs has three racks, and is a pair of units that take turns every two days.
Pumps share one meter, and there is no dry bulb.
"""

import runpy
import tempfile
from pathlib import Path

import fmpy
import numpy as np
import pandas as pd

from benchmarks.halls import Days
from coldloop import ZERO_C_K, Floats

_BUILD = Path(__file__).parents[1] / "examples" / "other-plant" / "build.py"
_RACK_W = 1e3 * np.array([60, 55, 65, 50, 50, 45, 40, 55, 60])
_KPA_PER_PSI = 6.894757
#: The FMU's value references.
_INPUTS, _OUTPUTS, _FANS = [1, 3, 4, 5, 6], [8, 9, 10, 12, 13], [11]
_ROW_S, _STEP_S = 300.0, 30.0


def _play(given: Floats, step_s: float) -> Floats:
    """Rows of 9 loads, 3 supplies, 3 pressures, the water's setpoint and the wet bulb, in kW, °C
    and kPa. It returns 9 returns, 3 supplies, the water, all pumps and the fans."""
    given = given * ([1] * 9 + [1.8] * 3 + [1 / _KPA_PER_PSI] * 3 + [1.8] * 2)
    given[:, [9, 10, 11, 15, 16]] += 32
    with tempfile.TemporaryDirectory() as folder:
        runpy.run_path(str(_BUILD))["build"](path := Path(folder, "other-plant.fmu"))
        fmpy.extract(path, folder)
        fmu = fmpy.instantiate_fmu(folder, fmpy.read_model_description(path), "CoSimulation")
        fmu.setFloat64(_INPUTS, list(given[0]))
        fmu.exitInitializationMode()
        rows = []
        for row in given.tolist():
            fmu.setFloat64(_INPUTS, row)
            fmu.doStep(0.0, step_s)
            rows.append(fmu.getFloat64(_OUTPUTS, 17) + fmu.getFloat32(_FANS))
    got = np.array(rows)
    return np.column_stack([(got[:, :13] - 32) / 1.8, got[:, 13:17].sum(-1), got[:, 17]])


def export(days: float, seed: int) -> pd.DataFrame:
    """Every five minutes. Each day somebody nudges one setpoint."""
    random = np.random.default_rng(seed)
    load = Days.generate(_RACK_W, 21.0, 4.5, days, seed).every(_STEP_S)
    day = (np.arange(len(load.power_w)) * _STEP_S / 86_400 + 0.5).astype(int)
    nudges = [
        random.integers(-1, 2, (day[-1] + 3, n))[(day + t) // 3] for t, n in enumerate((3, 3, 1))
    ]
    held = [32 + nudges[0], 30 + 4 * nudges[1], 25 + nudges[2]]
    given = np.column_stack([load.power_w / 1e3, *held, load.wet_bulb_k - ZERO_C_K])
    racks = [f"Groupe {cdu} Baie {rack}" for cdu in "ABC" for rack in "123"]
    groups = [f"Groupe {cdu}" for cdu in "ABC"]
    names = [f"{rack} Puissance [kW]" for rack in racks]
    names += [f"{g} Consigne {name}" for name in ("départ [°C]", "pression [kPa]") for g in groups]
    names += ["Consigne eau tour [°C]", "Temp. bulbe humide [°C]"]
    names += [f"{rack} Retour [°C]" for rack in racks] + [f"{group} [°C]" for group in groups]
    names += ["Départ eau tour [°C]", "Pompes [kW]", "Ventilateurs tour [kW]"]
    every = round(_ROW_S / _STEP_S)
    table = pd.DataFrame(np.hstack([given, _play(given, _STEP_S)])[::every], columns=names)
    for turn, cdu in enumerate("ABC"):
        supply_c = table.pop(f"Groupe {cdu} [°C]")
        for unit in (1, 2):
            runs = (day[::every] + turn) // 2 % 2 == unit - 1
            table[f"CDU-{cdu}{unit} Départ [°C]"] = supply_c.where(runs, 23.0)
            table[f"CDU-{cdu}{unit} Marche"] = runs.astype(int)
    for name in [name for name in table.columns if "[" in name and "Consigne" not in name]:
        error = random.normal(size=len(table)) + random.normal()
        table[name] += error * (0.06 if "°C" in name else 0.007 * table[name])
    table.index = pd.date_range("2025-06-02", periods=len(table), freq="5min", name="Horodatage")
    return table.round(1)


def cases_at_rest(count: int = 40) -> pd.DataFrame:
    """Mostly at setpoints that its trends never had."""
    random = np.random.default_rng(0)
    load_kw = _RACK_W / 1e3 * random.uniform(0.45, 0.9, (count, 1))
    load_kw *= random.uniform(0.9, 1.1, load_kw.shape)
    wet_c, dp_kpa = random.uniform(8, 23, count), random.uniform(22, 40, count)
    tower_c = np.maximum(wet_c + random.uniform(3, 12, count), 18)
    supply_c = tower_c + random.uniform(4, 10, count)
    given = np.column_stack([load_kw, *[supply_c] * 3, *[dp_kpa] * 3, tower_c, wet_c])
    rest = _play(given, 4 * 3600.0)
    return pd.DataFrame(
        {"dry_bulb_c": np.nan, "wet_bulb_c": wet_c, "supply_c": supply_c, "tower_c": tower_c}
        | {f"load{rack}": each for rack, each in enumerate(load_kw.T)}
        | {"dp_kpa": dp_kpa, "cooling_power_kw": rest[:, -2:].sum(-1)}
        | {"peak_return_c": rest[:, :9].max(-1), "peak_chip_c": np.nan}
    )

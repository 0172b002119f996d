"""examples/other-plant's dry hall in this process, in variants that are unlike one another."""

import ctypes
import runpy
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import fmpy
import numpy as np

from benchmarks.halls.days import Days
from coldloop import ZERO_C_K, Floats, Setpoints
from coldloop.config.load import load
from coldloop.config.settings import Settings

FOLDER = Path(__file__).parents[2] / "examples" / "other-plant"
CONFIG = FOLDER / "dry-hall.toml"
CDUS = 3

_INPUTS = ("row.load", "cdu.supplySet", "cdu.dpSet", "water.set", "air.dryBulb", "air.wetBulb")
_KELVIN, _WATTS, _SAME = (1.0, ZERO_C_K), (1e3, 0.0), (1.0, 0.0)
#: Each field of a Reading: its variable, and the scale and offset to Coldloop's unit.
_OUTPUTS = {
    "branch_temperature_k": ("row.return", _KELVIN),
    "chip_temperature_k": ("row.chip", _KELVIN),
    "supply_temperature_k": ("cdu.supply", _KELVIN),
    "pressure_kpa": ("cdu.dp", _SAME),
    "flow_l_per_s": ("cdu.flow", _SAME),
    "primary_valve": ("cdu.valve", _SAME),
    "cdu_pump_power_w": ("cdu.pumpPower", _WATTS),
    "tower_temperature_k": ("water.supply", _KELVIN),
    "fan_power_w": ("cooler.fanPower", _WATTS),
    "chiller_power_w": ("chiller.power", _WATTS),
    "pump_power_w": ("water.pumpPower", _WATTS),
}


@dataclass(frozen=True)
class Variant:
    """A hall, its climate, and what its BMS holds."""

    rated_kw: tuple[float, ...] = (600, 400, 250)
    mean_c: float = 18.0
    dryness_k: float = 4.5
    supply_c: float = 30.0
    dp_kpa: float = 180.0
    water_c: float = 22.0
    parameters: Mapping[str, Any] = field(default_factory=dict)

    @property
    def bms(self) -> Setpoints:
        ones = np.ones(CDUS)
        water_k = np.asarray(self.water_c + ZERO_C_K)
        return Setpoints(ones * (self.supply_c + ZERO_C_K), ones * self.dp_kpa, ones, water_k)

    def days(self, days: float, seed: int) -> Days:
        rated_w = 1e3 * np.array(self.rated_kw)
        return Days.generate(rated_w, self.mean_c, self.dryness_k, days, seed)

    def settings(self, sets: Sequence[str] = ()) -> Settings:
        """The example's config, with this BMS's setpoints as those of `fixed`."""
        bms = {"supply_k": self.bms.supply_k[0], "dp_kpa": self.dp_kpa, "tower_k": self.bms.tower_k}
        return load(CONFIG, [*(f"controllers.fixed.{k}={v}" for k, v in bms.items()), *sets])


VARIANTS = {
    "temperate": Variant(),
    # Long pipes, heavy racks and slow loops; no pads; dear pumps.
    "slow": Variant(
        rated_kw=(1300, 900, 1100),
        mean_c=15.0,
        supply_c=31.0,
        dp_kpa=200.0,
        water_c=21.0,
        parameters={
            "row.rise": (8.5, 9.5, 8.0),
            "cdu.plateSize": (0.8, 1.1, 0.7),
            "cdu.pumpSize": 1.3,
            "cdu.valveGain": 0.025,
            "cdu.valveStroke": 150,
            "cdu.pumpReset": 20,
            "row.pipeTime": 30,
            "row.rackTime": 25,
            "cooler.size": 1.15,
            "cooler.fanSize": 0.7,
            "cooler.padsAbove": 99,
            "water.loopTime": 90,
        },
    ),
    # Light racks that warm in seconds, in a hot, dry climate, with a poor chiller.
    "hot": Variant(
        rated_kw=(300, 500, 350),
        mean_c=27.0,
        dryness_k=9.0,
        supply_c=29.0,
        dp_kpa=160.0,
        water_c=21.0,
        parameters={
            "row.rise": (12.0, 11.0, 12.5),
            "cdu.plateSize": (1.2, 0.9, 1.1),
            "cdu.pumpSize": 0.8,
            "cdu.valveGain": 0.05,
            "cdu.valveStroke": 60,
            "row.pipeTime": 8,
            "row.rackTime": 10,
            "cooler.size": 0.85,
            "cooler.padsAbove": 20,
            "chiller.carnot": 0.45,
            "water.pumpSize": 0.7,
            "water.loopTime": 30,
        },
    ),
}


@cache
def _built() -> tuple[tempfile.TemporaryDirectory[str], Any]:
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, "dry-hall.fmu")
    runpy.run_path(str(FOLDER / "build.py"))["build"](path)
    fmpy.extract(path, folder.name)
    return folder, fmpy.read_model_description(path)


class DryHall:
    """Values come back by their fields in a Reading, as rows of time."""

    def __init__(self, variant: Variant) -> None:
        folder, description = _built()
        self._fmu = fmpy.instantiate_fmu(folder.name, description, "CoSimulation")
        self._variables = {each.name: each for each in description.modelVariables}
        self._started = False
        for name, value in {"row.rated": variant.rated_kw, **variant.parameters}.items():
            self.set(name, value)
        names = [name for name, _ in _OUTPUTS.values()]
        self._in, self._out = (
            (ctypes.c_uint * len(each))(*(self._variables[name].valueReference for name in each))
            for each in (_INPUTS, names)
        )
        widths = [CDUS if self._variables[name].shape else 1 for name in names]
        self._columns = {
            key: slice(end - width, end) if width > 1 else end - 1
            for key, width, end in zip(_OUTPUTS, widths, np.cumsum(widths), strict=True)
        }
        self._scale, self._offset = np.repeat([u for _, u in _OUTPUTS.values()], widths, 0).T
        size, pointer = ctypes.c_size_t, ctypes.c_void_p
        self._play = self._fmu.dll.play
        self._play.argtypes = [pointer, size, ctypes.c_double, *[pointer, size] * 4]

    def __del__(self) -> None:
        self._fmu.fmi3FreeInstance(self._fmu.component)

    def set(self, name: str, value: Any) -> None:
        """A parameter of dry-hall.xml. It may be changed in a run, as a fault."""
        self._fmu.setFloat64([self._variables[name].valueReference], list(np.ravel(value)))

    def play(
        self, setpoints: Setpoints, power_w: Floats, dry_k: Floats, wet_k: Floats, step_s: float
    ) -> dict[str, Floats]:
        """Holds each row for `step_s`. Before its very first, the hall comes to rest at it."""
        given = np.empty((len(power_w), 3 * CDUS + 3))
        given[:, :3], given[:, 3:6] = power_w / 1e3, setpoints.supply_k - ZERO_C_K
        given[:, 6:9], given[:, 9] = setpoints.dp_kpa, setpoints.tower_k - ZERO_C_K
        given[:, 10], given[:, 11] = dry_k - ZERO_C_K, wet_k - ZERO_C_K
        if not self._started:
            self._started = True
            self._rows(given[:1], 7200.0)
        values = self._rows(given, step_s) * self._scale + self._offset
        return {key: values[:, columns] for key, columns in self._columns.items()}

    def step(
        self, setpoints: Setpoints, power_w: Floats, dry_k: float, wet_k: float, step_s: float
    ) -> dict[str, Any]:
        rows = self.play(setpoints, power_w[None], np.asarray(dry_k), np.asarray(wet_k), step_s)
        return {key: row[0] if row.ndim > 1 else float(row[0]) for key, row in rows.items()}

    def _rows(self, given: Floats, step_s: float) -> Floats:
        got = np.empty((len(given), len(self._scale)))
        inputs = self._in, len(self._in), given.ctypes.data, given.shape[1]
        outputs = self._out, len(self._out), got.ctypes.data, got.shape[1]
        if self._play(self._fmu.component, len(given), step_s, *inputs, *outputs):
            raise RuntimeError("The FMU refused its inputs.")
        return got

"""The twin behind the FMI 2 interface. Each variable is one place in a flat array."""

import traceback
from dataclasses import asdict
from typing import Any

import numpy as np
from pythonfmu import Fmi2Causality, Fmi2Slave, Fmi2Variability, Real

from coldloop.signals import Setpoints
from coldloop.site import Site, numbered
from coldloop.twin import Outputs, Parameters, Twin

_START_WET_BULB_K = 293.15


def variables(site: Site) -> dict[str, dict[str, list[str]]]:
    """The FMU's names for each quantity, by causality. Indices are flat and start at 1."""

    def named(by_branch: list[str], by_cdu: list[str], single: list[str]) -> dict[str, list[str]]:
        sizes = dict.fromkeys(by_branch, site.n_branches) | dict.fromkeys(by_cdu, site.n_cdus)
        arrays = {name: [f"{name}[{i}]" for i in numbered(size)] for name, size in sizes.items()}
        return arrays | {name: [name] for name in single}

    return {
        "parameter": named([], [], list(asdict(Parameters()))),
        "input": named(
            ["branch_power_w", "valves"], ["supply_k", "dp_kpa"], ["tower_k", "wet_bulb_k"]
        ),
        "output": named(
            ["branch_temperature_k"],
            ["supply_temperature_k"],
            ["tower_temperature_k", "fan_power_w", "pump_power_w"],
        ),
    }


class TwinSlave(Fmi2Slave):  # type: ignore[misc]
    description = "Coldloop's twin of a liquid-cooled hall. It needs Python with coldloop in it."

    def __init__(self, branch_counts: list[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._site = Site(numbered(len(branch_counts)), tuple(map(numbered, branch_counts)))
        self._names = variables(self._site)
        sizes = {key: len(names) for group in self._names.values() for key, names in group.items()}
        self._values = np.zeros(sum(sizes.values()))
        views = np.split(self._values, np.cumsum(list(sizes.values()))[:-1])
        self._view = dict(zip(sizes, views, strict=True))
        starts = asdict(Parameters()) | asdict(Setpoints.resting(self._site, _START_WET_BULB_K))
        for key, value in (starts | {"wet_bulb_k": _START_WET_BULB_K}).items():
            self._view[key][:] = value

    def to_xml(self, *arguments: Any) -> Any:
        """Only a build needs an object for each variable, and a large site has thousands."""
        for causality, group in self._names.items():
            variability = Fmi2Variability["fixed" if causality == "parameter" else "continuous"]
            for name in (name for names in group.values() for name in names):
                self.register_variable(
                    Real(name, causality=Fmi2Causality[causality], variability=variability)
                )
        root = super().to_xml(*arguments)
        structure = root.find("ModelStructure")
        initial = structure.makeelement("InitialUnknowns", {})
        initial.extend(structure.find("Outputs"))
        structure.append(initial)
        return root

    def get_real(self, vrs: list[int]) -> Any:
        return self._values[np.fromiter(vrs, np.intp, len(vrs))].tolist()

    def set_real(self, vrs: list[int], values: list[float]) -> None:
        self._values[np.fromiter(vrs, np.intp, len(vrs))] = np.fromiter(values, float, len(vrs))

    def exit_initialization_mode(self) -> None:
        given = {key: float(self._view[key][0]) for key in self._names["parameter"]}
        self._twin = Twin(self._site, Parameters(**given))
        self._twin.settle(*self._inputs())
        self._show(self._twin.outputs())

    def do_step(self, current_time: float, step_size: float) -> bool:
        try:
            self._show(self._twin.step(*self._inputs(), step_size))
        except Exception:  # One that escapes leaves pythonfmu to crash when it is freed.
            traceback.print_exc()
            return False
        return True

    def _inputs(self) -> tuple[Setpoints, Any, float]:
        view = self._view
        arrays = (view[key].copy() for key in ("supply_k", "dp_kpa", "valves"))
        setpoints = Setpoints(*arrays, tower_k=view["tower_k"][0])  # type: ignore[misc]
        return setpoints, view["branch_power_w"], view["wet_bulb_k"][0]

    def _show(self, outputs: Outputs) -> None:
        for key in self._names["output"]:
            self._view[key][:] = getattr(outputs, key)

"""The twin behind the FMI 2 interface. Each variable is one place in a flat array."""

import traceback
from typing import Any

import numpy as np
from pythonfmu import Fmi2Causality, Fmi2Slave, Fmi2Variability, Real

from coldloop import Setpoints, Site
from coldloop.model import SCALABLE, Outputs, Twin, from_document
from coldloop.points import ACTUATORS, SENSORS, Point, Scope

#: Before a name of `plant.mismatch`, it makes one of the FMU's parameters.
FACTOR = "mismatch_"
_DRIVEN = "branch_power", "wet_bulb", "dry_bulb"
_START_AIR_K = 293.15


def variables(site: Site) -> dict[str, dict[str, list[str]]]:
    """The FMU's names for each quantity, by causality. Indices are flat and start at 1."""

    def named(*points: Point) -> dict[str, list[str]]:
        return {
            point.field: [point.field]
            if point.scope is Scope.SITE
            else [f"{point.field}[{index + 1}]" for index in range(site.size(point.scope))]
            for point in points
        }

    return {
        "parameter": {name: [FACTOR + name] for name in SCALABLE},
        "input": named(*ACTUATORS.values(), *(SENSORS[name] for name in _DRIVEN)),
        "output": named(*(SENSORS[name] for name in Outputs.points(site))),
    }


class TwinSlave(Fmi2Slave):  # type: ignore[misc]
    description = "Coldloop's twin of a liquid-cooled hall. It needs Python with coldloop in it."

    def __init__(self, site: Site, document: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._hall, self._names = from_document(document, site), variables(site)
        sizes = {
            (kind, key): len(names)
            for kind, group in self._names.items()
            for key, names in group.items()
        }
        self._values = np.ones(sum(sizes.values()))
        views = np.split(self._values, np.cumsum(list(sizes.values()))[:-1])
        self._view = dict(zip(sizes, views, strict=True))
        usual = self._hall.resting(_START_AIR_K).arrays()
        starts: list[Any] = [*usual, 0.0, _START_AIR_K, _START_AIR_K]
        for key, value in zip(self._names["input"], starts, strict=True):
            self._view["input", key][:] = value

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
        factors = {name: float(self._view["parameter", name][0]) for name in SCALABLE}
        self._twin = Twin(self._hall.site, self._hall.scaled(factors))
        *inputs, dry_bulb_k = self._inputs()
        self._twin.settle(*inputs, dry_bulb_k=dry_bulb_k)
        self._show(self._twin.outputs())

    def do_step(self, current_time: float, step_size: float) -> bool:
        try:
            setpoints, power_w, wet_k, dry_k = self._inputs()
            self._show(self._twin.step(setpoints, power_w, wet_k, step_size, dry_bulb_k=dry_k))
        except Exception:  # One that escapes leaves pythonfmu to crash when it is freed.
            traceback.print_exc()
            return False
        return True

    def _inputs(self) -> tuple[Any, ...]:
        *asked, tower_k, power_w, wet_k, dry_k = (
            self._view["input", key].copy() for key in self._names["input"]
        )
        return Setpoints(*asked, tower_k[0]), power_w, wet_k[0], dry_k[0]  # type: ignore[call-arg]

    def _show(self, outputs: Outputs) -> None:
        for key in self._names["output"]:
            self._view["output", key][:] = getattr(outputs, key)

"""What an estimate takes for granted where the config is silent. Each assumption is told."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coldloop.config.plant import TWIN
from coldloop.config.settings import Settings
from coldloop.config.table import parse_table
from coldloop.errors import InputError
from coldloop.explain import Units
from coldloop.model.trends import Trends, draft
from coldloop.points import ACTUATORS
from coldloop.site import Floats

_LEAST_DP_SHARE = 0.6
_TRIP_OVER_CEILING_K = 5.0


class Assumptions:
    def __init__(self, settings: Settings) -> None:
        self.config: dict[str, Any] = settings.model_dump(exclude_unset=True)
        self.notes: list[str] = []
        self._given, self._units = settings, Units(settings.web.unit)

    @property
    def settings(self) -> Settings:
        return parse_table(Settings, self.config, base=self._given.base)

    def set(self, table: str, **values: Any) -> None:
        self.config[table] = self.config.get(table, {}) | values

    def columns(self, paths: Sequence[Path]) -> None:
        """With no map, the drafted one."""
        if self._given.trends and self._given.trends.mapped():
            return
        drafted = draft(paths, self._given)
        if not {"branch_temperature", "branch_power"} <= drafted.tables["trends"]["read"].keys():
            raise InputError(
                "The config has no [trends] table, and the columns' names do not tell the loads "
                f"and the return temperatures. Finish this draft, and add it.\n\n{drafted.toml}"
            )
        self.config["model"] = drafted.tables["model"] | self.config.get("model", {})
        self.config["trends"] = self.config.get("trends", {}) | drafted.tables["trends"]
        if "cdus" not in self.config.get("site", {}):
            self.set("site", **drafted.tables["site"])
        self.notes.append(
            "The config has no [trends] table, so the columns were guessed from their names. "
            "`coldloop fit` prints that guess: check it before you rely on this."
        )

    def plant(self, trends: Trends) -> None:
        """The twin, with the trends' sensors, and the setpoints that Coldloop could write."""
        given, actuators = self._given, trends.site.actuators
        if given.plant.is_real and given.layout.actuators:
            actuators &= given.layout.actuators
        if not actuators:
            raise InputError(
                "The trends have no setpoint that Coldloop could move. Map what was in force "
                "under [trends.setpoints]: supply, dp or tower."
            )
        self.config["plant"] = {"kind": TWIN, "points": sorted(trends.site.sensors | actuators)}
        for name in sorted(actuators - {"valve"}):
            self._range(name, float(np.nanmin(trends[name])), float(np.nanmax(trends[name])))

    def _range(self, name: str, low: float, high: float) -> None:
        point, limits = ACTUATORS[name], self._given.limits
        lowest, highest = getattr(limits, point.field)
        own, is_inside = point.quantity.unit, lowest - 0.1 <= low and high <= highest + 0.1
        if point.field in limits.model_fields_set:
            if not is_inside:
                self.notes.append(
                    f"The BMS held its {point.label} at {self._units.show([low, high], own)}, "
                    f"which is outside limits.{point.field}. The controller stays inside."
                )
            return
        if name == "dp" and not is_inside:
            lowest, highest = _LEAST_DP_SHARE * low, high
        span = min(lowest, low), max(highest, high)
        self.set("limits", **{point.field: span})
        self.notes.append(
            f"limits.{point.field} is not set, so the {point.label} may go anywhere in "
            f"{self._units.show(span, own)}. Set what the hall allows."
        )

    def objective(self, peak_k: Floats) -> None:
        """The least power, and no hotter than the hottest branch and chip under the BMS."""
        objective, limits = self._given.objective, self._given.limits
        if "kind" not in objective.model_fields_set:
            self.set("objective", kind="energy")
        if "ceiling_k" in objective.model_fields_set:
            return
        self.set("objective", ceiling_k=float(peak_k[0]))
        if objective.chip_ceiling_k is None and np.isfinite(peak_k[1]):
            self.set("objective", chip_ceiling_k=float(peak_k[1]))
        if "branch_trip_k" not in limits.model_fields_set:
            trip_k = max(limits.branch_trip_k, float(peak_k[0]) + _TRIP_OVER_CEILING_K)
            self.set("limits", branch_trip_k=trip_k)
        self.notes.append(
            "objective.ceiling_k is not set, so the ceiling is the peak under the BMS: "
            f"{self._units.show(peak_k[0], 'K')}."
        )

"""The whole config. Every key has a default, so an empty file is valid."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    ValidationInfo,
    model_validator,
)

from coldloop.config.alarms import AlarmSettings
from coldloop.config.explain import ExplainSettings
from coldloop.config.host import ControllerSettings, LoopSettings, PluginSettings
from coldloop.config.journal import JournalSettings
from coldloop.config.llm import LlmSettings
from coldloop.config.metrics import MetricSettings
from coldloop.config.model import ModelSettings
from coldloop.config.plant import TWIN, PlantTable, plant_table
from coldloop.config.rules import Limits, Objective, Tuning
from coldloop.config.site import SiteSettings
from coldloop.config.table import Table, parse_table
from coldloop.config.trends import TrendSettings
from coldloop.config.trial import TrialSettings
from coldloop.config.web import WebSettings
from coldloop.config.workload import WorkloadSettings
from coldloop.control.record import BASELINE, Rules
from coldloop.errors import InputError
from coldloop.site import Site
from coldloop.text import did_you_mean, plain

# A Site works out its index arrays once, so equal settings share one.
_site = lru_cache(maxsize=4)(Site)
#: Holding a valve open costs facility pumping, and for a quicker one the margin is enough.
_SLOW_VALVE_S = 270.0


def _has_slow_valves(site: Site, model: ModelSettings, limits: Limits) -> bool:
    from coldloop.model import Origin, hall_for, warnings_for

    try:
        hall = hall_for(site, model, limits)
    except InputError:
        return False  # `fit` has yet to write the model, and what needs it says so.
    mistaken = hall.origin is Origin.FRONTIER and warnings_for(hall, limits)
    return not mistaken and bool(np.max(hall.valve_lag_s) > _SLOW_VALVE_S)


def _plant(value: Any, info: ValidationInfo) -> PlantTable:
    """Its mistakes are described here, where its own keys are known."""
    if isinstance(value, PlantTable):
        return value
    if not isinstance(value, dict):
        raise ValueError("should be a table of keys.")
    plugins, kind = info.data.get("plugins"), str(value.get("kind", TWIN))
    table = plant_table(kind, plugins and plugins.dir)
    return parse_table(table, {"kind": kind} | value, "plant", (info.context or {}).get("base"))


def _unless_false(value: Any) -> Any:
    return None if value is False else value


class Settings(Table):
    site: SiteSettings = Field(default_factory=SiteSettings)
    loop: LoopSettings = Field(default_factory=LoopSettings)
    limits: Limits = Field(default_factory=Limits)
    objective: Objective = Field(default_factory=Objective)
    workload: WorkloadSettings = Field(default_factory=WorkloadSettings)
    controllers: dict[str, ControllerSettings] = Field(default_factory=dict)
    # An empty table, so that it is validated with the rest and its folder is beside the config.
    plugins: PluginSettings = Field(default={})  # type: ignore[assignment]
    plant: Annotated[SerializeAsAny[PlantTable], PlainValidator(_plant)] = Field(default={})  # type: ignore[assignment]
    journal: JournalSettings = Field(default_factory=JournalSettings)
    metrics: MetricSettings = Field(default_factory=MetricSettings)
    llm: LlmSettings = Field(default_factory=LlmSettings)
    explain: ExplainSettings = Field(default_factory=ExplainSettings)
    web: WebSettings = Field(default_factory=WebSettings)
    alarms: AlarmSettings = Field(default_factory=AlarmSettings)
    model: ModelSettings = Field(default_factory=ModelSettings)
    trends: TrendSettings | None = None
    #: `trial = false` is none, so that `--set` can turn it off.
    trial: Annotated[TrialSettings | None, BeforeValidator(_unless_false)] = None

    _base: Path = Path()

    @model_validator(mode="after")
    def _fits_together(self, info: ValidationInfo) -> Self:
        self._base = (info.context or {}).get("base", Path.cwd())
        if self.objective.target_k >= self.limits.branch_trip_k:
            raise ValueError(
                f"objective.target_k = {self.objective.target_k} is not below "
                f"limits.branch_trip_k = {self.limits.branch_trip_k}. Lower the target."
            )
        if strangers := sorted(self.limits.cdu.keys() - set(self.site.cdus)):
            hint = did_you_mean(strangers[0], self.site.cdus)
            raise ValueError(f"limits.cdu.{plain(strangers[0], 80)} is not one of site.cdus.{hint}")
        if "branch_temperature" not in self.plant.sensors(self):
            raise ValueError("plant.read.branch_temperature is missing. The guard needs it.")
        try:
            self._tuning()
        except InputError as error:
            raise ValueError(str(error)) from None
        return self

    def _tuning(self) -> Tuning:
        options = self.controller_table(BASELINE).model_dump(exclude_unset=True)
        return parse_table(Tuning, options, "controllers.baseline")

    def controller_table(self, name: str) -> ControllerSettings:
        return self.controllers.get(name) or ControllerSettings()

    @property
    def base(self) -> Path:
        """The folder that the config's paths start from."""
        return self._base

    @property
    def layout(self) -> Site:
        """The site as controllers see it: its names, and the points that the plant offers."""
        site, plant = self.site, self.plant
        units = tuple(site.units.get(cdu, (cdu,)) for cdu in site.cdus) if site.units else ()
        points = frozenset(plant.actuators(self)), frozenset(plant.sensors(self))
        return _site(site.cdus, site.branches, *points, units)

    @property
    def rules(self) -> Rules:
        site, limits = self.layout, self.limits
        slow = limits.slow_valves
        if slow is None:
            slow = _has_slow_valves(site, self.model, limits)
        return Rules(site, limits, self.objective, self.loop.period_s, self._tuning(), slow)

    @property
    def controller(self) -> str:
        return self.loop.controller or self.plant.default_controller

    def simulated(self) -> Self:
        """With the site's model in place of a real plant, offering the same points."""
        if not self.plant.is_real:
            return self
        site = self.layout
        points = {"kind": TWIN, "points": sorted(site.sensors | site.actuators)}
        loop = self.loop.model_copy(update={"controller": self.controller})
        return self.model_copy(
            update={"plant": parse_table(plant_table(TWIN), points, "plant"), "loop": loop}
        )

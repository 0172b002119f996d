"""The whole config. Every key has a default, so an empty file is valid."""

import re
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    ConfigDict,
    Field,
    PlainValidator,
    SerializeAsAny,
    ValidationInfo,
    model_validator,
)

from coldloop.config.explain import ExplainSettings
from coldloop.config.llm import LlmSettings
from coldloop.config.mqtt import MqttSettings
from coldloop.config.rules import Limits, Objective, Tuning
from coldloop.config.simulated import FmuSettings, TwinSettings, WorkloadSettings
from coldloop.config.table import ConfigPath, NotNegative, Positive, Table, parse_table
from coldloop.config.web import WebSettings
from coldloop.control.record import BASELINE, Rules
from coldloop.errors import InputError
from coldloop.site import Site, numbered

MAX_CDUS = 10_000
MAX_BRANCHES = 256

PlantSettings = TwinSettings | FmuSettings | MqttSettings
_PLANTS: dict[str, type[PlantSettings]] = {
    "twin": TwinSettings,
    "fmu": FmuSettings,
    "mqtt": MqttSettings,
}

# A Site works out its index arrays once, so equal settings share one.
_site = lru_cache(maxsize=4)(Site)


def _names(value: Any, most: int) -> tuple[str, ...]:
    """A count or a list of names, as names."""
    count = len(value) if isinstance(value, list | tuple) else value
    if type(count) is not int or not 1 <= count <= most:
        raise ValueError(f"should be a count from 1 to {most:,}, or a list of so many names.")
    if isinstance(value, int):
        return numbered(value)
    for name in value:
        if type(name) not in (str, int) or not re.fullmatch(r"\w[\w .:/-]{0,99}", str(name)):
            raise ValueError("has a name that will not do. Use letters, digits and `_ . : / -`.")
    (commonest, times), *_ = Counter(map(str, value)).most_common(1)
    if times > 1:
        raise ValueError(f"has {commonest!r} twice. Give each a name of its own.")
    return tuple(map(str, value))


def _branch_names(value: Any, info: ValidationInfo) -> tuple[tuple[str, ...], ...]:
    """A count or names for all CDUs; or a list or a table of those, with one for each CDU."""
    cdus = info.data.get("cdus")
    if cdus is None:
        return ()
    if isinstance(value, dict):
        if set(value) != set(cdus):
            raise ValueError(f"should have one key for each of site.cdus: {', '.join(cdus[:9])}.")
        value = [value[cdu] for cdu in cdus]
    elif not isinstance(value, list | tuple) or all(isinstance(name, str) for name in value):
        return (_names(value, MAX_BRANCHES),) * len(cdus)
    if len(value) != len(cdus):
        raise ValueError(
            f"has {len(value)} entries for {len(cdus)} CDUs. Give a count or a list of names for "
            "each CDU, or put the names in quotes if every CDU has them."
        )
    return tuple(_names(entry, MAX_BRANCHES) for entry in value)


def _plant(value: Any, info: ValidationInfo) -> PlantSettings:
    if isinstance(value, PlantSettings):
        return value
    kind = value.get("kind", "twin") if isinstance(value, dict) else None
    if not isinstance(kind, str) or kind not in _PLANTS:
        raise ValueError(f'has kind = {kind!r}. Write "twin", "fmu" or "mqtt".')
    return _PLANTS[kind].model_validate(value, context=info.context)


class SiteSettings(Table):
    cdus: Annotated[Any, PlainValidator(lambda value: _names(value, MAX_CDUS))] = 5
    branches: Annotated[Any, PlainValidator(_branch_names)] = 3


class LoopSettings(Table):
    period_s: Annotated[Positive, Field(ge=0.01, le=300)] = 1.0
    #: By default "ppo" on the twin, and "baseline" elsewhere.
    controller: str | None = None


class PluginSettings(Table):
    dir: ConfigPath = Path("plugins.d")
    start_timeout_s: Positive = 60.0
    #: How long a worker must answer well after a trip before it regains control.
    healthy_s: NotNegative = 10.0
    #: So many trips within the window lock a controller out.
    max_trips: Annotated[int, Field(ge=1)] = 5
    trip_window_s: Positive = 3600.0


class ControllerSettings(Table):
    """The keys that the host reads. All others are the controller's own options."""

    model_config = ConfigDict(extra="allow")

    #: The plugin behind this name, so that one plugin can serve under several sets of options.
    use: str | None = None
    period_s: Positive | None = None
    deadline_s: Positive | None = None
    max_age_s: Positive | None = None
    advisor: str | None = None
    #: 0 lifts the limit, which a GPU library needs.
    memory_mb: Annotated[int, Field(ge=0, le=2**24)] = 2048


class JournalSettings(Table):
    max_mb: Annotated[Positive, Field(ge=1)] = 4096.0


class MetricSettings(Table):
    tariff_usd_per_kwh: NotNegative = 0.10
    carbon_kg_per_kwh: NotNegative = 0.40


class Settings(Table):
    site: SiteSettings = Field(default_factory=SiteSettings)
    loop: LoopSettings = Field(default_factory=LoopSettings)
    limits: Limits = Field(default_factory=Limits)
    objective: Objective = Field(default_factory=Objective)
    plant: Annotated[SerializeAsAny[PlantSettings], PlainValidator(_plant)] = Field(
        default_factory=TwinSettings
    )
    workload: WorkloadSettings = Field(default_factory=WorkloadSettings)
    controllers: dict[str, ControllerSettings] = Field(default_factory=dict)
    # An empty table, so that it is validated with the rest and its folder is beside the config.
    plugins: PluginSettings = Field(default={})  # type: ignore[assignment]
    journal: JournalSettings = Field(default_factory=JournalSettings)
    metrics: MetricSettings = Field(default_factory=MetricSettings)
    llm: LlmSettings = Field(default_factory=LlmSettings)
    explain: ExplainSettings = Field(default_factory=ExplainSettings)
    web: WebSettings = Field(default_factory=WebSettings)

    _base: Path = Path()

    @model_validator(mode="after")
    def _fits_together(self, info: ValidationInfo) -> Self:
        self._base = (info.context or {}).get("base", Path.cwd())
        if self.objective.target_k >= self.limits.branch_trip_k:
            raise ValueError(
                f"objective.target_k = {self.objective.target_k} is not below "
                f"limits.branch_trip_k = {self.limits.branch_trip_k}. Lower the target."
            )
        if "branch_temperature" not in self.plant.sensors():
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
        return _site(site.cdus, site.branches, plant.actuators(), plant.sensors())

    @property
    def rules(self) -> Rules:
        return Rules(self.layout, self.limits, self.objective, self.loop.period_s, self._tuning())

    @property
    def controller(self) -> str:
        return self.loop.controller or ("ppo" if self.plant.kind == "twin" else BASELINE)

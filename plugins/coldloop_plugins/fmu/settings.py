"""The tables of simulated plants: the twin, and an FMU."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, StrictBool

from coldloop.config.plant import PlantTable
from coldloop.config.points import Point, ReadMap, WriteMap
from coldloop.config.table import ConfigPath, NotNegative, Number, Positive, Range, Table
from coldloop.points import ACTUATORS, POINTS
from coldloop.text import did_you_mean

if TYPE_CHECKING:
    from coldloop.config.settings import Settings
    from coldloop.plants.base import Link, Plant


class SimulationSettings(PlantTable):
    is_real: ClassVar[bool] = False
    stand_in: ClassVar[str | None] = "fixed"

    #: The longest step that the model is given. A longer period is divided evenly.
    step_s: Annotated[Positive, Field(ge=0.001)] = 15.0
    start_timeout_s: Positive = 300.0
    #: A model that takes longer over one period has hung.
    step_timeout_s: Positive = 30.0

    def open(self, settings: "Settings", link: "Link") -> "Plant":
        from coldloop_plugins.fmu.plant import SimulatedPlant

        return SimulatedPlant(settings, link)


def _are_points(names: tuple[str, ...]) -> tuple[str, ...]:
    if strangers := sorted(set(names) - POINTS.keys()):
        raise ValueError(f"has a name that is no point.{did_you_mean(strangers[0], POINTS)}")
    return names


class TwinSettings(SimulationSettings):
    default_controller: ClassVar[str] = "ppo"
    #: What `estimate` tries, unless it is told another.
    planner: ClassVar[str] = "predictive"

    kind: Literal["twin"] = "twin"
    #: The sensors and actuators that it offers, of those that its model has. By default, all.
    points: Annotated[tuple[str, ...], AfterValidator(_are_points)] | None = None
    #: "auto" steps the twin through its FMU, or directly where the FMU cannot load.
    engine: Literal["auto", "fmu", "direct"] = "auto"
    #: Factors on the twin's parameters, by name, for a plant that differs from the fitted one.
    mismatch: dict[str, Positive] = Field(default_factory=dict)
    #: The standard deviation of the noise on each water temperature, seeded by workload.seed.
    noise_k: Annotated[NotNegative, Field(le=10)] = 0.0
    #: How late every measurement arrives.
    delay_s: Annotated[NotNegative, Field(le=600)] = 0.0

    @property
    def label(self) -> str:
        return "the twin"

    def sensors(self, settings: "Settings") -> frozenset[str]:
        return self._offered(settings).difference(ACTUATORS)

    def actuators(self, settings: "Settings") -> frozenset[str]:
        return self._offered(settings).intersection(ACTUATORS)

    def _offered(self, settings: "Settings") -> frozenset[str]:
        from coldloop.model.choice import offered

        return offered(settings.site, settings.model, self.points)


class FmuPoint(Point):
    #: In the point's own unit. A value outside it is unknown.
    plausible: Range | None = None
    #: How long a value holds while the FMU is late.
    max_age_s: Positive | None = None
    #: For a leak or an enable: whether it is the site's, or each CDU's own.
    scope: Literal["site", "cdu"] | None = None


class WorkloadMap(Table):
    branch_power: Point | None = None
    wet_bulb: Point | None = None
    dry_bulb: Point | None = None


class FmuSettings(SimulationSettings):
    kind: Literal["fmu"]
    path: ConfigPath
    #: Values for the FMU's own variables, in its own units, set before it is initialised.
    parameters: dict[str, Number | StrictBool] = Field(default_factory=dict)
    #: How long it runs, at the first load and the starting setpoints, before the first tick.
    settle_s: NotNegative = 0.0
    #: For an FMU that must be told when the run will end.
    stop_s: Positive | None = None
    #: For an FMU that takes only steps of this length. Its readings hold in between.
    fixed_step_s: Annotated[Positive, Field(ge=0.001)] | None = None
    #: How many like cabinets the model puts behind each branch's load.
    cabinets: Annotated[int, Field(ge=1, strict=True)] = 1
    read: ReadMap[FmuPoint] = Field(default_factory=ReadMap[FmuPoint])
    write: WriteMap[Point] = Field(default_factory=WriteMap[Point])
    workload: WorkloadMap = Field(default_factory=WorkloadMap)

    @property
    def label(self) -> str:
        return self.path.name

    @property
    def driven(self) -> dict[str, Point]:
        return {name: point for name, point in self.workload if point is not None}

    def sensors(self, settings: "Settings") -> frozenset[str]:
        return frozenset([*self.read.names(), *self.driven])

    def actuators(self, settings: "Settings") -> frozenset[str]:
        return frozenset(self.write.mapped())

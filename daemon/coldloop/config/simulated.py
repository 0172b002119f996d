"""The tables of simulated plants: the twin, an FMU, and the workload that drives either."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool

from coldloop.config.points import Point, ReadMap, ReadPoint, WriteMap
from coldloop.config.table import ConfigPath, NotNegative, Number, Positive, Table
from coldloop.site import ACTUATORS, TWIN_SENSORS


class WorkloadSettings(Table):
    #: A CSV file. Without one, jobs and weather are generated from `seed`.
    path: ConfigPath | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    #: How far into the workload the run begins.
    start_s: Annotated[NotNegative, Field(le=1e10)] = 0.0
    scale: Annotated[NotNegative, Field(le=1000)] = 1.0
    wet_bulb_offset_k: Annotated[Number, Field(ge=-60, le=60)] = 0.0


class SimulationSettings(Table):
    #: The longest step that the model is given. A longer period is divided evenly.
    step_s: Annotated[Positive, Field(ge=0.001)] = 15.0
    start_timeout_s: Positive = 300.0
    #: A model that takes longer over one period has hung.
    step_timeout_s: Positive = 30.0


class TwinSettings(SimulationSettings):
    kind: Literal["twin"] = "twin"
    #: "auto" steps the twin through its FMU, or directly where the FMU cannot load.
    engine: Literal["auto", "fmu", "direct"] = "auto"
    #: Factors on the twin's parameters, by name, for a plant that differs from the fitted one.
    mismatch: dict[str, Positive] = Field(default_factory=dict)
    #: The standard deviation of the noise on each water temperature, seeded by workload.seed.
    noise_k: Annotated[NotNegative, Field(le=10)] = 0.0
    #: How late every measurement arrives.
    delay_s: Annotated[NotNegative, Field(le=600)] = 0.0

    def sensors(self) -> frozenset[str]:
        return TWIN_SENSORS

    def actuators(self) -> frozenset[str]:
        return frozenset(ACTUATORS)


class WorkloadMap(Table):
    branch_power: Point | None = None
    wet_bulb: Point | None = None


class FmuSettings(SimulationSettings):
    kind: Literal["fmu"]
    path: ConfigPath
    #: Values for the FMU's own variables, in its own units, set before it is initialised.
    parameters: dict[str, Number | StrictBool] = Field(default_factory=dict)
    #: How long it runs, at the first load and the starting setpoints, before the first tick.
    settle_s: NotNegative = 0.0
    #: How many like cabinets the model puts behind each branch's load.
    cabinets: Annotated[int, Field(ge=1, strict=True)] = 1
    read: ReadMap[ReadPoint] = Field(default_factory=ReadMap[ReadPoint])
    write: WriteMap[Point] = Field(default_factory=WriteMap[Point])
    workload: WorkloadMap = Field(default_factory=WorkloadMap)

    def sensors(self) -> frozenset[str]:
        driven = (name for name, point in self.workload if point is not None)
        return frozenset([*self.read.mapped(), *driven])

    def actuators(self) -> frozenset[str]:
        return frozenset(self.write.mapped())

"""The tables of simulated plants: the twin, an FMU, and the workload that drives either."""

from typing import Annotated, Literal

from pydantic import Field

from coldloop.config.points import Point, ReadMap, ReadPoint, WriteMap
from coldloop.config.table import ConfigPath, NotNegative, Number, Positive, Table
from coldloop.site import ACTUATORS, TWIN_SENSORS


class WorkloadSettings(Table):
    #: A CSV file. Without one, jobs and weather are generated from `seed`.
    path: ConfigPath | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    #: How far into the workload the run begins.
    start_s: NotNegative = 0.0
    scale: Annotated[NotNegative, Field(le=1000)] = 1.0
    wet_bulb_offset_k: Annotated[Number, Field(ge=-60, le=60)] = 0.0


class TwinSettings(Table):
    kind: Literal["twin"] = "twin"
    #: "auto" steps the twin through its FMU, or directly where the FMU cannot load.
    engine: Literal["auto", "fmu", "direct"] = "auto"
    #: Factors on the twin's parameters, by name, for a plant that differs from the fitted one.
    mismatch: dict[str, Positive] = Field(default_factory=dict)
    noise_k: NotNegative = 0.0
    delay_s: NotNegative = 0.0

    def sensors(self) -> frozenset[str]:
        return TWIN_SENSORS

    def actuators(self) -> frozenset[str]:
        return frozenset(ACTUATORS)


class WorkloadMap(Table):
    branch_power: Point | None = None
    wet_bulb: Point | None = None


class FmuSettings(Table):
    kind: Literal["fmu"]
    path: ConfigPath
    read: ReadMap[ReadPoint] = Field(default_factory=ReadMap[ReadPoint])
    write: WriteMap[Point] = Field(default_factory=WriteMap[Point])
    workload: WorkloadMap = Field(default_factory=WorkloadMap)

    def sensors(self) -> frozenset[str]:
        driven = (name for name, point in self.workload if point is not None)
        return frozenset([*self.read.mapped(), *driven])

    def actuators(self) -> frozenset[str]:
        return frozenset(self.write.mapped())

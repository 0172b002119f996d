"""The `[workload]` table: the load and the weather that drive a simulated plant."""

from typing import Annotated

from pydantic import Field

from coldloop.config.table import ConfigPath, NotNegative, Number, Table


class WorkloadSettings(Table):
    #: A CSV file. Without one, jobs and weather are generated from `seed`.
    path: ConfigPath | None = None
    #: An EPW file, whose weather replaces the generated one, or the CSV's.
    weather: ConfigPath | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    #: How far into the workload the run begins.
    start_s: Annotated[NotNegative, Field(le=1e10)] = 0.0
    #: How many of the workload's seconds pass in one of the run's.
    speed: Annotated[Number, Field(ge=0.1, le=100)] = 1.0
    scale: Annotated[NotNegative, Field(le=1000)] = 1.0
    #: Added to both bulbs.
    wet_bulb_offset_k: Annotated[Number, Field(ge=-60, le=60)] = 0.0

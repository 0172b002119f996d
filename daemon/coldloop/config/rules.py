"""The two tables that decide commands: what the guard enforces, and what controllers aim for."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from coldloop.config.table import Kelvin, KelvinRange, NotNegative, Positive, Range, Table


class Limits(Table):
    supply_k: KelvinRange = (293.15, 313.15)
    dp_kpa: Range = (25.0, 38.0)
    tower_k: KelvinRange = (293.15, 313.15)
    supply_slew_k_per_s: Positive = 0.1
    dp_slew_kpa_per_s: Positive = 0.2
    tower_slew_k_per_s: Positive = 0.1
    valve_slew_per_s: Positive = 0.02
    #: No branch's share falls below this fraction of an equal share.
    valve_floor: Annotated[Positive, Field(le=1)] = 0.5
    branch_trip_k: Kelvin = 323.15
    trip_hysteresis_k: Annotated[Positive, Field(le=20)] = 3.0
    dew_point_margin_k: Annotated[NotNegative, Field(le=20)] = 2.0

    @field_validator("dp_kpa")
    @classmethod
    def _is_a_pressure(cls, bounds: tuple[float, float]) -> tuple[float, float]:
        if bounds[0] <= 0:
            raise ValueError("would let the pumps stop. Write a lower bound above 0.")
        if bounds[1] > 2000:
            raise ValueError("is over 2,000 kPa. Did you mean Pa? Divide by 1,000.")
        return bounds


class Objective(Table):
    #: "track": hold branches at `target_k`. "energy": the least power under `ceiling_k`.
    kind: Literal["track", "energy"] = "track"
    target_k: Kelvin = 303.15
    ceiling_k: Kelvin = 318.15


class Tuning(Table):
    """`[controllers.baseline]`: the few numbers that an engineer would set on site."""

    #: How far under the ceiling it aims to keep the hottest branch.
    margin_k: NotNegative = 1.5
    #: The time in which an error of 1 K moves a temperature setpoint by 1 K.
    response_s: Positive = 240.0
    #: It acts on where a branch will be after this long, at its present trend.
    lookahead_s: NotNegative = 180.0
    #: For "energy": how far a branch at full load runs over its supply. Setpoints are not trimmed
    #: into this reserve, since a job can start faster than the plant can cool down.
    reserve_k: NotNegative = 10.0
    #: The range of the tower setpoint, over the wet bulb.
    approach_k: Range = (3.0, 12.0)

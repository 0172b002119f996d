"""The `[trial]` table. Its presence starts a randomised on/off trial."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from coldloop.config.table import NotNegative, Number, Positive, Table


class TrialSettings(Table):
    block_s: Annotated[Positive, Field(ge=1, le=30 * 86_400)] = 14400.0
    #: The start of each block, which is left out of the comparison while the plant settles.
    washout_s: NotNegative = 1800.0
    seed: int = 0
    #: The BMS's share of the blocks, taken as one in so many. Lower it once the saving is proven.
    bms_share: Annotated[Number, Field(ge=0.01, le=0.5)] = 0.5

    @model_validator(mode="after")
    def _leaves_something(self) -> Self:
        if self.washout_s >= self.block_s:
            raise ValueError(
                f"has a washout of {self.washout_s:g} s, which leaves nothing of a block of "
                f"{self.block_s:g} s. Shorten trial.washout_s, or lengthen trial.block_s."
            )
        return self

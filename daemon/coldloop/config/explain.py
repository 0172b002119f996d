"""The `[explain]` table: accounts of notable events, written by a language model."""

from typing import Annotated, Literal

from pydantic import Field

from coldloop.config.table import Positive, Table

Detail = Literal["brief", "detailed", "very-detailed"]


class ExplainSettings(Table):
    background: bool = False
    #: The length of a background account.
    detail: Detail = "brief"
    #: The least real time from one background account to the next.
    min_interval_s: Positive = 300.0
    #: How many more times the model is asked after a reply is refused.
    retries: Annotated[int, Field(strict=True, ge=0, le=5)] = 1

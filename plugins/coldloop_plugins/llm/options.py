"""The `[controllers.llm]` table."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

import coldloop

#: The compact form gives each CDU of a group a letter.
MAX_GROUP = 26
#: A little over a branch's load on Frontier's heaviest days.
FRONTIER_MOST_W = 122.5e3

FormName = Literal["reasoned", "compact", "fine"]


class LlmOptions(coldloop.Options):
    #: In place of `llm.model` and `llm.base_url`, so that two models can be compared.
    model: Annotated[str, Field(min_length=1)] | None = None
    base_url: str | None = None
    form: FormName = "reasoned"
    #: The model was fine-tuned on this form, so the prompt needs no instructions or examples.
    tuned: bool = False
    #: What `coldloop distil` or `finetune` wrote. Its coldloop.json says what the model learned.
    model_file: Path | None = None
    #: A Jinja template, with a `prefix` block, a `state` block, or both.
    prompt_file: Path | None = None
    examples: Annotated[int, Field(ge=0, le=32)] = 3
    examples_file: Path | None = None
    group_size: Annotated[int, Field(ge=1, le=MAX_GROUP)] = 5
    concurrency: Annotated[int, Field(ge=1, le=256)] = 8
    retries: Annotated[int, Field(ge=0, le=5)] = 2
    #: The lowest and highest of the tower's nine levels, over the wet bulb. By default the
    #: paper's; but with a chiller, no wet bulb or the fine form, the levels span `limits.tower_k`.
    approach_k: tuple[coldloop.NotNegative, coldloop.NotNegative] | None = None
    #: A CDU this close to its target is near it.
    band_k: Annotated[coldloop.Positive, Field(le=20)] = 2.0
    direction_checks: bool = True
    #: The load of a branch that the fine form shows as 99: one for all CDUs, or one for each.
    most_load_w: coldloop.Positive | tuple[coldloop.Positive, ...] = FRONTIER_MOST_W
    #: It learned from a teacher that keeps room for a sudden job, so Coldloop adds none.
    keeps_reserve: bool = False

    @field_validator("approach_k")
    @classmethod
    def _in_order(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and not bounds[0] <= bounds[1] <= 50:
            raise ValueError("will not do. Write [lowest, highest], in kelvin over the wet bulb.")
        return bounds

"""One line of a dataset: a chat, and the facts that it was written from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from coldloop.chat import Message
from coldloop.errors import InputError
from coldloop_plugins.llm.controller import FORMS
from coldloop_plugins.llm.examples import reasoning, unevenness
from coldloop_plugins.llm.form import Form
from coldloop_plugins.llm.options import FormName
from coldloop_plugins.llm.prompt import Prompt
from coldloop_plugins.llm.terms import Action, Frame, View

TRAIN, HELD_OUT, EXAMPLES = "train.jsonl", "held_out.jsonl", "examples.json"
MAX_SAMPLES = 200_000
_MAX_LINE_BYTES = 2**21


class Facts(BaseModel):
    version: Literal[1] = 1
    episode: int
    form: FormName
    frame: Frame
    #: The digest of the template that worded it, if one did.
    prompt: str = ""
    view: View
    #: As the expert asked for it, before it was rounded for the reply.
    action: Action

    @property
    def wording(self) -> Form:
        return FORMS[self.form](self.frame)

    @property
    def case(self) -> str:
        """What most of the group's CDUs are: hot, cold or near; and even or uneven."""
        sides = [self.frame.side(cdu) for cdu in self.view.cdus]
        counts = {"hot": sides.count("above"), "cold": sides.count("below")}
        counts["near"] = sides.count("near")
        uneven = fmean(map(unevenness, self.view.cdus)) > 0.5
        return f"{max(counts, key=counts.__getitem__)}, {'uneven' if uneven else 'even'}"


class Sample(BaseModel):
    messages: list[Message]
    facts: Facts

    @classmethod
    def of(cls, facts: Facts, prompt: Prompt | None = None) -> Self:
        action = replace(facts.action, reasoning=reasoning(facts.frame, facts.view, facts.action))
        form = FORMS[facts.form](facts.frame, prompt)
        return cls(messages=[*form.prefix(True), *form.exchange(facts.view, action)], facts=facts)


def read(folders: Sequence[Path], name: str) -> list[Sample]:
    samples: list[Sample] = []
    for path in (folder / name for folder in folders):
        try:
            with path.open("rb") as file:
                for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_BYTES), b""), 1):
                    if line.strip():
                        samples.append(_parse(line, f"{path}, line {number},"))
                    if len(samples) > MAX_SAMPLES:
                        raise InputError(f"{path} takes the data over {MAX_SAMPLES:,} samples.")
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. Name a folder that `coldloop dataset` "
                "wrote."
            ) from None
    return samples


def _parse(line: bytes, place: str) -> Sample:
    try:
        sample = Sample.model_validate_json(line)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise InputError(
            f"{place} is not a sample from `coldloop dataset` ({where} {problem['msg']}). "
            "Remove the line, or make the dataset again."
        ) from None
    roles = [message.get("role") for message in sample.messages if "content" in message]
    if len(roles) < len(sample.messages) or roles[-2:] != ["user", "assistant"]:
        raise InputError(f"{place} does not end with a question and its answer. Remove the line.")
    return sample

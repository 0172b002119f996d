"""Gets one group's action from the model: a few tries, each told what was wrong with the last."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import TypedDict

import coldloop
from coldloop.chat import Client, Message
from coldloop_plugins.llm.form import BadReply, Form
from coldloop_plugins.llm.terms import Action, View

#: So much of a bad reply is shown to the model again, and so much of any is kept.
_ECHOED, _KEPT = 600, 4000
_FIRST_PAUSE_S = 0.25


class Exchange(TypedDict):
    cdus: list[str]
    #: The last message of the prompt: the state or, in a retry, the complaint.
    prompt: str
    #: None if the server gave none.
    reply: str | None
    #: Empty for a valid reply.
    problem: str


@dataclass
class Answer:
    action: Action | None = None
    exchanges: list[Exchange] = field(default_factory=list)


async def ask(
    client: Client, form: Form, prefix: list[Message], view: View, retries: int, until: float
) -> Answer:
    """`until` is on the monotonic clock."""
    answer = Answer()
    question = [*prefix, form.ask(view)]
    messages, pause_s = question, 0.0
    for attempt in range(1 + retries):
        if time.monotonic() + pause_s >= until:
            break
        await asyncio.sleep(pause_s)
        names = [cdu.name for cdu in view.cdus]
        exchange = Exchange(cdus=names, prompt=messages[-1]["content"], reply=None, problem="")
        answer.exchanges.append(exchange)
        try:
            reply = await client.complete(
                messages,
                form.schema(view),
                max_tokens=form.max_tokens(view),
                deadline_s=until - time.monotonic(),
            )
            exchange["reply"] = reply.text[:_KEPT]
            if reply.cut_short:
                raise BadReply("it was too long, and was cut short")
            answer.action = form.parse(view, reply.text)
            break
        except coldloop.Unavailable as error:
            exchange["problem"] = str(error)
            pause_s = _FIRST_PAUSE_S * 2**attempt
        except BadReply as error:
            exchange["problem"] = f"The model's reply was refused: {error}."
            complaint = f"That reply was refused: {error}. Answer again, with only the JSON."
            messages, pause_s = [*question, *_retry(reply.text, complaint)], 0.0
    return answer


def _retry(reply: str, complaint: str) -> list[Message]:
    return [
        {"role": "assistant", "content": reply[:_ECHOED]},
        {"role": "user", "content": complaint},
    ]

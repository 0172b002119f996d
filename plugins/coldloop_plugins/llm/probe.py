"""For `coldloop check`: does the server answer, have the model, and honour the schema?"""

from statistics import fmean

import coldloop
from coldloop.chat import Client, Message
from coldloop_plugins.llm.form import BadReply, Form
from coldloop_plugins.llm.terms import Cdu, Frame, View, Whole


async def probe(
    client: Client, form: Form, prefix: list[Message], site: coldloop.Site, group: range
) -> list[str]:
    url, model = client.settings.base_url, client.settings.model
    models = await client.models()
    if model not in models:
        raise coldloop.InputError(
            f"llm.model = {model!r} is not on the server at {url}, which has "
            f"{', '.join(map(repr, models[:8])) or 'no model'}. Name one that it has."
        )
    view = sample(site, form.frame, group)
    # Only a server that enforces the schema gets JSON out of a request for prose.
    messages = [*prefix, form.ask(view)]
    messages[-1]["content"] += "\nThis time, write no JSON. Answer with one plain word."
    reply = await client.complete(messages, form.schema(view), max_tokens=form.max_tokens(view))
    try:
        form.parse(view, reply.text)
    except BadReply as error:
        if reply.cut_short:
            budget = client.settings.max_tokens or form.max_tokens(view)
            mend = (
                "The model thinks first. Set llm.max_tokens to some thousands, and allow for that "
                "in llm.timeout_s."
                if reply.thought
                else "Raise llm.max_tokens, give the server a longer context, or set "
                'controllers.llm.form = "compact".'
            )
            raise coldloop.ColdloopError(
                f"The server at {url} answers and has {model}, but its reply was cut short, with "
                f"a budget of {budget} tokens. {mend}"
            ) from None
        raise coldloop.ColdloopError(
            f"The server at {url} answers and has {model}, but does not honour the schema: "
            f"{error}. Use one that takes `response_format`, such as vLLM or llama-server."
        ) from None
    cdus = "one CDU" if len(group) == 1 else f"{len(group)} CDUs"
    return [
        f"The server at {url} answers, and has {model}.",
        f"It honours the schema, and decided for {cdus} in {reply.latency_s:.2f} s.",
    ]


def sample(site: coldloop.Site, frame: Frame, group: range) -> View:
    """A group that is a little warm."""
    cdus = []
    for cdu in group:
        count, target_k = int(site.branch_counts[cdu]), frame.target_k
        state = (target_k + 3,) * count, (30e3,) * count, 0.0, target_k - 4, fmean(frame.dp_kpa)
        cdus.append(Cdu(site.cdus[cdu], *state, chip_k=frame.chip_ceiling_k, most_w=1e5))
    return View(tuple(cdus), 293.15, 299.15, 297.15, Whole(0.3, 0.3, frame.target_k + 3))

"""`llm`: a language model decides, for a group of CDUs at a time."""

import coldloop
from coldloop_plugins.llm.controller import Llm


@coldloop.hookimpl
def coldloop_controllers() -> dict[str, coldloop.Factory]:
    return {"llm": Llm}

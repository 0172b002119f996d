"""`ppo`: the paper's hierarchy of PPO policies, run from an ONNX file without torch."""

import coldloop
from coldloop_plugins.ppo.controller import Ppo

__all__ = ["Ppo"]


@coldloop.hookimpl
def coldloop_controllers() -> dict[str, coldloop.Factory]:
    return {"ppo": Ppo}

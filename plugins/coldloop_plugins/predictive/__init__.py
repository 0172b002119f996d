"""`predictive`: model-predictive control on the twin, which it corrects from the readings."""

import coldloop
from coldloop_plugins.predictive.controller import Predictive

__all__ = ["Predictive"]


@coldloop.hookimpl
def coldloop_controllers() -> dict[str, coldloop.Factory]:
    return {"predictive": Predictive}

"""The hybrid controller, which goes wrong whenever the soak leaves a file that tells it how."""

import os
import signal
import time
from pathlib import Path
from typing import Any

import numpy as np

import coldloop
from coldloop_plugins.hybrid import Hybrid


class Unruly:
    tables = Hybrid.tables
    advisor = "llm"

    def __init__(self, site: coldloop.Site, options: dict[str, Any]) -> None:
        self._site, self._orders = site, Path(options.pop("orders"))
        self._hybrid = Hybrid(site, options)

    def decide(self, observation: coldloop.Observation) -> coldloop.Proposal | None:
        order = next(self._orders.iterdir(), None)
        if order is None:
            return self._hybrid.decide(observation)
        # A fault that ends the worker happens once. The others last until the file is taken away.
        if order.name not in ("wild", "raise", "nan"):
            order.unlink(missing_ok=True)
        match order.name:
            case "raise":
                raise RuntimeError("told to raise")
            case "nan":
                return coldloop.Proposal(supply_k=np.nan)
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hang":
                time.sleep(3600)
            case "flood":
                print("x" * 10**7)
            case "memory":
                bytearray(2**34)
        random, site = np.random.default_rng(observation.tick), self._site
        return coldloop.Proposal(
            supply_k=random.uniform(250, 400, site.n_cdus),
            dp_kpa=random.uniform(1, 100, site.n_cdus),
            valves=random.uniform(0, 1, site.n_branches) ** 8,
            tower_k=random.uniform(250, 400),
        )


@coldloop.hookimpl
def coldloop_controllers() -> dict[str, coldloop.Factory]:
    return {"unruly": Unruly}

"""Simulated plants: the twin, or anybody's FMU, stepped in a child process."""

import coldloop
from coldloop.config.plant import PlantTable
from coldloop_plugins.fmu.settings import FmuSettings, TwinSettings


@coldloop.hookimpl
def coldloop_plants() -> dict[str, type[PlantTable]]:
    return {"twin": TwinSettings, "fmu": FmuSettings}

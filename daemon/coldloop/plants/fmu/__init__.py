"""Simulated plants: the twin, or anybody's FMU, stepped in a child process."""

from coldloop.config.settings import Settings
from coldloop.plants.base import Link, Plant
from coldloop.plants.fmu.plant import SimulatedPlant


def open_plant(settings: Settings, link: Link) -> Plant:
    return SimulatedPlant(settings, link)

"""What is controlled: each plant gives a Reading and takes a Command."""

from coldloop.config.settings import Settings
from coldloop.plants.base import Link, Plant


def open_plant(settings: Settings, link: Link) -> Plant:
    """Checks all that can be checked without starting it."""
    return settings.plant.open(settings, link)

"""What is controlled: each plant gives a Reading and takes a Command."""

from coldloop.config.settings import Settings
from coldloop.plants.base import Link, Plant


def open_plant(settings: Settings, link: Link) -> Plant:
    """Checks all that can be checked without starting it. Only the kind in use is imported."""
    if settings.plant.kind == "mqtt":
        from coldloop.plants import mqtt

        return mqtt.open_plant(settings, link)
    from coldloop.plants import fmu

    return fmu.open_plant(settings, link)

"""A real plant, reached through its BMS over MQTT."""

from coldloop.config.settings import Settings
from coldloop.plants.base import Link
from coldloop.plants.mqtt.plant import MqttPlant


def open_plant(settings: Settings, link: Link) -> MqttPlant:
    """Checks all that can be checked without the network, which only `start` touches."""
    return MqttPlant(settings, link)

"""A real plant, reached through its BMS over MQTT."""

import coldloop


@coldloop.hookimpl
def coldloop_plants() -> dict[str, type]:
    # The commands of this package are imported for every `--help`, and need no config.
    from coldloop_plugins.mqtt.settings import MqttSettings

    return {"mqtt": MqttSettings}

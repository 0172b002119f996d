"""The commands that connect a site over MQTT."""

"""The gateway of each profile."""

from coldloop.plant import Clock, Samples
from coldloop_plugins.mqtt.dsx import Dsx
from coldloop_plugins.mqtt.gateway import Gateway
from coldloop_plugins.mqtt.pointmap import TopicMap
from coldloop_plugins.mqtt.settings import Profile


def open_gateway(points: TopicMap, samples: Samples, clock: Clock) -> Gateway:
    if points.plant.profile is Profile.SPARKPLUG:
        from coldloop_plugins.mqtt.sparkplug.gateway import Sparkplug  # It imports protobuf.

        return Sparkplug(points, samples, clock)
    return (Dsx if points.dsx else Gateway)(points, samples, clock)

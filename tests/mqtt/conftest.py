import asyncio

import pytest

from coldloop_plugins.mqtt import lease
from coldloop_plugins.mqtt.commissioning.processes import Broker
from tests.mqtt.rig import Rig
from tests.support import program


@pytest.fixture
def broker():
    program("mosquitto")
    with Broker() as started:
        yield started


@pytest.fixture
def rig(broker, monkeypatch):
    """A BMS on a real broker, and a way to start plants that tick in virtual time."""
    monkeypatch.setattr(lease, "ALONE", lease.ALONE._replace(listen_s=0.0))
    with asyncio.Runner() as runner:
        made = Rig(broker, runner)
        yield made
        made.close()

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from coldloop import parse_table
from coldloop.clock import VirtualClock
from coldloop.config.settings import Settings
from coldloop.plants import open_plant
from tests.support import ROOT, program


@pytest.fixture(scope="session")
def awkward_fmu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    script = Path(__file__).with_name("awkward.py")
    build = [sys.executable, "-B", "-m", "pythonfmu", "build", "-f", script, "-d", folder]
    subprocess.run(build, check=True)
    return folder / "Awkward.fmu"


@pytest.fixture(scope="session")
def other_fmu(tmp_path_factory):
    program("cc")
    path = tmp_path_factory.mktemp("other") / "other-plant.fmu"
    subprocess.run([sys.executable, ROOT / "examples/other-plant/build.py", path], check=True)
    return path


class Rig:
    """Drives a plant as the loop does, one call at a time."""

    def __init__(self, runner):
        self.run, self.events, self.plant = runner.run, [], None

    def start(self, config, clock=None):
        self.close()
        self.settings = config if isinstance(config, Settings) else parse_table(Settings, config)
        link = SimpleNamespace(
            clock=clock or VirtualClock(), event=lambda *event: self.events.append(event)
        )
        self.plant, self.time_s = open_plant(self.settings, link), 0.0
        self.run(self.plant.start())
        first = self.run(self.plant.read(0.0))
        self.command, self.sent = first.in_force, np.ones(self.settings.layout.n_cdus, bool)
        return first

    def step(self, periods=1):
        async def step():
            self.plant.send(self.record(self.time_s))
            self.time_s += periods * self.settings.loop.period_s
            return await self.plant.read(self.time_s)

        return self.run(step())

    def record(self, time_s):
        return SimpleNamespace(command=self.command, time_s=time_s, sent=self.sent)

    def steps(self, count):
        return [self.step() for _ in range(count)]

    def close(self):
        if self.plant is not None:
            self.run(self.plant.close())
            self.plant = None


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """However a test ends, it also checks that the plant left no temporary file."""
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path / "cache"))
    monkeypatch.setenv("AWKWARD_FOLDER", str(tmp_path))
    with asyncio.Runner() as runner:
        rig = Rig(runner)
        yield rig
        rig.close()
    assert not list(temporary.iterdir())
